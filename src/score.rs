//! `kpindex score`

use std::collections::{HashMap, HashSet};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use kpindex_indexer::{Document, Lines, ScoredPhrase};
use kpindex_models::metrics::{Scores, distinct_stems};
use kpindex_models::words::StemmedText;
use serde_json::json;

use crate::input::open_corpus;
use crate::options::Common;
use crate::output::{counted, note, print, print_json};
use crate::table::Table;

#[derive(Args)]
pub struct Options {
    /// Documents with their own `keyphrases`
    #[arg(long, value_name = "FILE", required_unless_present = "overlap")]
    gold: Option<PathBuf>,
    /// The output of `kpindex expand`, or any JSONL with `id`, `present` and `absent`
    #[arg(required_unless_present = "overlap")]
    predictions: Option<PathBuf>,
    /// The k of recall@k
    #[arg(long, value_name = "K", default_value = "10")]
    recall: NonZeroUsize,
    /// Instead, show how many of their distinct keyphrases these data sets share
    #[arg(long, value_name = "FILE", num_args = 2.., conflicts_with_all = ["gold", "predictions", "recall"])]
    overlap: Vec<PathBuf>,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    match (&options.gold, &options.predictions) {
        (Some(gold), Some(predicted)) => score(gold, predicted, options.recall.get(), common),
        _ => overlap(&options.overlap, common),
    }
}

fn score(gold: &Path, predicted: &Path, k: usize, common: &Common) -> Result<()> {
    let predictions = read_predictions(predicted)?;
    let mut scores = Scores {
        k,
        ..Scores::default()
    };
    let (mut documents, mut missing) = (0, 0);
    for document in open_corpus(&[gold.into()], None)? {
        let document = document?;
        let predicted = predictions.get(&document.id);
        documents += 1;
        missing += u64::from(predicted.is_none());
        let stemmed = StemmedText::new(&document.title, &document.text);
        scores.add(
            &stemmed,
            &document.keyphrases()?,
            predicted.into_iter().flatten().map(String::as_str),
        );
    }
    let (gold, predicted) = (gold.display(), predicted.display());
    ensure!(
        scores.all.documents > 0,
        "no document of {gold} has `keyphrases`"
    );
    ensure!(
        missing < documents,
        "{gold} and {predicted} have no id in common"
    );
    if missing > 0 {
        note(format_args!(
            "warning: {} without predictions, scored as 0",
            counted(missing, "document")
        ));
    }
    if common.json {
        return print_json(&scores);
    }
    let mut table = Table::new([
        "Keyphrases",
        "Documents",
        "F1@5",
        "F1@M",
        "F1@O",
        &format!("Recall@{k}"),
    ]);
    for (kind, f1) in [
        ("present", scores.present),
        ("absent", scores.absent),
        ("all", scores.all),
    ] {
        let figures = [f1.f1_at_5, f1.f1_at_m, f1.f1_at_o, f1.recall_at_k];
        let figures = figures.map(|figure| format!("{figure:.4}"));
        table.add_row(
            [kind.into(), f1.documents.to_string()]
                .into_iter()
                .chain(figures),
        );
    }
    print(table)
}

/// As in Table 1 of Meng et al. (2023): a cell is the share of its column's phrases that its row has.
fn overlap(paths: &[PathBuf], common: &Common) -> Result<()> {
    let mut sets = Vec::new();
    for path in paths {
        let mut phrases = HashSet::new();
        for document in open_corpus(std::slice::from_ref(path), None)? {
            phrases.extend(distinct_stems(
                document?.keyphrases()?.iter().map(String::as_str),
            ));
        }
        ensure!(
            !phrases.is_empty(),
            "no document of {} has `keyphrases`",
            path.display()
        );
        sets.push(phrases);
    }
    let shares = |row: &HashSet<String>| -> Vec<f64> {
        let shared = sets
            .iter()
            .map(|column| row.intersection(column).count() as f64 / column.len() as f64);
        shared.collect()
    };
    let names: Vec<String> = paths
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    let rows = names.iter().zip(&sets);
    if common.json {
        let rows = rows
            .map(|(name, set)| json!({"file": name, "phrases": set.len(), "shares": shares(set)}));
        return print_json(&rows.collect::<Vec<_>>());
    }
    let mut table = Table::new(
        ["Data set", "Phrases"]
            .into_iter()
            .chain(names.iter().map(String::as_str)),
    );
    for (name, set) in rows {
        let cells = shares(set)
            .into_iter()
            .map(|share| format!("{:.1}%", 100.0 * share));
        table.add_row(
            [name.clone(), set.len().to_string()]
                .into_iter()
                .chain(cells),
        );
    }
    print(table)
}

/// Each document's phrases, best first, by its id.
fn read_predictions(path: &Path) -> Result<HashMap<String, Vec<String>>> {
    let mut predictions = HashMap::new();
    let mut lines = Lines::open(path)?;
    while lines.advance()? {
        let mut add = || {
            let Document {
                id,
                present,
                absent,
                ..
            } = Document::predictions_from_json(lines.current())?;
            ensure!(!predictions.contains_key(&id), "the id `{id}` is repeated");
            predictions.insert(id, merged(present, absent));
            Ok(())
        };
        add().map_err(|error| lines.error(error))?;
    }
    Ok(predictions)
}

/// Merges two lists by their scores, and keeps the order within each even if those do not fall.
fn merged(present: Vec<ScoredPhrase>, absent: Vec<ScoredPhrase>) -> Vec<String> {
    let (mut absent, mut all) = (absent.into_iter().peekable(), Vec::new());
    for scored in present {
        all.extend(std::iter::from_fn(|| {
            absent.next_if(|other| other.score > scored.score)
        }));
        all.push(scored);
    }
    all.into_iter()
        .chain(absent)
        .map(|scored| scored.phrase)
        .collect()
}
