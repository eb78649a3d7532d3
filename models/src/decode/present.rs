//! Present keyphrases: spans of the document.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Candidate, Reading, best, flag, shared_features, soft_log};
use crate::bank::Bank;
use crate::neighbours::Poll;
use crate::network::Tag;
use crate::phrase::ScoredPhrase;

const MAX_WORDS: usize = 6;
/// Below this probability, a span is a candidate only if the bank has it.
const MIN_SPAN_PROBABILITY: f32 = 0.004;
/// The neighbours' phrases that are looked for beyond the window.
const FAVOURITES: usize = 30;

/// The spans that the likeliest tags mark, scored by their words' mean probability.
pub(super) fn tagged(reading: &Reading) -> Vec<ScoredPhrase> {
    let words = &reading.passage.words;
    let mut spans: Vec<Range<usize>> = Vec::new();
    for (word, probabilities) in reading.present.iter().enumerate() {
        let tag = best(probabilities.iter().copied().enumerate(), 1)[0];
        match spans.last_mut() {
            _ if tag == Tag::Outside as usize => {}
            Some(span)
                if tag == Tag::Inside as usize && span.end == word && words[word].continues =>
            {
                span.end += 1
            }
            _ if words[word].is_content => spans.push(word..word + 1),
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

/// The likely spans and the bank's phrases in the document, each with all its occurrences.
pub(super) fn candidates(reading: &Reading, poll: &Poll, bank: &Bank) -> Vec<Candidate> {
    let words = &reading.passage.words;
    let mut occurrences: BTreeMap<String, Vec<(Range<usize>, f32)>> = BTreeMap::new();
    for start in (0..words.len()).filter(|&start| words[start].is_content) {
        let mut stems = words[start].stem.clone();
        let mut tagged_so = reading.present[start][Tag::Begin as usize];
        for end in start + 1..=words.len().min(start + MAX_WORDS) {
            let next = words.get(end).filter(|next| next.continues);
            let runs_on = next.map_or(0.0, |_| reading.present[end][Tag::Inside as usize]);
            if words[end - 1].is_content {
                occurrences
                    .entry(stems.clone())
                    .or_default()
                    .push((start..end, tagged_so * (1.0 - runs_on)));
            }
            let Some(next) = next else { break };
            stems.extend([" ", &next.stem]);
            tagged_so *= runs_on;
        }
    }
    occurrences.retain(|stems, spans| {
        highest(&*spans) >= MIN_SPAN_PROBABILITY || bank.find(stems).is_some()
    });
    for phrase in poll.favourites(FAVOURITES) {
        if reading.stemmed.contains(&bank.stems[phrase]) {
            occurrences.entry(bank.stems[phrase].clone()).or_default();
        }
    }

    let all_spans: Vec<&(Range<usize>, f32)> = occurrences.values().flatten().collect();
    let document_best = highest(all_spans.iter().copied());
    let candidates = occurrences.iter().filter_map(|(stems, spans)| {
        let known = bank.find(stems);
        let likeliest = spans
            .iter()
            .rev()
            .max_by(|a, b| a.1.total_cmp(&b.1))
            .map(|(span, _)| span);
        let phrase = match likeliest {
            Some(span) => spelling(reading, span),
            None => bank.stored.phrases[known?].text.clone(),
        };
        let rival = |is_rival: fn(&Range<usize>, &Range<usize>) -> bool| {
            let rivals = all_spans.iter().filter(|(other, _)| {
                likeliest.is_some_and(|span| other != span && is_rival(span, other))
            });
            highest(rivals.copied())
        };
        let first = spans.first();
        let mut features = vec![
            soft_log(highest(spans)),
            highest(spans),
            soft_log(spans.iter().map(|(_, probability)| probability).sum()),
            soft_log(first.map_or(0.0, |(_, probability)| *probability)),
            soft_log(likeliest.map_or(0.0, |span| mean_in_phrase(reading, span))),
            soft_log(document_best),
            soft_log(rival(|span, other| {
                other.start <= span.start && span.end <= other.end
            })),
            soft_log(rival(|span, other| {
                span.start <= other.start && other.end <= span.end
            })),
            (spans.len() as f32).ln_1p(),
            (reading.stemmed.count(stems) as f32).ln(),
            flag(spans.is_empty()),
            flag(first.is_some_and(|(span, _)| span.start < reading.passage.title_words)),
            (first.map_or(words.len(), |(span, _)| span.start) as f32).ln_1p(),
            flag(
                phrase
                    .split([' ', '-'])
                    .any(|word| word.chars().skip(1).any(char::is_uppercase)),
            ),
        ];
        features.extend(shared_features(
            reading,
            poll,
            bank,
            known,
            stems.split(' ').count(),
        ));
        Some(Candidate {
            phrase,
            stems: stems.clone(),
            features,
        })
    });
    candidates.collect()
}

fn highest<'a>(spans: impl IntoIterator<Item = &'a (Range<usize>, f32)>) -> f32 {
    spans
        .into_iter()
        .map(|(_, probability)| *probability)
        .fold(0.0, f32::max)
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
