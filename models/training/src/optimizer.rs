//! AdamW with gradient clipping, linear warm-up and linear decay.

use kpindex_models::weights::{Tensor, Weights, dot};
use rayon::prelude::*;

use crate::recipe::Training;

const BETAS: (f32, f32) = (0.9, 0.999);
const EPSILON: f32 = 1e-6;
const MAX_GRADIENT_NORM: f32 = 1.0;

/// The running means of each weight's gradient and of its square.
pub(crate) struct Moments {
    pub first: Weights,
    pub second: Weights,
}

/// The factor that shortens `gradients` to the largest norm allowed; not finite if they are not.
pub(crate) fn clipping(gradients: &Weights, training: &Training) -> f32 {
    // Summed in a fixed order, so that the thread count cannot change the result.
    let squares: Vec<f32> = gradients
        .par_iter()
        .map(|(_, tensor)| tensor.rows().map(|row| dot(row, row)).sum())
        .collect();
    let norm = squares.iter().sum::<f32>().sqrt();
    if norm.is_finite() {
        (training.max_gradient_norm.unwrap_or(MAX_GRADIENT_NORM) / norm).min(1.0)
    } else {
        norm
    }
}

/// One step's settings.
pub(crate) struct Update<'a> {
    pub training: &'a Training,
    /// From 1.
    pub step: usize,
    pub total_steps: usize,
}

impl Update<'_> {
    /// The share of the full learning rate that applies.
    fn schedule(&self) -> f32 {
        let (step, total) = (self.step as f32, self.total_steps as f32);
        let warmup = total * self.training.warmup;
        if step < warmup {
            step / warmup
        } else {
            (total + 1.0 - step) / (total + 1.0 - warmup)
        }
    }

    /// Moves each weight that has a gradient.
    pub fn apply(
        &self,
        weights: &mut Weights,
        gradients: &Weights,
        gradient_factor: f32,
        moments: &mut Moments,
    ) {
        fn trained<'a>(
            tensors: &'a mut Weights,
            gradients: &'a Weights,
        ) -> impl Iterator<Item = &'a mut Tensor> {
            tensors
                .iter_mut()
                .filter(|(name, _)| gradients.contains_key(*name))
                .map(|(_, tensor)| tensor)
        }
        let means =
            trained(&mut moments.first, gradients).zip(trained(&mut moments.second, gradients));
        let tensors: Vec<_> = gradients
            .iter()
            .zip(trained(weights, gradients))
            .zip(means)
            .collect();
        let betas = (BETAS.0, self.training.beta2.unwrap_or(BETAS.1));
        let corrections = (
            1.0 - betas.0.powi(self.step as i32),
            1.0 - betas.1.powi(self.step as i32),
        );
        tensors
            .into_par_iter()
            .for_each(|(((name, gradient), weight), (first, second))| {
                let rate = self.schedule() * self.learning_rate(name);
                let kept = if weight.shape.len() > 1 {
                    1.0 - rate * self.training.weight_decay
                } else {
                    1.0
                };
                let means = first.data.iter_mut().zip(&mut second.data);
                for ((weight, gradient), (first, second)) in
                    weight.data.iter_mut().zip(&gradient.data).zip(means)
                {
                    let gradient = gradient * gradient_factor;
                    *first = betas.0 * *first + (1.0 - betas.0) * gradient;
                    *second = betas.1 * *second + (1.0 - betas.1) * gradient * gradient;
                    *weight = kept * *weight
                        - rate / corrections.0 * *first
                            / ((*second / corrections.1).sqrt() + EPSILON);
                }
            });
    }

    fn learning_rate(&self, name: &str) -> f32 {
        let is_new = name.starts_with("head.") || name.starts_with("task.");
        self.training
            .head_learning_rate
            .filter(|_| is_new)
            .unwrap_or(self.training.learning_rate)
    }
}
