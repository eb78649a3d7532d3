//! A graph that gives losses and their gradients, for any network.

use anyhow::Result;
use kpindex_models::network::batch::{Lookups, Table};
use kpindex_models::network::graph::{Element, Value};
use kpindex_models::runtime::{Input, Inputs, Outputs, Session};
use kpindex_models::weights::{Tensor, Weights};
use rand::Rng;

use crate::autodiff::Differentiable;

fn gradient_name(input: &str) -> String {
    format!("gradient.{input}")
}

/// One task's loss.
pub(crate) struct Loss {
    pub task: &'static str,
    /// The network's result that it judges.
    pub result: Value,
    /// The numbers whose sum it is.
    pub terms: Value,
    /// Its gradient at the result.
    pub gradient: Value,
}

pub(crate) struct GradientGraph {
    pub onnx: Vec<u8>,
    tasks: Vec<&'static str>,
    parameters: Vec<String>,
    dropout_inputs: Vec<String>,
}

/// What a micro-batch gives the graph, by the names of its inputs.
pub(crate) struct Feed<'a> {
    pub lookups: Vec<(&'static str, Lookups)>,
    pub tensors: Vec<(String, Tensor)>,
    pub others: Inputs<'a>,
}

/// The result of a micro-batch.
pub(crate) struct Evaluation {
    pub outputs: Outputs,
    /// Each task's loss, summed over the micro-batch.
    pub losses: Vec<f32>,
    lookups: Vec<(&'static str, Lookups)>,
}

impl GradientGraph {
    /// Adds the backward pass, to the weights that it `trains` and to the inputs of `embeddings`.
    pub fn new(
        mut ops: Differentiable,
        losses: Vec<Loss>,
        embeddings: &[(&str, Value)],
        trains: impl Fn(&str) -> bool,
    ) -> Self {
        let tasks = losses.iter().map(|loss| loss.task).collect();
        let graph = &mut ops.graph;
        let seeds = losses.into_iter().map(
            |Loss {
                 task,
                 result,
                 terms,
                 gradient,
             }| {
                let factor = graph.input(&format!("factor.{task}"), Element::F32, 1);
                graph.output(&format!("loss.{task}"), &terms, Element::F32);
                (result, graph.op("Mul", &[&gradient, &factor]))
            },
        );
        let seeds: Vec<_> = seeds.collect();
        let gradients = ops.backward(seeds);
        let parameters = ops
            .parameters
            .iter()
            .map(|(name, value)| (name.as_str(), value));
        let embeddings = embeddings.iter().map(|(name, value)| (*name, value));
        for (name, value) in parameters
            .filter(|(name, _)| trains(name))
            .chain(embeddings)
        {
            ops.graph
                .output(&gradient_name(name), &gradients[value], Element::F32);
        }
        Self {
            onnx: ops.graph.into_bytes(),
            tasks,
            parameters: ops.parameters.into_keys().collect(),
            dropout_inputs: ops.dropout_inputs,
        }
    }

    /// A mask for each dropout of the graph, in their order.
    pub fn dropout_masks(
        &self,
        shapes: impl Iterator<Item = [usize; 3]>,
        rate: f32,
        mut rng: impl Rng,
    ) -> impl Iterator<Item = (String, Tensor)> {
        let kept = 1.0 - rate;
        self.dropout_inputs
            .iter()
            .zip(shapes)
            .map(move |(name, shape)| {
                let mut mask = Tensor::zeros(&shape);
                mask.data.fill_with(|| {
                    if rng.random::<f32>() < kept {
                        kept.recip()
                    } else {
                        0.0
                    }
                });
                (name.clone(), mask)
            })
    }

    /// Computes the losses, and the gradient of their sum under `factors`.
    pub fn run(
        &self,
        session: &mut Session,
        weights: &Weights,
        feed: Feed,
        factors: &[f32],
    ) -> Result<Evaluation> {
        let Feed {
            lookups,
            mut tensors,
            others,
        } = feed;
        tensors.extend(
            lookups
                .iter()
                .map(|(name, lookups)| ((*name).to_owned(), lookups.sum(weights))),
        );
        for (task, &factor) in self.tasks.iter().zip(factors) {
            tensors.push((
                format!("factor.{task}"),
                Tensor {
                    shape: vec![1],
                    data: vec![factor],
                },
            ));
        }
        let given = tensors.iter().map(|(name, tensor)| (name, tensor));
        let learnt = self.parameters.iter().map(|name| (name, &weights[name]));
        let inputs = given
            .chain(learnt)
            .map(|(name, tensor)| (name.as_str(), Input::Tensor(tensor)));
        let mut all: Inputs = others;
        all.extend(inputs);
        let outputs = session.run(all)?;
        let loss = |task| Ok(outputs.floats(&format!("loss.{task}"))?.iter().sum());
        Ok(Evaluation {
            losses: self.tasks.iter().map(loss).collect::<Result<_>>()?,
            outputs,
            lookups,
        })
    }
}

impl Evaluation {
    /// Adds this micro-batch's share to `gradients`, which has a tensor for each trained weight.
    pub fn add_gradients(&self, gradients: &mut Weights) -> Result<()> {
        for (name, sum) in gradients.iter_mut() {
            let table = Table::ALL.into_iter().find(|table| table.name() == name);
            match self.outputs.floats(&gradient_name(name)) {
                Ok(gradient) => sum.add_to_row(0, gradient, 1.0),
                // A table is in the graph only if it is also a head.
                Err(_) if table.is_some() => {}
                Err(error) => return Err(error),
            }
            let Some(table) = table else { continue };
            for (input, lookups) in &self.lookups {
                let (gradient, width) = (self.outputs.floats(&gradient_name(input))?, sum.width());
                for term in lookups.terms.iter().filter(|term| term.table == table) {
                    sum.add_to_row(
                        term.row,
                        &gradient[term.token * width..][..width],
                        term.factor,
                    );
                }
            }
        }
        Ok(())
    }
}
