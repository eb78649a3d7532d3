//! Finds the words of a text as Lucene's `StandardTokenizer` does.
//!
//! That is Unicode's word segmentation (UAX #29) with a few additions. ASCII, where it comes to a
//! handful of rules, has a scanner of its own because it sets the speed of indexing.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

/// Lucene cuts longer words into pieces.
const MAX_UTF16_UNITS: usize = 255;

const LETTER: u8 = 1;
const DIGIT: u8 = 2;
const UNDERSCORE: u8 = 4;
const NOT_ASCII: u8 = 8;
const IN_WORD: u8 = LETTER | DIGIT | UNDERSCORE;

const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b'a'..=b'z' | b'A'..=b'Z' => LETTER,
            b'0'..=b'9' => DIGIT,
            b'_' => UNDERSCORE,
            0x80.. => NOT_ASCII,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

/// A segment is a word if it holds one of these, or is a flag or a keycap.
static WORD_CHARACTER: LazyLock<Regex> = LazyLock::new(|| {
    let letters = r"\p{WB=ALetter}\p{WB=Hebrew_Letter}\p{WB=Numeric}\p{WB=Katakana}";
    let others = r"\p{Han}\p{Hiragana}\p{Extended_Pictographic}\p{Emoji_Modifier}";
    Regex::new(&format!(
        r"[{letters}{others}]|\p{{Regional_Indicator}}{{2}}|[#*]\x{{FE0F}}?\x{{20E3}}"
    ))
    .expect("a valid pattern")
});

/// Scripts written without spaces, of which Lucene keeps a whole run as one word.
static UNSPACED_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    let scripts = r"\p{Thai}\p{Lao}\p{Myanmar}\p{Khmer}\p{Tai_Le}\p{New_Tai_Lue}\p{Tai_Tham}\p{Tai_Viet}\p{Ahom}";
    Regex::new(&format!(r"^[[{scripts}]&&[\p{{L}}\p{{M}}]]")).expect("a valid pattern")
});

/// Calls `emit` with the byte range of each word.
#[inline]
pub fn for_each_word(text: &str, mut emit: impl FnMut(Range<usize>)) {
    let bytes = text.as_bytes();
    let class_at = |position: usize| {
        bytes
            .get(position)
            .map_or(0, |&byte| CLASSES[usize::from(byte)])
    };
    let mut position = 0;
    while position < bytes.len() {
        if let Some(length) = letters_before_space(&bytes[position..]) {
            emit(position..position + length);
            position += length + 1;
            continue;
        }
        if class_at(position) == 0 {
            position += 1;
            continue;
        }
        let start = position;
        let mut seen = 0;
        let is_ascii = loop {
            while class_at(position) & IN_WORD != 0 {
                seen |= class_at(position);
                position += 1;
            }
            let joins = match bytes.get(position) {
                Some(b'.' | b'\'') => LETTER | DIGIT,
                Some(b':') => LETTER,
                Some(b',' | b';') => DIGIT,
                _ => break class_at(position) != NOT_ASCII,
            };
            let next = class_at(position + 1);
            if class_at(position - 1) & next & joins == 0 {
                break next != NOT_ASCII;
            }
            position += 1;
        };
        if !is_ascii || position - start > MAX_UTF16_UNITS {
            // No word spans ASCII white space, so the general rules need to see no further.
            let rest = bytes[position..].iter();
            position += rest.take_while(|byte| !byte.is_ascii_whitespace()).count();
            for word in unicode_words(&text[start..position]) {
                emit(start + word.start..start + word.end);
            }
        } else if seen != UNDERSCORE {
            emit(start..position);
        }
    }
}

/// The length of the commonest kind of word: 1 to 15 ASCII letters, and then a space.
///
/// Sixteen bytes are tested at once, since a loop's exit would be mispredicted for every word.
#[inline]
fn letters_before_space(text: &[u8]) -> Option<usize> {
    let in_each_byte = |byte| u128::from_le_bytes([byte; 16]);
    let bytes = text.first_chunk::<16>()?;
    let all = u128::from_le_bytes(*bytes);
    let lower_case = (all | in_each_byte(0x20)) & in_each_byte(0x7f);
    // Each sum carries into its byte's top bit exactly if the byte reaches the bound.
    let from_a = lower_case + in_each_byte(0x80 - b'a');
    let past_z = lower_case + in_each_byte(0x7f - b'z');
    let not_letters = (all | !from_a | past_z) & in_each_byte(0x80);
    let length = not_letters.trailing_zeros() as usize / 8;
    (length > 0 && bytes.get(length) == Some(&b' ')).then_some(length)
}

/// Marks that Unicode has made part of words since version 12.1, which Lucene follows.
fn is_recent_letter(character: char) -> bool {
    matches!(
        character,
        '\u{b8}' | '\u{2e5}'..='\u{2eb}' | '\u{55a}' | '\u{55f}' | '\u{58a}'
    )
}

#[cold]
fn unicode_words(text: &str) -> Vec<Range<usize>> {
    // Each of them takes two bytes, so the ranges stay valid.
    let text = text.replace(is_recent_letter, "  ");
    let mut words: Vec<Range<usize>> = Vec::new();
    let mut follows_unspaced = false;
    for (start, segment) in text.split_word_bound_indices() {
        let end = start + segment.len();
        let is_plain = segment.starts_with(|first: char| first.is_ascii_alphanumeric());
        let is_unspaced = !is_plain && UNSPACED_SCRIPT.is_match(segment);
        match words.last_mut() {
            Some(run) if is_unspaced && follows_unspaced => run.end = end,
            _ if is_plain || is_unspaced || WORD_CHARACTER.is_match(segment) => {
                words.push(start..end)
            }
            _ => {}
        }
        follows_unspaced = is_unspaced;
    }
    let mut pieces = Vec::with_capacity(words.len());
    for word in words {
        let (mut start, mut units) = (word.start, 0);
        for (offset, character) in text[word.clone()].char_indices() {
            if units + character.len_utf16() > MAX_UTF16_UNITS {
                pieces.push(start..word.start + offset);
                (start, units) = (word.start + offset, 0);
            }
            units += character.len_utf16();
        }
        pieces.push(start..word.end);
    }
    pieces
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_ascii_scanner_agrees_with_the_general_rules() {
        let alphabet: Vec<char> = "aazzAZ019__..,;:''\"-@[`{    \né’·²漢".chars().collect();
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..20_000 {
            let length = random.random_range(0..90);
            let text: String = (0..length)
                .map(|_| alphabet.choose(&mut random).unwrap())
                .collect();
            let mut words = Vec::new();
            for_each_word(&text, |word| words.push(word));
            assert_eq!(words, unicode_words(&text), "words of {text:?}");
        }
    }
}
