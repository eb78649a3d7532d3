//! A BART checkpoint in BERT's terms. Its layers differ from BERT's in name only.

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::backbone::{Architecture, DecoderSizes};
use crate::network::batch::Table;
use crate::one2seq::TIED_HEAD;
use crate::weights::{Tensor, Weights};

/// BART's position tables begin with rows that it never uses.
const UNUSED_POSITIONS: usize = 2;
/// PyTorch's default, which BART's configuration does not state.
const NORM_EPSILON: f32 = 1e-5;

/// Applied in this order.
const RENAMED: [(&str, &str); 17] = [
    ("shared.", "embeddings.word_embeddings."),
    (
        "encoder.embed_positions.",
        "embeddings.position_embeddings.",
    ),
    ("encoder.layernorm_embedding.", "embeddings.LayerNorm."),
    ("decoder.embed_positions.", "decoder.position_embeddings."),
    ("decoder.layernorm_embedding.", "decoder.LayerNorm."),
    (".layers.", ".layer."),
    ("self_attn_layer_norm.", "attention.output.LayerNorm."),
    (
        "encoder_attn_layer_norm.",
        "crossattention.output.LayerNorm.",
    ),
    ("self_attn.", "attention."),
    ("encoder_attn.", "crossattention."),
    ("q_proj.", "self.query."),
    ("k_proj.", "self.key."),
    ("v_proj.", "self.value."),
    ("out_proj.", "output.dense."),
    ("fc1.", "intermediate.dense."),
    ("fc2.", "output.dense."),
    ("final_layer_norm.", "output.LayerNorm."),
];

#[derive(Deserialize)]
struct Config {
    d_model: usize,
    encoder_layers: usize,
    decoder_layers: usize,
    encoder_ffn_dim: usize,
    decoder_ffn_dim: usize,
    encoder_attention_heads: usize,
    decoder_attention_heads: usize,
    max_position_embeddings: usize,
    vocab_size: usize,
    activation_function: String,
    #[serde(default)]
    scale_embedding: bool,
}

pub(crate) fn architecture(config: serde_json::Value) -> Result<Architecture> {
    let config: Config = serde_json::from_value(config)?;
    ensure!(
        config.activation_function == "gelu",
        "the activation is not gelu"
    );
    ensure!(
        !config.scale_embedding,
        "scaled embeddings are not supported"
    );
    ensure!(
        config.encoder_attention_heads == config.decoder_attention_heads,
        "the encoder and the decoder have different numbers of heads"
    );
    Ok(Architecture {
        width: config.d_model,
        inner_width: config.encoder_ffn_dim,
        layers: config.encoder_layers,
        heads: config.encoder_attention_heads,
        positions: config.max_position_embeddings,
        norm_epsilon: NORM_EPSILON,
        pieces: config.vocab_size,
        segments: 1,
        decoder: Some(DecoderSizes {
            layers: config.decoder_layers,
            inner_width: config.decoder_ffn_dim,
        }),
    })
}

/// Renames the tensors, and adds the zeros that stand for what BART lacks.
pub(crate) fn weights(mut found: Weights, architecture: &Architecture) -> Weights {
    let mut bias = Tensor::zeros(&[architecture.pieces]);
    if let Some(stored) = found.remove("final_logits_bias") {
        bias.add_to_row(0, &stored.data, 1.0);
    }
    let mut weights = Weights::from([
        (format!("{TIED_HEAD}.bias"), bias),
        (
            Table::Segment.name().to_owned(),
            Tensor::zeros(&[1, architecture.width]),
        ),
    ]);
    for (name, mut tensor) in found {
        // The tied embeddings are stored under any one of their names.
        let is_tied = name.ends_with("embed_tokens.weight") || name == "lm_head.weight";
        let name = if is_tied {
            "shared.weight"
        } else {
            name.trim_start_matches("model.")
        };
        if name.contains("embed_positions") && tensor.shape.first() > Some(&UNUSED_POSITIONS) {
            tensor.data.drain(..UNUSED_POSITIONS * tensor.width());
            tensor.shape[0] -= UNUSED_POSITIONS;
        }
        let name = RENAMED
            .iter()
            .fold(name.to_owned(), |name, (from, to)| name.replace(from, to));
        weights.insert(name, tensor);
    }
    weights
}
