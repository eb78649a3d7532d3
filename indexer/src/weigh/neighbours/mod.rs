//! Finds the documents nearest to each other.

mod exact;

use std::ops::Range;

use anyhow::{Context, Result};
use kpindex_models::weights::dot;
use nalgebra::DMatrix;
use usearch::{IndexOptions, MetricKind, ScalarKind};

use super::vectors::Vectors;

/// Up to so many documents, comparing all pairs is faster than building and searching a graph.
const MAX_EXACT: usize = 30_000;
const GRAPH_LINKS: usize = 16;
/// How many documents a walk through the graph keeps in view.
const GRAPH_BREADTH: usize = 48;

pub enum Finder {
    Exact(DMatrix<f32>),
    /// A hierarchical navigable small world.
    Graph(usearch::Index),
}

impl Finder {
    pub fn new(vectors: &Vectors) -> Result<Self> {
        match vectors.len() {
            ..=MAX_EXACT => Ok(Self::Exact(vectors.columns(0..vectors.len()))),
            _ => Self::graph(vectors).context("cannot search for neighbours"),
        }
    }

    fn graph(vectors: &Vectors) -> Result<Self> {
        let graph = usearch::Index::new(&IndexOptions {
            dimensions: vectors.levels(0).len(),
            // In integers, so every processor gets the same distances.
            metric: MetricKind::L2sq,
            quantization: ScalarKind::I8,
            connectivity: GRAPH_LINKS,
            expansion_add: GRAPH_BREADTH,
            expansion_search: GRAPH_BREADTH,
            multi: false,
        })?;
        // One thread, or the graph would differ from run to run.
        graph.reserve_capacity_and_threads(vectors.len(), 1)?;
        for document in 0..vectors.len() {
            graph.add(document as u64, vectors.levels(document))?;
        }
        graph.reserve_capacity_and_threads(vectors.len(), rayon::current_num_threads())?;
        Ok(Self::Graph(graph))
    }

    /// For each of `documents`, at most `count` others with their cosines.
    pub fn nearest(
        &self,
        vectors: &Vectors,
        documents: Range<usize>,
        count: usize,
    ) -> Result<Vec<Vec<(usize, f32)>>> {
        let graph = match self {
            Self::Exact(all) => return Ok(exact::nearest(all, documents, count)),
            Self::Graph(graph) => graph,
        };
        let search = |document| {
            let own = vectors.direction(document);
            let found = graph.search(vectors.levels(document), count + 1)?.keys;
            let others = (found.into_iter().map(|other| other as usize))
                .filter(|&other| other != document)
                .take(count);
            let cosines = others.map(|other| (other, dot(&own, &vectors.direction(other))));
            Ok(cosines.collect())
        };
        documents.map(search).collect()
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_graph_finds_nearly_what_exact_search_does_whatever_the_threads() {
        let mut random = StdRng::seed_from_u64(5);
        let vectors =
            Vectors::whiten((0..3000 * 24).map(|_| random.random()).collect(), 24).unwrap();
        let found = |finder: Finder| -> Vec<usize> {
            let lists = finder.nearest(&vectors, 0..300, 10).unwrap();
            lists.concat().iter().map(|&(other, _)| other).collect()
        };
        let [one, three] = [1, 3].map(|threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads);
            (pool.build().unwrap()).install(|| found(Finder::graph(&vectors).unwrap()))
        });
        assert_eq!(one, three);
        let exact = found(Finder::new(&vectors).unwrap());
        let shared = (one.chunks(10).zip(exact.chunks(10)))
            .flat_map(|(one, exact)| one.iter().filter(|other| exact.contains(other)));
        assert!(shared.count() > exact.len() * 9 / 10);
    }
}
