//! BibTeX files, as digital libraries export them.

use std::collections::{HashMap, VecDeque};

use anyhow::{Result, bail, ensure};
use biblatex::{Bibliography, ChunksExt, Field, RawBibliography, RawChunk, RawEntry};

use super::blocks::Blocks;
use super::limits::{MAX_DEPTH, MAX_RECORD_BYTES, TOO_DEEP, TOO_LARGE};
use super::reader::{Next, Reader, Record, line_ends};
use crate::Lines;
use crate::author_keyphrases::set_author_keyphrases;

/// Parses an entry at a time, so that a broken one costs no other.
pub struct BibtexReader {
    blocks: Blocks,
    abbreviations: Abbreviations,
    /// More than one, if entries share a line.
    ready: VecDeque<Result<Record>>,
}

impl BibtexReader {
    pub fn new(lines: Lines) -> Self {
        Self {
            blocks: Blocks::new(lines, |line| entry_kind(line).is_some(), |_| false),
            abbreviations: Abbreviations::default(),
            ready: VecDeque::new(),
        }
    }

    /// Leaves out `@proceedings`, which describes a volume and not a paper in it.
    fn parse_block(&mut self) -> Result<()> {
        let source = &self.blocks.text;
        if let Some(flaw) = self.blocks.flaw {
            bail!(flaw);
        }
        ensure!(depth(source) <= MAX_DEPTH, TOO_DEEP);
        // The raw form, because the resolved one rejects an entry for one stray `$`.
        let bibliography = match RawBibliography::parse(source) {
            Ok(bibliography) => bibliography,
            Err(_) if is_comment(source) => return Ok(()),
            Err(error) => {
                let before = error.span.start.min(source.len() - 1);
                self.blocks.line += line_ends(&source.as_bytes()[..before]);
                bail!("invalid BibTeX: {}", error.kind);
            }
        };
        for pair in &bibliography.abbreviations {
            self.abbreviations.define(pair.key.v, &pair.value.v)?;
        }
        let mut room = MAX_RECORD_BYTES;
        for entry in &bibliography.entries {
            if !entry.v.kind.v.eq_ignore_ascii_case("proceedings") {
                self.ready.push_back(self.to_record(&entry.v, &mut room));
            }
        }
        Ok(())
    }

    fn to_record(&self, entry: &RawEntry, room: &mut usize) -> Result<Record> {
        ensure!(!entry.key.v.trim().is_empty(), "this entry has no key");
        let mut record = Record::from_iter([("_id".into(), entry.key.v.into())]);
        for pair in &entry.fields {
            let name = pair.key.v.to_lowercase();
            let value = resolve_latex(&name, &self.abbreviations.expand(&pair.value.v, room)?);
            match name.as_str() {
                "keywords" => set_author_keyphrases(&mut record, value.split([',', ';'])),
                _ => drop(record.entry(name).or_insert(value.into())),
            }
        }
        Ok(record)
    }
}

impl Reader for BibtexReader {
    fn next_record(&mut self) -> Next {
        while self.ready.is_empty() && self.blocks.step()? {
            if let Err(error) = self.parse_block() {
                return Ok(Some(Err(error)));
            }
        }
        Ok(self.ready.pop_front())
    }

    fn line(&self) -> usize {
        self.blocks.line
    }

    fn source(&self) -> String {
        self.blocks.text.clone()
    }
}

/// `article` for a line that starts with `@article{`.
fn entry_kind(line: &str) -> Option<&str> {
    let (kind, _) = line.strip_prefix('@')?.split_once(['{', '('])?;
    let kind = kind.trim();
    (!kind.is_empty() && kind.bytes().all(|byte| byte.is_ascii_alphabetic())).then_some(kind)
}

/// Text between entries may hold anything, such as an email address.
fn is_comment(block: &str) -> bool {
    let starts_entry = |(at, _)| {
        let rest: &str = &block[at..];
        entry_kind(&rest[..rest.floor_char_boundary(40)])
            .is_some_and(|kind| !kind.eq_ignore_ascii_case("comment"))
    };
    !block.match_indices('@').any(starts_entry)
        && (entry_kind(block).is_some() || !block.starts_with('@'))
}

fn depth(source: &str) -> usize {
    let depths = source.bytes().scan(0_usize, |depth, byte| {
        *depth = (*depth + usize::from(byte == b'{')).saturating_sub(usize::from(byte == b'}'));
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// The values of `@string` names, in lower case.
#[derive(Default)]
struct Abbreviations {
    values: HashMap<String, String>,
    bytes: usize,
}

impl Abbreviations {
    fn define(&mut self, name: &str, field: &Field) -> Result<()> {
        let value = self.expand(field, &mut (MAX_RECORD_BYTES - self.bytes))?;
        self.bytes += value.len();
        let old = self.values.insert(name.to_lowercase(), value);
        self.bytes -= old.map_or(0, |old| old.len());
        Ok(())
    }

    /// Takes the result's length from `room`: names defined by other names can double at each step.
    fn expand(&self, field: &Field, room: &mut usize) -> Result<String> {
        let mut value = String::new();
        for chunk in field {
            let part = match chunk.v {
                RawChunk::Normal(text) => text,
                RawChunk::Abbreviation(name) => {
                    (self.values.get(&name.to_lowercase())).map_or(name, String::as_str)
                }
            };
            ensure!(part.len() <= *room, TOO_LARGE);
            *room -= part.len();
            value.push_str(part);
        }
        Ok(value)
    }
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
