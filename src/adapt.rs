//! `kpindex adapt`

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use kpindex_indexer::Corpus;
use kpindex_models::folder::ModelFiles;
use kpindex_retrieval_eval::adapt::{Adapter, Verdict, sample};
use kpindex_retrieval_eval::training::read_labelled;
use kpindex_training::recipe::Adaptation;

use crate::generator::{DeviceOption, GeneratorKind};
use crate::input::InputOptions;
use crate::options::Common;
use crate::output::{note, print_json};
use crate::train::{Reporter, checkpoint_folder};

/// How many documents an experiment adapts to. A time budget would make it depend on the machine.
const EXPERIMENT_DOCUMENTS: usize = 1000;

#[derive(Args)]
pub struct Options {
    /// The domain's documents, which need no keyphrases, in any format that `build` reads
    #[arg(required = true)]
    corpus: Vec<PathBuf>,
    /// The folder for the model
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// Documents of the domain with their own `keyphrases`, to fine-tune on; 100 already help
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// The model to adapt [default: the built-in one]
    #[arg(long, value_name = "DIR|NAME")]
    model: Option<String>,
    /// Which built-in model to adapt: one2seq or mask-predict
    #[arg(
        long,
        value_enum,
        default_value = "one2seq",
        hide_possible_values = true,
        conflicts_with = "model"
    )]
    generator: GeneratorKind,
    /// The time that it may take
    #[arg(long, value_name = "N", default_value = "20", value_parser = parse_minutes)]
    minutes: Duration,
    /// Learn from so many documents, however long that takes
    #[arg(long, value_name = "N", conflicts_with = "minutes")]
    documents: Option<NonZeroUsize>,
    /// How often the model labels the documents and learns from them
    #[arg(long, value_name = "N", default_value = "1")]
    rounds: NonZeroUsize,
    /// What it learns from: tl (transfer labels), rs (random spans) and np (noun phrases), with weights
    #[arg(long, value_name = "MIX", default_value = "tl=1,rs=1", value_parser = parse_mix)]
    mix: Adaptation,
    /// Write the adapted model even if it is no better than the earlier one
    #[arg(long)]
    force: bool,
    /// The folder from which an interrupted run resumes [default: the output's, with -checkpoints]
    #[arg(long, value_name = "DIR")]
    checkpoints: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceOption,
    #[command(flatten)]
    input: InputOptions,
}

fn parse_minutes(text: &str) -> Result<Duration> {
    const YEAR: f64 = 365.0 * 24.0 * 60.0;
    let minutes: f64 = text.parse()?;
    ensure!(
        minutes > 0.0 && minutes <= YEAR,
        "expected a time above 0, and of at most a year"
    );
    Ok(Duration::from_secs_f64(60.0 * minutes))
}

fn parse_mix(text: &str) -> Result<Adaptation> {
    let mut mix = Adaptation {
        transfer_labels: 0.0,
        random_spans: 0.0,
        ..Adaptation::default()
    };
    for part in text.split(',') {
        let (name, weight) = part.split_once('=').unwrap_or((part, "1"));
        *match name.trim() {
            "tl" => &mut mix.transfer_labels,
            "rs" => &mut mix.random_spans,
            "np" => &mut mix.noun_phrases,
            _ => bail!("expected a list such as tl=2,rs=1,np=1"),
        } = weight
            .trim()
            .parse()
            .with_context(|| format!("the weight of {name} is not a number"))?;
    }
    Ok(mix)
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let started = Instant::now();
    let start = match (&options.model, options.generator.models()) {
        (Some(name), _) => ModelFiles::new(Some(name))?,
        (None, &[kind]) => ModelFiles::built_in(kind),
        (None, _) => {
            bail!("one model is adapted at a time; --generator must be one2seq or mask-predict")
        }
    };
    let kind = start.kind()?;
    let checkpoints = checkpoint_folder(options.checkpoints.as_deref(), &options.output)?;
    let labels = options
        .labels
        .as_ref()
        .map(|path| read_labelled(std::slice::from_ref(path), 0, None));
    let labels = labels.transpose()?.unwrap_or_default();
    let (corpus, report) = options.input.open(&options.corpus, Some(&options.output))?;
    let corpus = sample(corpus)?;
    report.finish()?;
    let adapter = Adapter {
        start: &start,
        output: &options.output,
        checkpoints: &checkpoints,
        device: options.device.resolve()?,
        deadline: options
            .documents
            .is_none()
            .then(|| started + options.minutes),
        documents: options.documents.map(NonZeroUsize::get),
        mix: Adaptation {
            rounds: options.rounds.get(),
            ..options.mix.clone()
        },
        force: options.force,
    };
    let verdict = adapter.run(corpus, labels, &mut Reporter::default())?;
    tell(&verdict, &start);
    note(format_args!(
        "use it with: --generator {kind} --model {}",
        options.output.display()
    ));
    if common.json {
        print_json(&verdict)?;
    }
    Ok(())
}

fn tell(verdict: &Verdict, start: &ModelFiles) {
    note(verdict);
    match (verdict.is_better, verdict.is_kept) {
        (true, _) => note("the adapted model is better, and is the output"),
        (false, true) => {
            note("warning: the adapted model is no better, but is the output, as --force says")
        }
        (false, false) => note(format_args!(
            "the adapted model is no better, so the output is a copy of {start}"
        )),
    }
}

/// Adapts to a test collection, whose own keyphrases must play no part.
pub fn for_experiment(
    start: &ModelFiles,
    corpus: &[PathBuf],
    output: &Path,
    device: DeviceOption,
) -> Result<()> {
    let mut corpus = sample(Corpus::open(corpus)?)?;
    corpus
        .iter_mut()
        .for_each(|document| document.keyphrases.clear());
    let adapter = Adapter {
        start,
        output,
        checkpoints: &checkpoint_folder(None, output)?,
        device: device.resolve()?,
        deadline: None,
        documents: Some(EXPERIMENT_DOCUMENTS),
        mix: Adaptation::default(),
        force: false,
    };
    tell(
        &adapter.run(corpus, Vec::new(), &mut Reporter::default())?,
        start,
    );
    Ok(())
}
