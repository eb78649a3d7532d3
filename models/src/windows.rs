//! The parts of a long document that a model reads.

use crate::generator::Request;
use crate::words;

/// Up to this many words, a text is an abstract, whose start says what it is about.
const ABSTRACT_WORDS: usize = 400;
/// A longer text gets a window for so many words.
const WORDS_A_WINDOW: usize = 200;
/// Bounds the time that one document takes.
const MAX_WINDOWS: usize = 8;
/// More than any window can hold.
const WINDOW_BYTES: usize = 16 << 10;

/// The document itself, and for a long one its title with later parts of its text, evenly spread.
pub(crate) fn windows<'a>(document: &Request<'a>) -> Vec<Request<'a>> {
    let (text, mut windows) = (document.text, vec![*document]);
    let length = words::spans(text).count();
    if length > ABSTRACT_WORDS {
        let count = length.div_ceil(WORDS_A_WINDOW).min(MAX_WINDOWS);
        let starts = words::spans(text)
            .step_by(length / count)
            .take(count)
            .skip(1);
        windows.extend(starts.map(|word| Request {
            text: &text[word.start..text.floor_char_boundary(word.start + WINDOW_BYTES)],
            ..*document
        }));
    }
    windows
}
