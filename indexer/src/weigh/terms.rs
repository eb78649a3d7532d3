//! The terms of a pool's documents, and what the pool says of each.

use std::cmp::Reverse;
use std::sync::Arc;

use super::MIN_DOCUMENTS;
use crate::build::Vocabulary;
use crate::search::idf;
use crate::{Analyzer, Document, Preset};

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

#[derive(Clone, Default)]
pub struct Term {
    pub text: Arc<str>,
    /// How many documents have it.
    pub holders: usize,
    pub idf: f32,
    /// Its mean share over all documents.
    pub mean_share: f32,
    /// How often it is part of a keyphrase where it occurs.
    pub keyness: f32,
}

pub struct Terms {
    pub documents: Vec<Vec<Posting>>,
    /// The commonest first.
    pub all: Vec<Term>,
    /// How many are common enough to pass from one document to another.
    pub spreading: usize,
    /// For each document, the length of its vector of BM25 scores.
    lengths: Vec<f32>,
}

/// Gathers [`Terms`].
pub struct TermCounter {
    vocabulary: Vocabulary,
    /// With frequencies in place of shares.
    documents: Vec<Vec<Posting>>,
    /// With a sum over documents in place of the keyness.
    terms: Vec<Term>,
}

impl TermCounter {
    pub fn new(analyzer: Analyzer) -> Self {
        Self {
            vocabulary: Vocabulary::new(analyzer),
            documents: Vec::new(),
            terms: Vec::new(),
        }
    }

    /// A document's `labels` count as its title does.
    pub fn add(&mut self, document: &Document, labels: &[&str]) {
        let title_weight = Preset::Default.ranking().title_weight;
        let headings = labels.iter().copied().chain([document.title.as_str()]);
        let texts = headings.map(|text| (text, title_weight));
        let mut postings = self.merged(texts.chain([(&*document.text, 1.0)]), |a, b| a + b);
        postings.shrink_to_fit();
        let phrases = (document.present.iter()).map(|phrase| (&*phrase.phrase, phrase.score));
        let phrases = phrases.chain(labels.iter().map(|&label| (label, 1.0)));
        let in_phrases = self.merged(phrases, f32::max);
        self.terms.resize(self.vocabulary.len(), Term::default());
        for posting in &postings {
            self.terms[posting.term()].holders += 1;
        }
        for posting in in_phrases {
            self.terms[posting.term()].keyness += posting.share.clamp(0.0, 1.0);
        }
        self.documents.push(postings);
    }

    /// Each term of `texts` once, with the values of its occurrences merged.
    fn merged<'a>(
        &mut self,
        texts: impl Iterator<Item = (&'a str, f32)>,
        merge: fn(f32, f32) -> f32,
    ) -> Vec<Posting> {
        let (mut postings, mut terms) = (Vec::new(), Vec::new());
        for (text, share) in texts {
            self.vocabulary.analyse(text, &mut terms);
            postings.extend(terms.iter().map(|&term| Posting { term, share }));
        }
        postings.sort_by_key(|posting| posting.term);
        postings.dedup_by(|repeat, kept| {
            if repeat.term == kept.term {
                kept.share = merge(kept.share, repeat.share);
            }
            repeat.term == kept.term
        });
        postings
    }

    pub fn finish(mut self) -> Terms {
        let size = self.documents.len();
        let mut order = self.vocabulary.into_sorted();
        order.sort_by_key(|&(_, number)| Reverse(self.terms[number as usize].holders));
        let mut numbers = vec![0; order.len()];
        let mut all = Vec::with_capacity(order.len());
        for (text, number) in order {
            let counted = &self.terms[number as usize];
            numbers[number as usize] = all.len() as u32;
            all.push(Term {
                text,
                holders: counted.holders,
                idf: idf(size, counted.holders),
                mean_share: 0.0,
                keyness: ((counted.keyness + 0.05) / (counted.holders + 1) as f32).min(1.0),
            });
        }

        let length = |postings: &[Posting]| postings.iter().map(|p| p.share).sum::<f32>();
        let total: f64 = (self.documents.iter().map(|p| f64::from(length(p)))).sum();
        let mut lengths = Vec::with_capacity(size);
        for postings in &mut self.documents {
            let mean_length = (total / size as f64) as f32;
            let norm = (Preset::Default.ranking()).length_norm(length(postings), mean_length);
            let mut square = f32::MIN_POSITIVE;
            for posting in postings {
                posting.term = numbers[posting.term()];
                posting.share /= posting.share + norm;
                let term = &mut all[posting.term()];
                term.mean_share += posting.share / size as f32;
                square += (posting.share * term.idf).powi(2);
            }
            lengths.push(square.sqrt());
        }
        Terms {
            documents: self.documents,
            spreading: all.partition_point(|term| term.holders >= MIN_DOCUMENTS),
            all,
            lengths,
        }
    }
}

impl Terms {
    /// A document's terms that may spread.
    pub fn spreading(&self, document: usize) -> impl Iterator<Item = &Posting> {
        let postings = self.documents[document].iter();
        postings.filter(|posting| posting.term() < self.spreading)
    }

    /// Adds to each of `others` the cosine between its BM25 scores and those of `document`.
    /// `zeros` has one for each term, and is left so.
    pub fn add_cosines(&self, document: usize, others: &mut [(usize, f32)], zeros: &mut [f32]) {
        let own = &self.documents[document];
        for posting in own {
            zeros[posting.term()] = posting.share * self.all[posting.term()].idf.powi(2);
        }
        for (other, similarity) in others {
            let postings = self.documents[*other].iter();
            let product: f32 = postings.map(|p| p.share * zeros[p.term()]).sum();
            *similarity += product / (self.lengths[document] * self.lengths[*other]).max(1e-9);
        }
        own.iter().for_each(|posting| zeros[posting.term()] = 0.0);
    }
}
