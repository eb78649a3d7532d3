//! Ridge regression from documents' vectors to the BM25 shares of their terms.

use std::ops::Range;

use anyhow::{Context, Result};
use nalgebra::{DMatrix, DVector};

use super::pool::Posting;

/// The penalty is the mean eigenvalue of the vectors' scatter, and so grows with the corpus. This
/// floor keeps a handful of documents from being learnt by heart.
const LEAST_PENALTY: f32 = 3.0;

pub struct Predictor {
    mean: DVector<f32>,
    /// A row for each term.
    coefficients: DMatrix<f32>,
    /// The length of each row.
    lengths: Vec<f32>,
}

/// What a document's vector says of every term.
pub struct Prediction<'a> {
    /// How far above its mean over the corpus each term's share is expected to be.
    pub shares: &'a [f32],
    vector_length: f32,
    lengths: &'a [f32],
}

impl Prediction<'_> {
    /// The cosine between the document's vector and the direction in which a fitted term grows.
    pub fn closeness(&self, term: usize) -> Option<f32> {
        Some(self.shares.get(term)? / (self.vector_length * self.lengths[term]).max(1e-9))
    }
}

impl Predictor {
    /// Fits the terms numbered below `terms`. `vectors` has a column for each document.
    pub fn fit(vectors: &DMatrix<f32>, documents: &[Vec<Posting>], terms: usize) -> Result<Self> {
        let (dimensions, mean) = (vectors.nrows(), vectors.column_mean());
        let mut scatter = DMatrix::zeros(dimensions, dimensions);
        let mut sums = DMatrix::zeros(dimensions, terms);
        for (start, documents) in (0..)
            .step_by(super::BLOCK)
            .zip(documents.chunks(super::BLOCK))
        {
            let centred = centred(vectors, start..start + documents.len(), &mean);
            scatter += &centred * centred.transpose();
            for (vector, postings) in centred.column_iter().zip(documents) {
                for posting in postings.iter().filter(|posting| posting.term() < terms) {
                    sums.column_mut(posting.term())
                        .axpy(posting.share, &vector, 1.0);
                }
            }
        }
        let penalty = (scatter.trace() / dimensions as f32).max(LEAST_PENALTY);
        scatter += DMatrix::identity(dimensions, dimensions) * penalty;
        let coefficients = scatter
            .cholesky()
            .context("the documents' vectors are not finite")?
            .inverse()
            * sums;
        let lengths = coefficients.column_iter().map(|term| term.norm()).collect();
        Ok(Self {
            mean,
            coefficients: coefficients.transpose(),
            lengths,
        })
    }

    /// Calls `each` with the number and the prediction of each of `documents`.
    pub fn predict<T>(
        &self,
        vectors: &DMatrix<f32>,
        documents: Range<usize>,
        mut each: impl FnMut(usize, Prediction) -> T,
    ) -> Vec<T> {
        let centred = centred(vectors, documents.clone(), &self.mean);
        let (shares, terms) = (&self.coefficients * &centred, self.lengths.len());
        let predictions = documents.enumerate().map(|(column, document)| {
            let shares = &shares.as_slice()[column * terms..][..terms];
            each(
                document,
                Prediction {
                    shares,
                    vector_length: centred.column(column).norm(),
                    lengths: &self.lengths,
                },
            )
        });
        predictions.collect()
    }
}

fn centred(vectors: &DMatrix<f32>, documents: Range<usize>, mean: &DVector<f32>) -> DMatrix<f32> {
    let mut block = vectors.columns_range(documents).into_owned();
    block
        .column_iter_mut()
        .for_each(|mut vector| vector -= mean);
    block
}
