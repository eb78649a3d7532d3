//! End-to-end tests: each runs the real binary in a scratch folder.

mod build;
mod eval;
mod expand;
mod readers;
mod reproduce;
mod search;
mod support;
#[path = "../../models/training/src/tests/fixture.rs"]
mod tiny;
mod topics;
mod train;
mod tune;
mod weigh;
