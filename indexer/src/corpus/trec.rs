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
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"</?[A-Za-z!][^<>]*>|(&#?[A-Za-z0-9]+;)").expect("a valid pattern")
});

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
            "title" | "headline" | "hl" | "ttl" => append_plain(&mut document.title, content, " "),
            "head" => append_plain(&mut keyphrases, content, "//"),
            _ => append_plain(&mut document.text, content, "\n"),
        }
    }
    ensure!(!document.id.is_empty(), "this document has no <DOCNO>");
    set_author_keyphrases(&mut document, keyphrases.split("//"));
    Ok(document)
}

/// Appends `content` without its tags and with its entities decoded.
fn append_plain(target: &mut String, content: &str, separator: &str) {
    let plain = MARKUP.replace_all(content, |markup: &Captures| match markup.get(1) {
        Some(entity) => {
            htmlescape::decode_html(entity.as_str()).unwrap_or_else(|_| markup[0].to_owned())
        }
        None => " ".to_owned(),
    });
    if !target.is_empty() {
        target.push_str(separator);
    }
    target.push_str(plain.trim());
}
