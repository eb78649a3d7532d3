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
use crate::stock::{StockOutputs, StockPass};
use crate::trainer::Trainer;
use crate::validate::{Report, Validator};
use crate::{LabelledDocument, Monitor, bank, initialise, schedule};
use kpindex_models::model::Model;
use kpindex_models::predictor::Settings;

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

/// Trains on rayon's threads, from the checkpoint if there is one. Returns how the model
/// validates, unless the run paused before the end.
pub fn train(job: &Job, monitor: &mut dyn Monitor) -> Result<Option<Report>> {
    let Job { recipe, device, .. } = *job;
    let (training, threads) = (&recipe.training, rayon::current_num_threads());
    ensure!(
        !job.train.is_empty() && !job.valid.is_empty(),
        "training needs documents to train and to validate on"
    );
    let source = Source::resolve(&recipe.backbone, &recipe.folder)?;
    let backbone = Backbone::load(&source, &Checksums::new())
        .with_context(|| format!("cannot load the backbone {}", recipe.backbone))?;
    recipe.model.template(&backbone)?;
    let window = recipe.export.window.unwrap_or(recipe.model.window);
    Settings {
        window,
        ..recipe.model.clone()
    }
    .template(&backbone)?;
    Model::check_destination(job.output)?;
    let identity = serde_json::to_vec(&(&backbone.checksums, &recipe.model, training, job.train))?;
    let checkpoints = Checkpoints::open(job.checkpoints, &sha256(&identity))?;

    let label = |document| Example::new(document, &backbone.tokenizer, recipe.model.window);
    let examples: Vec<Example> = job.train.par_iter().map(label).collect::<Result<_>>()?;
    let precision = training
        .frozen_precision
        .unwrap_or(Precision::fastest(device));
    let stock_pass = StockPass {
        backbone: &backbone,
        frozen_layers: recipe.model.frozen_layers,
        precision,
        device,
        threads,
    };
    let pieces: Vec<&[u32]> = examples.iter().map(|example| &example.pieces[..]).collect();
    let stock_folder = job.checkpoints.join("stock");
    let stock = stock_pass.run(&pieces, &stock_folder, monitor)?;
    let bank = bank::collect(
        job.train,
        &stock,
        &backbone.tokenizer,
        recipe.export.bank_min_documents,
    )?;
    let validator = Validator::new(job.valid, bank, window, &stock_pass, &stock_folder, monitor)?;

    let steps_per_epoch = schedule::steps_per_epoch(examples.len(), training);
    let total_steps = steps_per_epoch * training.epochs;
    let mut trainer = Trainer::new(
        initialise::predictor(backbone, recipe, &examples)?,
        training,
        total_steps,
        device,
        threads,
    )?;
    monitor.start("training", "steps", total_steps);
    if let Some((state, trained)) = checkpoints.load()? {
        monitor.log(&format!("resuming after step {}", state.steps_done));
        monitor.skip(state.steps_done);
        trainer.predictor.backbone.weights.extend(trained);
        trainer.state = state;
    }
    let last_step = job
        .stop_after
        .map_or(total_steps, |step| step.min(total_steps));
    let mut run = Run {
        recipe,
        trainer,
        stock,
        validator,
        checkpoints,
        monitor,
        recent_losses: Vec::new(),
        last_step,
    };
    run.train(&examples, steps_per_epoch)?;
    if last_step < total_steps {
        run.monitor.log(&format!(
            "paused after step {} of {total_steps}",
            run.trainer.state.steps_done
        ));
        return Ok(None);
    }
    run.export(job.output, &source).map(Some)
}

struct Run<'a> {
    recipe: &'a Recipe,
    trainer: Trainer<'a>,
    stock: StockOutputs,
    validator: Validator<'a>,
    checkpoints: Checkpoints,
    monitor: &'a mut dyn Monitor,
    /// Since the last checkpoint.
    recent_losses: Vec<PerTask>,
    last_step: usize,
}

impl Run<'_> {
    fn train(&mut self, examples: &[Example], steps_per_epoch: usize) -> Result<()> {
        let training = &self.recipe.training;
        while self.trainer.state.steps_done < self.last_step {
            let done = self.trainer.state.steps_done;
            let epoch = done / steps_per_epoch + 1;
            let micro_batches =
                schedule::epoch(examples, &self.trainer.predictor.template, training, epoch);
            let batches = micro_batches.chunks(training.batch_size / training.micro_batch_size);
            for batch in batches
                .skip(done % steps_per_epoch)
                .take(self.last_step - done)
            {
                self.recent_losses
                    .push(self.trainer.step(batch, &self.stock)?);
                self.monitor.advance(1);
                self.after_step(epoch)?;
            }
        }
        Ok(())
    }

    fn after_step(&mut self, epoch: usize) -> Result<()> {
        let (validation, step) = (&self.recipe.validation, self.trainer.state.steps_done);
        if step.is_multiple_of(validation.every)
            || (validation.keep_best && self.trainer.is_finished())
        {
            let (_, report) = self
                .validator
                .validate(&self.trainer.predictor, validation.documents)?;
            self.monitor
                .log(&format!("step {step}: validation {report}"));
            if validation.keep_best && report.score() > self.trainer.state.best_score {
                self.trainer.state.best_score = report.score();
                self.checkpoints
                    .save_best(self.trainer.predictor.trained())?;
            }
        }
        if step.is_multiple_of(validation.checkpoint_every) || step == self.last_step {
            let losses = describe(
                &std::mem::take(&mut self.recent_losses),
                self.trainer.task_weights(),
            );
            self.checkpoints
                .save(&self.trainer.state, self.trainer.predictor.trained())?;
            self.monitor
                .log(&format!("step {step}, epoch {epoch}: {losses}"));
        }
        Ok(())
    }

    fn export(mut self, folder: &Path, backbone: &Source) -> Result<Report> {
        if self.recipe.validation.keep_best {
            self.trainer
                .predictor
                .backbone
                .weights
                .extend(self.checkpoints.load_best()?);
        }
        let (model, report) = self
            .validator
            .validate(&self.trainer.predictor, usize::MAX)?;
        model.save(folder, backbone)?;
        self.monitor
            .log(&format!("wrote {}: validation {report}", folder.display()));
        Ok(report)
    }
}

fn describe(losses: &[PerTask], task_weights: PerTask) -> String {
    let tasks = TASKS.iter().enumerate().map(|(task, name)| {
        let mean = losses.iter().map(|step| step[task]).sum::<f32>() / losses.len() as f32;
        format!("{name} {mean:.3} (weight {:.2})", task_weights[task])
    });
    format!("loss of {}", tasks.collect::<Vec<_>>().join(", "))
}
