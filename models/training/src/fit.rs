//! The training loop: steps, validation, checkpoints and export.

use std::time::Instant;

use anyhow::Result;

use crate::checkpoint::Checkpoints;
use crate::trainer::{Learner, Trainer};
use crate::{Job, Monitor, schedule};

/// Trains from the checkpoint, if there is one, and writes the model. Returns how that validates,
/// or null without validation documents; and nothing if the run paused before the end.
pub(crate) fn fit(
    learner: impl Learner,
    job: &Job,
    checkpoints: Checkpoints,
    monitor: &mut dyn Monitor,
) -> Result<Option<serde_json::Value>> {
    let training = &job.recipe.training;
    let steps_per_epoch = schedule::steps_per_epoch(learner.documents(), training);
    let total_steps = steps_per_epoch * training.epochs;
    let mut trainer = Trainer::new(learner, training, total_steps, job.device)?;
    monitor.start("training", "steps", total_steps);
    if let Some((state, trained)) = checkpoints.load()? {
        monitor.log(&format!("resuming after step {}", state.steps_done));
        monitor.skip(state.steps_done);
        trainer.learner.weights_mut().extend(trained);
        trainer.state = state;
    }
    let last_step = job
        .stop_after
        .map_or(total_steps, |step| step.min(total_steps));
    let mut run = Run {
        job,
        trainer,
        checkpoints,
        monitor,
        recent_losses: Vec::new(),
        last_step,
    };
    run.train(steps_per_epoch)?;
    if run.last_step < run.trainer.total_steps {
        run.monitor.log(&format!(
            "paused after step {} of {total_steps}",
            run.trainer.state.steps_done
        ));
        return Ok(None);
    }
    run.export().map(Some)
}

struct Run<'a, L> {
    job: &'a Job<'a>,
    trainer: Trainer<'a, L>,
    checkpoints: Checkpoints,
    monitor: &'a mut dyn Monitor,
    /// Since the last checkpoint.
    recent_losses: Vec<Vec<f32>>,
    last_step: usize,
}

impl<L: Learner> Run<'_, L> {
    fn train(&mut self, steps_per_epoch: usize) -> Result<()> {
        let training = &self.job.recipe.training;
        while self.trainer.state.steps_done < self.last_step {
            let done = self.trainer.state.steps_done;
            let epoch = done / steps_per_epoch + 1;
            let micro_batches = self.trainer.learner.epoch(epoch);
            let batches = micro_batches.chunks(training.batch_size / training.micro_batch_size);
            for batch in batches.skip(done % steps_per_epoch) {
                self.recent_losses.push(self.trainer.step(batch)?);
                self.monitor.advance(1);
                let step = self.trainer.state.steps_done;
                if step < self.last_step
                    && self
                        .job
                        .deadline
                        .is_some_and(|deadline| Instant::now() > deadline)
                {
                    self.monitor
                        .log(&format!("the time is up after step {step}"));
                    (self.last_step, self.trainer.total_steps) = (step, step);
                }
                self.after_step(epoch)?;
                if step == self.last_step {
                    break;
                }
            }
        }
        Ok(())
    }

    fn after_step(&mut self, epoch: usize) -> Result<()> {
        let (validation, step) = (&self.job.recipe.validation, self.trainer.state.steps_done);
        if (step.is_multiple_of(validation.every)
            || (validation.keep_best && step == self.trainer.total_steps))
            && let Some((report, score)) = self.trainer.learner.validate(validation.documents)?
        {
            self.monitor
                .log(&format!("step {step}: validation {report}"));
            if validation.keep_best && score > self.trainer.state.best_score {
                self.trainer.state.best_score = score;
                self.checkpoints.save_best(self.trainer.learner.trained())?;
            }
        }
        if step.is_multiple_of(validation.checkpoint_every) || step == self.last_step {
            let losses = self.describe_losses();
            self.checkpoints
                .save(&self.trainer.state, self.trainer.learner.trained())?;
            self.monitor
                .log(&format!("step {step}, epoch {epoch}: {losses}"));
        }
        Ok(())
    }

    fn describe_losses(&mut self) -> String {
        let (losses, weights) = (
            std::mem::take(&mut self.recent_losses),
            self.trainer.task_weights(),
        );
        let tasks =
            self.trainer
                .learner
                .tasks()
                .into_iter()
                .enumerate()
                .map(|(task, (name, _))| {
                    let mean =
                        losses.iter().map(|step| step[task]).sum::<f32>() / losses.len() as f32;
                    match weights.len() {
                        1 => format!("{name} {mean:.3}"),
                        _ => format!("{name} {mean:.3} (weight {:.2})", weights[task]),
                    }
                });
        format!("loss of {}", tasks.collect::<Vec<_>>().join(", "))
    }

    fn export(self) -> Result<serde_json::Value> {
        let (has_best, mut learner) = (self.trainer.state.best_score >= 0.0, self.trainer.learner);
        if self.job.recipe.validation.keep_best && has_best {
            learner.weights_mut().extend(self.checkpoints.load_best()?);
        }
        let report = learner.export(self.job.output)?;
        let validation = report
            .as_ref()
            .map(|report| format!(": validation {report}"));
        self.monitor.log(&format!(
            "wrote {}{}",
            self.job.output.display(),
            validation.unwrap_or_default()
        ));
        Ok(serde_json::to_value(report)?)
    }
}
