//! A term's matches, laid out in memory for fast ranking.
//!
//! Beside its exact strength each match has an *impact*: its score as an integer fraction of the
//! term's best score, rounded down. Impacts add up quickly to an estimate of a document's score.

use std::ops::Range;

use super::bm25::Strength;
use super::estimates::{Estimates, WINDOW, scaled};
use crate::DocNumber;

/// From one document in this many, adding a byte for every document beats visiting the matches.
const DENSE_FROM: usize = 16;

/// Looking one document up costs about as much as passing over this many entries.
const ENTRIES_PER_LOOKUP: usize = 32;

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
    pub fn add_estimates(&self, window: usize, units: u16, estimates: &mut Estimates) {
        match &self.layout {
            Layout::Sparse {
                entries,
                window_starts,
            } => {
                for entry in &entries[window_range(window_starts, window)] {
                    estimates.0[usize::from(entry.offset) % WINDOW] += scaled(entry.impact, units);
                }
            }
            Layout::Dense { impacts, .. } => {
                estimates.add_all(&impacts.as_chunks().0[window], units)
            }
        }
    }

    /// The most that rounding takes from what [`add_estimates`](Self::add_estimates) adds: a unit
    /// each for `units` and for the product, and the share that an impact has lost.
    pub fn rounding_loss(&self, units: u16) -> f64 {
        let lost_impact = match self.layout {
            Layout::Sparse { .. } => 2.0,
            Layout::Dense { .. } => 257.0,
        };
        2.0 + f64::from(units) * lost_impact / f64::from(u16::MAX)
    }

    /// Adds the term's exact score to the sum of each of the `candidates`.
    ///
    /// Which of them match is unpredictable, so the loops avoid branching on it: that lets the
    /// processor wait for many strengths at once.
    #[inline(always)]
    pub fn add_scores(&self, weight: f32, candidates: &mut Candidates, sums: &mut [f64]) {
        let Candidates {
            documents,
            slots,
            found,
        } = candidates;
        let (found, mut count) = (found.as_mut_slice(), 0);
        if let Some((first, entries)) = self.entries_to_scan(documents) {
            for (entry, position) in entries.iter().zip(first..) {
                let slot = slots[usize::from(entry.offset) % WINDOW];
                found[count] = (slot, position);
                count += usize::from(slot != 0);
            }
        } else {
            for (&document, slot) in documents.iter().zip(1..) {
                let (position, matches) = self.position(document);
                found[count] = (slot, position as u32);
                count += usize::from(matches);
            }
        }
        for &(slot, position) in &found[..count] {
            sums[usize::from(slot) - 1] +=
                f64::from(self.strengths[position as usize].score(weight));
        }
    }

    /// The entries of the candidates' window and the first one's position, if they are few.
    #[inline(always)]
    fn entries_to_scan(&self, candidates: &[DocNumber]) -> Option<(u32, &[Entry])> {
        let Layout::Sparse {
            entries,
            window_starts,
        } = &self.layout
        else {
            return None;
        };
        let range = window_range(window_starts, candidates[0] as usize / WINDOW);
        (range.len() < ENTRIES_PER_LOOKUP * candidates.len())
            .then(|| (range.start as u32, &entries[range]))
    }

    /// The term's strength in a document, if that matches.
    pub fn strength(&self, document: DocNumber) -> Option<Strength> {
        let (position, matches) = self.position(document);
        matches.then(|| self.strengths[position])
    }

    /// Where a document's strength is or would be, and whether it is there.
    #[inline(always)]
    fn position(&self, document: DocNumber) -> (usize, bool) {
        let document = document as usize;
        match &self.layout {
            Layout::Sparse {
                entries,
                window_starts,
            } => {
                let range = window_range(window_starts, document / WINDOW);
                let offset = (document % WINDOW) as u16;
                let found =
                    entries[range.clone()].binary_search_by_key(&offset, |entry| entry.offset);
                (
                    range.start + found.unwrap_or_else(|position| position),
                    found.is_ok(),
                )
            }
            Layout::Dense { groups, .. } => {
                let Group { members, preceding } = groups[document / 32];
                let bit = 1 << (document % 32);
                (
                    (preceding + (members & (bit - 1)).count_ones()) as usize,
                    members & bit != 0,
                )
            }
        }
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

/// The documents of one window that are to be scored exactly.
pub struct Candidates<'a> {
    documents: &'a [DocNumber],
    /// At each one's place in the window, its position in `documents` plus 1; elsewhere 0.
    slots: [u16; WINDOW],
    /// Room for the slots and positions of one term's matches among them, and one spare.
    found: Vec<(u16, u32)>,
}

impl<'a> Candidates<'a> {
    pub fn new() -> Self {
        Self {
            documents: &[],
            slots: [0; _],
            found: Vec::new(),
        }
    }

    /// Moves on to `documents`, of which there must be some, all in one window.
    pub fn replace(&mut self, documents: &'a [DocNumber]) {
        for &document in self.documents {
            self.slots[document as usize % WINDOW] = 0;
        }
        for (slot, &document) in (1..).zip(documents) {
            self.slots[document as usize % WINDOW] = slot;
        }
        self.documents = documents;
        self.found.resize(documents.len() + 1, (0, 0));
    }
}
