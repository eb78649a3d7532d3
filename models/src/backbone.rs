//! A pretrained BERT-architecture checkpoint.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::download::{Source, sha256};
use crate::network::batch::Table;
use crate::network::{EMBEDDING_NORM, layer_shapes, weight_and_bias};
use crate::tokenizer::Tokenizer;
use crate::weights::{self, Weights};

/// The backbone of a recipe that names none.
pub const DEFAULT: &str =
    "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41";

/// The files of a checkpoint.
pub const FILES: [&str; 3] = ["config.json", "tokenizer.json", "model.safetensors"];

/// SHA-256 by file name.
pub type Checksums = BTreeMap<String, String>;

/// The sizes in a checkpoint's `config.json`.
#[derive(Clone, Debug, Deserialize)]
#[expect(missing_docs)]
pub struct Architecture {
    #[serde(rename = "hidden_size")]
    pub width: usize,
    #[serde(rename = "intermediate_size")]
    pub inner_width: usize,
    #[serde(rename = "num_hidden_layers")]
    pub layers: usize,
    #[serde(rename = "num_attention_heads")]
    pub heads: usize,
    #[serde(rename = "max_position_embeddings")]
    pub positions: usize,
    #[serde(rename = "layer_norm_eps")]
    pub norm_epsilon: f32,
    #[serde(rename = "vocab_size")]
    pieces: usize,
    #[serde(rename = "type_vocab_size")]
    segments: usize,
    hidden_act: String,
    position_embedding_type: Option<String>,
}

impl Architecture {
    fn parse(json: &[u8]) -> Result<Self> {
        let config: serde_json::Value = serde_json::from_slice(json)?;
        ensure!(
            config["model_type"] == "bert",
            "the model type is {}, not \"bert\"",
            config["model_type"]
        );
        let architecture: Self = serde_json::from_value(config)?;
        ensure!(
            architecture.hidden_act == "gelu",
            "the activation is not gelu"
        );
        let positions = architecture.position_embedding_type.as_deref();
        ensure!(
            positions.is_none_or(|kind| kind == "absolute"),
            "positions are not absolute"
        );
        ensure!(
            architecture.segments >= 2,
            "prompts need a second token type"
        );
        ensure!(
            architecture.width.checked_rem(architecture.heads) == Some(0),
            "the heads do not divide the width"
        );
        Ok(architecture)
    }

    /// The name and shape of every tensor that the network reads from a checkpoint.
    pub fn shapes(&self) -> Vec<(String, Vec<usize>)> {
        let tables = [
            (Table::Piece, self.pieces),
            (Table::Position, self.positions),
            (Table::Segment, self.segments),
        ];
        let tables = tables.map(|(table, rows)| (table.name().to_owned(), vec![rows, self.width]));
        let layers =
            (0..self.layers).flat_map(|layer| layer_shapes(layer, self.width, self.inner_width));
        tables
            .into_iter()
            .chain(weight_and_bias(EMBEDDING_NORM, &[self.width]))
            .chain(layers)
            .collect()
    }
}

/// A checkpoint in memory.
#[derive(Clone)]
#[expect(missing_docs)]
pub struct Backbone {
    pub architecture: Architecture,
    pub tokenizer: Tokenizer,
    pub weights: Weights,
    pub checksums: Checksums,
}

impl Backbone {
    /// Reads a checkpoint, whose files must match those checksums that are `pinned`.
    pub fn load(source: &Source, pinned: &Checksums) -> Result<Self> {
        let mut checksums = pinned.clone();
        let mut read = |file: &str| {
            let bytes = source.read(file, pinned.get(file).map(String::as_str))?;
            checksums
                .entry(file.to_owned())
                .or_insert_with(|| sha256(&bytes));
            anyhow::Ok(bytes)
        };
        let [config, tokenizer, tensors] = FILES;
        let architecture = Architecture::parse(&read(config)?).context(config)?;
        let tokenizer = Tokenizer::parse(&read(tokenizer)?).context(tokenizer)?;
        ensure!(
            tokenizer.size() <= architecture.pieces,
            "the tokenizer has more pieces than the model"
        );
        let found = weights::read(&read(tensors)?).context(tensors)?;
        let mut weights: Weights = found
            .into_iter()
            .map(|(name, tensor)| (usual_name(&name), tensor))
            .collect();
        let shapes = architecture.shapes();
        weights.retain(|name, _| shapes.iter().any(|(needed, _)| needed == name));
        weights::check_shapes(&weights, shapes).context(tensors)?;
        Ok(Self {
            architecture,
            tokenizer,
            weights,
            checksums,
        })
    }
}

/// Checkpoints with a pre-training head have a prefix, and Google's use TensorFlow's names.
fn usual_name(name: &str) -> String {
    name.trim_start_matches("bert.")
        .replace(".gamma", ".weight")
        .replace(".beta", ".bias")
}
