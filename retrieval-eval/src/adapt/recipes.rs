//! The recipes that `adapt` follows.

use anyhow::Result;
use kpindex_models::folder::AnyModel;
use kpindex_training::recipe::{Adaptation, Recipe, Stage};

/// About how many samples fine-tuning sees, as far as these bounds on its epochs allow.
const FINE_TUNING: (usize, std::ops::RangeInclusive<usize>) = (3000, 2..=8);
/// How often fine-tuning validates.
const VALIDATIONS: usize = 4;

/// Models that train alike.
#[derive(Clone, Copy)]
pub(super) enum Family {
    MaskPredict,
    PrefixLm,
    EncoderDecoder,
}

impl Family {
    pub fn of(model: &AnyModel) -> Self {
        match model {
            AnyModel::MaskPredict(_) => Self::MaskPredict,
            AnyModel::One2Seq(model) if model.is_prefix_lm() => Self::PrefixLm,
            AnyModel::One2Seq(_) => Self::EncoderDecoder,
        }
    }

    /// What a round of adaptation spends on a document, in multiples of expanding it, with some
    /// room to spare.
    pub fn cost(self) -> f64 {
        match self {
            Self::PrefixLm => 4.5,
            Self::MaskPredict | Self::EncoderDecoder => 14.0,
        }
    }

    fn recipe(self) -> Result<Recipe> {
        let own = match self {
            Self::MaskPredict => {
                "generator = 'mask-predict'
                 training = { learning_rate = 1e-4, head_learning_rate = 4e-4, dropout = 0.0, anchor_weight = 8.0 }"
            }
            Self::PrefixLm => {
                "generator = 'one2seq'
                 training = { learning_rate = 1e-4, head_learning_rate = 4e-4, dropout = 0.0, head_pieces = 5000 }"
            }
            Self::EncoderDecoder => {
                "generator = 'one2seq'
                 training = { learning_rate = 3e-5, label_smoothing = 0.1 }"
            }
        };
        let mut recipe: Recipe = toml::from_str(own)?;
        (recipe.training.shuffles, recipe.training.batch_size) = (1, 16);
        recipe.validation.checkpoint_every = 200;
        Ok(recipe)
    }

    /// Two epochs, so that under the default mix a document is seen about once in each way.
    pub fn adaptation(self, mix: &Adaptation) -> Result<Recipe> {
        let mut recipe = self.recipe()?;
        (recipe.stage, recipe.adaptation, recipe.training.epochs) =
            (Stage::Adaptation, mix.clone(), 2);
        recipe.export.bank_min_documents = 1;
        recipe.check()?;
        Ok(recipe)
    }

    pub fn fine_tuning(self, labels: usize) -> Result<Recipe> {
        let (mut recipe, (samples, epochs)) = (self.recipe()?, FINE_TUNING);
        recipe.training.epochs = samples
            .div_ceil(labels)
            .clamp(*epochs.start(), *epochs.end());
        let steps = recipe.training.epochs * labels.div_ceil(recipe.training.batch_size);
        (recipe.validation.every, recipe.validation.keep_best) =
            (steps.div_ceil(VALIDATIONS), true);
        recipe.export.bank_min_documents = 1;
        Ok(recipe)
    }
}
