//! The TOML file that describes a training run.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kpindex_models::folder::Kind;
use kpindex_models::network::inference::Precision;
use kpindex_models::one2seq::Sizes;
use kpindex_models::predictor::Settings;
use serde::{Deserialize, Serialize};

/// A training run. `docs/training.md` describes each key.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs)]
pub struct Recipe {
    #[serde(default)]
    pub generator: Kind,
    #[serde(default)]
    pub stage: Stage,
    /// A folder beside the recipe, or a hub name.
    #[serde(default = "default_backbone")]
    pub backbone: String,
    /// Starts an encoder-decoder from random weights, with these sizes.
    pub random: Option<Sizes>,
    #[serde(default)]
    pub data: Data,
    /// A run that starts from a model keeps that model's.
    #[serde(default = "default_model")]
    pub model: Settings,
    #[serde(default)]
    pub lessons: Lessons,
    #[serde(default)]
    pub adaptation: Adaptation,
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

fn default_model() -> Settings {
    Settings {
        window: 128,
        skim: None,
        frozen_layers: 0,
        prompt: Default::default(),
    }
}

/// The three stages of Meng et al. (2023), which differ in where the targets come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// The phrases that Wikipedia's editors marked.
    PreTraining,
    /// Those that a model finds in unlabelled documents, and spans of them.
    Adaptation,
    /// The documents' own keyphrases.
    #[default]
    FineTuning,
}

/// Where the documents are.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[expect(missing_docs)]
pub struct Data {
    pub train: Paths,
    pub valid: Paths,
    /// Passes over the first so many training documents.
    pub skip: usize,
    /// Trains on so many only.
    pub limit: Option<usize>,
    /// Passes over the first so many validation documents.
    pub valid_skip: usize,
    /// Validates on so many only.
    pub valid_limit: Option<usize>,
    /// The most passages to take from each Wikipedia article, from its start.
    pub passages_per_article: Option<usize>,
}

/// One path, or a list of them.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged, expecting = "expected a path or a list of paths")]
#[expect(missing_docs)]
pub enum Paths {
    One(PathBuf),
    Many(Vec<PathBuf>),
}

impl Default for Paths {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl Paths {
    /// Each of them, starting from `folder`.
    pub fn below(&self, folder: &Path) -> Vec<PathBuf> {
        match self {
            Self::One(path) => vec![folder.join(path)],
            Self::Many(paths) => paths.iter().map(|path| folder.join(path)).collect(),
        }
    }
}

/// How targets are drawn. The defaults are those of Meng et al.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lessons {
    /// The most phrases in a target.
    pub max_phrases: usize,
    /// The most words in a drawn phrase.
    pub max_phrase_words: usize,
    /// The share of Wikipedia's present phrases that are hidden in the text.
    pub phrase_masking_rate: f32,
    /// The share of a text's words that are hidden as random spans.
    pub random_span_rate: f32,
    /// The share of Wikipedia's passages that come as documents do in use: with nothing hidden,
    /// and without the prefix that counts the phrases.
    pub plain_share: f32,
}

impl Default for Lessons {
    fn default() -> Self {
        Self {
            max_phrases: 16,
            max_phrase_words: 8,
            phrase_masking_rate: 0.1,
            random_span_rate: 0.05,
            plain_share: 0.0,
        }
    }
}

/// What adaptation learns from. The three weights are relative to their sum.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Adaptation {
    /// How often the documents are labelled and learnt.
    pub rounds: usize,
    /// The weight of the phrases that the model itself finds.
    pub transfer_labels: f32,
    /// That of hidden spans.
    pub random_spans: f32,
    /// That of noun phrases.
    pub noun_phrases: f32,
    /// The beam that finds the transfer labels.
    pub beam: usize,
    /// The most labels that a document gets.
    pub max_labels: usize,
}

impl Default for Adaptation {
    fn default() -> Self {
        Self {
            rounds: 1,
            transfer_labels: 1.0,
            random_spans: 1.0,
            noun_phrases: 0.0,
            beam: 1,
            max_labels: 8,
        }
    }
}

/// Everything that decides the trained weights, beside the data and the model's settings. The
/// defaults are those of the mask-predict paper.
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
    /// The most pieces that a mask, or the head of One2Seq's prefix LM, can take.
    #[serde(alias = "head_pieces")]
    pub mask_pieces: usize,
    /// The precision of frozen layers and stock vectors. By default, the device's fastest.
    pub frozen_precision: Option<Precision>,
    /// By default, 0.999.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub beta2: Option<f32>,
    /// By default, 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_gradient_norm: Option<f32>,
    /// For One2Seq.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_smoothing: Option<f32>,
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
            beta2: None,
            max_gradient_norm: None,
            label_smoothing: None,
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
    /// K at inference. By default, that of training.
    pub keywords: Option<usize>,
    /// How far the trained layers are taken back to the backbone's, from 0 to 1. Training on one
    /// field harms the vectors of others, and half way back little of either is lost.
    pub stock_share: f32,
    /// A keyphrase enters the bank when so many training documents have it.
    pub bank_min_documents: usize,
}

impl Default for Export {
    fn default() -> Self {
        Self {
            window: None,
            keywords: None,
            stock_share: 0.0,
            bank_min_documents: 2,
        }
    }
}

impl Recipe {
    /// About how many words of a document fit the window.
    pub fn window_words(&self) -> usize {
        self.model.window * 2 / 3
    }

    /// The settings of the finished mask-predict model.
    pub(crate) fn exported_settings(&self) -> Settings {
        let mut settings = self.model.clone();
        settings.window = self.export.window.unwrap_or(settings.window);
        settings.prompt.keywords = self.export.keywords.unwrap_or(settings.prompt.keywords);
        settings
    }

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

    /// Refuses settings that cannot work.
    pub fn check(&self) -> Result<()> {
        let Self {
            training,
            validation,
            lessons,
            adaptation,
            ..
        } = self;
        let is_one2seq = self.generator == Kind::One2Seq;
        ensure!(
            is_one2seq || self.random.is_none(),
            "[random] is for the generator one2seq"
        );
        let mix = [
            adaptation.transfer_labels,
            adaptation.random_spans,
            adaptation.noun_phrases,
        ];
        ensure!(
            mix.iter()
                .all(|weight| (0.0..f32::INFINITY).contains(weight))
                && mix.iter().sum::<f32>() > 0.0,
            "the weights of transfer labels, random spans and noun phrases must be 0 or more, and not all 0"
        );
        ensure!(
            is_one2seq || adaptation.transfer_labels > 0.0,
            "mask-predict needs transfer labels, to fit its rankers on"
        );
        ensure!(
            (0.0..=1.0).contains(&lessons.plain_share),
            "plain_share must be from 0 to 1"
        );
        ensure!(
            training.max_gradient_norm.is_none_or(|norm| norm > 0.0),
            "max_gradient_norm must be above 0"
        );
        for (name, count) in [
            ("max_phrases", lessons.max_phrases),
            ("max_phrase_words", lessons.max_phrase_words),
            ("rounds", adaptation.rounds),
            ("beam", adaptation.beam),
            ("max_labels", adaptation.max_labels),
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
            ("stock_share", self.export.stock_share),
            ("warmup", training.warmup),
            ("weight_decay", training.weight_decay),
            ("dropout", training.dropout),
            ("beta2", training.beta2.unwrap_or(0.0)),
            ("label_smoothing", training.label_smoothing.unwrap_or(0.0)),
            ("phrase_masking_rate", lessons.phrase_masking_rate),
            ("random_span_rate", lessons.random_span_rate),
        ] {
            ensure!(
                (0.0..1.0).contains(&share),
                "{name} must be at least 0 and below 1"
            );
        }
        Ok(())
    }
}
