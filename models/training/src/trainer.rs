//! One optimisation step after another.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Result, ensure};
use kpindex_models::runtime::{Device, Session};
use kpindex_models::weights::{Tensor, Weights};
use serde::Serialize;

use crate::checkpoint::State;
use crate::gradient::{Evaluation, GradientGraph};
use crate::optimizer::{self, Moments, Update};
use crate::recipe::Training;
use crate::schedule::MicroBatch;
use crate::workers::Workers;

/// The task weights of Kendall, Gal and Cipolla (2018): a task with the log variance `s` adds
/// `exp(−s) × loss + s` to the objective.
const LOG_VARIANCES: &str = "task.log_variances";

/// A network with what it learns from.
pub(crate) trait Learner: Sync {
    type Sample: Sync;
    /// How it does on the validation documents.
    type Report: Display + Serialize;

    /// Each task's name and weight. Those without one learn theirs, and come first.
    fn tasks(&self) -> Vec<(&'static str, Option<f32>)>;
    fn graph(&self) -> &GradientGraph;
    fn trained(&self) -> impl Iterator<Item = (&String, &Tensor)>;
    fn weights_mut(&mut self) -> &mut Weights;
    /// How many documents an epoch draws its samples from.
    fn documents(&self) -> usize;
    /// Every sample of one epoch, counted from 1.
    fn epoch(&self, epoch: usize) -> Vec<MicroBatch<Self::Sample>>;
    /// What each task's loss is divided by.
    fn counts(&self, samples: &[Self::Sample]) -> Vec<f32>;
    /// The losses, and the gradient of their sum under `factors`.
    fn evaluate(
        &self,
        session: &mut Session,
        part: &MicroBatch<Self::Sample>,
        factors: &[f32],
    ) -> Result<Evaluation>;
    /// The report on the first `count` validation documents, if there are any, and what
    /// checkpoints are compared by.
    fn validate(&self, count: usize) -> Result<Option<(Self::Report, f32)>>;
    /// Writes the model.
    fn export(&self, folder: &Path) -> Result<Option<Self::Report>>;
}

pub(crate) struct Trainer<'a, L> {
    pub learner: L,
    pub state: State,
    pub total_steps: usize,
    training: &'a Training,
    workers: Workers,
    gradients: Weights,
}

impl<'a, L: Learner> Trainer<'a, L> {
    pub fn new(
        learner: L,
        training: &'a Training,
        total_steps: usize,
        device: Device,
    ) -> Result<Self> {
        let workers = Workers::new(&learner.graph().onnx, device, rayon::current_num_threads())?;
        let gradients: Weights = learner
            .trained()
            .map(|(name, tensor)| (name.clone(), Tensor::zeros(&tensor.shape)))
            .collect();
        let learned = learner
            .tasks()
            .iter()
            .filter(|(_, weight)| weight.is_none())
            .count();
        let tasks = Weights::from([(LOG_VARIANCES.to_owned(), Tensor::zeros(&[learned]))]);
        let zeros: Weights = gradients.clone().into_iter().chain(tasks.clone()).collect();
        let state = State {
            steps_done: 0,
            best_score: -1.0,
            tasks,
            moments: Moments {
                first: zeros.clone(),
                second: zeros,
            },
        };
        Ok(Self {
            learner,
            state,
            training,
            total_steps,
            workers,
            gradients,
        })
    }

    /// The weight of each task's loss.
    pub fn task_weights(&self) -> Vec<f32> {
        let log_variances = &self.state.tasks[LOG_VARIANCES].data;
        let tasks = self.learner.tasks().into_iter().enumerate();
        tasks
            .map(|(task, (_, weight))| weight.unwrap_or_else(|| (-log_variances[task]).exp()))
            .collect()
    }

    /// Learns from one batch. Returns each task's mean loss.
    pub fn step(&mut self, batch: &[MicroBatch<L::Sample>]) -> Result<Vec<f32>> {
        let task_weights = self.task_weights();
        let by_part: Vec<_> = batch
            .iter()
            .map(|part| self.learner.counts(&part.samples))
            .collect();
        let counts: Vec<f32> = (0..task_weights.len())
            .map(|task| {
                by_part
                    .iter()
                    .map(|counts| counts[task])
                    .sum::<f32>()
                    .max(1.0)
            })
            .collect();
        let factors: Vec<f32> = task_weights
            .iter()
            .zip(&counts)
            .map(|(weight, count)| weight / count)
            .collect();

        self.gradients
            .values_mut()
            .for_each(|tensor| tensor.data.fill(0.0));
        let mut losses = vec![0.0; counts.len()];
        // A few at a time, as each result holds a whole gradient. They are summed in the batch's
        // order, so the thread count cannot change the result.
        for parts in batch.chunks(2 * self.workers.len()) {
            let evaluate =
                |session: &mut _, part: &_| self.learner.evaluate(session, part, &factors);
            for evaluation in self.workers.map(parts, evaluate)? {
                evaluation.add_gradients(&mut self.gradients)?;
                for (task, sum) in evaluation.losses.iter().enumerate() {
                    losses[task] += sum / counts[task];
                }
            }
        }

        let State {
            steps_done,
            tasks,
            moments,
            ..
        } = &mut self.state;
        *steps_done += 1;
        let clipping = optimizer::clipping(&self.gradients, self.training);
        ensure!(
            clipping.is_finite(),
            "training diverged at step {steps_done}; lower learning_rate"
        );
        let update = Update {
            training: self.training,
            step: *steps_done,
            total_steps: self.total_steps,
        };
        update.apply(
            self.learner.weights_mut(),
            &self.gradients,
            clipping,
            moments,
        );
        let mut of_tasks = tasks.clone();
        for (task, gradient) in of_tasks
            .values_mut()
            .flat_map(|tensor| &mut tensor.data)
            .enumerate()
        {
            *gradient = 1.0 - task_weights[task] * losses[task];
        }
        update.apply(tasks, &of_tasks, 1.0, moments);
        Ok(losses)
    }
}
