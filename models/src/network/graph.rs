//! Builds an ONNX graph, node by node.

use prost::Message;

use super::onnx;

const CONTRIB_DOMAIN: &str = "com.microsoft";
/// The operators that a graph for any device may have. The CUDA provider of ONNX Runtime 1.32.0
/// lists a kernel for each, in f32 and f16; any other would quietly run on the CPU.
const CUDA_OPERATORS: &str = "Add Cast Concat ConstantOfShape Div Erf Exp Flatten Gather \
    HardSigmoid Identity LayerNormalization Log LogSoftmax MatMul Max Mul Neg ReduceMean ReduceSum Relu \
    Reshape ScatterND Shape Slice Softmax Split Sqrt Squeeze Sub Sum TopK Transpose Unsqueeze \
    ms.BiasGelu ms.FusedMatMul ms.Gelu ms.MultiHeadAttention ms.SkipLayerNormalization";

/// A tensor's element type, by ONNX's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Element {
    F32 = 1,
    U8 = 2,
    I8 = 3,
    I64 = 7,
    F16 = 10,
}

/// A tensor in a graph. The default stands for an optional input that is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Value(String);

/// A named setting of a node.
#[derive(Clone, Copy)]
#[expect(missing_docs)]
pub enum Attribute<'a> {
    Float(&'a str, f32),
    Int(&'a str, i64),
    Ints(&'a str, &'a [i64]),
}

/// A graph under construction.
#[derive(Default)]
pub struct Graph {
    graph: onnx::Graph,
    values: usize,
    is_for_cpu: bool,
}

impl Graph {
    /// A graph that may have operators which CUDA lacks.
    pub(super) fn for_cpu() -> Self {
        Self {
            is_for_cpu: true,
            ..Self::default()
        }
    }

    fn fresh_value(&mut self) -> Value {
        self.values += 1;
        Value(format!("v{}", self.values))
    }

    /// Declares an input with `rank` dimensions of any size.
    pub fn input(&mut self, name: &str, element: Element, rank: usize) -> Value {
        let shape = onnx::Shape {
            dim: vec![onnx::UnknownDimension {}; rank],
        };
        self.graph
            .input
            .push(value_info(name, element, Some(shape)));
        Value(name.into())
    }

    /// Makes `value` an output.
    pub fn output(&mut self, name: &str, value: &Value, element: Element) {
        self.push("Identity", &[value], &[], &[Value(name.into())]);
        self.graph.output.push(value_info(name, element, None));
    }

    /// Stores a tensor in the graph.
    pub fn constant<T: bytemuck::Pod>(
        &mut self,
        element: Element,
        shape: &[usize],
        data: &[T],
    ) -> Value {
        let value = self.fresh_value();
        self.graph.initializer.push(onnx::Tensor {
            dims: shape.iter().map(|&size| size as i64).collect(),
            data_type: element as i32,
            name: value.0.clone(),
            raw_data: bytemuck::cast_slice(data).to_vec(),
        });
        value
    }

    /// A single f32.
    pub fn scalar(&mut self, number: f32) -> Value {
        self.constant(Element::F32, &[], &[number])
    }

    /// A list of axes, sizes or indices.
    pub fn integers(&mut self, numbers: &[i64]) -> Value {
        self.constant(Element::I64, &[numbers.len()], numbers)
    }

    /// Adds a node with `N` outputs. The prefix `ms.` names one of ONNX Runtime's own operators.
    pub fn node<const N: usize>(
        &mut self,
        op: &str,
        inputs: &[&Value],
        attributes: &[Attribute],
    ) -> [Value; N] {
        let outputs = std::array::from_fn(|_| self.fresh_value());
        self.push(op, inputs, attributes, &outputs);
        outputs
    }

    /// Adds a node with one output.
    pub fn op_with(&mut self, op: &str, inputs: &[&Value], attributes: &[Attribute]) -> Value {
        let [output] = self.node(op, inputs, attributes);
        output
    }

    /// Adds a node with one output and no attributes.
    pub fn op(&mut self, op: &str, inputs: &[&Value]) -> Value {
        self.op_with(op, inputs, &[])
    }

    /// Applies a binary operator to `value` and an f32.
    pub fn op_scalar(&mut self, op: &str, value: &Value, number: f32) -> Value {
        let number = self.scalar(number);
        self.op(op, &[value, &number])
    }

    /// Applies an operator whose second input is a list, such as `Reshape` or `ReduceSum`.
    pub fn op_integers(&mut self, op: &str, value: &Value, numbers: &[i64]) -> Value {
        let numbers = self.integers(numbers);
        self.op(op, &[value, &numbers])
    }

    /// Converts the elements of `value`.
    pub fn cast(&mut self, value: &Value, to: Element) -> Value {
        self.op_with("Cast", &[value], &[Attribute::Int("to", to as i64)])
    }

    fn push(&mut self, op: &str, inputs: &[&Value], attributes: &[Attribute], outputs: &[Value]) {
        assert!(
            self.is_for_cpu || CUDA_OPERATORS.split(' ').any(|known| known == op),
            "{op} is not known to have a CUDA kernel"
        );
        let (domain, op) = op
            .strip_prefix("ms.")
            .map_or(("", op), |op| (CONTRIB_DOMAIN, op));
        self.graph.node.push(onnx::Node {
            input: inputs.iter().map(|value| value.0.clone()).collect(),
            output: outputs.iter().map(|value| value.0.clone()).collect(),
            op_type: op.into(),
            attribute: attributes.iter().map(attribute).collect(),
            domain: domain.into(),
        });
    }

    /// The serialised model.
    pub fn into_bytes(mut self) -> Vec<u8> {
        self.graph.name = "kpindex".into();
        let opset_import = [("", 17), (CONTRIB_DOMAIN, 1)]
            .map(|(domain, version)| onnx::OperatorSet {
                domain: domain.into(),
                version,
            })
            .into();
        onnx::Model {
            ir_version: 10,
            graph: Some(self.graph),
            opset_import,
        }
        .encode_to_vec()
    }
}

fn value_info(name: &str, element: Element, shape: Option<onnx::Shape>) -> onnx::ValueInfo {
    let tensor_type = Some(onnx::TensorType {
        elem_type: element as i32,
        shape,
    });
    onnx::ValueInfo {
        name: name.into(),
        kind: Some(onnx::Type { tensor_type }),
    }
}

fn attribute(attribute: &Attribute) -> onnx::Attribute {
    let (name, kind, f, i, ints) = match *attribute {
        Attribute::Float(name, number) => (name, 1, Some(number), None, vec![]),
        Attribute::Int(name, number) => (name, 2, None, Some(number), vec![]),
        Attribute::Ints(name, numbers) => (name, 7, None, None, numbers.to_vec()),
    };
    onnx::Attribute {
        name: name.into(),
        kind,
        f,
        i,
        ints,
    }
}
