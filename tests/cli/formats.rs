//! Stored data keeps opening: `tests/formats/N` holds an index and models of each format version.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::one2seq::{LABELLED, PREFIX_LM, prepared, write_recipe};
use crate::support::Scratch;

const MODELS: [&str; 2] = ["mask-predict", "one2seq"];

fn formats() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// What the index and the models in a scratch folder say.
fn answers(scratch: &Scratch) -> Value {
    let phrases = MODELS.map(|model| {
        let mut command = scratch.command(&format!("expand --generator {model} --model {model}"));
        let output = command
            .args(["--text", "we study inverted index results"])
            .output()
            .unwrap();
        let document: Value = serde_json::from_slice(&output.stdout).unwrap();
        json!([
            document["present"][0]["phrase"],
            document["absent"][0]["phrase"]
        ])
    });
    let hits = scratch.hits("recommender systems differential noise --hits 3");
    json!({"phrases": phrases, "hits": hits, "documents": scratch.json("info --index index")["documents"]})
}

#[test]
fn the_index_and_the_models_of_every_format_open_whole() {
    let versions: Vec<_> = fs::read_dir(formats())
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!versions.is_empty());
    for version in versions {
        let scratch = Scratch::new();
        copy_folder(&version, &scratch.path(""));
        let expected: Value = serde_json::from_str(&scratch.read("answers.json")).unwrap();
        assert_eq!(answers(&scratch), expected, "{}", version.display());
        assert_eq!(scratch.json("delete --index index s01")["documents"], 19);
    }
}

#[test]
#[ignore = "adds the folder of a new format version"]
fn record_the_present_format() {
    let scratch = prepared();
    write_recipe(&scratch, "one2seq", &[PREFIX_LM, LABELLED], 20);
    let training =
        "training = { epochs = 20, shuffles = 1, batch_size = 8, learning_rate = 0.005 }";
    scratch.write(
        "mask-predict.toml",
        [PREFIX_LM, LABELLED, training].join("\n"),
    );
    for model in MODELS {
        scratch.run(&format!("train {model}.toml --output {model}"));
    }
    scratch.write("sample.jsonl", include_str!("../../sample/corpus.jsonl"));
    scratch.run("build sample.jsonl --index index --threads 1");
    let folder = formats().join(scratch.json("info --index index")["format_version"].to_string());
    assert!(!folder.exists(), "this format is recorded already");
    for name in MODELS.iter().chain(&["index"]) {
        copy_folder(&scratch.path(name), &folder.join(name));
    }
    fs::write(
        folder.join("answers.json"),
        format!("{:#}\n", answers(&scratch)),
    )
    .unwrap();
}
