//! Generates keyphrases with One2Seq: batches documents, and searches their targets side by side.

use std::sync::Arc;

use anyhow::Result;

use super::search::{Beam, Choice, Found};
use super::{Decoder, DecoderGraphs, Encoded, Encoder, One2Seq, Search, Source, phrases};
use crate::expansion::Expansion;
use crate::generator::Request;
use crate::network::inference::Precision;
use crate::runtime::Device;
use crate::words::StemmedText;

/// Documents are padded to a multiple of this. Only those of one padded length share a batch, so
/// batch mates cannot change a result.
const PADDING: usize = 32;

/// A model with its graphs written for one device. Each thread takes a [`Worker`] from it.
pub struct Generator {
    model: Arc<One2Seq>,
    device: Device,
    encoder: Arc<Encoder>,
    decoder: DecoderGraphs,
}

impl Generator {
    /// `precision` is by default the device's fastest.
    pub fn new(model: Arc<One2Seq>, device: Device, precision: Option<Precision>) -> Result<Self> {
        let precision = Precision::for_device(precision, device)?;
        Ok(Self {
            encoder: Arc::new(Encoder::new(&model, device, precision)),
            decoder: DecoderGraphs::new(&model, precision),
            model,
            device,
        })
    }

    /// Loads the graphs for the thread with this number.
    pub fn worker(&self, number: usize) -> Result<Worker> {
        Ok(Worker {
            model: self.model.clone(),
            encoder: self.encoder.clone(),
            decoder: self.decoder.load(self.device.of_worker(number))?,
            hypotheses: match self.device {
                Device::Cpu => 96,
                Device::Cuda(_) => 2048,
            },
        })
    }
}

/// One thread's sessions.
pub struct Worker {
    model: Arc<One2Seq>,
    encoder: Arc<Encoder>,
    decoder: Decoder,
    /// How many a step takes: enough that reading the weights is not most of its cost.
    hypotheses: usize,
}

impl Worker {
    /// What the model makes of each document's first window. That does not depend on the other
    /// documents.
    pub fn generate(&mut self, requests: &[Request], mut search: Search) -> Result<Vec<Expansion>> {
        search.check()?;
        let model = self.model.clone();
        search.max_length = search
            .max_length
            .min(model.steps() - model.markers.start.len());
        let tokenizer = &model.backbone.tokenizer;
        let (mut expansions, mut understood) = (Vec::new(), Vec::new());
        for (number, request) in requests.iter().enumerate() {
            let passage = tokenizer.passage(request.title, request.text, model.settings.window)?;
            expansions.push(Expansion::of_unknown_text(&passage));
            if model.languages.understand(&passage) {
                let stemmed = StemmedText::new(request.title, request.text);
                understood.push((number, Source::new(passage, &stemmed), stemmed));
            }
        }
        let padded =
            |(_, source, _): &(_, Source, _)| source.passage.pieces.len().next_multiple_of(PADDING);
        understood.sort_by_key(padded);
        let alike = understood.chunk_by(|a, b| padded(a) == padded(b));
        let size = self.hypotheses.div_ceil(search.beam);
        for batch in
            alike.flat_map(|alike| alike.chunks(alike.len().div_ceil(alike.len().div_ceil(size))))
        {
            let pieces: Vec<&[u32]> = batch
                .iter()
                .map(|(_, source, _)| &source.passage.pieces[..])
                .collect();
            let encoded = self.encoder.encode(&model, &pieces, true)?;
            let sources: Vec<_> = batch.iter().map(|(_, source, _)| source).collect();
            let found = self.search(&sources, &encoded, padded(&batch[0]), search)?;
            for (((number, source, stemmed), encoded), found) in
                batch.iter().zip(encoded).zip(found)
            {
                let keyphrases =
                    phrases::keyphrases(&found, tokenizer, (&source.passage, stemmed), search)?;
                expansions[*number] =
                    Expansion::new(keyphrases, encoded.vector.clone(), &source.passage);
            }
        }
        Ok(expansions)
    }

    fn search(
        &mut self,
        documents: &[&Source],
        encoded: &[Arc<Encoded>],
        length: usize,
        search: Search,
    ) -> Result<Vec<Vec<Found>>> {
        let model = &*self.model;
        let mut decoding = self.decoder.begin(model, documents, encoded, length)?;
        let mut beams: Vec<Beam> = documents
            .iter()
            .map(|_| Beam::new(&model.markers, search))
            .collect();
        let choosers: Vec<Chooser> = documents
            .iter()
            .map(|source| Chooser::new(model, source))
            .collect();
        // The document in each row of the batch.
        let mut rows: Vec<usize> = (0..documents.len()).collect();
        for step in 0.. {
            let open: Vec<usize> = (0..rows.len())
                .filter(|&row| !beams[rows[row]].is_done())
                .collect();
            if open.is_empty() {
                break;
            }
            // Dropping rows copies the caches, so it waits until several are done.
            if 6 * open.len() <= 5 * rows.len() {
                decoding.keep(&open)?;
                rows = open.into_iter().map(|row| rows[row]).collect();
            }
            let each = if step < model.markers.start.len() {
                1
            } else {
                search.beam
            };
            let tokens: Vec<_> = rows
                .iter()
                .flat_map(|&document| beams[document].tokens().take(each))
                .collect();
            let first_place = decoding.next_place();
            let probabilities: Vec<&[f32]> = decoding.step(&tokens)?.collect();
            for (&document, own) in rows.iter().zip(probabilities.chunks(each)) {
                let beam = &mut beams[document];
                if !beam.is_done() {
                    let count = beam.choices();
                    beam.advance(
                        first_place,
                        own.iter()
                            .map(|row| choosers[document].likeliest(row, count)),
                    );
                }
            }
        }
        Ok(beams.into_iter().map(|beam| beam.found).collect())
    }
}

/// Adds up the ways in which a piece can come: from the head, and from each place in the document.
struct Chooser<'a> {
    model: &'a One2Seq,
    /// Each piece that can be copied, in order, with the classes that give it.
    copies: Vec<(u32, Vec<usize>)>,
}

impl<'a> Chooser<'a> {
    fn new(model: &'a One2Seq, source: &Source) -> Self {
        let mut copies = std::collections::BTreeMap::<u32, Vec<usize>>::new();
        if model.is_prefix_lm() {
            for (&piece, class) in source.passage.pieces.iter().zip(model.classes()..) {
                copies
                    .entry(piece)
                    .or_insert_with(|| Vec::from_iter(model.own_class(piece)))
                    .push(class);
            }
        }
        Self {
            model,
            copies: copies.into_iter().collect(),
        }
    }

    /// The `count` likeliest pieces by one of the decoder's rows, best first.
    fn likeliest(&self, probabilities: &[f32], count: usize) -> Vec<Choice> {
        let tokenizer = &self.model.backbone.tokenizer;
        let banned = [tokenizer.begin, tokenizer.mask, tokenizer.unknown];
        let mut best: Vec<Choice> = Vec::with_capacity(count + 1);
        // Returns what a piece must now exceed.
        let mut offer = |piece: u32, chance: f32| {
            if !banned.contains(&piece) {
                best.insert(
                    best.partition_point(|&(_, better)| better >= chance),
                    (piece, chance),
                );
                best.truncate(count);
            }
            best.get(count - 1).map_or(0.0, |&(_, least)| least)
        };
        let mut least = 0.0;
        for (piece, classes) in &self.copies {
            let chance = classes.iter().map(|&class| probabilities[class]).sum();
            if chance > least {
                least = offer(*piece, chance);
            }
        }
        for (class, &chance) in probabilities[..self.model.classes()].iter().enumerate() {
            if chance > least
                && let Some(piece) = self.model.piece(class)
                && self
                    .copies
                    .binary_search_by_key(&piece, |(piece, _)| *piece)
                    .is_err()
            {
                least = offer(piece, chance);
            }
        }
        best
    }
}
