//! Exact nearest neighbours, by matrix products.

use std::ops::Range;

use nalgebra::DMatrix;

/// Candidates a product, so that its result stays in the cache.
const TILE: usize = 2048;

/// For each of `documents`, its `count` nearest others with their cosines, nearest first.
/// `vectors` has a column of length 1 for each document. Ties go to the earlier document.
pub fn nearest(
    vectors: &DMatrix<f32>,
    documents: Range<usize>,
    count: usize,
) -> Vec<Vec<(usize, f32)>> {
    let queries = vectors.columns_range(documents.clone()).transpose();
    let mut found: Vec<Vec<(usize, f32)>> = vec![Vec::new(); documents.len()];
    let mut floors = vec![f32::MIN; documents.len()];
    for start in (0..vectors.ncols()).step_by(TILE) {
        let cosines = &queries * vectors.columns_range(start..vectors.ncols().min(start + TILE));
        for (candidate, cosines) in (start..).zip(cosines.as_slice().chunks(documents.len())) {
            // Nearly always false, and without branches it runs on vector registers.
            if !cosines
                .iter()
                .zip(&floors)
                .fold(false, |any, (cosine, floor)| any | (cosine > floor))
            {
                continue;
            }
            for (query, (&cosine, floor)) in cosines.iter().zip(&mut floors).enumerate() {
                if cosine > *floor && candidate != documents.start + query {
                    let best = &mut found[query];
                    best.insert(
                        best.partition_point(|&(_, other)| other >= cosine),
                        (candidate, cosine),
                    );
                    best.truncate(count);
                    *floor = best.get(count - 1).map_or(f32::MIN, |&(_, last)| last);
                }
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn finds_what_sorting_every_cosine_finds() {
        let mut rng = rand::rngs::StdRng::seed_from_u64(3);
        // Small integers make the products exact, and ties common.
        let vectors = DMatrix::from_fn(8, TILE + 100, |_, _| rng.random_range(-4..5) as f32);
        for (document, found) in (40..60).zip(nearest(&vectors, 40..60, 7)) {
            let others = (0..vectors.ncols()).filter(|&other| other != document);
            let mut all: Vec<_> = others
                .map(|other| {
                    (
                        other,
                        vectors.column(other).dot(&vectors.column(document)) + 0.0,
                    )
                })
                .collect();
            all.sort_by(|a, b| b.1.total_cmp(&a.1));
            assert_eq!(found, all[..7]);
        }
    }
}
