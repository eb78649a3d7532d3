//! Named tensors, and their safetensors form.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use half::slice::HalfFloatSliceExt;
use half::vec::HalfFloatVecExt;
use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

/// Numbers in row-major order.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs)]
pub struct Tensor {
    pub shape: Vec<usize>,
    pub data: Vec<f32>,
}

impl Tensor {
    /// All zeros.
    pub fn zeros(shape: &[usize]) -> Self {
        Self {
            shape: shape.to_vec(),
            data: vec![0.0; shape.iter().product()],
        }
    }

    /// The size of the last dimension.
    pub fn width(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    /// The runs along the last dimension.
    pub fn rows(&self) -> std::slice::Chunks<'_, f32> {
        self.data.chunks(self.width())
    }

    /// One run along the last dimension.
    pub fn row(&self, row: usize) -> &[f32] {
        &self.data[row * self.width()..][..self.width()]
    }

    /// Adds `factor` times `numbers`, beginning at a row.
    pub fn add_to_row(&mut self, row: usize, numbers: &[f32], factor: f32) {
        let start = row * self.width();
        for (sum, number) in self.data[start..].iter_mut().zip(numbers) {
            *sum += factor * number;
        }
    }
}

/// The inner product.
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    // One running sum could not be vectorised, since its order of additions is fixed.
    let length = a.len().min(b.len());
    nalgebra::DVectorView::from(&a[..length]).dot(&nalgebra::DVectorView::from(&b[..length]))
}

/// `vector` at length 1.
pub fn normalised(vector: &[f32]) -> Vec<f32> {
    let length = dot(vector, vector).sqrt().max(f32::MIN_POSITIVE);
    vector.iter().map(|x| x / length).collect()
}

/// Tensors by name.
pub type Weights = BTreeMap<String, Tensor>;

/// Reads the floating-point tensors of a safetensors file.
pub fn read(bytes: &[u8]) -> Result<Weights> {
    let mut weights = Weights::new();
    for (name, view) in SafeTensors::deserialize(bytes)?.iter() {
        let data = match view.dtype() {
            Dtype::F32 => bytemuck::pod_collect_to_vec(view.data()),
            Dtype::F16 => bytemuck::pod_collect_to_vec::<_, f16>(view.data()).to_f32_vec(),
            Dtype::BF16 => bytemuck::pod_collect_to_vec::<_, bf16>(view.data()).to_f32_vec(),
            // Checkpoints often hold a list of position ids.
            Dtype::I64 => continue,
            other => bail!("{name} has the unsupported type {other:?}"),
        };
        weights.insert(
            name.to_owned(),
            Tensor {
                shape: view.shape().to_vec(),
                data,
            },
        );
    }
    Ok(weights)
}

/// Writes a safetensors file, in f16 if `compact`.
pub fn write<'a>(
    tensors: impl IntoIterator<Item = (String, &'a Tensor)>,
    compact: bool,
) -> Result<Vec<u8>> {
    let dtype = if compact { Dtype::F16 } else { Dtype::F32 };
    let encode = |tensor: &Tensor| match compact {
        true => bytemuck::cast_slice(&Vec::<f16>::from_f32_slice(&tensor.data)).to_vec(),
        false => bytemuck::cast_slice::<_, u8>(&tensor.data).to_vec(),
    };
    let encoded: Vec<_> = tensors
        .into_iter()
        .map(|(name, tensor)| (name, tensor, encode(tensor)))
        .collect();
    let views = encoded.iter().map(|(name, tensor, bytes)| {
        Ok((name, TensorView::new(dtype, tensor.shape.clone(), bytes)?))
    });
    Ok(safetensors::serialize(
        views.collect::<Result<Vec<_>>>()?,
        None,
    )?)
}

/// Checks that each named tensor is there and has its shape, so that later code may index.
pub(crate) fn check_shapes(
    weights: &Weights,
    shapes: impl IntoIterator<Item = (String, Vec<usize>)>,
) -> Result<()> {
    for (name, shape) in shapes {
        let found = &weights
            .get(&name)
            .with_context(|| format!("the tensor {name} is missing"))?
            .shape;
        ensure!(
            *found == shape,
            "the tensor {name} has the shape {found:?}, not {shape:?}"
        );
    }
    Ok(())
}
