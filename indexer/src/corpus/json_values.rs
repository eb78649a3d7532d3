//! Cuts JSON into its top-level values, and top-level arrays into their elements.
//!
//! serde_json can stream an array too, but neither limit an element's size nor go on after a bad
//! one. Only brackets and strings are followed here; serde_json then parses each piece.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};

use super::input::Input;
use super::limits::{EXCERPT_BYTES, MAX_RECORD_BYTES, NOT_UTF8, TOO_LARGE};
use super::reader::line_ends;

pub struct JsonValues {
    input: Input,
    text: String,
    flaw: Option<&'static str>,
    first_line: usize,
    /// The line that the reader has reached.
    line: usize,
    is_in_array: bool,
    nesting: Nesting,
}

#[derive(Default)]
struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    /// The length of the value's remainder, if it ends in `bytes`.
    fn find_end(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut position = 0;
        while position < bytes.len() {
            if std::mem::take(&mut self.is_escaped) {
                // Whatever follows a backslash is text.
            } else if self.is_in_string {
                position += memchr::memchr2(b'"', b'\\', &bytes[position..])?;
                self.is_escaped = bytes[position] == b'\\';
                self.is_in_string = self.is_escaped;
            } else {
                match (bytes[position], self.depth) {
                    (b'"', _) => self.is_in_string = true,
                    (b'{' | b'[', _) => self.depth += 1,
                    (b',' | b']' | b'\n', 0) => return Some(position),
                    (b'}' | b']', 0 | 1) => {
                        self.depth = 0;
                        return Some(position + 1);
                    }
                    (b'}' | b']', _) => self.depth -= 1,
                    _ => {}
                }
            }
            position += 1;
        }
        None
    }
}

impl JsonValues {
    pub fn new(input: Input) -> Self {
        Self {
            input,
            text: String::new(),
            flaw: None,
            first_line: 1,
            line: 1,
            is_in_array: false,
            nesting: Nesting::default(),
        }
    }

    /// Moves to the next value. Returns false at the end of the file.
    pub fn step(&mut self) -> Result<bool> {
        self.read()
            .with_context(|| format!("{}:{}", self.input.name, self.first_line))
    }

    fn read(&mut self) -> Result<bool> {
        if self.flaw.take() == Some(TOO_LARGE) {
            self.read_value(None)?;
        }
        if !self.find_start()? {
            return Ok(false);
        }
        let mut bytes = Vec::new();
        self.read_value(Some(&mut bytes))?;
        self.text = String::from_utf8(bytes).unwrap_or_else(|error| {
            self.flaw.get_or_insert(NOT_UTF8);
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        });
        Ok(true)
    }

    fn find_start(&mut self) -> Result<bool> {
        loop {
            let buffer = self.input.reader.fill_buf();
            let Some(&byte) = buffer.context("cannot read the file")?.first() else {
                ensure!(!self.is_in_array, "the file ends before its array does");
                return Ok(false);
            };
            self.first_line = self.line;
            match byte {
                b'\n' => self.line += 1,
                b'[' if !self.is_in_array => self.is_in_array = true,
                b']' => {
                    ensure!(self.is_in_array, "invalid JSON: this `]` closes nothing");
                    self.is_in_array = false;
                }
                0 => anyhow::bail!(NOT_UTF8),
                // The last three are a byte order mark.
                b' ' | b'\t' | b'\r' | b',' | 0x1a | 0xef | 0xbb | 0xbf => {}
                _ => return Ok(true),
            }
            self.input.reader.consume(1);
        }
    }

    /// Stops at the limit; called again without a place for the bytes, it passes over the rest.
    fn read_value(&mut self, mut value: Option<&mut Vec<u8>>) -> Result<()> {
        loop {
            let buffer = self.input.reader.fill_buf();
            let buffer = buffer.context("cannot read the file")?;
            if buffer.is_empty() {
                ensure!(
                    self.nesting.depth == 0 && !self.nesting.is_in_string,
                    "invalid JSON: this record never ends; the file is cut short, or a quote or bracket is missing"
                );
                return Ok(());
            }
            let mut length = buffer.len();
            if let Some(value) = &mut value {
                if value.len() == MAX_RECORD_BYTES {
                    value.truncate(EXCERPT_BYTES);
                    self.flaw = Some(TOO_LARGE);
                    return Ok(());
                }
                length = length.min(MAX_RECORD_BYTES - value.len());
            }
            let end = self.nesting.find_end(&buffer[..length]);
            let part = &buffer[..end.unwrap_or(length)];
            self.line += line_ends(part);
            if let Some(value) = &mut value {
                value.extend_from_slice(part);
            }
            self.input.reader.consume(end.unwrap_or(length));
            if end.is_some() {
                return Ok(());
            }
        }
    }

    pub fn current(&self) -> &str {
        &self.text
    }

    /// Why the current value is not as the file has it: it is too long, or not UTF-8.
    pub fn flaw(&self) -> Option<&'static str> {
        self.flaw
    }

    pub fn first_line(&self) -> usize {
        self.first_line
    }
}
