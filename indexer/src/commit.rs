//! What kpindex keeps in the payload of a Tantivy commit.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tantivy::index::{IndexMeta, SegmentMeta};

use crate::IndexInfo;
use crate::checked::Checksums;
use crate::settings::FORMAT_VERSION;

/// The file in which Tantivy keeps a commit.
pub const META: &str = "meta.json";

#[derive(Serialize, Deserialize)]
pub struct Commit {
    pub info: IndexInfo,
    pub checksums: Checksums,
}

#[derive(Serialize, Deserialize)]
struct Payload<'a> {
    format_version: u32,
    #[serde(borrow)]
    commit: &'a RawValue,
    /// Of that and of the list of segments.
    checksum: u32,
}

fn checksum(commit: &RawValue, segments: &[SegmentMeta]) -> u32 {
    let sizes = segments
        .iter()
        .map(|meta| (meta.id().uuid_string(), meta.max_doc()));
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(commit.get().as_bytes());
    for (id, size) in sizes.collect::<BTreeMap<_, _>>() {
        hasher.update(id.as_bytes());
        hasher.update(&size.to_le_bytes());
    }
    hasher.finalize()
}

impl Commit {
    pub fn to_payload(&self, segments: &[SegmentMeta]) -> Result<String> {
        let commit = &serde_json::value::to_raw_value(self)?;
        Ok(serde_json::to_string(&Payload {
            format_version: FORMAT_VERSION,
            commit,
            checksum: checksum(commit, segments),
        })?)
    }

    pub fn read(meta: &IndexMeta) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format_version: u32,
        }

        let damaged = "its meta.json is damaged; build it again";
        let payload = (meta.payload.as_deref())
            .context("its build has not finished; run `kpindex build` again")?;
        let Versioned { format_version } = serde_json::from_str(payload).context(damaged)?;
        ensure!(
            format_version == FORMAT_VERSION,
            "it has format {format_version} and this kpindex reads format {FORMAT_VERSION}; build it again"
        );
        let payload: Payload = serde_json::from_str(payload).context(damaged)?;
        ensure!(
            payload.checksum == checksum(payload.commit, &meta.segments),
            damaged
        );
        Ok(serde_json::from_str(payload.commit.get())?)
    }
}
