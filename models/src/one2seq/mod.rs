//! One2Seq: a decoder writes a document's keyphrases as one sequence, `phrase ; phrase ; …`.
//!
//! On a BERT backbone it is a prefix LM. The document goes through the stock backbone, and the
//! target through trained copies of its top layers; a piece comes from a small vocabulary or is
//! copied from the document. On BART it is the usual encoder-decoder, with every weight trained.

mod decoder;
mod encoder;
mod generator;
mod memo;
mod network;
mod phrases;
mod search;
mod source;
mod target;

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use serde::{Deserialize, Serialize};

pub use self::decoder::{Decoder, DecoderGraphs, Decoding};
pub use self::encoder::{Encoded, Encoder};
pub use self::generator::{Generator, Worker};
pub use self::memo::remember_documents;
pub use self::network::*;
pub use self::search::Search;
pub use self::source::Source;
pub use self::target::{TargetBatch, Token};
use crate::backbone::{self, Backbone, DecoderSizes};
use crate::download;
use crate::folder::{Contents, Kind, ModelFiles, WEIGHTS};
use crate::language::Languages;
use crate::prompt::MaskVocabulary;
use crate::tokenizer::Tokenizer;
use crate::weights::{self, Tensor, Weights};

/// What training and inference must agree on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// How many pieces of a document are read.
    pub window: usize,
    /// The lower layers of a prefix LM, which the target skips.
    pub frozen_layers: usize,
    /// What replaces the sizes of an encoder-decoder that began from random weights.
    pub sizes: Sizes,
}

/// Sizes for both halves of an encoder-decoder. Those left out are the backbone's.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs)]
pub struct Sizes {
    pub layers: Option<usize>,
    pub width: Option<usize>,
    pub inner_width: Option<usize>,
    pub heads: Option<usize>,
}

/// The pieces that give a target its form.
#[derive(Clone)]
pub struct Markers {
    /// What every target begins with.
    pub start: Vec<u32>,
    /// What stands between two phrases.
    pub separator: u32,
    /// What follows the last.
    pub end: u32,
}

impl Markers {
    fn new(tokenizer: &Tokenizer, is_prefix_lm: bool) -> Result<Self> {
        let [separator] = tokenizer.pieces(";")?[..] else {
            bail!("the tokenizer has no piece for a semicolon");
        };
        Ok(Self {
            start: match is_prefix_lm {
                true => vec![tokenizer.begin],
                // As BART was pre-trained.
                false => vec![tokenizer.end, tokenizer.begin],
            },
            separator,
            end: tokenizer.end,
        })
    }

    /// The phrases of a target so far. The last is unfinished, and may be empty.
    fn phrases<'a>(
        &self,
        target: &'a [u32],
    ) -> impl DoubleEndedIterator<Item = &'a [u32]> + use<'a> {
        let separator = self.separator;
        target[self.start.len().min(target.len())..].split(move |&piece| piece == separator)
    }
}

/// Its part of the manifest.
#[derive(Serialize, Deserialize)]
struct Description {
    settings: Settings,
    head_pieces: Option<MaskVocabulary>,
}

/// A One2Seq model.
#[derive(Clone)]
pub struct One2Seq {
    /// Its weights include the trained ones.
    pub backbone: Backbone,
    /// How it reads.
    pub settings: Settings,
    /// The classes of a prefix LM's head. An encoder-decoder has a class for every piece.
    pub vocabulary: Option<MaskVocabulary>,
    /// The form of its targets.
    pub markers: Markers,
    /// Those of its training data.
    pub languages: Languages,
}

impl One2Seq {
    /// A model that still lacks those of its [`shapes`](Self::shapes) that the backbone lacks.
    pub fn untrained(mut backbone: Backbone, settings: Settings) -> Result<Self> {
        let (architecture, sizes) = (&mut backbone.architecture, settings.sizes);
        if let Some(DecoderSizes {
            layers,
            inner_width,
        }) = &mut architecture.decoder
        {
            for (size, replacement) in [
                (layers, sizes.layers),
                (inner_width, sizes.inner_width),
                (&mut architecture.layers, sizes.layers),
                (&mut architecture.inner_width, sizes.inner_width),
                (&mut architecture.width, sizes.width),
                (&mut architecture.heads, sizes.heads),
            ] {
                *size = replacement.unwrap_or(*size);
            }
            ensure!(
                settings.frozen_layers == 0,
                "frozen_layers must be 0 for an encoder-decoder"
            );
        }
        architecture.check()?;
        architecture.check_reading(settings.window, settings.frozen_layers)?;
        let is_prefix_lm = architecture.decoder.is_none();
        Ok(Self {
            markers: Markers::new(&backbone.tokenizer, is_prefix_lm)?,
            vocabulary: is_prefix_lm.then(|| Vec::new().into()),
            languages: Languages::default(),
            backbone,
            settings,
        })
    }

    pub(crate) fn load(files: &ModelFiles) -> Result<Self> {
        let manifest = files.manifest::<Description>()?;
        let trained = weights::read(&files.read(WEIGHTS, &manifest.checksums)?).context(WEIGHTS)?;
        let (source, pinned) = (files.backbone()?, &manifest.backbone_checksums);
        let backbone = match manifest.own.head_pieces {
            Some(_) => Backbone::load(&source, pinned)?,
            None => Backbone::without_weights(&source, pinned)?,
        };
        let mut model = Self::untrained(backbone, manifest.own.settings)?;
        ensure!(
            model.is_prefix_lm() == manifest.own.head_pieces.is_some(),
            "the head does not suit the backbone"
        );
        (model.vocabulary, model.languages) = (manifest.own.head_pieces, manifest.languages);
        model.add_weights(trained)?;
        Ok(model)
    }

    /// Lays `weights` over those that it has, which must complete them.
    pub fn add_weights(&mut self, weights: Weights) -> Result<()> {
        let pieces = self.backbone.architecture.pieces;
        ensure!(
            (0..self.classes())
                .filter_map(|class| self.piece(class))
                .all(|piece| (piece as usize) < pieces),
            "the head has a piece that the backbone lacks"
        );
        let shapes = self.shapes();
        let all = &mut self.backbone.weights;
        all.extend(weights);
        all.retain(|name, _| shapes.iter().any(|(needed, _)| needed == name));
        weights::check_shapes(all, shapes)
    }

    /// Writes the trained tensors and the manifest.
    pub fn save(&self, folder: &Path, backbone: &download::Source) -> Result<()> {
        let mut backbone_checksums = self.backbone.checksums.clone();
        if !self.is_prefix_lm() {
            let [_, _, tensors] = backbone::FILES;
            backbone_checksums.remove(tensors);
        }
        let trained = self.trained().map(|(name, tensor)| (name.clone(), tensor));
        let contents = Contents {
            kind: Kind::One2Seq,
            files: vec![(WEIGHTS, weights::write(trained, true)?)],
            backbone_checksums,
            languages: self.languages.clone(),
            own: Description {
                settings: self.settings.clone(),
                head_pieces: self.vocabulary.clone(),
            },
        };
        contents.save(folder, backbone)
    }

    /// Whether it is a prefix LM rather than an encoder-decoder.
    pub fn is_prefix_lm(&self) -> bool {
        self.vocabulary.is_some()
    }

    /// Whether training changes the weight `name`.
    pub fn trains(&self, name: &str) -> bool {
        !self.is_prefix_lm() || name.starts_with("decoder.") || name.starts_with("head.")
    }

    /// The weights that training changes.
    pub fn trained(&self) -> impl Iterator<Item = (&String, &Tensor)> {
        self.backbone
            .weights
            .iter()
            .filter(|(name, _)| self.trains(name))
    }

    /// The number of its head's classes. Those of copying follow them.
    pub fn classes(&self) -> usize {
        self.vocabulary
            .as_ref()
            .map_or(self.backbone.architecture.pieces, MaskVocabulary::size)
    }

    /// The class of a piece; in a small head, perhaps the one that stands for all rare pieces.
    pub fn class(&self, piece: u32) -> usize {
        self.vocabulary
            .as_ref()
            .map_or(piece as usize, |vocabulary| vocabulary.class(Some(piece)))
    }

    /// The class that stands for this piece alone.
    pub fn own_class(&self, piece: u32) -> Option<usize> {
        Some(self.class(piece)).filter(|&class| self.piece(class).is_some())
    }

    /// The piece of a class, if it stands for exactly one.
    pub fn piece(&self, class: usize) -> Option<u32> {
        self.vocabulary
            .as_ref()
            .map_or(Some(class as u32), |vocabulary| vocabulary.piece(class))
    }
}
