//! What the stock backbone makes of each document: its vector, and the output of the frozen
//! layers. Neither changes in training, so both are computed once and kept on disk.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use half::f16;
use half::slice::HalfFloatSliceExt;
use kpindex_models::backbone::Backbone;
use kpindex_models::download::{sha256, write_atomically};
use kpindex_models::network::Ops;
use kpindex_models::network::batch::{self, DocumentBatch, POOLING, Token};
use kpindex_models::network::inference::{Inference, Precision};
use kpindex_models::runtime::{Device, Session};
use kpindex_models::skim::COUNTED_PIECES;
use kpindex_models::weights::{Tensor, normalised};
use memmap2::Mmap;

use crate::Monitor;
use crate::workers::Workers;

/// Documents a file: what an interrupted run computes again, at most.
const CHUNK: usize = 512;

/// Each file holds, in f16, each of its documents' vector and then its states.
pub(crate) struct StockOutputs {
    chunks: Vec<Mmap>,
    /// Each document's numbers within its chunk.
    places: Vec<std::ops::Range<usize>>,
    width: usize,
    /// Outputs whose vectors take the place of these.
    pub anchors: Option<Box<Self>>,
}

/// How the outputs are computed.
pub(crate) struct StockPass<'a> {
    pub backbone: &'a Backbone,
    pub frozen_layers: usize,
    pub precision: Precision,
    pub device: Device,
    pub threads: usize,
}

impl StockPass<'_> {
    /// Computes whatever `folder` lacks. Files are named by all that decides their content.
    pub fn run(
        &self,
        documents: &[&[impl Token]],
        folder: &Path,
        monitor: &mut dyn Monitor,
    ) -> Result<StockOutputs> {
        let width = self.backbone.architecture.width;
        let mut workers = Workers::new(&self.graph(), self.device, self.threads)?;
        let mut stock = StockOutputs {
            chunks: Vec::new(),
            places: Vec::new(),
            width,
            anchors: None,
        };
        monitor.start("running the stock backbone", "documents", documents.len());
        for chunk in documents.chunks(CHUNK) {
            let key = format!(
                "{:?} {} {:?} {chunk:?}",
                self.backbone.checksums, self.frozen_layers, self.precision
            );
            let path = folder.join(sha256(key.as_bytes()));
            if path.exists() {
                monitor.skip(chunk.len());
            } else {
                write_atomically(
                    &path,
                    bytemuck::cast_slice::<_, u8>(&self.compute(&mut workers, chunk)?),
                )?;
                monitor.advance(chunk.len());
            }
            let mut end = 0;
            for pieces in chunk {
                let start = end;
                end += width * (1 + self.stored_tokens(pieces));
                stock.places.push(start..end);
            }
            // SAFETY: these files are written once, under another name, and never changed.
            let map = unsafe { Mmap::map(&File::open(&path)?)? };
            ensure!(
                map.len() == end * size_of::<f16>(),
                "{} is damaged; delete it",
                path.display()
            );
            stock.chunks.push(map);
        }
        Ok(stock)
    }

    /// The vectors of whole passages, which a model that skims them learns to match.
    pub fn whole_vectors(
        &self,
        passages: &[&[u32]],
        folder: &Path,
        monitor: &mut dyn Monitor,
    ) -> Result<StockOutputs> {
        let start = |pieces: &&[u32]| {
            let end = pieces.len() - 1;
            [&pieces[..end.min(COUNTED_PIECES - 1)], &pieces[end..]].concat()
        };
        let starts: Vec<Vec<u32>> = passages.iter().map(start).collect();
        let starts: Vec<&[u32]> = starts.iter().map(Vec::as_slice).collect();
        let vectors_only = Self {
            frozen_layers: 0,
            ..*self
        };
        vectors_only.run(&starts, folder, monitor)
    }

    fn stored_tokens(&self, pieces: &[impl Token]) -> usize {
        if self.frozen_layers == 0 {
            0
        } else {
            pieces.len()
        }
    }

    fn graph(&self) -> Vec<u8> {
        let mut ops = Inference::new(
            &self.backbone.architecture,
            &self.backbone.weights,
            self.precision,
        );
        let layers = ops.encode_documents();
        let pooling = ops.input(POOLING, 3);
        let vector = ops.pool(&layers[layers.len() - 1].0, &pooling);
        ops.output("vector", &vector);
        ops.output("states", &layers[self.frozen_layers.saturating_sub(1)].0);
        ops.graph.into_bytes()
    }

    fn compute(&self, workers: &mut Workers, documents: &[&[impl Token]]) -> Result<Vec<f16>> {
        let lengths: Vec<usize> = documents.iter().map(|pieces| pieces.len()).collect();
        let batches = batch::batches(&lengths, self.precision, self.device.token_budget());
        let results = workers.map(&batches, |session, numbers| {
            self.compute_batch(
                session,
                &numbers
                    .iter()
                    .map(|&number| documents[number])
                    .collect::<Vec<_>>(),
            )
        })?;
        let mut numbered: Vec<_> = batches
            .into_iter()
            .flatten()
            .zip(results.into_iter().flatten())
            .collect();
        numbered.sort_by_key(|(number, _)| *number);
        Ok(numbered
            .into_iter()
            .flat_map(|(_, numbers)| numbers)
            .collect())
    }

    fn compute_batch(
        &self,
        session: &mut Session,
        documents: &[&[impl Token]],
    ) -> Result<Vec<Vec<f16>>> {
        let width = self.backbone.architecture.width;
        let batch = DocumentBatch::new(documents, &self.backbone.weights, self.precision);
        let outputs = session.run(batch.inputs())?;
        let vectors = outputs.floats("vector")?.chunks(width);
        let states = outputs.floats("states")?.chunks(batch.length * width);
        let results =
            documents
                .iter()
                .zip(vectors.zip(states))
                .map(|(pieces, (vector, states))| {
                    let numbers = [
                        &normalised(vector),
                        &states[..self.stored_tokens(pieces) * width],
                    ]
                    .concat();
                    half::vec::HalfFloatVecExt::from_f32_slice(&numbers)
                });
        Ok(results.collect())
    }
}

impl StockOutputs {
    fn numbers(&self, document: usize) -> &[f16] {
        &bytemuck::cast_slice(&self.chunks[document / CHUNK])[self.places[document].clone()]
    }

    /// A document's vector, of length 1.
    pub fn vector(&self, document: usize) -> Vec<f32> {
        let source = self.anchors.as_deref().unwrap_or(self);
        source.numbers(document)[..self.width].to_f32_vec()
    }

    /// The output of the frozen layers, padded to `length` tokens.
    pub fn frozen_states(&self, documents: &[usize], length: usize) -> Tensor {
        let mut states = Tensor::zeros(&[documents.len(), length, self.width]);
        for (padded, &document) in states.data.chunks_mut(length * self.width).zip(documents) {
            let stored = &self.numbers(document)[self.width..];
            stored.convert_to_f32_slice(&mut padded[..stored.len()]);
        }
        states
    }
}
