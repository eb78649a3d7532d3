//! The training documents nearest to a document, and their vote on its keyphrases.

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::bank::{Bank, fingerprint};
use crate::network::graph::Element;
use crate::network::inference::{Inference, Precision};
use crate::predictor::Predictor;
use crate::runtime::{Input, Session};
use crate::weights::{Tensor, dot};
use crate::words::StemmedText;

const VOTERS: usize = 100;
/// A voter's weight is softmax(sharpness × cosine). One vote is broad, and one follows the nearest.
const SHARPNESS: [f32; 2] = [15.0, 40.0];
/// The neighbours whose mean cosine says how familiar a document is.
const NEAREST: usize = 5;

/// What the neighbours say of one phrase.
#[derive(Clone, Copy, Default)]
pub(crate) struct Vote {
    /// For each sharpness, the weight of the neighbours that have it.
    pub shares: [f32; 2],
    pub voters: f32,
    pub best_cosine: f32,
}

/// The nearest training documents, each with its cosine, nearest first.
pub(crate) struct Neighbourhood(Vec<(usize, f32)>);

/// What they say of a document.
#[derive(Default)]
pub(crate) struct Poll {
    pub voters: Vec<(usize, f32)>,
    /// The document itself, if it is a training document. It has no vote.
    pub itself: Option<usize>,
    /// By phrase of the bank.
    votes: FxHashMap<usize, Vote>,
    /// The mean cosine to the nearest voters.
    pub closeness: f32,
}

impl Neighbourhood {
    pub fn poll(&self, bank: &Bank, text: &StemmedText) -> Poll {
        let own = fingerprint(text);
        let (itself, voters): (Vec<_>, Vec<_>) =
            (self.0.iter()).partition(|&&(voter, _)| bank.stored.fingerprints[voter] == own);
        let weights = |cosine: f32| SHARPNESS.map(|sharpness| (sharpness * cosine).exp());
        let totals = [0, 1].map(|at| {
            let cosines = voters.iter().map(|&(_, cosine)| cosine);
            cosines.map(|cosine| weights(cosine)[at]).sum::<f32>()
        });
        let mut votes: FxHashMap<usize, Vote> = FxHashMap::default();
        for &(voter, cosine) in &voters {
            let weights = weights(cosine);
            for &phrase in &bank.stored.documents[voter].items {
                let vote = votes.entry(phrase as usize).or_default();
                vote.shares = [0, 1].map(|at| vote.shares[at] + weights[at] / totals[at]);
                vote.voters += 1.0;
                vote.best_cosine = vote.best_cosine.max(cosine);
            }
        }
        let closest = voters.iter().take(NEAREST).map(|(_, cosine)| cosine);
        Poll {
            closeness: closest.clone().sum::<f32>() / closest.len().max(1) as f32,
            itself: itself.first().map(|&(document, _)| document),
            voters,
            votes,
        }
    }
}

impl Poll {
    pub fn vote(&self, phrase: Option<usize>) -> Vote {
        phrase
            .and_then(|phrase| self.votes.get(&phrase))
            .copied()
            .unwrap_or_default()
    }

    /// The `count` phrases with the broadest support.
    pub fn favourites(&self, count: usize) -> Vec<usize> {
        crate::decode::best(
            self.votes
                .iter()
                .map(|(&phrase, vote)| (phrase, vote.shares[0])),
            count,
        )
    }
}

/// An exact search: one matrix product, which costs as much as two tokens of a document.
pub(crate) fn graph(predictor: &Predictor, bank: &Bank, precision: Precision) -> Vec<u8> {
    let documents = bank.stored.documents.len();
    let mut ops = Inference::new(
        &predictor.backbone.architecture,
        &predictor.backbone.weights,
        precision,
    );
    let queries = ops.input("queries", 2);
    let products = ops.integer_product(&queries, &bank.level_matrix(), &vec![1.0; documents]);
    let count = ops.graph.integers(&[VOTERS.min(documents) as i64]);
    let [products, nearest] = ops.graph.node("TopK", &[&products, &count], &[]);
    ops.output("products", &products);
    ops.graph.output("nearest", &nearest, Element::I64);
    ops.graph.into_bytes()
}

/// The neighbourhood of each vector of length 1.
pub(crate) fn search(
    session: &mut Session,
    bank: &Bank,
    vectors: &[&[f32]],
) -> Result<Vec<Neighbourhood>> {
    let stored = &bank.stored;
    // A stored vector is offsets + steps × levels, so the steps can move to the query's side.
    let data = vectors
        .iter()
        .flat_map(|vector| vector.iter().zip(&stored.steps).map(|(x, step)| x * step))
        .collect();
    let queries = Tensor {
        shape: vec![vectors.len(), stored.steps.len()],
        data,
    };
    let outputs = session.run(vec![("queries", Input::Tensor(&queries))])?;
    let voters = VOTERS.min(stored.documents.len());
    let found = outputs
        .floats("products")?
        .chunks(voters)
        .zip(outputs.indices("nearest")?.chunks(voters));
    let neighbourhoods = vectors
        .iter()
        .zip(found)
        .map(|(vector, (products, nearest))| {
            let offset = dot(vector, &stored.offsets);
            let found = nearest.iter().zip(products);
            let found = found.map(|(&document, product)| (document as usize, product + offset));
            Neighbourhood(found.collect())
        });
    Ok(neighbourhoods.collect())
}
