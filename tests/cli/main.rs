//! End-to-end tests: each runs the real binary in a scratch folder.

mod build;
mod eval;
mod readers;
mod reproduce;
mod search;
mod support;
mod topics;
mod tune;
