//! The network, written once against [`Ops`]. Inference and training each implement those.

pub mod batch;
pub mod graph;
pub mod inference;
mod onnx;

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

/// One BERT layer, whose tokens also attend to `earlier` ones. Returns the new states, and the
/// memory of these tokens alone.
pub fn layer(
    ops: &mut impl Ops,
    layer: usize,
    x: &Value,
    earlier: Option<&Memory>,
    bias: Option<&Value>,
) -> (Value, Memory) {
    let name = |part: &str| layer_name(layer) + part;
    let query = ops.linear(x, &name("attention.self.query"));
    let own = Memory {
        keys: ops.linear(x, &name("attention.self.key")),
        values: ops.linear(x, &name("attention.self.value")),
    };
    let visible = earlier.map_or_else(
        || own.clone(),
        |earlier| Memory {
            keys: ops.append(&earlier.keys, &own.keys),
            values: ops.append(&earlier.values, &own.values),
        },
    );
    let context = ops.attention(&query, &visible, bias);
    let x = ops.linear_add_norm(
        &context,
        &name("attention.output.dense"),
        x,
        &name("attention.output.LayerNorm"),
    );
    let inner = ops.linear_gelu(&x, &name("intermediate.dense"));
    (
        ops.linear_add_norm(&inner, &name("output.dense"), &x, &name("output.LayerNorm")),
        own,
    )
}

/// The shape of every weight that [`layer`] reads.
pub(crate) fn layer_shapes(layer: usize, width: usize, inner: usize) -> Vec<(String, Vec<usize>)> {
    let parts: [(&str, &[usize]); 8] = [
        ("attention.self.query", &[width, width]),
        ("attention.self.key", &[width, width]),
        ("attention.self.value", &[width, width]),
        ("attention.output.dense", &[width, width]),
        ("attention.output.LayerNorm", &[width]),
        ("intermediate.dense", &[inner, width]),
        ("output.dense", &[width, inner]),
        ("output.LayerNorm", &[width]),
    ];
    parts
        .iter()
        .flat_map(|(part, shape)| weight_and_bias(&(layer_name(layer) + part), shape))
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
