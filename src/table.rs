//! Tables that line up in a terminal and are valid Markdown.

use std::fmt;

use crate::output::printable;

/// The first column is text and the others are figures.
pub struct Table {
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.add_row(headings);
        table
    }

    /// Adds a row, which may end early.
    pub fn add_row(&mut self, cells: impl IntoIterator<Item = impl ToString>) {
        let escaped = cells
            .into_iter()
            .map(|cell| printable(&cell.to_string()).replace('|', "\\|"));
        self.rows.push(escaped.collect());
    }
}

impl fmt::Display for Table {
    /// Leaves out the columns that have nothing under their heading.
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let cell =
            |row: usize, column: usize| self.rows[row].get(column).map_or("", String::as_str);
        let rows = 0..self.rows.len();
        let columns: Vec<(usize, usize)> = (0..self.rows[0].len())
            .filter(|&column| {
                rows.clone()
                    .skip(1)
                    .any(|row| !cell(row, column).is_empty())
            })
            .map(|column| {
                (
                    column,
                    rows.clone()
                        .map(|row| cell(row, column).chars().count())
                        .fold(2, usize::max),
                )
            })
            .collect();
        for row in rows {
            formatter.write_str(if row == 0 { "|" } else { "\n|" })?;
            for &(column, width) in &columns {
                match column {
                    0 => write!(formatter, " {:<width$} |", cell(row, column))?,
                    _ => write!(formatter, " {:>width$} |", cell(row, column))?,
                }
            }
            if row == 0 {
                formatter.write_str("\n|")?;
                for &(column, width) in &columns {
                    write!(
                        formatter,
                        " {:->width$} |",
                        if column == 0 { "" } else { ":" }
                    )?;
                }
            }
        }
        Ok(())
    }
}
