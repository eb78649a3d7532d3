//! What documents learn from the rest of their corpus.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{Scratch, assert_has, build_command};

/// Ten subjects of twelve documents, whose vectors point the same way. All but the first of a
/// subject have its `nameN`, and only the second and third have its `secretN`.
pub fn subject_documents() -> Vec<Value> {
    let documents = (0..120).map(|number: usize| {
        let (subject, member) = (number / 12, number % 12);
        let mut vector = [0u8; 16];
        (vector[subject], vector[15]) = (100, member as u8);
        let name = if member == 0 { String::new() } else { format!("name{subject}") };
        let secret = if matches!(member, 1 | 2) { format!("secret{subject}") } else { String::new() };
        json!({
            "id": format!("{subject}-{member}"), "text": format!("shared{subject} {name} {secret} aside{member}"),
            "tenant": member == 0, "absent": [{"phrase": "generated phrase", "score": 0.3}],
            "kpindex_vector": BASE64_STANDARD.encode(vector),
        })
    });
    documents.collect()
}

/// With those in the file `expanded`.
pub fn corpus() -> Scratch {
    let scratch = Scratch::new();
    scratch.write_json_lines("expanded", subject_documents());
    scratch
}

fn finds_the_first(scratch: &Scratch) -> bool {
    scratch
        .found("name3 --hits 200")
        .contains(&"3-0".to_owned())
}

#[test]
fn a_document_gains_the_terms_of_its_subject_and_says_where_from() {
    let scratch = corpus();
    for (without, origin) in [("neighbours", "predictor"), ("predictor", "neighbours")] {
        scratch.build(&format!("expanded --without {without}"));
        let hits = scratch.hits("name3 --hits 200 --explain");
        assert!(
            hits.len() == 12
                && hits
                    .iter()
                    .all(|hit| hit["id"].as_str().unwrap().starts_with("3-"))
        );
        let first: &Value = hits.iter().find(|hit| hit["id"] == "3-0").unwrap();
        assert_eq!(
            (&first["related"], &first["terms"][0]["expansion"]["origin"]),
            (&json!(["name3"]), &json!(origin))
        );
    }
    assert_has(
        &scratch
            .run("search --index index name3 --hits 20 --explain")
            .stdout,
        "from its neighbours",
    );
}

#[test]
fn a_documents_central_terms_are_raised_above_its_incidental_ones() {
    let scratch = corpus();
    scratch.build("expanded");
    let hits = scratch.hits("shared3 aside5 --explain");
    let hit = hits.iter().find(|hit| hit["id"] == "3-5").unwrap();
    let share = |term: &str| {
        let terms = hit["terms"].as_array().unwrap();
        terms.iter().find(|found| found["term"] == term).unwrap()["expansion"]["share"]
            .as_f64()
            .unwrap()
    };
    assert!(share("shared3") > share("aside5") + 0.1, "{hit}");
}

#[test]
fn no_expansion_gives_the_plain_index_and_threads_change_nothing() {
    let scratch = corpus();
    let query = "name3 shared4 aside2 --hits 200";
    scratch.build("expanded --without phrases,pairs,neighbours,predictor,emphasis");
    let plain = scratch.hits(query);
    scratch.build("expanded --threads 1");
    let expanded = scratch.hits(query);
    assert_ne!(expanded, plain);
    assert_eq!(scratch.hits(&format!("{query} --no-expansion")), plain);
    assert!(
        scratch
            .found("name3 --rm3 --hits 12")
            .contains(&"3-0".to_owned())
    );
    scratch.build("expanded --threads 3");
    assert_eq!(scratch.hits(query), expanded);
    scratch.build("expanded --preset paper");
    scratch.fails(
        "search --index index name3 --no-expansion",
        "cannot leave them out",
    );
}

#[test]
fn nothing_leaks_from_two_documents_or_across_groups() {
    let scratch = corpus();
    scratch.build("expanded");
    assert_eq!(scratch.found("secret3"), ["3-1", "3-2"]);
    assert!(finds_the_first(&scratch));
    scratch.build("expanded --group-field tenant");
    assert!(!finds_the_first(&scratch));
    scratch.fails(
        &build_command("expanded --group-field team"),
        "document 0-0 has no `team`",
    );
}

#[test]
fn blocked_phrases_are_never_added_under_either_preset() {
    let scratch = corpus();
    for blocked in [
        "\u{feff}NAME3\r\n\r\nGenerating phrases\r\n",
        "shared3 name3\nphrase\n",
    ] {
        scratch.write("blocked", blocked);
        for preset in ["paper", "default"] {
            scratch.build(&format!("expanded --block blocked --preset {preset}"));
            assert!(!finds_the_first(&scratch) && scratch.found("generated phrase").is_empty());
            assert_eq!(scratch.found("name3 --hits 200").len(), 11);
        }
        assert!(
            scratch
                .found("name4 --hits 200")
                .contains(&"4-0".to_owned())
        );
    }
}

#[test]
fn a_keyphrase_of_the_corpus_is_matched_as_a_phrase() {
    let (scratch, mut documents) = (Scratch::new(), subject_documents());
    documents[1]["text"] = json!("blind venetian");
    documents[2]["text"] = json!("Venetian blinds");
    documents[60]["text"] = json!("a venetian blind, and so many more words");
    documents[60]["present"] = json!([{"phrase": "venetian blind", "score": 0.5}]);
    scratch.write_json_lines("expanded", documents);
    let pair = |options: &str| {
        scratch.build(&format!("expanded {options}"));
        let hits = scratch.hits("venetian blind --explain --hits 200");
        let has_pair = |hit: &&Value| {
            let mut terms = hit["terms"].as_array().unwrap().iter();
            terms.any(|term| term["term"] == "venetian blind" && term["in_text"] == 1)
        };
        json!(
            hits.iter()
                .filter(has_pair)
                .map(|hit| &hit["id"])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(pair(""), json!(["0-2", "5-0"]));
    assert_eq!(pair("--without pairs"), json!([]));
}

#[test]
fn labels_are_indexed_and_pass_to_neighbours_once_three_documents_have_them() {
    let (scratch, mut documents) = (Scratch::new(), subject_documents());
    for document in &mut documents[37..40] {
        document["Tags"] = json!("sea shanties; ");
    }
    documents[37]["Tags"] = json!(["Sea shanty", "private remark"]);
    scratch.write_json_lines("expanded", documents);
    scratch.build("expanded");
    assert!(scratch.found("shanty").is_empty());
    scratch.build("expanded --keyphrase-field tags");
    let hits = scratch.hits("shanty --hits 200");
    assert!(
        hits.iter()
            .all(|hit| hit["id"].as_str().unwrap().starts_with("3-"))
    );
    let learner = hits.iter().find(|hit| hit["id"] == "3-4").unwrap();
    assert_eq!(learner["generated"], json!(["Sea shanty"]));
    assert_eq!(scratch.found("private remark"), ["3-1"]);
    scratch.fails(
        &build_command("expanded --keyphrase-field topics"),
        "no document has keyphrases in `topics`",
    );
}
