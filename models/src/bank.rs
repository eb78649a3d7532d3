//! The phrases that exist: keyphrases of the training data, and the documents that have them.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};
use sha2::{Digest, Sha256};

use crate::predictor::Predictor;
use crate::whitening::Whitening;
use crate::words::StemmedText;
use crate::{porter, words};

/// Vectors are stored in four bits a dimension.
pub const VECTOR_LEVELS: u8 = 16;

const MISFIT: &str = "the phrase bank does not fit the network";

/// The bank as a model folder stores it, in Protocol Buffers.
#[derive(Clone, Message)]
pub struct StoredBank {
    /// The keyphrases.
    #[prost(message, repeated, tag = "1")]
    pub phrases: Vec<Phrase>,
    /// For each training document, which of them it has.
    #[prost(message, repeated, tag = "2")]
    pub documents: Vec<Numbers>,
    /// The documents' vectors, one after another, two levels a byte, the low half first.
    #[prost(bytes = "vec", tag = "3")]
    pub levels: Vec<u8>,
    /// For each dimension, the value of level 0.
    #[prost(float, repeated, tag = "4")]
    pub offsets: Vec<f32>,
    /// For each dimension, the distance between two levels.
    #[prost(float, repeated, tag = "5")]
    pub steps: Vec<f32>,
    /// The [`Whitening`] of the documents' vectors.
    #[prost(float, repeated, tag = "6")]
    pub whitening: Vec<f32>,
    /// Each document's [`fingerprint`].
    #[prost(fixed32, repeated, tag = "7")]
    pub fingerprints: Vec<u32>,
}

/// Recognises a training document when it is expanded, so that it does not vote for itself.
pub fn fingerprint(text: &StemmedText) -> u32 {
    let mut hasher = Sha256::new();
    text.runs(1).for_each(|stem| hasher.update(stem));
    bytemuck::pod_read_unaligned::<u32>(&hasher.finalize()[..4]).to_le()
}

/// A keyphrase, with counts of training documents.
#[derive(Clone, Message)]
pub struct Phrase {
    /// Its commonest spelling.
    #[prost(string, tag = "1")]
    pub text: String,
    /// The pieces of each word.
    #[prost(message, repeated, tag = "2")]
    pub words: Vec<Numbers>,
    /// Documents that have it as a present keyphrase.
    #[prost(uint32, tag = "3")]
    pub present: u32,
    /// Documents that have it as an absent keyphrase.
    #[prost(uint32, tag = "4")]
    pub absent: u32,
    /// Documents whose text holds it.
    #[prost(uint32, tag = "5")]
    pub occurrences: u32,
    /// The length of the whitened mean vector of the documents that have it.
    #[prost(float, tag = "6")]
    pub focus: f32,
}

impl Phrase {
    pub(crate) fn documents(&self) -> u32 {
        self.present.saturating_add(self.absent)
    }

    /// The share of the documents that hold it of which it is a keyphrase, smoothed.
    pub(crate) fn keyness(&self) -> f32 {
        (self.present as f32 + 0.2) / (self.occurrences as f32 + 2.0)
    }
}

impl StoredBank {
    /// The level at an index of [`Self::levels`], counted in halves of bytes.
    fn level(&self, at: usize) -> u8 {
        (self.levels[at / 2] >> (at % 2 * 4)) % VECTOR_LEVELS
    }

    /// For each phrase, the documents that have it.
    pub fn topics(&self) -> Vec<Vec<usize>> {
        let with_room = |phrase: &Phrase| {
            Vec::with_capacity(self.documents.len().min(phrase.documents() as usize))
        };
        let mut topics: Vec<_> = self.phrases.iter().map(with_room).collect();
        for (document, phrases) in self.documents.iter().enumerate() {
            for &phrase in &phrases.items {
                topics[phrase as usize].push(document);
            }
        }
        topics
    }

    /// The mean vector of some documents.
    pub fn centre(&self, documents: &[usize]) -> Vec<f32> {
        let width = self.steps.len();
        let mut sums = vec![0u32; width];
        for document in documents {
            for (sum, at) in sums.iter_mut().zip(document * width..) {
                *sum += u32::from(self.level(at));
            }
        }
        let scales = self.offsets.iter().zip(&self.steps);
        let means = sums
            .into_iter()
            .map(|sum| sum as f32 / documents.len().max(1) as f32);
        (means
            .zip(scales)
            .map(|(mean, (offset, step))| offset + step * mean))
        .collect()
    }
}

/// A list within a list.
#[derive(Clone, Message)]
pub struct Numbers {
    /// Its items.
    #[prost(uint32, repeated, tag = "1")]
    pub items: Vec<u32>,
}

/// The classes that a run of masks would hold for a phrase.
pub(crate) struct Fill {
    pub phrase: usize,
    pub classes: Vec<usize>,
}

/// The bank, indexed for decoding.
pub(crate) struct Bank {
    pub stored: StoredBank,
    /// Each phrase's stems.
    pub stems: Vec<String>,
    by_stems: FxHashMap<String, usize>,
    /// For a keyword's stem, the K-Prompt's fill of each phrase that has been absent and holds it.
    keyword_fills: FxHashMap<String, Vec<Fill>>,
    /// The NK-Prompt's first masks for each phrase that has been absent and fits.
    pub other_fills: Vec<Fill>,
    known_words: FxHashSet<String>,
    pub whitening: Whitening,
    /// For each phrase, the documents that have it, and their centre once it has been asked for.
    topics: Vec<(Vec<usize>, OnceLock<Vec<f32>>)>,
}

impl Bank {
    pub fn new(stored: StoredBank, predictor: &Predictor) -> Result<Self> {
        let width = predictor.backbone.architecture.width;
        let mut labels = stored.documents.iter().flat_map(|document| &document.items);
        ensure!(
            stored.offsets.len() == width
                && stored.steps.len() == width
                && !stored.documents.is_empty()
                && stored.levels.len() == (width * stored.documents.len()).div_ceil(2)
                && stored.fingerprints.len() == stored.documents.len()
                && labels.all(|&phrase| (phrase as usize) < stored.phrases.len()),
            MISFIT
        );
        let (mut stems, mut other_fills) = (Vec::new(), Vec::new());
        let mut keyword_fills: FxHashMap<String, Vec<Fill>> = FxHashMap::default();
        let mut known_words = FxHashSet::default();
        for (number, phrase) in stored.phrases.iter().enumerate() {
            let spellings: Vec<String> = words::lower_case(&phrase.text).collect();
            ensure!(
                spellings.len() == phrase.words.len(),
                "the phrase bank has wrong pieces for {:?}",
                phrase.text
            );
            let word_stems: Vec<String> = spellings.iter().map(|word| porter::stem(word)).collect();
            stems.push(word_stems.join(" "));
            known_words.extend(spellings);
            if phrase.absent == 0 {
                continue;
            }
            let pieces = |words: &[Numbers]| {
                words
                    .iter()
                    .flat_map(|word| &word.items)
                    .copied()
                    .collect::<Vec<_>>()
            };
            let fill = |pieces: Vec<Option<u32>>| Fill {
                phrase: number,
                classes: pieces
                    .into_iter()
                    .map(|piece| predictor.vocabulary.class(piece))
                    .collect(),
            };
            for (at, stem) in word_stems.into_iter().enumerate() {
                let around = predictor.template.keyword_fill(
                    &pieces(&phrase.words[..at]),
                    &pieces(&phrase.words[at + 1..]),
                );
                keyword_fills.entry(stem).or_default().push(fill(around));
            }
            let whole = pieces(&phrase.words);
            if whole.len() <= predictor.settings.prompt.other_masks {
                other_fills.push(fill(whole.into_iter().map(Some).collect()));
            }
        }
        let by_stems = stems.iter().cloned().zip(0..).collect();
        let topics = stored.topics().into_iter();
        let topics = topics
            .map(|documents| (documents, OnceLock::new()))
            .collect();
        Ok(Self {
            whitening: Whitening::from_numbers(&stored.whitening, width).context(MISFIT)?,
            topics,
            stored,
            stems,
            by_stems,
            keyword_fills,
            other_fills,
            known_words,
        })
    }

    pub fn find(&self, stems: &str) -> Option<usize> {
        self.by_stems.get(stems).copied()
    }

    pub fn keyword_fills(&self, stem: &str) -> &[Fill] {
        self.keyword_fills.get(stem).map_or(&[], Vec::as_slice)
    }

    /// Whether some phrase has this lower-case word.
    pub fn knows_word(&self, word: &str) -> bool {
        self.known_words.contains(word)
    }

    /// The mean vector of the documents that have a phrase.
    pub fn centre(&self, phrase: usize) -> &[f32] {
        let (documents, centre) = &self.topics[phrase];
        centre.get_or_init(|| self.stored.centre(documents))
    }

    /// The documents' levels, `[documents, dimensions]`.
    pub fn level_matrix(&self) -> Vec<i8> {
        let pairs = self.stored.levels.iter();
        let pairs: Vec<[u8; 2]> = pairs
            .map(|pair| [pair % VECTOR_LEVELS, pair / VECTOR_LEVELS])
            .collect();
        let mut matrix: Vec<i8> = bytemuck::cast_vec(pairs.into_flattened());
        matrix.truncate(self.stored.steps.len() * self.stored.documents.len());
        matrix
    }
}
