//! TREC documents. They look like XML but are not: `&` and `<` often stand unescaped.

use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use regex::{Captures, Regex};

use crate::author_keyphrases::set_author_keyphrases;
use crate::{Document, Lines};

static OPENING_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let names = "docno|title|headline|hl|ttl|text|lp|leadpara|dd|date|head";
    Regex::new(&format!(r"(?i-u:<({names}))(?:\s[^<>]*)?>")).expect("a valid pattern")
});
/// Captures the name of a tag that separates words in HTML.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let block = r"</?((?i-u)p|br|div|h[1-6]|[ou]l|li|table|t[rdh])(?:[\s/][^<>]*)?>";
    Regex::new(&format!("{block}|</?[A-Za-z!][^<>]*>")).expect("a valid pattern")
});
static ENTITY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("&#?[A-Za-z0-9]+;").expect("a valid pattern"));

/// Reads the next `<DOC>` element.
pub fn read_next(lines: &mut Lines) -> Result<Option<Document>> {
    let mut element = String::new();
    let mut first_line = 0;
    while lines.advance()? {
        let line = lines.current().trim();
        let starts_with = |tag: &str| {
            line.get(..tag.len())
                .is_some_and(|s| s.eq_ignore_ascii_case(tag))
        };
        let opens = starts_with("<doc>") || starts_with("<doc ");
        match (element.is_empty(), opens) {
            (true, true) => first_line = lines.number(),
            (true, false) => {
                return Err(lines.error("expected <DOC>, which starts a TREC document"));
            }
            (false, true) => break,
            (false, false) => {}
        }
        element.push_str(line);
        element.push('\n');
        let ending = line.get(line.len().saturating_sub("</doc>".len())..);
        if ending.is_some_and(|ending| ending.eq_ignore_ascii_case("</doc>")) {
            return parse(&element)
                .map(Some)
                .map_err(|error| lines.error_at(first_line, error));
        }
    }
    if element.is_empty() {
        Ok(None)
    } else {
        Err(lines.error_at(first_line, "this <DOC> has no </DOC>"))
    }
}

fn parse(element: &str) -> Result<Document> {
    let lower_case = element.to_ascii_lowercase();
    let mut document = Document::default();
    let mut keyphrases = String::new();
    let mut position = 0;
    while let Some(tag) = OPENING_TAG.captures_at(element, position) {
        let name = tag[1].to_ascii_lowercase();
        let start = tag.get_match().end();
        let Some(length) = lower_case[start..].find(&format!("</{name}>")) else {
            bail!("this document's <{0}> has no </{0}>", &tag[1]);
        };
        position = start + length;
        let content = &element[start..position];
        match name.as_str() {
            "docno" => {
                ensure!(
                    document.id.is_empty(),
                    "two <DOCNO> in one document; start each <DOC> on a new line"
                );
                document.id = content.trim().to_owned();
            }
            // Anserini reads the document as HTML, where tags inside a title are text.
            "title" => append(&mut document.title, " ", &decode_entities(content)),
            "headline" | "hl" | "ttl" => append(&mut document.title, " ", &plain_text(content)),
            "head" => append(&mut keyphrases, "//", &plain_text(content)),
            _ => append(&mut document.text, "\n", &plain_text(content)),
        }
    }
    ensure!(!document.id.is_empty(), "this document has no <DOCNO>");
    set_author_keyphrases(&mut document, keyphrases.split("//"));
    Ok(document)
}

fn plain_text(markup: &str) -> String {
    decode_entities(&TAG.replace_all(markup, |tag: &Captures| tag.get(1).map_or("", |_| " ")))
}

/// One at a time, because the decoder refuses a whole text for one bare `&`.
fn decode_entities(text: &str) -> String {
    let decode = |entity: &Captures| {
        htmlescape::decode_html(&entity[0]).unwrap_or_else(|_| entity[0].to_owned())
    };
    ENTITY.replace_all(text, decode).into_owned()
}

fn append(target: &mut String, separator: &str, text: &str) {
    if !target.is_empty() {
        target.push_str(separator);
    }
    target.push_str(text.trim());
}
