//! Training, on a tiny random backbone.

use std::fs;

use serde_json::json;

use crate::support::{Scratch, assert_has};
use crate::tiny;

/// With a backbone, data, and `recipe.toml`, which takes 12 steps an epoch.
fn prepared(model: &str, training: &str) -> Scratch {
    let scratch = Scratch::new();
    tiny::write_backbone(&scratch.path("bert"));
    for (name, count, seed) in [("train", 96, 1), ("valid", 40, 2), ("test", 40, 3)] {
        scratch.write_json_lines(name, tiny::documents(count, seed));
    }
    let recipe = format!(
        "backbone = 'bert'
         data = {{ train = 'train', valid = 'valid' }}
         model = {{ window = 32, {model} }}
         training = {{ shuffles = 1, batch_size = 8, micro_batch_size = 2, learning_rate = 0.005, {training} }}
         validation = {{ every = 20, checkpoint_every = 7, keep_best = {} }}",
        training.contains("dropout = 0.1")
    );
    scratch.write("recipe.toml", recipe);
    scratch
}

#[test]
fn a_tiny_model_learns_a_tiny_set_under_every_decoding() {
    let scratch = prepared("frozen_layers = 0", "epochs = 40, dropout = 0.0");
    assert_has(
        &scratch.run("train recipe.toml").stderr,
        "step 20: validation F1@5",
    );
    // The model carries its own copy.
    fs::remove_dir_all(scratch.path("bert")).unwrap();
    // The other two decodings also list unlikely phrases, which F1@M counts against them.
    for (options, least_absent) in [
        ("", 0.5),
        ("--decoding paper --gold-keywords", 0.9),
        ("--decoding bank", 0.0),
    ] {
        scratch.run(&format!(
            "expand test --model recipe-model --output found {options}"
        ));
        let scores = scratch.json("score --gold test found");
        let figure = |kind: &str, cut: &str| scores[kind][cut].as_f64().unwrap();
        assert!(
            figure("present", "f1_at_m") > 0.9 && figure("absent", "f1_at_m") > least_absent,
            "{options}: {scores}"
        );
        // Two right of five is the most there can be: 4/7.
        assert!(figure("absent", "f1_at_5") > 0.5, "{options}: {scores}");
    }
}

#[test]
fn a_resumed_run_equals_an_unbroken_one_on_any_number_of_threads() {
    for model in [
        "frozen_layers = 0",
        "frozen_layers = 1, prompt.keyword_hints = true",
    ] {
        let scratch = prepared(model, "epochs = 3, dropout = 0.1, anchor_weight = 1.0");
        scratch.run("train recipe.toml --output unbroken --threads 1");
        for step in [5, 12, 25] {
            let paused = scratch.json(&format!(
                "train recipe.toml --output resumed --threads 3 --stop-after {step}"
            ));
            assert_eq!(paused["finished"], false);
        }
        assert!(!scratch.path("resumed").exists());
        assert_has(
            &scratch.run("train recipe.toml --output resumed").stderr,
            "resuming after step 25",
        );
        // It holds the checksums of the other files.
        assert_eq!(
            scratch.read("resumed/model.json"),
            scratch.read("unbroken/model.json")
        );
    }
}

#[test]
fn a_run_that_cannot_work_is_refused_with_the_cause() {
    let scratch = prepared("frozen_layers = 1", "epochs = 1");
    scratch.write("notes/plan.txt", "mine");
    scratch.fails("train recipe.toml --output notes", "notes holds plan.txt");
    scratch.run("train recipe.toml --stop-after 2");
    let recipe = scratch.read("recipe.toml");
    for (from, to, cause) in [
        ("epochs = 1", "epochs = 2", "a checkpoint of another recipe"),
        ("epochs", "epoch", "unknown field `epoch`"),
        (
            "batch_size = 8",
            "batch_size = 0",
            "batch_size must be above 0",
        ),
        (
            "window = 32",
            "window = 999",
            "window must be from 8 to 128",
        ),
        (
            "frozen_layers = 1",
            "frozen_layers = 2",
            "frozen_layers must be below 2",
        ),
        ("'bert'", "'missing'", "neither a folder nor a hub name"),
        ("'train'", "'corpus.jsonl'", "has `keyphrases`"),
    ] {
        scratch.write("recipe.toml", recipe.replacen(from, to, 1));
        scratch.write_json_lines("corpus.jsonl", [json!({"id": 1, "text": "no labels"})]);
        scratch.fails("train recipe.toml", cause);
    }
}

#[test]
fn a_damaged_model_is_named_and_leaves_the_index_as_it_was() {
    let scratch = prepared("frozen_layers = 1", "epochs = 1");
    scratch.run("train recipe.toml");
    let build = "build test --index index --model recipe-model";
    scratch.run(build);
    let before = scratch.hits("disk cache");
    assert!(!before.is_empty());
    for file in [
        "model.json",
        "weights.safetensors",
        "bank.pb",
        "backbone/model.safetensors",
    ] {
        let name = format!("recipe-model/{file}");
        let whole = fs::read(scratch.path(&name)).unwrap();
        scratch.write(&name, &whole[..whole.len() - 3]);
        scratch.fails(build, file);
        fs::remove_file(scratch.path(&name)).unwrap();
        scratch.fails(build, file);
        scratch.write(&name, whole);
    }
    let manifest = scratch.read("recipe-model/model.json");
    scratch.write(
        "recipe-model/model.json",
        manifest.replace("\"format_version\":1", "\"format_version\":2"),
    );
    scratch.fails(build, "its format version is 2");
    assert_eq!(scratch.hits("disk cache"), before);
}
