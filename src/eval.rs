//! `kpindex eval`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kpindex_retrieval_eval::{
    Comparison, Evaluation, Metric, Qrels, Run, RunScores, Scores, Test, html_report,
};
use serde_json::{Map, Value, json};

use crate::options::{Common, TopicFields};
use crate::output::{counted, note, print, print_json, write_file};
use crate::table::Table;

#[derive(Args)]
pub struct Options {
    /// TREC runs, plain or .gz; the first is the baseline
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// The relevance judgements, as TREC or BEIR has them
    #[arg(long, value_name = "FILE")]
    qrels: PathBuf,
    /// recall.K, P.K, map, map_cut.K, ndcg, ndcg_cut.K, recip_rank or recip_rank.K; may be repeated
    #[arg(
        long,
        short,
        value_delimiter = ',',
        default_value = "recall.10,ndcg_cut.10,map,P.10,recip_rank"
    )]
    metric: Vec<Metric>,
    /// Also give every topic's scores
    #[arg(long, short = 'q')]
    per_topic: bool,
    /// The significance test: t, wilcoxon or randomisation
    #[arg(long, default_value = "t")]
    test: Test,
    /// Write an HTML page with the tables and each topic's gain or loss
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// The topics, so that the report can show their queries
    #[arg(long, value_name = "FILE", requires = "report")]
    topics: Option<PathBuf>,
    #[command(flatten)]
    topic_fields: TopicFields,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let qrels = Qrels::read(&options.qrels)?;
    let runs = options.runs.iter().map(|path| Run::read(path));
    let evaluation = Evaluation::new(&qrels, runs, &options.metric, options.test)?;
    evaluation.runs.iter().for_each(note_coverage);
    if let Some(path) = &options.report {
        let topics = options
            .topics
            .as_deref()
            .map(|path| options.topic_fields.read(path))
            .transpose()?;
        let page = html_report(&evaluation, &topics.unwrap_or_default());
        let inputs: Vec<_> = options
            .runs
            .iter()
            .chain([&options.qrels])
            .chain(&options.topics)
            .collect();
        write_file(path, &inputs, |file| Ok(file.write_all(page.as_bytes())?))?;
    }
    if common.json {
        return print_json(&to_json(&evaluation, options.per_topic));
    }
    if options.per_topic {
        print_topics(&evaluation)?;
    }
    print_means(&evaluation)?;
    print(evaluation.method())
}

fn note_coverage(run: &RunScores) {
    if let Some(first) = run.unanswered.first() {
        let topics = counted(run.unanswered.len() as u64, "judged topic");
        note(format_args!(
            "warning: {} has no hits for {topics}, such as {first}; each counts as 0",
            run.name
        ));
    }
    if run.unjudged > 0 {
        note(format_args!(
            "note: ignoring {} of {}",
            counted(run.unjudged as u64, "unjudged topic"),
            run.name
        ));
    }
}

/// A table with a column for each metric.
fn metric_table(evaluation: &Evaluation, first_heading: &str) -> Table {
    Table::new(
        [first_heading.to_owned()]
            .into_iter()
            .chain(evaluation.metrics.iter().map(Metric::to_string)),
    )
}

fn metric_row(label: &str, run: &RunScores, value: impl Fn(&Scores) -> f64) -> Vec<String> {
    let values = run
        .scores
        .iter()
        .map(|scores| format!("{:.4}", value(scores)));
    [label.to_owned()].into_iter().chain(values).collect()
}

fn print_topics(evaluation: &Evaluation) -> Result<()> {
    for run in &evaluation.runs {
        let mut table = metric_table(evaluation, &format!("Topic in {}", run.name));
        for (position, topic) in evaluation.topics.iter().enumerate() {
            table.add_row(metric_row(topic, run, |scores| scores.per_topic[position]));
        }
        print(format_args!("{table}\n"))?;
    }
    Ok(())
}

fn print_means(evaluation: &Evaluation) -> Result<()> {
    if let [run] = &evaluation.runs[..] {
        let mut table = metric_table(evaluation, "Run");
        table.add_row(metric_row(&run.name, run, |scores| scores.mean));
        return print(format_args!("{table}\n"));
    }
    for (position, metric) in evaluation.metrics.iter().enumerate() {
        let mut table = Table::new(
            ["Run", &metric.to_string()]
                .into_iter()
                .chain(Comparison::HEADINGS),
        );
        for run in &evaluation.runs {
            let Scores {
                mean, comparison, ..
            } = &run.scores[position];
            let compared = comparison
                .iter()
                .flat_map(|comparison| comparison.cells(|value| format!("{value:+.4}")));
            table.add_row(
                [run.name.clone(), format!("{mean:.4}")]
                    .into_iter()
                    .chain(compared),
            );
        }
        print(format_args!("{table}\n"))?;
    }
    Ok(())
}

fn to_json(evaluation: &Evaluation, per_topic: bool) -> Value {
    let run_to_json = |run: &RunScores| {
        let by_metric = |value: &dyn Fn(&Scores) -> Value| -> Map<String, Value> {
            evaluation
                .metrics
                .iter()
                .map(Metric::to_string)
                .zip(run.scores.iter().map(value))
                .collect()
        };
        let mut object = json!({
            "name": run.name,
            "metrics": by_metric(&|scores| json!(scores.mean)),
            "without_hits": run.unanswered,
        });
        if run.scores.iter().any(|scores| scores.comparison.is_some()) {
            object["comparisons"] = json!(by_metric(&|scores| json!(scores.comparison)));
        }
        if per_topic {
            let topics = evaluation.topics.iter().enumerate();
            object["per_topic"] = topics
                .map(|(position, topic)| {
                    (
                        topic,
                        by_metric(&|scores| json!(scores.per_topic[position])),
                    )
                })
                .collect();
        }
        object
    };
    let runs: Vec<Value> = evaluation.runs.iter().map(run_to_json).collect();
    json!({"topics": evaluation.topics.len(), "test": evaluation.test, "runs": runs})
}
