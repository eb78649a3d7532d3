//! The network, written once against [`Ops`]. Inference and training each implement those.

pub mod batch;
pub mod copying;
pub mod graph;
pub mod inference;
mod onnx;

use copying::Copying;
use graph::Value;

/// The present-keyphrase tagger.
pub const PRESENT_HEAD: &str = "head.present";
/// The keyword tagger.
pub const KEYWORD_HEAD: &str = "head.keyword";
/// The head that fills masks.
pub const MASK_HEAD: &str = "head.mask";
/// The normalisation of summed embeddings.
pub const EMBEDDING_NORM: &str = "embeddings.LayerNorm";

/// The classes of both taggers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Tag {
    Outside,
    Begin,
    Inside,
}

/// The number of [`Tag`]s.
pub const TAGS: usize = 3;

/// What the network is made of. States are `[documents, tokens, width]`; a `name` is the prefix
/// of a `.weight` and a `.bias`.
pub trait Ops {
    /// `x Wᵀ + b`.
    fn linear(&mut self, x: &Value, name: &str) -> Value;
    /// `gelu(x Wᵀ + b)`.
    fn linear_gelu(&mut self, x: &Value, name: &str) -> Value;
    /// `norm(x Wᵀ + b + residual)`.
    fn linear_add_norm(&mut self, x: &Value, name: &str, residual: &Value, norm: &str) -> Value;
    /// Layer normalisation.
    fn norm(&mut self, x: &Value, name: &str) -> Value;
    /// Multi-head attention. `bias` is `[documents, 1, queries, keys]`.
    fn attention(&mut self, query: &Value, memory: &Memory, bias: Option<&Value>) -> Value;
    /// The tokens of `first`, then those of `second`.
    fn append(&mut self, first: &Value, second: &Value) -> Value;
    /// The tokens at `indices`, counted through the whole batch, as one document.
    fn select(&mut self, x: &Value, indices: &Value) -> Value;
    /// The sum of each document's tokens under `weights`, `[documents, 1, tokens]`.
    fn pool(&mut self, x: &Value, weights: &Value) -> Value;
    /// `logits`, followed by a logit for copying each piece of the document.
    fn add_copies(&mut self, logits: &Value, copying: &Copying) -> Value;
}

/// What attention looks at.
#[derive(Clone)]
#[expect(missing_docs)]
pub struct Memory {
    pub keys: Value,
    pub values: Value,
}

/// The prefix of the weights of a layer.
pub fn layer_name(layer: usize) -> String {
    format!("encoder.layer.{layer}.")
}

/// The backbone's encoder. Returns the states that enter it and those that leave each of its
/// `layers`, and each layer's memory.
pub fn encode(
    ops: &mut impl Ops,
    layers: usize,
    embeddings: &Value,
    bias: Option<&Value>,
) -> (Vec<Value>, Vec<Memory>) {
    let (mut states, mut memories) = (vec![ops.norm(embeddings, EMBEDDING_NORM)], Vec::new());
    for number in 0..layers {
        let (next, memory) = layer(ops, number, &states[number], None, bias);
        states.push(next);
        memories.push(memory);
    }
    (states, memories)
}

/// One layer of the backbone's encoder; see [`block`].
pub fn layer(
    ops: &mut impl Ops,
    layer: usize,
    x: &Value,
    earlier: Option<&Memory>,
    bias: Option<&Value>,
) -> (Value, Memory) {
    block(ops, &layer_name(layer), x, earlier, bias, None)
}

/// A block's attention to its own sequence.
pub(crate) const SELF_ATTENTION: &str = "attention";
/// The attention of an encoder-decoder's block to the document.
pub(crate) const CROSS_ATTENTION: &str = "crossattention";

/// The keys and values of `x` for one `attention` of the block at `prefix`.
pub(crate) fn memory(ops: &mut impl Ops, prefix: &str, attention: &str, x: &Value) -> Memory {
    Memory {
        keys: ops.linear(x, &format!("{prefix}{attention}.self.key")),
        values: ops.linear(x, &format!("{prefix}{attention}.self.value")),
    }
}

/// The Transformer block of every model, under BERT's names. Its tokens attend to `earlier` ones
/// and to themselves, and then, in an encoder-decoder, to the `source` under its bias. Returns the
/// new states, and the memory of the earlier tokens and these.
pub(crate) fn block(
    ops: &mut impl Ops,
    prefix: &str,
    x: &Value,
    earlier: Option<&Memory>,
    bias: Option<&Value>,
    source: Option<(&Memory, &Value)>,
) -> (Value, Memory) {
    let own = memory(ops, prefix, SELF_ATTENTION, x);
    let visible = earlier.map_or_else(
        || own.clone(),
        |earlier| Memory {
            keys: ops.append(&earlier.keys, &own.keys),
            values: ops.append(&earlier.values, &own.values),
        },
    );
    let attentions = std::iter::once((SELF_ATTENTION, &visible, bias))
        .chain(source.map(|(memory, bias)| (CROSS_ATTENTION, memory, Some(bias))));
    let x = attentions.fold(x.clone(), |x, (attention, memory, bias)| {
        let name = |part: &str| format!("{prefix}{attention}.{part}");
        let query = ops.linear(&x, &name("self.query"));
        let context = ops.attention(&query, memory, bias);
        ops.linear_add_norm(
            &context,
            &name("output.dense"),
            &x,
            &name("output.LayerNorm"),
        )
    });
    let name = |part: &str| format!("{prefix}{part}");
    let inner = ops.linear_gelu(&x, &name("intermediate.dense"));
    (
        ops.linear_add_norm(&inner, &name("output.dense"), &x, &name("output.LayerNorm")),
        visible,
    )
}

/// The shape of every weight that a [`block`] with these `attentions` reads.
pub(crate) fn block_shapes(
    prefix: &str,
    attentions: &[&str],
    width: usize,
    inner: usize,
) -> Vec<(String, Vec<usize>)> {
    let of_attention = attentions.iter().flat_map(|attention| {
        ["self.query", "self.key", "self.value", "output.dense"]
            .map(|part| (format!("{attention}.{part}"), vec![width, width]))
            .into_iter()
            .chain([(format!("{attention}.output.LayerNorm"), vec![width])])
    });
    let others = [
        ("intermediate.dense".to_owned(), vec![inner, width]),
        ("output.dense".to_owned(), vec![width, inner]),
        ("output.LayerNorm".to_owned(), vec![width]),
    ];
    of_attention
        .chain(others)
        .flat_map(|(part, shape)| weight_and_bias(&format!("{prefix}{part}"), &shape))
        .collect()
}

/// The names and shapes of the two tensors of a linear map or a normalisation.
pub(crate) fn weight_and_bias(name: &str, shape: &[usize]) -> [(String, Vec<usize>); 2] {
    [
        (format!("{name}.weight"), shape.to_vec()),
        (format!("{name}.bias"), vec![shape[0]]),
    ]
}

/// The logits of the three tasks' heads are linear in the top layer's states; the document's
/// vector is their mean.
#[expect(missing_docs)]
pub struct DocumentHeads {
    pub present: Value,
    pub keyword: Value,
    pub vector: Value,
}

/// Applies the taggers, and pools the document's vector.
pub fn document_heads(ops: &mut impl Ops, states: &Value, pooling: &Value) -> DocumentHeads {
    DocumentHeads {
        present: ops.linear(states, PRESENT_HEAD),
        keyword: ops.linear(states, KEYWORD_HEAD),
        vector: ops.pool(states, pooling),
    }
}

/// The logits of the masks at `indices`.
pub fn mask_head(ops: &mut impl Ops, states: &Value, indices: &Value) -> Value {
    let masks = ops.select(states, indices);
    ops.linear(&masks, MASK_HEAD)
}
