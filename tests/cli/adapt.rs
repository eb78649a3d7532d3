//! Adapting a model to a domain.

use std::time::Instant;

use serde_json::{Value, json};

use crate::one2seq::{LABELLED, PREFIX_LM, f1_at_o, prepared, write_recipe};
use crate::support::{Scratch, assert_has};
use crate::tiny;

/// With `corpus`, which has no keyphrases, and `base-model`, which has learnt for so many epochs.
fn with_base(epochs: usize) -> Scratch {
    let scratch = prepared();
    write_recipe(&scratch, "base", &[PREFIX_LM, LABELLED], epochs);
    scratch.run("train base.toml");
    let unlabelled = tiny::documents(200, 6).into_iter().map(|mut document| {
        document.as_object_mut().unwrap().remove("keyphrases");
        document
    });
    scratch.write_json_lines("corpus", unlabelled);
    scratch
}

/// Documents whose one keyphrase is the present one, which no base has learnt to give alone.
fn relabelled(count: usize, seed: u64) -> impl Iterator<Item = Value> {
    tiny::documents(count, seed)
        .into_iter()
        .map(|mut document| {
            document["keyphrases"] = json!([document["keyphrases"][0]]);
            document
        })
}

#[test]
fn labels_that_help_give_a_better_model_and_leave_no_checkpoints() {
    let scratch = with_base(1);
    scratch.write(
        "idle.toml",
        scratch.read("base.toml").replace("0.005", "0.0"),
    );
    scratch.run("train idle.toml --output base-model --checkpoints idle");
    scratch.write_json_lines("labels", tiny::documents(1500, 7));
    let verdict = scratch
        .json("adapt corpus --model base-model --labels labels --output adapted --mix rs,np");
    assert_eq!(
        (&verdict["measure"], &verdict["is_kept"]),
        (&json!("F1@O"), &json!(true)),
        "{verdict}"
    );
    assert!(f1_at_o(&scratch, "--model adapted") > f1_at_o(&scratch, "--model base-model"));
    assert!(!scratch.path("adapted-checkpoints").exists());
}

#[test]
fn a_model_that_is_no_better_is_not_kept_unless_forced() {
    let scratch = with_base(20);
    // Checked by the corpus's own keyphrases, which the base knows already, and by its titles.
    for (corpus, measure) in [
        ("train", "F1@O on 19"),
        ("corpus", "MRR of withheld titles on"),
    ] {
        let adapt =
            format!("adapt {corpus} --model base-model --output adapted --rounds 2 --documents 40");
        let printed = scratch.run(&adapt).stderr;
        for part in [
            measure,
            "to 40 documents",
            "round 2 of 2",
            "the output is a copy of the model base-model",
        ] {
            assert_has(&printed, part);
        }
        assert_eq!(
            scratch.read("adapted/model.json"),
            scratch.read("base-model/model.json")
        );
        assert!(f1_at_o(&scratch, "--model adapted") > 0.85);
        assert_eq!(scratch.json(&format!("{adapt} --force"))["is_kept"], true);
        assert_ne!(
            scratch.read("adapted/model.json"),
            scratch.read("base-model/model.json")
        );
    }
}

#[test]
fn the_time_budget_bounds_a_run_that_would_take_far_longer() {
    let scratch = with_base(20);
    scratch.write_json_lines("many", tiny::documents(30_000, 8));
    let started = Instant::now();
    let verdict =
        scratch.json("adapt many --model base-model --output adapted --minutes 0.02 --rounds 3");
    assert!(
        verdict["documents"].as_u64().unwrap() < 10_000 && started.elapsed().as_secs() < 30,
        "{verdict}"
    );
}

#[test]
fn mask_predict_goes_through_the_same_stages() {
    let scratch = with_base(1);
    let recipe = scratch
        .read("base.toml")
        .replace("'one2seq'", "'mask-predict'")
        .replace("epochs = 1", "epochs = 10");
    scratch.write("masks.toml", recipe);
    scratch.run("train masks.toml");
    scratch.write_json_lines("labels", relabelled(60, 9));
    scratch.write_json_lines("test", relabelled(24, 10));
    let verdict =
        scratch.json("adapt corpus --model masks-model --labels labels --output adapted --force");
    assert_eq!(verdict["labels"], 39);
    for (model, has_old_label) in [("masks-model", true), ("adapted", false)] {
        scratch.run(&format!("expand test --model {model} --output found"));
        assert_eq!(
            scratch.read("found").contains("backpropagation"),
            has_old_label
        );
    }
    assert!(
        scratch.json("score --gold test found")["all"]["f1_at_o"]
            .as_f64()
            .unwrap()
            > 0.7
    );
}

#[test]
fn what_cannot_be_adapted_is_refused_with_the_cause() {
    let scratch = with_base(1);
    scratch.write_json_lines("few", tiny::documents(5, 1));
    scratch.write_json_lines(
        "titles",
        (0..40).map(|id| json!({"id": id, "title": format!("paper {id}")})),
    );
    scratch.write("notes/plan.txt", "mine");
    for (arguments, cause) in [
        ("few --output adapted", "the corpus has 5"),
        ("corpus --output adapted --labels few", "there are 5"),
        (
            "corpus --output adapted --labels corpus",
            "has `keyphrases`",
        ),
        ("titles --output adapted", "could not be checked"),
        ("corpus --output notes", "notes holds plan.txt"),
        ("corpus --output adapted --mix xx", "such as tl=2"),
        ("corpus --output adapted --mix tl=0", "not all 0"),
        ("corpus --output adapted --minutes 0", "a time above 0"),
    ] {
        scratch.fails(&format!("adapt {arguments} --model base-model"), cause);
    }
    scratch.fails(
        "adapt corpus --output adapted --generator both",
        "one model is adapted at a time",
    );
    assert!(!scratch.path("adapted").exists());
}
