//! A training run, from documents to a model folder.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kpindex_models::backbone::{Backbone, Checksums};
use kpindex_models::download::Source;
use kpindex_models::folder::{Kind, ModelFiles, check_destination};
use kpindex_models::runtime::Device;

use crate::recipe::{Recipe, Stage};
use crate::{LabelledDocument, Monitor, mask_predict, one2seq, transfer};

/// What to train, on what, and where to put it.
#[derive(Clone, Copy)]
#[expect(missing_docs)]
pub struct Job<'a> {
    pub recipe: &'a Recipe,
    /// The model to go on from, instead of the recipe's backbone.
    pub start: Option<&'a ModelFiles>,
    /// The model that gives adaptation its first labels, if that is not the start.
    pub teacher: Option<&'a ModelFiles>,
    /// For pre-training, passages with their marked phrases. Adaptation ignores the keyphrases.
    pub train: &'a [LabelledDocument],
    /// Only fine-tuning needs any.
    pub valid: &'a [LabelledDocument],
    /// The model folder.
    pub output: &'a Path,
    /// The folder for the checkpoint and all else that a resumed run need not compute again.
    pub checkpoints: &'a Path,
    pub device: Device,
    /// Pauses, with a checkpoint, once so many steps of a round are done.
    pub stop_after: Option<usize>,
    /// Ends the run with the first step after this.
    pub deadline: Option<Instant>,
}

/// Trains on rayon's threads, from the checkpoint if there is one. Returns how the model
/// validates, unless the run paused before the end.
pub fn train(job: &Job, monitor: &mut dyn Monitor) -> Result<Option<serde_json::Value>> {
    let stage = job.recipe.stage;
    ensure!(!job.train.is_empty(), "there is no document to train on");
    ensure!(
        stage != Stage::FineTuning || !job.valid.is_empty(),
        "fine-tuning needs documents to validate on; name them as `valid` under [data]"
    );
    check_destination(job.output)?;
    match stage {
        Stage::Adaptation => transfer::adapt(job, monitor),
        Stage::PreTraining | Stage::FineTuning => learn(job, monitor),
    }
}

/// Trains on the job's documents with the labels that they have.
pub(crate) fn learn(job: &Job, monitor: &mut dyn Monitor) -> Result<Option<serde_json::Value>> {
    match job.recipe.generator {
        Kind::MaskPredict => mask_predict::train(job, monitor),
        Kind::One2Seq => one2seq::train(job, monitor),
    }
}

impl Job<'_> {
    /// Where the backbone is: the start's, or else the recipe's.
    pub(crate) fn backbone_source(&self) -> Result<Source> {
        self.start.map_or_else(
            || Source::resolve(&self.recipe.backbone, &self.recipe.folder),
            ModelFiles::backbone,
        )
    }

    /// The backbone as it was published, or only its outline if the recipe draws its own weights.
    pub(crate) fn stock_backbone(&self) -> Result<Backbone> {
        let load = if self.recipe.random.is_some() {
            Backbone::without_weights
        } else {
            Backbone::load
        };
        load(&self.backbone_source()?, &Checksums::new())
            .with_context(|| format!("cannot load the backbone {}", self.recipe.backbone))
    }

    /// Changes with the start.
    pub(crate) fn start_fingerprint(&self) -> Result<String> {
        self.start
            .map_or(Ok(String::new()), ModelFiles::fingerprint)
    }

    pub(crate) fn texts(&self) -> impl ExactSizeIterator<Item = &str> {
        self.train.iter().map(|document| document.text.as_str())
    }
}
