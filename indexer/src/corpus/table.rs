//! CSV and TSV, as spreadsheets, databases and scripts write them.

use std::collections::{HashSet, VecDeque};

use anyhow::{Result, anyhow};

use super::ReadOptions;
use super::cells::Cells;
use super::input::Input;
use super::limits::{MAX_RECORD_BYTES, TOO_LARGE};
use super::names::FieldNames;
use super::reader::{Next, Reader};
use crate::Lines;

const SEPARATORS: [char; 4] = ['|', ';', '\t', ','];
/// How far down a header is looked for, below a title or the details of an export.
const HEADER_LINES: usize = 20;

struct Line {
    number: usize,
    text: String,
    flaw: Option<&'static str>,
}

pub struct TableReader {
    lines: Lines,
    /// The lines of the last row, and then those that have been looked at beyond it.
    ahead: VecDeque<Line>,
    row_lines: usize,
    separator: char,
    header: Vec<String>,
    /// The names of the fields: the header's, made distinct.
    columns: Vec<String>,
}

/// A line read as a header.
struct Header {
    separator: char,
    cells: Vec<String>,
    /// How many of the id and the content it names.
    matches: usize,
}

impl Header {
    /// With the separator that makes most sense of the line; of equals, the commonest.
    fn read(line: &str, names: &FieldNames) -> Option<Self> {
        let headers = SEPARATORS.into_iter().filter_map(|separator| {
            let cells = Cells::of_line(line, separator)?;
            let has_id = cells.iter().any(|cell| names.is_id(cell));
            let has_content = cells.iter().any(|cell| names.is_content(cell));
            Some(Self {
                separator,
                cells,
                matches: usize::from(has_id) + usize::from(has_content),
            })
        });
        headers.max_by_key(Self::likeness)
    }

    fn likeness(&self) -> (usize, usize) {
        let names = self.cells.iter().filter(|cell| !cell.is_empty());
        (self.matches, names.count())
    }
}

/// Whether a line names both an id and a title or text.
pub fn is_header(line: &str, names: &FieldNames) -> bool {
    Header::read(line, names).is_some_and(|header| header.matches == 2)
}

impl TableReader {
    pub fn new(input: Input, options: &ReadOptions) -> Result<Self> {
        let mut table = Self {
            lines: Lines::new(input).ending_at_cr(),
            ahead: VecDeque::new(),
            row_lines: 0,
            separator: ',',
            header: Vec::new(),
            columns: Vec::new(),
        };
        if let Some(first) = table.next_text(0)? {
            match options.columns.is_empty() {
                true => table.find_header(first, &options.names)?,
                false => table.name_columns(first, options)?,
            }
        }
        let mut taken = HashSet::new();
        for (number, name) in (1..).zip(&table.header) {
            let is_usable = !name.is_empty() && taken.insert(name);
            table.columns.push(match is_usable {
                true => name.clone(),
                false => format!("{name} column {number}").trim().to_owned(),
            });
        }
        Ok(table)
    }

    fn find_header(&mut self, first: usize, names: &FieldNames) -> Result<()> {
        let mut best: Option<(usize, Header)> = None;
        for place in first..first + HEADER_LINES {
            let line = self.look_at(place)?;
            let Some(line) = line.filter(|line| line.flaw != Some(TOO_LARGE)) else {
                break;
            };
            let Some(header) = Header::read(&line.text, names) else {
                continue;
            };
            let is_certain = header.matches == 2;
            if best.as_ref().is_none_or(|(_, best)| {
                header.matches > best.matches
                    || header.matches > 0 && header.likeness() > best.likeness()
            }) {
                best = Some((place, header));
            }
            if is_certain {
                break;
            }
        }
        let Line { number, text, flaw } = &self.ahead[first];
        match best {
            Some((place, header)) if header.matches > 0 => {
                let Line { number, flaw, .. } = self.ahead[place];
                flaw.map_or_else(|| names.check_columns(&header.cells), |f| Err(anyhow!(f)))
                    .map_err(|error| self.lines.error_at(number, error))?;
                (self.separator, self.header) = (header.separator, header.cells);
                self.row_lines = place + 1;
            }
            _ if is_id_and_text(text) => {
                (self.separator, self.header) = ('\t', vec!["id".into(), "text".into()]);
            }
            _ => {
                let no_header = format!(
                    "expected a header that names an id and a title or text, not `{text:.80}`; name the fields with --id-field and --text-field, the columns of a table without header with --columns, or the format with --input-format"
                );
                return Err(self.lines.error_at(*number, flaw.unwrap_or(&no_header)));
            }
        }
        Ok(())
    }

    fn name_columns(&mut self, first: usize, options: &ReadOptions) -> Result<()> {
        let checked = options.names.check_columns(&options.columns);
        checked.map_err(|error| error.context("--columns"))?;
        self.header = options.columns.clone();
        let line = &self.ahead[first].text;
        // A tab is never there by accident, unlike the punctuation.
        let fitness = |&separator: &char| {
            let mut cells = Cells::new(separator);
            let is_whole = cells.add_line(line) == Ok(true);
            let fits = is_whole && self.fits(&cells.done);
            let is_tab = separator == '\t' && line.contains('\t');
            (is_tab, fits, cells.done.len())
        };
        self.separator = SEPARATORS.into_iter().max_by_key(fitness).unwrap_or(',');
        Ok(())
    }

    fn look_at(&mut self, place: usize) -> Result<Option<&Line>> {
        while self.ahead.len() <= place && self.lines.step()? {
            self.ahead.push_back(Line {
                number: self.lines.number(),
                text: self.lines.current().to_owned(),
                flaw: self.lines.flaw(),
            });
        }
        Ok(self.ahead.get(place))
    }

    /// The first place from `place` on whose line is not blank. Blank lines at the front go.
    fn next_text(&mut self, mut place: usize) -> Result<Option<usize>> {
        while let Some(line) = self.look_at(place)? {
            if !line.text.trim().is_empty() || line.flaw.is_some() || place > HEADER_LINES {
                return Ok(Some(place));
            } else if place == 0 {
                self.ahead.pop_front();
            } else {
                place += 1;
            }
        }
        Ok(None)
    }

    /// Cells beyond the last name may be left out, and those beyond the header must be empty.
    fn fits(&self, cells: &[String]) -> bool {
        let width = |cells: &[String]| cells.iter().rposition(|cell| !cell.is_empty());
        width(&self.header) < Some(cells.len()) && width(cells) < Some(self.header.len())
    }

    /// The cells of the row at the front, in which quotes enclose a cell, and its number of lines.
    fn quoted_row(
        &mut self,
        most_lines: usize,
    ) -> Result<Result<(Vec<String>, usize), &'static str>> {
        let mut cells = Cells::new(self.separator);
        let (mut lines, mut bytes) = (0, 0);
        // Giving up at a row that is too wide keeps a file of stray quotes from being read over and over.
        while lines < most_lines
            && cells.done.len() < self.header.len()
            && let Some(line) = self.look_at(lines)?
        {
            lines += 1;
            // A line costs memory even if it is empty.
            bytes += line.text.len().max(size_of::<Line>());
            if bytes > MAX_RECORD_BYTES || line.flaw == Some(TOO_LARGE) {
                return Ok(Err(TOO_LARGE));
            }
            match cells.add_line(&line.text) {
                Ok(false) => {}
                ending => return Ok(ending.map(|_| (cells.done, lines))),
            }
        }
        Ok(Err("a quote that opens in this row is never closed"))
    }

    /// Spreadsheets quote the cells of a TSV file and scripts do not, so there a line that makes
    /// sense only with its quotes as text is read that way.
    fn row(&mut self) -> Result<Result<(Vec<String>, usize), &'static str>> {
        let alone = self.quoted_row(1)?;
        if alone == Err(TOO_LARGE) || alone.as_ref().is_ok_and(|(cells, _)| self.fits(cells)) {
            return Ok(alone);
        }
        let as_text = |table: &Self, place: usize| {
            let cells = Cells::unquoted(&table.ahead[place].text, table.separator);
            (table.separator == '\t' && table.fits(&cells)).then_some((cells, 1))
        };
        let Some(unquoted) = as_text(self, 0) else {
            return self.quoted_row(usize::MAX);
        };
        let goes_on = (self.next_text(1)?).is_some_and(|next| as_text(self, next).is_none());
        if goes_on
            && let Ok(row) = self.quoted_row(usize::MAX)?
            && self.fits(&row.0)
        {
            return Ok(Ok(row));
        }
        Ok(Ok(unquoted))
    }
}

/// MS MARCO's layout, which has no header. No column's name would be a number.
fn is_id_and_text(line: &str) -> bool {
    matches!(
        line.splitn(3, '\t').collect::<Vec<_>>()[..],
        [id, text] if id.contains(|c: char| c.is_ascii_digit()) && !id.contains(' ') && !text.is_empty()
    )
}

impl Reader for TableReader {
    fn next_record(&mut self) -> Next {
        loop {
            self.ahead.drain(..std::mem::take(&mut self.row_lines));
            if self.next_text(0)?.is_none() {
                return Ok(None);
            }
            let row = self.row()?;
            // After a stray quote, the next line is likely to be a row again.
            self.row_lines = row.as_ref().map_or(1, |(_, lines)| *lines);
            let flaw = self
                .ahead
                .range(..self.row_lines)
                .find_map(|line| line.flaw);
            let cells = match flaw.map_or(row, Err) {
                Ok((cells, _)) => cells,
                Err(cause) => return Ok(Some(Err(anyhow!(cause)))),
            };
            // Files that were joined repeat their header.
            if cells.iter().all(String::is_empty) || cells == self.header {
                continue;
            }
            if !self.fits(&cells) {
                return Ok(Some(Err(anyhow!(
                    "the header has {} columns and this row {}; a cell that holds {:?} or a line end must be in quotes",
                    self.header.len(),
                    cells.len(),
                    self.separator
                ))));
            }
            let fields = (self.header.iter().zip(&self.columns).zip(cells))
                .filter(|((name, _), cell)| !(name.is_empty() && cell.is_empty()))
                .map(|((_, column), cell)| (column.clone(), cell.into()));
            return Ok(Some(Ok(fields.collect())));
        }
    }

    fn line(&self) -> usize {
        self.ahead.front().map_or(0, |line| line.number)
    }

    fn source(&self) -> String {
        let lines = self.ahead.range(..self.row_lines);
        let lines: Vec<&str> = lines.map(|line| line.text.as_str()).collect();
        lines.join("\n")
    }
}
