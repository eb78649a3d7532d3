//! Splits the lines of qrels and runs into fields.

use anyhow::Result;
use kpindex_indexer::Lines;

/// What spreadsheets and data frames put between fields, where TREC has white space.
const SEPARATORS: [char; 4] = ['\t', ',', ';', '|'];

/// Calls `visit` with the fields of every row that has any, and gives its errors a place.
///
/// The first row settles the separator.
pub fn for_each_row(lines: &mut Lines, mut visit: impl FnMut(&[&str]) -> Result<()>) -> Result<()> {
    let mut separator = None;
    while lines.advance()? {
        let line = lines.current();
        if is_filler(line) {
            continue;
        }
        let mut fields: Vec<&str> = match *separator.get_or_insert_with(|| separator_of(line)) {
            Some(separator) => line.split(separator).map(unquote).collect(),
            None => line.split_whitespace().map(unquote).collect(),
        };
        while fields.last() == Some(&"") {
            fields.pop();
        }
        visit(&fields).map_err(|error| lines.error(error))?;
    }
    Ok(())
}

/// Whether a line is a comment, or an empty row as a spreadsheet saves it.
pub fn is_filler(line: &str) -> bool {
    line.starts_with("# ")
        || line
            .chars()
            .all(|c| c.is_whitespace() || c == '"' || SEPARATORS.contains(&c))
}

/// `None` for white space, tabs included, which TREC files mix freely.
fn separator_of(line: &str) -> Option<char> {
    // Only a heading can hold a space, and only a header can lack a number.
    let is_header = !line.contains(|character: char| character.is_ascii_digit());
    let mut candidates = SEPARATORS
        .into_iter()
        .filter(|&separator| is_header || separator != '\t');
    candidates.find(|&separator| {
        let fields: Vec<&str> = line.split(separator).map(unquote).collect();
        fields.len() >= 3
            && (is_header
                || !fields
                    .iter()
                    .any(|field| field.contains(char::is_whitespace)))
    })
}

pub fn unquote(field: &str) -> &str {
    let field = field.trim();
    let inner = field
        .strip_prefix('"')
        .and_then(|field| field.strip_suffix('"'));
    inner.map_or(field, str::trim)
}

/// The first column whose heading, in lower case and without punctuation, is one of `names`.
pub fn column_named(headings: &[&str], names: &[&str]) -> Option<usize> {
    names.iter().find_map(|name| {
        headings.iter().position(|heading| {
            let letters = heading.chars().filter(char::is_ascii_alphanumeric);
            letters
                .map(|letter| letter.to_ascii_lowercase())
                .eq(name.chars())
        })
    })
}
