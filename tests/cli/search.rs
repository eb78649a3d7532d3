//! Ranking, under both presets, and what a search shows.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Scratch, assert_close, assert_has};

#[test]
fn the_paper_preset_writes_anserinis_runs() {
    let scratch = Scratch::indexed();
    for (option, expected) in [("", "anserini-bm25.run"), ("--rm3", "anserini-rm3.run")] {
        let printed = scratch.run(&format!(
            "search --index index --topics topics.tsv --output run --tag Anserini {option}"
        ));
        assert_eq!(scratch.read("run"), scratch.read(expected));
        assert_has(&printed.stderr, "no hits for 1 topic, such as 5");
    }
}

fn run_text(scratch: &Scratch, options: &str) -> String {
    scratch
        .run(&format!(
            "search --index index --topics topics.tsv {options}"
        ))
        .stdout
}

/// Writes the fixture corpus to `changed.jsonl` with `change` applied to every record.
fn change_corpus(scratch: &Scratch, change: impl Fn(&mut Value)) {
    let corpus = scratch.read("corpus.jsonl");
    let records = corpus.lines().map(|line| {
        let mut record = serde_json::from_str(line).unwrap();
        change(&mut record);
        record
    });
    scratch.write_json_lines("changed.jsonl", records);
}

#[test]
fn the_default_preset_counts_the_title_three_times() {
    let scratch = Scratch::new();
    change_corpus(&scratch, |record| {
        record["title"] = format!("{} ", record["title"].as_str().unwrap())
            .repeat(3)
            .into()
    });
    scratch.build("changed.jsonl --preset paper");
    let expected = [
        run_text(&scratch, "--k1 2 --b 0.75"),
        run_text(&scratch, "--k1 2 --b 0.75 --rm3"),
    ];
    scratch.build("corpus.jsonl");
    assert_eq!(
        [run_text(&scratch, ""), run_text(&scratch, "--rm3")],
        expected
    );
    let untuned = run_text(&scratch, "--k1 0.9 --b 0.4 --title-weight 1 --tag Anserini");
    assert_eq!(untuned, scratch.read("anserini-bm25.run"));
}

/// The corpus with generated phrases for `d9`, whose own text has "marsh" but no "water".
fn expand_corpus(scratch: &Scratch) {
    change_corpus(scratch, |record| {
        if record["_id"] == "d9" {
            record["present"] = json!([{"phrase": "herons", "score": 0.9}]);
            record["absent"] = json!([{"phrase": "marsh water", "score": 0.8}, {"phrase": "water wildlife", "score": 0.2}]);
        }
    });
}

#[test]
fn the_paper_preset_appends_each_absent_phrase_once() {
    let scratch = Scratch::new();
    change_corpus(&scratch, |record| {
        if record["_id"] == "d9" {
            record["text"] = format!(
                "{} marsh water water wildlife",
                record["text"].as_str().unwrap()
            )
            .into();
        }
    });
    scratch.build("changed.jsonl --preset paper");
    let expected = [run_text(&scratch, ""), run_text(&scratch, "--rm3")];
    expand_corpus(&scratch);
    scratch.build("changed.jsonl --preset paper");
    assert_eq!(
        [run_text(&scratch, ""), run_text(&scratch, "--rm3")],
        expected
    );
}

#[test]
fn the_default_preset_adds_a_phrases_terms_by_its_score() {
    let scratch = Scratch::new();
    scratch.build("corpus.jsonl");
    let (plain_run, marsh, water) = (
        run_text(&scratch, ""),
        scratch.hits("marsh"),
        scratch.hits("water --explain"),
    );
    expand_corpus(&scratch);
    scratch.build("changed.jsonl");
    assert_eq!(run_text(&scratch, "--expansion-weight 0"), plain_run);
    assert!(scratch.hits("marsh")[0]["score"].as_f64() > marsh[0]["score"].as_f64());

    let mut hits = scratch.hits("water --explain --expansion-weight 0.25");
    let added = hits.pop().unwrap();
    assert_eq!(hits, water);
    assert_eq!(added["generated"], json!(["marsh water", "water wildlife"]));
    assert_close(
        &added["score"],
        // 0.3 times the score of 0.8, to the nearest 64th.
        0.25 * 15.0 / 64.0 * water[0]["terms"][0]["idf"].as_f64().unwrap(),
    );
}

#[test]
fn a_query_shows_titles_generated_matches_and_shares() {
    let scratch = Scratch::new();
    expand_corpus(&scratch);
    scratch.build("changed.jsonl");
    let shown = scratch.run("search --index index wildlife herons").stdout;
    assert_has(
        &shown,
        "Salt marsh birds  [d9]\n               + generated: water wildlife\n",
    );
    let explained = scratch
        .run("search --index index wildlife salt --explain")
        .stdout;
    assert_has(&explained, "salt (idf 2.11): title ×1\n");
    assert_has(
        &explained,
        "wildlif (idf 4.06): generated \"water wildlife\", weight +0.06\n",
    );
    for hit in scratch.hits("salt water turbines --rm3 --explain") {
        let shares = hit["terms"].as_array().unwrap().iter();
        assert_close(
            &hit["score"],
            shares.map(|term| term["score"].as_f64().unwrap()).sum(),
        );
    }
}

#[test]
fn any_text_is_a_query() {
    let scratch = Scratch::indexed();
    assert_eq!(
        scratch.found("title:(glacier AND NOT \"ice* ^ ~ \\ ["),
        ["d14"]
    );
    assert!(scratch.found("the of ?!").is_empty());
    let many: Vec<String> = (0..3000).map(|number| format!("w{number}")).collect();
    assert_eq!(
        scratch.hits(&format!("{} glacier", many.join(" "))),
        scratch.hits("glacier")
    );
    assert_eq!(scratch.found("salt --hits 99999999999").len(), 3);
}

#[test]
fn parameters_give_numbers_or_are_refused() {
    let scratch = Scratch::indexed();
    for options in [
        "--k1 0 --b 1",
        "--k1 100 --b 0",
        "--title-weight 0.01 --b 1",
        "--rm3 --rm3-original-weight 0",
    ] {
        let hits = scratch.hits(&format!("salt {options}"));
        assert!(
            hits.len() >= 3 && hits.iter().all(|hit| hit["score"].as_f64() > Some(0.0)),
            "{options}"
        );
    }
    for (options, cause) in [
        ("--k1 -1", "k1 must be from 0 to 100"),
        ("--b NaN", "b must be from 0 to 1"),
        ("--hits 0", "--hits"),
        ("--rm3 --rm3-terms 0", "at least one document and one term"),
        ("--rm3-terms 5", "--rm3"),
    ] {
        scratch.fails(&format!("search --index index salt {options}"), cause);
    }
}

#[test]
fn rm3_says_why_it_added_nothing() {
    let scratch = Scratch::new();
    scratch.write_json_lines(
        "five.jsonl",
        (0..5).map(|id| json!({"id": id, "text": format!("tide w{id}")})),
    );
    scratch.build("five.jsonl");
    let printed = scratch.run("search --index index w1 --rm3");
    assert_has(&printed.stdout, "[1]");
    assert_has(&printed.stderr, "the index has fewer than 10 documents");
}

#[test]
fn a_title_cannot_command_the_terminal() {
    let scratch = Scratch::new();
    scratch.write_json_lines(
        "a.jsonl",
        [json!({"id": "a\u{7}", "title": "tide\u{1b}[2J\nforged"})],
    );
    scratch.build("a.jsonl");
    assert_has(
        &scratch.run("search --index index tide").stdout,
        "tide\u{fffd}[2J forged  [a\u{fffd}]\n",
    );
}

#[test]
fn a_closed_pipe_is_quiet() {
    let scratch = Scratch::indexed();
    for arguments in [
        "search --index index salt",
        "search --index index --topics topics.tsv",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = scratch
            .command(arguments)
            .stdout(writer)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
fn a_run_never_replaces_its_topics_or_comes_out_half_written() {
    let scratch = Scratch::indexed();
    scratch.fails(
        "search --index index --topics topics.tsv --output ./topics.tsv",
        "is an input",
    );
    scratch.write("spaced.jsonl", r#"{"id": "two words", "text": "salt"}"#);
    scratch.build("spaced.jsonl");
    scratch.write("run", "earlier");
    scratch.fails(
        "search --index index --topics topics.tsv --output run",
        "`two words` holds white space",
    );
    assert_eq!(scratch.read("run"), "earlier");
}

#[test]
fn only_the_default_preset_equates_the_two_encodings_of_an_accent() {
    let scratch = Scratch::indexed();
    assert!(scratch.found("Zu\u{308}rich").is_empty());
    scratch.build("corpus.jsonl");
    assert_eq!(scratch.found("Zu\u{308}rich"), ["d12"]);
}
