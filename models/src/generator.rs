//! Generates keyphrases: batches documents, runs both passes, and decodes.

use std::sync::Arc;
use std::thread;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::decode::{self, Decoding, Reading};
use crate::expansion::Expansion;
use crate::model::Model;
use crate::neighbours::{self, Poll};
use crate::network::inference::Precision;
use crate::network::{Tag, batch};
use crate::passes::{Encoded, PassGraphs, Passes};
use crate::prompt::Prompt;
use crate::runtime::{Device, Session};
use crate::skim::Excerpt;
use crate::tokenizer::Passage;
use crate::weights::normalised;
use crate::words::{self, StemmedText};

/// A document to read.
#[derive(Clone, Copy, Default)]
#[expect(missing_docs)]
pub struct Request<'a> {
    pub title: &'a str,
    pub text: &'a str,
    /// For the paper's upper bound: the keywords are the document's words that these phrases
    /// have, of those that are absent, instead of the tagger's.
    pub gold_keyphrases: Option<&'a [String]>,
}

/// A model with its graphs written for one device. Each thread takes a [`Worker`] from it.
pub struct Generator {
    model: Arc<Model>,
    device: Device,
    precision: Precision,
    passes: PassGraphs,
    neighbours: Vec<u8>,
}

impl Generator {
    /// `precision` is by default the device's fastest.
    pub fn new(model: Arc<Model>, device: Device, precision: Option<Precision>) -> Result<Self> {
        let precision = Precision::for_device(precision, device)?;
        let (passes, neighbours) = rayon::join(
            || PassGraphs::new(&model.predictor, precision),
            || neighbours::graph(&model.predictor, &model.bank, precision),
        );
        Ok(Self {
            model,
            device,
            precision,
            passes,
            neighbours,
        })
    }

    /// Loads the graphs for the thread with this number.
    pub fn worker(&self, number: usize) -> Result<Worker> {
        let device = self.device.of_worker(number);
        // Not on rayon's threads, which may all be waiting for this worker.
        let (passes, neighbours) = thread::scope(|scope| {
            let neighbours = scope.spawn(|| Session::new(&self.neighbours, device));
            (self.passes.load(device), neighbours.join())
        });
        Ok(Worker {
            model: self.model.clone(),
            token_budget: self.device.token_budget(),
            precision: self.precision,
            passes: passes?,
            neighbours: neighbours.expect("loading a graph does not panic")?,
        })
    }
}

/// One thread's sessions.
pub struct Worker {
    model: Arc<Model>,
    token_budget: usize,
    precision: Precision,
    passes: Passes,
    neighbours: Session,
}

impl Worker {
    /// What the model makes of each document's first window. That does not depend on the other
    /// documents.
    pub fn generate(&mut self, requests: &[Request], decoding: Decoding) -> Result<Vec<Expansion>> {
        let results = self.read(requests, decoding)?.into_iter().map(|reading| {
            if !self.model.languages.understand(&reading.passage) {
                return Ok(Expansion::of_unknown_text(&reading.passage));
            }
            let keyphrases = reading.decode(&self.model, decoding)?;
            Ok(Expansion::new(keyphrases, reading.vector, &reading.passage))
        });
        results.collect()
    }

    /// All that the network says of each document that `decoding` could use.
    pub fn read(&mut self, requests: &[Request], decoding: Decoding) -> Result<Vec<Reading>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let (model, predictor) = (&*self.model, &self.model.predictor);
        let passage = |request: &Request| {
            let tokenizer = &predictor.backbone.tokenizer;
            tokenizer.passage(request.title, request.text, predictor.settings.window)
        };
        let passages: Vec<Passage> = requests.iter().map(passage).collect::<Result<_>>()?;
        let excerpts: Vec<Excerpt> = passages.iter().map(|p| predictor.excerpt(p)).collect();
        let mut readings: Vec<Reading> = (passages.into_iter().zip(requests))
            .map(|(passage, request)| unread(passage, request))
            .collect();

        let lengths: Vec<usize> = excerpts.iter().map(|read| read.tokens.len()).collect();
        let mut batches = Vec::new();
        for batch in batch::batches(&lengths, self.precision, self.token_budget) {
            let documents = batch.iter().map(|&number| &excerpts[number].tokens[..]);
            let encoded = self.passes.encode(predictor, documents.collect())?;
            for (row, &number) in batch.iter().enumerate() {
                take_tags(&mut readings[number], &excerpts[number], &encoded, row)?;
            }
            batches.push((batch, encoded));
        }

        let vectors: Vec<&[f32]> = readings.iter().map(|reading| &reading.vector[..]).collect();
        let neighbourhoods = neighbours::search(&mut self.neighbours, &model.bank, &vectors)?;
        for ((reading, found), request) in readings.iter_mut().zip(neighbourhoods).zip(requests) {
            reading.poll = found.poll(&model.bank, &reading.stemmed);
            if let Some(keyphrases) = request.gold_keyphrases {
                reading.keyword = gold_keywords(reading, keyphrases);
            }
        }

        for (batch, encoded) in batches {
            let is_hopeless = |&number: &usize| readings[number].familiarity(model) == 0.0;
            if decoding == Decoding::Ranked && batch.iter().all(is_hopeless) {
                continue;
            }
            let prompts: Vec<Prompt> = (batch.iter())
                .map(|&number| prompt(&mut readings[number], model, decoding))
                .collect();
            let prompts: Vec<&Prompt> = prompts.iter().collect();
            let masks = self.passes.fill(predictor, &encoded, &prompts)?;
            for (number, masks) in batch.into_iter().zip(masks) {
                readings[number].masks = masks;
            }
        }
        Ok(readings)
    }
}

fn unread(passage: Passage, request: &Request) -> Reading {
    Reading {
        passage,
        stemmed: StemmedText::new(request.title, request.text),
        lead_words: 0,
        present: Vec::new(),
        keyword: Vec::new(),
        prompted: Vec::new(),
        masks: Vec::new(),
        poll: Poll::default(),
        vector: Vec::new(),
    }
}

/// A word that was not read takes the tags of the likeliest one with its stem that was.
fn take_tags(
    reading: &mut Reading,
    excerpt: &Excerpt,
    encoded: &Encoded,
    row: usize,
) -> Result<()> {
    const OUTSIDE: usize = Tag::Outside as usize;
    let (present, keyword) = (encoded.present(row)?, encoded.keyword(row)?);
    let words = &reading.passage.words;
    let own: Vec<Option<usize>> = words.iter().map(|word| excerpt.token_of(word)).collect();
    let mut by_stem: FxHashMap<&str, usize> = FxHashMap::default();
    for (word, token) in words.iter().zip(&own) {
        if let Some(token) = *token {
            let best = by_stem.entry(&word.stem).or_insert(token);
            if present[token][OUTSIDE] < present[*best][OUTSIDE] {
                *best = token;
            }
        }
    }
    let tokens = (words.iter().zip(own))
        .map(|(word, own)| own.or_else(|| by_stem.get(word.stem.as_str()).copied()));
    (reading.present, reading.keyword) = tokens
        .map(|token| match token {
            Some(token) => (Some(present[token]), 1.0 - keyword[token][OUTSIDE]),
            None => (None, 0.0),
        })
        .unzip();
    reading.lead_words = excerpt.lead_words;
    reading.vector = normalised(encoded.vector(row)?);
    Ok(())
}

/// Prompts for the likeliest keywords. Where phrases come from the bank, one that no phrase has
/// is passed over.
fn prompt(reading: &mut Reading, model: &Model, decoding: Decoding) -> Prompt {
    let words = &reading.passage.words;
    let mut keywords = best_keywords(reading);
    if decoding != Decoding::Paper {
        keywords.retain(|&word| !model.bank.keyword_fills(&words[word].stem).is_empty());
    }
    let pieces = (keywords.iter()).map(|&word| reading.passage.pieces_of(&words[word]));
    let prompt = model.predictor.template.prompt(pieces);
    keywords.truncate(prompt.keywords);
    reading.prompted = keywords;
    prompt
}

/// The content words that may be keywords, likeliest first, each stem once.
fn best_keywords(reading: &Reading) -> Vec<usize> {
    let words = &reading.passage.words;
    let scored = reading
        .keyword
        .iter()
        .copied()
        .enumerate()
        .filter(|&(word, probability)| words[word].is_content && probability > 0.0);
    let mut seen = FxHashSet::default();
    decode::best(scored, words.len())
        .into_iter()
        .filter(|&word| seen.insert(&words[word].stem))
        .collect()
}

fn gold_keywords(reading: &Reading, keyphrases: &[String]) -> Vec<f32> {
    let absent: Vec<String> = keyphrases
        .iter()
        .map(|phrase| words::stems(phrase))
        .filter(|stems| !reading.stemmed.contains(stems))
        .collect();
    let stems: FxHashSet<&str> = absent.iter().flat_map(|stems| stems.split(' ')).collect();
    reading
        .passage
        .words
        .iter()
        .map(|word| stems.contains(word.stem.as_str()).into())
        .collect()
}
