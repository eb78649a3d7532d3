//! Words and stems, by which phrases are compared with each other and with documents.

use std::ops::Range;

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
pub struct StemmedText(String);

impl StemmedText {
    /// Stems both parts. No phrase spans the two.
    pub fn new(title: &str, text: &str) -> Self {
        Self(format!(" {} \n {} ", stems(title), stems(text)))
    }

    /// Whether `phrase_stems` occur in order and adjacent.
    pub fn contains(&self, phrase_stems: &str) -> bool {
        self.0.contains(&format!(" {phrase_stems} "))
    }

    /// Every run of up to `longest` adjacent stems.
    pub fn runs(&self, longest: usize) -> impl Iterator<Item = &str> {
        self.0.split('\n').flat_map(move |part| {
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
        let pattern = format!(" {phrase_stems}");
        self.0
            .match_indices(&pattern)
            .filter(|(at, _)| self.0[at + pattern.len()..].starts_with(' '))
            .count()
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
