//! Scores runs on every judged topic and compares each with the first.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use crate::significance::{correct, mean};
use crate::{Comparison, Metric, Qrels, Run, Test};

/// The scores of some runs.
#[derive(Clone, Debug)]
pub struct Evaluation {
    /// The judged topics, in the order of every list of per-topic scores.
    pub topics: Vec<String>,
    /// The metrics, in the order of every run's scores.
    pub metrics: Vec<Metric>,
    /// The test behind the p-values.
    pub test: Test,
    /// The runs; the first is the baseline.
    pub runs: Vec<RunScores>,
}

/// One run's part of an [`Evaluation`].
#[derive(Clone, Debug)]
pub struct RunScores {
    /// The run's name.
    pub name: String,
    /// Judged topics for which it has no hits. They score 0.
    pub unanswered: Vec<String>,
    /// How many of its topics have no judgements. They are ignored.
    pub unjudged: usize,
    /// By metric.
    pub scores: Vec<Scores>,
}

/// One run under one metric.
#[derive(Clone, Debug)]
pub struct Scores {
    /// The mean over all judged topics.
    pub mean: f64,
    /// By topic.
    pub per_topic: Vec<f64>,
    /// Against the first run, for the others.
    pub comparison: Option<Comparison>,
}

impl Evaluation {
    /// Evaluates runs one at a time, so that only one is in memory.
    ///
    /// A run that shares no topic or no document with the qrels is an error.
    pub fn new(
        qrels: &Qrels,
        runs: impl IntoIterator<Item = Result<Run>>,
        metrics: &[Metric],
        test: Test,
    ) -> Result<Self> {
        let mut scored: Vec<RunScores> = Vec::new();
        for run in runs {
            let run = run?;
            check_overlap(qrels, &run)?;
            let scores = metrics.iter().enumerate().map(|(position, &metric)| {
                let per_topic = score_topics(qrels, &run, metric);
                let baseline = scored
                    .first()
                    .map(|first| &first.scores[position].per_topic);
                let comparison =
                    baseline.map(|baseline| Comparison::new(baseline, &per_topic, test));
                Scores {
                    mean: mean(&per_topic),
                    per_topic,
                    comparison,
                }
            });
            scored.push(RunScores {
                scores: scores.collect(),
                unanswered: qrels
                    .topics
                    .keys()
                    .filter(|topic| !run.topics.contains_key(*topic))
                    .cloned()
                    .collect(),
                unjudged: run
                    .topics
                    .keys()
                    .filter(|topic| !qrels.judges(topic))
                    .count(),
                name: run.name,
            });
        }
        for position in 0..metrics.len() {
            correct(
                scored
                    .iter_mut()
                    .filter_map(|run| run.scores[position].comparison.as_mut())
                    .collect(),
            );
        }
        Ok(Self {
            topics: qrels.topics.keys().cloned().collect(),
            metrics: metrics.to_vec(),
            test,
            runs: scored,
        })
    }

    /// A sentence on what the figures are.
    pub fn method(&self) -> String {
        let means = format!("Means over {} judged topics.", self.topics.len());
        let correction = match self.runs.len() {
            0 | 1 => return means,
            2 => String::new(),
            runs => format!(", Holm-corrected for {} comparisons", runs - 1),
        };
        format!(
            "{means} Differences are from the first row; p is from a two-sided {}{correction}.",
            self.test
        )
    }
}

pub(crate) fn score_topics(qrels: &Qrels, run: &Run, metric: Metric) -> Vec<f64> {
    let ranking = |topic| run.topics.get(topic).map_or(&[][..], Vec::as_slice);
    qrels
        .topics
        .iter()
        .map(|(topic, grades)| metric.score(ranking(topic), grades))
        .collect()
}

/// Ids that are spelt differently on the two sides would otherwise give a table of zeros.
pub(crate) fn check_overlap(qrels: &Qrels, run: &Run) -> Result<()> {
    let name = &run.name;
    let (Some((run_topic, ranking)), Some((judged_topic, grades))) =
        (run.topics.first_key_value(), qrels.topics.first_key_value())
    else {
        bail!("{name} has no hits for any judged topic");
    };
    ensure!(
        run.topics.keys().any(|topic| qrels.judges(topic)),
        "{name} and the qrels share no topic: it has ids like `{run_topic}`, the qrels like `{judged_topic}`"
    );
    let judged: HashSet<&String> = qrels
        .topics
        .values()
        .flat_map(|grades| grades.keys())
        .collect();
    ensure!(
        run.topics
            .values()
            .flatten()
            .any(|document| judged.contains(document)),
        "{name} and the qrels share no document: it has ids like `{}`, the qrels like `{}`",
        ranking[0],
        grades.keys().min().map_or("", String::as_str)
    );
    Ok(())
}
