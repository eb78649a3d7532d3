//! The tensors that describe target tokens to the decoder. Training gives it whole targets, and a
//! search one token of each hypothesis at a time.

use super::source::FEATURES;
use super::{One2Seq, Source, TargetInputs};
use crate::network::batch::{BIAS, HIDDEN, Lookups};
use crate::network::graph::Value;
use crate::weights::Tensor;

const SOURCE_BIAS: &str = "source_bias";
const COPY_FEATURES: &str = "copy_features";

/// A token of a target.
#[derive(Clone, Copy)]
pub struct Token<'a> {
    /// The target up to and with this token.
    pub pieces: &'a [u32],
    /// The places of the pieces before it, among all tokens that its document has had.
    pub places: &'a [usize],
}

/// The inputs for as many tokens of each document.
pub struct TargetBatch {
    /// The tokens' embeddings.
    pub lookups: Lookups,
    /// The other inputs, by name.
    pub tensors: Vec<(&'static str, Tensor)>,
}

impl TargetBatch {
    /// The input for the sum of the lookups.
    pub const EMBEDDINGS: &str = "target_embeddings";

    /// Declares the inputs by `input`, which takes a name and a rank.
    pub fn declare(model: &One2Seq, mut input: impl FnMut(&str, usize) -> Value) -> TargetInputs {
        TargetInputs {
            embeddings: input(Self::EMBEDDINGS, 3),
            bias: input(BIAS, 4),
            source_bias: input(SOURCE_BIAS, 4),
            copy_features: model.is_prefix_lm().then(|| input(COPY_FEATURES, 4)),
        }
    }

    /// `tokens` holds each document's in turn. The documents are padded to `length`, and have each
    /// had `earlier` tokens.
    pub fn new(
        model: &One2Seq,
        sources: &[&Source],
        length: usize,
        tokens: &[Token],
        earlier: usize,
    ) -> Self {
        let (documents, each) = (sources.len(), tokens.len() / sources.len());
        let prefix = if model.is_prefix_lm() { length } else { 0 };
        let keys = prefix + earlier + each;
        let mut bias = Tensor::zeros(&[documents, 1, each, keys]);
        let mut source_bias = Tensor::zeros(&[documents, 1, each, length]);
        let mut features = Tensor::zeros(&[documents, each, FEATURES, prefix]);
        for (row, token) in tokens.iter().enumerate() {
            let source = sources[row / each];
            let pieces = source.passage.pieces.len();
            source_bias.data[row * length..][pieces..length].fill(HIDDEN);
            let seen = &mut bias.data[row * keys..][..keys];
            seen[pieces.min(prefix)..].fill(HIDDEN);
            for place in token.places.iter().chain([&(earlier + row % each)]) {
                seen[prefix + place] = 0.0;
            }
            if model.is_prefix_lm() {
                let rows = &mut features.data[row * FEATURES * length..][..FEATURES * length];
                source.write_features(token.pieces, &model.markers, rows);
            }
        }
        let last = tokens
            .iter()
            .map(|token| (token.pieces[token.pieces.len() - 1], token.pieces.len() - 1));
        Self {
            lookups: Lookups::targets(last, documents),
            tensors: vec![
                (BIAS, bias),
                (SOURCE_BIAS, source_bias),
                (COPY_FEATURES, features),
            ],
        }
    }
}
