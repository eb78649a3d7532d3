//! Transfer labeling: a model labels the documents of a new domain, and learns from its labels.

use std::fs;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use kpindex_models::download::{sha256, write_atomically};
use kpindex_models::expansion::{Generators, Settings};
use kpindex_models::folder::ModelFiles;
use kpindex_models::one2seq::Search;

use crate::run::learn;
use crate::{Job, LabelledDocument, Monitor, predict};

/// Documents a file of labels: what an interrupted run labels again, at most.
const CHUNK: usize = 2048;

/// Runs the rounds of adaptation. Each learns from the labels of the model that the last one made.
pub(crate) fn adapt(job: &Job, monitor: &mut dyn Monitor) -> Result<Option<serde_json::Value>> {
    let rounds = job.recipe.adaptation.rounds;
    let (mut start, mut teacher) = (job.start.cloned(), job.teacher.or(job.start).cloned());
    let mut report = None;
    for round in 1..=rounds {
        if rounds > 1 {
            monitor.log(&format!("round {round} of {rounds}"));
        }
        let folder = job.checkpoints.join(format!("round-{round}"));
        let output = if round == rounds {
            job.output
        } else {
            &folder.join("model")
        };
        let deadline = job.deadline.map(|deadline| {
            let now = Instant::now();
            now + deadline.saturating_duration_since(now) / (rounds + 1 - round) as u32
        });
        let labelled;
        let mut train = job.train;
        if job.recipe.adaptation.transfer_labels > 0.0 {
            let teacher = teacher.context(
                "transfer labeling needs a model to label with; name one with --start or --teacher",
            )?;
            labelled = label(job, &teacher, &folder.join("labels"), monitor)?;
            train = &labelled;
        }
        let round = Job {
            start: start.as_ref(),
            train,
            output,
            checkpoints: &folder,
            deadline,
            ..*job
        };
        report = learn(&round, monitor)?;
        if report.is_none() {
            break;
        }
        start = Some(ModelFiles::in_folder(output));
        teacher = start.clone();
    }
    Ok(report)
}

/// The documents in which `teacher` finds a phrase, with its phrases in place of their own.
fn label(
    job: &Job,
    teacher: &ModelFiles,
    folder: &Path,
    monitor: &mut dyn Monitor,
) -> Result<Vec<LabelledDocument>> {
    let settings = &job.recipe.adaptation;
    let search = Search {
        beam: settings.beam,
        ..Search::default()
    };
    let generators = Generators::new(
        vec![teacher.load_any()?],
        job.device,
        Settings {
            search,
            ..Settings::default()
        },
    )?;
    monitor.start("labelling", "documents", job.train.len());
    let mut labelled = Vec::new();
    for documents in job.train.chunks(CHUNK) {
        let identity = (
            teacher.fingerprint()?,
            settings.beam,
            settings.max_labels,
            documents,
        );
        let path = folder.join(sha256(&serde_json::to_vec(&identity)?));
        let labels: Vec<Vec<String>> = if let Ok(stored) = fs::read(&path) {
            monitor.skip(documents.len());
            serde_json::from_slice(&stored)
                .with_context(|| format!("{} is damaged; delete it", path.display()))?
        } else {
            let expansions = predict(&generators, documents, |count| monitor.advance(count))?;
            let labels = expansions.iter().map(|expansion| {
                let best = expansion
                    .keyphrases
                    .ranked()
                    .into_iter()
                    .take(settings.max_labels);
                best.map(|scored| scored.phrase.clone()).collect()
            });
            let labels = labels.collect();
            write_atomically(&path, &serde_json::to_vec(&labels)?[..])?;
            labels
        };
        let found = documents
            .iter()
            .zip(labels)
            .filter(|(_, keyphrases)| !keyphrases.is_empty());
        labelled.extend(found.map(|(document, keyphrases)| LabelledDocument {
            keyphrases,
            ..document.clone()
        }));
    }
    ensure!(
        !labelled.is_empty(),
        "{teacher} finds no phrase in these documents; they may be in a language that it does not know"
    );
    Ok(labelled)
}
