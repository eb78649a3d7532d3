//! A term's matches, laid out in memory for fast ranking.
//!
//! Beside its exact strength each match has an *impact*: its score as an integer fraction of the
//! term's best score, rounded down. Impacts add up quickly to an estimate of a document's score.

use std::ops::Range;

use super::bm25::Strength;
use crate::DocNumber;

/// Documents are ranked this many at a time, so that their estimates stay in the fastest cache.
pub const WINDOW: usize = 8192;

/// From one document in this many, adding a byte for every document beats visiting the matches.
const DENSE_FROM: usize = 16;

pub struct TermList {
    pub idf: f32,
    /// The highest share of the term's weight that a document earns.
    pub best_share: f32,
    /// In document order.
    strengths: Vec<Strength>,
    layout: Layout,
}

enum Layout {
    Sparse {
        entries: Vec<Entry>,
        /// Where each window's entries start, and where the last window's end.
        window_starts: Vec<u32>,
    },
    Dense {
        /// The high byte of every document's impact.
        impacts: Vec<u8>,
        groups: Vec<Group>,
    },
}

#[derive(Clone, Copy)]
struct Entry {
    /// The document's place in its window.
    offset: u16,
    impact: u16,
}

/// Which of 32 consecutive documents match, and how many matches precede them.
#[derive(Clone, Copy, Default)]
struct Group {
    members: u32,
    preceding: u32,
}

impl TermList {
    pub fn new(idf: f32, matches: &[(DocNumber, Strength)], documents: usize) -> Self {
        let strengths: Vec<Strength> = matches.iter().map(|&(_, strength)| strength).collect();
        let best_share = strengths
            .iter()
            .map(|strength| strength.score(1.0))
            .fold(f32::EPSILON, f32::max);
        let scale = f32::from(u16::MAX) / best_share;
        let impact = |strength: Strength| (strength.score(1.0) * scale) as u16;
        let windows = documents.div_ceil(WINDOW);
        let layout = if matches.len() * DENSE_FROM >= documents {
            let mut impacts = vec![0; windows * WINDOW];
            let mut groups = vec![Group::default(); documents.div_ceil(32)];
            for &(document, strength) in matches {
                impacts[document as usize] = (impact(strength) >> 8) as u8;
                groups[document as usize / 32].members |= 1 << (document % 32);
            }
            let mut preceding = 0;
            for group in &mut groups {
                group.preceding = preceding;
                preceding += group.members.count_ones();
            }
            Layout::Dense { impacts, groups }
        } else {
            let entry = |&(document, strength): &(DocNumber, Strength)| Entry {
                offset: (document as usize % WINDOW) as u16,
                impact: impact(strength),
            };
            let start = |window| {
                matches.partition_point(|&(document, _)| (document as usize) < window * WINDOW)
                    as u32
            };
            Layout::Sparse {
                entries: matches.iter().map(entry).collect(),
                window_starts: (0..=windows).map(start).collect(),
            }
        };
        Self {
            idf,
            best_share,
            strengths,
            layout,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.strengths.is_empty()
    }

    pub fn memory(&self) -> usize {
        let layout = match &self.layout {
            Layout::Sparse {
                entries,
                window_starts,
            } => size_of_val(&entries[..]) + size_of_val(&window_starts[..]),
            Layout::Dense { impacts, groups } => impacts.len() + size_of_val(&groups[..]),
        };
        size_of::<Self>() + size_of_val(&self.strengths[..]) + layout
    }

    /// Adds to each estimate of a window its document's impact, scaled to at most `units`.
    #[inline(always)]
    pub fn add_estimates(&self, window: usize, units: u16, estimates: &mut [u16; WINDOW]) {
        let scaled = |impact: u16| ((u32::from(impact) * u32::from(units)) >> 16) as u16;
        match &self.layout {
            Layout::Sparse {
                entries,
                window_starts,
            } => {
                for entry in &entries[window_range(window_starts, window)] {
                    estimates[usize::from(entry.offset) % WINDOW] += scaled(entry.impact);
                }
            }
            Layout::Dense { impacts, .. } => {
                for (estimate, &impact) in estimates
                    .iter_mut()
                    .zip(&impacts[window * WINDOW..][..WINDOW])
                {
                    *estimate += scaled(u16::from(impact) << 8);
                }
            }
        }
    }

    /// The most that rounding takes from what [`add_estimates`](Self::add_estimates) adds: up to
    /// a unit each for `units`, the impact and their product, and a dense impact's low byte.
    pub fn rounding_loss(&self, units: u16) -> u32 {
        match self.layout {
            Layout::Sparse { .. } => 4,
            Layout::Dense { .. } => 4 + u32::from(units).div_ceil(256),
        }
    }

    /// Adds the exact scores of `candidates`, which lie in one window, to `sums`.
    ///
    /// `slots` holds, at each candidate's place in the window, its position in `candidates` plus 1.
    #[inline(always)]
    pub fn add_scores(
        &self,
        weight: f32,
        candidates: &[DocNumber],
        slots: &[u16; WINDOW],
        sums: &mut [f64],
    ) {
        if let Layout::Sparse {
            entries,
            window_starts,
        } = &self.layout
        {
            let range = window_range(window_starts, candidates[0] as usize / WINDOW);
            // A look-up costs about as much as passing over this many entries.
            if range.len() < 16 * candidates.len() {
                for (entry, strength) in entries[range.clone()].iter().zip(&self.strengths[range]) {
                    if let Some(position) = slots[usize::from(entry.offset) % WINDOW].checked_sub(1)
                    {
                        sums[usize::from(position)] += f64::from(strength.score(weight));
                    }
                }
                return;
            }
        }
        for (&document, sum) in candidates.iter().zip(sums) {
            if let Some(strength) = self.strength(document) {
                *sum += f64::from(strength.score(weight));
            }
        }
    }

    /// The term's strength in a document, if that matches.
    #[inline(always)]
    pub fn strength(&self, document: DocNumber) -> Option<Strength> {
        let document = document as usize;
        let position = match &self.layout {
            Layout::Sparse {
                entries,
                window_starts,
            } => {
                let range = window_range(window_starts, document / WINDOW);
                let offset = (document % WINDOW) as u16;
                range.start
                    + entries[range]
                        .binary_search_by_key(&offset, |entry| entry.offset)
                        .ok()?
            }
            Layout::Dense { groups, .. } => {
                let Group { members, preceding } = groups[document / 32];
                let bit = 1 << (document % 32);
                if members & bit == 0 {
                    return None;
                }
                (preceding + (members & (bit - 1)).count_ones()) as usize
            }
        };
        Some(self.strengths[position])
    }

    /// Sets the bit of each matching document.
    pub fn mark_matches(&self, bits: &mut [u32]) {
        match &self.layout {
            Layout::Sparse {
                entries,
                window_starts,
            } => {
                for window in 0..window_starts.len() - 1 {
                    for entry in &entries[window_range(window_starts, window)] {
                        let document = window * WINDOW + usize::from(entry.offset);
                        bits[document / 32] |= 1 << (document % 32);
                    }
                }
            }
            Layout::Dense { groups, .. } => {
                for (bits, group) in bits.iter_mut().zip(groups) {
                    *bits |= group.members;
                }
            }
        }
    }
}

#[inline(always)]
fn window_range(window_starts: &[u32], window: usize) -> Range<usize> {
    window_starts[window] as usize..window_starts[window + 1] as usize
}
