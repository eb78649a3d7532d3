//! Adapts a model to a corpus within a time budget, and keeps the result only if it is better.

mod check;
mod recipes;

use std::collections::HashSet;
use std::path::Path;
use std::time::Instant;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use kpindex_indexer::Document;
use kpindex_models::download::{sha256, write_atomically};
use kpindex_models::folder::{ModelFiles, check_destination};
use kpindex_models::runtime::Device;
use kpindex_models::words;
use kpindex_training::recipe::{Adaptation, Recipe};
use kpindex_training::{Job, LabelledDocument, Monitor, train};
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::Serialize;

use self::check::Check;
use self::recipes::Family;
use crate::significance::mean;
use crate::{Comparison, Test};

/// The paper's number of unlabelled documents.
const MAX_DOCUMENTS: usize = 100_000;
const MIN_DOCUMENTS: usize = 20;
/// Training reads a document's first window, so no more of it need stay in memory.
const MAX_WORDS: usize = 400;
/// One document in so many is held out for the check, and one label in so many for validation.
const HELD_OUT: usize = 5;
const MAX_CHECKED: usize = 500;
const MAX_VALIDATION: usize = 200;
/// The two-sided p-value below which a gain counts: a model that is no better then passes one
/// time in ten.
const MAX_P: f64 = 0.2;
/// The share of the time that is left to fine-tuning, if there are labels.
const FINE_TUNING_SHARE: f64 = 0.4;

/// A fair sample of a corpus of any size, in random order and always the same.
pub fn sample(corpus: impl Iterator<Item = Result<Document>>) -> Result<Vec<LabelledDocument>> {
    let (mut rng, mut sample) = (ChaCha8Rng::seed_from_u64(0), Vec::new());
    for (number, document) in corpus.enumerate() {
        let mut document = crate::training::labelled(document?)?;
        let end = words::spans(&document.text)
            .nth(MAX_WORDS)
            .map(|word| word.start);
        if let Some(end) = end {
            document.text = document.text[..end].to_owned();
        }
        if number < MAX_DOCUMENTS {
            sample.push(document);
        } else if let Some(place) = sample.get_mut(rng.random_range(0..=number)) {
            *place = document;
        }
    }
    sample.shuffle(&mut rng);
    Ok(sample)
}

/// What to adapt, and how.
pub struct Adapter<'a> {
    /// The earlier model.
    pub start: &'a ModelFiles,
    /// The folder for the better of the two.
    pub output: &'a Path,
    /// Holds the work in progress, in a folder that is removed at the end.
    pub checkpoints: &'a Path,
    /// Where it runs.
    pub device: Device,
    /// When all must be done.
    pub deadline: Option<Instant>,
    /// How many unlabelled documents to learn from; by default, as many as the time allows.
    pub documents: Option<usize>,
    /// What it learns from them.
    pub mix: Adaptation,
    /// Whether the adapted model is kept whatever the check says.
    pub force: bool,
}

/// How the adapted model compares with the earlier one.
#[derive(Debug, Serialize)]
pub struct Verdict {
    /// How many unlabelled documents it learnt from.
    pub documents: usize,
    /// How many labelled ones.
    pub labels: usize,
    /// How many documents were held out.
    pub checked: usize,
    /// What was measured on them.
    pub measure: &'static str,
    /// The earlier model's figure.
    pub before: f64,
    /// The adapted model's.
    pub after: f64,
    /// Their paired comparison.
    pub comparison: Comparison,
    /// Whether the gain is unlikely to be chance.
    pub is_better: bool,
    /// Whether the output is the adapted model.
    pub is_kept: bool,
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            measure,
            checked,
            before,
            after,
            ..
        } = self;
        let p = self.comparison.p.unwrap_or(1.0);
        write!(
            formatter,
            "{measure} on {checked} held-out documents: {before:.4} before, {after:.4} after (p = {p:.3})"
        )
    }
}

/// The documents, each in one role only.
struct Split {
    unlabelled: Vec<LabelledDocument>,
    train: Vec<LabelledDocument>,
    valid: Vec<LabelledDocument>,
    check: Check,
}

impl Split {
    fn new(mut corpus: Vec<LabelledDocument>, mut labels: Vec<LabelledDocument>) -> Result<Self> {
        for documents in [&mut corpus, &mut labels] {
            let mut seen = HashSet::new();
            documents.retain(|document| {
                let text = format!("{}{}", document.title, document.text);
                words::spans(&text).next().is_some() && seen.insert(text)
            });
        }
        ensure!(
            corpus.len() >= MIN_DOCUMENTS,
            "adapting needs {MIN_DOCUMENTS} different documents or more, and the corpus has {}",
            corpus.len()
        );
        ensure!(
            labels.is_empty() || labels.len() >= MIN_DOCUMENTS,
            "fine-tuning needs {MIN_DOCUMENTS} different labelled documents or more, and there are {}",
            labels.len()
        );
        labels.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
        let held_out = |documents: &[_], most: usize| (documents.len() / HELD_OUT).min(most);
        let checked = labels.split_off(labels.len() - held_out(&labels, MAX_CHECKED));
        let valid = labels.split_off(labels.len() - held_out(&labels, MAX_VALIDATION));
        let check = if checked.is_empty() {
            Check::of_corpus(corpus.split_off(corpus.len() - held_out(&corpus, MAX_CHECKED)))?
        } else {
            // The labelled documents may be in the corpus too, where their text is cut.
            corpus.retain(|document| {
                !checked.iter().any(|other| {
                    other.title == document.title && other.text.starts_with(&document.text)
                })
            });
            Check::ByLabels(checked)
        };
        corpus
            .iter_mut()
            .for_each(|document| document.keyphrases.clear());
        Ok(Self {
            unlabelled: corpus,
            train: labels,
            valid,
            check,
        })
    }
}

impl Adapter<'_> {
    /// Adapts to the [`sample`] of a corpus, fine-tunes on `labels` if there are any, and writes
    /// the better model.
    pub fn run(
        &self,
        corpus: Vec<LabelledDocument>,
        labels: Vec<LabelledDocument>,
        monitor: &mut dyn Monitor,
    ) -> Result<Verdict> {
        check_destination(self.output)?;
        let identity = (
            self.start.fingerprint()?,
            &self.mix,
            self.documents,
            &corpus,
            &labels,
        );
        let folder = self
            .checkpoints
            .join(&sha256(&serde_json::to_vec(&identity)?)[..16]);
        let split = Split::new(corpus, labels)?;
        let family = Family::of(&self.start.load_any()?);
        let adaptation = family.adaptation(&self.mix)?;

        let (before, seconds_each) = split.check.scores(self.start, self.device, monitor)?;
        // Checking the adapted model takes as long again.
        let reserve = std::time::Duration::from_secs_f64(1.5 * seconds_each * before.len() as f64);
        let end = self
            .deadline
            .map(|deadline| deadline.checked_sub(reserve).unwrap_or(deadline));
        let share = if split.train.is_empty() {
            1.0
        } else {
            1.0 - FINE_TUNING_SHARE
        };
        let time = end.map(|end| end.saturating_duration_since(Instant::now()).mul_f64(share));
        let cost = seconds_each * family.cost() * self.mix.rounds as f64;
        let affordable = time.map_or(usize::MAX, |time| {
            ((time.as_secs_f64() / cost) as usize).max(MIN_DOCUMENTS)
        });
        let count =
            planned(&folder, self.documents.unwrap_or(affordable))?.min(split.unlabelled.len());

        monitor.log(&format!("adapting {} to {count} documents", self.start));
        let stage = Stage {
            folder: &folder,
            device: self.device,
        };
        let deadline = time.map(|time| Instant::now() + time);
        let mut model = stage.run(
            &adaptation,
            self.start,
            [&split.unlabelled[..count], &[]],
            deadline,
            monitor,
        )?;
        if !split.train.is_empty() {
            monitor.log(&format!(
                "fine-tuning on {} labelled documents",
                split.train.len()
            ));
            let recipe = family.fine_tuning(split.train.len())?;
            model = stage.run(&recipe, &model, [&split.train, &split.valid], end, monitor)?;
        }

        let (after, _) = split.check.scores(&model, self.device, monitor)?;
        let comparison = Comparison::new(&before, &after, Test::T);
        let is_better = comparison.difference > 0.0 && comparison.p.is_some_and(|p| p < MAX_P);
        let is_kept = is_better || self.force;
        if is_kept { &model } else { self.start }.copy_to(self.output)?;
        fs::remove_dir_all(&folder)
            .with_context(|| format!("cannot remove {}", folder.display()))?;
        // It stays if it holds anything else.
        let _ = fs::remove_dir(self.checkpoints);
        Ok(Verdict {
            documents: count,
            labels: split.train.len(),
            checked: before.len(),
            measure: split.check.measure(),
            before: mean(&before),
            after: mean(&after),
            comparison,
            is_better,
            is_kept,
        })
    }
}

/// The number of documents that an interrupted run chose, so that its checkpoints still apply;
/// or else `documents`.
fn planned(folder: &Path, documents: usize) -> Result<usize> {
    let path = folder.join("documents");
    if let Some(earlier) = fs::read_to_string(&path)
        .ok()
        .and_then(|text| text.parse().ok())
    {
        return Ok(earlier);
    }
    write_atomically(&path, documents.to_string().as_bytes())?;
    Ok(documents)
}

struct Stage<'a> {
    folder: &'a Path,
    device: Device,
}

impl Stage<'_> {
    /// Trains on the first documents and validates on the second, unless an earlier run has.
    fn run(
        &self,
        recipe: &Recipe,
        start: &ModelFiles,
        [documents, valid]: [&[LabelledDocument]; 2],
        deadline: Option<Instant>,
        monitor: &mut dyn Monitor,
    ) -> Result<ModelFiles> {
        let checkpoints = self.folder.join(format!("{:?}", recipe.stage));
        let output = checkpoints.join("model");
        let files = ModelFiles::in_folder(&output);
        if files.kind().is_err() {
            let job = Job {
                recipe,
                start: Some(start),
                teacher: None,
                train: documents,
                valid,
                output: &output,
                checkpoints: &checkpoints,
                device: self.device,
                stop_after: None,
                deadline,
            };
            train(&job, monitor)?;
        }
        Ok(files)
    }
}
