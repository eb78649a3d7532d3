//! JSON: lines, arrays, and the forms in which search engines export their documents.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Result, anyhow, bail};
use serde_json::Value;
use serde_json::value::RawValue;

use super::input::Input;
use super::json_values::JsonValues;
use super::limits::TOO_DEEP;
use super::names::FieldNames;
use super::reader::{Next, Reader, Record};
use crate::Lines;

/// Where an object that is no document itself keeps a list of them.
const LISTS: &[&str] = &[
    "/hits/hits",
    "/response/docs",
    "/documents",
    "/docs",
    "/data",
    "/items",
    "/records",
];

/// Lines, where the file has them: a broken record then cannot take its neighbours with it.
enum Texts {
    Lines(Lines),
    Values(JsonValues),
}

pub struct JsonReader {
    texts: Texts,
    names: FieldNames,
    /// The rest of a list of documents, and the last one taken from it.
    listed: std::vec::IntoIter<Value>,
    last_listed: Option<Value>,
    /// How far below the record's first line its syntax error is.
    error_offset: usize,
}

impl JsonReader {
    pub fn new(input: Input, is_named_jsonl: bool, names: &FieldNames) -> Self {
        let first = input.first_line();
        // Of a long line only the start is at hand, which may end in anything.
        let is_cut_short = first.len() < 200 && first.ends_with(['{', '[', ',']);
        let spans_lines = first.starts_with('[') || first == "{" || is_cut_short && !is_named_jsonl;
        Self {
            texts: match spans_lines {
                true => Texts::Values(JsonValues::new(input)),
                false => Texts::Lines(Lines::new(input)),
            },
            names: names.clone(),
            listed: Vec::new().into_iter(),
            last_listed: None,
            error_offset: 0,
        }
    }

    fn text(&self) -> &str {
        match &self.texts {
            Texts::Lines(lines) => lines.current(),
            Texts::Values(values) => values.current(),
        }
    }

    fn next_object(&mut self) -> Next {
        self.error_offset = 0;
        self.last_listed = self.listed.next();
        if let Some(value) = &self.last_listed {
            return Ok(Some(into_object(value.clone())));
        }
        let flaw = match &mut self.texts {
            Texts::Lines(lines) => loop {
                if !lines.step()? {
                    return Ok(None);
                } else if !lines.is_blank() {
                    break lines.flaw();
                }
            },
            Texts::Values(values) => match values.step()? {
                true => values.flaw(),
                false => return Ok(None),
            },
        };
        if let Some(flaw) = flaw {
            return Ok(Some(Err(anyhow!(flaw))));
        }
        let object = parse_object(self.text(), &self.names);
        if let Some(Some(SyntaxError(error))) = object.as_ref().err().map(|e| e.downcast_ref()) {
            self.error_offset = error.line().saturating_sub(1);
        }
        Ok(Some(object))
    }
}

impl Reader for JsonReader {
    fn next_record(&mut self) -> Next {
        let mut outer_id = None;
        loop {
            let mut record = match self.next_object()? {
                Some(Ok(record)) => record,
                None if outer_id.is_some() => {
                    return Ok(Some(Err(anyhow!("no document follows this bulk action"))));
                }
                other => return Ok(other),
            };
            if !record.keys().any(|key| self.names.is_content(key)) {
                if let Some(id) = bulk_action_id(&record).filter(|_| outer_id.is_none()) {
                    outer_id = Some(id.clone());
                    continue;
                }
                if let Some(Value::Object(source)) = record.get_mut("_source") {
                    let source = std::mem::take(source);
                    outer_id = std::mem::replace(&mut record, source).remove("_id");
                } else if self.last_listed.is_none()
                    && !record.keys().any(|key| self.names.is_id(key))
                    && let Some(list) = take_list(&mut record)
                {
                    self.listed = list.into_iter();
                    continue;
                }
            }
            if let Some(id) = outer_id.filter(|id| !id.is_null()) {
                record.entry("_id").or_insert(id);
            }
            return Ok(Some(Ok(record)));
        }
    }

    fn line(&self) -> usize {
        self.error_offset
            + match &self.texts {
                Texts::Lines(lines) => lines.number(),
                Texts::Values(values) => values.first_line(),
            }
    }

    fn source(&self) -> String {
        (self.last_listed.as_ref()).map_or_else(|| self.text().to_owned(), Value::to_string)
    }
}

/// The id, or null, in the line that comes before each document of the bulk format.
fn bulk_action_id(record: &Record) -> Option<&Value> {
    let action = record.get("index").or_else(|| record.get("create"))?;
    (record.len() == 1 && action.is_object()).then(|| &action["_id"])
}

fn take_list(record: &mut Record) -> Option<Vec<Value>> {
    LISTS.iter().find_map(|pointer| {
        let mut steps = pointer.split('/').skip(1);
        let first = record.get_mut(steps.next()?)?;
        let list = steps.try_fold(first, |value, step| value.get_mut(step))?;
        list.as_array_mut().map(std::mem::take)
    })
}

#[derive(Debug)]
struct SyntaxError(serde_json::Error);

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // The parser saw this record alone, so its own line number would mislead.
        let message = self.0.to_string();
        match message.split(" at line ").next().unwrap_or_default() {
            "recursion limit exceeded" => formatter.write_str(TOO_DEEP),
            cause => write!(
                formatter,
                "invalid JSON at column {} ({cause})",
                self.0.column()
            ),
        }
    }
}

fn into_object(value: Value) -> Result<Record> {
    match value {
        Value::Object(record) => Ok(record),
        _ => bail!("expected a JSON object, such as {{\"id\": …, \"text\": …}}"),
    }
}

pub fn parse_object(text: &str, names: &FieldNames) -> Result<Record> {
    let value = serde_json::from_str(text).map_err(|error| anyhow!(SyntaxError(error)))?;
    let mut record = into_object(value)?;
    let mut float_ids = (record.iter_mut())
        .filter(|(key, value)| value.is_f64() && names.is_id(key))
        .peekable();
    if float_ids.peek().is_some() {
        // As floats, arXiv's 1501.00010 and integers of over 64 bits would lose digits.
        let as_written: HashMap<String, &RawValue> = serde_json::from_str(text)?;
        for (key, value) in float_ids {
            let digits = as_written[key].get();
            *value = digits.strip_suffix(".0").unwrap_or(digits).into();
        }
    }
    Ok(record)
}
