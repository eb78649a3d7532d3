//! Predicts a document's terms from its vector. A term's direction is that of its coefficients in
//! a ridge regression from the vectors to its BM25 shares; as the vectors are whitened, that is the
//! sum of its documents' vectors, weighted by those shares.

use std::ops::Range;

use nalgebra::{DMatrix, DVector};

use super::terms::Terms;
use super::vectors::Vectors;

/// The commonest terms that are fitted. This bounds the time a document.
const MAX_TERMS: usize = 16_384;

/// A row of length 1 for each fitted term.
pub struct Predictor(DMatrix<f32>);

impl Predictor {
    pub fn fit(vectors: &Vectors, terms: &Terms) -> Self {
        let fitted = terms.spreading.min(MAX_TERMS);
        let mut sums = DMatrix::zeros(vectors.levels(0).len(), fitted);
        for (document, postings) in terms.documents.iter().enumerate() {
            let vector = DVector::from_vec(vectors.direction(document));
            for posting in postings.iter().filter(|posting| posting.term() < fitted) {
                (sums.column_mut(posting.term())).axpy(posting.share, &vector, 1.0);
            }
        }
        for mut sum in sums.column_iter_mut() {
            sum.try_normalize_mut(f32::EPSILON);
        }
        Self(sums.transpose())
    }

    /// For each of `documents`, a column of its cosines to the fitted terms.
    pub fn closeness(&self, vectors: &Vectors, documents: Range<usize>) -> DMatrix<f32> {
        &self.0 * vectors.columns(documents)
    }
}
