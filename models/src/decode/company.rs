//! How well a phrase of the bank suits a document, judged by the training documents that have it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Reading, best, soft_log};
use crate::bank::Bank;
use crate::weights::dot;

const MAX_WORDS: usize = 4;
/// A voter's weight is softmax(a × cosine + b × how much of its keyphrases the document holds).
const VOTES: [(f32, f32); 2] = [(15.0, 1.5), (25.0, 4.0)];

pub(super) struct Company<'a> {
    bank: &'a Bank,
    /// By phrase: the neighbours' votes, in which those count more whose keyphrases are here too.
    votes: FxHashMap<usize, [f32; VOTES.len()]>,
    /// The length of the document's whitened vector.
    length: f32,
    /// See [`Whitening::inner_product_with`](crate::whitening::Whitening::inner_product_with).
    product: (Vec<f32>, f32),
    /// The document's own phrases, if it is a training document.
    own: &'a [u32],
}

impl<'a> Company<'a> {
    pub fn new(reading: &Reading, bank: &'a Bank) -> Self {
        let mut held: Vec<usize> = (reading.stemmed.runs(MAX_WORDS))
            .filter_map(|stems| bank.find(stems))
            .collect();
        held.sort_unstable();
        let held: Vec<(usize, f32)> = (held.chunk_by(|a, b| a == b))
            .map(|run| (run[0], keyness(bank, run[0], run.len())))
            .collect();
        let whitened = bank.whitening.apply(&reading.vector);
        Self {
            bank,
            votes: votes(reading, bank, &held),
            length: dot(&whitened, &whitened).sqrt(),
            product: bank.whitening.inner_product_with(&whitened),
            own: (reading.poll.itself).map_or(&[], |itself| &bank.stored.documents[itself].items),
        }
    }

    /// The `count` phrases with the broadest support.
    pub fn favourites(&self, count: usize) -> Vec<usize> {
        let votes = self.votes.iter();
        best(votes.map(|(&phrase, votes)| (phrase, votes[0])), count)
    }

    /// A phrase's votes, the cosine to the centre of its documents, and how particular those are.
    pub fn features(&self, phrase: usize) -> [f32; 4] {
        let [broad, narrow] = self.votes.get(&phrase).copied().unwrap_or_default();
        let known = &self.bank.stored.phrases[phrase];
        let mut product = dot(self.bank.centre(phrase), &self.product.0) + self.product.1;
        let mut focus = known.focus;
        if self.own.contains(&(phrase as u32)) {
            // Without the document itself, the centre is `all × centre − own × vector`.
            let own = 1.0 / known.documents().saturating_sub(1).max(1) as f32;
            let (all, square) = (1.0 + own, self.length.powi(2));
            let rest = (all * focus).powi(2) - 2.0 * all * own * product + own * own * square;
            (focus, product) = (rest.max(0.0).sqrt(), all * product - own * square);
        }
        let cosine = product / (focus * self.length).max(1e-6);
        [soft_log(broad), soft_log(narrow), cosine, focus]
    }
}

/// Roughly the probability that a phrase which occurs `count` times in a document is a keyphrase.
fn keyness(bank: &Bank, phrase: usize, count: usize) -> f32 {
    1.0 - (1.0 - bank.stored.phrases[phrase].keyness()).powi(count as i32)
}

fn votes(reading: &Reading, bank: &Bank, held: &[(usize, f32)]) -> FxHashMap<usize, [f32; 2]> {
    let words: FxHashSet<&str> = reading.stemmed.runs(1).collect();
    let agreement = |&phrase: &u32| {
        let phrase = phrase as usize;
        let stems = bank.stems[phrase].split(' ');
        let shared = stems.clone().filter(|stem| words.contains(stem)).count() as f32;
        let whole = held.binary_search_by_key(&phrase, |&(phrase, _)| phrase);
        0.25 * shared / stems.count() as f32 + whole.map_or(0.0, |at| held[at].1.sqrt())
    };
    let mut votes: FxHashMap<usize, [f32; 2]> = FxHashMap::default();
    let mut totals = [0.0; 2];
    for &(voter, cosine) in &reading.poll.voters {
        let phrases = &bank.stored.documents[voter].items;
        let agreement = phrases.iter().map(agreement).sum::<f32>() / (phrases.len() as f32).sqrt();
        for (at, (sharpness, trust)) in VOTES.into_iter().enumerate() {
            let weight = (sharpness * cosine + trust * agreement).exp();
            totals[at] += weight;
            for &phrase in phrases {
                votes.entry(phrase as usize).or_default()[at] += weight;
            }
        }
    }
    for vote in votes.values_mut() {
        *vote = [vote[0] / totals[0], vote[1] / totals[1]];
    }
    votes
}
