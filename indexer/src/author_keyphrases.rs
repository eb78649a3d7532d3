//! The keyphrases that come with a document, and their classes after Boudin and Gallina (2021).

use std::str::FromStr;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::settings::parse_name;
use crate::{Analyzer, Document};

const FIELD: &str = "keyphrases";

/// A choice of author keyphrases, by how their stems occur in the title and text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyphraseClass {
    /// Every keyphrase.
    All,
    /// The words occur in order and adjacent.
    Present,
    /// Every word occurs, but not as the phrase.
    Reordered,
    /// Some of the words occur.
    Mixed,
    /// None of the words occurs.
    Unseen,
}

impl FromStr for KeyphraseClass {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        parse_name(name)
    }
}

pub(crate) fn set_author_keyphrases<'a>(
    fields: &mut Map<String, Value>,
    phrases: impl Iterator<Item = &'a str>,
) {
    let phrases: Vec<&str> = phrases
        .map(str::trim)
        .filter(|phrase| !phrase.is_empty())
        .collect();
    if !phrases.is_empty() {
        fields.insert(FIELD.to_owned(), phrases.into());
    }
}

impl Document {
    /// The document's own `keyphrases`: a list, or a string with commas or semicolons.
    pub fn keyphrases(&self) -> Result<Vec<String>> {
        let phrases = self.phrases_in(FIELD)?;
        Ok(phrases.into_iter().map(String::from).collect())
    }

    /// One of the document's other fields, in any letter case. `a.b` is a nested field.
    pub(crate) fn field(&self, name: &str) -> Option<&Value> {
        find(&self.fields, name)
    }

    pub(crate) fn phrases_in(&self, name: &str) -> Result<Vec<&str>> {
        let phrases = match self.field(name) {
            None | Some(Value::Null) => Some(Vec::new()),
            Some(Value::Array(phrases)) => phrases.iter().map(Value::as_str).collect(),
            Some(Value::String(phrases)) => Some(
                phrases
                    .split_terminator([',', ';'])
                    .map(str::trim)
                    .collect(),
            ),
            Some(_) => None,
        };
        let mut phrases: Vec<&str> = phrases
            .with_context(|| format!("document {}: `{name}` must be a list of strings", self.id))?;
        phrases.retain(|phrase| !phrase.trim().is_empty());
        Ok(phrases)
    }
}

fn find<'a>(fields: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let in_any_case = || {
        Some(
            fields
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name))?
                .1,
        )
    };
    fields.get(name).or_else(in_any_case).or_else(|| {
        let (outer, inner) = name.split_once('.')?;
        find(find(fields, outer)?.as_object()?, inner)
    })
}

/// The document's own keyphrases that belong to one of `classes`.
pub(crate) fn select<'a>(
    document: &'a Document,
    classes: &[KeyphraseClass],
    analyzer: &Analyzer,
) -> Result<Vec<&'a str>> {
    if classes.is_empty() {
        return Ok(Vec::new());
    }
    let mut phrases = document.phrases_in(FIELD)?;
    if !phrases.is_empty() && !classes.contains(&KeyphraseClass::All) {
        let parts = [
            analyzer.stems(&document.title),
            analyzer.stems(&document.text),
        ];
        phrases.retain(|phrase| {
            classify(&analyzer.stems(phrase), &parts).is_some_and(|class| classes.contains(&class))
        });
    }
    Ok(phrases)
}

fn classify(phrase: &[String], parts: &[Vec<String>]) -> Option<KeyphraseClass> {
    let occurs = |words: &[String]| {
        parts
            .iter()
            .any(|part| part.windows(words.len()).any(|run| run == words))
    };
    match phrase.chunks(1).filter(|word| occurs(word)).count() {
        _ if phrase.is_empty() => None,
        0 => Some(KeyphraseClass::Unseen),
        found if found < phrase.len() => Some(KeyphraseClass::Mixed),
        _ if occurs(phrase) => Some(KeyphraseClass::Present),
        _ => Some(KeyphraseClass::Reordered),
    }
}
