//! Phrases that the text itself supplies: random spans and noun phrases. Each is a range of bytes.

use std::ops::Range;

use kpindex_models::words;
use rand::Rng;

/// The chance that a random span goes on for another word.
const LONGER: f64 = 0.5;

/// The `words` of `text` in runs that no punctuation breaks.
fn unbroken<'a>(
    text: &'a str,
    words: &'a [Range<usize>],
) -> impl Iterator<Item = &'a [Range<usize>]> {
    words.chunk_by(|before, after| matches!(&text[before.end..after.start], " " | "-"))
}

fn bytes(words: &[Range<usize>]) -> Range<usize> {
    words[0].start..words[words.len() - 1].end
}

/// Spans that do not touch and cover about `rate` of the `words`, in order; at least one, unless
/// the rate is 0.
pub(crate) fn random(
    text: &str,
    words: &[Range<usize>],
    rate: f32,
    longest: usize,
    rng: &mut impl Rng,
) -> Vec<Range<usize>> {
    let wanted = (rate * words.len() as f32).ceil() as usize;
    let (mut taken, mut covered) = (Vec::<Range<usize>>::new(), 0);
    // A draw that touches an earlier one is lost, so the draws are bounded.
    for _ in 0..4 * wanted {
        let first = rng.random_range(0..words.len());
        let run = unbroken(text, &words[first..]).next().unwrap_or_default();
        let length = (1..longest.min(run.len()))
            .take_while(|_| rng.random_bool(LONGER))
            .count()
            + 1;
        let span = first..first + length;
        if covered < wanted
            && taken
                .iter()
                .all(|other| other.end < span.start || span.end < other.start)
        {
            covered += length;
            taken.push(span);
        }
    }
    taken.sort_by_key(|span| span.start);
    taken.into_iter().map(|span| bytes(&words[span])).collect()
}

/// Noun phrases, in order, as far as they can be told without a tagger: runs of content words
/// that follow a determiner, a preposition or a conjunction, without a verb or adverb at the end.
pub(crate) fn noun_phrases(
    text: &str,
    words: &[Range<usize>],
    longest: usize,
) -> Vec<Range<usize>> {
    const BEFORE_VERBS: &str = "be been can could did do does he i is it may not she should that they to was we were which who will would you are has have had also";
    let lower = |word: &Range<usize>| text[word.clone()].to_lowercase();
    let is_function = |word: &Range<usize>| words::is_function_word(&lower(word));
    let mut phrases = Vec::new();
    for run in unbroken(text, words) {
        let mut follows_subject = false;
        for mut group in run.chunk_by(|a, b| is_function(a) == is_function(b)) {
            if is_function(&group[0]) {
                let last = lower(&group[group.len() - 1]);
                follows_subject = BEFORE_VERBS.split(' ').any(|word| word == last);
                continue;
            }
            group = &group[usize::from(follows_subject)..];
            while let [rest @ .., last] = group
                && ["ly", "ed"]
                    .iter()
                    .any(|ending| lower(last).ends_with(ending))
            {
                group = rest;
            }
            if (1..=longest).contains(&group.len())
                && text[bytes(group)].contains(char::is_alphabetic)
            {
                phrases.push(bytes(group));
            }
        }
    }
    phrases
}

/// Every place where `phrase` stands among the `words`, whatever its case.
pub(crate) fn occurrences(text: &str, words: &[Range<usize>], phrase: &str) -> Vec<Range<usize>> {
    let wanted: Vec<String> = words::lower_case(phrase).collect();
    let is_phrase = |run: &&[Range<usize>]| {
        run.iter()
            .map(|word| text[word.clone()].to_lowercase())
            .eq(wanted.iter().cloned())
    };
    words
        .windows(wanted.len().max(1))
        .filter(is_phrase)
        .map(bytes)
        .collect()
}
