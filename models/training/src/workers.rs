//! Workers that take jobs side by side, such as sessions of one graph.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use kpindex_models::runtime::{Device, Session};
use rayon::prelude::*;

pub(crate) struct Workers<W = Session>(Vec<W>);

impl Workers {
    pub fn new(onnx: &[u8], device: Device, threads: usize) -> Result<Self> {
        Self::with(device.workers(threads), |number| {
            Session::new(onnx, device.of_worker(number))
        })
    }
}

impl<W: Send> Workers<W> {
    pub fn with(count: usize, make: impl FnMut(usize) -> Result<W>) -> Result<Self> {
        (0..count).map(make).collect::<Result<_>>().map(Self)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The results of `work`, in the order of `jobs`.
    pub fn map<J: Sync, R: Send>(
        &mut self,
        jobs: &[J],
        work: impl Fn(&mut W, &J) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let next = AtomicUsize::new(0);
        let mut results: Vec<(usize, Result<R>)> = (self.0.par_iter_mut())
            .flat_map_iter(|worker| {
                std::iter::from_fn(|| {
                    let number = next.fetch_add(1, Ordering::Relaxed);
                    Some((number, work(worker, jobs.get(number)?)))
                })
            })
            .collect();
        results.sort_by_key(|(number, _)| *number);
        results.into_iter().map(|(_, result)| result).collect()
    }
}
