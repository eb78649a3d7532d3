//! Trains a One2Seq model.

pub(crate) mod initialise;
pub(crate) mod objective;
pub(crate) mod sample;

use std::fmt;
use std::path::Path;

use anyhow::Result;
use kpindex_models::download::{Source, sha256};
use kpindex_models::expansion::{Generators, Settings};
use kpindex_models::folder::AnyModel;
use kpindex_models::metrics::Scores;
use kpindex_models::network::inference::Precision;
use kpindex_models::one2seq::{One2Seq, remember_documents};
use kpindex_models::runtime::Session;
use kpindex_models::weights::{Tensor, Weights};

use self::objective::Objective;
use crate::checkpoint::Checkpoints;
use crate::fit::fit;
use crate::gradient::{Evaluation, GradientGraph};
use crate::lessons::{self, Lesson};
use crate::schedule::{self, MicroBatch};
use crate::trainer::Learner;
use crate::{Job, Monitor, REMEMBERED_BYTES, predict, score};

pub(crate) fn train(job: &Job, monitor: &mut dyn Monitor) -> Result<Option<serde_json::Value>> {
    remember_documents(REMEMBERED_BYTES);
    let mut model = initialise::model(job)?;
    model.languages.learn(job.texts());
    let mut recipe = job.recipe.clone();
    recipe.model.window = model.settings.window;
    let job = &Job {
        recipe: &recipe,
        ..*job
    };
    let identity = (
        (
            &model.backbone.checksums,
            &model.settings,
            job.start_fingerprint()?,
        ),
        (
            recipe.stage,
            &recipe.lessons,
            &recipe.adaptation,
            &recipe.training,
        ),
        job.train,
    );
    let checkpoints = Checkpoints::open(job.checkpoints, &sha256(&serde_json::to_vec(&identity)?))?;
    let precision = Precision::for_device(recipe.training.frozen_precision, job.device)?;
    let objective = Objective::new(&model, &recipe.training, job.device, precision);
    let backbone = job.backbone_source()?;
    fit(
        Student {
            model,
            objective,
            backbone,
            job,
        },
        job,
        checkpoints,
        monitor,
    )
}

struct Student<'a> {
    model: One2Seq,
    objective: Objective,
    backbone: Source,
    job: &'a Job<'a>,
}

#[derive(serde::Serialize)]
struct Report(Scores);

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Scores {
            present,
            absent,
            all,
            ..
        } = self.0;
        write!(
            formatter,
            "F1@O {:.3}, F1@5 present/absent {:.3}/{:.3}",
            all.f1_at_o, present.f1_at_5, absent.f1_at_5
        )
    }
}

impl Learner for Student<'_> {
    type Sample = Lesson;
    type Report = Report;

    fn tasks(&self) -> Vec<(&'static str, Option<f32>)> {
        vec![(objective::TASK, Some(1.0))]
    }

    fn graph(&self) -> &GradientGraph {
        &self.objective.graph
    }

    fn trained(&self) -> impl Iterator<Item = (&String, &Tensor)> {
        self.model.trained()
    }

    fn weights_mut(&mut self) -> &mut Weights {
        &mut self.model.backbone.weights
    }

    fn documents(&self) -> usize {
        self.job.train.len()
    }

    fn epoch(&self, epoch: usize) -> Vec<MicroBatch<Lesson>> {
        let recipe = self.job.recipe;
        let mut rng = schedule::rng(&recipe.training, epoch);
        // A guess at the target's pieces, as most of the cost is theirs.
        let length = |lesson: &Lesson| -> usize {
            let phrases = lesson.document.keyphrases.iter().chain(&lesson.spans);
            phrases.map(|phrase| phrase.len() + 8).sum()
        };
        let lessons = lessons::draw(self.job.train, recipe, &mut rng);
        schedule::micro_batches(lessons, length, &recipe.training, &mut rng)
    }

    fn counts(&self, lessons: &[Lesson]) -> Vec<f32> {
        vec![lessons.len() as f32]
    }

    fn evaluate(
        &self,
        session: &mut Session,
        part: &MicroBatch<Lesson>,
        factors: &[f32],
    ) -> Result<Evaluation> {
        self.objective.evaluate(session, &self.model, part, factors)
    }

    fn validate(&self, count: usize) -> Result<Option<(Report, f32)>> {
        let documents = &self.job.valid[..count.min(self.job.valid.len())];
        if documents.is_empty() {
            return Ok(None);
        }
        let model = AnyModel::One2Seq(self.model.clone().into());
        let generators = Generators::new(vec![model], self.job.device, Settings::default())?;
        let scores = score(documents, &predict(&generators, documents, |_| {})?);
        Ok(Some((Report(scores), scores.all.f1_at_o as f32)))
    }

    fn export(&self, folder: &Path) -> Result<Option<Report>> {
        self.model.save(folder, &self.backbone)?;
        Ok(self.validate(usize::MAX)?.map(|(report, _)| report))
    }
}
