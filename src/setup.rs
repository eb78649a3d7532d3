//! `kpindex setup`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use kpindex_indexer::{Document, ExpandOptions};
use kpindex_models::runtime::{DeviceChoice, cuda_libraries, library};
use kpindex_models::{bundle, download};
use serde_json::json;

use crate::generator::{GeneratorKind, ModelOptions};
use crate::options::Common;
use crate::output::{note, print_json};

#[derive(Args)]
pub struct Options {
    /// Also fetch the GPU runtime, and check that NVIDIA's libraries are there
    #[arg(long)]
    cuda: bool,
    /// Put this program and all that it downloads into a folder, for a machine without network
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// The generator to fetch the files for, and to try
    #[arg(long, value_enum, default_value_t)]
    generator: GeneratorKind,
    #[command(flatten)]
    model: ModelOptions,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let program = options.bundle.as_deref().map(bundle::start).transpose()?;
    download::begin_setup(options.bundle.as_deref());
    // A library that this machine names is of no use to another.
    let fetch = match program {
        Some(_) => library::cached,
        None => library::locate,
    };
    let runtime = fetch(false)?;
    let gpu_runtime = options.cuda.then(|| fetch(true)).transpose()?;
    // The bundle's GPU is in the other machine.
    let gpu_check = (options.cuda && program.is_none()).then(check_gpu);
    try_model(options)?;
    gpu_check.transpose()?;
    let cache = download::cache_folder()?;
    if common.json {
        return print_json(&json!({
            "cache": cache, "runtime": runtime, "gpu_runtime": gpu_runtime, "program": program,
        }));
    }
    match program {
        Some(program) => note(format_args!(
            "the bundle is ready: copy {} to the other machine, and run {} there",
            cache.display(),
            program.display()
        )),
        None => note(format_args!(
            "ready: the model runs, and its downloads are in {}",
            cache.display()
        )),
    }
    Ok(())
}

/// Loading the model fetches its files, and running it shows that they work.
fn try_model(options: &Options) -> Result<()> {
    let document = Document {
        id: "1".into(),
        text: "We compress the inverted files of a search engine.".into(),
        ..Document::default()
    };
    let documents = Box::new(std::iter::once(Ok(document)));
    let settings = ExpandOptions::default();
    let mut expanded = (options.model).expand(options.generator, documents, settings)?;
    expanded.try_for_each(|document| document.map(drop))
}

fn check_gpu() -> Result<()> {
    let missing = cuda_libraries::missing();
    if missing.is_empty() {
        return "cuda".parse::<DeviceChoice>()?.resolve().map(drop);
    }
    for (library, reason) in &missing {
        note(format_args!("missing: {} ({reason})", library.product));
    }
    let files: Vec<&str> = missing.iter().map(|(library, _)| library.file).collect();
    let mut packages: Vec<&str> = (missing.iter())
        .filter_map(|(library, _)| library.package)
        .collect();
    packages.dedup();
    let mut remedies = Vec::new();
    if missing.iter().any(|(library, _)| library.package.is_none()) {
        remedies.push("install an NVIDIA driver that supports CUDA 13".to_owned());
    }
    if !packages.is_empty() {
        remedies.push(format!(
            "run `pip install --target DIR '{}'` and add DIR/nvidia/cu13/lib and DIR/nvidia/cudnn/lib to LD_LIBRARY_PATH",
            packages.join("' '")
        ));
    }
    bail!(
        "the GPU runtime is there, but cannot load {}; {}",
        files.join(", "),
        remedies.join("; ")
    )
}
