//! One2Seq's part of the network, written once against [`Ops`].

use std::ops::Range;

use super::One2Seq;
use super::source::FEATURES;
use crate::network::batch::Table;
use crate::network::copying::Copying;
use crate::network::graph::Value;
use crate::network::{
    self, CROSS_ATTENTION, Memory, Ops, SELF_ATTENTION, block_shapes, weight_and_bias,
};

/// The normalisation of the target's summed embeddings.
pub const TARGET_NORM: &str = "decoder.LayerNorm";
/// A prefix LM's head over its common pieces.
pub const PIECE_HEAD: &str = "head.pieces";
/// An encoder-decoder's head, whose matrix is the table of embeddings.
pub const TIED_HEAD: &str = "embeddings.word_embeddings";
/// What makes the keys by which a prefix LM copies.
pub const COPY_KEYS: &str = "head.copy.keys";
const COPY_QUERY: &str = "head.copy.query";
const COPY_GATES: &str = "head.copy.gates";
/// The most pieces that a prefix LM's target can have.
const STEPS: usize = 128;

/// The prefix of the weights of one of the layers that the target goes through.
pub fn decoder_layer_name(layer: usize) -> String {
    format!("decoder.layer.{layer}.")
}

/// All that the decoder knows before its next tokens.
pub struct Context {
    /// For each layer, what its self-attention sees: the target so far, and before that, in a
    /// prefix LM, the document.
    pub earlier: Vec<Memory>,
    /// For each layer of an encoder-decoder, what its cross-attention sees.
    pub source: Vec<Memory>,
    /// A prefix LM's key for copying each piece of the document.
    pub copy_keys: Option<Value>,
}

/// The inputs that a [`TargetBatch`](super::TargetBatch) feeds.
#[expect(missing_docs)]
pub struct TargetInputs {
    pub embeddings: Value,
    pub bias: Value,
    pub source_bias: Value,
    pub copy_features: Option<Value>,
}

impl One2Seq {
    /// How many layers the target goes through.
    pub fn decoder_layers(&self) -> usize {
        let architecture = &self.backbone.architecture;
        architecture
            .decoder
            .map_or(architecture.layers - self.settings.frozen_layers, |sizes| {
                sizes.layers
            })
    }

    /// The most pieces that a target can have.
    pub fn steps(&self) -> usize {
        let positions = self.backbone.architecture.positions;
        if self.is_prefix_lm() {
            positions.min(STEPS)
        } else {
            positions
        }
    }

    /// The document's states that the decoder needs, each by the number of layers below it.
    pub fn depths(&self) -> Range<usize> {
        let layers = self.backbone.architecture.layers;
        let lowest = if self.is_prefix_lm() {
            self.settings.frozen_layers
        } else {
            layers
        };
        lowest..layers + 1
    }

    /// The name and shape of every tensor.
    pub fn shapes(&self) -> Vec<(String, Vec<usize>)> {
        let architecture = &self.backbone.architecture;
        let width = architecture.width;
        let mut shapes = architecture.shapes();
        shapes.push((Table::Step.name().to_owned(), vec![self.steps(), width]));
        shapes.extend(weight_and_bias(TARGET_NORM, &[width]));
        let (attentions, inner_width) = match architecture.decoder {
            None => (&[SELF_ATTENTION][..], architecture.inner_width),
            Some(sizes) => (&[SELF_ATTENTION, CROSS_ATTENTION][..], sizes.inner_width),
        };
        for layer in 0..self.decoder_layers() {
            shapes.extend(block_shapes(
                &decoder_layer_name(layer),
                attentions,
                width,
                inner_width,
            ));
        }
        if self.is_prefix_lm() {
            for (name, outputs) in [
                (PIECE_HEAD, self.classes()),
                (COPY_KEYS, width.div_ceil(2)),
                (COPY_QUERY, width.div_ceil(2)),
                (COPY_GATES, FEATURES),
            ] {
                shapes.extend(weight_and_bias(name, &[outputs, width]));
            }
        } else {
            shapes.push((format!("{TIED_HEAD}.bias"), vec![self.classes()]));
        }
        shapes
    }

    /// The context of a target's first token, from the document's `states` at its [`depths`](Self::depths).
    pub fn context(&self, ops: &mut impl Ops, states: &[Value]) -> Context {
        let (layers, top) = (0..self.decoder_layers(), &states[states.len() - 1]);
        let mut memory = |layer, attention, states| {
            network::memory(ops, &decoder_layer_name(layer), attention, states)
        };
        if self.is_prefix_lm() {
            Context {
                earlier: layers
                    .map(|layer| memory(layer, SELF_ATTENTION, &states[layer]))
                    .collect(),
                source: Vec::new(),
                copy_keys: Some(ops.linear_gelu(top, COPY_KEYS)),
            }
        } else {
            Context {
                earlier: Vec::new(),
                source: layers
                    .map(|layer| memory(layer, CROSS_ATTENTION, top))
                    .collect(),
                copy_keys: None,
            }
        }
    }

    /// The logits of what follows each target token, and the context's `earlier` with these tokens.
    pub fn continuations(
        &self,
        ops: &mut impl Ops,
        context: &Context,
        target: &TargetInputs,
    ) -> (Value, Vec<Memory>) {
        let mut states = ops.norm(&target.embeddings, TARGET_NORM);
        let mut memories = Vec::new();
        for layer in 0..self.decoder_layers() {
            let source = context
                .source
                .get(layer)
                .map(|memory| (memory, &target.source_bias));
            let (prefix, earlier) = (decoder_layer_name(layer), context.earlier.get(layer));
            let memory;
            (states, memory) =
                network::block(ops, &prefix, &states, earlier, Some(&target.bias), source);
            memories.push(memory);
        }
        let Some((keys, features)) = context.copy_keys.clone().zip(target.copy_features.clone())
        else {
            return (ops.linear(&states, TIED_HEAD), memories);
        };
        let copying = Copying {
            query: ops.linear(&states, COPY_QUERY),
            gates: ops.linear(&states, COPY_GATES),
            keys,
            features,
            bias: target.source_bias.clone(),
        };
        let logits = ops.linear(&states, PIECE_HEAD);
        (ops.add_copies(&logits, &copying), memories)
    }
}
