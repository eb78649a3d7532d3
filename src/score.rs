//! `kpindex score`

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use kpindex_indexer::{Document, Lines};
use kpindex_models::metrics::Scores;
use kpindex_models::words::StemmedText;

use crate::input::open_corpus;
use crate::options::Common;
use crate::output::{counted, note, print, print_json};
use crate::table::Table;

#[derive(Args)]
pub struct Options {
    /// Documents with their own `keyphrases`
    #[arg(long, value_name = "FILE")]
    gold: PathBuf,
    /// The output of `kpindex expand`, or any JSONL with `id`, `present` and `absent`
    predictions: PathBuf,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let predictions = read_predictions(&options.predictions)?;
    let mut scores = Scores::default();
    let (mut documents, mut missing) = (0, 0);
    for document in open_corpus(std::slice::from_ref(&options.gold), None)? {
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
    let (gold, predicted) = (options.gold.display(), options.predictions.display());
    ensure!(
        scores.present.documents + scores.absent.documents > 0,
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
    let mut table = Table::new(["Keyphrases", "Documents", "F1@5", "F1@M"]);
    for (kind, f1) in [("present", scores.present), ("absent", scores.absent)] {
        table.add_row([
            kind.into(),
            f1.documents.to_string(),
            format!("{:.4}", f1.f1_at_5),
            format!("{:.4}", f1.f1_at_m),
        ]);
    }
    print(table)
}

/// Each document's present and then absent phrases, by its id.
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
            predictions.insert(
                id,
                present
                    .into_iter()
                    .chain(absent)
                    .map(|scored| scored.phrase)
                    .collect(),
            );
            Ok(())
        };
        add().map_err(|error| lines.error(error))?;
    }
    Ok(predictions)
}
