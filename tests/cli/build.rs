//! What `build` puts in the index, and what it leaves alone.

use std::io::Write;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Scratch, assert_has, build_command};

#[test]
fn summarises_what_it_indexed() {
    let scratch = Scratch::new();
    let phrases = json!([{"phrase": "x y", "score": 0.5}, {"phrase": "z", "score": 0.1}]);
    scratch.write_json_lines(
        "more.jsonl",
        [
            json!({"id": "new", "text": "a text", "absent": phrases}),
            json!({"id": "d1", "text": "zeppelin"}),
        ],
    );
    let printed = scratch.run(&build_command("corpus.jsonl more.jsonl"));
    assert_eq!(printed.stdout, "");
    assert_has(
        &printed.stderr,
        "indexed 31 documents into index, 2 phrases added",
    );
    assert_has(
        &printed.stderr,
        "left out 1 document whose id an earlier one has, such as `d1`",
    );
    assert_has(&printed.stderr, "1 document without title or text");
    assert!(scratch.found("zeppelin").is_empty());
}

#[test]
fn a_new_build_replaces_the_index_and_its_files() {
    let scratch = Scratch::new();
    scratch.build("corpus.jsonl --threads 1");
    let files = scratch.list("index").len();
    scratch.write("other.jsonl", r#"{"id": "z", "text": "zeppelin turbines"}"#);
    scratch.build("other.jsonl");
    assert_eq!(scratch.found("turbines"), ["z"]);
    assert_eq!(scratch.list("index").len(), files);
}

/// Enough documents for segments to have been started.
fn many_documents() -> String {
    (0..5000)
        .map(|id| format!("{}\n", json!({"id": id, "text": "zeppelin ".repeat(30)})))
        .collect()
}

#[test]
fn a_failed_build_changes_nothing() {
    let scratch = Scratch::new();
    scratch.write("bad.jsonl", many_documents() + "{oops");
    scratch.write("empty.jsonl", "\n");
    scratch.fails(&build_command("bad.jsonl"), "bad.jsonl:5001: invalid JSON");
    assert!(!scratch.path("index").exists());

    scratch.build("corpus.jsonl");
    let (files, hits) = (scratch.list("index"), scratch.hits("turbines"));
    scratch.fails(&build_command("bad.jsonl"), "bad.jsonl:5001");
    scratch.fails(
        &build_command("empty.jsonl"),
        "the corpus holds no documents",
    );
    scratch.fails(
        &build_command("corpus.jsonl missing.jsonl"),
        "cannot open missing.jsonl",
    );
    assert_eq!(
        (scratch.list("index"), scratch.hits("turbines")),
        (files, hits)
    );
}

/// A build that has begun to write, and waits for more input.
fn start_unfinished_build(scratch: &Scratch) -> Child {
    let segments = || {
        scratch
            .list("index")
            .into_iter()
            .filter(|name| name.ends_with(".store"))
            .collect::<Vec<_>>()
    };
    let before = segments();
    let mut command = scratch.command(&build_command("-"));
    let mut child = command
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(many_documents().as_bytes())
        .unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while segments().iter().all(|name| before.contains(name)) {
        assert!(Instant::now() < deadline, "the build wrote nothing");
        std::thread::sleep(Duration::from_millis(5));
    }
    child
}

#[test]
fn the_old_index_serves_during_a_build_and_after_a_kill() {
    let scratch = Scratch::indexed();
    let hits = scratch.hits("turbines zeppelin");
    let mut child = start_unfinished_build(&scratch);
    assert_eq!(scratch.hits("turbines zeppelin"), hits);
    scratch.fails(
        &build_command("corpus.jsonl"),
        "another process is writing to index",
    );
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(scratch.hits("turbines zeppelin"), hits);

    let mut child = start_unfinished_build(&scratch);
    assert!(child.wait().unwrap().success());
    assert_eq!(
        scratch.found("turbines zeppelin --hits 3"),
        ["0", "1", "10"]
    );
}

#[test]
fn never_overwrites_what_is_not_its_index() {
    for name in ["index/notes.txt", "index/meta.json", "index"] {
        let scratch = Scratch::new();
        scratch.write(name, "{}");
        scratch.fails(&build_command("corpus.jsonl"), "will not overwrite index");
        assert_eq!(scratch.read(name), "{}");
        assert!(!scratch.path("index/.managed.json").exists());
    }
}

#[test]
fn a_missing_damaged_or_newer_index_is_named_as_such() {
    let scratch = Scratch::indexed();
    scratch.fails("search --index nowhere tide", "there is no such folder");
    let meta = scratch.read("index/meta.json");
    scratch.write(
        "index/meta.json",
        meta.replace(r#"format_version\":1"#, r#"format_version\":99"#),
    );
    scratch.fails("search --index index tide", "it has format 99");
    scratch.write("index/meta.json", meta);
    let postings = scratch
        .list("index")
        .into_iter()
        .find(|name| name.ends_with(".idx"))
        .unwrap();
    let mut bytes = std::fs::read(scratch.path(format!("index/{postings}"))).unwrap();
    bytes[40] ^= 0x10;
    scratch.write(&format!("index/{postings}"), bytes);
    scratch.fails(
        "search --index index tide",
        &format!("index: the index's file {postings} is damaged; build it again"),
    );
    scratch.build("corpus.jsonl");
    assert_eq!(scratch.found("glacier"), ["d14"]);
}

#[test]
fn author_keyphrases_are_indexed_only_by_class_and_on_request() {
    let scratch = Scratch::new();
    let keyphrases = [
        "Neural Networks",
        "pruning of depth",
        "graph pruning",
        "compression",
    ];
    let text = "The depth of a network limits pruning.";
    scratch.write_json_lines(
        "a.jsonl",
        [json!({"id": "a", "title": "A neural network", "text": text, "keyphrases": keyphrases})],
    );
    for (option, expected) in [
        ("", ""),
        ("--author-keyphrases present", "neural"),
        ("--author-keyphrases reordered", "depth"),
        ("--author-keyphrases mixed", "graph"),
        ("--author-keyphrases mixed,unseen", "compress graph"),
        ("--author-keyphrases all", "compress depth graph neural"),
    ] {
        scratch.build(&format!("a.jsonl {option}"));
        let hit = &scratch.hits("neural depth graph compression --explain")[0];
        let terms = hit["terms"].as_array().unwrap().iter();
        let added = terms.filter(|term| {
            term["in_author_keyphrases"] == 1 || term["in_text"] == 0 && term["in_title"] == 0
        });
        let mut added: Vec<_> = added.map(|term| term["term"].as_str().unwrap()).collect();
        added.sort_unstable();
        assert_eq!(added.join(" "), expected, "with `{option}`");
    }
}

#[test]
fn the_index_remembers_its_stemmer() {
    let scratch = Scratch::new();
    scratch.write("de.jsonl", r#"{"id": "a", "text": "Die alten Häuser"}"#);
    scratch.build("de.jsonl");
    assert!(scratch.found("Haus").is_empty());
    scratch.build("de.jsonl --stemmer german");
    assert_eq!(scratch.found("Haus"), ["a"]);
    scratch.fails(&build_command("de.jsonl --stemmer klingon"), "`german`");
}
