//! Run files: written as Anserini writes them, read as trec_eval reads them.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kpindex_indexer::{Hit, Index, Lines};
use rayon::prelude::*;

use crate::rows::for_each_row;
use crate::{Answer, Topic};

/// The documents that a system ranked for each topic.
#[derive(Clone, Debug)]
pub struct Run {
    /// What tables and messages call it.
    pub name: String,
    /// Best first, in the order in which they are evaluated.
    pub(crate) topics: BTreeMap<String, Vec<String>>,
}

impl Run {
    /// Reads a TREC run. As in trec_eval, the scores decide the order, and ranks are ignored.
    pub fn read(path: &Path) -> Result<Self> {
        let mut lines = Lines::open(path)?;
        let mut topics: BTreeMap<String, HashMap<String, f32>> = BTreeMap::new();
        for_each_row(&mut lines, |row| {
            ensure!(
                row.len() >= 6,
                "expected `topic Q0 document rank score tag`, but found {} fields",
                row.len()
            );
            let (topic, document, rank, score) = (row[0], row[2], row[3], row[4]);
            if topics.is_empty()
                && rank.eq_ignore_ascii_case("rank")
                && score.eq_ignore_ascii_case("score")
            {
                return Ok(());
            }
            let number = score.parse::<f64>().ok().filter(|score| !score.is_nan());
            let score = number
                .with_context(|| format!("the score `{score}` is not a number such as 12.5"))?;
            let earlier = topics
                .entry(topic.to_owned())
                .or_default()
                .insert(document.to_owned(), score as f32);
            ensure!(
                earlier.is_none(),
                "document {document} is ranked twice for topic {topic}"
            );
            Ok(())
        })?;
        ensure!(!topics.is_empty(), "{} holds no results", lines.name());
        let topics = topics
            .into_iter()
            .map(|(topic, scores)| (topic, in_evaluation_order(scores)));
        Ok(Self {
            name: lines.name().to_owned(),
            topics: topics.collect(),
        })
    }

    /// The run that writing `answers` to a file and reading it would give.
    pub fn from_answers(name: &str, index: &Index, topics: &[Topic], answers: &[Answer]) -> Self {
        let answered = topics
            .iter()
            .zip(answers)
            .filter(|(_, answer)| !answer.hits.is_empty());
        let topics = answered.map(|(topic, answer)| {
            let ids = answer
                .hits
                .iter()
                .map(|hit| index.id(hit.document).to_owned());
            let scores = written_scores(&answer.hits).map(|score| score as f32);
            (topic.id.clone(), in_evaluation_order(ids.zip(scores)))
        });
        Self {
            name: name.to_owned(),
            topics: topics.collect(),
        }
    }
}

/// By score, then by id in descending order, which is the opposite of the searcher's.
fn in_evaluation_order(scores: impl IntoIterator<Item = (String, f32)>) -> Vec<String> {
    // Adding 0 turns -0 into 0, which must tie with it.
    let mut ranked: Vec<_> = scores
        .into_iter()
        .map(|(id, score)| (score + 0.0, id))
        .collect();
    ranked
        .sort_unstable_by(|one, other| other.0.total_cmp(&one.0).then_with(|| other.1.cmp(&one.1)));
    ranked.into_iter().map(|(_, id)| id).collect()
}

/// Writes the lines of a TREC run. A topic without hits gets none.
pub fn write_run(
    output: &mut dyn Write,
    index: &Index,
    topics: &[Topic],
    answers: &[Answer],
    tag: &str,
) -> Result<()> {
    ensure!(
        is_one_field(tag),
        "a run's tag must be one word, not `{tag}`"
    );
    let format_topic = |(topic, answer): (&Topic, &Answer)| {
        let mut lines = Vec::new();
        for ((rank, hit), score) in (1..).zip(&answer.hits).zip(written_scores(&answer.hits)) {
            let id = index.id(hit.document);
            ensure!(
                is_one_field(id),
                "the document id `{id}` holds white space, which a run file cannot carry"
            );
            writeln!(lines, "{} Q0 {id} {rank} {score:.6} {tag}", topic.id)?;
        }
        Ok(lines)
    };
    let formatted: Vec<Vec<u8>> = topics
        .par_iter()
        .zip(answers)
        .map(format_topic)
        .collect::<Result<_>>()?;
    Ok(formatted
        .iter()
        .try_for_each(|lines| output.write_all(lines))?)
}

pub(crate) fn is_one_field(text: &str) -> bool {
    !text.is_empty() && !text.contains(char::is_whitespace)
}

/// Rounds to four decimals, then lowers tied scores by millionths so that trec_eval keeps their order.
fn written_scores(hits: &[Hit]) -> impl Iterator<Item = f64> {
    let rounded = |score: f32, scale: f64| (f64::from(score) * scale).round() / scale;
    hits.iter()
        .scan((f32::INFINITY, 0.0_f32), move |(previous, ties), hit| {
            let score = rounded(hit.score, 1e4) as f32;
            *ties = if *previous - score > 1e-4 {
                0.0
            } else {
                *ties + 1.0
            };
            *previous = score - 1e-6 * *ties;
            // Java rounds halves up where Rust's formatting would round them to even.
            Some(rounded(*previous, 1e6))
        })
}
