//! Scores of predicted keyphrases, by the rules of Meng et al. (2017), Chan et al. (2019) and
//! Yuan et al. (2020).

use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::words::{self, StemmedText};

/// Means over the documents that have a gold phrase of one kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct F1 {
    /// How many documents those are.
    pub documents: usize,
    /// Of the first five predictions; missing ones count as wrong.
    pub f1_at_5: f64,
    /// Of all predictions.
    pub f1_at_m: f64,
    /// Of as many predictions as there are gold phrases, or of all if they are fewer.
    pub f1_at_o: f64,
    /// The share of the gold phrases among the first k predictions.
    pub recall_at_k: f64,
}

/// The scores of a set of documents.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[expect(missing_docs)]
pub struct Scores {
    pub present: F1,
    pub absent: F1,
    /// Of both kinds in one list.
    pub all: F1,
    /// The k of recall@k.
    pub k: usize,
}

impl Default for Scores {
    fn default() -> Self {
        Self {
            present: F1::default(),
            absent: F1::default(),
            all: F1::default(),
            k: 10,
        }
    }
}

impl Scores {
    /// Adds a document. Phrases are stemmed, counted once, and sorted into present and absent
    /// by the document's text; `predicted` is best first.
    pub fn add<'a>(
        &mut self,
        document: &StemmedText,
        gold: &[String],
        predicted: impl IntoIterator<Item = &'a str>,
    ) {
        let lists = [
            distinct_stems(gold.iter().map(String::as_str)),
            distinct_stems(predicted),
        ];
        self.all.add(&lists[0], &lists[1], self.k);
        let [(gold_present, gold_absent), (present, absent)]: [(Vec<_>, Vec<_>); 2] =
            lists.map(|list| list.into_iter().partition(|stems| document.contains(stems)));
        self.present.add(&gold_present, &present, self.k);
        self.absent.add(&gold_absent, &absent, self.k);
    }
}

/// The stems of each phrase that has words, once, in order.
pub fn distinct_stems<'a>(phrases: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mut seen = FxHashSet::default();
    let stemmed = phrases.into_iter().map(words::stems);
    stemmed
        .filter(|stems| !stems.is_empty() && seen.insert(stems.clone()))
        .collect()
}

impl F1 {
    fn add(&mut self, gold: &[String], predicted: &[String], k: usize) {
        if gold.is_empty() {
            return;
        }
        let correct = |count: usize| {
            predicted
                .iter()
                .take(count)
                .filter(|stems| gold.contains(stems))
                .count() as f64
        };
        let f1_at = |count: usize| 2.0 * correct(count) / (count + gold.len()) as f64;
        self.documents += 1;
        for (mean, figure) in [
            (&mut self.f1_at_5, f1_at(5)),
            (&mut self.f1_at_m, f1_at(predicted.len())),
            (&mut self.f1_at_o, f1_at(predicted.len().min(gold.len()))),
            (&mut self.recall_at_k, correct(k) / gold.len() as f64),
        ] {
            *mean += (figure - *mean) / self.documents as f64;
        }
    }
}
