//! ONNX Runtime: devices and sessions.

pub mod cuda_libraries;
pub mod library;

use std::borrow::Cow;
use std::path::Path;
use std::str::FromStr;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ort::environment::Environment;
use ort::logging::LogLevel;
use ort::memory::{AllocationDevice, AllocatorType, MemoryInfo, MemoryType};
use ort::session::{SessionInputValue, SessionOutputs};
use ort::value::{DynValue, TensorRef};
use rustc_hash::FxHashMap;

use crate::network::graph::{Element, Graph};
use crate::weights::Tensor;

/// Where a graph runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    /// One core a session.
    Cpu,
    /// The first visible NVIDIA GPU.
    Cuda,
}

impl Device {
    /// Tokens a batch: enough to fill a GPU, or few enough to stay in a core's cache.
    pub fn token_budget(self) -> usize {
        match self {
            Self::Cpu => 384,
            Self::Cuda => 32_768,
        }
    }

    /// How many documents to hand a worker at once, so that it can form full batches.
    pub fn chunk_size(self) -> usize {
        match self {
            Self::Cpu => 48,
            Self::Cuda => 1024,
        }
    }

    /// How many sessions to run side by side. On a GPU, one computes while the others prepare
    /// and decode.
    pub fn workers(self, threads: usize) -> usize {
        match self {
            Self::Cpu => threads.max(1),
            Self::Cuda => threads.clamp(1, 4),
        }
    }
}

/// The device that the user asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// CUDA if it works, and otherwise the CPU.
    #[default]
    Auto,
    /// This device, or an error.
    Only(Device),
}

impl FromStr for DeviceChoice {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "auto" => Self::Auto,
            "cpu" => Self::Only(Device::Cpu),
            "cuda" => Self::Only(Device::Cuda),
            _ => bail!("expected auto, cpu or cuda"),
        })
    }
}

impl DeviceChoice {
    /// Starts the runtime. Returns the device, and a description that says why it was chosen.
    pub fn resolve(self) -> Result<(Device, String)> {
        let description = match self {
            Self::Only(Device::Cpu) => "cpu".to_owned(),
            Self::Only(Device::Cuda) | Self::Auto => match probe_cuda() {
                Ok(()) => return Ok((Device::Cuda, "cuda".to_owned())),
                Err(reason) if self == Self::Auto => format!("cpu (no CUDA: {reason:#})"),
                Err(reason) => return Err(reason.context("cannot use CUDA")),
            },
        };
        environment(Device::Cpu)?;
        Ok((Device::Cpu, description))
    }
}

fn probe_cuda() -> Result<()> {
    // Checked first, to spare a machine without a GPU the download of the GPU runtime.
    let has_driver = [
        "/dev/nvidiactl",
        "/dev/dxg",
        "C:/Windows/System32/nvcuda.dll",
    ];
    ensure!(
        has_driver.iter().any(|path| Path::new(path).exists()),
        "no NVIDIA driver was found"
    );
    let mut graph = Graph::default();
    let input = graph.input("input", Element::F32, 1);
    let output = graph.op("Relu", &[&input]);
    graph.output("output", &output, Element::F32);
    Session::new(&graph.into_bytes(), Device::Cuda).map(drop)
}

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
    let path = library::locate(device == Device::Cuda)?;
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
    /// Loads a serialised ONNX model.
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
        if device == Device::Cuda {
            let provider = ort::ep::CUDA::default().build().error_on_failure();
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
            let place = match self.1 {
                Device::Cuda if !read.contains(&output.name()) => AllocationDevice::CUDA,
                _ => AllocationDevice::CPU,
            };
            let memory = MemoryInfo::new(place, 0, AllocatorType::Device, MemoryType::Default)?;
            binding.bind_output_to_device(output.name(), &memory)?;
        }
        Ok(self.0.run_binding(&binding)?.into())
    }

    fn known<'a>(&self, mut inputs: Inputs<'a>) -> Inputs<'a> {
        inputs.retain(|(name, _)| self.0.inputs().iter().any(|known| known.name() == *name));
        inputs
    }
}
