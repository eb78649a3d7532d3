//! Runs the decoder a step at a time, with caches of keys and values that stay on the device.
//!
//! A document has one cache for all its hypotheses. It holds the document once, and then every
//! token that any hypothesis has had; a bias shows each hypothesis its own. Nothing is reordered
//! or copied when hypotheses branch or die.

use std::sync::Arc;

use anyhow::Result;

use super::{Context, Encoded, One2Seq, Source, TargetBatch, Token};
use crate::network::Memory;
use crate::network::graph::Attribute::Int;
use crate::network::graph::{Element, Graph, Value};
use crate::network::inference::{Inference, Precision};
use crate::runtime::{Device, Input, Outputs, Session};

const PROBABILITIES: &str = "probabilities";
const KEPT: &str = "kept";
const COPY_KEYS: &str = "copy_keys";
const EARLIER: &str = "earlier";
const SOURCE: &str = "source";
/// A graph's output cannot have the name of an input, so a cache goes in under this prefix.
const INPUT: &str = "old.";

fn memory_names(group: &str, layer: usize) -> [String; 2] {
    ["keys", "values"].map(|part| format!("{group}.{part}.{layer}"))
}

fn named(group: &str, memories: Vec<Memory>) -> impl Iterator<Item = (String, Value)> {
    memories
        .into_iter()
        .enumerate()
        .flat_map(move |(layer, memory)| {
            memory_names(group, layer)
                .into_iter()
                .zip([memory.keys, memory.values])
        })
}

/// The decoder's three graphs.
pub struct DecoderGraphs {
    /// From the documents' states to the caches.
    begin: Vec<u8>,
    step: Vec<u8>,
    /// Drops documents from the caches.
    keep: Vec<u8>,
}

impl DecoderGraphs {
    /// Writes the graphs.
    pub fn new(model: &One2Seq, precision: Precision) -> Self {
        let (backbone, element) = (&model.backbone, precision.element());
        let new_graph = || Inference::new(&backbone.architecture, &backbone.weights, precision);
        let cached =
            |graph: &mut Graph, name: &str| graph.input(&format!("{INPUT}{name}"), element, 3);

        let mut begin = new_graph();
        let states: Vec<Value> = Encoded::input_names(model)
            .map(|name| begin.input(&name, 3))
            .collect();
        let mut first = model.context(&mut begin, &states);
        let [zero, axis] = [0, 1].map(|number| begin.graph.integers(&[number]));
        let no_tokens = begin.graph.op("Slice", &[&states[0], &zero, &zero, &axis]);
        let empty = Memory {
            keys: no_tokens.clone(),
            values: no_tokens,
        };
        first.earlier.resize(model.decoder_layers(), empty);

        let mut step = new_graph();
        let mut memories = |group: &str, layers: usize| {
            let memories = (0..layers).map(|layer| {
                let [keys, values] =
                    memory_names(group, layer).map(|name| cached(&mut step.graph, &name));
                Memory { keys, values }
            });
            memories.collect()
        };
        let context = Context {
            earlier: memories(EARLIER, first.earlier.len()),
            source: memories(SOURCE, first.source.len()),
            copy_keys: first
                .copy_keys
                .as_ref()
                .map(|_| cached(&mut step.graph, COPY_KEYS)),
        };
        let target = TargetBatch::declare(model, |name, rank| step.input(name, rank));
        let (logits, grown) = model.continuations(&mut step, &context, &target);
        let logits = step.graph.cast(&logits, Element::F32);
        let probabilities = step.graph.op("Softmax", &[&logits]);
        step.output(PROBABILITIES, &probabilities);
        for (name, value) in named(EARLIER, grown) {
            step.graph.output(&name, &value, element);
        }

        let mut keep = Graph::default();
        let kept = keep.input(KEPT, Element::I64, 1);
        let caches = named(EARLIER, first.earlier)
            .chain(named(SOURCE, first.source))
            .chain(first.copy_keys.map(|keys| (COPY_KEYS.to_owned(), keys)));
        for (name, value) in caches {
            begin.graph.output(&name, &value, element);
            let all = cached(&mut keep, &name);
            let rows = keep.op_with("Gather", &[&all, &kept], &[Int("axis", 0)]);
            keep.output(&name, &rows, element);
        }
        Self {
            begin: begin.graph.into_bytes(),
            step: step.graph.into_bytes(),
            keep: keep.into_bytes(),
        }
    }

    /// Loads them for one worker.
    pub fn load(&self, device: Device) -> Result<Decoder> {
        Ok(Decoder {
            begin: Session::new(&self.begin, device)?,
            step: Session::new(&self.step, device)?,
            keep: Session::new(&self.keep, device)?,
        })
    }
}

/// One worker's sessions.
pub struct Decoder {
    begin: Session,
    step: Session,
    keep: Session,
}

/// A batch of documents that is being decoded.
pub struct Decoding<'a> {
    decoder: &'a mut Decoder,
    model: &'a One2Seq,
    sources: Vec<&'a Source>,
    length: usize,
    caches: Outputs,
    /// How many tokens each document has had.
    tokens: usize,
}

impl Decoder {
    /// Starts on documents, padding them to `length` pieces.
    pub fn begin<'a>(
        &'a mut self,
        model: &'a One2Seq,
        sources: &[&'a Source],
        encoded: &[Arc<Encoded>],
        length: usize,
    ) -> Result<Decoding<'a>> {
        let states = Encoded::batch(model, encoded, length);
        let inputs = states
            .iter()
            .map(|(name, tensor)| (name.as_str(), Input::Tensor(tensor)));
        Ok(Decoding {
            caches: self.begin.run_on_device(inputs.collect(), &[])?,
            decoder: self,
            model,
            sources: sources.to_vec(),
            length,
            tokens: 0,
        })
    }
}

impl Decoding<'_> {
    /// The place that each document's next token takes.
    pub fn next_place(&self) -> usize {
        self.tokens
    }

    /// Takes as many `tokens` of each document. Returns a row for each: the probability of each
    /// class of the head, and then, in a prefix LM, of copying each piece.
    pub fn step(&mut self, tokens: &[Token]) -> Result<std::slice::Chunks<'_, f32>> {
        let batch = TargetBatch::new(self.model, &self.sources, self.length, tokens, self.tokens);
        let embeddings = batch.lookups.sum(&self.model.backbone.weights);
        let tensors = batch
            .tensors
            .iter()
            .map(|(name, tensor)| (*name, Input::Tensor(tensor)));
        let inputs = tensors.chain([(TargetBatch::EMBEDDINGS, Input::Tensor(&embeddings))]);
        run(&mut self.decoder.step, &mut self.caches, inputs.collect())?;
        self.tokens += tokens.len() / self.sources.len();
        let probabilities = self.caches.floats(PROBABILITIES)?;
        Ok(probabilities.chunks(probabilities.len() / tokens.len()))
    }

    /// Goes on with the documents at these `rows` alone.
    pub fn keep(&mut self, rows: &[usize]) -> Result<()> {
        self.sources = rows.iter().map(|&row| self.sources[row]).collect();
        let rows: Vec<i64> = rows.iter().map(|&row| row as i64).collect();
        run(
            &mut self.decoder.keep,
            &mut self.caches,
            vec![(KEPT, Input::Indices(&rows))],
        )
    }
}

/// Runs a graph that reads the caches, and replaces those that it gives anew.
fn run(session: &mut Session, caches: &mut Outputs, others: Vec<(&str, Input)>) -> Result<()> {
    let (names, values): (Vec<String>, Vec<Input>) = caches
        .as_inputs()
        .into_iter()
        .map(|(name, value)| (format!("{INPUT}{name}"), value))
        .unzip();
    let inputs = names.iter().map(String::as_str).zip(values).chain(others);
    let outputs = session.run_on_device(inputs.collect(), &[PROBABILITIES])?;
    caches.update(outputs);
    Ok(())
}
