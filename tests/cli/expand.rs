//! The built-in models, through `expand`, `build` and `score`.

use std::collections::HashSet;
use std::path::Path;
use std::process::Stdio;

use kpindex_models::words::{StemmedText, stems};
use serde_json::{Value, json};

use crate::support::{Scratch, assert_close, assert_has};

fn with_sample() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("sample.jsonl", include_str!("../../sample/corpus.jsonl"));
    scratch
}

fn records(lines: &str) -> Vec<Value> {
    lines
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn phrases<'a>(record: &'a Value, kind: &str) -> Vec<&'a str> {
    record[kind]
        .as_array()
        .unwrap()
        .iter()
        .map(|scored| scored["phrase"].as_str().unwrap())
        .collect()
}

#[test]
fn the_sample_is_found_by_words_that_it_lacks() {
    let scratch = with_sample();
    assert_has(
        &scratch.run("build sample.jsonl --index index").stderr,
        "device: ",
    );
    for (query, id) in [
        ("recommender systems", "s03"),
        ("sentiment", "s04"),
        ("crowdsourcing", "s18"),
    ] {
        assert_eq!(scratch.found(query)[0], id, "{query}");
        assert!(scratch.found(&format!("{query} --no-expansion")).is_empty());
    }
}

#[test]
fn phrases_are_distinct_whole_words_of_the_right_kind_and_best_first() {
    let scratch = with_sample();
    // Filled one by one, the built-in model's masks mostly stay empty.
    for (options, least_with_absent) in [
        ("--decoding ranked", 6),
        ("--decoding bank", 6),
        ("--decoding paper --keywords 6 --read 1", 2),
        ("--generator one2seq", 6),
        ("--generator both", 6),
    ] {
        let expanded = records(
            &scratch
                .run(&format!("expand sample.jsonl {options}"))
                .stdout,
        );
        assert!(
            expanded
                .iter()
                .filter(|record| !phrases(record, "absent").is_empty())
                .count()
                >= least_with_absent
        );
        for record in &expanded {
            let document = StemmedText::new(
                record["title"].as_str().unwrap(),
                record["text"].as_str().unwrap(),
            );
            let mut seen = HashSet::new();
            for kind in ["present", "absent"] {
                for phrase in phrases(record, kind) {
                    assert_eq!(
                        document.contains(&stems(phrase)),
                        kind == "present",
                        "{phrase}"
                    );
                    assert!(
                        seen.insert(stems(phrase)) && !phrase.contains(['#', '[']),
                        "{phrase}"
                    );
                }
                let scores = record[kind]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|scored| scored["score"].as_f64().unwrap());
                assert!(
                    [1.0]
                        .into_iter()
                        .chain(scores)
                        .chain([0.0])
                        .is_sorted_by(|a, b| a >= b)
                );
            }
        }
    }
}

#[test]
fn a_result_depends_on_neither_batch_mates_nor_threads_nor_order() {
    let scratch = with_sample();
    // Long enough to fill the window, so that they share batches.
    let documents: Vec<Value> = (records(&scratch.read("sample.jsonl")).into_iter())
        .map(|record| json!({"id": record["id"], "text": format!("{} ", record["text"].as_str().unwrap()).repeat(6)}))
        .collect();
    scratch.write_json_lines("forwards", documents.clone());
    scratch.write_json_lines("backwards", documents.iter().rev().cloned());
    scratch.write_json_lines("alone", [documents[5].clone()]);
    for generator in ["mask-predict", "one2seq"] {
        let expand = |arguments: &str| {
            records(
                &scratch
                    .run(&format!(
                        "expand {arguments} --device cpu --generator {generator}"
                    ))
                    .stdout,
            )
        };
        let (forwards, mut backwards) = (
            expand("forwards --threads 1"),
            expand("backwards --threads 3"),
        );
        backwards.reverse();
        assert_eq!(forwards, backwards);
        assert_eq!(expand("alone"), forwards[5..6]);
    }
}

#[test]
fn both_generators_together_give_the_phrases_of_each() {
    let scratch = with_sample();
    let [masks, sequence, both] = ["mask-predict", "one2seq", "both"].map(|generator| {
        records(
            &scratch
                .run(&format!("expand sample.jsonl --generator {generator}"))
                .stdout,
        )
    });
    let absent = |record: &Value| {
        phrases(record, "absent")
            .into_iter()
            .map(stems)
            .collect::<HashSet<_>>()
    };
    assert_ne!(masks, both);
    for ((masks, sequence), both) in masks.iter().zip(&sequence).zip(&both) {
        assert_eq!(absent(both), &absent(masks) | &absent(sequence));
        assert!(sequence["kpindex_vector"].is_string());
        assert_eq!(both["kpindex_vector"], masks["kpindex_vector"]);
    }
}

#[test]
fn a_long_document_is_read_beyond_its_start_and_an_abstract_is_not() {
    let scratch = Scratch::new();
    let start =
        "We store, for each block of postings, the highest score, so as to answer top-k queries. "
            .repeat(19);
    let rest =
        "Speech recognition needs acoustic models, and our speech recognition system learns them. ";
    let texts = [
        start.clone(),
        start.clone() + &rest.repeat(6),
        start + &rest.repeat(40),
        rest.to_owned(),
    ];
    scratch.write_json_lines("long", texts.map(|text| json!({"id": 1, "text": text})));
    // Mask-predict's wider windows cover all of the long one.
    for (generator, cut) in [("mask-predict", 2), ("one2seq", 3)] {
        let printed = scratch.run(&format!("expand long --generator {generator}"));
        assert_has(&printed.stderr, &format!("text of {cut} documents was cut"));
        let [start, short, long, _] = &records(&printed.stdout)[..] else {
            panic!("expected four documents");
        };
        let has_speech = |record| {
            phrases(record, "present")
                .iter()
                .any(|phrase| stems(phrase) == "speech recognit")
        };
        assert!(has_speech(long), "{long}");
        assert_eq!(short["kpindex_vector"], start["kpindex_vector"]);
        assert_ne!(long["kpindex_vector"], start["kpindex_vector"]);
    }
}

#[test]
fn a_phrase_far_into_an_abstract_is_found_and_the_share_read_can_be_changed() {
    let scratch = Scratch::new();
    let text = "In this paper we show that the results of our approach are good. ".repeat(12)
        + "It uses speech recognition, since speech recognition is fast.";
    scratch.write_json_lines("late", [json!({"id": 1, "text": text})]);
    let [skimmed, whole] =
        ["", "--read 1"].map(|options| scratch.json(&format!("expand late {options}"))[0].take());
    assert!(
        phrases(&skimmed, "present").contains(&"speech recognition"),
        "{skimmed}"
    );
    assert_ne!(skimmed["kpindex_vector"], whole["kpindex_vector"]);
    for share in ["0", "1.5", "NaN"] {
        scratch.fails(
            &format!("expand late --read {share}"),
            "above 0 and at most 1",
        );
    }
}

#[test]
fn another_language_gets_neither_phrases_nor_a_vector_but_technical_english_does() {
    let scratch = Scratch::new();
    let texts = [
        (
            "Die Untersuchung zeigt, dass sich Suchmaschinen durch zusätzliche Schlagwörter deutlich verbessern lassen.",
            false,
        ),
        (
            "Nous présentons une méthode qui améliore la recherche documentaire grâce à des mots-clés engendrés.",
            false,
        ),
        (
            "Мы предлагаем новый метод, который улучшает поиск документов с помощью ключевых слов.",
            false,
        ),
        ("我们提出了一种利用关键词改进文档检索的新方法。", false),
        (
            "Phosphorylation of histone deacetylases attenuates hippocampal neurogenesis",
            true,
        ),
        ("Bayesian nonparametric latent variable models", true),
    ];
    scratch.write_json_lines(
        "mixed",
        texts.map(|(text, _)| json!({"id": 1, "text": text})),
    );
    for generator in ["mask-predict", "one2seq"] {
        let expanded = records(
            &scratch
                .run(&format!("expand mixed --generator {generator}"))
                .stdout,
        );
        for (record, (_, is_english)) in expanded.iter().zip(texts) {
            let count = phrases(record, "present").len() + phrases(record, "absent").len();
            assert_eq!(
                (count > 0, record["kpindex_vector"].is_string()),
                (is_english, is_english),
                "{record}"
            );
        }
    }
}

#[test]
fn input_that_is_expanded_already_needs_no_runtime_but_the_options_are_still_checked() {
    let scratch = with_sample();
    scratch.run("expand sample.jsonl --output ready.jsonl");
    let build = "build ready.jsonl --index index --generator both";
    let mut command = scratch.command(build);
    let output = command
        .env("ORT_DYLIB_PATH", "missing.so")
        .env("KPINDEX_CACHE", "cache")
        .output()
        .unwrap();
    assert!(
        output.status.success() && !scratch.path("cache").exists(),
        "{output:?}"
    );
    assert_eq!(scratch.found("crowdsourcing")[0], "s18");
    scratch.fails(
        &format!("{build} --model missing"),
        "neither a folder nor a hub name",
    );
    scratch.fails(&format!("{build} --model index"), "model.json");
    if !Path::new("/dev/nvidiactl").exists() {
        for device in ["cuda", "cuda:0,cuda:1"] {
            scratch.fails(&format!("{build} --device {device}"), "cannot use CUDA");
        }
    }
}

#[test]
fn every_precision_gives_nearly_the_same_phrases() {
    let scratch = with_sample();
    let expand = |precision| {
        records(
            &scratch
                .run(&format!(
                    "expand sample.jsonl --device cpu --precision {precision}"
                ))
                .stdout,
        )
    };
    let reference = expand("fp32");
    for (precision, least_share) in [("fp16", 0.95), ("int8", 0.85)] {
        let (mut kept, mut all) = (0.0, 0.0);
        for (exact, found) in reference.iter().zip(expand(precision)) {
            for (kind, phrase) in ["present", "absent"].into_iter().flat_map(|kind| {
                phrases(exact, kind)
                    .into_iter()
                    .take(3)
                    .map(move |phrase| (kind, phrase))
            }) {
                kept += f64::from(phrases(&found, kind).contains(&phrase));
                all += 1.0;
            }
        }
        assert!(kept / all > least_share, "{precision}: {kept} of {all}");
    }
}

#[test]
fn foreign_and_empty_documents_get_no_absent_phrases_and_keep_their_fields() {
    let scratch = with_sample();
    let bread = records(&scratch.read("sample.jsonl")).pop().unwrap();
    let others = [
        "",
        "…",
        "the of",
        "Der Zug nach Hamburg fährt heute leider zwanzig Minuten später ab.",
    ];
    scratch.write_json_lines(
        "odd",
        others
            .map(|text| json!({"id": "007", "contents": text, "year": 1999}))
            .into_iter()
            .chain([bread]),
    );
    let expanded = scratch.json("expand odd");
    assert_eq!(expanded.as_array().unwrap().len(), 5);
    for record in expanded.as_array().unwrap() {
        assert_eq!(phrases(record, "absent"), [""; 0], "{record}");
    }
    assert_eq!(
        (&expanded[0]["id"], &expanded[0]["year"]),
        (&json!("007"), &json!(1999))
    );
    assert_eq!(
        phrases(&scratch.json("expand --text hashing"), "present"),
        ["hashing"]
    );
}

#[test]
fn building_from_saved_expansions_gives_the_same_results() {
    let scratch = with_sample();
    scratch.run("build sample.jsonl --index index --save-expansions saved.jsonl");
    let direct = scratch.hits("learning users query --hits 20");
    assert_eq!(
        scratch.run("expand sample.jsonl").stdout,
        scratch.read("saved.jsonl")
    );
    scratch.build("saved.jsonl");
    assert_eq!(scratch.hits("learning users query --hits 20"), direct);
}

#[test]
fn a_failure_names_its_cause_and_leaves_the_index_as_it_was() {
    let scratch = with_sample();
    scratch.build("sample.jsonl");
    let before = scratch.hits("query");
    scratch.write("broken.jsonl", scratch.read("sample.jsonl") + "{\"id\": \n");
    scratch.fails("build broken.jsonl --index index", "broken.jsonl:21");
    scratch.fails("expand broken.jsonl --output out.jsonl", "broken.jsonl:21");
    assert!(!scratch.path("out.jsonl").exists());
    scratch.fails(
        "build sample.jsonl --index index --stemmer german",
        "English only",
    );
    if !Path::new("/dev/nvidiactl").exists() {
        scratch.fails(
            "build sample.jsonl --index index --device cuda",
            "cannot use CUDA: no NVIDIA driver",
        );
    }
    for (variable, value, cause) in [
        (
            "ORT_DYLIB_PATH",
            "missing.so",
            "ORT_DYLIB_PATH names missing.so",
        ),
        (
            "ORT_DYLIB_PATH",
            "sample.jsonl",
            "cannot load ONNX Runtime from",
        ),
        ("PATH", "", "cannot fetch ONNX Runtime"),
    ] {
        let mut command = scratch.command("build sample.jsonl --index index --device cpu");
        let output = command
            .env_remove("ORT_DYLIB_PATH")
            .env("KPINDEX_CACHE", "cache")
            .env(variable, value)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_has(&String::from_utf8_lossy(&output.stderr), cause);
    }
    assert_eq!(scratch.hits("query"), before);
}

#[test]
fn a_closed_pipe_stops_the_workers_quietly() {
    let scratch = with_sample();
    scratch.write("many.jsonl", scratch.read("sample.jsonl").repeat(500));
    let mut child = scratch
        .command("expand many.jsonl")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && !stderr.contains("error"),
        "{stderr}"
    );
}

#[test]
fn scores_follow_the_papers_rules() {
    let scratch = Scratch::new();
    scratch.write_json_lines("gold", [
        json!({"id": 1, "title": "Neural networks", "text": "for ranking", "keyphrases": ["neural network", "ranking", "search"]}),
        json!({"id": 2, "text": "graphs", "keyphrases": ["graph"]}),
    ]);
    let scored = |phrases: &[&str]| {
        phrases
            .iter()
            .map(|phrase| json!({"phrase": phrase, "score": 0.5}))
            .collect::<Vec<_>>()
    };
    let first = json!({"id": 1, "present": scored(&["Neural Networks", "neural network"]), "absent": scored(&["a", "b", "c", "d", "e", "searching"])});
    scratch.write_json_lines("predicted", [first]);
    let scores = scratch.json("score --gold gold predicted");
    // The repeat counts once, and the second document, without predictions, as 0.
    assert_close(&scores["present"]["f1_at_5"], 2.0 / 7.0 / 2.0);
    assert_close(&scores["present"]["f1_at_m"], 2.0 / 3.0 / 2.0);
    assert_eq!(scores["absent"]["documents"], 1);
    assert_close(&scores["absent"]["f1_at_5"], 0.0);
    assert_close(&scores["absent"]["f1_at_m"], 2.0 / 7.0);
    // Of the first three of both kinds, one is right; the last prediction is too.
    assert_close(&scores["all"]["f1_at_o"], 1.0 / 3.0 / 2.0);
    assert_close(&scores["all"]["recall_at_k"], 2.0 / 3.0 / 2.0);
    assert_close(&scores["present"]["f1_at_o"], 2.0 / 3.0 / 2.0);
    assert_close(
        &scratch.json("score --gold gold predicted --recall 6")["all"]["recall_at_k"],
        1.0 / 3.0 / 2.0,
    );
    // The kinds are ranked together by their scores.
    let surer = json!({"id": 2, "present": scored(&["graph"]), "absent": [{"phrase": "tree", "score": 0.6}]});
    scratch.write_json_lines("surer", [surer]);
    assert_close(
        &scratch.json("score --gold gold surer")["all"]["f1_at_o"],
        0.0,
    );
    scratch.write_json_lines(
        "more",
        [json!({"id": 1, "text": "", "keyphrases": ["Graphs", "graph", "tree"]})],
    );
    let overlap = scratch.json("score --overlap gold more");
    assert_eq!(
        (&overlap[0]["shares"], &overlap[1]["shares"]),
        (&json!([1.0, 0.5]), &json!([0.25, 1.0]))
    );
    scratch.fails("score --gold gold gold", "gold:1");
    scratch.write_json_lines("others", [json!({"id": 3, "absent": []})]);
    scratch.fails("score --gold gold others", "no id in common");
}
