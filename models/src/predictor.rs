//! The prefix LM with its three heads: a backbone, what was trained on top, and how it is prompted.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::backbone::Backbone;
use crate::network::batch::Table;
use crate::network::{KEYWORD_HEAD, MASK_HEAD, PRESENT_HEAD, TAGS, weight_and_bias};
use crate::prompt::{MaskVocabulary, PromptSettings, Template};
use crate::skim::{Excerpt, Rarity, Skim};
use crate::tokenizer::Passage;
use crate::weights::{self, Weights};

/// What training and inference must agree on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// How many pieces of a document are looked at.
    pub window: usize,
    /// How many of those the network reads. By default, all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skim: Option<Skim>,
    /// Lower layers that stay as the backbone has them, along with its embeddings. Prompts skip
    /// these layers.
    #[serde(default)]
    pub frozen_layers: usize,
    /// How prompts are built.
    #[serde(default)]
    pub prompt: PromptSettings,
}

/// The network of a mask-predict model.
#[derive(Clone)]
#[expect(missing_docs)]
pub struct Predictor {
    /// Its weights include the trained ones.
    pub backbone: Backbone,
    pub settings: Settings,
    pub vocabulary: MaskVocabulary,
    pub template: Template,
    pub rarity: Rarity,
}

impl Settings {
    /// Whether training changes the weight `name`.
    pub fn trains(&self, name: &str) -> bool {
        let frozen_layers = self.frozen_layers;
        let in_frozen_layer =
            (0..frozen_layers).any(|layer| name.starts_with(&crate::network::layer_name(layer)));
        !(in_frozen_layer || (frozen_layers > 0 && name.starts_with("embeddings.")))
    }

    /// Checks that the backbone can serve, and returns the prompts' template.
    pub fn template(&self, backbone: &Backbone) -> Result<Template> {
        let positions = backbone.architecture.positions;
        ensure!(
            backbone.architecture.decoder.is_none(),
            "mask-predict needs a BERT backbone; an encoder-decoder serves one2seq only"
        );
        backbone
            .architecture
            .check_reading(self.window, self.frozen_layers)?;
        self.skim.map_or(Ok(()), Skim::check)?;
        let PromptSettings {
            keywords,
            side_masks,
            other_masks,
            ..
        } = self.prompt;
        ensure!(
            side_masks > 0 && other_masks > 0,
            "side_masks and other_masks must be above 0"
        );
        let template = Template::new(&self.prompt, &backbone.tokenizer)?;
        ensure!(
            keywords.max(side_masks).max(other_masks) <= positions
                && template.capacity() <= positions,
            "the prompts do not fit in {positions} pieces"
        );
        Ok(template)
    }
}

impl Predictor {
    /// Lays `trained` over the backbone's weights.
    pub fn new(
        mut backbone: Backbone,
        trained: Weights,
        settings: Settings,
        vocabulary: MaskVocabulary,
        rarity: Rarity,
    ) -> Result<Self> {
        let template = settings.template(&backbone)?;
        backbone.weights.extend(trained);
        let heads = head_shapes(&settings, &vocabulary, backbone.architecture.width);
        weights::check_shapes(
            &backbone.weights,
            backbone.architecture.shapes().into_iter().chain(heads),
        )?;
        Ok(Self {
            backbone,
            settings,
            vocabulary,
            template,
            rarity,
        })
    }

    /// What the network reads of `passage`.
    pub fn excerpt(&self, passage: &Passage) -> Excerpt {
        Excerpt::new(passage, self.settings.skim, &self.rarity)
    }

    /// Changes the share of a document that is read.
    pub fn set_share(&mut self, share: f32) -> Result<()> {
        let Some(skim) = &mut self.settings.skim else {
            bail!("the model was not trained to skim, so it reads all of its window");
        };
        skim.share = share;
        skim.check()
    }

    /// Changes K, the number of keywords that get a prompt.
    pub fn set_keywords(&mut self, keywords: usize) -> Result<()> {
        self.settings.prompt.keywords = keywords;
        self.template = self.settings.template(&self.backbone)?;
        Ok(())
    }

    /// The layers that prompts go through.
    pub fn prompt_layers(&self) -> std::ops::Range<usize> {
        self.settings.frozen_layers..self.backbone.architecture.layers
    }

    /// The weights that training changes.
    pub fn trained(&self) -> impl Iterator<Item = (&String, &weights::Tensor)> {
        self.backbone
            .weights
            .iter()
            .filter(|(name, _)| self.settings.trains(name))
    }
}

/// The name and shape of every tensor that we add to a backbone.
pub fn head_shapes(
    settings: &Settings,
    vocabulary: &MaskVocabulary,
    width: usize,
) -> Vec<(String, Vec<usize>)> {
    let heads = [
        (PRESENT_HEAD, TAGS),
        (KEYWORD_HEAD, TAGS),
        (MASK_HEAD, vocabulary.size()),
    ];
    let heads = heads
        .into_iter()
        .flat_map(|(name, classes)| weight_and_bias(name, &[classes, width]));
    heads
        .chain([(
            Table::Slot.name().to_owned(),
            vec![settings.prompt.slots(), width],
        )])
        .collect()
}
