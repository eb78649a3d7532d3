//! Which fields of a record are its id, its title and its text.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::limits::{ID_TOO_LONG, MAX_ID_BYTES};
use super::reader::Record;
use crate::Document;

/// The names that a field goes by, the preferred first.
#[rustfmt::skip]
const ID_NAMES: &[&str] = &["_id", "id", "docid", "doc_id", "document_id", "docno", "pid", "qid", "query_id"];
const TITLE_NAMES: &[&str] = &["title"];
const TEXT_NAMES: &[&str] = &["text", "contents", "abstract", "body", "content", "query"];

/// Whole numbers up to here are exact as floats.
const EXACT_FLOATS: f64 = (1_u64 << 53) as f64;

/// The fields to read in place of those with the usual names.
///
/// Letter case is ignored, and a name such as `meta.url` reaches into nested objects.
#[derive(Clone, Debug, Default)]
pub struct FieldNames {
    /// The field that holds the id.
    pub id: Option<String>,
    /// Whether ids are made from the file's name and the record's number instead.
    pub generates_ids: bool,
    /// The field that holds the title.
    pub title: Option<String>,
    /// The fields that hold the text, which are joined in this order.
    pub text: Vec<String>,
}

/// The fields that some records have: a bit for the title, and one for each text field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Found(u64);

impl Found {
    pub const ALL: Self = Self(u64::MAX);
    const TITLE: u64 = 1;

    fn text_bit(position: usize) -> u64 {
        2 << position.min(62)
    }

    pub fn add(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn has_text(self) -> bool {
        self.0 > Self::TITLE
    }
}

impl FieldNames {
    pub(crate) const USUAL: &Self = &Self {
        id: None,
        generates_ids: false,
        title: None,
        text: Vec::new(),
    };

    pub(crate) fn is_id(&self, key: &str) -> bool {
        is_one_of(key, self.id.as_slice(), ID_NAMES)
    }

    pub(crate) fn is_content(&self, key: &str) -> bool {
        is_one_of(key, self.title.as_slice(), TITLE_NAMES) || is_one_of(key, &self.text, TEXT_NAMES)
    }

    /// Moves the id, the title and the text out of `record`. A generated id is left empty.
    pub(crate) fn take(&self, record: &mut Record) -> Result<(Document, Found)> {
        let mut document = Document::default();
        let mut found = Found::default();
        if !self.generates_ids {
            document.id = self.take_id(record)?;
        }
        if let Some((key, title)) = take(record, self.title.as_deref(), TITLE_NAMES) {
            document.title = to_text(&key, title)?;
            found.0 |= Found::TITLE;
        }
        for position in 0..self.text.len().max(1) {
            let name = self.text.get(position).map(String::as_str);
            if let Some((key, text)) = take(record, name, TEXT_NAMES) {
                let text = to_text(&key, text)?;
                if document.text.is_empty() {
                    document.text = text;
                } else if !text.is_empty() {
                    document.text.extend(["\n\n", &text]);
                }
                found.0 |= Found::text_bit(position);
            }
        }
        rename_displaced(record, &document);
        Ok((document, found))
    }

    fn take_id(&self, record: &mut Record) -> Result<String> {
        let (key, mut value) = take(record, self.id.as_deref(), ID_NAMES)
            .with_context(|| self.no_id(record.keys()))?;
        // MongoDB's exports wrap their ids.
        if let Some(object_id) = value.get_mut("$oid") {
            value = object_id.take();
        }
        let id = match value.as_f64() {
            // pandas makes floats of a column of integers that has a gap.
            Some(float) if float.fract() == 0.0 && float.abs() < EXACT_FLOATS => {
                (float as i64).to_string()
            }
            _ => to_text(&key, value)?.trim().to_owned(),
        };
        ensure!(!id.is_empty(), "the record's id is empty");
        ensure!(id.len() <= MAX_ID_BYTES, ID_TOO_LONG);
        Ok(id)
    }

    pub(crate) fn require_content(&self, found: &Found, document: &Document) -> Result<()> {
        ensure!(found.0 != 0, self.no_content(document.fields.keys()));
        Ok(())
    }

    /// Refuses columns from which no record could be read as asked.
    pub(crate) fn check_columns(&self, columns: &[String]) -> Result<()> {
        let has_id = self.generates_ids || columns.iter().any(|column| self.is_id(column));
        ensure!(has_id, self.no_id(columns.iter()));
        let has_content = columns.iter().any(|column| self.is_content(column));
        ensure!(has_content, self.no_content(columns.iter()));
        for name in self.title.iter().chain(&self.text) {
            ensure!(
                columns.iter().any(|column| is_named(column, name)),
                "there is no column `{name}`{}",
                listing(columns.iter())
            );
        }
        Ok(())
    }

    /// A name that the user gave and that is not among those `found`, as after a typing slip.
    pub(crate) fn never_found(&self, found: Found) -> Option<&String> {
        let title = self.title.iter().map(|name| (Found::TITLE, name));
        let texts = (0..).map(Found::text_bit).zip(&self.text);
        let missing = title.chain(texts).find(|(bit, _)| found.0 & bit == 0);
        missing.map(|(_, name)| name)
    }

    fn no_id<'a>(&self, keys: impl Iterator<Item = &'a String>) -> String {
        let keys = listing(keys);
        match &self.id {
            Some(name) => format!("the record has no `{name}` field for its id{keys}"),
            None => format!(
                "the record has no id{keys}; name its field with --id-field, or use --generate-ids"
            ),
        }
    }

    fn no_content<'a>(&self, keys: impl Iterator<Item = &'a String>) -> String {
        format!(
            "the record has no `{}` or `{}` field{}; name the text's field with --text-field",
            self.title.as_deref().unwrap_or(TITLE_NAMES[0]),
            self.text.first().map_or(TEXT_NAMES[0], String::as_str),
            listing(keys)
        )
    }
}

/// " (it has `a`, `b`)", short enough for a message.
fn listing<'a>(keys: impl Iterator<Item = &'a String>) -> String {
    let keys: Vec<String> = keys.take(20).map(|key| format!("`{key:.40}`")).collect();
    match keys.is_empty() {
        true => String::new(),
        false => format!(" (it has {})", keys.join(", ")),
    }
}

/// "Doc ID" is `doc_id`.
fn is_named(key: &str, name: &str) -> bool {
    let plain = |byte: u8| match byte {
        b' ' | b'-' => b'_',
        _ => byte.to_ascii_lowercase(),
    };
    let key = key.trim_ascii();
    key.len() == name.len() && key.bytes().map(plain).eq(name.bytes().map(plain))
}

fn is_one_of(key: &str, given: &[String], usual: &[&str]) -> bool {
    match given {
        [] => usual.iter().any(|name| is_named(key, name)),
        given => given.iter().any(|name| is_named(key, name)),
    }
}

fn take(record: &mut Record, given: Option<&str>, usual: &[&str]) -> Option<(String, Value)> {
    match given {
        Some(path) => take_path(record, path),
        None => usual.iter().find_map(|name| take_path(record, name)),
    }
}

fn take_path(record: &mut Record, path: &str) -> Option<(String, Value)> {
    if let Some(key) = record.keys().find(|key| is_named(key, path)).cloned() {
        return record.shift_remove_entry(&key);
    }
    let (outer, inner) = path.split_once('.')?;
    let (_, object) = record.iter_mut().find(|(key, _)| is_named(key, outer))?;
    take_path(object.as_object_mut()?, inner)
}

fn to_text(key: &str, value: Value) -> Result<String> {
    Ok(match value {
        Value::String(text) => text,
        Value::Number(number) => number.to_string(),
        Value::Null => String::new(),
        Value::Array(parts) if parts.iter().all(Value::is_string) => {
            let parts: Vec<&str> = parts.iter().filter_map(Value::as_str).collect();
            parts.join("\n")
        }
        _ => bail!("the field `{key}` must be a string, or a list of strings"),
    })
}

/// Keeps the fields whose names the document's JSON form needs for something else.
fn rename_displaced(record: &mut Record, document: &Document) {
    let holder = |key: &str| match key {
        "title" => Some(&document.title),
        "text" => Some(&document.text),
        _ => (key == "id" || is_named(key, "_id")).then_some(&document.id),
    };
    let displaced = record.keys().filter(|key| holder(key).is_some());
    for key in displaced.cloned().collect::<Vec<_>>() {
        let value = record.shift_remove(&key).unwrap_or_default();
        if value.as_str() != holder(&key).map(String::as_str) {
            record.insert(displaced_name(&key, record), value);
        }
    }
}

/// A name that `record` does not have yet, for a field that must give up its own.
pub(crate) fn displaced_name(key: &str, record: &Record) -> String {
    let mut name = format!("original_{}", key.trim().trim_start_matches('_'));
    while record.contains_key(&name) {
        name.insert_str(0, "original_");
    }
    name
}
