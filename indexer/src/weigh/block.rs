//! Phrases that expansion must never add.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::TermWeight;
use crate::build::{TermNumber, Vocabulary};
use crate::{Analyzer, Document, Lines, ScoredPhrase};

/// Each blocked phrase's terms, listed under every one of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BlockList(FxHashMap<String, Vec<Vec<String>>>);

impl BlockList {
    /// Reads one phrase a line. Case and inflection do not matter.
    pub fn read(path: &Path, analyzer: &Analyzer) -> Result<Self> {
        let mut list = Self::default();
        for terms in Lines::open(path)?
            .read_rest()?
            .lines()
            .map(|line| analyzer.terms(line))
        {
            for term in &terms {
                list.0.entry(term.clone()).or_default().push(terms.clone());
            }
        }
        Ok(list)
    }

    /// The blocked phrases, as analysed.
    pub fn phrases(&self) -> BTreeSet<String> {
        let phrases = self.0.values().flatten();
        phrases.map(|terms| terms.join(" ")).collect()
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `term` is part of a blocked phrase whose terms are all `available`. The index
    /// keeps no word order, so those would match the phrase wherever they stood.
    fn completes(&self, term: &str, available: impl Fn(&str) -> bool) -> bool {
        self.0
            .get(term)
            .into_iter()
            .flatten()
            .any(|phrase| phrase.iter().all(|term| available(term)))
    }

    /// Drops the absent phrases that are blocked, or that would complete a blocked one.
    pub(crate) fn remove_phrases(
        &self,
        absent: &mut Vec<ScoredPhrase>,
        document: &Document,
        analyzer: &Analyzer,
    ) {
        if self.is_empty() || absent.is_empty() {
            return;
        }
        let own = analyzer.terms(&format!("{}\n{}", document.title, document.text));
        let added: Vec<String> = absent
            .iter()
            .flat_map(|phrase| analyzer.terms(&phrase.phrase))
            .collect();
        let is_in = |terms: &[String], term: &str| terms.iter().any(|other| other == term);
        absent.retain(|phrase| {
            let terms = analyzer.terms(&phrase.phrase);
            !terms.iter().any(|term| {
                self.completes(term, |other| is_in(&terms, other))
                    || (!is_in(&own, term)
                        && self.completes(term, |other| is_in(&own, other) || is_in(&added, other)))
            })
        });
    }

    /// Drops the added terms that would complete a blocked phrase.
    pub(super) fn remove_terms(
        &self,
        weights: &mut FxHashMap<TermNumber, TermWeight>,
        vocabulary: &Vocabulary,
        has: impl Fn(TermNumber) -> bool,
    ) {
        if self.is_empty() {
            return;
        }
        let is_available = |term: &str| {
            (vocabulary.find(term)).is_some_and(|term| has(term) || weights.contains_key(&term))
        };
        let blocked: Vec<TermNumber> = (weights.keys().copied())
            .filter(|&term| !has(term) && self.completes(vocabulary.term(term), is_available))
            .collect();
        weights.retain(|term, _| !blocked.contains(term));
    }
}
