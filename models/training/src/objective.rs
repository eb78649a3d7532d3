//! Mask-predict's training graph: document and prompt in one sequence as in the paper, the losses, and
//! their gradients.

use anyhow::Result;
use kpindex_models::network::batch::{self, BIAS, EMBEDDINGS, Lookups, MASKS, POOLING};
use kpindex_models::network::graph::{Element, Graph, Value};
use kpindex_models::network::{self, EMBEDDING_NORM, Ops, TAGS, Tag};
use kpindex_models::predictor::Predictor;
use kpindex_models::prompt::Prompt;
use kpindex_models::runtime::{Input, Session};
use kpindex_models::weights::Tensor;

use crate::autodiff::{Differentiable, row_dots};
use crate::example::{Example, Sample};
use crate::gradient::{Evaluation, Feed, GradientGraph, Loss};
use crate::recipe::Training;
use crate::schedule::MicroBatch;
use crate::stock::StockOutputs;

/// The paper's three tasks, then the pull towards the stock vector.
pub(crate) const TASKS: [&str; 4] = ["present", "keyword", "mask", "anchor"];

/// A number for each of [`TASKS`].
pub(crate) type PerTask = [f32; TASKS.len()];

const PROMPT_EMBEDDINGS: &str = "prompt_embeddings";

/// The graph, and what it must be fed beside the samples.
pub(crate) struct Objective {
    pub graph: GradientGraph,
    training: Training,
}

/// A sample with its example, and that example's number.
pub(crate) type Drawn<'a> = (usize, &'a Example, Sample);

/// How many terms each loss sums.
pub(crate) fn counts(samples: &[Drawn]) -> PerTask {
    let words: usize = samples
        .iter()
        .map(|(_, example, _)| example.tags.len())
        .sum();
    let masks: usize = samples.iter().map(|(_, _, sample)| sample.fill.len()).sum();
    [words, words, masks, samples.len()].map(|count| count as f32)
}

impl Objective {
    pub fn new(predictor: &Predictor, training: &Training) -> Self {
        let (backbone, frozen_layers) = (&predictor.backbone, predictor.settings.frozen_layers);
        let mut ops = Differentiable::new(
            &backbone.architecture,
            &backbone.weights,
            training.dropout > 0.0,
        );
        let [documents, prompts, pooling] = [EMBEDDINGS, PROMPT_EMBEDDINGS, POOLING]
            .map(|name| ops.graph.input(name, Element::F32, 3));
        let bias = ops.graph.input(BIAS, Element::F32, 4);
        let masks = ops.graph.input(MASKS, Element::I64, 1);

        // With frozen layers, the documents arrive as those layers' output.
        let document_states = if frozen_layers == 0 {
            ops.norm(&documents, EMBEDDING_NORM)
        } else {
            documents.clone()
        };
        let prompt_states = ops.norm(&prompts, EMBEDDING_NORM);
        let mut states = ops.append(&document_states, &prompt_states);
        for layer in frozen_layers..backbone.architecture.layers {
            states = network::layer(&mut ops, layer, &states, None, Some(&bias)).0;
        }
        let heads = network::document_heads(&mut ops, &states, &pooling);
        let results = [
            heads.present,
            heads.keyword,
            network::mask_head(&mut ops, &states, &masks),
            heads.vector,
        ];

        let losses = [cross_entropy, cross_entropy, cross_entropy, cosine_distance];
        let losses: Vec<_> = (TASKS.iter().zip(results).zip(losses))
            .map(|((task, result), loss)| {
                let graph = &mut ops.graph;
                let target = graph.input(&format!("target.{task}"), Element::F32, 3);
                let (terms, gradient) = loss(graph, &result, &target);
                graph.output(task, &result, Element::F32);
                Loss {
                    task,
                    result,
                    terms,
                    gradient,
                }
            })
            .collect();
        let mut embeddings = vec![(PROMPT_EMBEDDINGS, prompts)];
        embeddings.extend((frozen_layers == 0).then_some((EMBEDDINGS, documents)));
        Self {
            graph: GradientGraph::new(ops, losses, &embeddings, |name| {
                predictor.settings.trains(name)
            }),
            training: training.clone(),
        }
    }

    /// Computes the losses, and the gradient of their sum under `factors`.
    pub fn evaluate(
        &self,
        session: &mut Session,
        predictor: &Predictor,
        stock: &StockOutputs,
        micro_batch: &MicroBatch<Drawn>,
        factors: &[f32],
    ) -> Result<Evaluation> {
        let weights = &predictor.backbone.weights;
        let samples = &micro_batch.samples;
        let documents: Vec<&[_]> = samples
            .iter()
            .map(|(_, example, _)| &example.tokens[..])
            .collect();
        let prompts: Vec<&Prompt> = samples
            .iter()
            .map(|(_, _, sample)| &sample.prompt)
            .collect();
        let document_length = documents
            .iter()
            .map(|pieces| pieces.len())
            .max()
            .unwrap_or(0);
        let prompt_length = prompts
            .iter()
            .map(|prompt| prompt.pieces.len())
            .max()
            .unwrap_or(0);
        let length = document_length + prompt_length;
        let states_shape = [samples.len(), length, predictor.backbone.architecture.width];

        let mut lookups = vec![(PROMPT_EMBEDDINGS, Lookups::prompts(&prompts, prompt_length))];
        let mut tensors = vec![
            (
                BIAS.to_owned(),
                batch::attention_bias(&documents, document_length, prompt_length, 0..length),
            ),
            (POOLING.to_owned(), batch::pooling(&documents, length)),
        ];
        if predictor.settings.frozen_layers == 0 {
            lookups.push((EMBEDDINGS, Lookups::documents(&documents, document_length)));
        } else {
            let numbers: Vec<usize> = samples.iter().map(|(number, ..)| *number).collect();
            tensors.push((
                EMBEDDINGS.to_owned(),
                stock.frozen_states(&numbers, document_length),
            ));
        }
        let targets = self.targets(predictor, stock, micro_batch, length);
        tensors.extend(
            TASKS
                .map(|task| format!("target.{task}"))
                .into_iter()
                .zip(targets),
        );
        let shapes = std::iter::repeat(states_shape);
        tensors.extend(self.graph.dropout_masks(
            shapes,
            self.training.dropout,
            micro_batch.rng.clone(),
        ));
        let masks = batch::mask_indices(&prompts, document_length, length);
        let feed = Feed {
            lookups,
            tensors,
            others: vec![(MASKS, Input::Indices(&masks))],
        };
        self.graph.run(session, weights, feed, factors)
    }

    /// For the classifiers, each row holds its class weight at its class; rows of zeros count
    /// for nothing.
    fn targets(
        &self,
        predictor: &Predictor,
        stock: &StockOutputs,
        micro_batch: &MicroBatch<Drawn>,
        length: usize,
    ) -> [Tensor; 4] {
        let samples = &micro_batch.samples;
        let mut present = Tensor::zeros(&[samples.len(), length, TAGS]);
        let mut keyword = present.clone();
        let mut anchor = Tensor::zeros(&[samples.len(), 1, predictor.backbone.architecture.width]);
        for (sequence, (number, example, _)) in samples.iter().enumerate() {
            for word in &example.tags {
                let set = |target: &mut Tensor, tag: Tag, weight: f32| {
                    let at = (sequence * length + word.token) * TAGS + tag as usize;
                    target.data[at] = if tag == Tag::Outside { 1.0 } else { weight };
                };
                set(
                    &mut present,
                    word.present,
                    self.training.present_class_weight,
                );
                set(
                    &mut keyword,
                    word.keyword,
                    self.training.keyword_class_weight,
                );
            }
            anchor.add_to_row(sequence, &stock.vector(*number), 1.0);
        }
        let fills: Vec<_> = samples
            .iter()
            .flat_map(|(_, _, sample)| &sample.fill)
            .collect();
        let classes = predictor.vocabulary.size();
        let mut mask = Tensor::zeros(&[1, fills.len(), classes]);
        for (row, &piece) in fills.into_iter().enumerate() {
            mask.data[row * classes + predictor.vocabulary.class(piece)] = 1.0;
        }
        [present, keyword, mask, anchor]
    }
}

/// The loss of each row, and its gradient.
fn cross_entropy(graph: &mut Graph, logits: &Value, target: &Value) -> (Value, Value) {
    let log_probabilities = graph.op("LogSoftmax", &[logits]);
    let likelihoods = row_dots(graph, &log_probabilities, target);
    let (probabilities, row_weights) = (
        graph.op("Softmax", &[logits]),
        graph.op_integers("ReduceSum", target, &[-1]),
    );
    let expected = graph.op("Mul", &[&probabilities, &row_weights]);
    (
        graph.op("Neg", &[&likelihoods]),
        graph.op("Sub", &[&expected, target]),
    )
}

/// 1 − cosine to a `target` of length 1, and its gradient.
fn cosine_distance(graph: &mut Graph, vector: &Value, target: &Value) -> (Value, Value) {
    let square = row_dots(graph, vector, vector);
    let length = graph.op("Sqrt", &[&square]);
    let direction = graph.op("Div", &[vector, &length]);
    let cosine = row_dots(graph, &direction, target);
    let along = graph.op("Mul", &[&direction, &cosine]);
    let away = graph.op("Sub", &[&along, target]);
    let one = graph.scalar(1.0);
    (
        graph.op("Sub", &[&one, &cosine]),
        graph.op("Div", &[&away, &length]),
    )
}
