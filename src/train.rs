//! `kpindex train`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use kpindex_models::folder::{Kind, ModelFiles};
use kpindex_retrieval_eval::training::RecipeData;
use kpindex_training::recipe::Recipe;
use kpindex_training::{Job, Monitor, train};

use crate::generator::DeviceOption;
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
    /// Go on from this model, or from `built-in`, instead of the recipe's backbone
    #[arg(long, value_name = "DIR|NAME")]
    start: Option<String>,
    /// The model that labels the documents in the first round of adaptation [default: the start]
    #[arg(long, value_name = "DIR|NAME")]
    teacher: Option<String>,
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
    let name = Path::new(options.recipe.file_stem().unwrap_or_default());
    let output = options
        .output
        .clone()
        .unwrap_or_else(|| with_suffix(name, "-model"));
    let checkpoints = checkpoint_folder(options.checkpoints.as_deref(), &output)?;
    let [start, teacher] = [&options.start, &options.teacher].map(|name| {
        name.as_deref()
            .map(|name| model_files(name, recipe.generator))
            .transpose()
    });
    let (start, teacher) = (start?, teacher?);
    let data = RecipeData::read(&recipe, options.data.as_ref().unwrap_or(&recipe.folder))?;
    let job = Job {
        recipe: &recipe,
        start: start.as_ref(),
        teacher: teacher.as_ref(),
        train: &data.train,
        valid: &data.valid,
        output: &output,
        checkpoints: &checkpoints,
        device: options.device.resolve()?,
        stop_after: options.stop_after,
        deadline: None,
    };
    let report = train(&job, &mut Reporter::default())?;
    if common.json {
        print_json(&serde_json::json!({"finished": report.is_some(), "validation": report}))?;
    }
    Ok(())
}

fn model_files(name: &str, kind: Kind) -> Result<ModelFiles> {
    let files = match name {
        "built-in" => ModelFiles::built_in(kind),
        _ => ModelFiles::new(Some(name))?,
    };
    // Before the data is read, which may take minutes.
    files.kind()?;
    Ok(files)
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    format!("{}{suffix}", path.components().as_path().display()).into()
}

/// The folder that the user `named`, or else one beside the model's.
pub fn checkpoint_folder(named: Option<&Path>, output: &Path) -> Result<PathBuf> {
    let folder = named.map_or_else(|| with_suffix(output, "-checkpoints"), Path::to_owned);
    ensure!(
        !folder.starts_with(output),
        "the checkpoints cannot be inside the model's folder"
    );
    Ok(folder)
}

/// Shows the current stage.
#[derive(Default)]
pub struct Reporter(Option<Progress>);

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
