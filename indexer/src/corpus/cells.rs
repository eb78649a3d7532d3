//! Splits the lines of a table into cells.
//!
//! The csv crate accepts any quoting, so that one stray quote silently merges the rows after it.

use super::limits::{MAX_COLUMNS, TOO_WIDE};

const UNDOUBLED_QUOTE: &str =
    "text follows a closing quote; a quote inside a quoted cell must be doubled";

/// The cells of one row, which goes on over further lines while a quote is open.
pub struct Cells {
    separator: char,
    pub done: Vec<String>,
    open: Option<String>,
}

impl Cells {
    pub fn new(separator: char) -> Self {
        Self {
            separator,
            done: Vec::new(),
            open: None,
        }
    }

    /// The cells of a line, if it is a whole row.
    pub fn of_line(line: &str, separator: char) -> Option<Vec<String>> {
        let mut cells = Self::new(separator);
        (cells.add_line(line) == Ok(true)).then_some(cells.done)
    }

    /// The cells of a line in which quotes are ordinary text.
    pub fn unquoted(line: &str, separator: char) -> Vec<String> {
        let cells = line.splitn(MAX_COLUMNS + 1, separator);
        cells.map(|cell| cell.trim().to_owned()).collect()
    }

    /// Says whether the row ends with this line.
    pub fn add_line(&mut self, mut rest: &str) -> Result<bool, &'static str> {
        while self.done.len() < MAX_COLUMNS {
            if self.open.is_none()
                && let Some(quoted) = rest.trim_start_matches(' ').strip_prefix('"')
            {
                (self.open, rest) = (Some(String::new()), quoted);
            }
            if let Some(cell) = &mut self.open {
                let Some(after) = read_quoted(rest, cell) else {
                    cell.push('\n');
                    return Ok(false);
                };
                rest = after;
            }
            let split = rest.split_once(self.separator);
            let unquoted = split.map_or(rest, |(cell, _)| cell).trim();
            self.done.push(match self.open.take() {
                Some(_) if !unquoted.is_empty() => return Err(UNDOUBLED_QUOTE),
                Some(cell) => cell.trim().to_owned(),
                None => unquoted.to_owned(),
            });
            match split {
                Some((_, after)) => rest = after,
                None => return Ok(true),
            }
        }
        Err(TOO_WIDE)
    }
}

/// Appends the text up to the closing quote, and returns what follows that.
fn read_quoted<'a>(mut text: &'a str, cell: &mut String) -> Option<&'a str> {
    while let Some((before, after)) = text.split_once('"') {
        cell.push_str(before);
        match after.strip_prefix('"') {
            Some(rest) => text = rest,
            None => return Some(after),
        }
        cell.push('"');
    }
    cell.push_str(text);
    None
}
