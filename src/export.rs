//! `kpindex export`

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use kpindex_indexer::{ExportFormat, Index, export};

use crate::options::Common;
use crate::output::{counted, note, print_json, resolve};
use crate::progress::Progress;

#[derive(Args)]
pub struct Options {
    /// The index's folder
    #[arg(long, value_name = "DIR")]
    index: PathBuf,
    /// The folder to write: new, empty, or an export to replace
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// The engine to write for
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Opensearch)]
    format: Format,
    /// Leave out all that the model added, for a baseline
    #[arg(long)]
    no_expansion: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Bulk files, a mapping and a query template for OpenSearch 3 and later
    Opensearch,
    /// The same for OpenSearch 2
    Opensearch2,
    /// The same for Elasticsearch
    Elasticsearch,
    /// JSON for Anserini and Pyserini, with both text and impact scores
    Anserini,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let format = match options.format {
        Format::Opensearch => ExportFormat::OpenSearch,
        Format::Opensearch2 | Format::Elasticsearch => ExportFormat::Elasticsearch,
        Format::Anserini => ExportFormat::Anserini,
    };
    let index = Index::open(&options.index)?;
    let name = options.output.display();
    ensure!(
        !resolve(&options.output).starts_with(resolve(&options.index)),
        "{name} is the index, or in it; write to another folder"
    );
    let mut progress = Progress::counting("exporting", "documents", index.len() as usize);
    let summary = replace_export(&options.output, |folder| {
        export(&index, folder, format, !options.no_expansion, || {
            progress.advance(1)
        })
    })
    .with_context(|| format!("cannot export to {name}"))?;
    let seconds = progress.finish();
    if common.json {
        return print_json(&summary);
    }
    note(format_args!(
        "exported {} to {name}, in {}, in {seconds:.1} s",
        counted(summary.documents, "document"),
        counted(summary.parts, "part"),
    ));
    Ok(())
}

/// Lets `write` fill a folder beside `output`, so that nobody loads half an export.
fn replace_export<T>(output: &Path, write: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let output = resolve(output);
    check_replaceable(&output)?;
    let parent = output.parent().context("it is the root folder")?;
    fs::create_dir_all(parent)?;
    let staging = tempfile::Builder::new()
        .prefix(".kpindex-partial-")
        .tempdir_in(parent)?;
    let new = staging.path().join("new");
    fs::create_dir(&new)?;
    if let Ok(old) = fs::metadata(&output) {
        fs::set_permissions(&new, old.permissions())?;
    }
    let value = write(&new)?;
    if output.exists() {
        // Again, since the user may have put a file there meanwhile.
        check_replaceable(&output)?;
        fs::rename(&output, staging.path().join("old"))?;
    }
    fs::rename(new, output)?;
    Ok(value)
}

fn check_replaceable(output: &Path) -> Result<()> {
    if output.exists() {
        for entry in fs::read_dir(output)? {
            let name = entry?.file_name();
            ensure!(
                ExportFormat::writes(&name.to_string_lossy()),
                "it holds {}, which is no part of an export; choose a new or empty folder",
                name.display()
            );
        }
    }
    Ok(())
}
