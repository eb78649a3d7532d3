//! Fits the rankers. That takes documents which neither the network nor the bank has seen, as
//! both are overconfident about their own.

use kpindex_models::decode::{Calibration, Reading};
use kpindex_models::model::Model;
use kpindex_models::ranker::Ranker;
use kpindex_models::words;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::LabelledDocument;

const HIDDEN_UNITS: usize = 16;
/// Updates, each on one candidate: some twenty passes over those of 2,000 documents.
const UPDATES: usize = 2_000_000;
/// So that a small set is not learnt by heart.
const MAX_PASSES: usize = 30;
const LEARNING_RATE: f32 = 0.01;
const WEIGHT_DECAY: f32 = 1e-4;
/// The shares of validation documents that get no absent phrase, and that get scaled scores.
const UNFAMILIAR_SHARES: [f32; 2] = [0.01, 0.15];

/// A candidate's features, and whether it is a keyphrase.
type Case = (Vec<f32>, bool);

pub(crate) fn calibrate(
    model: &Model,
    readings: &[Reading],
    documents: &[LabelledDocument],
) -> Calibration {
    let cases = readings
        .par_iter()
        .zip(documents)
        .map(|(reading, document)| {
            let gold: Vec<String> = document
                .keyphrases
                .iter()
                .map(|phrase| words::stems(phrase))
                .collect();
            let cases = |candidates: Vec<kpindex_models::decode::Candidate>| {
                candidates
                    .into_iter()
                    .map(|candidate| (candidate.features, gold.contains(&candidate.stems)))
                    .collect::<Vec<Case>>()
            };
            reading.candidates(model).map(cases).into()
        });
    let (present, absent): (Vec<_>, Vec<_>) = cases.collect::<Vec<(_, _)>>().into_iter().unzip();
    let (present, absent) = rayon::join(|| fit(present.concat()), || fit(absent.concat()));
    let mut closeness: Vec<f32> = readings.iter().map(|reading| reading.closeness()).collect();
    closeness.sort_by(f32::total_cmp);
    let familiar =
        UNFAMILIAR_SHARES.map(|share| closeness[(share * closeness.len() as f32) as usize]);
    // In a small set the two quantiles are one document, which would then get no phrase.
    Calibration {
        present,
        absent,
        familiar: [familiar[0].min(familiar[1] - 0.05), familiar[1]],
    }
}

/// The deviation is kept above 0, so that it can divide.
pub(crate) fn mean_and_deviation(values: &[f32]) -> (f32, f32) {
    let count = values.len() as f64;
    let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / count;
    let variance = values
        .iter()
        .map(|&value| (f64::from(value) - mean).powi(2))
        .sum::<f64>()
        / count;
    (mean as f32, (variance.sqrt() as f32).max(1e-3))
}

/// Stochastic gradient descent on the log loss.
fn fit(cases: Vec<Case>) -> Ranker {
    let features = cases.first().map_or(0, |(features, _)| features.len());
    let columns = (0..features).map(|feature| {
        cases
            .iter()
            .map(|(features, _)| features[feature])
            .collect::<Vec<_>>()
    });
    let (means, deviations) = columns.map(|column| mean_and_deviation(&column)).unzip();
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let hidden = (0..HIDDEN_UNITS)
        .map(|_| {
            (0..=features)
                .map(|_| rng.random_range(-0.2..0.2))
                .collect()
        })
        .collect();
    let mut ranker = Ranker {
        means,
        deviations,
        hidden,
        output: vec![0.0; HIDDEN_UNITS + features + 1],
    };

    let mut cases: Vec<Case> = cases
        .into_iter()
        .map(|(features, is_gold)| (ranker.inputs(&features), is_gold))
        .collect();
    let passes = UPDATES.div_ceil(cases.len().max(1)).min(MAX_PASSES);
    for pass in 0..passes {
        cases.shuffle(&mut rng);
        for (number, (inputs, is_gold)) in cases.iter().enumerate() {
            let rate = LEARNING_RATE
                * (1.0 - (pass as f32 + number as f32 / cases.len() as f32) / passes as f32);
            let descend = |weights: &mut [f32], inputs: &[f32], error: f32| {
                weights.iter_mut().zip(inputs).for_each(|(weight, input)| {
                    *weight -= rate * (error * input + WEIGHT_DECAY * *weight)
                });
            };
            let activations = ranker.activations(inputs);
            let error = ranker.output(&activations) - f32::from(*is_gold);
            for (unit, weights) in ranker.hidden.iter_mut().enumerate() {
                descend(
                    weights,
                    inputs,
                    error * ranker.output[unit] * (1.0 - activations[unit].powi(2)),
                );
            }
            descend(&mut ranker.output, &activations, error);
        }
    }
    ranker
}
