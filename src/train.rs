//! `kpindex train`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use kpindex_training::recipe::Recipe;
use kpindex_training::{Job, LabelledDocument, Monitor, train};

use crate::generator::DeviceOption;
use crate::input::open_corpus;
use crate::options::Common;
use crate::output::{note, print_json};
use crate::progress::Progress;

#[derive(Args)]
pub struct Options {
    /// The recipe, such as models/recipes/mask-predict.toml
    recipe: PathBuf,
    /// The folder that the recipe's data paths start from [default: the recipe's own]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The folder for the model [default: the recipe's name, with -model for .toml]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The folder for checkpoints; a run resumes from it [default: the output's, with -checkpoints]
    #[arg(long, value_name = "DIR")]
    checkpoints: Option<PathBuf>,
    /// Pause once this many steps are done; run the command again to go on
    #[arg(long, value_name = "STEPS")]
    stop_after: Option<usize>,
    #[command(flatten)]
    device: DeviceOption,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let recipe = Recipe::read(&options.recipe)?;
    let with_suffix = |path: &Path, suffix: &str| {
        PathBuf::from(format!("{}{suffix}", path.components().as_path().display()))
    };
    let name = Path::new(options.recipe.file_stem().unwrap_or_default());
    let output = options
        .output
        .clone()
        .unwrap_or_else(|| with_suffix(name, "-model"));
    let checkpoints = options
        .checkpoints
        .clone()
        .unwrap_or_else(|| with_suffix(&output, "-checkpoints"));
    ensure!(
        !checkpoints.starts_with(&output),
        "the checkpoints cannot be inside the model's folder"
    );
    let data = options.data.as_ref().unwrap_or(&recipe.folder);
    let job = Job {
        recipe: &recipe,
        train: &read_labelled(data.join(&recipe.data.train), recipe.data.limit)?,
        valid: &read_labelled(data.join(&recipe.data.valid), None)?,
        output: &output,
        checkpoints: &checkpoints,
        device: options.device.resolve()?,
        stop_after: options.stop_after,
    };
    let report = train(&job, &mut Reporter(None))?;
    if common.json {
        print_json(&serde_json::json!({"finished": report.is_some(), "validation": report}))?;
    }
    Ok(())
}

/// Leaves out the documents without keyphrases, which would teach that nothing is one.
fn read_labelled(path: PathBuf, limit: Option<usize>) -> Result<Vec<LabelledDocument>> {
    let mut labelled = Vec::new();
    for document in
        open_corpus(std::slice::from_ref(&path), None)?.take(limit.unwrap_or(usize::MAX))
    {
        let document = document?;
        let keyphrases = document.keyphrases()?;
        if !keyphrases.is_empty() {
            labelled.push(LabelledDocument {
                title: document.title,
                text: document.text,
                keyphrases,
            });
        }
    }
    ensure!(
        !labelled.is_empty(),
        "no document of {} has `keyphrases`",
        path.display()
    );
    Ok(labelled)
}

/// Shows the current stage.
struct Reporter(Option<Progress>);

impl Monitor for Reporter {
    fn start(&mut self, stage: &'static str, unit: &'static str, total: usize) {
        self.0 = Some(Progress::counting(stage, unit, total));
    }

    fn skip(&mut self, units: usize) {
        self.0.iter_mut().for_each(|progress| progress.skip(units));
    }

    fn advance(&mut self, units: usize) {
        self.0
            .iter_mut()
            .for_each(|progress| progress.advance(units));
    }

    fn log(&mut self, line: &str) {
        match &self.0 {
            Some(progress) => progress.note(line),
            None => note(line),
        }
    }
}
