//! BibTeX files, as digital libraries export them.

use std::collections::HashMap;

use anyhow::Result;
use biblatex::{Bibliography, ChunksExt, Field, RawBibliography, RawChunk, RawEntry};

use crate::author_keyphrases::set_author_keyphrases;
use crate::{Document, Lines};

/// The values of `@string` names, in lower case.
type Abbreviations = HashMap<String, String>;

/// Reads every entry but `@proceedings`, which describes a volume and not a paper in it.
pub fn read(lines: &mut Lines) -> Result<Vec<Document>> {
    let source = lines.read_rest()?;
    // The raw form, because the resolved one rejects a file for one repeated key or stray `$`.
    let bibliography = RawBibliography::parse(&source).map_err(|error| {
        lines.error_in(
            &source,
            error.span.start,
            format!("invalid BibTeX: {}", error.kind),
        )
    })?;
    let mut abbreviations = Abbreviations::new();
    for pair in &bibliography.abbreviations {
        let value = concatenate(&pair.value.v, &abbreviations);
        abbreviations.insert(pair.key.v.to_lowercase(), value);
    }
    let entries = bibliography.entries.iter();
    entries
        .filter(|entry| !entry.v.kind.v.eq_ignore_ascii_case("proceedings"))
        .map(|entry| match entry.v.key.v.trim() {
            "" => Err(lines.error_in(&source, entry.v.key.span.start, "this entry has no key")),
            key => Ok(to_document(key, &entry.v, &abbreviations)),
        })
        .collect()
}

fn to_document(key: &str, entry: &RawEntry, abbreviations: &Abbreviations) -> Document {
    let mut document = Document {
        id: key.to_owned(),
        ..Document::default()
    };
    for pair in &entry.fields {
        let name = pair.key.v.to_lowercase();
        let value = resolve_latex(&name, &concatenate(&pair.value.v, abbreviations));
        match name.as_str() {
            "title" => document.title = value,
            "abstract" => document.text = value,
            "keywords" => set_author_keyphrases(&mut document, value.split([',', ';'])),
            _ => {
                document.fields.insert(name, value.into());
            }
        }
    }
    document
}

fn concatenate(field: &Field, abbreviations: &Abbreviations) -> String {
    let parts = field.iter().map(|chunk| match chunk.v {
        RawChunk::Normal(text) => text,
        RawChunk::Abbreviation(name) => abbreviations
            .get(&name.to_lowercase())
            .map_or(name, String::as_str),
    });
    parts.collect()
}

/// Resolves accents and braces. A value that is not valid LaTeX ("costs $5") stays as it is.
fn resolve_latex(name: &str, value: &str) -> String {
    let resolve = || {
        // Cross-references would be followed, and this entry is alone.
        let name = if matches!(name, "crossref" | "xdata") {
            "note"
        } else {
            name
        };
        let entry = Bibliography::parse(&format!("@misc{{key, {name} = {{{value}}}}}")).ok()?;
        Some(entry.get("key")?.get(name)?.format_verbatim())
    };
    let resolved = value.contains(['\\', '{']).then(resolve).flatten();
    let words: Vec<&str> = resolved
        .as_deref()
        .unwrap_or(value)
        .split_whitespace()
        .collect();
    words.join(" ")
}
