//! Beam search over one document's target. A beam of 1 is greedy search.

use anyhow::{Result, ensure};

use super::{Markers, Token};

/// How targets are searched for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Search {
    /// How many hypotheses are followed.
    pub beam: usize,
    /// The most pieces that one can get.
    pub max_length: usize,
    /// The most phrases of each kind, present and absent, that a document gets.
    pub max_phrases: usize,
}

impl Default for Search {
    fn default() -> Self {
        Self {
            beam: 4,
            max_length: 40,
            max_phrases: 10,
        }
    }
}

impl Search {
    /// The widest beam. A document's cache grows with the beam, and the cost of attention with its square.
    pub const MAX_BEAM: usize = 200;

    /// The likeliest piece at each step.
    pub fn greedy() -> Self {
        Self {
            beam: 1,
            ..Self::default()
        }
    }

    /// Refuses settings that cannot work.
    pub fn check(&self) -> Result<()> {
        ensure!(
            (1..=Self::MAX_BEAM).contains(&self.beam),
            "the beam must be from 1 to {}",
            Self::MAX_BEAM
        );
        ensure!(
            self.max_length > 1,
            "a target needs room for at least two pieces"
        );
        ensure!(self.max_phrases > 0, "a document must be allowed a phrase");
        Ok(())
    }
}

/// A hypothesis gives no phrase if the best is this many times likelier. A wide beam fills with
/// sequences that began wrongly, and go on with confidence in what is wrong.
const MAX_ODDS: f32 = 1000.0;

/// A piece that may come next, and its probability.
pub(super) type Choice = (u32, f32);

#[derive(Clone, Default)]
struct Hypothesis {
    pieces: Vec<u32>,
    /// Where the cache holds each piece but the last.
    places: Vec<usize>,
    log_probability: f32,
    /// That of the pieces of the unfinished phrase alone.
    phrase_log_probability: f32,
}

/// A phrase that some hypothesis could have ended.
#[derive(Debug)]
pub(super) struct Found {
    pub pieces: Vec<u32>,
    /// That of its pieces and its end, given the phrases before it.
    pub probability: f32,
}

/// The state of one document's search.
pub(super) struct Beam<'a> {
    markers: &'a Markers,
    search: Search,
    live: Vec<Hypothesis>,
    /// How many hypotheses have reached the end marker.
    ended: usize,
    pub found: Vec<Found>,
}

impl<'a> Beam<'a> {
    pub fn new(markers: &'a Markers, search: Search) -> Self {
        let first = Hypothesis {
            pieces: markers.start[..1].to_vec(),
            ..Hypothesis::default()
        };
        Self {
            markers,
            search,
            live: vec![first],
            ended: 0,
            found: Vec::new(),
        }
    }

    /// Whether as many hypotheses have ended as the beam is wide, or none can go on.
    pub fn is_done(&self) -> bool {
        self.ended >= self.search.beam
    }

    /// How many choices [`Self::advance`] wants for each hypothesis: enough to fill the beam even
    /// if one is the end.
    pub fn choices(&self) -> usize {
        self.search.beam + 1
    }

    /// The last token of each hypothesis, and then repeats that fill a batch's row.
    pub fn tokens(&self) -> impl Iterator<Item = Token<'_>> {
        self.live.iter().cycle().map(|hypothesis| Token {
            pieces: &hypothesis.pieces,
            places: &hypothesis.places,
        })
    }

    /// Takes each hypothesis's likeliest choices, best first. Their tokens are in the cache from
    /// `first_place` on.
    pub fn advance(&mut self, first_place: usize, choices: impl Iterator<Item = Vec<Choice>>) {
        let Markers {
            start,
            separator,
            end,
        } = self.markers;
        let least = self.live[0].log_probability - MAX_ODDS.ln();
        let mut candidates = Vec::new();
        for ((parent, hypothesis), mut choices) in self.live.iter().enumerate().zip(choices) {
            if let Some(&forced) = start.get(hypothesis.pieces.len()) {
                choices = vec![(forced, 1.0)];
            }
            let current = self
                .markers
                .phrases(&hypothesis.pieces)
                .next_back()
                .unwrap_or_default();
            let is_ending = |(piece, _): &&Choice| piece == separator || piece == end;
            if hypothesis.log_probability >= least
                && !current.is_empty()
                && choices
                    .iter()
                    .take(self.search.beam)
                    .any(|choice| is_ending(&choice))
            {
                let ending: f32 = choices
                    .iter()
                    .filter(is_ending)
                    .map(|(_, chance)| chance)
                    .sum();
                self.found.push(Found {
                    pieces: current.to_vec(),
                    probability: hypothesis.phrase_log_probability.exp() * ending,
                });
            }
            candidates.extend(choices.into_iter().map(|(piece, chance)| {
                (
                    hypothesis.log_probability + chance.ln(),
                    parent,
                    piece,
                    chance,
                )
            }));
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        let mut live = Vec::new();
        for (rank, (log_probability, parent, piece, chance)) in candidates.into_iter().enumerate() {
            if piece == *end {
                self.ended += usize::from(rank < self.search.beam);
            } else if live.len() < self.search.beam {
                let mut child = self.live[parent].clone();
                child.pieces.push(piece);
                child.places.push(first_place + parent);
                child.log_probability = log_probability;
                child.phrase_log_probability = if piece == *separator {
                    0.0
                } else {
                    child.phrase_log_probability + chance.ln()
                };
                live.push(child);
            }
        }
        match live.first() {
            Some(best) if best.pieces.len() < start.len() + self.search.max_length => {
                self.live = live
            }
            _ => self.ended = self.search.beam,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

    use super::*;

    const SEPARATOR: u32 = 0;
    const END: u32 = 1;

    /// A made-up model of four pieces, whose probabilities depend on the whole target and the seed.
    fn choices(seed: u64, target: &[u32]) -> Vec<Choice> {
        let weight = |piece| {
            (500 + BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, target, piece))
                % 1000) as f32
        };
        let total: f32 = (0..4).map(weight).sum();
        let mut choices: Vec<Choice> = (0..4).map(|piece| (piece, weight(piece) / total)).collect();
        choices.sort_by(|a, b| b.1.total_cmp(&a.1));
        choices
    }

    fn search(seed: u64, beam: usize, max_length: usize) -> Vec<Found> {
        let markers = Markers {
            start: vec![8, 9],
            separator: SEPARATOR,
            end: END,
        };
        let mut beam = Beam::new(
            &markers,
            Search {
                beam,
                max_length,
                ..Search::default()
            },
        );
        let mut cache: Vec<u32> = Vec::new();
        while !beam.is_done() {
            let (first_place, mut all) = (cache.len(), Vec::new());
            for Token { pieces, places } in beam.tokens().take(beam.search.beam) {
                let (last, before) = pieces.split_last().unwrap();
                assert!(places.iter().map(|&place| &cache[place]).eq(before));
                cache.push(*last);
                all.push(
                    choices(seed, pieces)
                        .into_iter()
                        .take(beam.choices())
                        .collect(),
                );
            }
            beam.advance(first_place, all.into_iter());
        }
        beam.found
    }

    #[test]
    fn a_beam_of_one_finds_the_phrases_of_the_greedy_sequence() {
        for seed in 0..200 {
            let mut target = vec![8, 9];
            while target.len() < 14 && target.last() != Some(&END) {
                target.push(choices(seed, &target)[0].0);
            }
            let mut phrases: Vec<&[u32]> = target[2..].split(|&piece| piece <= END).collect();
            phrases.pop();
            phrases.retain(|phrase| !phrase.is_empty());
            assert!(
                search(seed, 1, 12)
                    .iter()
                    .map(|found| &found.pieces[..])
                    .eq(phrases)
            );
        }
    }

    #[test]
    fn a_beam_that_drops_nothing_finds_every_first_phrase_with_its_probability() {
        for seed in 0..20 {
            // A phrase is found first where it stands first.
            let mut first = search(seed, 100, 4);
            first.sort_by_key(|found| found.pieces.clone());
            first.dedup_by_key(|found| found.pieces.clone());
            assert_eq!(first.len(), 2 + 4 + 8);
            for Found {
                pieces,
                probability,
                ..
            } in first
            {
                let target = [&[8, 9], &pieces[..]].concat();
                let chance = |length: usize, piece| {
                    choices(seed, &target[..length])
                        .iter()
                        .find(|choice| choice.0 == piece)
                        .unwrap()
                        .1
                };
                let spelling: f32 = (2..target.len())
                    .map(|length| chance(length, target[length]))
                    .product();
                let ending = chance(target.len(), SEPARATOR) + chance(target.len(), END);
                assert!((probability - spelling * ending).abs() < 1e-6);
            }
        }
    }
}
