//! Present keyphrases: spans of the document.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{Candidate, Reading, best, flag, shared_features, soft_log};
use crate::model::Model;
use crate::network::Tag;
use crate::phrase::ScoredPhrase;
use crate::tokenizer::Word;

const MAX_WORDS: usize = 6;
/// Below this probability, a span is a candidate only if it is repeated, or the bank has it.
const MIN_SPAN_PROBABILITY: f32 = 0.004;
/// How often a phrase of the bank must be a keyphrase where it occurs, times its occurrences.
const MIN_KEYNESS: f32 = 0.01;
/// The neighbours' phrases that are looked for beyond the window.
const FAVOURITES: usize = 30;

/// The spans that the likeliest tags mark, scored by their words' mean probability.
pub(super) fn tagged(reading: &Reading) -> Vec<ScoredPhrase> {
    let words = &reading.passage.words;
    let mut spans: Vec<Range<usize>> = Vec::new();
    for (
        word,
        Word {
            continues,
            is_content,
            ..
        },
    ) in words.iter().enumerate()
    {
        let tag = best(reading.tags(word).into_iter().enumerate(), 1)[0];
        match spans.last_mut() {
            _ if tag == Tag::Outside as usize => {}
            Some(span) if tag == Tag::Inside as usize && span.end == word && *continues => {
                span.end += 1
            }
            _ if *is_content => spans.push(word..word + 1),
            _ => {}
        }
    }
    let phrases = spans.into_iter().map(|mut span| {
        while !words[span.end - 1].is_content {
            span.end -= 1;
        }
        ScoredPhrase {
            phrase: spelling(reading, &span),
            score: mean_in_phrase(reading, &span),
        }
    });
    phrases.collect()
}

/// Where a phrase occurs, and how likely the tagger finds that to be exactly a keyphrase.
type Occurrence = (Range<usize>, f32);

/// Every run of words that could be a phrase.
struct Spans {
    /// For each word, the probabilities of the spans that begin there, by their length less one.
    probabilities: Vec<[f32; MAX_WORDS]>,
    /// The passage's stems, each followed by a space.
    stems: String,
    /// Where each word begins in those, and where the last ends.
    starts: Vec<usize>,
}

impl Spans {
    fn new(reading: &Reading) -> Self {
        let words = &reading.passage.words;
        let (mut stems, mut starts) = (String::new(), vec![0]);
        let mut probabilities = vec![[0.0; MAX_WORDS]; words.len()];
        for (start, word) in words.iter().enumerate() {
            stems.extend([&word.stem, " "]);
            starts.push(stems.len());
            if !word.is_content {
                continue;
            }
            let mut tagged_so = reading.tags(start)[Tag::Begin as usize];
            for end in start + 1..=words.len().min(start + MAX_WORDS) {
                let next = words.get(end).filter(|next| next.continues);
                let runs_on = next.map_or(0.0, |_| reading.tags(end)[Tag::Inside as usize]);
                if words[end - 1].is_content {
                    probabilities[start][end - start - 1] =
                        (tagged_so * (1.0 - runs_on)).max(f32::MIN_POSITIVE);
                }
                if next.is_none() {
                    break;
                }
                tagged_so *= runs_on;
            }
        }
        Self {
            probabilities,
            stems,
            starts,
        }
    }

    /// Those that begin at one of these words.
    fn from(&self, starts: Range<usize>) -> impl Iterator<Item = Occurrence> {
        let all = starts.flat_map(|start| {
            let by_length = (start + 1..).zip(self.probabilities[start]);
            by_length.map(move |(end, probability)| (start..end, probability))
        });
        all.filter(|(_, probability)| *probability > 0.0)
    }

    fn by_stems(&self) -> FxHashMap<&str, Vec<Occurrence>> {
        let mut occurrences: FxHashMap<&str, Vec<Occurrence>> = FxHashMap::default();
        for (span, probability) in self.from(0..self.probabilities.len()) {
            let stems = &self.stems[self.starts[span.start]..self.starts[span.end] - 1];
            let found = occurrences.entry(stems).or_default();
            found.push((span, probability));
        }
        occurrences
    }

    /// The probabilities of the likeliest span around `span`, and of the likeliest within it.
    fn rivals(&self, span: &Range<usize>) -> [f32; 2] {
        let holds =
            |a: &Range<usize>, b: &Range<usize>| a != b && a.start <= b.start && b.end <= a.end;
        let mut best = [0.0f32; 2];
        for (other, probability) in self.from(span.end.saturating_sub(MAX_WORDS)..span.end) {
            for (best, is_rival) in best
                .iter_mut()
                .zip([holds(&other, span), holds(span, &other)])
            {
                *best = best.max(flag(is_rival) * probability);
            }
        }
        best
    }
}

/// The likely spans, the repeated ones and the bank's phrases, each judged by all its occurrences.
pub(super) fn candidates(reading: &Reading, model: &Model) -> Vec<Candidate> {
    let (bank, spans) = (&model.bank, Spans::new(reading));
    let mut occurrences = spans.by_stems();
    occurrences.retain(|stems, found| {
        let is_keyphrase = |phrase: usize| {
            bank.stored.phrases[phrase].keyness() * found.len() as f32 >= MIN_KEYNESS
        };
        highest(found) >= MIN_SPAN_PROBABILITY
            || (found.len() > 1 && found[0].0.len() > 1)
            || bank.find(stems).is_some_and(is_keyphrase)
    });
    for phrase in reading.poll.favourites(FAVOURITES) {
        if reading.stemmed.contains(&bank.stems[phrase]) {
            occurrences.entry(&bank.stems[phrase]).or_default();
        }
    }
    let mut occurrences = Vec::from_iter(occurrences);
    occurrences.sort_unstable_by_key(|(stems, _)| *stems);
    let document_best = (occurrences.iter().map(|(_, found)| highest(found))).fold(0.0, f32::max);

    let words = &reading.passage.words;
    let candidates = occurrences.into_iter().filter_map(|(stems, found)| {
        let known = bank.find(stems);
        let likeliest = found.iter().rev().max_by(|a, b| a.1.total_cmp(&b.1));
        let likeliest = likeliest.map(|(span, _)| span);
        let phrase = match likeliest {
            Some(span) => spelling(reading, span),
            None => bank.stored.phrases[known?].text.clone(),
        };
        let [around, within] = likeliest.map_or([0.0; 2], |span| spans.rivals(span));
        let first = found.first();
        let mut features = vec![
            soft_log(highest(&found)),
            highest(&found),
            soft_log(found.iter().map(|(_, probability)| probability).sum()),
            soft_log(first.map_or(0.0, |(_, probability)| *probability)),
            soft_log(likeliest.map_or(0.0, |span| mean_in_phrase(reading, span))),
            soft_log(document_best),
            soft_log(around),
            soft_log(within),
            (found.len() as f32).ln_1p(),
            (reading.stemmed.count(stems) as f32).ln(),
            flag(found.is_empty()),
            flag(first.is_some_and(|(span, _)| span.start < reading.passage.title_words)),
            (first.map_or(words.len(), |(span, _)| span.start) as f32).ln_1p(),
            flag(
                phrase
                    .split([' ', '-'])
                    .any(|word| word.chars().skip(1).any(char::is_uppercase)),
            ),
        ];
        let length = stems.split(' ').count();
        features.extend(shared_features(reading, bank, known, length));
        features.extend(beyond_the_tagger(reading, model, &found));
        Some(Candidate {
            phrase,
            stems: stems.to_owned(),
            features,
        })
    });
    candidates.collect()
}

/// How far the tagger's verdict can be trusted, and what the text itself says where it cannot.
fn beyond_the_tagger(reading: &Reading, model: &Model, found: &[Occurrence]) -> [f32; 9] {
    let (passage, words) = (&reading.passage, &reading.passage.words);
    let Some((first, _)) = found.first() else {
        return Default::default();
    };
    let in_lead = &found[..found.partition_point(|(span, _)| span.end <= reading.lead_words)];
    let rarity = |word: usize| (model.predictor.rarity).of(passage.pieces_of(&words[word]));
    // Whether one run of content words goes on from the word before into this one.
    let is_joined = |word: usize| {
        let runs_on = |word: &Word| word.continues && word.is_content;
        words.get(word).is_some_and(runs_on) && words[word - 1].is_content
    };
    let share_of_spans = |holds: &dyn Fn(&Range<usize>) -> bool| {
        found.iter().filter(|(span, _)| holds(span)).count() as f32 / found.len() as f32
    };
    let least =
        |measure: &dyn Fn(usize) -> f32| first.clone().map(measure).fold(f32::MAX, f32::min);
    [
        flag(in_lead.is_empty()),
        soft_log(highest(in_lead)),
        least(&|word| flag(reading.present[word].is_some())),
        soft_log(least(&|word| reading.in_phrase(word))),
        least(&|word| flag(words[word].is_content)),
        rarity(first.start),
        rarity(first.end - 1),
        share_of_spans(&|span| is_joined(span.start)),
        share_of_spans(&|span| is_joined(span.end)),
    ]
}

fn highest(found: &[Occurrence]) -> f32 {
    let probabilities = found.iter().map(|(_, probability)| *probability);
    probabilities.fold(0.0, f32::max)
}

fn mean_in_phrase(reading: &Reading, span: &Range<usize>) -> f32 {
    span.clone()
        .map(|word| reading.in_phrase(word))
        .sum::<f32>()
        / span.len() as f32
}

/// A span as the document writes it, with the signs that end a name such as C++.
fn spelling(reading: &Reading, span: &Range<usize>) -> String {
    let (text, words) = (&reading.passage.text, &reading.passage.words);
    let after = text[words[span.end - 1].bytes.end..].trim_start_matches(['+', '#']);
    text[words[span.start].bytes.start..text.len() - after.len()]
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}
