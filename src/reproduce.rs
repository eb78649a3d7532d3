//! `kpindex reproduce`

use std::fmt::Display;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use kpindex_retrieval_eval::Comparison;
use kpindex_retrieval_eval::reproduce::keyphrases::{KeyphraseExperiment, Workshop};
use kpindex_retrieval_eval::reproduce::{Collection, Experiment, Reproduction, ResultTable};
use serde_json::json;

use crate::generator::ModelOptions;
use crate::options::Common;
use crate::output::{note, print, print_json, printable};
use crate::table::Table;
use crate::train::Reporter;

#[derive(Args)]
pub struct Options {
    /// The experiment
    #[arg(value_name = "FILE.toml")]
    experiment: PathBuf,
    /// The folder from which the experiment's paths start [default: the experiment's own]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The folder in which expanded corpora and trained models are kept for the next run
    #[arg(long, value_name = "DIR", default_value = "kpindex-expansions")]
    cache: PathBuf,
    /// Take a generator's phrases from this output of `kpindex expand`; may be repeated
    #[arg(long, value_name = "GENERATOR=FILE", value_parser = parse_expanded)]
    expanded: Vec<(String, PathBuf)>,
    /// Leave out the indexes that need a generator
    #[arg(long, conflicts_with = "expanded")]
    skip_generators: bool,
    /// Use these documents instead; the expected figures then do not apply
    #[arg(long, value_name = "PATH", requires_all = ["topics", "qrels"], help_heading = "Another copy of the collection")]
    corpus: Vec<PathBuf>,
    /// A list of the ids of documents to leave out
    #[arg(
        long,
        value_name = "FILE",
        requires = "corpus",
        help_heading = "Another copy of the collection"
    )]
    exclude: Option<PathBuf>,
    /// Its topics
    #[arg(
        long,
        value_name = "FILE",
        requires = "corpus",
        help_heading = "Another copy of the collection"
    )]
    topics: Option<PathBuf>,
    /// Its judgements
    #[arg(
        long,
        value_name = "FILE",
        requires = "corpus",
        help_heading = "Another copy of the collection"
    )]
    qrels: Option<PathBuf>,
    #[command(flatten)]
    model: ModelOptions,
}

fn parse_expanded(text: &str) -> Result<(String, PathBuf)> {
    let (generator, path) = text
        .split_once('=')
        .context("expected a generator's name, = and a file")?;
    Ok((generator.to_owned(), path.into()))
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    if let Some(experiment) = KeyphraseExperiment::read(&options.experiment)? {
        return run_keyphrases(&experiment, options, common);
    }
    let experiment = read_experiment(options)?;
    let mut reproduction = Reproduction {
        expander: &mut &options.model,
        cache: options.cache.clone(),
        expanded: options.expanded.iter().cloned().collect(),
        threads: common.threads(),
    };
    let tables = reproduction.run(&experiment, |index| {
        note(format_args!("building and searching: {}", index.name))
    })?;
    if common.json {
        print_json(
            &json!({"title": experiment.title, "metric": experiment.metric.to_string(), "rankers": tables}),
        )?;
    } else {
        print_tables(&experiment.title, &experiment.metric, &tables)?;
    }
    check_figures(&tables)
}

fn run_keyphrases(
    experiment: &KeyphraseExperiment,
    options: &Options,
    common: &Common,
) -> Result<()> {
    const METRIC: &str = "F1@O of all phrases";
    let mut workshop = Workshop {
        data: options.data_folder(),
        cache: &options.cache,
        device: options.model.device.resolve()?,
        monitor: &mut Reporter::default(),
    };
    let tables = workshop.run(experiment)?;
    if common.json {
        print_json(&json!({"title": experiment.title, "metric": METRIC, "tables": tables}))?;
    } else {
        print_tables(&experiment.title, &METRIC, &tables)?;
    }
    check_figures(&tables)
}

impl Options {
    fn data_folder(&self) -> &Path {
        self.data
            .as_deref()
            .or(self.experiment.parent())
            .unwrap_or(".".as_ref())
    }
}

fn read_experiment(options: &Options) -> Result<Experiment> {
    let mut experiment = Experiment::read(&options.experiment, options.data_folder())?;
    if let (Some(topics), Some(qrels)) = (options.topics.clone(), options.qrels.clone()) {
        let (corpus, exclude) = (options.corpus.clone(), options.exclude.clone());
        experiment.collection = Collection {
            corpus,
            exclude,
            one_in: None,
            topics,
            topic_fields: Vec::new(),
            qrels,
        };
        experiment
            .indexes
            .iter_mut()
            .for_each(|index| index.expected.clear());
    } else if options.data.is_none() {
        let qrels = &experiment.collection.qrels;
        ensure!(
            qrels.exists(),
            "cannot find {}; name the folder that holds the collection with --data",
            qrels.display()
        );
    }
    for (generator, _) in &options.expanded {
        let is_used = experiment
            .indexes
            .iter()
            .any(|index| index.generator() == Some(generator));
        ensure!(
            is_used,
            "no index of the experiment has the generator `{generator}`"
        );
    }
    if options.skip_generators {
        experiment
            .indexes
            .retain(|index| index.generator().is_none());
        ensure!(
            !experiment.indexes.is_empty(),
            "every index of the experiment needs a generator"
        );
    }
    Ok(experiment)
}

fn print_tables(title: &str, metric: &dyn Display, tables: &[ResultTable]) -> Result<()> {
    print(format_args!("{} ({metric}, in points)\n", printable(title)))?;
    for results in tables {
        let headings = [
            &[results.ranker.as_str(), "Ours"],
            &Comparison::HEADINGS[..],
            &["Published", "Published difference"],
        ];
        let mut table = Table::new(headings.concat());
        for row in &results.rows {
            let compared = row
                .comparison
                .as_ref()
                .map(|comparison| comparison.cells(|value| format!("{:+.2}", 100.0 * value)));
            let baseline = results.rows[0].published.filter(|_| compared.is_some());
            let published = [
                row.published.map(|figure| format!("{figure:.2}")),
                row.published
                    .zip(baseline)
                    .map(|(figure, baseline)| format!("{:+.2}", figure - baseline)),
            ];
            let ours = [row.index.clone(), format!("{:.2}", row.measured)].into_iter();
            table.add_row(
                ours.chain(compared.unwrap_or_default())
                    .chain(published.map(Option::unwrap_or_default)),
            );
        }
        print(format_args!("{table}\n"))?;
    }
    tables.first().map_or(Ok(()), |table| print(&table.method))
}

fn check_figures(tables: &[ResultTable]) -> Result<()> {
    let rows = || {
        tables
            .iter()
            .flat_map(|table| table.rows.iter().map(|row| (&table.ranker, row)))
    };
    let checked: Vec<_> = rows()
        .filter_map(|(ranker, row)| Some((ranker, row, row.expected?)))
        .collect();
    let drifted: Vec<String> = checked
        .iter()
        .filter(|(_, row, _)| row.drifted)
        .map(|(ranker, row, expected)| {
            format!(
                "`{}` under {ranker} is {:.2}, not {expected:.2}",
                row.index, row.measured
            )
        })
        .collect();
    ensure!(
        drifted.is_empty(),
        "figures have drifted: {}",
        drifted.join("; ")
    );
    note(format_args!(
        "{} of {} figures have an expected value, and none has drifted",
        checked.len(),
        rows().count()
    ));
    Ok(())
}
