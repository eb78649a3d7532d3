//! The TOML file that describes an experiment and its figures.

use std::collections::{BTreeMap, HashSet};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kpindex_indexer::{Corpus, KeyphraseClass, Lines, Preset, Ranking, Rm3, Shard, Source};
use serde::Deserialize;

use crate::{Metric, Qrels, TopicField};

/// A table of results: a row for each index, under each ranker.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Experiment {
    /// The table's heading.
    pub title: String,
    /// What is measured. Figures are in points, from 0 to 100.
    pub metric: Metric,
    /// The documents, topics and judgements.
    pub collection: Collection,
    /// The ways of searching.
    #[serde(rename = "ranker")]
    pub rankers: Vec<Ranker>,
    /// The ways of indexing. The first is the baseline.
    #[serde(rename = "index")]
    pub indexes: Vec<IndexConfiguration>,
}

/// A test collection's files.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Collection {
    /// Files and folders of documents.
    pub corpus: Vec<PathBuf>,
    /// A list of the ids of documents to leave out.
    pub exclude: Option<PathBuf>,
    /// Keeps the judged documents and one in so many of the others, for a cheaper run.
    pub one_in: Option<NonZeroU32>,
    /// The topics.
    pub topics: PathBuf,
    /// The parts of a TREC topic that make the query.
    #[serde(default)]
    pub topic_fields: Vec<TopicField>,
    /// The judgements.
    pub qrels: PathBuf,
}

impl Collection {
    /// Its documents, as they stand in `paths`.
    pub(super) fn read(&self, paths: &[PathBuf]) -> Result<Corpus> {
        let corpus = Corpus::open(paths)?.excluding(self.exclude.as_deref())?;
        let Some(one_in) = self.one_in else {
            return Ok(corpus);
        };
        let judged: HashSet<String> = Qrels::read(&self.qrels)?.documents().cloned().collect();
        let shard: Shard = format!("0/{one_in}").parse()?;
        Ok(corpus.keeping(move |id| shard.holds(id) || judged.contains(id)))
    }
}

/// A way of searching. What it leaves out comes from the index's preset.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Ranker {
    /// The name under which indexes give their figures.
    pub name: String,
    /// Feedback, if wanted.
    pub rm3: Option<Rm3>,
    k1: Option<f32>,
    b: Option<f32>,
    title_weight: Option<f32>,
    expansion_weight: Option<f32>,
}

impl Ranker {
    pub(super) fn ranking(&self, preset: Ranking) -> Ranking {
        preset.with(self.k1, self.b, self.title_weight, self.expansion_weight)
    }
}

/// A way of indexing, and the figures that go with it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct IndexConfiguration {
    /// The row's name.
    pub name: String,
    /// The preset.
    #[serde(default)]
    pub preset: Preset,
    /// The generator that expands the documents, if any.
    generator: Option<String>,
    /// The classes of author keyphrases to index.
    #[serde(default)]
    pub author_keyphrases: Vec<KeyphraseClass>,
    /// The sources of term weights to leave out.
    #[serde(default)]
    pub without: Vec<Source>,
    /// By ranker, the figure that a run must give.
    #[serde(default)]
    pub expected: BTreeMap<String, f64>,
    /// How far a figure may be from the expected one. By default, only by rounding.
    #[serde(default = "rounding_error")]
    pub tolerance: f64,
    /// By ranker, the figure in the literature, which is shown but not checked.
    #[serde(default)]
    pub published: BTreeMap<String, f64>,
}

fn rounding_error() -> f64 {
    0.005
}

impl IndexConfiguration {
    /// The generator that expands the documents, if any.
    pub fn generator(&self) -> Option<&str> {
        self.generator.as_deref().filter(|&name| name != "none")
    }
}

/// Parses the `source` that `lines` gave. An error has its file and line.
pub(super) fn parse_toml<T: serde::de::DeserializeOwned>(lines: &Lines, source: &str) -> Result<T> {
    toml::from_str(source).map_err(|error| {
        let start = error.span().unwrap_or_default().start;
        lines.error_in(source, start, error.message())
    })
}

impl Experiment {
    /// Reads an experiment whose paths start from `data`.
    pub fn read(path: &Path, data: &Path) -> Result<Self> {
        let mut lines = Lines::open(path)?;
        let source = lines.read_rest()?;
        let mut experiment: Self = parse_toml(&lines, &source)?;
        experiment
            .check()
            .with_context(|| path.display().to_string())?;
        let Collection {
            corpus,
            exclude,
            topics,
            qrels,
            ..
        } = &mut experiment.collection;
        for path in corpus.iter_mut().chain(exclude).chain([topics, qrels]) {
            *path = data.join(&path);
        }
        Ok(experiment)
    }

    fn check(&self) -> Result<()> {
        ensure!(
            !self.rankers.is_empty() && !self.indexes.is_empty(),
            "an experiment needs a [[ranker]] and an [[index]]"
        );
        let rankers: HashSet<&String> = self.rankers.iter().map(|ranker| &ranker.name).collect();
        ensure!(
            rankers.len() == self.rankers.len(),
            "two rankers have the same name"
        );
        for index in &self.indexes {
            // A misspelt name would otherwise switch a check off unnoticed.
            for name in index.expected.keys().chain(index.published.keys()) {
                ensure!(
                    rankers.contains(name),
                    "the index `{}` has a figure for `{name}`, which is no ranker",
                    index.name
                );
            }
        }
        Ok(())
    }
}
