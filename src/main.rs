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
mod invalid;
mod options;
mod output;
mod progress;
mod reproduce;
mod resume;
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

/// Page faults are half of a model's start under the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Adds the keyphrases that documents lack to a Tantivy index, so that plain BM25 finds more.
#[derive(Parser)]
#[command(version, after_help = examples(&[
    "build papers.jsonl --index papers",
    r#"search --index papers "compressing inverted files""#,
    "build --help",
]))]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: options::Common,
}

#[derive(Subcommand)]
enum Command {
    /// Index documents, with the keyphrases that they lack
    #[command(after_help = examples(&[
        "build papers.jsonl.gz --index papers",
        "build notes/ --index notes-index",
        "build changed.jsonl --index papers --update",
        "build export.csv --index shop --id-field sku --text-field summary,details --skip-invalid",
        "build papers.jsonl.gz --index baseline --generator none",
    ]))]
    Build(build::Options),
    /// Write documents with their generated keyphrases, as JSONL
    #[command(after_help = examples(&[
        r#"expand --text "Workers on Mechanical Turk judged each item twice.""#,
        "expand papers.parquet --output expanded.jsonl.zst",
        "expand papers/ --shard 0/8 --output expanded/0.jsonl.zst",
    ]))]
    Expand(expand::Options),
    /// Search an index for one query, or for a file of topics
    #[command(after_help = examples(&[
        r#"search --index papers "compressing inverted files""#,
        r#"search --index papers "differential noise" --explain --hits 3"#,
        "search --index papers --topics queries.tsv --output papers.run",
    ]))]
    Search(search::Options),
    /// Score runs against relevance judgements, and compare each with the first
    #[command(after_help = examples(&[
        "eval --qrels qrels.tsv baseline.run papers.run",
        "eval --qrels qrels.tsv baseline.run papers.run --metric recall.10 --report report.html",
    ]))]
    Eval(eval::Options),
    /// Score generated keyphrases against the documents' own
    #[command(after_help = examples(&[
        "score --gold test.jsonl expanded.jsonl",
    ]))]
    Score(score::Options),
    /// Train a model by a recipe
    #[command(after_help = examples(&[
        "train models/recipes/mask-predict.toml --data keyphrases --output my-model",
    ]))]
    Train(train::Options),
    /// Choose an index's ranking parameters on judged topics
    #[command(after_help = examples(&[
        "tune --index papers --topics dev-queries.tsv --qrels dev-qrels.tsv",
    ]))]
    Tune(tune::Options),
    /// Run an experiment file and check its figures
    #[command(after_help = examples(&[
        "reproduce experiments/scifact.toml --data collections",
    ]))]
    Reproduce(reproduce::Options),
    /// Adapt a model to a corpus's domain, with or without labels
    #[command(after_help = examples(&[
        "adapt papers.jsonl --output my-model",
        "adapt papers.jsonl --labels labelled.jsonl --output my-model",
    ]))]
    Adapt(adapt::Options),
    /// Write an index's documents for OpenSearch, Elasticsearch or Anserini
    #[command(after_help = examples(&[
        "export --index papers --output papers-bulk",
        "export --index papers --output papers-bulk --format elasticsearch",
        "export --index papers --output papers-json --format anserini",
    ]))]
    Export(export::Options),
    /// Remove documents from an index
    #[command(after_help = examples(&[
        "delete --index papers doc-17 doc-18",
    ]))]
    Delete(delete::Options),
    /// Describe an index
    #[command(after_help = examples(&[
        "info --index papers",
    ]))]
    Info(info::Options),
    /// Fetch the runtime and the backbone, or bundle them for a machine without network
    #[command(after_help = examples(&[
        "setup",
        "setup --cuda",
        "setup --bundle kpindex-offline",
    ]))]
    Setup(setup::Options),
    /// Print a shell's completion script
    #[command(after_help = examples(&[
        "completions bash > ~/.local/share/bash-completion/completions/kpindex",
        "completions zsh > ~/.zfunc/_kpindex",
        "completions fish > ~/.config/fish/completions/kpindex.fish",
    ]))]
    Completions(completions::Options),
}

fn examples(arguments: &[&str]) -> String {
    let heading = *clap::builder::Styles::default().get_header();
    let lines = arguments.join("\n  kpindex ");
    format!("{heading}Examples:{heading:#}\n  kpindex {lines}")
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
