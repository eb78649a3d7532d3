//! The TOML file that describes a training run.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kpindex_models::network::inference::Precision;
use kpindex_models::predictor::Settings;
use serde::{Deserialize, Serialize};

/// A training run. `docs/training.md` describes each key.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs)]
pub struct Recipe {
    /// A folder beside the recipe, or a hub name.
    #[serde(default = "default_backbone")]
    pub backbone: String,
    pub data: Data,
    pub model: Settings,
    pub training: Training,
    #[serde(default)]
    pub validation: Validation,
    #[serde(default)]
    pub export: Export,
    /// The recipe's own folder.
    #[serde(skip)]
    pub folder: PathBuf,
}

fn default_backbone() -> String {
    kpindex_models::backbone::DEFAULT.into()
}

/// Files of documents with keyphrases.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs)]
pub struct Data {
    pub train: PathBuf,
    pub valid: PathBuf,
    /// Trains on the first so many documents only.
    pub limit: Option<usize>,
}

/// Everything that decides the trained weights, beside the data and the model's settings. The
/// defaults are the paper's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs)]
pub struct Training {
    pub seed: u64,
    pub epochs: usize,
    /// Samples of each document an epoch, each with its keywords in another order.
    pub shuffles: usize,
    pub batch_size: usize,
    /// Samples that one worker takes at a time.
    pub micro_batch_size: usize,
    pub learning_rate: f32,
    /// For the weights that the backbone lacks. By default, `learning_rate`.
    pub head_learning_rate: Option<f32>,
    pub warmup: f32,
    pub weight_decay: f32,
    pub dropout: f32,
    pub present_class_weight: f32,
    pub keyword_class_weight: f32,
    /// The weight of 1 − cosine between the document's vector and the stock backbone's.
    pub anchor_weight: f32,
    /// The most pieces that a mask can take.
    pub mask_pieces: usize,
    /// The precision of frozen layers and stock vectors. By default, the device's fastest.
    pub frozen_precision: Option<Precision>,
}

impl Default for Training {
    fn default() -> Self {
        Self {
            seed: 1,
            epochs: 50,
            shuffles: 3,
            batch_size: 200,
            micro_batch_size: 8,
            learning_rate: 1e-5,
            head_learning_rate: None,
            warmup: 0.1,
            weight_decay: 0.01,
            dropout: 0.1,
            present_class_weight: 5.0,
            keyword_class_weight: 10.0,
            anchor_weight: 0.0,
            mask_pieces: usize::MAX,
            frozen_precision: None,
        }
    }
}

/// What happens along the way.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Validation {
    /// Steps between two validations.
    pub every: usize,
    /// Documents scored each time. The finished model is scored on all.
    pub documents: usize,
    /// Whether the model is the best validated one rather than the last.
    pub keep_best: bool,
    /// Steps between two checkpoints.
    pub checkpoint_every: usize,
}

impl Default for Validation {
    fn default() -> Self {
        Self {
            every: 1000,
            documents: 500,
            keep_best: false,
            checkpoint_every: 50,
        }
    }
}

/// What goes into the model folder.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Export {
    /// The window at inference. By default, that of training.
    pub window: Option<usize>,
    /// A keyphrase enters the bank when so many training documents have it.
    pub bank_min_documents: usize,
}

impl Default for Export {
    fn default() -> Self {
        Self {
            window: None,
            bank_min_documents: 2,
        }
    }
}

impl Recipe {
    /// Reads and checks a recipe.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut recipe: Self = toml::from_str(&fs::read_to_string(path)?)?;
            recipe.folder = path.parent().unwrap_or(Path::new("")).to_owned();
            recipe.check()?;
            anyhow::Ok(recipe)
        };
        read().with_context(|| format!("cannot read the recipe {}", path.display()))
    }

    fn check(&self) -> Result<()> {
        let (training, validation) = (&self.training, &self.validation);
        for (name, count) in [
            ("epochs", training.epochs),
            ("shuffles", training.shuffles),
            ("batch_size", training.batch_size),
            ("micro_batch_size", training.micro_batch_size),
            ("every", validation.every),
            ("documents", validation.documents),
            ("checkpoint_every", validation.checkpoint_every),
        ] {
            ensure!(count > 0, "{name} must be above 0");
        }
        ensure!(
            training
                .batch_size
                .is_multiple_of(training.micro_batch_size),
            "batch_size must be a multiple of micro_batch_size"
        );
        for (name, share) in [
            ("learning_rate", training.learning_rate),
            (
                "head_learning_rate",
                training.head_learning_rate.unwrap_or(0.0),
            ),
            ("warmup", training.warmup),
            ("weight_decay", training.weight_decay),
            ("dropout", training.dropout),
        ] {
            ensure!(
                (0.0..1.0).contains(&share),
                "{name} must be at least 0 and below 1"
            );
        }
        Ok(())
    }
}
