//! Prompts, whose masks the model fills with the pieces of absent phrases.
//!
//! A K-Prompt is `phrase of kw is [MASK] [MASK] kw [MASK] [MASK]`. After those comes the
//! NK-Prompt, `other phrases are [MASK] …`, for phrases that share no word with the document.

use std::ops::Range;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::tokenizer::Tokenizer;

/// How prompts are built. The defaults are the paper's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PromptSettings {
    /// K, the number of K-Prompts.
    pub keywords: usize,
    /// Masks on each side of a keyword.
    pub side_masks: usize,
    /// Masks in the NK-Prompt.
    pub other_masks: usize,
    /// Whether prompts have words around their masks.
    pub wording: bool,
    /// Whether a keyword's embedding is added to those of its masks. With few layers, that saves
    /// each mask the work of finding its keyword.
    pub keyword_hints: bool,
}

impl Default for PromptSettings {
    fn default() -> Self {
        Self {
            keywords: 6,
            side_masks: 2,
            other_masks: 8,
            wording: true,
            keyword_hints: false,
        }
    }
}

impl PromptSettings {
    /// The number of masks in a K-Prompt.
    pub fn keyword_masks(&self) -> usize {
        2 * self.side_masks
    }

    /// The number of kinds of mask.
    pub fn slots(&self) -> usize {
        self.keyword_masks() + self.other_masks
    }
}

/// A document's prompts, joined.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    /// Piece ids.
    pub pieces: Vec<u32>,
    /// The masks of each K-Prompt, left to right, and then the NK-Prompt's.
    pub masks: Vec<Mask>,
    /// How many of the keywords offered found room.
    pub keywords: usize,
}

/// A place to fill.
#[derive(Clone, Debug)]
pub struct Mask {
    /// Its place among the prompt's pieces.
    pub position: usize,
    /// Its kind.
    pub slot: usize,
    /// The prompt's pieces whose mean embedding is added to its own.
    pub hint: Range<usize>,
}

/// Builds prompts.
#[derive(Clone)]
pub struct Template {
    /// The settings that it follows.
    pub settings: PromptSettings,
    /// The pieces between two phrases of the NK-Prompt.
    pub separator: Vec<u32>,
    phrase_of: Vec<u32>,
    is: Vec<u32>,
    other_phrases_are: Vec<u32>,
    mask: u32,
}

impl Template {
    /// Spells the wording in the tokenizer's pieces.
    pub fn new(settings: &PromptSettings, tokenizer: &Tokenizer) -> Result<Self> {
        let wording = |text| {
            if settings.wording {
                tokenizer.pieces(text)
            } else {
                Ok(Vec::new())
            }
        };
        Ok(Self {
            settings: settings.clone(),
            separator: tokenizer.pieces(";")?,
            phrase_of: wording("phrase of")?,
            is: wording("is")?,
            other_phrases_are: wording("other phrases are")?,
            mask: tokenizer.mask,
        })
    }

    /// The most pieces that a prompt has: room for K keywords of one piece, and a few longer ones.
    pub fn capacity(&self) -> usize {
        const MAX_SPARE_PIECES: usize = 4;
        let keywords = self.settings.keywords;
        let spare = self.mentions() * keywords.min(MAX_SPARE_PIECES);
        keywords * self.keyword_prompt_length(1) + spare + self.other_prompt_length()
    }

    /// How often a K-Prompt has its keyword.
    fn mentions(&self) -> usize {
        if self.settings.wording { 2 } else { 1 }
    }

    fn keyword_prompt_length(&self, keyword_pieces: usize) -> usize {
        self.phrase_of.len()
            + self.is.len()
            + self.settings.keyword_masks()
            + self.mentions() * keyword_pieces
    }

    fn other_prompt_length(&self) -> usize {
        self.other_phrases_are.len() + self.settings.other_masks
    }

    /// The prompt for the first K of `keywords`, or as many of them as fit.
    pub fn prompt<'a>(&self, keywords: impl IntoIterator<Item = &'a [u32]>) -> Prompt {
        let PromptSettings {
            side_masks,
            keyword_hints,
            wording,
            ..
        } = self.settings;
        let room = self.capacity() - self.other_prompt_length();
        let mut prompt = Prompt::default();
        for keyword in keywords.into_iter().take(self.settings.keywords) {
            if prompt.pieces.len() + self.keyword_prompt_length(keyword.len()) > room {
                break;
            }
            if wording {
                prompt
                    .pieces
                    .extend([&self.phrase_of, keyword, &self.is].concat());
            }
            let start = prompt.pieces.len() + side_masks;
            let hint = if keyword_hints {
                start..start + keyword.len()
            } else {
                0..0
            };
            self.add_masks(&mut prompt, 0..side_masks, &hint);
            prompt.pieces.extend(keyword);
            self.add_masks(&mut prompt, side_masks..2 * side_masks, &hint);
            prompt.keywords += 1;
        }
        prompt.pieces.extend(&self.other_phrases_are);
        self.add_masks(&mut prompt, 2 * side_masks..self.settings.slots(), &(0..0));
        prompt
    }

    fn add_masks(&self, prompt: &mut Prompt, slots: Range<usize>, hint: &Range<usize>) {
        for slot in slots {
            prompt.masks.push(Mask {
                position: prompt.pieces.len(),
                slot,
                hint: hint.clone(),
            });
            prompt.pieces.push(self.mask);
        }
    }

    /// What a K-Prompt's masks hold for the phrase whose pieces around the keyword are `left`
    /// and `right`. Pieces beyond the masks are cut.
    pub fn keyword_fill(&self, left: &[u32], right: &[u32]) -> Vec<Option<u32>> {
        let side = self.settings.side_masks;
        let before = (1..=side)
            .rev()
            .map(|distance| left.len().checked_sub(distance).map(|at| left[at]));
        before
            .chain((0..side).map(|at| right.get(at).copied()))
            .collect()
    }
}

/// The classes that a mask can take: `[NULL]`, one for all rare pieces, and the common pieces.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Vec<u32>", into = "Vec<u32>")]
pub struct MaskVocabulary {
    pieces: Vec<u32>,
    classes: FxHashMap<u32, usize>,
}

impl MaskVocabulary {
    /// The class of a mask that stays empty.
    pub const NULL: usize = 0;
    const RARE: usize = 1;
    const FIRST_PIECE: usize = 2;

    /// The number of classes.
    pub fn size(&self) -> usize {
        Self::FIRST_PIECE + self.pieces.len()
    }

    /// The class of a piece, or of none.
    pub fn class(&self, piece: Option<u32>) -> usize {
        piece.map_or(Self::NULL, |piece| {
            self.classes.get(&piece).copied().unwrap_or(Self::RARE)
        })
    }

    /// The piece of a class, if it stands for exactly one.
    pub fn piece(&self, class: usize) -> Option<u32> {
        self.pieces
            .get(class.checked_sub(Self::FIRST_PIECE)?)
            .copied()
    }
}

impl From<Vec<u32>> for MaskVocabulary {
    fn from(pieces: Vec<u32>) -> Self {
        Self {
            classes: pieces.iter().copied().zip(Self::FIRST_PIECE..).collect(),
            pieces,
        }
    }
}

impl From<MaskVocabulary> for Vec<u32> {
    fn from(vocabulary: MaskVocabulary) -> Self {
        vocabulary.pieces
    }
}
