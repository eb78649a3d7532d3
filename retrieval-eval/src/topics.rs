//! Topics, as TREC markup, tab-separated text or BEIR's JSON lines.

use std::collections::HashSet;
use std::path::Path;
use std::str::FromStr;
use std::sync::LazyLock;

use anyhow::{Result, bail, ensure};
use kpindex_indexer::{Document, Lines};
use regex::Regex;
use serde::Deserialize;

use crate::rows::{column_named, is_filler, unquote};
use crate::run::is_one_field;

const ID_HEADINGS: &[&str] = &["id", "qid", "queryid", "topicid", "topic", "num"];
const TEXT_HEADINGS: &[&str] = &["text", "query", "querytext", "question", "title"];

/// The tags of TREC's topic sets, and the label that may follow one. Other `<` is text.
static TREC_TAG: LazyLock<Regex> = LazyLock::new(|| {
    let names = "top|num|title|desc|narr|head|dom|smry|con|fac|nat|def|time";
    let labels = "number|topic|description|narrative";
    Regex::new(&format!(
        r"(?i)<(/?(?:{names}))(?:\s[^<>]*)?>(?:\s*(?:{labels})\s*:)?"
    ))
    .expect("a valid pattern")
});

/// A query and the id that its judgements carry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topic {
    /// The id, exactly as in the file.
    pub id: String,
    /// The query.
    pub text: String,
}

/// A part of a TREC topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TopicField {
    /// `<title>`
    Title,
    /// `<desc>`
    Description,
    /// `<narr>`
    Narrative,
}

impl FromStr for TopicField {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_lowercase().as_str() {
            "title" => Ok(Self::Title),
            "description" | "desc" => Ok(Self::Description),
            "narrative" | "narr" => Ok(Self::Narrative),
            _ => bail!("expected title, description or narrative"),
        }
    }
}

/// The topics of a file, in its order.
#[derive(Clone, Debug, Default)]
pub struct Topics {
    /// The topics, whose ids are distinct.
    pub list: Vec<Topic>,
    /// Whether descriptions were taken, unasked, because the titles are not the queries.
    pub chose_descriptions: bool,
    ids: HashSet<String>,
}

impl Topics {
    /// Reads a file, whose first line tells its format.
    ///
    /// The query of a TREC topic is its `fields`. With none given it is the title, or the
    /// description if most topics have no title of their own.
    pub fn read(path: &Path, fields: &[TopicField]) -> Result<Self> {
        let mut lines = Lines::open(path)?;
        let mut topics = Self::default();
        match lines.peek()?.and_then(|line| line.chars().next()) {
            Some('<') => topics.read_trec(&mut lines, fields)?,
            _ if !fields.is_empty() => bail!(
                "{} is not in TREC's format, so it has no topic fields to choose from",
                lines.name()
            ),
            Some('{' | '[') => topics.read_json_lines(&mut lines)?,
            _ => topics.read_table(&mut lines)?,
        }
        ensure!(!topics.list.is_empty(), "{} holds no topics", lines.name());
        ensure!(
            topics.list.iter().any(|topic| !topic.text.is_empty()),
            "every query in {} is empty",
            lines.name()
        );
        Ok(topics)
    }

    fn add(&mut self, id: &str, text: &str) -> Result<()> {
        ensure!(!id.is_empty(), "this topic has no id");
        ensure!(
            is_one_field(id),
            "the topic id `{id}` holds white space, which a run file cannot carry"
        );
        ensure!(self.ids.insert(id.to_owned()), "topic {id} occurs twice");
        let words: Vec<&str> = text.split_whitespace().collect();
        self.list.push(Topic {
            id: id.to_owned(),
            text: words.join(" "),
        });
        Ok(())
    }

    fn read_json_lines(&mut self, lines: &mut Lines) -> Result<()> {
        while lines.advance()? {
            Document::from_json(lines.current())
                .and_then(|query| {
                    self.add(
                        &query.id,
                        if query.text.is_empty() {
                            &query.title
                        } else {
                            &query.text
                        },
                    )
                })
                .map_err(|error| lines.error(error))?;
        }
        Ok(())
    }

    /// Rows of an id, a tab and the query. Under a header the columns may come in any order.
    fn read_table(&mut self, lines: &mut Lines) -> Result<()> {
        let mut header = None;
        while lines.advance()? {
            let line = lines.current();
            if is_filler(line) {
                continue;
            }
            let row: Vec<&str> = line.split('\t').map(unquote).collect();
            if row.len() < 2 {
                let cause =
                    "expected a topic id, a tab (not a comma or spaces) and the query, on one line";
                return Err(lines.error(cause));
            }
            let added = match (
                column_named(&row, ID_HEADINGS).zip(column_named(&row, TEXT_HEADINGS)),
                header,
            ) {
                (Some(columns), _) => {
                    header = Some(columns);
                    Ok(())
                }
                (None, Some((id, text))) => {
                    self.add(row.get(id).unwrap_or(&""), row.get(text).unwrap_or(&""))
                }
                (None, None) => self.add(row[0], &row[1..].join(" ")),
            };
            added.map_err(|error| lines.error(error))?;
        }
        Ok(())
    }

    fn read_trec(&mut self, lines: &mut Lines, fields: &[TopicField]) -> Result<()> {
        let source = lines.read_rest()?;
        let topics = parse_trec(&source);
        let distinct = |field: TopicField| {
            let texts = topics.iter().map(|topic| topic.parts[field as usize]);
            texts
                .filter(|text| !text.is_empty())
                .collect::<HashSet<_>>()
                .len()
        };
        self.chose_descriptions = fields.is_empty()
            && distinct(TopicField::Description) > 0
            && 2 * distinct(TopicField::Title) <= distinct(TopicField::Description);
        let fields = match fields {
            [] if self.chose_descriptions => &[TopicField::Description],
            [] => &[TopicField::Title],
            chosen => chosen,
        };
        for topic in &topics {
            let parts: Vec<&str> = fields
                .iter()
                .map(|&field| topic.parts[field as usize])
                .collect();
            self.add(topic.id, &parts.join(" "))
                .map_err(|error| lines.error_in(&source, topic.offset, error))?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct TrecTopic<'a> {
    offset: usize,
    id: &'a str,
    /// By [`TopicField`].
    parts: [&'a str; 3],
}

/// A part runs to the next tag, since closing tags are optional.
fn parse_trec(source: &str) -> Vec<TrecTopic<'_>> {
    let mut topics: Vec<TrecTopic> = Vec::new();
    let mut tags = TREC_TAG.captures_iter(source).peekable();
    while let Some(tag) = tags.next() {
        let end = tags
            .peek()
            .map_or(source.len(), |next| next.get_match().start());
        let content = source[tag.get_match().end()..end].trim();
        let name = tag[1].to_ascii_lowercase();
        if name == "top"
            || (name == "num" && topics.last().is_none_or(|topic| !topic.id.is_empty()))
        {
            topics.push(TrecTopic {
                offset: tag.get_match().start(),
                ..TrecTopic::default()
            });
        }
        match (topics.last_mut(), name.parse::<TopicField>()) {
            (Some(topic), Ok(field)) => topic.parts[field as usize] = content,
            (Some(topic), _) if name == "num" => topic.id = content,
            _ => {}
        }
    }
    topics
}
