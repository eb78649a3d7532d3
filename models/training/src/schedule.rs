//! Which samples make up each step. It follows from the seed alone, so a resumed run draws what
//! an unbroken one would.

use kpindex_models::prompt::Template;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::example::{Example, Sample};
use crate::objective::Drawn;
use crate::recipe::Training;

/// Micro-batches whose samples are sorted by length together: little padding, yet other company
/// each epoch.
const SORTED_TOGETHER: usize = 128;

/// The generator for one purpose, which `stream` numbers.
pub(crate) fn rng(training: &Training, stream: usize) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(training.seed);
    rng.set_stream(stream as u64);
    rng
}

pub(crate) fn steps_per_epoch(examples: usize, training: &Training) -> usize {
    (examples * training.shuffles).div_ceil(training.batch_size)
}

/// Every mask-predict sample of one epoch, counted from 1.
pub(crate) fn epoch<'a>(
    examples: &'a [Example],
    template: &Template,
    training: &Training,
    epoch: usize,
) -> Vec<MicroBatch<Drawn<'a>>> {
    let mut rng = rng(training, epoch);
    let draws = examples
        .iter()
        .enumerate()
        .flat_map(|example| std::iter::repeat_n(example, training.shuffles));
    let samples =
        draws.map(|(number, example)| (number, example, example.sample(template, &mut rng)));
    let length = |(_, example, sample): &(_, &Example, Sample)| {
        (example.tokens.len().div_ceil(8), sample.prompt.pieces.len())
    };
    micro_batches(samples.collect(), length, training, &mut rng)
}

/// The samples that a worker takes at once.
pub(crate) struct MicroBatch<T> {
    pub samples: Vec<T>,
    /// For dropout, and whatever else is drawn for these samples.
    pub rng: ChaCha8Rng,
}

/// Shuffles an epoch's samples into micro-batches of like `length`.
pub(crate) fn micro_batches<T, L: Ord>(
    mut samples: Vec<T>,
    length: impl Fn(&T) -> L,
    training: &Training,
    rng: &mut ChaCha8Rng,
) -> Vec<MicroBatch<T>> {
    samples.shuffle(rng);
    for pool in samples.chunks_mut(SORTED_TOGETHER * training.micro_batch_size) {
        pool.sort_by_key(&length);
    }
    let mut samples = samples.into_iter().peekable();
    let mut micro_batches = Vec::new();
    while samples.peek().is_some() {
        let samples = samples.by_ref().take(training.micro_batch_size).collect();
        micro_batches.push(MicroBatch {
            samples,
            rng: ChaCha8Rng::from_rng(rng),
        });
    }
    micro_batches.shuffle(rng);
    micro_batches
}
