//! Experiment files.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::{Scratch, assert_close, assert_has};

const EXPERIMENT: &str = r#"
title = "A small table"
metric = "map"

[collection]
corpus = ["corpus.jsonl"]
topics = "topics.tsv"
qrels = "qrels.txt"

[[ranker]]
name = "BM25"

[[ranker]]
name = "RM3"
rm3 = {}

[[index]]
name = "Plain"
preset = "paper"
expected = { BM25 = 60.00, RM3 = 63.33 }
published = { BM25 = 50.5 }

[[index]]
name = "Expanded"
preset = "paper"
generator = "mask-predict"
published = { BM25 = 52.0 }
"#;

#[test]
fn prints_our_figures_beside_the_published_ones() {
    let scratch = Scratch::new();
    scratch.write("experiments/small.toml", EXPERIMENT);
    let absent = json!([{"phrase": "zeppelin", "score": 0.5}]);
    let expanded = scratch.read("corpus.jsonl").replace(
        r#""_id": "d25","#,
        &format!(r#""_id": "d25", "absent": {absent},"#),
    );
    scratch.write("expanded.jsonl", expanded);
    let command =
        "reproduce experiments/small.toml --data . --expanded mask-predict=expanded.jsonl";
    let printed = scratch.run(command);
    let table = printed
        .stdout
        .split(' ')
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    assert_has(&table, "| Plain | 60.00 | | | | | 50.50 | |");
    assert_has(
        &table,
        "| Expanded | 80.00 | +20.00 | [-35.53, +75.53] | 0.3739 | 1/4/0 | 52.00 | +1.50 |",
    );
    assert_has(&printed.stderr, "2 of 4 figures have an expected value");
    assert_close(
        &scratch.json(command)["rankers"][1]["rows"][0]["measured"],
        190.0 / 3.0,
    );
}

#[test]
fn fails_when_a_figure_drifts_unless_the_collection_is_another() {
    let scratch = Scratch::new();
    scratch.write("small.toml", EXPERIMENT.replace("63.33", "63.34"));
    scratch.fails(
        "reproduce small.toml --skip-generators",
        "`Plain` under RM3 is 63.33, not 63.34",
    );
    scratch.write("excluded", "d12");
    let other = "--corpus corpus.jsonl --exclude excluded --topics topics.tsv --qrels qrels.txt";
    let results = scratch.json(&format!("reproduce small.toml --skip-generators {other}"));
    assert_close(&results["rankers"][0]["rows"][0]["measured"], 40.0);
}

#[test]
fn a_thinned_collection_keeps_the_judged_documents() {
    let scratch = Scratch::new();
    scratch.write(
        "small.toml",
        EXPERIMENT.replace("qrels =", "one-in = 1000000\nqrels ="),
    );
    scratch.write("qrels.txt", "1 0 d12 1\n1 0 d25 0");
    scratch
        .command("reproduce small.toml --cache cache")
        .output()
        .unwrap();
    let cached = fs::read_dir(scratch.path("cache")).unwrap().next().unwrap();
    let expanded = fs::read_to_string(cached.unwrap().path()).unwrap();
    let id = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["id"].take();
    assert_eq!(expanded.lines().map(id).collect::<Vec<_>>(), ["d12", "d25"]);
}

#[test]
fn slips_in_the_file_are_named() {
    let scratch = Scratch::new();
    for (right, wrong, cause) in [
        (
            "RM3 = 63.33",
            "RM4 = 63.33",
            "a figure for `RM4`, which is no ranker",
        ),
        (
            "expected =",
            "expect =",
            "small.toml:20: unknown field `expect`",
        ),
        ("qrels.txt", "elsewhere.txt", "--data"),
    ] {
        scratch.write("small.toml", EXPERIMENT.replace(right, wrong));
        scratch.fails("reproduce small.toml --skip-generators", cause);
    }
}

#[test]
fn the_committed_experiments_run_on_any_collection() {
    let scratch = Scratch::new();
    let experiments =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("experiments")).unwrap();
    let files: Vec<_> = experiments
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension() == Some("toml".as_ref()))
        .collect();
    assert!(!files.is_empty());
    for path in files {
        fs::copy(path, scratch.path("committed.toml")).unwrap();
        scratch.run("reproduce committed.toml --skip-generators --corpus corpus.jsonl --topics topics.tsv --qrels qrels.txt");
    }
}
