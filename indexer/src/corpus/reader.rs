//! What the reader of every format does.

use anyhow::Result;
use serde_json::{Map, Value};

/// A record's fields, under the names that its file gives them.
pub type Record = Map<String, Value>;

/// The outer error is the file's, and ends it. The inner one is that of one record, after which
/// the next can still be read.
pub type Next = Result<Option<Result<Record>>>;

pub trait Reader: Send {
    fn next_record(&mut self) -> Next;

    /// The line, or else the row, of the last record or of what was wrong in it.
    fn line(&self) -> usize;

    /// The last record as its file has it.
    fn source(&self) -> String;
}

/// How many lines end in `text`.
pub fn line_ends(text: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', text).count()
}
