//! The documents' vectors, whitened for their corpus, in a byte a dimension.

use std::ops::Range;

use anyhow::Result;
use kpindex_models::weights::normalised;
use kpindex_models::whitening::Whitening;
use nalgebra::DMatrix;
use rayon::prelude::*;

use super::BLOCK;

const SHRINKAGE: f32 = 4.0;
/// Enough documents to show how all are spread.
const SAMPLE: usize = 16_384;
/// The standard deviations at which a dimension's levels end.
const REACH: f32 = 5.0;

pub struct Vectors {
    levels: Vec<i8>,
    width: usize,
}

fn direction(levels: &[i8]) -> Vec<f32> {
    normalised(&levels.iter().copied().map(f32::from).collect::<Vec<_>>())
}

impl Vectors {
    /// Takes the model's vectors, one after another.
    pub fn whiten(mut levels: Vec<i8>, width: usize) -> Result<Self> {
        let count = levels.len() / width;
        let sample = levels.chunks(width).step_by(count.div_ceil(SAMPLE));
        let sample: Vec<f32> = sample.flat_map(direction).collect();
        // A few documents span only as many directions, which share all the variance.
        let shrinkage = SHRINKAGE * width as f32 / width.min(count) as f32;
        let whitening = Whitening::fit(&sample, width, shrinkage)?;
        let scale = f32::from(i8::MAX) * ((width as f32).sqrt() / REACH).max(1.0);
        levels.par_chunks_mut(BLOCK * width).for_each(|block| {
            let vectors: Vec<f32> = block.chunks(width).flat_map(direction).collect();
            let whitened = whitening.apply(&vectors);
            let numbers = whitened.chunks(width).flat_map(normalised);
            for (level, number) in block.iter_mut().zip(numbers) {
                *level = (number * scale).round() as i8;
            }
        });
        Ok(Self { levels, width })
    }

    pub fn len(&self) -> usize {
        self.levels.len() / self.width
    }

    pub fn levels(&self, document: usize) -> &[i8] {
        &self.levels[document * self.width..][..self.width]
    }

    /// A document's vector, of length 1.
    pub fn direction(&self, document: usize) -> Vec<f32> {
        direction(self.levels(document))
    }

    /// A column of length 1 for each of `documents`.
    pub fn columns(&self, documents: Range<usize>) -> DMatrix<f32> {
        let numbers = documents.clone().flat_map(|number| self.direction(number));
        DMatrix::from_vec(self.width, documents.len(), numbers.collect())
    }
}
