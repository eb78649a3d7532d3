//! The options that choose and run a generator, which several commands share.

use std::fmt;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use clap::{Args, ValueEnum};
use kpindex_indexer::{Corpus, Document, ExpandOptions, expand};
use kpindex_models::decode::Decoding;
use kpindex_models::generator::Generator;
use kpindex_models::model::ModelFiles;
use kpindex_models::network::inference::Precision;
use kpindex_models::runtime::{Device, DeviceChoice};
use kpindex_retrieval_eval::reproduce::Expander;

use crate::output::{note, write_json_line};
use crate::progress::Progress;

/// A stream of documents.
pub type Documents = Box<dyn Iterator<Item = Result<Document>> + Send>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum GeneratorKind {
    /// Tag present phrases, and fill prompts with absent ones
    #[default]
    MaskPredict,
    /// Run no model; documents that are already expanded keep their phrases
    None,
}

impl fmt::Display for GeneratorKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

#[derive(Args)]
pub struct DeviceOption {
    /// Where the model runs: auto, cpu or cuda
    #[arg(long, default_value = "auto")]
    device: DeviceChoice,
}

impl DeviceOption {
    /// Starts the runtime, and says which device it is on.
    pub fn resolve(&self) -> Result<Device> {
        let (device, description) = self.device.resolve()?;
        note(format_args!("device: {description}"));
        Ok(device)
    }
}

#[derive(Args)]
#[command(next_help_heading = "Model options")]
pub struct ModelOptions {
    /// A model's folder or hub name [default: the built-in model]
    #[arg(long, value_name = "DIR|NAME")]
    model: Option<String>,
    #[command(flatten)]
    device: DeviceOption,
    /// int8, fp16 or fp32 [default: int8 on the CPU, fp16 on CUDA]
    #[arg(long)]
    precision: Option<Precision>,
    /// ranked (the best), bank (known phrases, by the masks alone) or paper (each mask on its own)
    #[arg(long, default_value = "ranked")]
    decoding: Decoding,
    /// How many keywords get a prompt [default: the model's, 6 for the built-in one]
    #[arg(long, value_name = "K")]
    keywords: Option<usize>,
}

impl ModelOptions {
    pub fn is_built_in(&self) -> bool {
        self.model.is_none()
    }

    /// Loads the model, and runs it over `documents` as they are asked for.
    pub fn expand(
        &self,
        kind: GeneratorKind,
        documents: Documents,
        options: ExpandOptions,
    ) -> Result<Documents> {
        if kind == GeneratorKind::None {
            return Ok(documents);
        }
        let device = self.device.resolve()?;
        let name = self.model.as_deref();
        let mut model = ModelFiles::new(name)
            .and_then(|files| files.load())
            .with_context(|| {
                name.map_or("cannot load the built-in model".into(), |name| {
                    format!("cannot load the model {name}")
                })
            })?;
        if let Some(keywords) = self.keywords {
            model.predictor.set_keywords(keywords)?;
        }
        let generator = Generator::new(Arc::new(model), device, self.precision)?;
        let options = ExpandOptions {
            decoding: self.decoding,
            ..options
        };
        Ok(Box::new(expand(
            documents,
            generator,
            options,
            rayon::current_num_threads(),
        )))
    }
}

fn parse_kind(name: &str) -> Result<GeneratorKind> {
    GeneratorKind::from_str(name, true).map_err(|_| anyhow!("there is no generator named `{name}`"))
}

impl Expander for &ModelOptions {
    fn fingerprint(&mut self, generator: &str) -> Result<String> {
        let model = ModelFiles::new(self.model.as_deref())?.fingerprint()?;
        let settings = (
            parse_kind(generator)?,
            self.precision,
            self.decoding,
            self.keywords,
        );
        Ok(format!(
            "{} {model} {settings:?}",
            env!("CARGO_PKG_VERSION")
        ))
    }

    fn expand(&mut self, generator: &str, corpus: Corpus, output: &mut dyn Write) -> Result<()> {
        let mut progress = Progress::reading("expanding", &corpus);
        for document in ModelOptions::expand(
            self,
            parse_kind(generator)?,
            Box::new(corpus),
            ExpandOptions::default(),
        )? {
            write_json_line(output, &document?)?;
            progress.advance(1);
        }
        Ok(())
    }
}
