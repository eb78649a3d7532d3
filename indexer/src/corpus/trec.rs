//! TREC documents. They look like XML but are not: `&` and `<` often stand unescaped.

use std::sync::LazyLock;

use anyhow::{Result, anyhow, bail, ensure};
use regex::Regex;
use serde_json::Value;

use super::blocks::Blocks;
use super::markup::{decode_entities, plain_text};
use super::reader::{Next, Reader, Record};
use crate::Lines;
use crate::author_keyphrases::set_author_keyphrases;

static KNOWN_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let names = "docno|title|headline|hl|ttl|text|lp|leadpara|dd|date|head";
    Regex::new(&format!(r"(?i-u:<({names}))(?:\s[^<>]*)?>")).expect("a valid pattern")
});
static ANY_TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<(/?)([A-Za-z][A-Za-z0-9_-]*)(?:\s[^<>]*)?>").expect("a valid pattern")
});

pub struct TrecReader(Blocks);

impl TrecReader {
    pub fn new(lines: Lines) -> Self {
        Self(Blocks::new(lines, opens, closes))
    }
}

impl Reader for TrecReader {
    fn next_record(&mut self) -> Next {
        Ok(self.0.step()?.then(|| match self.0.flaw {
            Some(flaw) => Err(anyhow!(flaw)),
            None => parse(&self.0.text),
        }))
    }

    fn line(&self) -> usize {
        self.0.line
    }

    fn source(&self) -> String {
        self.0.text.clone()
    }
}

pub fn opens(line: &str) -> bool {
    let start = line.get(.."<doc>".len()).unwrap_or_default();
    start.eq_ignore_ascii_case("<doc>") || start.eq_ignore_ascii_case("<doc ")
}

fn closes(line: &str) -> bool {
    let ending = line.get(line.len().saturating_sub("</doc>".len())..);
    ending.is_some_and(|ending| ending.eq_ignore_ascii_case("</doc>"))
}

fn parse(element: &str) -> Result<Record> {
    ensure!(
        opens(element),
        "expected <DOC>, which starts a TREC document"
    );
    ensure!(closes(element.trim_end()), "this <DOC> has no </DOC>");
    let lower_case = element.to_ascii_lowercase();
    let mut record = Record::new();
    let (mut keyphrases, mut others) = (Vec::new(), String::new());
    let mut position = "<doc".len();
    while let Some(tag) = KNOWN_TAG.captures_at(element, position) {
        others.push_str(&element[position..tag.get_match().start()]);
        let name = tag[1].to_ascii_lowercase();
        let start = tag.get_match().end();
        let Some(length) = lower_case[start..].find(&format!("</{name}>")) else {
            bail!("this document's <{0}> has no </{0}>", &tag[1]);
        };
        position = start + length + "</>".len() + name.len();
        let content = &element[start..start + length];
        match name.as_str() {
            "docno" => {
                ensure!(
                    !record.contains_key("_id"),
                    "two <DOCNO> in one document; start each <DOC> on a new line"
                );
                append(&mut record, "_id", "", content);
            }
            // Anserini reads the document as HTML, where tags inside a title are text.
            "title" => append(&mut record, "title", " ", &decode_entities(content)),
            "headline" | "hl" | "ttl" => append(&mut record, "title", " ", &plain_text(content)),
            "head" => keyphrases.push(plain_text(content)),
            _ => append(&mut record, "text", "\n", &plain_text(content)),
        }
    }
    ensure!(record.contains_key("_id"), "this document has no <DOCNO>");
    others.push_str(&element[position..]);
    keep_other_elements(&others, &mut record);
    let phrases = keyphrases.iter().flat_map(|list| list.split("//"));
    set_author_keyphrases(&mut record, phrases);
    Ok(record)
}

/// Makes a field of each outermost element. One that is never closed runs to the end.
fn keep_other_elements(markup: &str, record: &mut Record) {
    let mut keep = |name: &str, content: &str| {
        let text = plain_text(content);
        if !text.trim().is_empty() {
            append(record, &name.to_ascii_lowercase(), "\n", &text);
        }
    };
    let mut open: Option<(&str, usize)> = None;
    for tag in ANY_TAG.captures_iter(markup) {
        let (_, [slash, name]) = tag.extract();
        match open {
            None if slash.is_empty() => open = Some((name, tag.get_match().end())),
            Some((outer, start)) if !slash.is_empty() && name.eq_ignore_ascii_case(outer) => {
                keep(name, &markup[start..tag.get_match().start()]);
                open = None;
            }
            _ => {}
        }
    }
    if let Some((name, start)) = open {
        keep(name, &markup[start..]);
    }
}

fn append(record: &mut Record, name: &str, separator: &str, text: &str) {
    if let Value::String(field) = record.entry(name).or_insert_with(|| "".into()) {
        if !field.is_empty() {
            field.push_str(separator);
        }
        field.push_str(text.trim());
    }
}
