//! Lines that are documents both of Anserini's `JsonCollection` and of its `JsonVectorCollection`.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::appended_phrases;
use super::parts::PartKind;
use crate::analyzer::is_pair;
use crate::{Document, IndexInfo, Preset, TermScore};

/// Anserini indexes each file on one thread.
pub const PARTS: PartKind = PartKind {
    prefix: "documents-",
    suffix: ".jsonl",
    most_bytes: 64 << 20,
};

/// Impacts are whole numbers.
const IMPACTS_A_POINT: f32 = 100.0;

pub fn line(document: &Document, scores: &[TermScore], info: &IndexInfo) -> Result<String> {
    let mut contents = vec![document.title.as_str(), &document.text];
    contents.extend(appended_phrases(document, info)?);
    // Plain text has no place for weights, so it gets the phrases as under the paper preset.
    if info.preset != Preset::Paper {
        contents.extend(document.absent.iter().map(|phrase| phrase.phrase.as_str()));
    }
    // Anserini's queries have no pairs.
    let vector: Map<String, Value> = (scores.iter())
        .filter(|score| !is_pair(score.term))
        .filter_map(|score| {
            let impact = ((score.text + score.expansion) * IMPACTS_A_POINT).round() as u32;
            (impact > 0).then(|| (score.term.to_owned(), impact.into()))
        })
        .collect();
    let object = json!({"id": document.id, "contents": contents.join("\n"), "vector": vector});
    Ok(format!("{object}\n"))
}
