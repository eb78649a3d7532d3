//! Relevance judgements, in TREC's four columns or BEIR's three.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kpindex_indexer::Lines;

use crate::Topic;
use crate::rows::{column_named, for_each_row};

const TOPIC_HEADINGS: &[&str] = &["queryid", "qid", "topicid", "topic", "query"];
const DOCUMENT_HEADINGS: &[&str] = &[
    "corpusid",
    "docid",
    "docno",
    "documentid",
    "document",
    "pid",
];
const GRADE_HEADINGS: &[&str] = &["score", "relevance", "rel", "grade", "label"];

/// The grades of one topic's judged documents.
pub(crate) type Grades = HashMap<String, i64>;

/// The judgements of a collection.
#[derive(Clone, Debug)]
pub struct Qrels {
    pub(crate) topics: BTreeMap<String, Grades>,
}

#[derive(Clone, Copy)]
struct Columns {
    count: usize,
    topic: usize,
    document: usize,
    grade: usize,
}

impl Columns {
    fn from_header(row: &[&str]) -> Option<Self> {
        Some(Self {
            count: row.len(),
            topic: column_named(row, TOPIC_HEADINGS)?,
            document: column_named(row, DOCUMENT_HEADINGS)?,
            grade: column_named(row, GRADE_HEADINGS)?,
        })
    }

    fn by_position(count: usize) -> Result<Self> {
        ensure!(
            matches!(count, 3 | 4),
            "expected `topic 0 document grade` (TREC) or `query-id corpus-id score` (BEIR), and no title above them"
        );
        Ok(Self {
            count,
            topic: 0,
            document: count - 2,
            grade: count - 1,
        })
    }
}

impl Qrels {
    /// Reads a file. A header row, if there is one, may order the columns freely.
    pub fn read(path: &Path) -> Result<Self> {
        let mut lines = Lines::open(path)?;
        let mut topics: BTreeMap<String, Grades> = BTreeMap::new();
        let mut layout: Option<Columns> = None;
        for_each_row(&mut lines, |row| {
            let grade = layout.and_then(|columns| parse_grade(row.get(columns.grade)?));
            if grade.is_none()
                && let Some(columns) = Columns::from_header(row)
            {
                layout = Some(columns);
                return Ok(());
            }
            let columns = match layout {
                Some(columns) => columns,
                None => *layout.insert(Columns::by_position(row.len())?),
            };
            ensure!(
                row.len() == columns.count,
                "found {} fields where earlier rows have {}",
                row.len(),
                columns.count
            );
            let (topic, document, grade) = (
                row[columns.topic],
                row[columns.document],
                row[columns.grade],
            );
            ensure!(
                !topic.is_empty() && !document.is_empty(),
                "the topic or the document is missing"
            );
            let grade = parse_grade(grade)
                .with_context(|| format!("the grade `{grade}` is not a whole number"))?;
            match topics
                .entry(topic.to_owned())
                .or_default()
                .insert(document.to_owned(), grade)
            {
                Some(earlier) if earlier != grade => {
                    bail!(
                        "document {document} has two grades for topic {topic}, {earlier} and {grade}"
                    )
                }
                _ => Ok(()),
            }
        })?;
        ensure!(!topics.is_empty(), "{} holds no judgements", lines.name());
        Ok(Self { topics })
    }

    pub(crate) fn judges(&self, topic: &str) -> bool {
        self.topics.contains_key(topic)
    }

    /// The id of each judged document, once for each topic.
    pub(crate) fn documents(&self) -> impl Iterator<Item = &String> {
        self.topics.values().flat_map(|grades| grades.keys())
    }

    /// Those of `topics` that have judgements, of which there must be some.
    pub(crate) fn judged(&self, topics: &[Topic]) -> Result<Vec<Topic>> {
        let judged: Vec<Topic> = topics
            .iter()
            .filter(|topic| self.judges(&topic.id))
            .cloned()
            .collect();
        ensure!(
            !judged.is_empty(),
            "the topics and the qrels share no topic: the topics have ids like `{}`, the qrels like `{}`",
            topics.first().map_or("", |topic| &topic.id),
            self.topics.keys().next().map_or("", String::as_str)
        );
        Ok(judged)
    }
}

/// Accepts `1.0`, as data frames write it, but not `1.000`, which may mean a thousand.
fn parse_grade(text: &str) -> Option<i64> {
    let whole = text.strip_suffix(".0").or_else(|| text.strip_suffix(".00"));
    whole.unwrap_or(text).parse().ok()
}
