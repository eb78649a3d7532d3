//! Times kpindex on a workload of the search benchmark: `search-timer FOLDER THREADS SECONDS`.

use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use anyhow::{Result, bail};
use kpindex_indexer::{BuildOptions, Corpus, Index, Preset, Rm3, Searcher, build};
use kpindex_retrieval_eval::Retrieval;
use rayon::prelude::*;
use serde_json::{Map, Value, json};

const CHECKED_QUERIES: usize = 50;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [folder, threads, seconds] = &arguments[..] else {
        bail!("usage: search-timer FOLDER THREADS SECONDS");
    };
    let folder = Path::new(folder);
    let options = BuildOptions {
        preset: Preset::Paper,
        threads: threads.parse()?,
        ..BuildOptions::default()
    };
    rayon::ThreadPoolBuilder::new()
        .num_threads(options.threads.get())
        .build_global()?;

    let time_build = |corpus: &str, index: &str| -> Result<f64> {
        let start = Instant::now();
        build(
            &folder.join(index),
            Corpus::open(&[folder.join(corpus)])?,
            &options,
        )?;
        Ok(start.elapsed().as_secs_f64())
    };
    time_build("warm-up", "kpindex-warm-up")?;
    let index_seconds = time_build("corpus", "kpindex")?;

    let index = Index::open(&folder.join("kpindex"))?;
    let mut searches = Map::new();
    for name in ["long", "short"] {
        let text = fs::read_to_string(folder.join(format!("{name}.txt")))?;
        let queries: Vec<&str> = text.lines().collect();
        for (ranker, hits) in [("bm25", 10), ("bm25", 1000), ("rm3", 10)] {
            let retrieval = Retrieval {
                hits,
                rm3: (ranker == "rm3").then(Rm3::default),
            };
            let timing = time_search(&index, retrieval, &queries, seconds.parse()?)?;
            searches.insert(format!("{ranker} {name} {hits}"), timing);
        }
    }
    let results = json!({"index_seconds": index_seconds, "searches": searches});
    Ok(fs::write(folder.join("kpindex.json"), results.to_string())?)
}

/// From the text of each query to the ids of its hits.
fn time_search(
    index: &Index,
    retrieval: Retrieval,
    queries: &[&str],
    seconds: f64,
) -> Result<Value> {
    let searcher = Searcher::new(index, index.info().ranking)?;
    let search = |query: &&str| -> Result<Vec<&str>> {
        let answer = retrieval.answer(&searcher, query)?;
        Ok(answer
            .hits
            .iter()
            .map(|hit| index.id(hit.document))
            .collect())
    };
    let rate = |seconds: f64| -> Result<f64> {
        let (start, mut done) = (Instant::now(), 0);
        while done == 0 || start.elapsed().as_secs_f64() < seconds {
            queries
                .par_iter()
                .try_for_each(|query| search(query).map(|ids| drop(black_box(ids))))?;
            done += queries.len();
        }
        Ok(done as f64 / start.elapsed().as_secs_f64())
    };
    let first_pass = rate(0.0)?;
    let ids: Vec<_> = queries
        .iter()
        .take(CHECKED_QUERIES)
        .map(search)
        .collect::<Result<_>>()?;
    Ok(json!({"first_pass": first_pass, "rate": rate(seconds)?, "ids": ids}))
}
