//! Collects the phrase bank from the training documents.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use kpindex_models::bank::{Numbers, Phrase, StoredBank, VECTOR_LEVELS, fingerprint};
use kpindex_models::tokenizer::Tokenizer;
use kpindex_models::weights::dot;
use kpindex_models::whitening::Whitening;
use kpindex_models::words::{self, StemmedText};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::LabelledDocument;
use crate::stock::StockOutputs;

/// Longer keyphrases are mostly lists that their authors separated in an unusual way.
const MAX_WORDS: usize = 6;
/// The step between levels, in standard deviations, that suits 16 levels of a normal distribution.
const STEP: f32 = 0.335;
const SHRINKAGE: f32 = 1.0;

/// The keyphrases that at least `min_documents` documents have.
pub(crate) fn collect(
    documents: &[LabelledDocument],
    stock: &StockOutputs,
    tokenizer: &Tokenizer,
    min_documents: usize,
) -> Result<StoredBank> {
    let mut uses: BTreeMap<String, Vec<(usize, &str)>> = BTreeMap::new();
    for (number, document) in documents.iter().enumerate() {
        for phrase in &document.keyphrases {
            uses.entry(words::stems(phrase))
                .or_default()
                .push((number, phrase));
        }
    }
    uses.retain(|stems, uses| {
        uses.dedup_by_key(|(document, _)| *document);
        uses.len() >= min_documents && !stems.is_empty() && stems.split(' ').count() <= MAX_WORDS
    });
    ensure!(
        !uses.is_empty(),
        "no keyphrase is in {min_documents} training documents; lower bank_min_documents"
    );

    let numbers: FxHashMap<&str, usize> = uses.keys().map(String::as_str).zip(0..).collect();
    let held: Vec<FxHashSet<usize>> = documents
        .par_iter()
        .map(|document| phrases_in(document, &numbers))
        .collect();
    let mut labels = vec![Numbers::default(); documents.len()];
    let mut phrases = Vec::new();
    for (number, uses) in uses.values().enumerate() {
        let text = commonest_spelling(uses);
        let words = words::lower_case(&text)
            .map(|word| {
                Ok(Numbers {
                    items: tokenizer.pieces(&word)?,
                })
            })
            .collect::<Result<_>>()?;
        let present = uses
            .iter()
            .filter(|(document, _)| held[*document].contains(&number))
            .count() as u32;
        phrases.push(Phrase {
            text,
            words,
            present,
            absent: uses.len() as u32 - present,
            ..Phrase::default()
        });
        uses.iter()
            .for_each(|(document, _)| labels[*document].items.push(number as u32));
    }
    held.iter()
        .flatten()
        .for_each(|&phrase| phrases[phrase].occurrences += 1);

    let voters = labels
        .into_iter()
        .enumerate()
        .filter(|(_, labels)| !labels.items.is_empty());
    let (vectors, fingerprints, documents): (Vec<_>, _, _) = voters
        .map(|(number, labels)| {
            let text = StemmedText::new(&documents[number].title, &documents[number].text);
            (stock.vector(number), fingerprint(&text), labels)
        })
        .collect();
    let whitening = Whitening::fit(&vectors.concat(), vectors[0].len(), SHRINKAGE)?;
    let mut bank = StoredBank {
        phrases,
        documents,
        fingerprints,
        whitening: whitening.to_numbers(),
        ..quantise(&vectors)
    };
    for (phrase, documents) in bank.topics().iter().enumerate() {
        let centre = whitening.apply(&bank.centre(documents));
        bank.phrases[phrase].focus = dot(&centre, &centre).sqrt();
    }
    Ok(bank)
}

fn phrases_in(document: &LabelledDocument, numbers: &FxHashMap<&str, usize>) -> FxHashSet<usize> {
    StemmedText::new(&document.title, &document.text)
        .runs(MAX_WORDS)
        .filter_map(|stems| numbers.get(stems).copied())
        .collect()
}

/// Of spellings that are as common, the last in byte order, which prefers lower case.
fn commonest_spelling(uses: &[(usize, &str)]) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for (_, spelling) in uses {
        let bare = spelling
            .trim_start_matches(|c: char| " \"'“‘`{".contains(c))
            .trim_end_matches(|c: char| " \"'”’.,;}".contains(c));
        *counts.entry(bare).or_default() += 1;
    }
    counts
        .into_iter()
        .max_by_key(|&(_, count)| count)
        .map(|(spelling, _)| spelling.to_owned())
        .unwrap_or_default()
}

fn quantise(vectors: &[Vec<f32>]) -> StoredBank {
    let mut bank = StoredBank::default();
    let top = f32::from(VECTOR_LEVELS - 1);
    for dimension in 0..vectors[0].len() {
        let values: Vec<f32> = vectors.iter().map(|vector| vector[dimension]).collect();
        let (mean, deviation) = crate::calibrate::mean_and_deviation(&values);
        let step = STEP * deviation;
        bank.offsets.push(mean - step * top / 2.0);
        bank.steps.push(step);
    }
    let scales = bank.offsets.iter().zip(&bank.steps);
    let levels: Vec<u8> = (vectors.iter().flatten().zip(scales.cycle()))
        .map(|(value, (offset, step))| ((value - offset) / step).round().clamp(0.0, top) as u8)
        .collect();
    bank.levels = levels
        .chunks(2)
        .map(|pair| pair[0] + VECTOR_LEVELS * pair.get(1).unwrap_or(&0))
        .collect();
    bank
}
