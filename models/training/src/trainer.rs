//! One optimisation step after another.

use anyhow::{Result, ensure};
use kpindex_models::predictor::Predictor;
use kpindex_models::runtime::Device;
use kpindex_models::weights::{Tensor, Weights};

use crate::checkpoint::State;
use crate::objective::{MicroBatch, Objective, PerTask};
use crate::optimizer::{self, Moments, Update};
use crate::recipe::Training;
use crate::stock::StockOutputs;
use crate::workers::Workers;

/// The task weights of Kendall, Gal and Cipolla (2018): a task with the log variance `s` adds
/// `exp(−s) × loss + s` to the objective.
const LOG_VARIANCES: &str = "task.log_variances";
const LEARNED_TASKS: usize = 3;

pub(crate) struct Trainer<'a> {
    pub predictor: Predictor,
    pub state: State,
    training: &'a Training,
    total_steps: usize,
    objective: Objective,
    workers: Workers,
    gradients: Weights,
}

impl<'a> Trainer<'a> {
    pub fn new(
        predictor: Predictor,
        training: &'a Training,
        total_steps: usize,
        device: Device,
        threads: usize,
    ) -> Result<Self> {
        let objective = Objective::new(&predictor, training);
        let workers = Workers::new(&objective.onnx, device, threads)?;
        let gradients: Weights = predictor
            .trained()
            .map(|(name, tensor)| (name.clone(), Tensor::zeros(&tensor.shape)))
            .collect();
        let tasks = Weights::from([(LOG_VARIANCES.to_owned(), Tensor::zeros(&[LEARNED_TASKS]))]);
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
            predictor,
            state,
            training,
            total_steps,
            objective,
            workers,
            gradients,
        })
    }

    pub fn is_finished(&self) -> bool {
        self.state.steps_done == self.total_steps
    }

    /// The weight of each task's loss.
    pub fn task_weights(&self) -> PerTask {
        let log_variances = &self.state.tasks[LOG_VARIANCES].data;
        std::array::from_fn(|task| {
            log_variances
                .get(task)
                .map_or(self.training.anchor_weight, |s| (-s).exp())
        })
    }

    /// Learns from one batch. Returns each task's mean loss.
    pub fn step(&mut self, batch: &[MicroBatch], stock: &StockOutputs) -> Result<PerTask> {
        let counts: PerTask = std::array::from_fn(|task| {
            batch
                .iter()
                .map(|part| part.counts()[task])
                .sum::<f32>()
                .max(1.0)
        });
        let task_weights = self.task_weights();
        let factors = std::array::from_fn(|task| task_weights[task] / counts[task]);

        self.gradients
            .values_mut()
            .for_each(|tensor| tensor.data.fill(0.0));
        let mut losses = PerTask::default();
        // A few at a time, as each result holds a whole gradient. They are summed in the batch's
        // order, so the thread count cannot change the result.
        for parts in batch.chunks(2 * self.workers.len()) {
            let evaluate = |session: &mut _, part: &_| {
                self.objective
                    .evaluate(session, &self.predictor, stock, part, factors)
            };
            for evaluation in self.workers.map(parts, evaluate)? {
                evaluation.add_gradients(&mut self.gradients)?;
                for (task, sum) in evaluation.losses()?.into_iter().enumerate() {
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
        let clipping = optimizer::clipping(&self.gradients);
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
            &mut self.predictor.backbone.weights,
            &self.gradients,
            clipping,
            moments,
        );
        let data = (0..LEARNED_TASKS)
            .map(|task| 1.0 - task_weights[task] * losses[task])
            .collect();
        let of_tasks = Weights::from([(
            LOG_VARIANCES.to_owned(),
            Tensor {
                shape: vec![LEARNED_TASKS],
                data,
            },
        )]);
        update.apply(tasks, &of_tasks, 1.0, moments);
        Ok(losses)
    }
}
