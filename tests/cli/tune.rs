//! Choosing an index's ranking.

use serde_json::json;

use crate::support::{Scratch, assert_close};

/// For each topic, a document whose title has the query, and one that has it only in a
/// generated phrase. `wants_generated` says which of the two is relevant.
fn collection(wants_generated: &[bool]) -> Scratch {
    let scratch = Scratch::new();
    let (mut documents, mut topics, mut qrels) = (Vec::new(), String::new(), String::new());
    for (topic, &generated) in wants_generated.iter().enumerate() {
        let absent = json!([{"phrase": format!("w{topic}"), "score": 0.9}]);
        documents.push(json!({"id": format!("own{topic}"), "title": format!("w{topic}")}));
        documents
            .push(json!({"id": format!("generated{topic}"), "title": "other", "absent": absent}));
        topics += &format!("{topic}\tw{topic}\n");
        qrels += &format!(
            "{topic} 0 {}{topic} 1\n",
            if generated { "generated" } else { "own" }
        );
    }
    scratch.write_json_lines("documents.jsonl", documents);
    scratch.write("topics", topics);
    scratch.write("qrels", qrels);
    scratch.build("documents.jsonl");
    scratch
}

const TUNE: &str = "tune --index index --topics topics --qrels qrels --metric recip_rank";

#[test]
fn the_best_ranking_is_stored_unless_it_is_a_dry_run() {
    let scratch = collection(&[true; 6]);
    let tuned = scratch.json(&format!("{TUNE} --dry-run"));
    assert_close(&tuned["before"]["score"], 0.5);
    assert_close(&tuned["cross_validated"]["score"], 1.0);
    assert_eq!(scratch.found("w0"), ["own0", "generated0"]);
    scratch.run(TUNE);
    assert_eq!(scratch.found("w0"), ["generated0", "own0"]);
    assert_eq!(scratch.json(TUNE)["before"], tuned["best"]);
}

#[test]
fn held_out_topics_do_not_choose_their_own_ranking() {
    // Each half wants what hurts the other.
    let scratch = collection(&[true, true, true, false, false, false]);
    let tuned = scratch.json(&format!("{TUNE} --folds 2"));
    assert_close(&tuned["best"]["score"], 0.75);
    assert_close(&tuned["cross_validated"]["score"], 0.5);
    assert_eq!(tuned["best"]["ranking"], tuned["before"]["ranking"]);
}

#[test]
fn too_few_judged_topics_are_refused() {
    let scratch = collection(&[true; 3]);
    scratch.fails(TUNE, "5 folds and 3 topics");
    scratch.write("qrels", "q0 0 own0 1\n");
    scratch.fails(TUNE, "share no topic");
}
