//! Trains a mask-predict model.

use std::path::Path;

use anyhow::{Result, ensure};
use kpindex_models::download::{Source, sha256};
use kpindex_models::language::Languages;
use kpindex_models::network::inference::Precision;
use kpindex_models::predictor::Predictor;
use kpindex_models::runtime::Session;
use kpindex_models::skim::Rarity;
use kpindex_models::tokenizer::Tokenizer;
use kpindex_models::weights::{Tensor, Weights};
use rayon::prelude::*;

use crate::checkpoint::Checkpoints;
use crate::example::Example;
use crate::fit::fit;
use crate::gradient::{Evaluation, GradientGraph};
use crate::lessons::{self, Lesson};
use crate::objective::{self, Drawn, Objective, TASKS};
use crate::recipe::{Recipe, Stage, Training};
use crate::schedule::{self, MicroBatch};
use crate::stock::{StockOutputs, StockPass};
use crate::trainer::Learner;
use crate::validate::{Report, Validator};
use crate::{Job, LabelledDocument, Monitor, bank, initialise};

/// Without validation documents, one in so many of the others fits the rankers.
const HELD_OUT: usize = 8;
/// Enough documents to tell the levels of [`Rarity`] apart.
const RARITY_SAMPLE: usize = 10_000;

pub(crate) fn train(job: &Job, monitor: &mut dyn Monitor) -> Result<Option<serde_json::Value>> {
    let mut recipe = job.recipe.clone();
    let start = job.start.map(|files| files.load()).transpose()?;
    if let Some(start) = &start {
        recipe.model = start.predictor.settings.clone();
    }
    let (mut train, mut valid) = (job.train, job.valid);
    if valid.is_empty() {
        ensure!(
            train.len() >= HELD_OUT,
            "mask-predict needs {HELD_OUT} documents or more"
        );
        (valid, train) = train.split_at(train.len() / HELD_OUT);
    }
    let (drawn, banked);
    let mut for_bank = train;
    if recipe.stage != Stage::FineTuning {
        (drawn, banked) = draw_every_epoch(train, &recipe);
        (
            train,
            for_bank,
            recipe.training.epochs,
            recipe.training.shuffles,
        ) = (&drawn, &banked, 1, 1);
    }
    let job = &Job {
        recipe: &recipe,
        train,
        valid,
        ..*job
    };
    let training = &recipe.training;

    let backbone = job.stock_backbone()?;
    recipe.model.template(&backbone)?;
    recipe.exported_settings().template(&backbone)?;
    let mut identity = serde_json::to_vec(&(&backbone.checksums, &recipe.model, training, train))?;
    identity.extend(job.start_fingerprint()?.bytes());
    let checkpoints = Checkpoints::open(job.checkpoints, &sha256(&identity))?;

    let rarity = match &start {
        Some(model) => model.predictor.rarity.clone(),
        None => count_pieces(train, &backbone.tokenizer, recipe.model.window)?,
    };
    let label = |document| Example::new(document, &backbone.tokenizer, &recipe.model, &rarity);
    let examples: Vec<Example> = train.par_iter().map(label).collect::<Result<_>>()?;
    let stock_pass = StockPass {
        backbone: &backbone,
        frozen_layers: recipe.model.frozen_layers,
        precision: Precision::for_device(training.frozen_precision, job.device)?,
        device: job.device,
        threads: rayon::current_num_threads(),
    };
    let tokens: Vec<&[_]> = examples.iter().map(|example| &example.tokens[..]).collect();
    let stock_folder = job.checkpoints.join("stock");
    let mut stock = stock_pass.run(&tokens, &stock_folder, monitor)?;
    if recipe.model.skim.is_some() {
        let passages: Vec<&[u32]> = examples.iter().map(|example| &example.pieces[..]).collect();
        stock.anchors = Some(
            stock_pass
                .whole_vectors(&passages, &stock_folder, monitor)?
                .into(),
        );
    }
    let bank = bank::collect(
        for_bank,
        &stock,
        &backbone.tokenizer,
        recipe.export.bank_min_documents,
    )?;
    let validator = Validator::new(valid, bank, &recipe, &stock_pass, &stock_folder, monitor)?;

    let (predictor, mut languages) = match start {
        Some(model) => (model.predictor, model.languages),
        None => (
            initialise::predictor(backbone, &recipe, &examples, rarity)?,
            Languages::default(),
        ),
    };
    languages.learn(job.texts());
    let learner = MaskPredict {
        objective: Objective::new(&predictor, training),
        predictor,
        languages,
        backbone: job.backbone_source()?,
        training,
        examples: &examples,
        stock,
        validator,
    };
    fit(learner, job, checkpoints, monitor)
}

fn count_pieces(
    documents: &[LabelledDocument],
    tokenizer: &Tokenizer,
    window: usize,
) -> Result<Rarity> {
    let sample = documents
        .par_iter()
        .step_by(documents.len().div_ceil(RARITY_SAMPLE).max(1));
    let pieces = sample.map(|document| {
        Ok(tokenizer
            .passage(&document.title, &document.text, window)?
            .pieces)
    });
    let pieces: Vec<Vec<u32>> = pieces.collect::<Result<_>>()?;
    Ok(Rarity::count(pieces.iter().map(Vec::as_slice)))
}

/// The frozen layers' output is computed before the first step, so the lessons of all epochs are
/// drawn at once. Returns them twice: with their spans as keyphrases, and without, for the bank.
fn draw_every_epoch(
    documents: &[LabelledDocument],
    recipe: &Recipe,
) -> (Vec<LabelledDocument>, Vec<LabelledDocument>) {
    let draw = |epoch| {
        lessons::draw(
            documents,
            recipe,
            &mut schedule::rng(&recipe.training, epoch),
        )
    };
    let lessons = (1..=recipe.training.epochs).flat_map(draw);
    let both = lessons.map(
        |Lesson {
             document, spans, ..
         }| {
            let mut with_spans = document.clone();
            with_spans.keyphrases.extend(spans);
            (with_spans, document)
        },
    );
    both.unzip()
}

struct MaskPredict<'a> {
    predictor: Predictor,
    languages: Languages,
    backbone: Source,
    training: &'a Training,
    objective: Objective,
    examples: &'a [Example],
    stock: StockOutputs,
    validator: Validator<'a>,
}

impl<'a> Learner for MaskPredict<'a> {
    type Sample = Drawn<'a>;
    type Report = Report;

    fn tasks(&self) -> Vec<(&'static str, Option<f32>)> {
        TASKS
            .into_iter()
            .zip([None, None, None, Some(self.training.anchor_weight)])
            .collect()
    }

    fn graph(&self) -> &GradientGraph {
        &self.objective.graph
    }

    fn trained(&self) -> impl Iterator<Item = (&String, &Tensor)> {
        self.predictor.trained()
    }

    fn weights_mut(&mut self) -> &mut Weights {
        &mut self.predictor.backbone.weights
    }

    fn documents(&self) -> usize {
        self.examples.len()
    }

    fn epoch(&self, epoch: usize) -> Vec<MicroBatch<Drawn<'a>>> {
        schedule::epoch(
            self.examples,
            &self.predictor.template,
            self.training,
            epoch,
        )
    }

    fn counts(&self, samples: &[Drawn]) -> Vec<f32> {
        objective::counts(samples).into()
    }

    fn evaluate(
        &self,
        session: &mut Session,
        part: &MicroBatch<Drawn>,
        factors: &[f32],
    ) -> Result<Evaluation> {
        self.objective
            .evaluate(session, &self.predictor, &self.stock, part, factors)
    }

    fn validate(&self, count: usize) -> Result<Option<(Report, f32)>> {
        let (_, report) = self.validator.validate(&self.predictor, count)?;
        let score = report.score();
        Ok(Some((report, score)))
    }

    fn export(&self, folder: &Path) -> Result<Option<Report>> {
        let (mut model, report) = self.validator.validate(&self.predictor, usize::MAX)?;
        model.languages = self.languages.clone();
        model.save(folder, &self.backbone)?;
        Ok(Some(report))
    }
}
