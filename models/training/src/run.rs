//! A training run, from labelled documents to a model folder.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use kpindex_models::backbone::{Backbone, Checksums};
use kpindex_models::download::{Source, sha256};
use kpindex_models::network::inference::Precision;
use kpindex_models::runtime::Device;
use rayon::prelude::*;

use crate::checkpoint::Checkpoints;
use crate::example::Example;
use crate::objective::{PerTask, TASKS};
use crate::recipe::Recipe;
use crate::stock::StockPass;
use crate::trainer::Trainer;
use crate::{LabelledDocument, Monitor, initialise, schedule};

/// What to train, on what, and where to put it.
#[expect(missing_docs)]
pub struct Job<'a> {
    pub recipe: &'a Recipe,
    pub train: &'a [LabelledDocument],
    pub valid: &'a [LabelledDocument],
    /// The model folder.
    pub output: &'a Path,
    /// The folder for the checkpoint and the stock backbone's outputs.
    pub checkpoints: &'a Path,
    pub device: Device,
    /// Pauses, with a checkpoint, once so many steps are done.
    pub stop_after: Option<usize>,
}

/// Trains on rayon's threads, from the checkpoint if there is one.
pub fn train(job: &Job, monitor: &mut dyn Monitor) -> Result<()> {
    let Job { recipe, device, .. } = *job;
    let (training, threads) = (&recipe.training, rayon::current_num_threads());
    ensure!(!job.train.is_empty() && !job.valid.is_empty(), "training needs documents to train and to validate on");
    let source = Source::resolve(&recipe.backbone, &recipe.folder)?;
    let backbone = Backbone::load(&source, &Checksums::new()).with_context(|| format!("cannot load the backbone {}", recipe.backbone))?;
    recipe.model.template(&backbone)?;
    let identity = serde_json::to_vec(&(&backbone.checksums, &recipe.model, training, job.train))?;
    let checkpoints = Checkpoints::open(job.checkpoints, &sha256(&identity))?;

    let label = |document| Example::new(document, &backbone.tokenizer, recipe.model.window);
    let examples: Vec<Example> = job.train.par_iter().map(label).collect::<Result<_>>()?;
    let precision = training.frozen_precision.unwrap_or(Precision::fastest(device));
    let stock_pass = StockPass { backbone: &backbone, frozen_layers: recipe.model.frozen_layers, precision, device, threads };
    let pieces: Vec<&[u32]> = examples.iter().map(|example| &example.pieces[..]).collect();
    let stock = stock_pass.run(&pieces, &job.checkpoints.join("stock"), monitor)?;

    let steps_per_epoch = schedule::steps_per_epoch(examples.len(), training);
    let total_steps = steps_per_epoch * training.epochs;
    let mut trainer = Trainer::new(initialise::predictor(backbone, recipe, &examples)?, training, total_steps, device, threads)?;
    monitor.start("training", "steps", total_steps);
    if let Some((state, trained)) = checkpoints.load()? {
        monitor.log(&format!("resuming after step {}", state.steps_done));
        monitor.skip(state.steps_done);
        trainer.predictor.backbone.weights.extend(trained);
        trainer.state = state;
    }
    let mut recent: Vec<PerTask> = Vec::new();
    for epoch in trainer.state.steps_done / steps_per_epoch..training.epochs {
        let micro_batches = schedule::epoch(&examples, &trainer.predictor.template, training, epoch + 1);
        let batches = micro_batches.chunks(training.batch_size / training.micro_batch_size);
        for batch in batches.skip(trainer.state.steps_done % steps_per_epoch) {
            recent.push(trainer.step(batch, &stock)?);
            monitor.advance(1);
            let step = trainer.state.steps_done;
            if step.is_multiple_of(recipe.validation.checkpoint_every) || step == total_steps {
                monitor.log(&format!("step {step}, epoch {}: {}", epoch + 1, describe(&recent, trainer.task_weights())));
                recent.clear();
                checkpoints.save(&trainer.state, trainer.predictor.trained())?;
            }
        }
    }
    Ok(())
}

fn describe(losses: &[PerTask], task_weights: PerTask) -> String {
    let tasks = TASKS.iter().enumerate().map(|(task, name)| {
        let mean = losses.iter().map(|step| step[task]).sum::<f32>() / losses.len() as f32;
        format!("{name} {mean:.3} (weight {:.2})", task_weights[task])
    });
    format!("loss of {}", tasks.collect::<Vec<_>>().join(", "))
}
