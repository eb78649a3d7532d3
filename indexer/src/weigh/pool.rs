//! Documents that learn from each other.

use std::ops::Range;

use anyhow::Result;

use super::formula::{Formula, PAIR_WEIGHT};
use super::neighbours::Finder;
use super::phrases::PhraseBank;
use super::predictor::Predictor;
use super::terms::{TermCounter, Terms};
use super::vectors::Vectors;
use super::{Origin, Source, TermWeight, Weighed, Weighing};
use crate::build::Vocabulary;
use crate::{Analyzer, Document};

/// The nearest by their vectors, of which those become neighbours that are nearest in wording too.
const CANDIDATES: usize = 32;
const NEIGHBOURS: usize = 10;
/// A neighbour's weight grows as exp(sharpness × the sum of both cosines).
const SHARPNESS: f32 = 4.0;

pub struct Pool {
    analyzer: Analyzer,
    vectors: Vectors,
    pub terms: Terms,
    phrases: PhraseBank,
    finder: Finder,
    predictor: Predictor,
}

impl Pool {
    pub fn fit(
        documents: impl ExactSizeIterator<Item = Result<Document>>,
        weighing: &Weighing,
        analyzer: Analyzer,
    ) -> Result<Self> {
        let size = documents.len();
        let (mut terms, mut phrases) = (TermCounter::new(analyzer), PhraseBank::default());
        let mut levels = Vec::new();
        for document in documents {
            let document = document?;
            let labels = weighing.labels(&document)?;
            terms.add(&document, &labels);
            phrases.add(&document, &labels, &analyzer);
            levels.reserve_exact(size * document.vector.len() - levels.len());
            levels.extend(&document.vector);
        }
        let (terms, width) = (terms.finish(), levels.len() / size);
        let vectors = Vectors::whiten(levels, width)?;
        let (finder, predictor) = rayon::join(
            || Finder::new(&vectors),
            || Predictor::fit(&vectors, &terms),
        );
        Ok(Self {
            analyzer,
            finder: finder?,
            predictor,
            vectors,
            terms,
            phrases,
        })
    }

    /// Weighs `documents`, which are those at `numbers` in the pool.
    pub fn weigh(
        &self,
        numbers: Range<usize>,
        documents: Vec<Document>,
        formula: &Formula,
        weighing: &Weighing,
    ) -> Result<Vec<Weighed>> {
        let nearest = (self.finder).nearest(&self.vectors, numbers.clone(), CANDIDATES)?;
        let closeness = self.predictor.closeness(&self.vectors, numbers.clone());
        let mut zeros = vec![0.0; self.terms.all.len()];
        let mut vocabulary = Vocabulary::new(self.analyzer);
        let mut weighed = Vec::with_capacity(documents.len());
        for (column, (document, nearest)) in documents.into_iter().zip(nearest).enumerate() {
            let number = numbers.start + column;
            let closeness =
                &closeness.as_slice()[column * closeness.nrows()..][..closeness.nrows()];
            let neighbours = self.neighbours(number, nearest, &mut zeros);
            let mut weights: Vec<_> = (formula.added(number, closeness, &neighbours))
                .chain(formula.own(number, closeness))
                .map(|(term, weight)| (self.terms.all[term].text.clone(), weight))
                .collect();
            if weighing.uses(Source::Pairs) {
                let weight = TermWeight {
                    share: PAIR_WEIGHT,
                    origin: Origin::Document,
                };
                let pairs = self.phrases.pairs_in(&document, &mut vocabulary);
                weights.extend(pairs.into_iter().map(|pair| (pair, weight)));
            }
            let mut proposed = Vec::new();
            if weighing.uses(Source::Phrases) && weighing.uses(Source::Neighbours) {
                proposed = self.phrases.proposals(&document, &neighbours);
                (weighing.blocked).remove_phrases(&mut proposed, &document, &self.analyzer);
            }
            weighed.push(Weighed {
                document,
                weights,
                proposed,
            });
        }
        Ok(weighed)
    }

    /// A document's neighbours, with weights that add up to less than 1.
    fn neighbours(
        &self,
        document: usize,
        mut nearest: Vec<(usize, f32)>,
        zeros: &mut [f32],
    ) -> Vec<(usize, f32)> {
        nearest.retain(|&(_, cosine)| cosine > 0.0);
        self.terms.add_cosines(document, &mut nearest, zeros);
        nearest.sort_by(|a, b| b.1.total_cmp(&a.1));
        nearest.truncate(NEIGHBOURS);
        for (_, similarity) in &mut nearest {
            *similarity = (SHARPNESS * *similarity).exp();
        }
        // As many unrelated documents abstain, so that in a small corpus distant ones count little.
        let total = NEIGHBOURS as f32 + nearest.iter().map(|(_, weight)| weight).sum::<f32>();
        (nearest.iter_mut()).for_each(|(_, weight)| *weight /= total);
        nearest
    }
}
