//! Measures a model on documents that it has not learnt from.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kpindex_indexer::{BuildOptions, Document, Index, Searcher, build};
use kpindex_models::expansion::{Expansion, Generators, Settings};
use kpindex_models::folder::ModelFiles;
use kpindex_models::runtime::Device;
use kpindex_models::words;
use kpindex_training::{LabelledDocument, Monitor, predict, score_each};

/// A document further down the ranking counts as not found.
const DEPTH: usize = 100;
/// The most words that stand in for a missing title.
const TITLE_WORDS: usize = 20;

pub(super) enum Check {
    /// How well it finds their keyphrases.
    ByLabels(Vec<LabelledDocument>),
    /// How well each title finds its document, which is expanded and indexed without it.
    ByTitles {
        titles: Vec<String>,
        documents: Vec<LabelledDocument>,
    },
}

impl Check {
    /// By their labels, if most have any.
    pub fn of_corpus(mut documents: Vec<LabelledDocument>) -> Result<Self> {
        let is_labelled = |document: &LabelledDocument| !document.keyphrases.is_empty();
        if 2 * documents
            .iter()
            .filter(|document| is_labelled(document))
            .count()
            > documents.len()
        {
            documents.retain(is_labelled);
            return Ok(Self::ByLabels(documents));
        }
        let (titles, documents): (Vec<_>, _) = documents.iter().filter_map(withhold_title).unzip();
        ensure!(
            titles.len() > 1,
            "the documents have no text beside their titles, so the result could not be checked; add --labels"
        );
        Ok(Self::ByTitles { titles, documents })
    }

    pub fn measure(&self) -> &'static str {
        match self {
            Self::ByLabels(_) => "F1@O",
            Self::ByTitles { .. } => "MRR of withheld titles",
        }
    }

    /// Each document's figure, and the seconds that the model took for one.
    pub fn scores(
        &self,
        model: &ModelFiles,
        device: Device,
        monitor: &mut dyn Monitor,
    ) -> Result<(Vec<f64>, f64)> {
        let (Self::ByLabels(documents) | Self::ByTitles { documents, .. }) = self;
        let generators = Generators::new(vec![model.load_any()?], device, Settings::default())?;
        monitor.start("checking", "documents", documents.len());
        let started = Instant::now();
        let expansions = predict(&generators, documents, |count| monitor.advance(count))?;
        let seconds_each = started.elapsed().as_secs_f64() / documents.len() as f64;
        let scores = match self {
            Self::ByLabels(_) => score_each(documents, &expansions),
            Self::ByTitles { titles, .. } => reciprocal_ranks(titles, documents, expansions)?,
        };
        Ok((scores, seconds_each))
    }
}

/// The title, or else the first sentence, and the document without it.
fn withhold_title(document: &LabelledDocument) -> Option<(String, LabelledDocument)> {
    let (mut title, text) = (document.title.trim(), document.text.trim());
    if title.is_empty() {
        let longest = words::spans(text)
            .nth(TITLE_WORDS)
            .map_or(text.len(), |word| word.start);
        title = &text[..text
            .find(['.', '?', '!', '\n'])
            .map_or(longest, |end| longest.min(end + 1))];
    }
    let text = text.strip_prefix(title).unwrap_or(text);
    words::spans(title).next().and(words::spans(text).next())?;
    Some((
        title.to_owned(),
        LabelledDocument {
            text: text.to_owned(),
            ..LabelledDocument::default()
        },
    ))
}

fn reciprocal_ranks(
    titles: &[String],
    documents: &[LabelledDocument],
    expansions: Vec<Expansion>,
) -> Result<Vec<f64>> {
    let expanded =
        documents
            .iter()
            .zip(expansions)
            .enumerate()
            .map(|(number, (document, expansion))| {
                let mut document = Document {
                    id: number.to_string(),
                    text: document.text.clone(),
                    ..Document::default()
                };
                document.set_expansion(expansion);
                Ok(document)
            });
    let folder = tempfile::tempdir().context("cannot create a temporary folder")?;
    build(folder.path(), expanded, &BuildOptions::default())?;
    let index = Index::open(folder.path())?;
    let searcher = Searcher::new(&index, index.info().ranking)?;
    let ranks = titles.iter().enumerate().map(|(number, title)| {
        let (hits, id) = (
            searcher.search(&searcher.query(title), DEPTH)?,
            number.to_string(),
        );
        let rank = hits.iter().position(|hit| index.id(hit.document) == id);
        Ok(rank.map_or(0.0, |rank| 1.0 / (rank + 1) as f64))
    });
    ranks.collect()
}
