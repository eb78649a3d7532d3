//! The backbone's word pieces, and their alignment with a document's words.

use std::ops::Range;

use anyhow::{Context, Result, anyhow};

use crate::{porter, words};

/// Far above any real piece's length with the space around it. It bounds the work on long texts.
const BYTES_PER_PIECE: usize = 64;
/// What a first attempt at filling the window reads.
const USUAL_BYTES_PER_PIECE: usize = 7;

/// Turns text into piece ids and back.
#[derive(Clone)]
pub struct Tokenizer {
    inner: tokenizers::Tokenizer,
    pub(crate) begin: u32,
    pub(crate) end: u32,
    /// The piece that stands for hidden text.
    pub mask: u32,
    pub(crate) unknown: u32,
}

/// The part of a document that the model reads.
#[derive(Clone, Debug)]
pub struct Passage {
    /// The title and the start of the text.
    pub text: String,
    /// Piece ids, between the begin and end markers.
    pub pieces: Vec<u32>,
    /// The words whose pieces are all there.
    pub words: Vec<Word>,
    /// How many of the words are the title's.
    pub title_words: usize,
}

/// A word of a [`Passage`].
#[derive(Clone, Debug)]
pub struct Word {
    /// Its place in the passage's text.
    pub bytes: Range<usize>,
    /// Its place among the passage's pieces. The first carries its tags.
    pub pieces: Range<usize>,
    /// Its Porter stem.
    pub stem: String,
    /// Whether it may be a keyword, or begin or end a phrase.
    pub is_content: bool,
    /// Whether a phrase may run on into it from the word before.
    pub continues: bool,
}

impl Tokenizer {
    pub(crate) fn parse(json: &[u8]) -> Result<Self> {
        let mut inner = tokenizers::Tokenizer::from_bytes(json).map_err(|error| anyhow!(error))?;
        inner
            .with_padding(None)
            .with_truncation(None)
            .map_err(|error| anyhow!(error))?;
        // A literal "[SEP]" in a document is text.
        inner.set_encode_special_tokens(true);
        let special = |names: [&str; 2]| {
            names
                .iter()
                .find_map(|name| inner.token_to_id(name))
                .with_context(|| format!("there is no {} token", names[0]))
        };
        Ok(Self {
            begin: special(["[CLS]", "<s>"])?,
            end: special(["[SEP]", "</s>"])?,
            mask: special(["[MASK]", "<mask>"])?,
            unknown: special(["[UNK]", "<unk>"])?,
            inner,
        })
    }

    pub(crate) fn size(&self) -> usize {
        self.inner.get_vocab_size(true)
    }

    /// The pieces of `text`, without markers.
    pub fn pieces(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self
            .inner
            .encode_fast(text, false)
            .map_err(|error| anyhow!(error))?
            .get_ids()
            .to_vec())
    }

    /// The text that `pieces` spell.
    pub fn text(&self, pieces: &[u32]) -> Result<String> {
        self.inner
            .decode(pieces, false)
            .map_err(|error| anyhow!(error))
    }

    /// The first `window` pieces of a document, markers included.
    pub fn passage(&self, title: &str, text: &str, window: usize) -> Result<Passage> {
        let start =
            |text: &'_ str, bytes: usize| text[..text.floor_char_boundary(bytes)].to_owned();
        let mut joined = start(title.trim(), window * BYTES_PER_PIECE);
        let title_bytes = joined.len();
        if !joined.is_empty() && !text.trim().is_empty() {
            joined += if joined.ends_with(['.', '?', '!']) {
                " "
            } else {
                ". "
            };
        }
        joined += &start(text.trim(), window * BYTES_PER_PIECE);

        let encode = |text: &str| {
            self.inner
                .encode(text, false)
                .map_err(|error| anyhow!(error))
        };
        let usual = joined.floor_char_boundary(window * USUAL_BYTES_PER_PIECE);
        let usual = if usual == joined.len() {
            usual
        } else {
            joined[..usual].rfind(' ').unwrap_or(0)
        };
        let mut encoding = encode(&joined[..usual])?;
        if encoding.len() < window && usual < joined.len() {
            encoding = encode(&joined)?;
        }

        let kept = encoding.len().min(window - 2);
        let pieces: Vec<u32> = [&[self.begin], &encoding.get_ids()[..kept], &[self.end]].concat();
        let offsets = encoding.get_offsets();
        let mut words: Vec<Word> = Vec::new();
        for bytes in words::spans(&joined) {
            let first = offsets.partition_point(|&(_, end)| end <= bytes.start);
            let end = offsets.partition_point(|&(start, _)| start < bytes.end);
            if first >= kept || end > kept {
                break;
            }
            let word = joined[bytes.clone()].to_lowercase();
            let own_pieces = first + 1..end.max(first + 1) + 1;
            words.push(Word {
                is_content: !words::is_function_word(&word)
                    && !pieces[own_pieces.clone()].contains(&self.unknown),
                continues: words
                    .last()
                    .is_some_and(|before| joins_words(&joined[before.bytes.end..bytes.start])),
                stem: porter::stem(&word),
                pieces: own_pieces,
                bytes,
            });
        }
        joined.truncate(
            joined.floor_char_boundary(words.last().map_or(0, |word| word.bytes.end + 2)),
        );
        let title_words = words.partition_point(|word| word.bytes.start < title_bytes);
        Ok(Passage {
            text: joined,
            pieces,
            words,
            title_words,
        })
    }
}

/// Whether `gap` can stand between two words of one phrase.
fn joins_words(gap: &str) -> bool {
    gap.trim().is_empty()
        || matches!(
            gap,
            "-" | "‐" | "‑" | "–" | "'" | "’" | "/" | "." | "&" | "_" | "++ " | "# "
        )
}

impl Passage {
    /// The pieces of a word.
    pub fn pieces_of(&self, word: &Word) -> &[u32] {
        &self.pieces[word.pieces.clone()]
    }

    /// How the passage first spells the phrase with these stems.
    pub fn spelling(&self, stems: &str) -> Option<&str> {
        let stems: Vec<&str> = stems.split(' ').collect();
        let run = self.words.windows(stems.len()).find(|run| {
            run.iter().map(|word| &word.stem).eq(&stems)
                && run[1..].iter().all(|word| word.continues)
        })?;
        Some(&self.text[run[0].bytes.start..run[run.len() - 1].bytes.end])
    }
}
