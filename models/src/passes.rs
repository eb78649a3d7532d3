//! The two passes of inference. In a prefix LM the document never attends to the prompt, so the
//! first pass keeps its keys and values, and the second runs on the prompt's tokens alone.

use anyhow::Result;

use crate::network::batch::{
    self, BIAS, DocumentBatch, EMBEDDINGS, Lookups, MASKS, POOLING, Placed,
};
use crate::network::graph::Element;
use crate::network::inference::{Inference, Precision};
use crate::network::{self, EMBEDDING_NORM, Memory, Ops, TAGS};
use crate::predictor::Predictor;
use crate::prompt::Prompt;
use crate::runtime::{Device, Input, Outputs, Session};

/// The probability of each [`Tag`](network::Tag).
pub type TagProbabilities = [f32; TAGS];

const PRESENT: &str = "present";
const KEYWORD: &str = "keyword";
const VECTOR: &str = "vector";
const CLASSES: &str = "classes";

fn memory_names(layer: usize) -> [String; 2] {
    [format!("keys.{layer}"), format!("values.{layer}")]
}

/// The graphs of both passes.
pub struct PassGraphs {
    documents: Vec<u8>,
    prompts: Vec<u8>,
    precision: Precision,
}

impl PassGraphs {
    /// Writes the graphs.
    pub fn new(predictor: &Predictor, precision: Precision) -> Self {
        Self {
            documents: document_graph(predictor, precision),
            prompts: prompt_graph(predictor, precision),
            precision,
        }
    }

    /// Loads them for one worker.
    pub fn load(&self, device: Device) -> Result<Passes> {
        let (documents, prompts) = (
            Session::new(&self.documents, device)?,
            Session::new(&self.prompts, device)?,
        );
        Ok(Passes {
            documents,
            prompts,
            precision: self.precision,
        })
    }
}

fn document_graph(predictor: &Predictor, precision: Precision) -> Vec<u8> {
    let mut ops = Inference::new(
        &predictor.backbone.architecture,
        &predictor.backbone.weights,
        precision,
    );
    let layers = ops.encode_documents();
    for layer in predictor.prompt_layers() {
        let ([keys, values], memory) = (memory_names(layer), &layers[layer].1);
        ops.graph.output(&keys, &memory.keys, precision.element());
        ops.graph
            .output(&values, &memory.values, precision.element());
    }
    let pooling = ops.input(POOLING, 3);
    let heads = network::document_heads(&mut ops, &layers[layers.len() - 1].0, &pooling);
    for (name, logits) in [(PRESENT, &heads.present), (KEYWORD, &heads.keyword)] {
        let probabilities = ops.graph.op("Softmax", &[logits]);
        ops.output(name, &probabilities);
    }
    ops.output(VECTOR, &heads.vector);
    ops.graph.into_bytes()
}

fn prompt_graph(predictor: &Predictor, precision: Precision) -> Vec<u8> {
    let mut ops = Inference::new(
        &predictor.backbone.architecture,
        &predictor.backbone.weights,
        precision,
    );
    let (embeddings, bias) = (ops.input(EMBEDDINGS, 3), ops.input(BIAS, 4));
    let mut states = ops.norm(&embeddings, EMBEDDING_NORM);
    for layer in predictor.prompt_layers() {
        let [keys, values] =
            memory_names(layer).map(|name| ops.graph.input(&name, precision.element(), 3));
        states = network::layer(
            &mut ops,
            layer,
            &states,
            Some(&Memory { keys, values }),
            Some(&bias),
        )
        .0;
    }
    let masks = ops.graph.input(MASKS, Element::I64, 1);
    let logits = network::mask_head(&mut ops, &states, &masks);
    let log_probabilities = ops.graph.op("LogSoftmax", &[&logits]);
    ops.output(CLASSES, &log_probabilities);
    ops.graph.into_bytes()
}

/// One worker's sessions.
pub struct Passes {
    documents: Session,
    prompts: Session,
    precision: Precision,
}

/// The result of the first pass over a batch.
pub struct Encoded<'a> {
    documents: Vec<&'a [Placed]>,
    length: usize,
    outputs: Outputs,
}

impl Passes {
    /// Reads one of the batches that [`batch::batches`] forms.
    pub fn encode<'a>(
        &mut self,
        predictor: &Predictor,
        documents: Vec<&'a [Placed]>,
    ) -> Result<Encoded<'a>> {
        let batch = DocumentBatch::new(&documents, &predictor.backbone.weights, self.precision);
        Ok(Encoded {
            documents,
            length: batch.length,
            outputs: (self.documents).run_on_device(batch.inputs(), &[PRESENT, KEYWORD, VECTOR])?,
        })
    }

    /// For each document's prompt, the log probability of each class at each mask.
    pub fn fill(
        &mut self,
        predictor: &Predictor,
        encoded: &Encoded,
        prompts: &[&Prompt],
    ) -> Result<Vec<Vec<f32>>> {
        // Always the full capacity: the longest prompt's length would depend on the batch.
        let length = self.precision.padded_length(predictor.template.capacity());
        let embeddings = Lookups::prompts(prompts, length).sum(&predictor.backbone.weights);
        let bias = batch::attention_bias(
            &encoded.documents,
            encoded.length,
            length,
            encoded.length..encoded.length + length,
        );
        let masks = batch::mask_indices(prompts, 0, length);
        let memory: Vec<String> = predictor.prompt_layers().flat_map(memory_names).collect();
        let mut inputs = vec![
            (EMBEDDINGS, Input::Tensor(&embeddings)),
            (BIAS, Input::Tensor(&bias)),
            (MASKS, Input::Indices(&masks)),
        ];
        for name in &memory {
            inputs.push((name, Input::Output(encoded.outputs.value(name)?)));
        }
        let outputs = self.prompts.run_on_device(inputs, &[CLASSES])?;
        let mut rows = outputs.floats(CLASSES)?.chunks(predictor.vocabulary.size());
        Ok(prompts
            .iter()
            .map(|prompt| {
                rows.by_ref()
                    .take(prompt.masks.len())
                    .collect::<Vec<_>>()
                    .concat()
            })
            .collect())
    }
}

impl Encoded<'_> {
    fn part(&self, name: &str, document: usize) -> Result<&[f32]> {
        let all = self.outputs.floats(name)?;
        let size = all.len() / self.documents.len();
        Ok(&all[document * size..][..size])
    }

    /// The present-keyphrase tagger's verdict on each piece.
    pub fn present(&self, document: usize) -> Result<&[TagProbabilities]> {
        Ok(self.part(PRESENT, document)?.as_chunks().0)
    }

    /// The keyword tagger's verdict on each piece.
    pub fn keyword(&self, document: usize) -> Result<&[TagProbabilities]> {
        Ok(self.part(KEYWORD, document)?.as_chunks().0)
    }

    /// The mean of the top layer's states.
    pub fn vector(&self, document: usize) -> Result<&[f32]> {
        self.part(VECTOR, document)
    }
}
