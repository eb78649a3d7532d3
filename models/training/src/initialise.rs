//! The network before its first step.

use std::collections::BTreeMap;

use anyhow::Result;
use kpindex_models::backbone::Backbone;
use kpindex_models::network::MASK_HEAD;
use kpindex_models::network::batch::Table;
use kpindex_models::predictor::{Predictor, head_shapes};
use kpindex_models::prompt::MaskVocabulary;
use kpindex_models::skim::Rarity;
use kpindex_models::weights::{Tensor, Weights};
use rand::Rng;

use crate::example::Example;
use crate::recipe::Recipe;
use crate::schedule;

/// Uniform noise of this reach has BERT's standard deviation, 0.02.
pub(crate) const NOISE: f32 = 0.035;

/// Adds heads to the backbone. The mask head covers the pieces that fill masks most often. It
/// starts from their embeddings, with their log frequencies as its bias.
pub(crate) fn predictor(
    backbone: Backbone,
    recipe: &Recipe,
    examples: &[Example],
    rarity: Rarity,
) -> Result<Predictor> {
    let template = recipe.model.template(&backbone)?;
    let mut rng = schedule::rng(&recipe.training, 0);
    let mut counts: BTreeMap<Option<u32>, usize> = BTreeMap::new();
    for piece in examples
        .iter()
        .flat_map(|example| example.sample(&template, &mut rng).fill)
    {
        *counts.entry(piece).or_default() += 1;
    }
    // One draw misses some phrases, whose pieces a later epoch may ask for.
    for piece in examples.iter().flat_map(Example::absent_pieces) {
        counts.entry(Some(piece)).or_default();
    }
    let mut pieces: Vec<u32> = counts.keys().flatten().copied().collect();
    pieces.sort_by_key(|&piece| std::cmp::Reverse(counts[&Some(piece)]));
    pieces.truncate(recipe.training.mask_pieces);
    let vocabulary = MaskVocabulary::from(pieces);

    let mut heads = Weights::new();
    for (name, shape) in head_shapes(&recipe.model, &vocabulary, backbone.architecture.width) {
        let mut tensor = Tensor::zeros(&shape);
        if name == format!("{MASK_HEAD}.bias") {
            for (&piece, &count) in &counts {
                tensor.data[vocabulary.class(piece)] += count as f32;
            }
            let total = tensor.data.iter().sum::<f32>();
            tensor
                .data
                .iter_mut()
                .for_each(|count| *count = ((*count + 1.0) / total).ln());
        } else if name == format!("{MASK_HEAD}.weight") {
            for (class, piece) in
                (0..vocabulary.size()).filter_map(|class| Some((class, vocabulary.piece(class)?)))
            {
                tensor.add_to_row(
                    class,
                    backbone.weights[Table::Piece.name()].row(piece as usize),
                    1.0,
                );
            }
        } else if shape.len() > 1 {
            tensor.data.fill_with(|| rng.random_range(-NOISE..NOISE));
        }
        heads.insert(name, tensor);
    }
    Predictor::new(backbone, heads, recipe.model.clone(), vocabulary, rarity)
}
