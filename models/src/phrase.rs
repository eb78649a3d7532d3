//! Keyphrases as the models propose them and the index receives them.

use serde::{Deserialize, Serialize};

/// A keyphrase and the confidence in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScoredPhrase {
    /// The phrase as a person would write it.
    pub phrase: String,
    /// From 0 to 1; higher is better.
    pub score: f32,
}
