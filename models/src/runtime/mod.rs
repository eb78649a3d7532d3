//! ONNX Runtime and its sessions.

pub mod cuda_libraries;
mod device;
pub mod library;
mod shrinking;

use std::borrow::Cow;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, bail};
use ort::environment::Environment;
use ort::ep::ArenaExtendStrategy;
use ort::logging::LogLevel;
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::{SessionInputValue, SessionOutputs};
use ort::value::{DynValue, TensorRef};
use rustc_hash::FxHashMap;

pub use self::device::{Device, DeviceChoice, Gpus};
pub(crate) use self::shrinking::Shrinking;
use crate::weights::Tensor;

/// Stops ONNX Runtime's telemetry from starting at all. Without this call it is only switched
/// off once the runtime is up, when a first event may have left.
///
/// # Safety
/// It sets an environment variable, so no other thread may be running.
pub unsafe fn disable_telemetry() {
    // SAFETY: the caller's promise.
    unsafe { std::env::set_var("ORT_DISABLE_TELEMETRY", "1") };
}

/// A process can start the runtime only once, so the first device asked for picks the library.
fn environment(device: Device) -> Result<&'static Environment> {
    static STARTED: Mutex<Option<&Environment>> = Mutex::new(None);
    let mut started = STARTED.lock().expect("starting the runtime does not panic");
    if let Some(environment) = *started {
        return Ok(environment);
    }
    let path = library::locate(device != Device::Cpu)?;
    let environment = ort::init_from(&path)
        .map_err(|error| anyhow!("cannot load ONNX Runtime from {}: {error}", path.display()))?
        .with_telemetry(false)
        .build()?;
    environment.set_log_level(LogLevel::Fatal);
    Ok(started.insert(Box::leak(Box::new(environment))))
}

/// A value for one of a graph's inputs.
pub enum Input<'a> {
    /// Numbers.
    Tensor(&'a Tensor),
    /// A list of indices.
    Indices(&'a [i64]),
    /// One sequence of token ids or flags, as a batch.
    Sequence(&'a [i64]),
    /// An output of an earlier run, as it is.
    Output(&'a DynValue),
}

/// The named inputs of one run.
pub type Inputs<'a> = Vec<(&'a str, Input<'a>)>;

/// The named results of one run.
pub struct Outputs(FxHashMap<String, DynValue>);

impl From<SessionOutputs<'_>> for Outputs {
    fn from(outputs: SessionOutputs) -> Self {
        let owned = outputs
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value));
        Self(owned.collect())
    }
}

impl Outputs {
    /// Takes in `newer` outputs, in place of those with the same names.
    pub fn update(&mut self, newer: Self) {
        self.0.extend(newer.0);
    }

    /// Every output, as an input of the same name.
    pub fn as_inputs(&self) -> Inputs<'_> {
        let named = self.0.iter();
        named
            .map(|(name, value)| (name.as_str(), Input::Output(value)))
            .collect()
    }

    /// The output `name`, to be handed to another graph.
    pub fn value(&self, name: &str) -> Result<&DynValue> {
        self.0
            .get(name)
            .with_context(|| format!("the graph has no output {name}"))
    }

    /// The numbers of the output `name`.
    pub fn floats(&self, name: &str) -> Result<&[f32]> {
        Ok(self.value(name)?.try_extract_tensor()?.1)
    }

    /// The indices of the output `name`.
    pub fn indices(&self, name: &str) -> Result<&[i64]> {
        Ok(self.value(name)?.try_extract_tensor()?.1)
    }
}

/// A loaded graph. It uses one core: callers keep a session for each worker, which scales better
/// than threads within an operator.
pub struct Session(ort::session::Session, Device);

impl Session {
    /// Loads a serialised ONNX model, on the first of several GPUs.
    pub fn new(onnx: &[u8], device: Device) -> Result<Self> {
        let plain = |error: ort::Error<_>| anyhow!("{error}");
        let mut builder = ort::session::Session::builder(environment(device)?)?
            .with_intra_threads(1)
            .map_err(plain)?
            .with_flush_to_zero()
            .map_err(plain)?
            // Shapes change from run to run, and a plan for each would only take memory.
            .with_memory_pattern(false)
            .map_err(plain)?
            // Our graphs have this fused operator where it is the faster.
            .with_disabled_optimizers("SkipLayerNormFusion")
            .map_err(plain)?;
        if let Device::Cuda(gpus) = device {
            let provider = ort::ep::CUDA::default()
                .with_device_id(gpus.first())
                // Many sessions share a GPU, so none may take twice the memory that it needs.
                .with_arena_extend_strategy(ArenaExtendStrategy::SameAsRequested);
            let provider = provider.build().error_on_failure();
            builder = builder
                .with_execution_providers([provider])
                .map_err(plain)?;
        }
        Ok(Self(builder.commit_from_memory(onnx)?, device))
    }

    /// Computes every output. Inputs that the graph does not have are passed over.
    pub fn run(&mut self, inputs: Inputs) -> Result<Outputs> {
        let mut values: Vec<(Cow<str>, SessionInputValue)> = Vec::with_capacity(inputs.len());
        for (name, input) in self.known(inputs) {
            let value = match input {
                Input::Tensor(tensor) => {
                    TensorRef::from_array_view((tensor.shape.clone(), &tensor.data[..]))?.into()
                }
                Input::Indices(indices) => {
                    TensorRef::from_array_view(([indices.len()], indices))?.into()
                }
                Input::Sequence(ids) => TensorRef::from_array_view(([1, ids.len()], ids))?.into(),
                Input::Output(value) => value.into(),
            };
            values.push((name.into(), value));
        }
        Ok(self.0.run(values)?.into())
    }

    /// Like [`Self::run`], but only the outputs that are `read` leave the device. The others can
    /// be handed to another run.
    pub fn run_on_device(&mut self, inputs: Inputs, read: &[&str]) -> Result<Outputs> {
        let mut binding = self.0.create_binding()?;
        for (name, input) in self.known(inputs) {
            // Bound as copies of our own: `ort` deadlocks when it copies a borrowed tensor itself.
            match input {
                Input::Tensor(Tensor { shape, data }) => binding.bind_input(
                    name,
                    &ort::value::Tensor::from_array((shape.clone(), data.clone()))?,
                ),
                Input::Indices(indices) => binding.bind_input(
                    name,
                    &ort::value::Tensor::from_array(([indices.len()], indices.to_vec()))?,
                ),
                Input::Sequence(_) => bail!("no graph with a cache takes token ids"),
                Input::Output(value) => binding.bind_input(name, value),
            }?;
        }
        for output in self.0.outputs() {
            let (place, number) = match self.1 {
                Device::Cuda(gpus) if !read.contains(&output.name()) => {
                    (AllocationDevice::CUDA, gpus.first())
                }
                _ => (AllocationDevice::CPU, 0),
            };
            let memory =
                MemoryInfo::new(place, number, AllocatorType::Device, MemoryType::Default)?;
            binding.bind_output_to_device(output.name(), &memory)?;
        }
        Ok(self.0.run_binding(&binding)?.into())
    }

    fn known<'a>(&self, mut inputs: Inputs<'a>) -> Inputs<'a> {
        inputs.retain(|(name, _)| self.0.inputs().iter().any(|known| known.name() == *name));
        inputs
    }
}
