//! The logits of copying a piece from the document, which training and inference compute alike.

use super::graph::Attribute::Ints;
use super::graph::{Graph, Value};

/// A copy's logit is `query · key + gates · features + bias`.
#[derive(Clone)]
pub struct Copying {
    /// `[documents, tokens, size]`.
    pub query: Value,
    /// `[documents, pieces, size]`.
    pub keys: Value,
    /// How much each feature counts: `[documents, tokens, features]`.
    pub gates: Value,
    /// `[documents, tokens, features, pieces]`.
    pub features: Value,
    /// Hides the padding: `[documents, 1, tokens, pieces]`.
    pub bias: Value,
}

impl Copying {
    /// `[documents, tokens, pieces]`.
    pub fn logits(&self, graph: &mut Graph) -> Value {
        let keys = graph.op_with("Transpose", &[&self.keys], &[Ints("perm", &[0, 2, 1])]);
        let by_meaning = graph.op("MatMul", &[&self.query, &keys]);
        let gates = graph.op_integers("Unsqueeze", &self.gates, &[2]);
        let by_features = graph.op("MatMul", &[&gates, &self.features]);
        let by_features = graph.op_integers("Squeeze", &by_features, &[2]);
        let bias = graph.op_integers("Squeeze", &self.bias, &[1]);
        graph.op("Sum", &[&by_meaning, &by_features, &bias])
    }
}
