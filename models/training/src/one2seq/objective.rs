//! One2Seq's training graph: whole targets at once, their loss, and its gradient.

use anyhow::Result;
use kpindex_models::network;
use kpindex_models::network::batch::{self, EMBEDDINGS, HIDDEN, Lookups};
use kpindex_models::network::graph::{Element, Graph, Value};
use kpindex_models::network::inference::Precision;
use kpindex_models::one2seq::{Encoded, Encoder, One2Seq, TargetBatch, Token};
use kpindex_models::runtime::{Device, Session};
use kpindex_models::weights::Tensor;

use super::sample::Sample;
use crate::autodiff::{Differentiable, row_dots};
use crate::gradient::{Evaluation, Feed, GradientGraph, Loss};
use crate::lessons::Lesson;
use crate::recipe::Training;
use crate::schedule::MicroBatch;

pub(crate) const TASK: &str = "a target";
/// The output that holds each token's probabilities.
pub(crate) const PROBABILITIES: &str = "probabilities";
const DOCUMENT_BIAS: &str = "document_bias";
/// 1 at each class that gives the right piece.
const RIGHT: &str = "right";
/// 1 at each token that has a right piece.
const COUNTED: &str = "counted";
/// What label smoothing mixes in.
const UNIFORM: &str = "uniform";

/// The graph, and what it must be fed beside the samples.
pub(crate) struct Objective {
    pub graph: GradientGraph,
    /// A prefix LM's documents arrive as the stock backbone's states.
    stock: Option<Encoder>,
    /// Whether a document comes more than once.
    repeats: bool,
    /// How many of the dropout masks are the encoder's.
    encoder_dropouts: usize,
    dropout: f32,
}

impl Objective {
    pub fn new(model: &One2Seq, training: &Training, device: Device, precision: Precision) -> Self {
        let (architecture, weights) = (&model.backbone.architecture, &model.backbone.weights);
        let mut ops = Differentiable::new(architecture, weights, training.dropout > 0.0);
        let target = TargetBatch::declare(model, |name, rank| {
            ops.graph.input(name, Element::F32, rank)
        });
        let mut embeddings = vec![(TargetBatch::EMBEDDINGS, target.embeddings.clone())];
        let states = if model.is_prefix_lm() {
            Encoded::input_names(model)
                .map(|name| ops.graph.input(&name, Element::F32, 3))
                .collect()
        } else {
            let documents = ops.graph.input(EMBEDDINGS, Element::F32, 3);
            let bias = ops.graph.input(DOCUMENT_BIAS, Element::F32, 4);
            embeddings.push((EMBEDDINGS, documents.clone()));
            network::encode(&mut ops, architecture.layers, &documents, Some(&bias)).0
        };
        let encoder_dropouts = ops.dropout_inputs.len();
        let context = model.context(&mut ops, &states);
        let (logits, _) = model.continuations(&mut ops, &context, &target);
        let loss = loss(
            &mut ops.graph,
            logits,
            training.label_smoothing.unwrap_or(0.0),
        );
        Self {
            graph: GradientGraph::new(ops, vec![loss], &embeddings, |name| model.trains(name)),
            stock: model
                .is_prefix_lm()
                .then(|| Encoder::new(model, device, precision)),
            repeats: training.epochs * training.shuffles > 1,
            encoder_dropouts,
            dropout: training.dropout,
        }
    }

    /// Computes the loss, and its gradient under `factors`.
    pub fn evaluate(
        &self,
        session: &mut Session,
        model: &One2Seq,
        part: &MicroBatch<Lesson>,
        factors: &[f32],
    ) -> Result<Evaluation> {
        let samples: Vec<Sample> = part
            .samples
            .iter()
            .map(|lesson| Sample::new(lesson, model))
            .collect::<Result<_>>()?;
        let sources: Vec<_> = samples.iter().map(|sample| &sample.source).collect();
        let documents: Vec<&[u32]> = sources
            .iter()
            .map(|source| &source.passage.pieces[..])
            .collect();
        let length = documents
            .iter()
            .map(|pieces| pieces.len())
            .max()
            .unwrap_or(0);
        let steps = samples
            .iter()
            .map(|sample| sample.target.len() - 1)
            .max()
            .unwrap_or(0);
        let places: Vec<usize> = (0..steps).collect();
        // A shorter target is padded with its last token, which nothing sees and no loss counts.
        let tokens = samples.iter().flat_map(|sample| {
            let real = (0..steps).map(|step| step.min(sample.target.len() - 2));
            real.map(|step| Token {
                pieces: &sample.target[..=step],
                places: &places[..step],
            })
        });
        let target = TargetBatch::new(model, &sources, length, &tokens.collect::<Vec<_>>(), 0);

        let mut lookups = vec![(TargetBatch::EMBEDDINGS, target.lookups)];
        let mut named = target.tensors;
        named.extend(labels(model, &samples, steps, length));
        let mut tensors = Vec::new();
        if let Some(stock) = &self.stock {
            let mut encoded = Vec::new();
            for (pieces, lesson) in documents.iter().zip(&part.samples) {
                encoded.extend(stock.encode(model, &[pieces], self.repeats && lesson.is_plain)?);
            }
            tensors = Encoded::batch(model, &encoded, length);
        } else {
            lookups.push((EMBEDDINGS, Lookups::documents(&documents, length)));
            named.push((
                DOCUMENT_BIAS,
                batch::attention_bias(&documents, length, 0, 0..1),
            ));
        }
        tensors.extend(
            named
                .into_iter()
                .map(|(name, tensor)| (name.to_owned(), tensor)),
        );
        let shape = |tokens| [samples.len(), tokens, model.backbone.architecture.width];
        let shapes = std::iter::repeat_n(shape(length), self.encoder_dropouts)
            .chain(std::iter::repeat(shape(steps)));
        tensors.extend(
            self.graph
                .dropout_masks(shapes, self.dropout, part.rng.clone()),
        );
        let feed = Feed {
            lookups,
            tensors,
            others: Vec::new(),
        };
        self.graph
            .run(session, &model.backbone.weights, feed, factors)
    }
}

/// The inputs that the loss reads.
fn labels(
    model: &One2Seq,
    samples: &[Sample],
    steps: usize,
    length: usize,
) -> [(&'static str, Tensor); 3] {
    let classes = model.classes();
    let width = classes + if model.is_prefix_lm() { length } else { 0 };
    let mut right = Tensor::zeros(&[samples.len(), steps, width]);
    let mut counted = Tensor::zeros(&[samples.len(), steps, 1]);
    for (sequence, Sample { source, target }) in samples.iter().enumerate() {
        for (step, &piece) in target.iter().enumerate().skip(model.markers.start.len()) {
            let token = sequence * steps + step - 1;
            let (head, copies) = right.data[token * width..][..width].split_at_mut(classes);
            for (copy, &found) in copies.iter_mut().zip(&source.passage.pieces) {
                *copy = (found == piece).into();
            }
            if model.own_class(piece).is_some() || !copies.contains(&1.0) {
                head[model.class(piece)] = 1.0;
            }
            counted.data[token] = 1.0;
        }
    }
    let mut uniform = Tensor::zeros(&[width]);
    uniform.data[..classes].fill(1.0 / classes as f32);
    [(RIGHT, right), (COUNTED, counted), (UNIFORM, uniform)]
}

/// Minus the log of the probability of all the right classes together.
fn loss(graph: &mut Graph, logits: Value, smoothing: f32) -> Loss {
    let [right, counted] = [RIGHT, COUNTED].map(|name| graph.input(name, Element::F32, 3));
    let probabilities = graph.op("Softmax", &[&logits]);
    graph.output(PROBABILITIES, &probabilities, Element::F32);
    let likelihood = row_dots(graph, &probabilities, &right);
    let likelihood = graph.op_scalar("Max", &likelihood, 1e-30);
    let mut log_likelihood = graph.op("Log", &[&likelihood]);
    // The gradient pulls towards the right classes, each by its share among them.
    let wrong = graph.op_scalar("Sub", &right, 1.0);
    let penalty = graph.op_scalar("Mul", &wrong, -HIDDEN);
    let only_right = graph.op("Add", &[&logits, &penalty]);
    let mut aim = graph.op("Softmax", &[&only_right]);
    if smoothing > 0.0 {
        let uniform = graph.input(UNIFORM, Element::F32, 1);
        let log_probabilities = graph.op("LogSoftmax", &[&logits]);
        let of_uniform = row_dots(graph, &log_probabilities, &uniform);
        [log_likelihood, aim] =
            [(log_likelihood, of_uniform), (aim, uniform)].map(|(sharp, smooth)| {
                let sharp = graph.op_scalar("Mul", &sharp, 1.0 - smoothing);
                let smooth = graph.op_scalar("Mul", &smooth, smoothing);
                graph.op("Add", &[&sharp, &smooth])
            });
    }
    let (terms, gradient) = (
        graph.op("Neg", &[&log_likelihood]),
        graph.op("Sub", &[&probabilities, &aim]),
    );
    Loss {
        task: TASK,
        result: logits,
        terms: graph.op("Mul", &[&terms, &counted]),
        gradient: graph.op("Mul", &[&gradient, &counted]),
    }
}
