//! `kpindex search`

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{ArgGroup, Args};
use kpindex_indexer::{Document, Index, NoFeedback, Origin, Rm3, Searcher, TermShare, TermWeight};
use kpindex_retrieval_eval::{Retrieval, Topic, write_run};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::options::{Common, TopicFields};
use crate::output::{counted, note, print, print_json, printable, write_buffered, write_file};
use crate::progress::Progress;

const HITS_SHOWN: usize = 10;
/// Topics are searched and written this many at a time, which bounds the memory.
const TOPICS_AT_ONCE: usize = 1024;

#[derive(Args)]
#[command(group(ArgGroup::new("queries").required(true).args(["query", "topics"])), allow_negative_numbers = true)]
pub struct Options {
    /// Any text; no character has a special meaning
    query: Vec<String>,
    /// The index's folder
    #[arg(long, value_name = "DIR")]
    index: PathBuf,
    /// How many documents to return [default: 10 for a query, 1000 for topics]
    #[arg(long, value_name = "N")]
    hits: Option<NonZeroUsize>,
    /// Show each term's share of each score
    #[arg(long, conflicts_with = "topics")]
    explain: bool,
    /// Search for every topic in this TREC, TSV or JSONL file, and write a TREC run
    #[arg(long, value_name = "FILE")]
    topics: Option<PathBuf>,
    #[command(flatten)]
    topic_fields: TopicFields,
    /// The file for the run [default: standard output]
    #[arg(long, value_name = "RUN", conflicts_with = "query")]
    output: Option<PathBuf>,
    /// The run's name in its last column
    #[arg(long, default_value = "kpindex", conflicts_with = "query")]
    tag: String,
    /// How slowly repeats of a term stop counting [default: the index's]
    #[arg(long, value_name = "X", help_heading = "Ranking")]
    k1: Option<f32>,
    /// How strongly long documents are held back, from 0 to 1 [default: the index's]
    #[arg(long, value_name = "X", help_heading = "Ranking")]
    b: Option<f32>,
    /// How many times the title counts [default: the index's]
    #[arg(long, value_name = "X", help_heading = "Ranking")]
    title_weight: Option<f32>,
    /// A factor on all that expansion adds, from 0 to 2 [default: the index's]
    #[arg(long, value_name = "X", help_heading = "Ranking")]
    expansion_weight: Option<f32>,
    /// Match the original text alone
    #[arg(long, conflicts_with = "expansion_weight", help_heading = "Ranking")]
    no_expansion: bool,
    /// Add terms from the first hits to the query, and search again
    #[arg(long, help_heading = "Feedback")]
    rm3: bool,
    /// How many hits give terms
    #[arg(long, value_name = "N", default_value_t = Rm3::default().documents, requires = "rm3", help_heading = "Feedback")]
    rm3_documents: usize,
    /// How many terms are added
    #[arg(long, value_name = "N", default_value_t = Rm3::default().terms, requires = "rm3", help_heading = "Feedback")]
    rm3_terms: usize,
    /// The share of the weight that the original query keeps
    #[arg(long, value_name = "X", default_value_t = Rm3::default().original_weight, requires = "rm3", help_heading = "Feedback")]
    rm3_original_weight: f32,
}

impl Options {
    fn retrieval(&self, default_hits: usize) -> Retrieval {
        let rm3 = Rm3 {
            documents: self.rm3_documents,
            terms: self.rm3_terms,
            original_weight: self.rm3_original_weight,
        };
        Retrieval {
            hits: self.hits.map_or(default_hits, NonZeroUsize::get),
            rm3: self.rm3.then_some(rm3),
        }
    }
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let index = Index::open(&options.index)?;
    let info = index.info();
    if options.expansion_weight.is_some() && !info.has_weighted_terms() {
        note(
            "warning: --expansion-weight changes nothing here; it needs an index with generated phrases under --preset default",
        );
    }
    anyhow::ensure!(
        !(options.no_expansion
            && info.preset == kpindex_indexer::Preset::Paper
            && info.phrases > 0),
        "--preset paper mixed this index's phrases into its text, so --no-expansion cannot leave them out"
    );
    let ranking = info.ranking.with(
        options.k1,
        options.b,
        options.title_weight,
        options
            .expansion_weight
            .or(options.no_expansion.then_some(0.0)),
    );
    let searcher = Searcher::new(&index, ranking)?;
    match &options.topics {
        Some(path) => search_topics(&searcher, path, options, common),
        None => search_query(&searcher, options, common),
    }
}

#[derive(Serialize)]
struct ShownHit {
    id: String,
    score: f32,
    title: String,
    /// The generated phrases through which it matched.
    generated: Vec<String>,
    /// The terms that it lacks, and matched through the rest of the corpus.
    related: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    terms: Option<Vec<TermShare>>,
    text: String,
    fields: Map<String, Value>,
}

fn search_query(searcher: &Searcher, options: &Options, common: &Common) -> Result<()> {
    let answer = options
        .retrieval(HITS_SHOWN)
        .answer(searcher, &options.query.join(" "))?;
    match answer.nothing_added {
        _ if answer.query.terms().is_empty() => {
            note("no hits: the query has no words but stop words")
        }
        _ if answer.hits.is_empty() => note("no hits"),
        Some(reason) => note(format_args!("note: RM3 added no term: {reason}")),
        None => {}
    }
    let mut hits = Vec::new();
    for hit in &answer.hits {
        let Document {
            id,
            title,
            text,
            fields,
            absent,
            ..
        } = searcher.index().document(hit.document)?;
        let terms = searcher.explain(&answer.query, hit.document)?;
        let phrases = absent.into_iter().map(|phrase| phrase.phrase);
        let generated = phrases
            .filter(|phrase| terms.iter().any(|term| term.generated.contains(phrase)))
            .collect();
        let is_related = |term: &&TermShare| {
            term.generated.is_empty()
                && term
                    .expansion
                    .is_some_and(|weight| weight.origin != Origin::Document)
        };
        let related = terms
            .iter()
            .filter(is_related)
            .map(|term| term.term.clone())
            .collect();
        let terms = options.explain.then_some(terms);
        hits.push(ShownHit {
            id,
            score: hit.score,
            title,
            generated,
            related,
            terms,
            text,
            fields,
        });
    }
    if common.json {
        return print_json(&hits);
    }
    (1..)
        .zip(&hits)
        .try_for_each(|(rank, hit)| print_hit(rank, hit))
}

fn print_hit(rank: usize, hit: &ShownHit) -> Result<()> {
    let heading = match hit.title.trim() {
        "" => hit.text.chars().take(100).collect(),
        title => title.to_owned(),
    };
    print(format_args!(
        "{rank:>3}. {:>8.4}  {}  [{}]",
        hit.score,
        printable(&heading),
        printable(&hit.id)
    ))?;
    for (source, matches) in [("generated", &hit.generated), ("related", &hit.related)] {
        if !matches.is_empty() {
            print(format_args!(
                "{:15}+ {source}: {}",
                "",
                printable(&matches.join("; "))
            ))?;
        }
    }
    for term in hit.terms.iter().flatten() {
        let counts = [
            ("title", term.in_title),
            ("text", term.in_text),
            ("author keyphrases", term.in_author_keyphrases),
        ];
        let found = counts
            .iter()
            .filter(|(_, count)| *count > 0)
            .map(|(place, count)| format!("{place} ×{count}"));
        let sources: Vec<String> = found
            .chain(
                term.generated
                    .iter()
                    .map(|phrase| format!("generated \"{phrase}\"")),
            )
            .chain(
                term.expansion
                    .map(|TermWeight { share, origin }| match origin {
                        Origin::Document => format!("weight {share:+.2}"),
                        Origin::Neighbours => format!("weight {share:+.2} from its neighbours"),
                        Origin::Predictor => {
                            format!("weight {share:+.2} predicted from its meaning")
                        }
                    }),
            )
            .collect();
        let percent = 100.0 * term.score / hit.score.max(f32::MIN_POSITIVE);
        let line = format!(
            "{:>13.4}  {percent:>3.0}%  {} (idf {:.2}): {}",
            term.score,
            term.term,
            term.idf,
            sources.join(", ")
        );
        print(printable(&line))?;
    }
    Ok(())
}

/// What the user should hear about a run.
#[derive(Default)]
struct RunSummary {
    without_hits: Vec<String>,
    without_feedback: BTreeMap<NoFeedback, u64>,
}

fn search_topics(
    searcher: &Searcher,
    path: &Path,
    options: &Options,
    common: &Common,
) -> Result<()> {
    let output = options
        .output
        .as_deref()
        .filter(|&output| output != Path::new("-"));
    ensure!(
        output.is_some() || !common.json,
        "--json prints a summary, so the run needs --output"
    );
    let topics = options.topic_fields.read(path)?;
    let mut progress = Progress::counting("searching", "topics", topics.len());
    let write =
        |output: &mut dyn Write| write_answers(output, searcher, &topics, options, &mut progress);
    let summary = match output {
        Some(output) => write_file(output, &[path], write)?,
        None => write_buffered(io::stdout(), write)?,
    };
    let seconds = progress.finish();
    if let Some(first) = summary.without_hits.first() {
        let topics = counted(summary.without_hits.len() as u64, "topic");
        note(format_args!("note: no hits for {topics}, such as {first}"));
    }
    for (reason, &count) in summary
        .without_feedback
        .iter()
        .filter(|(reason, _)| **reason != NoFeedback::NoHits)
    {
        note(format_args!(
            "note: RM3 added no term to {}: {reason}",
            counted(count, "topic")
        ));
    }
    if common.json {
        return print_json(
            &json!({"topics": topics.len(), "without_hits": summary.without_hits, "seconds": seconds}),
        );
    }
    note(format_args!(
        "searched {} in {seconds:.2} s ({})",
        counted(topics.len() as u64, "topic"),
        progress.rate()
    ));
    Ok(())
}

fn write_answers(
    output: &mut dyn Write,
    searcher: &Searcher,
    topics: &[Topic],
    options: &Options,
    progress: &mut Progress,
) -> Result<RunSummary> {
    let mut summary = RunSummary::default();
    for topics in topics.chunks(TOPICS_AT_ONCE) {
        let answers = options
            .retrieval(Retrieval::RUN_DEPTH)
            .answer_all(searcher, topics)?;
        write_run(output, searcher.index(), topics, &answers, &options.tag)?;
        for (topic, answer) in topics.iter().zip(&answers) {
            if answer.hits.is_empty() {
                summary.without_hits.push(topic.id.clone());
            }
            if let Some(reason) = answer.nothing_added {
                *summary.without_feedback.entry(reason).or_default() += 1;
            }
        }
        progress.advance(topics.len());
    }
    Ok(summary)
}
