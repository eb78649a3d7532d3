//! The one way in which text files are read.

use std::fmt::Display;
use std::io::{self, BufRead};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};

use crate::corpus::input::Input;
use crate::corpus::limits::{EXCERPT_BYTES, MAX_RECORD_BYTES, NOT_UTF8, TOO_LARGE};

/// A cursor over the lines of a UTF-8 file that knows where it is, for error messages.
pub struct Lines {
    input: Input,
    line: String,
    number: usize,
    flaw: Option<&'static str>,
    repeat: bool,
    /// What ends a line besides LF.
    other_end: u8,
    follows_cr: bool,
}

impl Lines {
    /// Opens a file, or standard input for `-`. It may be compressed with gzip or zstd.
    pub fn open(path: &Path) -> Result<Self> {
        Input::open(path, Arc::default()).map(Self::new)
    }

    pub(crate) fn new(input: Input) -> Self {
        Self {
            input,
            line: String::new(),
            number: 0,
            flaw: None,
            repeat: false,
            other_end: b'\n',
            follows_cr: false,
        }
    }

    /// Lets a bare CR end a line too, as it does in the tables that Excel saves for Macintosh.
    pub(crate) fn ending_at_cr(mut self) -> Self {
        self.other_end = b'\r';
        self
    }

    /// Moves to the next line that is not blank. Returns false at the end of the file.
    pub fn advance(&mut self) -> Result<bool> {
        while self.step()? {
            if let Some(flaw) = self.flaw {
                return Err(self.error(flaw));
            }
            if !self.is_blank() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Moves to the very next line, even if it is blank or has a [`flaw`](Self::flaw).
    pub(crate) fn step(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.repeat) {
            return Ok(true);
        }
        let mut bytes = std::mem::take(&mut self.line).into_bytes();
        bytes.clear();
        self.number += 1;
        self.read_line(&mut bytes)
            .map_err(|error| self.error(format!("cannot read the file: {error}")))?;
        self.line = String::from_utf8(bytes).unwrap_or_else(|error| {
            self.flaw.get_or_insert(NOT_UTF8);
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        });
        if self.number == 1 {
            self.check_first_line()?;
        }
        self.number -= usize::from(self.line.is_empty());
        Ok(!self.line.is_empty())
    }

    /// Stops at the limit, and passes over the rest of such a line only if another is asked for.
    fn read_line(&mut self, line: &mut Vec<u8>) -> io::Result<()> {
        let mut is_passing_over = self.flaw.take() == Some(TOO_LARGE);
        loop {
            let buffer = self.input.reader.fill_buf()?;
            if std::mem::take(&mut self.follows_cr) && buffer.first() == Some(&b'\n') {
                self.input.reader.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', self.other_end, buffer);
            let length = end.map_or(buffer.len(), |end| end + 1);
            if !is_passing_over {
                line.extend_from_slice(&buffer[..length]);
                if line.len() > MAX_RECORD_BYTES {
                    line.truncate(EXCERPT_BYTES);
                    self.flaw = Some(TOO_LARGE);
                    return Ok(());
                }
            }
            self.follows_cr = end.is_some_and(|end| buffer[end] == b'\r');
            self.input.reader.consume(length);
            if (end.is_some() || length == 0) && !std::mem::take(&mut is_passing_over) {
                return Ok(());
            }
        }
    }

    /// Catches files that would otherwise pass for one long or garbled line.
    fn check_first_line(&self) -> Result<()> {
        if self.line.contains('\0') {
            Err(self.error(NOT_UTF8))
        } else if !self.line.ends_with('\n') && self.current().contains('\r') {
            Err(self.error("lines end in a bare CR; save the file with LF or CRLF line ends"))
        } else {
            Ok(())
        }
    }

    /// Why the current line is not as the file has it: it is too long, or not UTF-8.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        self.flaw
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.flaw.is_none() && self.current().trim().is_empty()
    }

    /// Makes the next move give the current line again.
    pub(crate) fn step_back(&mut self) {
        self.repeat = true;
    }

    /// The next line that is not blank, which the next [`advance`](Self::advance) gives again.
    pub fn peek(&mut self) -> Result<Option<&str>> {
        self.repeat = self.advance()?;
        Ok(self.repeat.then(|| self.current().trim()))
    }

    /// The current line, without its end, a byte order mark or a DOS end-of-file mark.
    pub fn current(&self) -> &str {
        self.line
            .trim_start_matches('\u{feff}')
            .trim_end_matches(['\n', '\r', '\u{1a}'])
    }

    /// The number of the current line, from 1.
    pub fn number(&self) -> usize {
        self.number
    }

    /// The file's name as the user gave it.
    pub fn name(&self) -> &str {
        &self.input.name
    }

    /// An error at the current line.
    pub fn error(&self, cause: impl Display) -> anyhow::Error {
        self.error_at(self.number, cause)
    }

    /// An error at another line of this file.
    pub fn error_at(&self, line: usize, cause: impl Display) -> anyhow::Error {
        anyhow!("{}:{line}: {cause:#}", self.input.name)
    }

    /// The rest of the file as one string, in which every line keeps its number.
    pub fn read_rest(&mut self) -> Result<String> {
        let mut text = String::new();
        let mut line = 1;
        while self.advance()? {
            text.extend(std::iter::repeat_n('\n', self.number - line));
            text.push_str(self.current());
            line = self.number;
        }
        Ok(text)
    }

    /// An error at a byte offset of the text that [`read_rest`](Self::read_rest) returned.
    pub fn error_in(&self, text: &str, offset: usize, cause: impl Display) -> anyhow::Error {
        let line_ends = text.bytes().take(offset).filter(|&byte| byte == b'\n');
        self.error_at(line_ends.count() + 1, cause)
    }
}
