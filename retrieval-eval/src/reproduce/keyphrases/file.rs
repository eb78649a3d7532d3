//! The TOML file that describes models to train and the tables that score them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kpindex_indexer::Lines;
use kpindex_models::folder::Kind;
use kpindex_training::recipe::Recipe;
use serde::Deserialize;

/// An experiment on keyphrases rather than on retrieval.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct KeyphraseExperiment {
    /// The heading.
    pub title: String,
    /// One2Seq's beam on the test documents.
    pub(super) beam: usize,
    /// How far a figure may be from the expected one. Training rounds differently on another processor.
    pub(super) tolerance: f64,
    #[serde(rename = "model")]
    pub(super) models: Vec<ModelPlan>,
    #[serde(rename = "table")]
    pub(super) tables: Vec<TablePlan>,
    #[serde(skip)]
    folder: PathBuf,
}

/// A model to train, or a built-in one.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct ModelPlan {
    pub name: String,
    pub built_in: Option<Kind>,
    /// From the experiment's folder.
    recipe: Option<PathBuf>,
    /// Keys that replace the recipe's.
    #[serde(default)]
    set: toml::Table,
    /// The name of an earlier model.
    pub start: Option<String>,
    pub teacher: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct TablePlan {
    pub name: String,
    pub test: PathBuf,
    /// Scores the first so many documents only.
    pub limit: Option<usize>,
    /// The first is the baseline.
    pub rows: Vec<RowPlan>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct RowPlan {
    pub model: String,
    pub published: Option<f64>,
    pub expected: Option<f64>,
}

impl KeyphraseExperiment {
    /// Reads the file, if it has a `[[model]]` and so is of this kind.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let mut lines = Lines::open(path)?;
        let source = lines.read_rest()?;
        if !source
            .parse::<toml::Table>()
            .is_ok_and(|keys| keys.contains_key("model"))
        {
            return Ok(None);
        }
        let mut experiment: Self = crate::reproduce::experiment::parse_toml(&lines, &source)?;
        experiment.folder = path.parent().unwrap_or(Path::new("")).to_owned();
        experiment
            .check()
            .with_context(|| path.display().to_string())?;
        Ok(Some(experiment))
    }

    /// Before hours of training, not after.
    fn check(&self) -> Result<()> {
        let mut known = Vec::new();
        for model in &self.models {
            let name = &model.name;
            ensure!(!known.contains(&name), "two models are named `{name}`");
            for earlier in model.start.iter().chain(&model.teacher) {
                ensure!(
                    known.contains(&earlier),
                    "the model `{name}` needs `{earlier}`, which is no earlier model"
                );
            }
            ensure!(
                model.built_in.is_some() != model.recipe.is_some(),
                "the model `{name}` needs either `recipe` or `built-in`"
            );
            self.recipe(model)?;
            known.push(name);
        }
        for table in &self.tables {
            ensure!(
                !table.rows.is_empty(),
                "the table `{}` has no row",
                table.name
            );
            for row in &table.rows {
                ensure!(
                    known.contains(&&row.model),
                    "there is no model named `{}`",
                    row.model
                );
            }
        }
        Ok(())
    }

    /// A model's recipe, and the same as text.
    pub(super) fn recipe(&self, model: &ModelPlan) -> Result<Option<(Recipe, String)>> {
        let read = |path: &Path| {
            let mut keys: toml::Table = std::fs::read_to_string(path)?.parse()?;
            replace(&mut keys, &model.set);
            let text = keys.to_string();
            let mut recipe: Recipe = keys.try_into()?;
            recipe.folder = path.parent().unwrap_or(Path::new("")).to_owned();
            recipe.check()?;
            anyhow::Ok((recipe, text))
        };
        let path = model.recipe.as_ref().map(|path| self.folder.join(path));
        path.map(|path| {
            read(&path).with_context(|| {
                format!("the model `{}`: cannot use {}", model.name, path.display())
            })
        })
        .transpose()
    }
}

fn replace(keys: &mut toml::Table, replacements: &toml::Table) {
    for (key, value) in replacements {
        match (keys.get_mut(key), value) {
            (Some(toml::Value::Table(inner)), toml::Value::Table(values)) => replace(inner, values),
            _ => drop(keys.insert(key.clone(), value.clone())),
        }
    }
}
