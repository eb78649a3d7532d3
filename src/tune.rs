//! `kpindex tune`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kpindex_indexer::{Index, store_ranking};
use kpindex_retrieval_eval::{Comparison, Metric, Qrels, candidate_rankings, tune};
use serde_json::json;

use crate::options::{Common, TopicFields};
use crate::output::{note, print, print_json};
use crate::progress::Progress;
use crate::table::Table;

#[derive(Args)]
pub struct Options {
    /// The index's folder
    #[arg(long, value_name = "DIR")]
    index: PathBuf,
    /// The topics, as TREC, TSV or JSONL; those without judgements are ignored
    #[arg(long, value_name = "FILE")]
    topics: PathBuf,
    #[command(flatten)]
    topic_fields: TopicFields,
    /// The judgements of your development topics; keep your test topics out of them
    #[arg(long, value_name = "FILE")]
    qrels: PathBuf,
    /// The metric to raise, named as for eval
    #[arg(long, short, default_value = "ndcg_cut.10")]
    metric: Metric,
    /// How many folds the cross-validation has
    #[arg(long, value_name = "N", default_value_t = 5)]
    folds: usize,
    /// Report the choice without storing it
    #[arg(long)]
    dry_run: bool,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let index = Index::open(&options.index)?;
    let topics = options.topic_fields.read(&options.topics)?;
    let qrels = Qrels::read(&options.qrels)?;
    let candidates = candidate_rankings(index.info());
    let tried = candidates.len();
    let mut progress = Progress::counting("tuning", "settings", tried);
    let candidates = candidates.into_iter().inspect(|_| progress.advance(1));
    let tuning = tune(
        &index,
        &topics,
        &qrels,
        options.metric,
        options.folds,
        candidates,
    )?;
    progress.finish();
    if !options.dry_run {
        store_ranking(&options.index, tuning.best)?;
    }
    let before = index.info().ranking;
    if tuning.best != before && !(tuning.gain.difference > 0.0 && tuning.gain.is_significant()) {
        note(
            "warning: the held-out topics show no clear gain, so the earlier setting may be as good",
        );
    }
    if common.json {
        return print_json(&json!({
            "metric": options.metric.to_string(),
            "topics": tuning.topics,
            "before": {"ranking": before, "score": tuning.before},
            "best": {"ranking": tuning.best, "score": tuning.fitted},
            "cross_validated": {"score": tuning.cross_validated, "comparison": tuning.gain},
            "stored": !options.dry_run,
        }));
    }
    let mut table = Table::new(
        ["Setting", &options.metric.to_string()]
            .into_iter()
            .chain(Comparison::HEADINGS),
    );
    table.add_row([format!("Before: {before}"), format!("{:.4}", tuning.before)]);
    table.add_row([
        format!("Best: {}", tuning.best),
        format!("{:.4}", tuning.fitted),
    ]);
    let held_out = [
        format!("Cross-validated, {} folds", options.folds),
        format!("{:.4}", tuning.cross_validated),
    ];
    table.add_row(
        held_out
            .into_iter()
            .chain(tuning.gain.cells(|value| format!("{value:+.4}"))),
    );
    let fate = if options.dry_run {
        "was not stored"
    } else {
        "is stored with the index"
    };
    print(format_args!(
        "{table}\n\nTried {tried} settings on {} topics. Expect the cross-validated figure on new topics. The best setting {fate}.",
        tuning.topics
    ))
}
