//! Sessions of one graph, run side by side.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use kpindex_models::runtime::{Device, Session};
use rayon::prelude::*;

pub(crate) struct Workers(Vec<Session>);

impl Workers {
    pub fn new(onnx: &[u8], device: Device, threads: usize) -> Result<Self> {
        (0..device.workers(threads))
            .map(|_| Session::new(onnx, device))
            .collect::<Result<_>>()
            .map(Self)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// The results of `work`, in the order of `jobs`.
    pub fn map<J: Sync, R: Send>(
        &mut self,
        jobs: &[J],
        work: impl Fn(&mut Session, &J) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let next = AtomicUsize::new(0);
        let mut results: Vec<(usize, Result<R>)> = (self.0.par_iter_mut())
            .flat_map_iter(|session| {
                std::iter::from_fn(|| {
                    let number = next.fetch_add(1, Ordering::Relaxed);
                    Some((number, work(session, jobs.get(number)?)))
                })
            })
            .collect();
        results.sort_by_key(|(number, _)| *number);
        results.into_iter().map(|(_, result)| result).collect()
    }
}
