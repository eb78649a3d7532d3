//! Phrases that expansion must never add.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::TermWeight;
use crate::{Analyzer, Document, Lines};

/// Each blocked phrase's terms, listed under every one of them.
#[derive(Clone, Debug, Default)]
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
    pub(crate) fn remove_phrases(&self, document: &mut Document, analyzer: &Analyzer) {
        if self.0.is_empty() || document.absent.is_empty() {
            return;
        }
        let own = analyzer.terms(&format!("{}\n{}", document.title, document.text));
        let added: Vec<String> = document
            .absent
            .iter()
            .flat_map(|phrase| analyzer.terms(&phrase.phrase))
            .collect();
        let is_in = |terms: &[String], term: &str| terms.iter().any(|other| other == term);
        document.absent.retain(|phrase| {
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
        weights: &mut FxHashMap<Arc<str>, TermWeight>,
        has: impl Fn(&str) -> bool,
    ) {
        let is_blocked = |term: &&Arc<str>| {
            self.completes(term, |other| has(other) || weights.contains_key(other)) && !has(term)
        };
        for term in weights
            .keys()
            .filter(is_blocked)
            .cloned()
            .collect::<Vec<_>>()
        {
            weights.remove(&term);
        }
    }
}
