//! Evens out the directions of a set of vectors. In one field a few directions hold most of the
//! variance, and would decide every cosine.

use anyhow::{Context, Result};
use nalgebra::{DMatrix, DMatrixView, DVector, DVectorView};

/// Vectors that are centred at a time.
const BLOCK: usize = 256;

/// An affine map.
pub struct Whitening {
    mean: DVector<f32>,
    matrix: DMatrix<f32>,
}

impl Whitening {
    /// Fits `vectors`, which stand one after another. `shrinkage` times the mean variance is added
    /// to that of every direction, so that the faint ones, mostly noise, are not blown up.
    pub fn fit(vectors: &[f32], width: usize, shrinkage: f32) -> Result<Self> {
        let count = vectors.len() / width;
        let identity = DMatrix::identity(width, width);
        let mut whitening = Self {
            mean: DMatrixView::from_slice(vectors, width, count).column_mean(),
            matrix: identity.clone(),
        };
        let mut covariance = DMatrix::zeros(width, width);
        for block in vectors.chunks(BLOCK * width) {
            let centred = whitening.centred(block);
            covariance += &centred * centred.transpose() / count as f32;
        }
        covariance += &identity * (shrinkage * covariance.trace() / width as f32).max(1e-9);
        whitening.matrix = (covariance.cholesky())
            .and_then(|factor| factor.l().solve_lower_triangular(&identity))
            .context("the documents' vectors are not finite")?;
        Ok(whitening)
    }

    fn centred(&self, vectors: &[f32]) -> DMatrix<f32> {
        let width = self.mean.len();
        let mut centred = DMatrix::from_column_slice(width, vectors.len() / width, vectors);
        (centred.column_iter_mut()).for_each(|mut vector| vector -= &self.mean);
        centred
    }

    /// Maps vectors that stand one after another.
    pub fn apply(&self, vectors: &[f32]) -> Vec<f32> {
        (&self.matrix * self.centred(vectors)).data.into()
    }

    /// For a vector `whitened` already, the affine function of any other that gives the inner
    /// product of the two once whitened: its coefficients and its constant.
    pub fn inner_product_with(&self, whitened: &[f32]) -> (Vec<f32>, f32) {
        let coefficients = self.matrix.tr_mul(&DVectorView::from(whitened));
        let constant = -coefficients.dot(&self.mean);
        (coefficients.data.into(), constant)
    }

    /// The mean, and then the matrix.
    pub fn to_numbers(&self) -> Vec<f32> {
        [self.mean.as_slice(), self.matrix.as_slice()].concat()
    }

    /// The reverse of [`Self::to_numbers`], if they are as many as `width` needs.
    pub fn from_numbers(numbers: &[f32], width: usize) -> Option<Self> {
        let (mean, matrix) = numbers.split_at_checked(width)?;
        (matrix.len() == width * width).then(|| Self {
            mean: DVector::from_column_slice(mean),
            matrix: DMatrix::from_column_slice(width, width, matrix),
        })
    }
}
