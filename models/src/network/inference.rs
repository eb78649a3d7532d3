//! [`Ops`] for inference: fused operators, with the weights stored in the graph.

use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use half::f16;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::batch::{BIAS, EMBEDDINGS};
use super::copying::Copying;
use super::graph::Attribute::{Float, Int, Ints};
use super::graph::{Element, Graph, Value};
use super::{Memory, Ops};
use crate::backbone::Architecture;
use crate::runtime::Device;
use crate::weights::Weights;

/// Without VNNI, x86 adds pairs of u8 × i8 products in 16 bits; 7-bit weights cannot overflow that.
const WEIGHT_LEVELS: f32 = 63.0;
const ACTIVATION_LEVELS: f32 = 127.0;

/// The arithmetic of matrix products.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// For the CPU only.
    Int8,
    /// Fast on CUDA only.
    Fp16,
    /// The reference.
    Fp32,
}

impl FromStr for Precision {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "int8" => Self::Int8,
            "fp16" => Self::Fp16,
            "fp32" => Self::Fp32,
            _ => bail!("expected int8, fp16 or fp32"),
        })
    }
}

impl Precision {
    /// The fastest on `device`.
    pub fn fastest(device: Device) -> Self {
        match device {
            Device::Cpu => Self::Int8,
            Device::Cuda(_) => Self::Fp16,
        }
    }

    /// The precision `asked` for, if the device has it, or else the fastest.
    pub fn for_device(asked: Option<Self>, device: Device) -> Result<Self> {
        ensure!(
            device == Device::Cpu || asked != Some(Self::Int8),
            "CUDA has no int8 kernels for this model"
        );
        Ok(asked.unwrap_or(Self::fastest(device)))
    }

    /// The length to which a document is padded. It depends on the document alone, and only
    /// documents of one padded length share a batch, so batch mates cannot change a result.
    /// A CPU gains nothing from larger batches, and pads nothing.
    pub fn padded_length(self, tokens: usize) -> usize {
        if self.pads() {
            tokens.next_multiple_of(32)
        } else {
            tokens
        }
    }

    pub(super) fn pads(self) -> bool {
        self == Self::Fp16
    }

    /// The type of the states between operators.
    pub fn element(self) -> Element {
        if self == Self::Fp16 {
            Element::F16
        } else {
            Element::F32
        }
    }
}

/// Builds an inference graph.
pub struct Inference<'a> {
    /// The graph so far.
    pub graph: Graph,
    architecture: &'a Architecture,
    weights: &'a Weights,
    precision: Precision,
    quantised: FxHashMap<Value, (Value, Value)>,
}

impl<'a> Inference<'a> {
    /// Starts an empty graph.
    pub fn new(architecture: &'a Architecture, weights: &'a Weights, precision: Precision) -> Self {
        Self {
            graph: match precision {
                Precision::Int8 => Graph::for_cpu(),
                _ => Graph::default(),
            },
            architecture,
            weights,
            precision,
            quantised: FxHashMap::default(),
        }
    }

    /// Declares an f32 input, and converts it to the graph's precision.
    pub fn input(&mut self, name: &str, rank: usize) -> Value {
        let input = self.graph.input(name, Element::F32, rank);
        self.graph.cast(&input, self.precision.element())
    }

    /// Makes `value` an f32 output.
    pub fn output(&mut self, name: &str, value: &Value) {
        let value = self.graph.cast(value, Element::F32);
        self.graph.output(name, &value, Element::F32);
    }

    /// Runs a [`DocumentBatch`](super::batch::DocumentBatch) through every layer. Returns each
    /// layer's states and memory.
    pub fn encode_documents(&mut self) -> Vec<(Value, Memory)> {
        let (states, memories) = self.states_of_documents();
        states.into_iter().skip(1).zip(memories).collect()
    }

    /// The same, with the states that enter the first layer before the others.
    pub(crate) fn states_of_documents(&mut self) -> (Vec<Value>, Vec<Memory>) {
        let embeddings = self.input(EMBEDDINGS, 3);
        let bias = self.precision.pads().then(|| self.input(BIAS, 4));
        super::encode(self, self.architecture.layers, &embeddings, bias.as_ref())
    }

    /// `x` times a matrix of small integers, `[outputs, inputs]`, whose rows have `scales`.
    pub fn integer_product(&mut self, x: &Value, matrix: &[i8], scales: &[f32]) -> Value {
        let matrix = self.graph.constant(
            Element::I8,
            &[matrix.len() / scales.len(), scales.len()],
            &transposed(matrix, scales.len()),
        );
        if self.precision != Precision::Int8 {
            let matrix = self.graph.cast(&matrix, self.precision.element());
            let scales = self.constant(&[scales.len()], scales);
            let product = self.graph.op("MatMul", &[x, &matrix]);
            return self.graph.op("Mul", &[&product, &scales]);
        }
        let zero = self.graph.constant(Element::U8, &[], &[128u8]);
        let (levels, row_scales) = self.quantise(x, &zero);
        let scales = self.constant(&[scales.len()], scales);
        // The operator's own bias input would be multiplied by the rows' scales, so it is unused.
        self.graph.op(
            "ms.MatMulIntegerToFloat",
            &[&levels, &matrix, &row_scales, &scales, &zero],
        )
    }

    /// Gives each token a scale of its own. ONNX Runtime's dynamic quantisation takes one for
    /// the whole batch, which makes a document's result depend on its batch mates.
    fn quantise(&mut self, x: &Value, zero: &Value) -> (Value, Value) {
        let graph = &mut self.graph;
        let quantised = self.quantised.entry(x.clone()).or_insert_with(|| {
            let magnitudes = graph.op("Abs", &[x]);
            let largest = graph.op_with("ReduceMax", &[&magnitudes], &[Ints("axes", &[-1])]);
            let largest = graph.op_scalar("Max", &largest, 1e-20);
            let scales = graph.op_scalar("Div", &largest, ACTIVATION_LEVELS);
            let inverse = graph.op("Reciprocal", &[&scales]);
            let scaled = graph.op("Mul", &[x, &inverse]);
            let one = graph.scalar(1.0);
            (graph.op("QuantizeLinear", &[&scaled, &one, zero]), scales)
        });
        quantised.clone()
    }

    fn constant(&mut self, shape: &[usize], data: &[f32]) -> Value {
        if self.precision == Precision::Fp16 {
            let halves: Vec<f16> = data.iter().copied().map(f16::from_f32).collect();
            self.graph.constant(Element::F16, shape, &halves)
        } else {
            self.graph.constant(Element::F32, shape, data)
        }
    }

    fn parameter(&mut self, name: &str, part: &str) -> Value {
        let tensor = &self.weights[&format!("{name}.{part}")];
        self.constant(&tensor.shape, &tensor.data)
    }

    /// `x Wᵀ`.
    fn product(&mut self, x: &Value, name: &str) -> Value {
        let weight = &self.weights[&format!("{name}.weight")];
        if self.precision == Precision::Int8 {
            let (mut matrix, mut scales) = (Vec::with_capacity(weight.data.len()), Vec::new());
            for row in weight.rows() {
                // The bits of magnitudes order as they do, and a maximum of integers vectorises.
                let largest = row.iter().map(|x| x.abs().to_bits()).max().unwrap_or(0);
                let scale = f32::from_bits(largest).max(f32::MIN_POSITIVE) / WEIGHT_LEVELS;
                matrix.extend(row.iter().map(|x| (x / scale + 0.5f32.copysign(*x)) as i8));
                scales.push(scale);
            }
            self.integer_product(x, &matrix, &scales)
        } else {
            let matrix = self.constant(
                &[weight.shape[1], weight.shape[0]],
                &transposed(&weight.data, weight.shape[0]),
            );
            self.graph.op("MatMul", &[x, &matrix])
        }
    }
}

fn transposed<T: Copy + Default>(matrix: &[T], rows: usize) -> Vec<T> {
    /// Rows that stay in the cache while their columns are read.
    const BAND: usize = 64;
    let (mut result, columns) = (vec![T::default(); matrix.len()], matrix.len() / rows);
    for (band, numbers) in matrix.chunks(BAND * columns).enumerate() {
        for (column, target) in result.chunks_mut(rows).enumerate() {
            for (target, row) in target[band * BAND..]
                .iter_mut()
                .zip(numbers.chunks_exact(columns))
            {
                *target = row[column];
            }
        }
    }
    result
}

impl Ops for Inference<'_> {
    fn linear(&mut self, x: &Value, name: &str) -> Value {
        let (product, bias) = (self.product(x, name), self.parameter(name, "bias"));
        self.graph.op("Add", &[&product, &bias])
    }

    fn linear_gelu(&mut self, x: &Value, name: &str) -> Value {
        let (product, bias) = (self.product(x, name), self.parameter(name, "bias"));
        self.graph.op("ms.BiasGelu", &[&product, &bias])
    }

    fn linear_add_norm(&mut self, x: &Value, name: &str, residual: &Value, norm: &str) -> Value {
        if self.precision != Precision::Fp16 {
            // On a CPU the fused operator takes five times as long as its parts.
            let x = self.linear(x, name);
            let sum = self.graph.op("Add", &[&x, residual]);
            return self.norm(&sum, norm);
        }
        let (product, bias) = (self.product(x, name), self.parameter(name, "bias"));
        let (gain, shift) = (self.parameter(norm, "weight"), self.parameter(norm, "bias"));
        let epsilon = Float("epsilon", self.architecture.norm_epsilon);
        self.graph.op_with(
            "ms.SkipLayerNormalization",
            &[&product, residual, &gain, &shift, &bias],
            &[epsilon],
        )
    }

    fn norm(&mut self, x: &Value, name: &str) -> Value {
        let (gain, shift) = (self.parameter(name, "weight"), self.parameter(name, "bias"));
        let epsilon = Float("epsilon", self.architecture.norm_epsilon);
        self.graph
            .op_with("LayerNormalization", &[x, &gain, &shift], &[epsilon])
    }

    fn attention(&mut self, query: &Value, memory: &Memory, bias: Option<&Value>) -> Value {
        let none = Value::default();
        let inputs = [
            query,
            &memory.keys,
            &memory.values,
            &none,
            &none,
            bias.unwrap_or(&none),
        ];
        self.graph.op_with(
            "ms.MultiHeadAttention",
            &inputs,
            &[Int("num_heads", self.architecture.heads as i64)],
        )
    }

    fn append(&mut self, first: &Value, second: &Value) -> Value {
        self.graph
            .op_with("Concat", &[first, second], &[Int("axis", 1)])
    }

    fn select(&mut self, x: &Value, indices: &Value) -> Value {
        let tokens = self
            .graph
            .op_integers("Reshape", x, &[1, -1, self.architecture.width as i64]);
        self.graph
            .op_with("Gather", &[&tokens, indices], &[Int("axis", 1)])
    }

    fn pool(&mut self, x: &Value, weights: &Value) -> Value {
        self.graph.op("MatMul", &[weights, x])
    }

    fn add_copies(&mut self, logits: &Value, copying: &Copying) -> Value {
        let copies = copying.logits(&mut self.graph);
        self.graph
            .op_with("Concat", &[logits, &copies], &[Int("axis", 2)])
    }
}
