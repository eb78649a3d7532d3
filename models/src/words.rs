//! Words and stems, by which phrases are compared with each other and with documents.

use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use crate::porter;

/// Byte ranges of the runs of letters and digits in `text`.
pub fn spans(text: &str) -> impl Iterator<Item = Range<usize>> + '_ {
    // Combining accents are not alphanumeric, yet belong to their letter.
    let in_word = |c: char| c.is_alphanumeric() || ('\u{300}'..='\u{36f}').contains(&c);
    let mut position = 0;
    std::iter::from_fn(move || {
        let start = position + text[position..].find(in_word)?;
        position = text[start..]
            .find(|c| !in_word(c))
            .map_or(text.len(), |length| start + length);
        Some(start..position)
    })
}

/// The words of `text`, in lower case.
pub fn lower_case(text: &str) -> impl Iterator<Item = String> + '_ {
    spans(text).map(|span| text[span].to_lowercase())
}

/// The stems of `text`, joined by spaces. Two phrases are the same when these are equal.
pub fn stems(text: &str) -> String {
    lower_case(text)
        .map(|word| porter::stem(&word))
        .collect::<Vec<_>>()
        .join(" ")
}

/// A whole document's stems, which tell present phrases from absent ones.
pub struct StemmedText {
    /// Each stem has a space on both sides.
    stems: String,
    /// The hash and the place of every stem, sorted.
    places: Vec<(u64, usize)>,
}

fn hash_of_first(stems: &str) -> u64 {
    FxBuildHasher.hash_one(stems.split_once(' ').map_or(stems, |(first, _)| first))
}

impl StemmedText {
    /// Stems both parts. No phrase spans the two.
    pub fn new(title: &str, text: &str) -> Self {
        let stems = format!(" {} \n {} ", stems(title), stems(text));
        let starts = stems.match_indices(' ').map(|(space, _)| space + 1);
        let mut places: Vec<_> = starts.map(|at| (hash_of_first(&stems[at..]), at)).collect();
        places.sort_unstable();
        Self { stems, places }
    }

    fn occurrences(&self, phrase_stems: &str) -> impl Iterator {
        let hash = hash_of_first(phrase_stems);
        let from = self.places.partition_point(|&(other, _)| other < hash);
        let alike = self.places[from..].iter();
        (alike.take_while(move |&&(other, _)| other == hash)).filter(move |&&(_, at)| {
            let rest = self.stems[at..].strip_prefix(phrase_stems);
            rest.is_some_and(|rest| rest.starts_with(' '))
        })
    }

    /// Whether `phrase_stems` occur in order and adjacent.
    pub fn contains(&self, phrase_stems: &str) -> bool {
        self.occurrences(phrase_stems).next().is_some()
    }

    /// Every run of up to `longest` adjacent stems.
    pub fn runs(&self, longest: usize) -> impl Iterator<Item = &str> {
        self.stems.split('\n').flat_map(move |part| {
            part.match_indices(' ').flat_map(move |(space, _)| {
                let rest = &part[space + 1..];
                rest.match_indices(' ')
                    .take(longest)
                    .map(|(end, _)| &rest[..end])
            })
        })
    }

    /// How often `phrase_stems` occur.
    pub fn count(&self, phrase_stems: &str) -> usize {
        self.occurrences(phrase_stems).count()
    }
}

/// Whether a lower-case word is too common to be a keyword, or to begin or end a phrase.
pub fn is_function_word(word: &str) -> bool {
    const WORDS: &str = "a about after all also among an and any are as at be because been before \
        being between both but by can could did do does during each for from had has have he her \
        his how however i if in into is it its may more most much no nor not of on only or other \
        our over s she should so some such than that the their them then there these they this \
        those through thus to under until upon us very via was we were what when where whether \
        which while who whose why will with within without would you your";
    static SET: std::sync::LazyLock<rustc_hash::FxHashSet<&str>> =
        std::sync::LazyLock::new(|| WORDS.split(' ').collect());
    SET.contains(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn presence_needs_whole_adjacent_stems_in_one_part() {
        let document = StemmedText::new("Real-Time Networks", "Ranking of cafe\u{301} reviews");
        assert_eq!(
            StemmedText::new("net nets", "a net network").count("net"),
            3
        );
        for present in ["real time network", "ranked", "cafe\u{301} review"] {
            assert!(document.contains(&stems(present)), "{present}");
        }
        for absent in [
            "networks ranking",
            "real networks",
            "net",
            "time real",
            "cafe",
        ] {
            assert!(!document.contains(&stems(absent)), "{absent}");
        }
    }
}
