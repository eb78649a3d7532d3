//! Runs an experiment on keyphrases: trains its models stage by stage, and scores them.

mod file;

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use kpindex_models::download::{sha256, write_atomically};
use kpindex_models::expansion::{Generators, Settings};
use kpindex_models::folder::ModelFiles;
use kpindex_models::one2seq::Search;
use kpindex_models::runtime::Device;
use kpindex_training::{Job, LabelledDocument, Monitor, predict, score_each, train};
use serde::Serialize;

pub use self::file::KeyphraseExperiment;
use self::file::{ModelPlan, TablePlan};
use super::{ResultRow, ResultTable};
use crate::significance::{correct, mean};
use crate::training::{RecipeData, read_labelled};
use crate::{Comparison, Test};

/// What running a [`KeyphraseExperiment`] needs beside its file.
pub struct Workshop<'a> {
    /// The folder from which the paths of data start.
    pub data: &'a Path,
    /// The folder in which models and scores are kept, under all that decides them. A stopped run
    /// resumes from it, and experiments share the models that they have in common.
    pub cache: &'a Path,
    /// Where the models run.
    pub device: Device,
    /// Is told how it goes.
    pub monitor: &'a mut dyn Monitor,
}

type Models<'a> = HashMap<&'a str, ModelFiles>;

fn key(identity: &impl Serialize) -> Result<String> {
    Ok(sha256(&serde_json::to_vec(&(env!("CARGO_PKG_VERSION"), identity))?)[..16].to_owned())
}

impl Workshop<'_> {
    /// Gives each table's F1@O.
    pub fn run(&mut self, experiment: &KeyphraseExperiment) -> Result<Vec<ResultTable>> {
        let tests = experiment
            .tables
            .iter()
            .map(|table| read_labelled(&[self.data.join(&table.test)], 0, table.limit));
        let tests: Vec<_> = tests.collect::<Result<_>>()?;
        let mut models = Models::new();
        for plan in &experiment.models {
            let files = self
                .model(experiment, plan, &models)
                .with_context(|| format!("model `{}`", plan.name))?;
            models.insert(&plan.name, files);
        }
        let tables = experiment.tables.iter().zip(tests);
        tables
            .map(|(table, test)| self.table(experiment, table, &test, &models))
            .collect()
    }

    fn model(
        &mut self,
        experiment: &KeyphraseExperiment,
        plan: &ModelPlan,
        earlier: &Models,
    ) -> Result<ModelFiles> {
        let Some((recipe, text)) = experiment.recipe(plan)? else {
            return Ok(ModelFiles::built_in(plan.built_in.unwrap_or_default()));
        };
        let data = RecipeData::read(&recipe, self.data)?;
        let [start, teacher] =
            [&plan.start, &plan.teacher].map(|name| Some(&earlier[name.as_deref()?]));
        let [of_start, of_teacher] =
            [start, teacher].map(|files| files.map(ModelFiles::fingerprint).transpose());
        let key = key(&(text, of_start?, of_teacher?, &data.train, &data.valid))?;
        let (output, checkpoints) = (
            self.cache.join(format!("model-{key}")),
            self.cache.join(format!("checkpoints-{key}")),
        );
        self.monitor
            .log(&format!("model {}: {}", plan.name, output.display()));
        let files = ModelFiles::in_folder(&output);
        if files.kind().is_err() {
            let job = Job {
                recipe: &recipe,
                start,
                teacher,
                train: &data.train,
                valid: &data.valid,
                output: &output,
                checkpoints: &checkpoints,
                device: self.device,
                stop_after: None,
                deadline: None,
            };
            train(&job, self.monitor)?;
            fs::remove_dir_all(&checkpoints)
                .with_context(|| format!("cannot remove {}", checkpoints.display()))?;
        }
        Ok(files)
    }

    /// Each document's F1@O.
    fn scores(
        &mut self,
        model: &ModelFiles,
        documents: &[LabelledDocument],
        beam: usize,
    ) -> Result<Vec<f64>> {
        let settings = Settings {
            search: Search {
                beam,
                ..Search::default()
            },
            ..Settings::default()
        };
        let key = key(&(
            model.fingerprint()?,
            format!("{settings:?} {:?}", self.device),
            documents,
        ))?;
        let path = self.cache.join(format!("scores-{key}.json"));
        if let Some(scores) = fs::read(&path)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok())
        {
            return Ok(scores);
        }
        let generators = Generators::new(vec![model.load_any()?], self.device, settings)?;
        self.monitor.start("scoring", "documents", documents.len());
        let expansions = predict(&generators, documents, |count| self.monitor.advance(count))?;
        let scores = score_each(documents, &expansions);
        write_atomically(&path, &serde_json::to_vec(&scores)?[..])?;
        Ok(scores)
    }

    fn table(
        &mut self,
        experiment: &KeyphraseExperiment,
        table: &TablePlan,
        test: &[LabelledDocument],
        models: &Models,
    ) -> Result<ResultTable> {
        let (mut rows, mut baseline) = (Vec::new(), None::<Vec<f64>>);
        for row in &table.rows {
            let scores = self.scores(&models[row.model.as_str()], test, experiment.beam)?;
            let measured = 100.0 * mean(&scores);
            self.monitor
                .log(&format!("{}, {}: {measured:.2}", table.name, row.model));
            rows.push(ResultRow {
                index: row.model.clone(),
                measured,
                expected: row.expected,
                drifted: row
                    .expected
                    .is_some_and(|expected| (measured - expected).abs() > experiment.tolerance),
                published: row.published,
                comparison: baseline
                    .as_ref()
                    .map(|baseline| Comparison::new(baseline, &scores, Test::Wilcoxon)),
            });
            baseline.get_or_insert(scores);
        }
        correct(
            rows.iter_mut()
                .filter_map(|row| row.comparison.as_mut())
                .collect(),
        );
        Ok(ResultTable {
            ranker: table.name.clone(),
            method: format!(
                "One2Seq has a beam of {}. Each row is compared with its table's first by the {} over documents, with Holm's correction.",
                experiment.beam,
                Test::Wilcoxon
            ),
            rows,
        })
    }
}
