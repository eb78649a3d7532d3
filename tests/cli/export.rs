//! The files of `kpindex export`. `integrations/opensearch` tests them on a real engine.

use serde_json::{Value, json};

use crate::support::Scratch;

const EXPORT: &str = "export --index index --output out";

fn lines(scratch: &Scratch, file: &str) -> Vec<Value> {
    let text = scratch.read(file);
    let parse = |line| serde_json::from_str(line).unwrap();
    text.lines().map(parse).collect()
}

#[test]
fn bulk_files_are_bounded_and_hold_every_document_once() {
    let scratch = Scratch::new();
    let text = "tide ".repeat(700_000);
    scratch.write_json_lines("a.jsonl", (0..3).map(|id| json!({"id": id, "text": text})));
    scratch.build("a.jsonl");
    assert_eq!(scratch.json(EXPORT), json!({"documents": 3, "parts": 2}));
    let parts = ["out/bulk-000001.ndjson", "out/bulk-000002.ndjson"];
    let lines = parts.map(|part| lines(&scratch, part)).concat();
    let mut ids: Vec<_> = (lines.chunks(2))
        .inspect(|pair| assert!(pair[1]["text"] == text))
        .map(|pair| pair[0]["index"]["_id"].as_str().unwrap())
        .collect();
    ids.sort();
    assert_eq!(ids, ["0", "1", "2"]);

    scratch.build("corpus.jsonl");
    scratch.run(EXPORT);
    assert_eq!(
        scratch.list("out"),
        ["bulk-000001.ndjson", "mapping.json", "template.json"]
    );
}

#[test]
fn an_export_replaces_nothing_but_an_export_and_only_when_it_is_whole() {
    let scratch = Scratch::indexed();
    scratch.run(EXPORT);
    let (files, bulk) = (scratch.list(""), scratch.read("out/bulk-000001.ndjson"));
    scratch.fails("export --index index --output .", "no part of an export");
    scratch.fails(
        "export --index index --output index/out",
        "is the index, or in it",
    );
    scratch.fails(
        "export --index index --output corpus.jsonl",
        "cannot export to",
    );
    scratch.write_json_lines(
        "corpus.jsonl",
        [json!({"id": "x".repeat(513), "text": "a"})],
    );
    scratch.build("corpus.jsonl");
    scratch.fails(EXPORT, "its id is longer than 512 bytes");
    assert_eq!(
        (scratch.list(""), scratch.read("out/bulk-000001.ndjson")),
        (files, bulk)
    );
}

#[test]
fn anserinis_impacts_are_the_scores_of_a_search() {
    let scratch = Scratch::new();
    scratch.write("a.jsonl", include_str!("../../sample/corpus.jsonl"));
    scratch.run("build a.jsonl --index index");
    for flag in ["", "--no-expansion"] {
        scratch.run(&format!("{EXPORT} --format anserini {flag}"));
        let documents = lines(&scratch, "out/documents-000001.jsonl");
        for (word, term) in [
            ("recommender", "recommend"),
            ("queries", "queri"),
            ("flour", "flour"),
        ] {
            let hits = scratch.hits(&format!("{word} --hits 20 {flag}"));
            assert_eq!(hits.is_empty(), word == "recommender" && !flag.is_empty());
            for document in &documents {
                let hit = hits.iter().find(|hit| hit["id"] == document["id"]);
                let score = hit.map_or(0.0, |hit| hit["score"].as_f64().unwrap());
                let impact = document["vector"][term].as_f64().unwrap_or(0.0);
                assert!(
                    (impact - 100.0 * score).abs() <= 0.51,
                    "{word} in {}",
                    document["id"]
                );
            }
        }
        let has_phrase = |document: &Value| {
            document["contents"]
                .as_str()
                .unwrap()
                .contains("recommender")
        };
        assert_eq!(documents.iter().any(has_phrase), flag.is_empty());
    }
}
