//! A pretrained checkpoint of BERT's architecture or of BART's.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use memmap2::Mmap;
use serde::Deserialize;

use crate::bart;
use crate::download::{Source, sha256};
use crate::network::batch::Table;
use crate::network::{EMBEDDING_NORM, SELF_ATTENTION, block_shapes, layer_name, weight_and_bias};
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
#[derive(Clone, Debug, Default, Deserialize)]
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
    pub(crate) pieces: usize,
    #[serde(rename = "type_vocab_size")]
    pub(crate) segments: usize,
    /// The decoder of an encoder-decoder.
    #[serde(skip)]
    pub decoder: Option<DecoderSizes>,
}

/// What may differ between an encoder and its decoder.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs)]
pub struct DecoderSizes {
    pub layers: usize,
    pub inner_width: usize,
}

impl Architecture {
    fn parse(json: &[u8]) -> Result<Self> {
        let config: serde_json::Value = serde_json::from_slice(json)?;
        let architecture = match config["model_type"].as_str() {
            Some("bert") => Self::of_bert(config)?,
            Some("bart") => bart::architecture(config)?,
            _ => bail!(
                "the model type is {}, not \"bert\" or \"bart\"",
                config["model_type"]
            ),
        };
        architecture.check()?;
        Ok(architecture)
    }

    fn of_bert(config: serde_json::Value) -> Result<Self> {
        ensure!(config["hidden_act"] == "gelu", "the activation is not gelu");
        let positions = config["position_embedding_type"].as_str();
        ensure!(
            positions.is_none_or(|kind| kind == "absolute"),
            "positions are not absolute"
        );
        let architecture: Self = serde_json::from_value(config)?;
        ensure!(
            architecture.segments >= 2,
            "prompts need a second token type"
        );
        Ok(architecture)
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            self.width.min(self.inner_width).min(self.layers) > 0,
            "widths and layers must be above 0"
        );
        ensure!(
            self.width.checked_rem(self.heads) == Some(0),
            "the heads do not divide the width"
        );
        Ok(())
    }

    /// Checks that a model can read so many pieces, and has a layer left to train.
    pub(crate) fn check_reading(&self, window: usize, frozen_layers: usize) -> Result<()> {
        let Self {
            positions, layers, ..
        } = *self;
        ensure!(
            (8..=positions).contains(&window),
            "window must be from 8 to {positions}"
        );
        ensure!(
            frozen_layers < layers,
            "frozen_layers must be below {layers}"
        );
        Ok(())
    }

    /// The name and shape of every tensor of the embeddings and the encoder.
    pub fn shapes(&self) -> Vec<(String, Vec<usize>)> {
        let tables = [
            (Table::Piece, self.pieces),
            (Table::Position, self.positions),
            (Table::Segment, self.segments),
        ];
        let tables = tables.map(|(table, rows)| (table.name().to_owned(), vec![rows, self.width]));
        let layers = (0..self.layers).flat_map(|layer| {
            block_shapes(
                &layer_name(layer),
                &[SELF_ATTENTION],
                self.width,
                self.inner_width,
            )
        });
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
        // Read first, so that a checkpoint of another kind is refused before the long download.
        let [config, _, tensors] = FILES;
        let mut checksums = pinned.clone();
        Architecture::parse(&read(source, config, &mut checksums)?).context(config)?;
        let (backbone, found) = rayon::join(
            || Self::without_weights(source, pinned),
            || weights::read(&read(source, tensors, &mut checksums)?).context(tensors),
        );
        let (mut backbone, found) = (backbone?, found?);
        backbone.checksums.extend(checksums);
        let shapes = backbone.architecture.shapes();
        backbone.weights = if backbone.architecture.decoder.is_some() {
            bart::weights(found, &backbone.architecture)
        } else {
            let renamed = found
                .into_iter()
                .map(|(name, tensor)| (usual_name(&name), tensor));
            renamed
                .filter(|(name, _)| shapes.iter().any(|(needed, _)| needed == name))
                .collect()
        };
        weights::check_shapes(&backbone.weights, shapes).context(tensors)?;
        Ok(backbone)
    }

    /// Reads the sizes and the tokenizer alone, for a model that brings all of its own weights.
    pub fn without_weights(source: &Source, pinned: &Checksums) -> Result<Self> {
        let mut checksums = pinned.clone();
        let [config, tokenizer, _] = FILES;
        let architecture =
            Architecture::parse(&read(source, config, &mut checksums)?).context(config)?;
        let tokenizer =
            Tokenizer::parse(&read(source, tokenizer, &mut checksums)?).context(tokenizer)?;
        ensure!(
            tokenizer.size() <= architecture.pieces,
            "the tokenizer has more pieces than the model"
        );
        Ok(Self {
            architecture,
            tokenizer,
            weights: Weights::new(),
            checksums,
        })
    }
}

/// Checks the file against its checksum, or else records that.
fn read(source: &Source, file: &str, checksums: &mut Checksums) -> Result<Mmap> {
    let bytes = source.read(file, checksums.get(file).map(String::as_str))?;
    checksums
        .entry(file.to_owned())
        .or_insert_with(|| sha256(&bytes));
    Ok(bytes)
}

/// Checkpoints with a pre-training head have a prefix, and Google's use TensorFlow's names.
fn usual_name(name: &str) -> String {
    name.trim_start_matches("bert.")
        .replace(".gamma", ".weight")
        .replace(".beta", ".bias")
}
