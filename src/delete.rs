//! `kpindex delete`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kpindex_indexer::{Lines, delete};

use crate::options::Common;
use crate::output::{counted, note, print_json};

#[derive(Args)]
pub struct Options {
    /// The ids of the documents
    #[arg(value_name = "ID", required_unless_present = "ids")]
    listed: Vec<String>,
    /// The index's folder
    #[arg(long, value_name = "DIR")]
    index: PathBuf,
    /// A list of ids, one a line, or - for standard input
    #[arg(long, value_name = "FILE")]
    ids: Option<PathBuf>,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let read = |path: &PathBuf| Lines::open(path)?.read_rest();
    let list = options
        .ids
        .as_ref()
        .map(read)
        .transpose()?
        .unwrap_or_default();
    let ids = options
        .listed
        .iter()
        .map(String::as_str)
        .chain(list.lines());
    let ids: Vec<String> = (ids.map(str::trim).filter(|id| !id.is_empty()))
        .map(String::from)
        .collect();
    let deletion = delete(&options.index, &ids)?;
    if let Some(first) = deletion.missing.first() {
        let ids = counted(deletion.missing.len() as u64, "id");
        note(format_args!(
            "warning: {ids} not in the index, such as `{first}`"
        ));
    }
    if common.json {
        return print_json(&deletion);
    }
    note(format_args!(
        "deleted {} from {}, which leaves {}",
        counted(deletion.deleted as u64, "document"),
        options.index.display(),
        indicatif::HumanCount(deletion.documents as u64)
    ));
    Ok(())
}
