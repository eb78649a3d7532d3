//! A tiny network that turns a candidate phrase's features into the probability that it is a
//! keyphrase.

use serde::{Deserialize, Serialize};

use crate::weights::dot;

/// One hidden layer of tanh units over standardised features.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ranker {
    /// Each feature's mean.
    pub means: Vec<f32>,
    /// Each feature's standard deviation.
    pub deviations: Vec<f32>,
    /// For each hidden unit, a weight for each of [`Self::inputs`].
    pub hidden: Vec<Vec<f32>>,
    /// A weight for each of [`Self::activations`].
    pub output: Vec<f32>,
}

impl Ranker {
    /// The standardised features, and a constant 1.
    pub fn inputs(&self, features: &[f32]) -> Vec<f32> {
        let scales = self.means.iter().zip(&self.deviations);
        features
            .iter()
            .zip(scales)
            .map(|(x, (mean, deviation))| (x - mean) / deviation)
            .chain([1.0])
            .collect()
    }

    /// The hidden units, and then the inputs, which also reach the output directly.
    pub fn activations(&self, inputs: &[f32]) -> Vec<f32> {
        self.hidden
            .iter()
            .map(|weights| dot(weights, inputs).tanh())
            .chain(inputs.iter().copied())
            .collect()
    }

    /// The probability, from [`Self::activations`].
    pub fn output(&self, activations: &[f32]) -> f32 {
        1.0 / (1.0 + (-dot(&self.output, activations)).exp())
    }

    pub(crate) fn probability(&self, features: &[f32]) -> f32 {
        self.output(&self.activations(&self.inputs(features)))
    }
}
