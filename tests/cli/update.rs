//! `build --update`, `delete` and `info`.

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{Scratch, assert_has, build_command};
use crate::weigh::{corpus, subject_documents};

const QUERY: &str = "name3 shared3 shared4 aside2 secret5 generated --hits 200";

#[test]
fn any_updates_and_deletions_end_as_a_fresh_build_of_what_is_left() {
    let mut random = ChaCha8Rng::seed_from_u64(7);
    for preset in ["default", "paper"] {
        let (scratch, mut documents) = (Scratch::new(), subject_documents());
        documents.shuffle(&mut random);
        let mut first = documents[..80].to_vec();
        for outdated in &mut first[60..] {
            outdated["text"] = json!("name3 outdated");
        }
        scratch.write_json_lines("first", first);
        scratch.write_json_lines("second", documents[50..].to_vec());
        scratch.build(&format!("first --preset {preset}"));
        assert_eq!(
            scratch.build("second --update")["update"],
            json!({"added": 40, "replaced": 20, "unchanged": 10})
        );
        documents.shuffle(&mut random);
        let ids = documents
            .drain(..15)
            .map(|document| format!("{}\r\n", document["id"].as_str().unwrap()));
        scratch.write("ids", format!("\u{feff}{}", ids.collect::<String>()));
        assert_eq!(
            scratch.json("delete --index index --ids ids unknown"),
            json!({"deleted": 15, "documents": 105, "missing": ["unknown"]})
        );
        let revised = (scratch.hits(QUERY), scratch.json("info --index index"));
        scratch.write_json_lines("left", documents);
        scratch.build(&format!("left --preset {preset}"));
        assert_eq!(
            revised,
            (scratch.hits(QUERY), scratch.json("info --index index"))
        );
    }
}

#[test]
fn deleting_takes_back_what_was_borrowed_and_can_empty_an_index() {
    let scratch = corpus();
    scratch.build("expanded");
    assert_eq!(scratch.found("name3 --hits 200").len(), 12);
    scratch.run("delete --index index 3-3 3-4 3-5 3-6 3-7 3-8 3-9 3-10 3-11");
    assert_eq!(scratch.found("name3").len(), 2);

    scratch.write_json_lines("one", [json!({"id": 1, "text": "alone"})]);
    scratch.build("one");
    scratch.run("delete --index index 1");
    assert!(scratch.found("alone --rm3").is_empty());
    scratch.build("one --update");
    assert_eq!(scratch.found("alone"), ["1"]);
    scratch.fails("delete --index nowhere 1", "there is no such folder");
    assert!(!scratch.path("nowhere").exists());
}

#[test]
fn an_update_keeps_the_limits_that_the_index_was_built_with() {
    let scratch = corpus();
    scratch.write("blocked", "name3");
    scratch.build("expanded --block blocked --group-field tenant");
    let before = scratch.hits(QUERY);
    scratch.build("expanded --update");
    assert_eq!(scratch.hits(QUERY), before);
    scratch.fails(
        &build_command("expanded --update --preset paper"),
        "cannot change",
    );
    let info = scratch.run("info --index index").stdout;
    for line in [
        "format version      1",
        "group field         tenant",
        "blocked             name3",
    ] {
        assert_has(&info, line);
    }
}

#[test]
fn the_model_sees_only_changed_text_and_must_be_the_same() {
    let scratch = Scratch::new();
    // No model writes this phrase, so it survives only if the stored expansion is used.
    let ready = |id| json!({"id": id, "text": "Ranking web pages", "absent": [{"phrase": "zyzzyva", "score": 0.9}]});
    scratch.write_json_lines("ready", ["same", "changed", "kept"].map(ready));
    scratch.run("build ready --index index");
    scratch.write_json_lines(
        "new",
        [
            json!({"id": "same", "text": "Ranking web pages", "year": 2020}),
            json!({"id": "changed", "text": "We rank web pages by their links for a search engine"}),
        ],
    );
    assert_eq!(
        scratch.json("build new --index index --update")["expanded"],
        3
    );
    let hits = scratch.hits("zyzzyva");
    let found: Vec<(&Value, &Value)> = hits
        .iter()
        .map(|hit| (&hit["id"], &hit["fields"]))
        .collect();
    assert_eq!(
        found,
        [
            (&json!("kept"), &json!({})),
            (&json!("same"), &json!({"year": 2020}))
        ]
    );
    scratch.fails(
        "build new --index index --update --decoding paper",
        "another generator or model",
    );
}
