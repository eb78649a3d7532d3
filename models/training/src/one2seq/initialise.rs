//! One2Seq before its first step.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use kpindex_models::network::batch::Table;
use kpindex_models::network::{EMBEDDING_NORM, layer_name};
use kpindex_models::one2seq::{
    COPY_KEYS, One2Seq, PIECE_HEAD, Settings, TARGET_NORM, decoder_layer_name,
};
use kpindex_models::prompt::MaskVocabulary;
use kpindex_models::weights::{Tensor, Weights};
use rand::Rng;
use rayon::prelude::*;

use super::sample::Sample;
use crate::initialise::NOISE;
use crate::lessons::{self, Lesson};
use crate::{Job, schedule};

/// How many documents decide the head's pieces.
const COUNTED_DOCUMENTS: usize = 50_000;
/// The keys of copying start larger than other weights, or they and the query would hold each
/// other near 0.
const KEY_NOISE: f32 = 4.0 * NOISE;

/// The job's start, or else a new model on its backbone.
pub(crate) fn model(job: &Job) -> Result<One2Seq> {
    let mut model = match job.start {
        Some(files) => files.load_one2seq()?,
        None => new_model(job)?,
    };
    if model.is_prefix_lm() {
        choose_head(&mut model, job)?;
    }
    Ok(model)
}

fn new_model(job: &Job) -> Result<One2Seq> {
    let recipe = job.recipe;
    let settings = Settings {
        window: recipe.model.window,
        frozen_layers: recipe.model.frozen_layers,
        sizes: recipe.random.unwrap_or_default(),
    };
    let mut model = One2Seq::untrained(job.stock_backbone()?, settings)?;
    ensure!(
        recipe.random.is_none() || !model.is_prefix_lm(),
        "[random] needs an encoder-decoder as the backbone, such as facebook/bart-base"
    );
    let mut weights = if model.is_prefix_lm() {
        copies_of_the_backbone(&model)
    } else {
        Weights::new()
    };
    let mut rng = schedule::rng(&recipe.training, 0);
    for (name, shape) in model.shapes() {
        if recipe.random.is_some() || name.starts_with("head.") {
            let reach = if name.starts_with(COPY_KEYS) {
                KEY_NOISE
            } else {
                NOISE
            };
            let mut tensor = Tensor::zeros(&shape);
            if name.ends_with("LayerNorm.weight") {
                tensor.data.fill(1.0);
            } else if shape.len() > 1 {
                tensor.data.fill_with(|| rng.random_range(-reach..reach));
            }
            weights.insert(name, tensor);
        }
    }
    model.add_weights(weights)?;
    Ok(model)
}

/// A prefix LM's target starts as the backbone's second segment, in copies of its top layers.
fn copies_of_the_backbone(model: &One2Seq) -> Weights {
    let stock = &model.backbone.weights;
    let layers = (0..model.decoder_layers()).map(|layer| {
        (
            layer_name(model.settings.frozen_layers + layer),
            decoder_layer_name(layer),
        )
    });
    let mut copies = Weights::new();
    for (from, to) in layers.chain([(EMBEDDING_NORM.to_owned(), TARGET_NORM.to_owned())]) {
        let renamed = stock.iter().filter_map(|(name, tensor)| {
            Some((format!("{to}{}", name.strip_prefix(&from)?), tensor.clone()))
        });
        copies.extend(renamed);
    }
    let mut steps = Tensor::zeros(&[model.steps(), model.backbone.architecture.width]);
    for step in 0..model.steps() {
        steps.add_to_row(step, stock[Table::Position.name()].row(step), 1.0);
        steps.add_to_row(step, stock[Table::Segment.name()].row(1), 1.0);
    }
    copies.insert(Table::Step.name().to_owned(), steps);
    copies
}

/// Gives the head the pieces that this job's keyphrases most often cannot copy, and then those
/// that it had. A new piece starts from its embedding, with its log frequency as its bias.
fn choose_head(model: &mut One2Seq, job: &Job) -> Result<()> {
    let (recipe, markers) = (job.recipe, &model.markers);
    let counted = &job.train[..job.train.len().min(COUNTED_DOCUMENTS)];
    let lessons = lessons::draw(counted, recipe, &mut schedule::rng(&recipe.training, 0));
    let uncopied = lessons.into_par_iter().map(|lesson| {
        let Sample { source, mut target } = Sample::new(
            &Lesson {
                spans: Vec::new(),
                ..lesson
            },
            model,
        )?;
        target.retain(|piece| *piece == markers.end || !source.passage.pieces.contains(piece));
        Ok(target)
    });
    let mut counts = BTreeMap::from([(markers.separator, 1), (markers.end, 1)]);
    for piece in uncopied.collect::<Result<Vec<_>>>()?.concat() {
        *counts.entry(piece).or_default() += 1;
    }
    let total: usize = counts.values().sum();
    let (mut repeated, once): (Vec<u32>, Vec<u32>) =
        counts.keys().partition(|piece| counts[piece] > 1);
    repeated.sort_by_key(|piece| Reverse(counts[piece]));
    let earlier = (0..model.classes()).filter_map(|class| model.piece(class));
    let mut seen = rustc_hash::FxHashSet::default();
    let pieces = [markers.separator, markers.end]
        .into_iter()
        .chain(repeated)
        .chain(earlier)
        .chain(once);
    let pieces = pieces
        .filter(|&piece| seen.insert(piece))
        .take(recipe.training.mask_pieces.max(2));
    let vocabulary = MaskVocabulary::from(pieces.collect::<Vec<_>>());

    let (weights, names) = (
        &model.backbone.weights,
        ["weight", "bias"].map(|part| format!("{PIECE_HEAD}.{part}")),
    );
    let mut matrix = Tensor::zeros(&[vocabulary.size(), model.backbone.architecture.width]);
    let mut bias = Tensor::zeros(&[vocabulary.size()]);
    for class in 0..vocabulary.size() {
        let (row, offset) = match vocabulary.piece(class) {
            Some(piece) if model.own_class(piece).is_none() => (
                weights[Table::Piece.name()].row(piece as usize),
                (counts[&piece] as f32 / total as f32).ln(),
            ),
            piece => {
                let old = piece.map_or(class, |piece| model.class(piece));
                (weights[&names[0]].row(old), weights[&names[1]].data[old])
            }
        };
        matrix.add_to_row(class, row, 1.0);
        bias.data[class] = offset;
    }
    model.vocabulary = Some(vocabulary);
    model.add_weights(names.into_iter().zip([matrix, bias]).collect())
}
