//! [`Ops`] for training. Each operation also records how to send a gradient back through it, so
//! that the backward pass is part of the same ONNX graph and runs on the same kernels.

use std::collections::BTreeMap;

use kpindex_models::backbone::Architecture;
use kpindex_models::network::copying::Copying;
use kpindex_models::network::graph::Attribute::{Float, Int, Ints};
use kpindex_models::network::graph::{Element, Graph, Value};
use kpindex_models::network::{Memory, Ops};
use kpindex_models::weights::Weights;
use rustc_hash::FxHashMap;

/// Takes the gradient of an operation's result to the gradients of its inputs, in their order.
type Backward = Box<dyn FnOnce(&mut Graph, &Value) -> Vec<Value>>;

struct Record {
    inputs: Vec<Value>,
    result: Value,
    backward: Backward,
}

/// Builds a graph whose inputs include the weights.
pub(crate) struct Differentiable<'a> {
    pub graph: Graph,
    /// The inputs that hold weights, by name.
    pub parameters: BTreeMap<String, Value>,
    /// The inputs that want a dropout mask in the shape of the states.
    pub dropout_inputs: Vec<String>,
    has_dropout: bool,
    architecture: &'a Architecture,
    weights: &'a Weights,
    tape: Vec<Record>,
}

impl<'a> Differentiable<'a> {
    pub fn new(architecture: &'a Architecture, weights: &'a Weights, dropout: bool) -> Self {
        Self {
            graph: Graph::default(),
            parameters: BTreeMap::new(),
            dropout_inputs: Vec::new(),
            has_dropout: dropout,
            architecture,
            weights,
            tape: Vec::new(),
        }
    }

    /// Adds the backward pass, from the given gradients of some results. Returns the gradient of
    /// every input that they depend on. ONNX Runtime drops the ones that nobody asks for.
    pub fn backward(
        &mut self,
        seeds: impl IntoIterator<Item = (Value, Value)>,
    ) -> FxHashMap<Value, Value> {
        let mut gradients: FxHashMap<Value, Value> = seeds.into_iter().collect();
        while let Some(Record {
            inputs,
            result,
            backward,
        }) = self.tape.pop()
        {
            let Some(gradient) = gradients.remove(&result) else {
                continue;
            };
            for (input, term) in inputs.into_iter().zip(backward(&mut self.graph, &gradient)) {
                gradients
                    .entry(input)
                    .and_modify(|sum| *sum = self.graph.op("Add", &[sum, &term]))
                    .or_insert(term);
            }
        }
        gradients
    }

    fn record(
        &mut self,
        inputs: &[&Value],
        result: Value,
        backward: impl FnOnce(&mut Graph, &Value) -> Vec<Value> + 'static,
    ) -> Value {
        let inputs = inputs.iter().copied().cloned().collect();
        self.tape.push(Record {
            inputs,
            result: result.clone(),
            backward: Box::new(backward),
        });
        result
    }

    fn weight_and_bias(&mut self, name: &str) -> [Value; 2] {
        ["weight", "bias"].map(|part| {
            let input = |name: &String| {
                self.graph
                    .input(name, Element::F32, self.weights[name].shape.len())
            };
            self.parameters
                .entry(format!("{name}.{part}"))
                .or_insert_with_key(input)
                .clone()
        })
    }

    fn concatenate(&mut self, first: &Value, second: &Value, axis: i64) -> Value {
        let result = self
            .graph
            .op_with("Concat", &[first, second], &[Int("axis", axis)]);
        let lengths = [first, second].map(|x| {
            self.graph
                .op_with("Shape", &[x], &[Int("start", axis), Int("end", axis + 1)])
        });
        self.record(&[first, second], result, move |graph, gradient| {
            let lengths = graph.op_with("Concat", &[&lengths[0], &lengths[1]], &[Int("axis", 0)]);
            graph
                .node::<2>("Split", &[gradient, &lengths], &[Int("axis", axis)])
                .into()
        })
    }

    fn dropout(&mut self, x: Value) -> Value {
        if !self.has_dropout {
            return x;
        }
        let name = format!("dropout.{}", self.dropout_inputs.len());
        let mask = self.graph.input(&name, Element::F32, 3);
        self.dropout_inputs.push(name);
        let result = self.graph.op("Mul", &[&x, &mask]);
        self.record(&[&x], result, move |graph, gradient| {
            vec![graph.op("Mul", &[gradient, &mask])]
        })
    }
}

/// Every token of every document as a row.
fn tokens(graph: &mut Graph, x: &Value) -> Value {
    graph.op_with("Flatten", &[x], &[Int("axis", 2)])
}

fn sum_over_tokens(graph: &mut Graph, x: &Value) -> Value {
    let (rows, axis) = (tokens(graph, x), graph.integers(&[0]));
    graph.op_with("ReduceSum", &[&rows, &axis], &[Int("keepdims", 0)])
}

/// The inner products along the last axis.
pub(crate) fn row_dots(graph: &mut Graph, a: &Value, b: &Value) -> Value {
    let products = graph.op("Mul", &[a, b]);
    graph.op_integers("ReduceSum", &products, &[-1])
}

/// `scale × a b`, with either side transposed first.
fn product(graph: &mut Graph, a: &Value, b: &Value, transpose: [bool; 2], scale: f32) -> Value {
    let attributes = [
        Int("transA", transpose[0].into()),
        Int("transB", transpose[1].into()),
        Float("alpha", scale),
    ];
    graph.op_with("ms.FusedMatMul", &[a, b], &attributes)
}

const TRANSPOSE_LEFT: [bool; 2] = [true, false];
const TRANSPOSE_RIGHT: [bool; 2] = [false, true];
const TRANSPOSE_NEITHER: [bool; 2] = [false, false];

fn split_heads(graph: &mut Graph, x: &Value, heads: usize) -> Value {
    let split = graph.op_integers("Reshape", x, &[0, 0, heads as i64, -1]);
    graph.op_with("Transpose", &[&split], &[Ints("perm", &[0, 2, 1, 3])])
}

fn join_heads(graph: &mut Graph, x: &Value) -> Value {
    let by_token = graph.op_with("Transpose", &[x], &[Ints("perm", &[0, 2, 1, 3])]);
    graph.op_integers("Reshape", &by_token, &[0, 0, -1])
}

impl Ops for Differentiable<'_> {
    fn linear(&mut self, x: &Value, name: &str) -> Value {
        let [weight, bias] = self.weight_and_bias(name);
        let unbiased = product(&mut self.graph, x, &weight, TRANSPOSE_RIGHT, 1.0);
        let result = self.graph.op("Add", &[&unbiased, &bias]);
        let (input, matrix) = (x.clone(), weight.clone());
        self.record(&[x, &weight, &bias], result, move |graph, gradient| {
            let (gradient_rows, input_rows) = (tokens(graph, gradient), tokens(graph, &input));
            vec![
                graph.op("MatMul", &[gradient, &matrix]),
                product(graph, &gradient_rows, &input_rows, TRANSPOSE_LEFT, 1.0),
                sum_over_tokens(graph, gradient),
            ]
        })
    }

    fn linear_gelu(&mut self, x: &Value, name: &str) -> Value {
        let x = self.linear(x, name);
        let result = self.graph.op("ms.Gelu", &[&x]);
        self.record(&[&x.clone()], result, move |graph, gradient| {
            // The derivative of x Φ(x) is Φ(x) + x φ(x). With z = x / √2, that is
            // (1 + erf z) / 2 + z exp(−z²) / √π.
            let z = graph.op_scalar("Mul", &x, std::f32::consts::FRAC_1_SQRT_2);
            let (erf, negated) = (graph.op("Erf", &[&z]), graph.op("Neg", &[&z]));
            let cumulative = graph.op_with(
                "HardSigmoid",
                &[&erf],
                &[Float("alpha", 0.5), Float("beta", 0.5)],
            );
            let exponent = graph.op("Mul", &[&z, &negated]);
            let bell = graph.op("Exp", &[&exponent]);
            let slope = graph.op("Mul", &[&z, &bell]);
            let slope = graph.op_scalar("Mul", &slope, std::f32::consts::FRAC_2_SQRT_PI / 2.0);
            let derivative = graph.op("Add", &[&cumulative, &slope]);
            vec![graph.op("Mul", &[gradient, &derivative])]
        })
    }

    fn linear_add_norm(&mut self, x: &Value, name: &str, residual: &Value, norm: &str) -> Value {
        let x = self.linear(x, name);
        let x = self.dropout(x);
        let sum = self.graph.op("Add", &[&x, residual]);
        let sum = self.record(&[&x, residual], sum, |_, gradient| {
            vec![gradient.clone(); 2]
        });
        self.norm(&sum, norm)
    }

    fn norm(&mut self, x: &Value, name: &str) -> Value {
        let [gain, shift] = self.weight_and_bias(name);
        let epsilon = Float("epsilon", self.architecture.norm_epsilon);
        let [result, mean, inverse_deviation] =
            self.graph
                .node("LayerNormalization", &[x, &gain, &shift], &[epsilon]);
        let (input, factor, width) = (x.clone(), gain.clone(), self.architecture.width as f32);
        self.record(&[x, &gain, &shift], result, move |graph, gradient| {
            let centred = graph.op("Sub", &[&input, &mean]);
            let standard = graph.op("Mul", &[&centred, &inverse_deviation]);
            let upstream = graph.op("Mul", &[gradient, &factor]);
            // Normalising ignores a shift and a stretch, so both directions leave the gradient.
            let shift = graph.op_with("ReduceMean", &[&upstream], &[Ints("axes", &[-1])]);
            let stretch = row_dots(graph, &upstream, &standard);
            let stretch = graph.op_scalar("Div", &stretch, width);
            let stretch = graph.op("Mul", &[&standard, &stretch]);
            let rest = graph.op("Sub", &[&upstream, &shift]);
            let rest = graph.op("Sub", &[&rest, &stretch]);
            let gain_terms = graph.op("Mul", &[gradient, &standard]);
            vec![
                graph.op("Mul", &[&rest, &inverse_deviation]),
                sum_over_tokens(graph, &gain_terms),
                sum_over_tokens(graph, gradient),
            ]
        })
    }

    fn attention(&mut self, query: &Value, memory: &Memory, bias: Option<&Value>) -> Value {
        let heads = self.architecture.heads;
        let scale = ((self.architecture.width / heads) as f32).sqrt().recip();
        let graph = &mut self.graph;
        let inputs = [query, &memory.keys, &memory.values];
        let [queries, keys, values] = inputs.map(|x| split_heads(graph, x, heads));
        let scores = product(graph, &queries, &keys, TRANSPOSE_RIGHT, scale);
        let scores = bias.map_or(scores.clone(), |bias| graph.op("Add", &[&scores, bias]));
        let shares = graph.op("Softmax", &[&scores]);
        let context = graph.op("MatMul", &[&shares, &values]);
        let result = join_heads(graph, &context);
        self.record(&inputs, result, move |graph, gradient| {
            let gradient = split_heads(graph, gradient, heads);
            let of_shares = product(graph, &gradient, &values, TRANSPOSE_RIGHT, 1.0);
            // Equal to the sum of `shares × of_shares`, over a much shorter axis.
            let mean = row_dots(graph, &gradient, &context);
            let centred = graph.op("Sub", &[&of_shares, &mean]);
            let of_scores = graph.op("Mul", &[&shares, &centred]);
            let by_head = [
                product(graph, &of_scores, &keys, TRANSPOSE_NEITHER, scale),
                product(graph, &of_scores, &queries, TRANSPOSE_LEFT, scale),
                product(graph, &shares, &gradient, TRANSPOSE_LEFT, 1.0),
            ];
            by_head.iter().map(|x| join_heads(graph, x)).collect()
        })
    }

    fn append(&mut self, first: &Value, second: &Value) -> Value {
        self.concatenate(first, second, 1)
    }

    fn select(&mut self, x: &Value, indices: &Value) -> Value {
        let rows = tokens(&mut self.graph, x);
        let selected = self.graph.op("Gather", &[&rows, indices]);
        let result = self.graph.op_integers("Unsqueeze", &selected, &[0]);
        let (shape, indices) = (self.graph.op("Shape", &[x]), indices.clone());
        self.record(&[x], result, move |graph, gradient| {
            let rows_shape = graph.op("Shape", &[&rows]);
            let zeros = graph.op("ConstantOfShape", &[&rows_shape]);
            let (places, gradient) = (
                graph.op_integers("Unsqueeze", &indices, &[1]),
                tokens(graph, gradient),
            );
            let scattered = graph.op("ScatterND", &[&zeros, &places, &gradient]);
            vec![graph.op("Reshape", &[&scattered, &shape])]
        })
    }

    fn pool(&mut self, x: &Value, weights: &Value) -> Value {
        let (result, weights) = (self.graph.op("MatMul", &[weights, x]), weights.clone());
        self.record(&[x], result, move |graph, gradient| {
            vec![product(graph, &weights, gradient, TRANSPOSE_LEFT, 1.0)]
        })
    }

    fn add_copies(&mut self, logits: &Value, copying: &Copying) -> Value {
        let copies = copying.logits(&mut self.graph);
        let Copying {
            query,
            keys,
            features,
            ..
        } = copying.clone();
        let inputs = [&copying.query, &copying.keys, &copying.gates];
        let copies = self.record(&inputs, copies, move |graph, gradient| {
            let rows = graph.op_integers("Unsqueeze", gradient, &[2]);
            let of_gates = product(graph, &rows, &features, TRANSPOSE_RIGHT, 1.0);
            vec![
                graph.op("MatMul", &[gradient, &keys]),
                product(graph, gradient, &query, TRANSPOSE_LEFT, 1.0),
                graph.op_integers("Squeeze", &of_gates, &[2]),
            ]
        });
        self.concatenate(logits, &copies, 2)
    }
}
