//! F1 of predicted keyphrases, by the rules of Meng et al. (2017) and Chan et al. (2019).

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
}

/// The scores of a set of documents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[expect(missing_docs)]
pub struct Scores {
    pub present: F1,
    pub absent: F1,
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
        let (gold_present, gold_absent) = partition(document, gold.iter().map(String::as_str));
        let (present, absent) = partition(document, predicted);
        self.present.add(&gold_present, &present);
        self.absent.add(&gold_absent, &absent);
    }
}

fn partition<'a>(
    document: &StemmedText,
    phrases: impl IntoIterator<Item = &'a str>,
) -> (Vec<String>, Vec<String>) {
    let mut seen = FxHashSet::default();
    let distinct = phrases
        .into_iter()
        .map(words::stems)
        .filter(|stems| !stems.is_empty() && seen.insert(stems.clone()));
    distinct.partition(|stems| document.contains(stems))
}

impl F1 {
    fn add(&mut self, gold: &[String], predicted: &[String]) {
        if gold.is_empty() {
            return;
        }
        let f1_at = |count: usize| {
            let correct = predicted
                .iter()
                .take(count)
                .filter(|stems| gold.contains(stems))
                .count();
            2.0 * correct as f64 / (count + gold.len()) as f64
        };
        self.documents += 1;
        self.f1_at_5 += (f1_at(5) - self.f1_at_5) / self.documents as f64;
        self.f1_at_m += (f1_at(predicted.len()) - self.f1_at_m) / self.documents as f64;
    }
}
