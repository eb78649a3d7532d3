//! One of several parts of a corpus, for one of several machines.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use flate2::Crc;

/// The documents whose id's CRC-32 leaves `index` when divided by `count`.
///
/// By id and not by position, so that the order of the files does not matter, and documents with
/// the same id meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: u32,
}

impl Shard {
    /// Which part this is, from 0, and how many there are.
    pub fn place(self) -> (u32, u32) {
        (self.index, self.count)
    }

    /// Whether the document with this id is in it.
    pub fn holds(self, id: &str) -> bool {
        let mut crc = Crc::new();
        crc.update(id.as_bytes());
        crc.sum() % self.count == self.index
    }
}

impl FromStr for Shard {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let (index, count) = text.split_once('/')?;
            Some((index.trim().parse().ok()?, count.trim().parse().ok()?))
        };
        let (index, count) = parse().context("expected I/N, such as 0/8")?;
        ensure!(
            index < count,
            "shards count from 0, so I must be less than N: those of 8 are 0/8 to 7/8"
        );
        Ok(Self { index, count })
    }
}
