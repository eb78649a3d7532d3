//! What an index remembers about how it was built and how it ranks.

use std::fmt;
use std::str::FromStr;

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde::de::value::{Error as NameError, StrDeserializer};
use serde::{Deserialize, Serialize};

use crate::{Analyzer, KeyphraseClass, Stemmer, Weighing};

/// Raised whenever older programs would misread a new index, or this one an old index.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// How generated phrases enter the index, and the ranking that goes with that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Preset {
    /// The title counts three times. Expansion adds terms and reweights the document's own, and
    /// changes neither the document's length nor any term's idf.
    #[default]
    Default,
    /// Anserini's setting: one bag of the title, the text and each absent phrase once.
    Paper,
}

impl Preset {
    /// The analyzer of a new index.
    pub fn analyzer(self, stemmer: Stemmer) -> Analyzer {
        Analyzer {
            stemmer,
            composes_accents: self != Self::Paper,
        }
    }

    /// The ranking that a new index starts with.
    pub fn ranking(self) -> Ranking {
        match self {
            Self::Default => Ranking {
                k1: 2.0,
                b: 0.75,
                title_weight: 3.0,
                expansion_weight: 1.0,
            },
            Self::Paper => Ranking {
                k1: 0.9,
                b: 0.4,
                title_weight: 1.0,
                expansion_weight: 0.0,
            },
        }
    }
}

impl FromStr for Preset {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        parse_name(name)
    }
}

/// Parses a variant of an enum by the name that it has in stored settings.
pub(crate) fn parse_name<T: DeserializeOwned>(name: &str) -> Result<T> {
    T::deserialize(StrDeserializer::<NameError>::new(&name.to_lowercase()))
        .map_err(|error| anyhow!(error.to_string().replace("unknown variant", "unknown name")))
}

/// The parameters of BM25. All of them can be changed at search time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ranking {
    /// How slowly repeats of a term stop adding to the score.
    pub k1: f32,
    /// How strongly long documents are held back.
    pub b: f32,
    /// How many times the title counts, in term frequencies and in the document's length.
    pub title_weight: f32,
    /// A factor on all that expansion adds. At 0, only the original text counts.
    pub expansion_weight: f32,
}

impl Ranking {
    /// This ranking with the values that are given in place of its own.
    pub fn with(
        self,
        k1: Option<f32>,
        b: Option<f32>,
        title_weight: Option<f32>,
        expansion_weight: Option<f32>,
    ) -> Self {
        Self {
            k1: k1.unwrap_or(self.k1),
            b: b.unwrap_or(self.b),
            title_weight: title_weight.unwrap_or(self.title_weight),
            expansion_weight: expansion_weight.unwrap_or(self.expansion_weight),
        }
    }

    /// What a term's frequency is measured against: its share is tf / (tf + this).
    pub(crate) fn length_norm(&self, length: f32, mean_length: f32) -> f32 {
        self.k1 * ((1.0 - self.b) + self.b * length / mean_length)
    }

    /// Refuses values for which scores would be meaningless.
    pub(crate) fn check(&self) -> Result<()> {
        for (name, value, range) in [
            ("k1", self.k1, 0.0..=100.0),
            ("b", self.b, 0.0..=1.0),
            ("the title weight", self.title_weight, 0.01..=100.0),
            ("the expansion weight", self.expansion_weight, 0.0..=2.0),
        ] {
            let (low, high) = (range.start(), range.end());
            ensure!(
                range.contains(&value),
                "{name} must be from {low} to {high}, not {value}"
            );
        }
        Ok(())
    }
}

impl fmt::Display for Ranking {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            k1,
            b,
            title_weight,
            expansion_weight,
        } = self;
        write!(
            formatter,
            "k1 {k1}, b {b}, title weight {title_weight}, expansion weight {expansion_weight}"
        )
    }
}

/// The record that an index keeps of itself, in the payload of its Tantivy commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexInfo {
    /// The version of the index format.
    pub format_version: u32,
    /// The preset that it was built with.
    pub preset: Preset,
    /// The analyzer of its documents, and so of queries.
    pub analyzer: Analyzer,
    /// The generator that ran during the build.
    pub generator: String,
    /// The fingerprint of its model and settings.
    pub model: Option<String>,
    /// What expansion was allowed to add.
    pub weighing: Weighing,
    /// The documents' fields that Tantivy queries can filter by.
    pub filter_fields: Vec<String>,
    /// The classes of author keyphrases that were indexed.
    pub author_keyphrases: Vec<KeyphraseClass>,
    /// How many of its documents have neither title nor text.
    pub empty_documents: u64,
    /// How many of its documents a generator has seen.
    pub expanded_documents: u64,
    /// How many generated phrases its documents carry.
    pub phrases: u64,
    /// The preset's ranking, or the one that tuning chose.
    pub ranking: Ranking,
}

impl IndexInfo {
    /// Whether the expansion weight has anything to weigh.
    pub fn has_weighted_terms(&self) -> bool {
        let has_phrases = self.expanded_documents > 0 || self.weighing.keyphrase_field.is_some();
        self.preset == Preset::Default && has_phrases
    }
}
