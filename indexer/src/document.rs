//! The document that every reader yields and every stage passes on.

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kpindex_models::phrase::ScoredPhrase;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value};

/// The names that a field goes by, the preferred first. Case is ignored.
const ID_NAMES: &[&str] = &["_id", "id", "docid", "doc_id", "docno", "qid", "query_id"];
const TITLE_NAMES: &[&str] = &["title"];
const TEXT_NAMES: &[&str] = &["text", "contents", "abstract", "body", "query"];

/// Named so that it cannot be one of the user's own fields.
const VECTOR: &str = "kpindex_vector";
const MAX_DIMENSIONS: usize = 4096;

/// A document, with its generated keyphrases once it is expanded.
///
/// It serialises to the JSON object that [`Document::from_json`] reads back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    /// The id that search results carry.
    pub id: String,
    /// The title, or nothing.
    pub title: String,
    /// The abstract or body, or nothing.
    pub text: String,
    /// The record's other fields, which are stored but not searched.
    pub fields: Map<String, Value>,
    /// Generated keyphrases that occur in the document, best first.
    pub present: Vec<ScoredPhrase>,
    /// Generated keyphrases that do not, best first.
    pub absent: Vec<ScoredPhrase>,
    /// Whether a generator has seen the document; it may still have found no phrase.
    pub expanded: bool,
    /// The direction of the model's vector for the document, or nothing.
    pub vector: Vec<i8>,
}

impl Document {
    /// Reads a JSON object with BEIR's or Anserini's field names, or one that `expand` wrote.
    pub fn from_json(line: &str) -> Result<Self> {
        let (document, has_text) = Self::parse(line)?;
        ensure!(
            has_text,
            "the record has no `title`, `text` or `contents` field"
        );
        Ok(document)
    }

    /// Reads a JSON object that has an id and generated phrases, and perhaps nothing else.
    pub fn predictions_from_json(line: &str) -> Result<Self> {
        let (document, _) = Self::parse(line)?;
        ensure!(
            document.expanded,
            "the record has no list of `absent` phrases; `kpindex expand` writes one"
        );
        Ok(document)
    }

    /// Also says whether the record has a field for the title or the text.
    fn parse(line: &str) -> Result<(Self, bool)> {
        let mut fields = match serde_json::from_str(line) {
            Ok(Value::Object(fields)) => fields,
            Ok(_) => bail!("expected one JSON object a line, such as {{\"id\": …, \"text\": …}}"),
            Err(error) => {
                // The parser saw this line alone, so its own line number would mislead.
                let message = error.to_string();
                let cause = message.split(" at line ").next().unwrap_or_default();
                let column = error.column();
                bail!("invalid JSON at column {column} ({cause}); expected one object a line")
            }
        };
        let id = take_text(&mut fields, ID_NAMES)?
            .context("the record has no id; name that field `id` or `_id`")?;
        ensure!(!id.trim().is_empty(), "the record's id is empty");
        let title = take_text(&mut fields, TITLE_NAMES)?;
        let text = take_text(&mut fields, TEXT_NAMES)?;
        let has_text = title.is_some() || text.is_some();
        let mut document = Self {
            id: id.trim().to_owned(),
            title: title.unwrap_or_default(),
            text: text.unwrap_or_default(),
            ..Self::default()
        };
        if fields.get("absent").is_some_and(Value::is_array) {
            document.expanded = true;
            document.present = take_phrases(&mut fields, "present")?;
            document.absent = take_phrases(&mut fields, "absent")?;
            document.vector = take_vector(&mut fields)?;
        }
        document.fields = fields;
        Ok((document, has_text))
    }
}

fn take_text(fields: &mut Map<String, Value>, names: &[&str]) -> Result<Option<String>> {
    let is_named = |key: &str, name| key.trim().eq_ignore_ascii_case(name);
    let key = names
        .iter()
        .find_map(|name| fields.keys().find(|key| is_named(key, name)));
    let Some((key, value)) = key.cloned().and_then(|key| fields.shift_remove_entry(&key)) else {
        return Ok(None);
    };
    match value {
        Value::String(text) => Ok(Some(text)),
        Value::Number(number) => Ok(Some(number.to_string())),
        Value::Null => Ok(Some(String::new())),
        _ => bail!("the field `{key}` must be a string"),
    }
}

fn take_phrases(fields: &mut Map<String, Value>, name: &str) -> Result<Vec<ScoredPhrase>> {
    let Some(list) = fields.shift_remove(name) else {
        return Ok(Vec::new());
    };
    serde_json::from_value(list)
        .with_context(|| format!("`{name}` must be a list of {{\"phrase\": …, \"score\": …}}"))
}

fn take_vector(fields: &mut Map<String, Value>) -> Result<Vec<i8>> {
    let Some(text) = fields.shift_remove(VECTOR) else {
        return Ok(Vec::new());
    };
    let bytes = text
        .as_str()
        .and_then(|text| BASE64_STANDARD.decode(text).ok());
    let bytes = bytes.filter(|bytes| bytes.len() <= MAX_DIMENSIONS);
    Ok(bytemuck::cast_slice(
        &bytes.with_context(|| format!("`{VECTOR}` is not as `kpindex expand` wrote it"))?,
    )
    .to_vec())
}

impl Serialize for Document {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("id", &self.id)?;
        object.serialize_entry("title", &self.title)?;
        object.serialize_entry("text", &self.text)?;
        for (name, value) in &self.fields {
            let is_taken = match name.as_str() {
                "id" | "title" | "text" => true,
                "present" | "absent" | VECTOR => self.expanded,
                _ => false,
            };
            if !is_taken {
                object.serialize_entry(name, value)?;
            }
        }
        if self.expanded {
            object.serialize_entry("present", &self.present)?;
            object.serialize_entry("absent", &self.absent)?;
            if !self.vector.is_empty() {
                object.serialize_entry(
                    VECTOR,
                    &BASE64_STANDARD.encode(bytemuck::cast_slice(&self.vector)),
                )?;
            }
        }
        object.end()
    }
}
