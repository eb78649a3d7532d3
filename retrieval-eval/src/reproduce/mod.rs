//! Runs an experiment file: builds, searches, evaluates, and checks the figures.

mod expansions;
mod experiment;
pub mod keyphrases;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
pub use expansions::Expander;
pub use experiment::{Collection, Experiment, IndexConfiguration, Ranker};
use kpindex_indexer::{BuildOptions, Index, Searcher, Weighing, build};
use serde::Serialize;

use crate::{Comparison, Evaluation, Qrels, Retrieval, Run, Test, Topic, Topics};

/// What running an experiment needs beside its file.
pub struct Reproduction<'a> {
    /// Runs the generators.
    pub expander: &'a mut dyn Expander,
    /// The folder in which expanded corpora are kept.
    pub cache: PathBuf,
    /// By generator, expanded corpora that exist already and take the place of running it.
    pub expanded: BTreeMap<String, PathBuf>,
    /// How many threads may index.
    pub threads: NonZeroUsize,
}

/// The results under one ranker.
#[derive(Clone, Debug, Serialize)]
pub struct ResultTable {
    /// The ranker's name.
    pub ranker: String,
    /// A sentence on what the figures are.
    pub method: String,
    /// By index.
    pub rows: Vec<ResultRow>,
}

/// The result of one index under one ranker.
#[derive(Clone, Debug, Serialize)]
pub struct ResultRow {
    /// The index's name.
    pub index: String,
    /// The figure, in points.
    pub measured: f64,
    /// The figure that the file demands.
    pub expected: Option<f64>,
    /// Whether the two are further apart than the file allows.
    pub drifted: bool,
    /// The figure in the literature.
    pub published: Option<f64>,
    /// Against the first row, on the metric's own scale of 0 to 1.
    pub comparison: Option<Comparison>,
}

impl Reproduction<'_> {
    /// Runs the experiment, and tells `on_index` of each index as work on it starts.
    pub fn run(
        &mut self,
        experiment: &Experiment,
        mut on_index: impl FnMut(&IndexConfiguration),
    ) -> Result<Vec<ResultTable>> {
        let collection = &experiment.collection;
        let qrels = Qrels::read(&collection.qrels)?;
        let topics =
            qrels.judged(&Topics::read(&collection.topics, &collection.topic_fields)?.list)?;
        let mut runs_by_ranker = vec![Vec::new(); experiment.rankers.len()];
        for configuration in &experiment.indexes {
            on_index(configuration);
            let runs = self
                .build_and_search(experiment, configuration, &topics)
                .with_context(|| format!("index `{}`", configuration.name))?;
            for (list, run) in runs_by_ranker.iter_mut().zip(runs) {
                list.push(run);
            }
        }
        let tables = experiment
            .rankers
            .iter()
            .zip(runs_by_ranker)
            .map(|(ranker, runs)| {
                let evaluation = Evaluation::new(
                    &qrels,
                    runs.into_iter().map(Ok),
                    &[experiment.metric],
                    Test::T,
                )?;
                Ok(tabulate(experiment, ranker, &evaluation))
            });
        tables.collect()
    }

    /// A run for each ranker.
    fn build_and_search(
        &mut self,
        experiment: &Experiment,
        configuration: &IndexConfiguration,
        topics: &[Topic],
    ) -> Result<Vec<Run>> {
        let collection = &experiment.collection;
        let paths = match configuration.generator() {
            None => collection.corpus.clone(),
            Some(generator) => vec![match self.expanded.get(generator) {
                Some(path) => path.clone(),
                None => {
                    expansions::expanded_corpus(collection, generator, self.expander, &self.cache)?
                }
            }],
        };
        let corpus = collection.read(&paths)?;
        let options = BuildOptions {
            preset: configuration.preset,
            generator: configuration.generator().unwrap_or("none").to_owned(),
            author_keyphrases: configuration.author_keyphrases.clone(),
            weighing: Weighing {
                without: configuration.without.clone(),
                ..Weighing::default()
            },
            threads: self.threads,
            ..BuildOptions::default()
        };
        let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
        build(folder.path(), corpus, &options)?;
        let index = Index::open(folder.path())?;
        let runs = experiment.rankers.iter().map(|ranker| {
            let searcher = Searcher::new(&index, ranker.ranking(index.info().ranking))?;
            let answers = Retrieval {
                hits: Retrieval::RUN_DEPTH,
                rm3: ranker.rm3,
            }
            .answer_all(&searcher, topics)?;
            Ok(Run::from_answers(
                &configuration.name,
                &index,
                topics,
                &answers,
            ))
        });
        runs.collect()
    }
}

fn tabulate(experiment: &Experiment, ranker: &Ranker, evaluation: &Evaluation) -> ResultTable {
    let rows = experiment
        .indexes
        .iter()
        .zip(&evaluation.runs)
        .map(|(index, run)| {
            let measured = 100.0 * run.scores[0].mean;
            let expected = index.expected.get(&ranker.name).copied();
            let is_close = |expected: f64| (measured - expected).abs() <= index.tolerance + 1e-9;
            ResultRow {
                index: index.name.clone(),
                measured,
                expected,
                drifted: !expected.is_none_or(is_close),
                published: index.published.get(&ranker.name).copied(),
                comparison: run.scores[0].comparison.clone(),
            }
        });
    ResultTable {
        ranker: ranker.name.clone(),
        method: evaluation.method(),
        rows: rows.collect(),
    }
}
