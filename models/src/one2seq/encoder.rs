//! One2Seq's pass over the document.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use half::f16;
use half::slice::HalfFloatSliceExt;
use half::vec::HalfFloatVecExt;

use super::{One2Seq, memo};
use crate::network::Ops;
use crate::network::batch::{self, DocumentBatch, POOLING};
use crate::network::inference::{Inference, Precision};
use crate::runtime::{Device, Session};
use crate::weights::{Tensor, normalised};

/// The name under which graphs give and take the document's states at one depth.
fn states_name(depth: usize) -> String {
    format!("states.{depth}")
}

/// What the encoder makes of a document.
#[derive(Clone, Default)]
pub struct Encoded {
    /// The mean of the top layer's states, at length 1.
    pub vector: Vec<f32>,
    /// For each of the model's [`depths`](One2Seq::depths), in half the room, as training keeps many.
    states: Vec<Vec<f16>>,
}

impl Encoded {
    /// The memory that it takes.
    pub(super) fn bytes(&self) -> usize {
        self.states
            .iter()
            .map(|states| size_of_val(&states[..]))
            .sum()
    }

    /// The names of the inputs that [`Self::batch`] feeds.
    pub fn input_names(model: &One2Seq) -> impl Iterator<Item = String> {
        model.depths().map(states_name)
    }

    /// The documents' states at each depth, padded to `length` pieces.
    pub fn batch(model: &One2Seq, documents: &[Arc<Self>], length: usize) -> Vec<(String, Tensor)> {
        let width = model.backbone.architecture.width;
        let tensors = Self::input_names(model).enumerate().map(|(number, name)| {
            let mut states = Tensor::zeros(&[documents.len(), length, width]);
            for (padded, document) in states.data.chunks_mut(length * width).zip(documents) {
                let own = &document.states[number];
                own.convert_to_f32_slice(&mut padded[..own.len()]);
            }
            (name, states)
        });
        tensors.collect()
    }
}

/// The encoder's graph, with a session for each thread that uses it at once.
pub struct Encoder {
    onnx: Vec<u8>,
    device: Device,
    precision: Precision,
    idle: Mutex<Vec<Session>>,
    sessions: AtomicUsize,
    /// All that decides its results, if its weights are the stock backbone's.
    identity: Option<Arc<str>>,
}

impl Encoder {
    /// Writes the graph.
    pub fn new(model: &One2Seq, device: Device, precision: Precision) -> Self {
        let backbone = &model.backbone;
        let mut ops = Inference::new(&backbone.architecture, &backbone.weights, precision);
        let states = ops.states_of_documents().0;
        for depth in model.depths() {
            ops.output(&states_name(depth), &states[depth]);
        }
        let pooling = ops.input(POOLING, 3);
        let vector = ops.pool(&states[states.len() - 1], &pooling);
        ops.output("vector", &vector);
        Self {
            onnx: ops.graph.into_bytes(),
            device,
            precision,
            idle: Mutex::default(),
            sessions: AtomicUsize::new(0),
            identity: model.is_prefix_lm().then(|| {
                format!(
                    "{:?} {:?} {device:?} {precision:?}",
                    backbone.checksums,
                    model.depths()
                )
                .into()
            }),
        }
    }

    /// Encodes documents, given by their pieces. A result does not depend on the others. Those
    /// that `may_come_again` are remembered, as far as [`memo::remember_documents`] allows.
    pub fn encode(
        &self,
        model: &One2Seq,
        documents: &[&[u32]],
        may_come_again: bool,
    ) -> Result<Vec<Arc<Encoded>>> {
        let recall = |pieces: &&[u32]| memo::recall(self.identity.as_ref()?, pieces);
        let known: Vec<_> = documents.iter().map(recall).collect();
        let unknown = documents
            .iter()
            .zip(&known)
            .filter(|(_, known)| known.is_none());
        let unknown: Vec<&[u32]> = unknown.map(|(pieces, _)| *pieces).collect();
        let mut new =
            self.run(model, &unknown)?
                .into_iter()
                .zip(unknown)
                .map(|(encoded, pieces)| {
                    let encoded = Arc::new(encoded);
                    if let Some(identity) = self.identity.as_ref().filter(|_| may_come_again) {
                        memo::offer(identity, pieces, &encoded);
                    }
                    encoded
                });
        Ok(known
            .into_iter()
            .filter_map(|known| known.or_else(|| new.next()))
            .collect())
    }

    fn run(&self, model: &One2Seq, documents: &[&[u32]]) -> Result<Vec<Encoded>> {
        let idle = || self.idle.lock().expect("no thread panics with the lock");
        let session = idle().pop();
        let another = || {
            let number = self.sessions.fetch_add(1, Ordering::Relaxed);
            Session::new(&self.onnx, self.device.of_worker(number))
        };
        let mut session = session.map_or_else(another, Ok)?;
        let width = model.backbone.architecture.width;
        let lengths: Vec<usize> = documents.iter().map(|pieces| pieces.len()).collect();
        let mut encoded = vec![Encoded::default(); documents.len()];
        for numbers in batch::batches(&lengths, self.precision, self.device.token_budget()) {
            let pieces: Vec<&[u32]> = numbers.iter().map(|&number| documents[number]).collect();
            let batch = DocumentBatch::new(&pieces, &model.backbone.weights, self.precision);
            let outputs = session.run(batch.inputs())?;
            for (row, number) in numbers.into_iter().enumerate() {
                encoded[number].vector =
                    normalised(&outputs.floats("vector")?[row * width..][..width]);
                for name in Encoded::input_names(model) {
                    let states = &outputs.floats(&name)?[row * batch.length * width..];
                    encoded[number]
                        .states
                        .push(Vec::from_f32_slice(&states[..lengths[number] * width]));
                }
            }
        }
        idle().push(session);
        Ok(encoded)
    }
}
