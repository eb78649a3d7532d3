//! Finds the best documents exactly, while scoring few of them exactly.
//!
//! A first pass adds 16-bit estimates for all documents, which vector instructions do many at a
//! time. An estimate misses the score by less than a known margin, so only documents within that
//! margin of the k-th best estimate can be hits. A second pass scores those as Lucene does.

use super::Hit;
use super::estimates::{Estimates, LANES, WINDOW, at_least};
use super::term_list::{Candidates, TermList};
use crate::{DocNumber, Index};

/// The estimate of a document that is best for every term; a little is spare for rounding.
const TOTAL_UNITS: f64 = 65_500.0;
/// The bar rises in steps of this many units.
const STEP: usize = 32;
/// Up to so many, ties are broken by comparing the ids themselves.
const FEW_CANDIDATES: usize = 256;

/// A query term: its matches, and its idf times its boost.
pub type Clause<'a> = (&'a TermList, f32);

/// The best `k` matches, by score and then by id.
pub fn top_hits(index: &Index, clauses: &[Clause], k: usize) -> Vec<Hit> {
    if k == 0 || clauses.is_empty() {
        return Vec::new();
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
        #[target_feature(enable = "avx2,popcnt")]
        fn with_avx2(index: &Index, clauses: &[Clause], k: usize) -> Vec<Hit> {
            rank(index, clauses, k)
        }
        // SAFETY: the processor has both features, as was just checked.
        return unsafe { with_avx2(index, clauses, k) };
    }
    rank(index, clauses, k)
}

/// Every match, in order, and each one's score.
pub fn all_scores(index: &Index, clauses: &[Clause]) -> (Vec<DocNumber>, Vec<f64>) {
    let documents = all_matches(clauses, index.len() as usize);
    let scores = exact_scores(clauses, &documents);
    (documents, scores)
}

/// Inlined with all that it calls, so that each caller compiles it for its own instructions.
#[inline(always)]
fn rank(index: &Index, clauses: &[Clause], k: usize) -> Vec<Hit> {
    let documents = index.len() as usize;
    let candidates =
        likely_hits(clauses, documents, k).unwrap_or_else(|| all_matches(clauses, documents));
    let scores = exact_scores(clauses, &candidates);
    // Ranking all ids takes longer than a search, and a few are quicker compared as they are.
    let ranks = (candidates.len() > FEW_CANDIDATES).then(|| index.id_ranks());
    // Scores are never negative, so their bits order as they do.
    let mut ranked: Vec<(u64, DocNumber)> = candidates
        .iter()
        .zip(scores)
        .map(|(&document, score)| {
            let rank = ranks.map_or(0, |ranks| ranks[document as usize]);
            let key = u64::from(!(score as f32).to_bits()) << 32 | u64::from(rank);
            (key, document)
        })
        .collect();
    if ranks.is_none() {
        ranked.sort_unstable_by(|a, b| {
            (a.0.cmp(&b.0)).then_with(|| index.id(a.1).cmp(index.id(b.1)))
        });
        ranked.truncate(k);
    } else {
        if ranked.len() > k {
            ranked.select_nth_unstable_by_key(k, |&(key, _)| key);
            ranked.truncate(k);
        }
        ranked.sort_unstable_by_key(|&(key, _)| key);
    }
    let hit = |&(key, document): &(u64, DocNumber)| Hit {
        document,
        score: f32::from_bits(!((key >> 32) as u32)),
    };
    ranked.iter().map(hit).collect()
}

/// A superset of the hits in document order, unless the estimates can rule no match out.
#[inline(always)]
fn likely_hits(clauses: &[Clause], documents: usize, k: usize) -> Option<Vec<DocNumber>> {
    let best_score = |&(list, weight): &Clause| f64::from(weight) * f64::from(list.best_share);
    let scale = TOTAL_UNITS / clauses.iter().map(best_score).sum::<f64>();
    let units: Vec<u16> = clauses
        .iter()
        .map(|clause| (best_score(clause) * scale) as u16)
        .collect();
    let margin = clauses.iter().zip(&units).map(|(&(list, weight), &units)| {
        let f32_error = 4.0 * f64::from(f32::EPSILON) * f64::from(weight) * scale;
        list.rounding_loss(units) + f32_error
    });
    // One unit more, for scores that tie only once they are narrowed to f32.
    let mut shortlist = Shortlist::new(k, (margin.sum::<f64>().ceil() + 1.0) as u16);
    let mut estimates = Estimates([0; _]);
    for window in 0..documents.div_ceil(WINDOW) {
        estimates.0.fill(0);
        for ((list, _), &units) in clauses.iter().zip(&units) {
            list.add_estimates(window, units, &mut estimates);
        }
        for (lanes, first) in estimates
            .0
            .as_chunks::<LANES>()
            .0
            .iter()
            .zip((window * WINDOW..).step_by(LANES))
        {
            shortlist.offer(first as DocNumber, lanes);
        }
    }
    shortlist.finish()
}

/// The documents whose estimates came within the margin of the k-th best seen so far.
struct Shortlist {
    k: usize,
    margin: u16,
    /// The lowest estimate that is still taken.
    bar: u16,
    taken: Vec<(DocNumber, u16)>,
    /// How many estimates were taken in each step.
    counts: [u32; (1 << 16) / STEP],
    /// The step that holds the k-th best estimate, and the number of estimates above that step.
    kth_step: usize,
    above: usize,
}

impl Shortlist {
    fn new(k: usize, margin: u16) -> Self {
        let taken = Vec::with_capacity(k.min(WINDOW) * 8);
        Self {
            k,
            margin,
            bar: 1,
            taken,
            counts: [0; _],
            kth_step: 0,
            above: 0,
        }
    }

    #[inline(always)]
    fn offer(&mut self, first: DocNumber, estimates: &[u16; LANES]) {
        let passed = at_least(estimates, self.bar);
        if passed == 0 {
            return;
        }
        for lane in set_bits(passed) {
            let estimate = estimates[lane as usize % LANES];
            self.taken.push((first + lane, estimate));
            let step = usize::from(estimate) / STEP;
            self.counts[step] += 1;
            self.above += usize::from(step > self.kth_step);
        }
        while self.above >= self.k {
            self.kth_step += 1;
            self.above -= self.counts[self.kth_step] as usize;
        }
        self.bar = ((self.kth_step * STEP) as u16)
            .saturating_sub(self.margin)
            .max(1);
    }

    /// `None` if a match with an estimate of 0 might be a hit.
    fn finish(mut self) -> Option<Vec<DocNumber>> {
        (self.kth_step * STEP > usize::from(self.margin)).then(|| {
            self.taken.retain(|&(_, estimate)| estimate >= self.bar);
            self.taken.iter().map(|&(document, _)| document).collect()
        })
    }
}

#[inline(always)]
fn set_bits(mut bits: u32) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros());
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

fn all_matches(clauses: &[Clause], documents: usize) -> Vec<DocNumber> {
    let mut bits = vec![0; documents.div_ceil(32)];
    for (list, _) in clauses {
        list.mark_matches(&mut bits);
    }
    let groups = (0..).zip(bits);
    groups
        .flat_map(|(group, bits)| set_bits(bits).map(move |bit| group * 32 + bit))
        .collect()
}

/// Term scores are f32 and their sum is f64, as in Lucene.
#[inline(always)]
fn exact_scores(clauses: &[Clause], documents: &[DocNumber]) -> Vec<f64> {
    let mut sums = Vec::with_capacity(documents.len());
    let mut candidates = Candidates::new();
    for window in documents.chunk_by(|&one, &next| one as usize / WINDOW == next as usize / WINDOW)
    {
        candidates.replace(window);
        let done = sums.len();
        sums.resize(done + window.len(), 0.0);
        for &(list, weight) in clauses {
            list.add_scores(weight, &mut candidates, &mut sums[done..]);
        }
    }
    sums
}
