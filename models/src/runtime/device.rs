//! Where graphs run, and how work is cut up for it.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};

use super::{Session, environment};
use crate::network::graph::{Element, Graph};

/// A worker spends most of its time on tokenising and decoding, so it takes many to fill a GPU.
const MAX_WORKERS_A_GPU: usize = 12;

/// Where a graph runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    /// One core a session.
    Cpu,
    /// NVIDIA GPUs, one a session.
    Cuda(Gpus),
}

/// One or more of the visible GPUs, a bit for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gpus(u64);

impl Gpus {
    const FIRST: Self = Self(1);

    fn numbers(self) -> impl Iterator<Item = u32> {
        (0..u64::BITS).filter(move |number| self.0 >> number & 1 == 1)
    }

    fn count(self) -> usize {
        self.0.count_ones() as usize
    }

    /// CUDA's number for the first of them.
    pub(super) fn first(self) -> i32 {
        self.0.trailing_zeros().cast_signed()
    }
}

impl Device {
    /// Tokens a batch: enough to fill a GPU, or few enough to stay in a core's cache.
    pub fn token_budget(self) -> usize {
        match self {
            Self::Cpu => 384,
            Self::Cuda(_) => 32_768,
        }
    }

    /// How many documents to hand a worker at once, so that it can form full batches.
    pub fn chunk_size(self) -> usize {
        match self {
            Self::Cpu => 48,
            Self::Cuda(_) => 1024,
        }
    }

    /// How many sessions to run side by side. On a GPU, one computes while the others prepare
    /// and decode.
    pub fn workers(self, threads: usize) -> usize {
        match self {
            Self::Cpu => threads.max(1),
            Self::Cuda(gpus) => threads.clamp(gpus.count(), MAX_WORKERS_A_GPU * gpus.count()),
        }
    }

    /// The part of it on which the worker with this number runs: GPUs take turns.
    pub fn of_worker(self, number: usize) -> Self {
        let Self::Cuda(gpus) = self else { return self };
        let own = gpus.numbers().nth(number % gpus.count());
        Self::Cuda(own.map_or(gpus, |own| Gpus(1 << own)))
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self::Cuda(gpus) = self else {
            return formatter.write_str("cpu");
        };
        let names: Vec<String> = gpus.numbers().map(|gpu| format!("cuda:{gpu}")).collect();
        formatter.write_str(&names.join(","))
    }
}

/// The device that the user asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DeviceChoice {
    /// The first GPU if it works, and otherwise the CPU.
    #[default]
    Auto,
    /// This device, or an error.
    Only(Device),
}

impl FromStr for DeviceChoice {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let bit = |name: &str| 1u64.checked_shl(name.trim().strip_prefix("cuda:")?.parse().ok()?);
        Ok(match name {
            "auto" => Self::Auto,
            "cpu" => Self::Only(Device::Cpu),
            "cuda" => Self::Only(Device::Cuda(Gpus::FIRST)),
            list => (list.split(','))
                .try_fold(0, |gpus, name| Some(gpus | bit(name)?))
                .map(|gpus| Self::Only(Device::Cuda(Gpus(gpus))))
                .context("expected auto, cpu, cuda, or a list such as cuda:0,cuda:1")?,
        })
    }
}

impl DeviceChoice {
    /// Starts the runtime. Returns the device, and a description that says why it was chosen.
    pub fn resolve(self) -> Result<(Device, String)> {
        let wanted = match self {
            Self::Auto => Device::Cuda(Gpus::FIRST),
            Self::Only(device) => device,
        };
        let description = match wanted {
            Device::Cpu => wanted.to_string(),
            Device::Cuda(gpus) => match probe(gpus) {
                Ok(()) => return Ok((wanted, wanted.to_string())),
                Err(reason) if self == Self::Auto => format!("cpu (no CUDA: {reason:#})"),
                Err(reason) => return Err(reason.context("cannot use CUDA")),
            },
        };
        environment(Device::Cpu)?;
        Ok((Device::Cpu, description))
    }
}

fn probe(gpus: Gpus) -> Result<()> {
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
    let onnx = graph.into_bytes();
    (0..gpus.count()).try_for_each(|number| {
        let gpu = Device::Cuda(gpus).of_worker(number);
        Session::new(&onnx, gpu).map(drop).context(gpu)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_take_turns_on_the_listed_gpus() {
        let Ok(DeviceChoice::Only(device)) = "cuda:3, cuda:0,cuda:3".parse() else {
            panic!("a list of GPUs is a device");
        };
        assert_eq!(device.to_string(), "cuda:0,cuda:3");
        let own = [0, 1, 2].map(|worker| device.of_worker(worker).to_string());
        assert_eq!(own, ["cuda:0", "cuda:3", "cuda:0"]);
        assert_eq!(
            [1, 5, 64].map(|threads| device.workers(threads)),
            [2, 5, 24]
        );
        for wrong in ["", "cuda:", "cuda:64", "cuda:-1", "cuda:0,", "cuda:0,cpu"] {
            assert!(wrong.parse::<DeviceChoice>().is_err(), "{wrong}");
        }
    }
}
