//! Cuts a file into blocks of lines, for the formats whose records start on a line of their own.

use anyhow::Result;

use super::limits::{EXCERPT_BYTES, MAX_RECORD_BYTES, TOO_LARGE};
use crate::Lines;

pub struct Blocks {
    lines: Lines,
    starts: fn(&str) -> bool,
    ends: fn(&str) -> bool,
    pub text: String,
    /// The block's first line, or the one with its flaw.
    pub line: usize,
    /// Why the block is not as the file has it: it is too long, or not UTF-8.
    pub flaw: Option<&'static str>,
}

impl Blocks {
    /// A block goes on until a line that `ends` it, or that `starts` the next. Both see the line trimmed.
    pub fn new(lines: Lines, starts: fn(&str) -> bool, ends: fn(&str) -> bool) -> Self {
        Self {
            lines,
            starts,
            ends,
            text: String::new(),
            line: 0,
            flaw: None,
        }
    }

    /// Moves to the next block. Returns false at the end of the file.
    pub fn step(&mut self) -> Result<bool> {
        let mut is_passing_over = self.flaw.take() == Some(TOO_LARGE);
        self.text.clear();
        while self.lines.step()? {
            let line = self.lines.current().trim();
            let starts = (self.starts)(line);
            is_passing_over &= !starts;
            if self.text.is_empty() {
                if is_passing_over || self.lines.is_blank() {
                    continue;
                }
                self.line = self.lines.number();
            } else if starts {
                self.lines.step_back();
                break;
            }
            self.text.extend([line, "\n"]);
            if self.text.len() > MAX_RECORD_BYTES || self.lines.flaw() == Some(TOO_LARGE) {
                self.text
                    .truncate(self.text.floor_char_boundary(EXCERPT_BYTES));
                self.flaw = Some(TOO_LARGE);
                break;
            }
            if self.flaw.is_none() && self.lines.flaw().is_some() {
                (self.line, self.flaw) = (self.lines.number(), self.lines.flaw());
            }
            if (self.ends)(line) {
                break;
            }
        }
        Ok(!self.text.is_empty())
    }
}
