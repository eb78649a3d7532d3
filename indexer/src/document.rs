//! The document that every reader yields and every stage passes on.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kpindex_models::phrase::ScoredPhrase;
use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Map, Value};

use crate::corpus::json::parse_object;
use crate::corpus::names::{FieldNames, Found, displaced_name};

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
        let (document, found) = Self::parse(line)?;
        FieldNames::USUAL.require_content(&found, &document)?;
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

    fn parse(line: &str) -> Result<(Self, Found)> {
        let names = FieldNames::USUAL;
        Self::from_record(parse_object(line, names)?, names)
    }

    /// Also says which of the title and text fields the record has.
    pub(crate) fn from_record(
        mut fields: Map<String, Value>,
        names: &FieldNames,
    ) -> Result<(Self, Found)> {
        let expanded = fields.get("absent").is_some_and(Value::is_array);
        // `expand` has renamed the fields already, and users repeat its flags for `build`.
        let is_renamed = expanded && fields.keys().take(3).eq(["id", "title", "text"]);
        let (mut document, found) = match is_renamed {
            true => (FieldNames::USUAL.take(&mut fields)?.0, Found::ALL),
            false => names.take(&mut fields)?,
        };
        if expanded {
            document.expanded = true;
            document.present = take_phrases(&mut fields, "present")?;
            document.absent = take_phrases(&mut fields, "absent")?;
            document.vector = take_vector(&mut fields)?;
        }
        document.fields = fields;
        Ok((document, found))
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
            match is_taken {
                true => object.serialize_entry(&displaced_name(name, &self.fields), value)?,
                false => object.serialize_entry(name, value)?,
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
