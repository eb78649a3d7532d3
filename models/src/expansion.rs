//! Expands whole documents: every window of each, by one generator or by several.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use rustc_hash::FxHashSet;

use crate::decode::{Decoding, Keyphrases};
use crate::folder::AnyModel;
use crate::generator::{self, Request};
use crate::network::inference::Precision;
use crate::one2seq::{self, Search};
use crate::phrase::ScoredPhrase;
use crate::runtime::{Device, Shrinking};
use crate::tokenizer::Passage;
use crate::weights::normalised;
use crate::windows::windows;
use crate::words::{self, StemmedText};

/// The most phrases of each kind in a merged result.
const MAX_MERGED: usize = 20;
/// What a later window's phrase is worth beside one from the start, which says more of the whole.
const LATER_WINDOW: f32 = 0.7;

/// What a model makes of a document, or of a window of one.
#[derive(Clone, Debug, Default)]
pub struct Expansion {
    /// Its keyphrases.
    pub keyphrases: Keyphrases,
    /// Its vector, of length 1; or nothing, for text that the model does not understand.
    pub vector: Vec<f32>,
    /// How many words of the text the model read.
    words_read: usize,
}

impl Expansion {
    pub(crate) fn new(keyphrases: Keyphrases, vector: Vec<f32>, passage: &Passage) -> Self {
        Self {
            keyphrases,
            vector,
            words_read: passage.words.len() - passage.title_words,
        }
    }

    pub(crate) fn of_unknown_text(passage: &Passage) -> Self {
        Self::new(Keyphrases::default(), Vec::new(), passage)
    }

    /// Whether some of the document's `text` lies outside the model's windows.
    pub fn is_cut(&self, text: &str) -> bool {
        words::spans(text).nth(self.words_read).is_some()
    }
}

impl Keyphrases {
    /// Present and absent phrases together, best first.
    pub fn ranked(&self) -> Vec<&ScoredPhrase> {
        let mut all: Vec<_> = self.present.iter().chain(&self.absent).collect();
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all
    }

    /// The best `most` of each kind. Of phrases with the same stems, the best stands for all.
    pub(crate) fn select(
        mut phrases: Vec<ScoredPhrase>,
        document: &StemmedText,
        most: usize,
    ) -> Self {
        phrases.sort_by(|a, b| {
            b.score
                .total_cmp(&a.score)
                .then_with(|| a.phrase.cmp(&b.phrase))
        });
        let (mut selected, mut seen) = (Self::default(), FxHashSet::default());
        for ScoredPhrase { phrase, score } in phrases {
            let stems = words::stems(&phrase);
            let kind = match document.contains(&stems) {
                true => &mut selected.present,
                false => &mut selected.absent,
            };
            if kind.len() < most && seen.insert(stems) {
                let score = (score * 1e4).round() / 1e4;
                kind.push(ScoredPhrase { phrase, score });
            }
        }
        selected
    }
}

/// How generators are run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// By default, the device's fastest.
    pub precision: Option<Precision>,
    /// For mask-predict.
    pub decoding: Decoding,
    /// For One2Seq.
    pub search: Search,
}

enum AnyGenerator {
    MaskPredict(generator::Generator),
    One2Seq(one2seq::Generator),
}

enum AnyWorker {
    MaskPredict(generator::Worker),
    One2Seq(one2seq::Worker),
}

/// Models with their graphs written for one device. Each thread takes a [`Worker`] from it.
pub struct Generators {
    generators: Vec<AnyGenerator>,
    device: Device,
    settings: Settings,
    workers_made: AtomicUsize,
}

impl Generators {
    /// The phrases of all `models` are merged, and the vector is that of the first.
    pub fn new(models: Vec<AnyModel>, device: Device, settings: Settings) -> Result<Self> {
        let precision = settings.precision;
        let generators = models.into_iter().map(|model| match model {
            AnyModel::MaskPredict(model) => {
                generator::Generator::new(Arc::from(model), device, precision)
                    .map(AnyGenerator::MaskPredict)
            }
            AnyModel::One2Seq(model) => {
                one2seq::Generator::new(Arc::from(model), device, precision)
                    .map(AnyGenerator::One2Seq)
            }
        });
        Ok(Self {
            generators: generators.collect::<Result<_>>()?,
            device,
            settings,
            workers_made: AtomicUsize::new(0),
        })
    }

    /// The device that they run on.
    pub fn device(&self) -> Device {
        self.device
    }

    /// Loads the graphs for one thread.
    pub fn worker(&self) -> Result<Worker> {
        let number = self.workers_made.fetch_add(1, Ordering::Relaxed);
        let workers = self.generators.iter().map(|generator| match generator {
            AnyGenerator::MaskPredict(generator) => {
                generator.worker(number).map(AnyWorker::MaskPredict)
            }
            AnyGenerator::One2Seq(generator) => generator.worker(number).map(AnyWorker::One2Seq),
        });
        Ok(Worker {
            workers: workers.collect::<Result<_>>()?,
            settings: self.settings,
            batches: Shrinking::default(),
        })
    }
}

/// One thread's sessions.
pub struct Worker {
    workers: Vec<AnyWorker>,
    batches: Shrinking,
    settings: Settings,
}

impl Worker {
    /// Each document's expansion, which does not depend on the other documents.
    pub fn expand(&mut self, documents: &[Request]) -> Result<Vec<Expansion>> {
        let windows: Vec<Vec<Request>> = documents.iter().map(windows).collect();
        let requests = windows.concat();
        let mut by_generator = Vec::new();
        for worker in &mut self.workers {
            let found = self.batches.run(&requests, |requests| match worker {
                AnyWorker::MaskPredict(worker) => worker.generate(requests, self.settings.decoding),
                AnyWorker::One2Seq(worker) => worker.generate(requests, self.settings.search),
            });
            by_generator.push(found?.into_iter());
        }
        let merged = documents.iter().zip(&windows).map(|(document, windows)| {
            let parts = by_generator
                .iter_mut()
                .map(|found| found.take(windows.len()).collect());
            merge(document, parts.collect())
        });
        Ok(merged.collect())
    }
}

/// Takes each generator's expansion of each window.
fn merge(document: &Request, mut parts: Vec<Vec<Expansion>>) -> Expansion {
    if let [only] = &mut parts[..]
        && let [only] = &mut only[..]
    {
        return std::mem::take(only);
    }
    let phrases = parts.iter().flat_map(|windows| windows.iter().enumerate());
    let phrases = phrases.flat_map(|(window, part)| {
        let factor = if window == 0 { 1.0 } else { LATER_WINDOW };
        part.keyphrases
            .ranked()
            .into_iter()
            .map(move |scored| ScoredPhrase {
                phrase: scored.phrase.clone(),
                score: factor * scored.score,
            })
    });
    let stemmed = StemmedText::new(document.title, document.text);
    let vectors = parts[0].iter().map(|part| part.vector.clone());
    let sum = vectors
        .filter(|vector| !vector.is_empty())
        .reduce(|sum, vector| sum.iter().zip(vector).map(|(a, b)| a + b).collect());
    Expansion {
        keyphrases: Keyphrases::select(phrases.collect(), &stemmed, MAX_MERGED),
        vector: normalised(&sum.unwrap_or_default()),
        words_read: parts[0].iter().map(|part| part.words_read).sum(),
    }
}
