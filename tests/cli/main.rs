//! End-to-end tests: each runs the real binary in a scratch folder.

mod adapt;
mod build;
mod eval;
mod expand;
mod export;
mod formats;
mod fuzz;
mod one2seq;
mod readers;
mod recovery;
mod reproduce;
mod search;
mod setup;
mod support;
#[path = "../../models/training/src/tests/fixture.rs"]
mod tiny;
mod topics;
mod train;
mod tune;
mod update;
mod weigh;
