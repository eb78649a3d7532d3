//! Documents that learn from each other. The constants were fitted on development topics.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use kpindex_models::weights::normalised;
use nalgebra::DMatrix;

use super::predictor::{Prediction, Predictor};
use super::{Origin, Source, TermWeight, Weighing, neighbours};
use crate::build::Vocabulary;
use crate::search::idf;
use crate::{Analyzer, Document, Preset};

/// A rarer term, such as a name or an account number, never spreads to another document.
pub const MIN_DOCUMENTS: usize = 3;
/// The most terms that a document gains.
const MAX_ADDED_TERMS: usize = 120;
/// A term that would add less to a score is not worth its place in the index.
const MIN_ADDED_SCORE: f32 = 0.1;

/// What an added term's weight levels off at, so that it does not outdo the word itself.
const MAX_ADDED_SHARE: f32 = 0.8;

const NEIGHBOURS: usize = 20;
/// In a small corpus the twentieth neighbour is unrelated, so there is one for so many documents.
const DOCUMENTS_PER_NEIGHBOUR: usize = 25;
/// A neighbour's weight is softmax(sharpness × cosine).
const SHARPNESS: f32 = 15.0;
const NEIGHBOUR_WEIGHT: f32 = 1.2;
const ABSENT_PREDICTION_WEIGHT: f32 = 2.25;
const PRESENT_PREDICTION_WEIGHT: f32 = 1.3;
/// A term's frequency is multiplied by exp(emphasis × (its closeness − the document's mean)).
const EMPHASIS: f32 = 2.0;
/// The closeness of a term too rare to be fitted, which is as particular to a document as any.
const RARE_CLOSENESS: f32 = 0.75;

/// A term of a document, with the share of its idf that BM25 gives it.
#[derive(Clone, Copy)]
pub struct Posting {
    term: u32,
    pub share: f32,
}

impl Posting {
    pub fn term(self) -> usize {
        self.term as usize
    }
}

pub struct Pool {
    /// A column of length 1 for each document.
    vectors: DMatrix<f32>,
    documents: Vec<Vec<Posting>>,
    /// Each term with its idf.
    terms: Vec<(Arc<str>, f32)>,
    /// How many terms may spread. They come first.
    common: usize,
    predictor: Predictor,
}

impl Pool {
    pub fn fit(
        documents: impl ExactSizeIterator<Item = Result<Document>>,
        analyzer: Analyzer,
    ) -> Result<Self> {
        let ranking = Preset::Default.ranking();
        let size = documents.len();
        let mut vocabulary = Vocabulary::new(analyzer);
        let (mut vectors, mut frequencies) = (Vec::new(), Vec::new());
        for document in documents {
            let document = document?;
            vectors.reserve_exact(size * document.vector.len() - vectors.len());
            vectors.extend(normalised(
                &document
                    .vector
                    .iter()
                    .map(|&level| f32::from(level))
                    .collect::<Vec<_>>(),
            ));
            frequencies.push(term_frequencies(
                &document,
                &mut vocabulary,
                ranking.title_weight,
            ));
        }

        let mut holders = vec![0; vocabulary.len()];
        frequencies
            .iter()
            .flatten()
            .for_each(|&(term, _)| holders[term as usize] += 1);
        let mut sorted = vocabulary.into_sorted();
        sorted.sort_by_key(|&(_, number)| holders[number as usize] < MIN_DOCUMENTS);
        let common = holders
            .iter()
            .filter(|&&holders| holders >= MIN_DOCUMENTS)
            .count();
        let mut numbers = vec![0; holders.len()];
        let mut terms = Vec::new();
        for (term, number) in sorted {
            numbers[number as usize] = terms.len() as u32;
            terms.push((term.into(), idf(size, holders[number as usize])));
        }

        let length =
            |terms: &Vec<(u32, f32)>| terms.iter().map(|(_, frequency)| frequency).sum::<f32>();
        let mean_length = (frequencies
            .iter()
            .map(|terms| f64::from(length(terms)))
            .sum::<f64>()
            / size as f64) as f32;
        let documents: Vec<Vec<Posting>> = (frequencies.into_iter())
            .map(|terms| {
                let norm = ranking.length_norm(length(&terms), mean_length);
                terms
                    .into_iter()
                    .map(|(term, frequency)| Posting {
                        term: numbers[term as usize],
                        share: frequency / (frequency + norm),
                    })
                    .collect()
            })
            .collect();
        let vectors = DMatrix::from_vec(vectors.len() / size, size, vectors);
        let predictor = Predictor::fit(&vectors, &documents, common)?;
        Ok(Self {
            vectors,
            documents,
            terms,
            common,
            predictor,
        })
    }

    /// The weights of each of `documents`.
    pub fn weights(
        &self,
        documents: Range<usize>,
        weighing: &Weighing,
    ) -> Vec<Vec<(Arc<str>, TermWeight)>> {
        let neighbours = weighing.uses(Source::Neighbours).then(|| {
            let count = (self.documents.len() / DOCUMENTS_PER_NEIGHBOUR).clamp(1, NEIGHBOURS);
            neighbours::nearest(&self.vectors, documents.clone(), count)
        });
        self.predictor
            .predict(&self.vectors, documents.clone(), |document, prediction| {
                let neighbours = neighbours
                    .as_ref()
                    .map_or(&[][..], |all| &all[document - documents.start]);
                let mut weights = self.added_terms(document, neighbours, &prediction, weighing);
                if weighing.uses(Source::Emphasis) {
                    weights.extend(self.emphasis(document, &prediction));
                }
                weights
                    .into_iter()
                    .map(|(term, weight)| (self.terms[term].0.clone(), weight))
                    .collect()
            })
    }

    /// A document's terms that may spread.
    fn common_terms(&self, document: usize) -> impl Iterator<Item = &Posting> {
        self.documents[document]
            .iter()
            .filter(|posting| posting.term() < self.common)
    }

    fn added_terms(
        &self,
        document: usize,
        neighbours: &[(usize, f32)],
        prediction: &Prediction,
        weighing: &Weighing,
    ) -> Vec<(usize, TermWeight)> {
        let trust = if weighing.uses(Source::Predictor) {
            ABSENT_PREDICTION_WEIGHT
        } else {
            0.0
        };
        let mut shares: Vec<f32> = prediction
            .shares
            .iter()
            .map(|share| trust * share)
            .collect();
        let total: f32 = neighbours
            .iter()
            .map(|(_, cosine)| (SHARPNESS * cosine).exp())
            .sum();
        for &(neighbour, cosine) in neighbours {
            let weight = NEIGHBOUR_WEIGHT * (SHARPNESS * cosine).exp() / total;
            self.common_terms(neighbour)
                .for_each(|posting| shares[posting.term()] += weight * posting.share);
        }
        self.common_terms(document)
            .for_each(|posting| shares[posting.term()] = 0.0);

        let scores = shares
            .iter()
            .zip(&self.terms)
            .map(|(share, (_, idf))| share * idf)
            .enumerate();
        let best = kpindex_models::decode::best(
            scores.filter(|&(_, score)| score >= MIN_ADDED_SCORE),
            MAX_ADDED_TERMS,
        );
        let weights = best.into_iter().map(|term| {
            let is_predicted = trust * prediction.shares[term] > shares[term] / 2.0;
            (
                term,
                TermWeight {
                    share: MAX_ADDED_SHARE * (shares[term] / MAX_ADDED_SHARE).tanh(),
                    origin: if is_predicted {
                        Origin::Predictor
                    } else {
                        Origin::Neighbours
                    },
                },
            )
        });
        weights.collect()
    }

    /// Raises the document's terms that are central to its meaning, and lowers the incidental.
    fn emphasis(&self, document: usize, prediction: &Prediction) -> Vec<(usize, TermWeight)> {
        let postings = &self.documents[document];
        let closeness = |posting: &Posting| {
            prediction
                .closeness(posting.term())
                .unwrap_or(RARE_CLOSENESS)
        };
        let mean = postings.iter().map(closeness).sum::<f32>() / postings.len() as f32;
        let weights = postings.iter().map(|posting| {
            // A share is tf / (tf + norm), so a factor on tf is a factor on its odds.
            let odds = posting.share / (1.0 - posting.share)
                * (EMPHASIS * (closeness(posting) - mean)).exp();
            let predicted = prediction.shares.get(posting.term()).unwrap_or(&0.0);
            let share = odds / (1.0 + odds) - posting.share + PRESENT_PREDICTION_WEIGHT * predicted;
            (
                posting.term(),
                TermWeight {
                    share,
                    origin: Origin::Document,
                },
            )
        });
        weights.collect()
    }
}

fn term_frequencies(
    document: &Document,
    vocabulary: &mut Vocabulary,
    title_weight: f32,
) -> Vec<(u32, f32)> {
    let (mut frequencies, mut terms) = (Vec::new(), Vec::new());
    for (text, weight) in [(&document.title, title_weight), (&document.text, 1.0)] {
        vocabulary.analyse(text, &mut terms);
        frequencies.extend(terms.iter().map(|&term| (term, weight)));
    }
    frequencies.sort_by_key(|&(term, _)| term);
    let by_term = frequencies.chunk_by(|a, b| a.0 == b.0);
    let mut frequencies: Vec<_> = by_term
        .map(|run| (run[0].0, run.iter().map(|(_, weight)| weight).sum()))
        .collect();
    frequencies.shrink_to_fit();
    frequencies
}
