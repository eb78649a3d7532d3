//! One2Seq: its three stages on tiny random backbones, and the built-in model.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, assert_has};
use crate::tiny;

pub const PREFIX_LM: &str = "backbone = 'bert'\nmodel = { window = 32, frozen_layers = 1 }";
const TF_BART: &str = "backbone = 'bart'\nmodel.window = 32";
const TF_RAND: &str =
    "backbone = 'bart'\nmodel.window = 32\nrandom = { layers = 1, width = 48, heads = 2 }";
pub const LABELLED: &str = "data = { train = 'train', valid = 'valid' }";

/// With both backbones and the data; `train` takes 12 steps an epoch.
pub fn prepared() -> Scratch {
    let scratch = Scratch::new();
    tiny::write_backbone(&scratch.path("bert"));
    tiny::write_bart(&scratch.path("bart"));
    for (name, count, seed) in [("train", 96, 1), ("valid", 24, 2), ("test", 24, 3)] {
        scratch.write_json_lines(name, tiny::documents(count, seed));
    }
    scratch
}

pub fn write_recipe(scratch: &Scratch, name: &str, keys: &[&str], epochs: usize) {
    let recipe = format!(
        "generator = 'one2seq'\n{}
         training = {{ epochs = {epochs}, shuffles = 1, batch_size = 8, micro_batch_size = 4, learning_rate = 0.005 }}
         validation = {{ every = 60, checkpoint_every = 70, keep_best = true }}",
        keys.join("\n")
    );
    scratch.write(&format!("{name}.toml"), recipe);
}

/// Of the model on `test`.
pub fn f1_at_o(scratch: &Scratch, options: &str) -> f64 {
    scratch.run(&format!(
        "expand test --generator one2seq --output found {options}"
    ));
    scratch.json("score --gold test found")["all"]["f1_at_o"]
        .as_f64()
        .unwrap()
}

#[test]
fn every_family_learns_a_tiny_set_and_serves_a_build_under_any_beam() {
    for family in [PREFIX_LM, TF_BART, TF_RAND] {
        let scratch = prepared();
        write_recipe(&scratch, "tiny", &[family, LABELLED], 25);
        assert_has(
            &scratch.run("train tiny.toml").stderr,
            "step 60: validation F1@O",
        );
        // The model carries what it needs of its backbone.
        for backbone in ["bert", "bart"] {
            fs::remove_dir_all(scratch.path(backbone)).unwrap();
        }
        for search in ["--beam 1", "--beam 4", "--beam 50 --precision fp16"] {
            let figure = f1_at_o(&scratch, &format!("--model tiny-model {search}"));
            assert!(figure > 0.85, "{family} {search}: {figure}");
        }
        scratch
            .run("build test --index index --preset paper --generator one2seq --model tiny-model");
        assert_eq!(scratch.found("backpropagation --hits 3").len(), 3);
    }
}

/// The fixture's documents as articles: the present phrase is linked, and another is a category.
fn articles() -> Vec<(String, String)> {
    let articles = tiny::documents(96, 4).into_iter().map(|document| {
        let [present, _, absent] =
            [0, 1, 2].map(|number| document["keyphrases"][number].as_str().unwrap());
        let text = document["text"]
            .as_str()
            .unwrap()
            .replace(present, &format!("[[{present}]]"));
        let filler = "we show new results of a good method. ".repeat(2);
        (
            "paper".to_owned(),
            format!("{text} {filler}<ref>x &amp; y</ref>\n[[Category:{absent}]]")
                .replace("method. ", "method "),
        )
    });
    articles.collect()
}

fn dump() -> String {
    let page = |title: &str, space: u8, extra: &str, text: &str| {
        let text = text.replace('&', "&amp;").replace('<', "&lt;");
        format!(
            "<page>\n<title>{title}</title><ns>{space}</ns>{extra}<revision><text bytes=\"1\">{text}</text></revision></page>\n"
        )
    };
    let pages = articles().into_iter().flat_map(|(title, text)| {
        [
            page(&title, 0, "", &text),
            page("Talk", 1, "", &text),
            page("Moved", 0, "<redirect title=\"x\" />", &text),
        ]
    });
    format!(
        "<?xml version=\"1.0\"?>\n<mediawiki xmlns=\"x\">\n{}</mediawiki>\n",
        pages.collect::<String>()
    )
}

#[test]
fn pre_training_reads_a_dump_as_it_does_jsonl_and_learns_links_and_categories() {
    let scratch = prepared();
    scratch.write("wiki.xml", dump());
    scratch.write_json_lines(
        "wiki.jsonl",
        articles()
            .into_iter()
            .map(|(title, text)| json!({"title": title, "wikitext": text})),
    );
    let write = |file: &str, epochs| {
        let data = format!("data.train = '{file}'");
        write_recipe(
            &scratch,
            "wiki",
            &[
                PREFIX_LM,
                "stage = 'pre-training'",
                "lessons.plain_share = 0.5",
                &data,
            ],
            epochs,
        );
    };
    for file in ["wiki.xml", "wiki.jsonl"] {
        write(file, 12);
        scratch.run(&format!("train wiki.toml --output from-{file}"));
    }
    assert_eq!(
        scratch.read("from-wiki.xml/model.json"),
        scratch.read("from-wiki.jsonl/model.json")
    );
    // Two of each document's three keyphrases were marked.
    assert!(f1_at_o(&scratch, "--model from-wiki.xml") > 0.5);

    // Two archives in one file, as in Wikimedia's multistream dumps, with an article in each.
    write("two-streams.xml.bz2", 1);
    scratch.write(
        "wiki.toml",
        scratch
            .read("wiki.toml")
            .replace("data.train", "data.skip = 1\ndata.train"),
    );
    scratch.run("train wiki.toml");
    let archive = fs::read(scratch.path("two-streams.xml.bz2")).unwrap();
    scratch.write("cut.bz2", &archive[..archive.len() - 40]);
    scratch.write("cut.xml", dump().replace("</mediawiki>", ""));
    scratch.write("page.xml", "<html></html>");
    scratch.write("plain.jsonl", "{\"text\": \"no markup\"}\n");
    for (file, cause) in [
        ("cut.bz2", "not a whole MediaWiki XML dump"),
        ("cut.xml", "breaks off"),
        ("page.xml", "page.xml:1: this is not a MediaWiki XML dump"),
        (
            "topics.tsv",
            "topics.tsv:1: expected one JSON object a line",
        ),
        ("plain.jsonl", "needs wikitext"),
    ] {
        write(file, 1);
        scratch.fails("train wiki.toml", cause);
    }
}

#[test]
fn transfer_labels_teach_a_new_model_what_the_teacher_knows_in_resumable_rounds() {
    let scratch = prepared();
    write_recipe(&scratch, "teacher", &[PREFIX_LM, LABELLED], 20);
    scratch.run("train teacher.toml");
    let misleading = tiny::documents(96, 5).into_iter().map(|mut document| {
        document["keyphrases"] = json!(["paper"]);
        document
    });
    scratch.write_json_lines("unlabelled", misleading);
    write_recipe(
        &scratch,
        "pupil",
        &[
            PREFIX_LM,
            "stage = 'adaptation'",
            "data.train = 'unlabelled'",
            "adaptation.rounds = 2",
        ],
        20,
    );
    scratch.fails("train pupil.toml", "--start or --teacher");
    let train = "train pupil.toml --teacher teacher-model";
    assert_has(
        &scratch.run(&format!("{train} --threads 1")).stderr,
        "round 2 of 2",
    );
    assert!(f1_at_o(&scratch, "--model pupil-model") > 0.8);

    assert_eq!(
        scratch.json(&format!(
            "{train} --output resumed --threads 3 --stop-after 17"
        ))["finished"],
        false
    );
    assert_has(
        &scratch.run(&format!("{train} --output resumed")).stderr,
        "resuming after step 17",
    );
    assert_eq!(
        scratch.read("resumed/model.json"),
        scratch.read("pupil-model/model.json")
    );
}

#[test]
fn a_model_or_recipe_that_cannot_work_is_refused_with_the_cause() {
    let scratch = prepared();
    for (keys, cause) in [
        (
            &["backbone = 'bert'", "random = {}", LABELLED][..],
            "needs an encoder-decoder",
        ),
        (
            &["backbone = 'bart'", "random.heads = 5", LABELLED],
            "do not divide",
        ),
        (
            &[
                "backbone = 'bart'",
                "model = { window = 32, frozen_layers = 1 }",
                LABELLED,
            ],
            "frozen_layers must be 0",
        ),
        (
            &[PREFIX_LM, "data.train = 'train'"],
            "documents to validate on",
        ),
        (
            &[
                PREFIX_LM,
                LABELLED,
                "adaptation = { transfer_labels = 0.0, random_spans = 0.0 }",
            ],
            "not all 0",
        ),
    ] {
        write_recipe(&scratch, "bad", keys, 1);
        scratch.fails("train bad.toml", cause);
    }
    write_recipe(&scratch, "tiny", &[PREFIX_LM, LABELLED], 1);
    scratch.run("train tiny.toml");
    for (options, cause) in [
        ("--model tiny-model", "add --generator one2seq"),
        (
            "--generator both --model tiny-model --model tiny-model",
            "names two one2seq models",
        ),
        ("--generator one2seq --beam 0", "the beam must be from 1"),
        ("--generator one2seq --gold-keywords", "is for mask-predict"),
    ] {
        scratch.fails(&format!("expand test {options}"), cause);
    }
    let expand = "expand test --generator one2seq --model tiny-model";
    for file in [
        "model.json",
        "weights.safetensors",
        "backbone/tokenizer.json",
    ] {
        let name = format!("tiny-model/{file}");
        let whole = fs::read(scratch.path(&name)).unwrap();
        scratch.write(&name, &whole[..whole.len() - 3]);
        scratch.fails(expand, &format!("{file} is damaged"));
        scratch.write(&name, whole);
    }
    let mut manifest: Value = serde_json::from_str(&scratch.read("tiny-model/model.json")).unwrap();
    manifest["head_pieces"][3] = json!(99_999);
    scratch.write("tiny-model/model.json", manifest.to_string());
    scratch.fails(expand, "a piece that the backbone lacks");
}

#[test]
fn an_experiment_trains_its_stages_once_and_checks_its_figures() {
    let scratch = prepared();
    write_recipe(&scratch, "stage", &[PREFIX_LM, LABELLED], 20);
    let experiment = "title = 'Tiny'\nbeam = 2\ntolerance = 15
        [[model]]\nname = 'idle'\nrecipe = 'stage.toml'\nset.training = { epochs = 1, learning_rate = 0.0 }
        [[model]]\nname = 'tuned'\nrecipe = 'stage.toml'\nstart = 'idle'
        [[table]]\nname = 'test'\ntest = 'test'\nrows = [{ model = 'idle' }, { model = 'tuned', expected = 100 }]";
    scratch.write("experiment.toml", experiment);
    let row = &scratch.json("reproduce experiment.toml")["tables"][0]["rows"][1];
    assert!(
        row["comparison"]["difference"].as_f64().unwrap() > 0.5
            && row["comparison"]["p"].as_f64().unwrap() < 0.01,
        "{row}"
    );
    assert!(
        !scratch
            .run("reproduce experiment.toml")
            .stderr
            .contains("wrote")
    );
    for (from, to, cause) in [
        ("expected = 100", "expected = 50", "`tuned` under test is"),
        ("start = 'idle'", "start = 'later'", "no earlier model"),
        ("epochs = 1", "epoch = 1", "unknown field `epoch`"),
        ("beam = 2", "beam = 'wide'", "experiment.toml:2"),
    ] {
        scratch.write("experiment.toml", experiment.replace(from, to));
        scratch.fails("reproduce experiment.toml", cause);
    }
}

#[test]
fn every_committed_recipe_and_keyphrase_experiment_is_valid() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    for family in ["one2seq", "tf-rand", "tf-bart"] {
        for stage in ["pre-training", "adaptation", "fine-tuning"] {
            let path = root.join(format!("models/recipes/{family}/{stage}.toml"));
            kpindex_training::recipe::Recipe::read(&path).unwrap();
        }
    }
    let files = fs::read_dir(root.join("experiments/one2seq"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let read = kpindex_retrieval_eval::reproduce::keyphrases::KeyphraseExperiment::read;
    assert_eq!(
        files
            .filter(|path| path.is_file() && read(path).unwrap().is_some())
            .count(),
        6
    );
}
