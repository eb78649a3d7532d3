//! The `kpindex` command: options, progress and messages.

mod adapt;
mod build;
mod completions;
mod delete;
mod eval;
mod expand;
mod export;
mod generator;
mod info;
mod input;
mod options;
mod output;
mod progress;
mod reproduce;
mod score;
mod search;
mod setup;
mod table;
mod train;
mod tune;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

/// Adds the keyphrases that documents lack to a Tantivy index, so that plain BM25 finds more.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: options::Common,
}

#[derive(Subcommand)]
enum Command {
    /// Index documents, with the keyphrases that they lack
    Build(build::Options),
    /// Write documents with their generated keyphrases, as JSONL
    Expand(expand::Options),
    /// Search an index for one query, or for a file of topics
    Search(search::Options),
    /// Score runs against relevance judgements, and compare each with the first
    Eval(eval::Options),
    /// Score generated keyphrases against the documents' own
    Score(score::Options),
    /// Train a model by a recipe
    Train(train::Options),
    /// Choose an index's ranking parameters on judged topics
    Tune(tune::Options),
    /// Run an experiment file and check its figures
    Reproduce(reproduce::Options),
    /// Adapt a model to a corpus's domain, with or without labels
    Adapt(adapt::Options),
    /// Write an index's documents for OpenSearch, Elasticsearch or Anserini
    Export(export::Options),
    /// Remove documents from an index
    Delete(delete::Options),
    /// Describe an index
    Info(info::Options),
    /// Fetch the runtime and the backbone, or bundle them for a machine without network
    Setup(setup::Options),
    /// Print a shell's completion script
    Completions(completions::Options),
}

fn main() -> ExitCode {
    // SAFETY: no other thread has started.
    unsafe { kpindex_models::runtime::disable_telemetry() };
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(Cli { command, common }: Cli) -> Result<()> {
    rayon::ThreadPoolBuilder::new()
        .num_threads(common.threads().get())
        .build_global()
        .context("cannot start the threads; ask for fewer with --threads")?;
    match command {
        Command::Build(options) => build::run(&options, &common),
        Command::Expand(options) => expand::run(&options, &common),
        Command::Score(options) => score::run(&options, &common),
        Command::Train(options) => train::run(&options, &common),
        Command::Search(options) => search::run(&options, &common),
        Command::Eval(options) => eval::run(&options, &common),
        Command::Tune(options) => tune::run(&options, &common),
        Command::Adapt(options) => adapt::run(&options, &common),
        Command::Export(options) => export::run(&options, &common),
        Command::Delete(options) => delete::run(&options, &common),
        Command::Info(options) => info::run(&options, &common),
        Command::Setup(options) => setup::run(&options, &common),
        Command::Completions(options) => completions::run(&options, &common),
        Command::Reproduce(options) => reproduce::run(&options, &common),
    }
}

/// Whoever reads the output, such as `head`, has seen enough.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe)
}
