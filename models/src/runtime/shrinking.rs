//! Batches that shrink when a device runs out of memory.

use anyhow::{Error, Result};

/// How ONNX Runtime's arena, CUDA and cuBLAS say it.
const OUT_OF_MEMORY: [&str; 4] = [
    "Failed to allocate memory",
    "is smaller than requested bytes",
    "out of memory",
    "ALLOC_FAILED",
];

fn is_out_of_memory(error: &Error) -> bool {
    let message = format!("{error:#}");
    OUT_OF_MEMORY.iter().any(|words| message.contains(words))
}

/// The most items to take at once: all, until that has failed.
#[derive(Default)]
pub(crate) struct Shrinking(Option<usize>);

impl Shrinking {
    /// Runs `work` over all `items`. A part that does not fit is halved, for later calls too.
    pub fn run<T, R>(
        &mut self,
        mut items: &[T],
        mut work: impl FnMut(&[T]) -> Result<Vec<R>>,
    ) -> Result<Vec<R>> {
        let mut results = Vec::with_capacity(items.len());
        while !items.is_empty() {
            let (part, rest) = items.split_at(items.len().min(self.0.unwrap_or(usize::MAX)));
            match work(part) {
                Err(error) if part.len() > 1 && is_out_of_memory(&error) => {
                    self.0 = Some(part.len() / 2);
                }
                found => {
                    results.extend(found?);
                    items = rest;
                }
            }
        }
        Ok(results)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::ensure;

    use super::*;

    #[test]
    fn halves_until_it_fits_and_remembers() {
        let (items, mut shrinking) = (Vec::from_iter(0..10), Shrinking::default());
        let mut run = |room: usize, message: &str| {
            let mut sizes = Vec::new();
            let results = shrinking.run(&items, |part| {
                sizes.push(part.len());
                ensure!(part.len() <= room, "{message}");
                Ok(part.to_vec())
            });
            (results.ok(), sizes)
        };
        let full = "Failed to allocate memory for requested buffer of size 9";
        assert_eq!(run(3, "no such input"), (None, vec![10]));
        assert_eq!(run(5, full), (Some(items.clone()), vec![10, 5, 5]));
        assert_eq!(run(5, full), (Some(items.clone()), vec![5, 5]));
        assert_eq!(run(0, full), (None, vec![5, 2, 1]));
    }
}
