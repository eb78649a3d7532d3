//! Generates keyphrases: batches documents, runs both passes, and decodes.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashSet;

use crate::decode::{self, Decoding, Reading};
use crate::expansion::Expansion;
use crate::model::Model;
use crate::neighbours::{self, Neighbourhood};
use crate::network::inference::Precision;
use crate::network::{Tag, batch};
use crate::passes::{PassGraphs, Passes};
use crate::prompt::Prompt;
use crate::runtime::{Device, Session};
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
        let passes = PassGraphs::new(&model.predictor, precision);
        let neighbours = neighbours::graph(&model.predictor, &model.bank, precision);
        Ok(Self {
            model,
            device,
            precision,
            passes,
            neighbours,
        })
    }

    /// Loads the graphs for one thread.
    pub fn worker(&self) -> Result<Worker> {
        Ok(Worker {
            model: self.model.clone(),
            token_budget: self.device.token_budget(),
            precision: self.precision,
            passes: self.passes.load(self.device)?,
            neighbours: Session::new(&self.neighbours, self.device)?,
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
        let results = self.read(requests)?.into_iter().map(|reading| {
            if !self.model.languages.understand(&reading.passage) {
                return Ok(Expansion::of_unknown_text(&reading.passage));
            }
            let keyphrases = reading.decode(&self.model, decoding)?;
            Ok(Expansion::new(keyphrases, reading.vector, &reading.passage))
        });
        results.collect()
    }

    /// All that the network says of each document.
    pub fn read(&mut self, requests: &[Request]) -> Result<Vec<Reading>> {
        if requests.is_empty() {
            return Ok(Vec::new());
        }
        let predictor = &self.model.predictor;
        let passage = |request: &Request| {
            predictor.backbone.tokenizer.passage(
                request.title,
                request.text,
                predictor.settings.window,
            )
        };
        let passages: Vec<Passage> = requests.iter().map(passage).collect::<Result<_>>()?;
        let lengths: Vec<usize> = passages
            .iter()
            .map(|passage| passage.pieces.len())
            .collect();
        let mut readings: Vec<Reading> = passages
            .into_iter()
            .zip(requests)
            .map(|(passage, request)| unread(passage, request))
            .collect();
        for batch in batch::batches(&lengths, self.precision, self.token_budget) {
            self.read_batch(&batch, requests, &mut readings)?;
        }
        let vectors: Vec<&[f32]> = readings.iter().map(|reading| &reading.vector[..]).collect();
        let neighbourhoods = neighbours::search(&mut self.neighbours, &self.model.bank, &vectors)?;
        for (reading, neighbourhood) in readings.iter_mut().zip(neighbourhoods) {
            reading.neighbourhood = neighbourhood;
        }
        Ok(readings)
    }

    fn read_batch(
        &mut self,
        batch: &[usize],
        requests: &[Request],
        readings: &mut [Reading],
    ) -> Result<()> {
        let predictor = &self.model.predictor;
        let pieces: Vec<Vec<u32>> = batch
            .iter()
            .map(|&number| readings[number].passage.pieces.clone())
            .collect();
        let documents: Vec<&[u32]> = pieces.iter().map(Vec::as_slice).collect();
        let encoded = self.passes.encode(predictor, &documents)?;
        let mut prompts: Vec<Prompt> = Vec::new();
        for (row, &number) in batch.iter().enumerate() {
            let reading = &mut readings[number];
            let (words, present, keyword) = (
                &reading.passage.words,
                encoded.present(row)?,
                encoded.keyword(row)?,
            );
            reading.vector = normalised(encoded.vector(row)?);
            reading.present = words
                .iter()
                .map(|word| present[word.pieces.start])
                .collect();
            reading.keyword = match requests[number].gold_keyphrases {
                None => words
                    .iter()
                    .map(|word| 1.0 - keyword[word.pieces.start][Tag::Outside as usize])
                    .collect(),
                Some(keyphrases) => gold_keywords(reading, keyphrases),
            };
            reading.prompted = best_keywords(reading);
            let prompt = predictor.template.prompt(
                reading
                    .prompted
                    .iter()
                    .map(|&word| reading.passage.pieces_of(&words[word])),
            );
            reading.prompted.truncate(prompt.keywords);
            prompts.push(prompt);
        }
        let masks = self
            .passes
            .fill(predictor, &encoded, &prompts.iter().collect::<Vec<_>>())?;
        for (&number, masks) in batch.iter().zip(masks) {
            readings[number].masks = masks;
        }
        Ok(())
    }
}

fn unread(passage: Passage, request: &Request) -> Reading {
    Reading {
        passage,
        stemmed: StemmedText::new(request.title, request.text),
        present: Vec::new(),
        keyword: Vec::new(),
        prompted: Vec::new(),
        masks: Vec::new(),
        neighbourhood: Neighbourhood::default(),
        vector: Vec::new(),
    }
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
