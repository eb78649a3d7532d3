//! The options that choose and run a generator, which several commands share.

use std::fmt;
use std::io::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Args, ValueEnum};
use kpindex_indexer::{Corpus, Document, ExpandOptions, expand};
use kpindex_models::decode::Decoding;
use kpindex_models::expansion::{Generators, Settings};
use kpindex_models::folder::{AnyModel, Kind, ModelFiles};
use kpindex_models::network::inference::Precision;
use kpindex_models::one2seq::Search;
use kpindex_models::runtime::{Device, DeviceChoice};
use kpindex_retrieval_eval::reproduce::Expander;

use crate::output::{counted, note, write_json_line};
use crate::progress::Progress;

/// A stream of documents.
pub type Documents = Box<dyn Iterator<Item = Result<Document>> + Send>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum GeneratorKind {
    /// Tag present phrases, and fill prompts with absent ones
    #[default]
    MaskPredict,
    /// Write all phrases as one sequence, by beam search
    #[value(name = "one2seq")]
    One2Seq,
    /// Merge the phrases of both
    Both,
    /// Run no model; documents that are already expanded keep their phrases
    None,
}

impl GeneratorKind {
    /// The models that it runs.
    pub fn models(self) -> &'static [Kind] {
        match self {
            Self::MaskPredict => &[Kind::MaskPredict],
            Self::One2Seq => &[Kind::One2Seq],
            Self::Both => &[Kind::MaskPredict, Kind::One2Seq],
            Self::None => &[],
        }
    }
}

impl fmt::Display for GeneratorKind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

#[derive(Args, Clone, Copy)]
pub struct DeviceOption {
    /// Where the model runs: auto, cpu, cuda, or several GPUs such as cuda:0,cuda:1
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

#[derive(Args, Clone)]
#[command(next_help_heading = "Model options")]
pub struct ModelOptions {
    /// A model's folder or hub name; for both generators, up to one of each [default: the built-in model]
    #[arg(long, value_name = "DIR|NAME")]
    model: Vec<String>,
    #[command(flatten)]
    pub device: DeviceOption,
    /// int8, fp16 or fp32 [default: int8 on the CPU, fp16 on CUDA]
    #[arg(long)]
    precision: Option<Precision>,
    /// For mask-predict: ranked (the best), bank (known phrases, by the masks alone) or paper (each mask on its own)
    #[arg(long, default_value = "ranked")]
    decoding: Decoding,
    /// For mask-predict: the share of each document that is read, up to 1; less is faster [default: the model's, 0.36 for the built-in one]
    #[arg(long, value_name = "SHARE")]
    read: Option<f32>,
    /// For mask-predict: how many keywords get a prompt [default: the model's, 1 for the built-in one]
    #[arg(long, value_name = "K")]
    keywords: Option<usize>,
    /// For one2seq: how many sequences are followed; 1 is greedy search
    #[arg(long, value_name = "N", default_value_t = Search::default().beam)]
    beam: usize,
    /// For one2seq: the most word pieces in a sequence
    #[arg(long, value_name = "N", default_value_t = Search::default().max_length)]
    max_length: usize,
    /// For one2seq: the most present phrases, and the most absent ones
    #[arg(long, value_name = "N", default_value_t = Search::default().max_phrases)]
    max_phrases: usize,
}

impl ModelOptions {
    pub fn is_built_in(&self) -> bool {
        self.model.is_empty()
    }

    fn settings(&self) -> Settings {
        Settings {
            precision: self.precision,
            decoding: self.decoding,
            search: Search {
                beam: self.beam,
                max_length: self.max_length,
                max_phrases: self.max_phrases,
            },
        }
    }

    /// The models of a generator: those that the user named, and otherwise the built-in ones.
    fn files(&self, generator: GeneratorKind) -> Result<Vec<ModelFiles>> {
        let kinds = generator.models();
        let mut named = vec![None; kinds.len()];
        for name in self
            .model
            .iter()
            .filter(|_| generator != GeneratorKind::None)
        {
            let files = ModelFiles::new(Some(name))?;
            let kind = files.kind()?;
            let Some(place) = kinds.iter().position(|&wanted| wanted == kind) else {
                bail!(
                    "{files} is a {kind} model, and the generator is {generator}; add --generator {kind}"
                );
            };
            ensure!(
                named[place].replace(files).is_none(),
                "--model names two {kind} models"
            );
        }
        let files = named.into_iter().zip(kinds);
        Ok(files
            .map(|(files, &kind)| files.unwrap_or(ModelFiles::built_in(kind)))
            .collect())
    }

    fn load(&self, files: &[ModelFiles]) -> Result<Generators> {
        let (device, models) = rayon::join(
            || self.device.resolve(),
            || {
                files
                    .iter()
                    .map(ModelFiles::load_any)
                    .collect::<Result<_>>()
            },
        );
        let (device, mut models): (_, Vec<AnyModel>) = (device?, models?);
        for model in &mut models {
            if let AnyModel::MaskPredict(model) = model {
                if let Some(keywords) = self.keywords {
                    model.predictor.set_keywords(keywords)?;
                }
                if let Some(share) = self.read {
                    model.predictor.set_share(share).context("--read")?;
                }
            }
        }
        Generators::new(models, device, self.settings())
    }

    /// Runs the generator over `documents` as they are asked for. The options are checked at once,
    /// but the runtime and the models are loaded only when a document needs them.
    pub fn expand(
        &self,
        kind: GeneratorKind,
        documents: Documents,
        options: ExpandOptions,
    ) -> Result<Documents> {
        if kind == GeneratorKind::None {
            return Ok(documents);
        }
        ensure!(
            !options.gold_keywords || kind != GeneratorKind::One2Seq,
            "--gold-keywords is for mask-predict"
        );
        self.settings().search.check()?;
        if let DeviceChoice::Only(Device::Cuda(_)) = self.device.device {
            Precision::for_device(self.precision, self.device.device.resolve()?.0)?;
        }
        let (files, this) = (self.files(kind)?, self.clone());
        let load = move || this.load(&files);
        let mut expanded = expand(documents, load, options, rayon::current_num_threads());
        let documents = std::iter::from_fn(move || {
            let document = expanded.next();
            if document.is_none() && expanded.cut() > 0 {
                note(format_args!(
                    "note: the text of {} was cut to what the model reads; all of it is kept",
                    counted(expanded.cut(), "document")
                ));
            }
            document
        });
        Ok(Box::new(documents.fuse()))
    }
}

/// In an experiment, `adapted-one2seq` is One2Seq as `kpindex adapt` leaves it for the corpus.
const ADAPTED: &str = "adapted-";

fn parse_kind(name: &str) -> Result<GeneratorKind> {
    GeneratorKind::from_str(name.strip_prefix(ADAPTED).unwrap_or(name), true)
        .map_err(|_| anyhow!("there is no generator named `{name}`"))
}

impl Expander for &ModelOptions {
    fn fingerprint(&mut self, generator: &str) -> Result<String> {
        let Settings {
            precision,
            decoding,
            search,
        } = self.settings();
        let mut text = format!("{generator} {precision:?}");
        for files in self.files(parse_kind(generator)?)? {
            text += &match files.kind()? {
                Kind::MaskPredict => {
                    let changes = (self.keywords, self.read);
                    format!(" {} {decoding:?} {changes:?}", files.fingerprint()?)
                }
                Kind::One2Seq => format!(" {} {search:?}", files.fingerprint()?),
            };
        }
        Ok(text)
    }

    fn expand(&mut self, generator: &str, corpus: Corpus, output: &mut dyn Write) -> Result<()> {
        let (kind, mut options) = (parse_kind(generator)?, self.clone());
        let adapted = tempfile::tempdir()?;
        if generator.starts_with(ADAPTED) {
            options.model.clear();
            for (files, kind) in self.files(kind)?.iter().zip(kind.models()) {
                let folder = adapted.path().join(kind.to_string());
                crate::adapt::for_experiment(files, corpus.files(), &folder, self.device)?;
                options.model.push(folder.display().to_string());
            }
        }
        let mut progress = Progress::reading("expanding", &corpus);
        for document in
            ModelOptions::expand(&options, kind, Box::new(corpus), ExpandOptions::default())?
        {
            write_json_line(output, &document?)?;
            progress.advance(1);
        }
        Ok(())
    }
}
