//! Our graph of the default backbone against the ONNX file published for it.

use std::path::Path;

use anyhow::Result;
use kpindex_models::backbone::{Backbone, Checksums, DEFAULT};
use kpindex_models::download::Source;
use kpindex_models::network::batch::DocumentBatch;
use kpindex_models::network::inference::{Inference, Precision};
use kpindex_models::runtime::{Device, Input, Session};
use kpindex_models::weights::{dot, normalised};

const PUBLISHED: &str = "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9";
const PUBLISHED_SHA256: &str = "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e";

fn default_backbone() -> Result<Backbone> {
    Backbone::load(&Source::resolve(DEFAULT, Path::new(""))?, &Checksums::new())
}

#[test]
fn states_equal_those_of_the_published_onnx_file() -> Result<()> {
    let backbone = default_backbone()?;
    let text =
        "We skip blocks of postings whose best score cannot reach the top ten, naïvely or not.";
    let pieces = backbone
        .tokenizer
        .passage("Dynamic pruning", text, 128)?
        .pieces;

    let published = Source::resolve(PUBLISHED, Path::new(""))?
        .read("onnx/model.onnx", Some(PUBLISHED_SHA256))?;
    let ids: Vec<i64> = pieces.iter().map(|&piece| piece.into()).collect();
    let (ones, zeros) = (vec![1; ids.len()], vec![0; ids.len()]);
    let inputs = [
        ("input_ids", &ids),
        ("attention_mask", &ones),
        ("token_type_ids", &zeros),
    ];
    let outputs = Session::new(&published, Device::Cpu)?.run(
        inputs
            .map(|(name, ids)| (name, Input::Sequence(ids)))
            .into(),
    )?;
    let expected = outputs.floats("last_hidden_state")?;

    for (precision, least_cosine) in [
        (Precision::Fp32, 0.99999),
        (Precision::Fp16, 0.999),
        (Precision::Int8, 0.98),
    ] {
        let mut ops = Inference::new(&backbone.architecture, &backbone.weights, precision);
        let (states, _) = ops.encode_documents().pop().unwrap();
        ops.output("states", &states);
        let batch = DocumentBatch::new(&[&pieces], &backbone.weights, precision);
        let outputs = Session::new(&ops.graph.into_bytes(), Device::Cpu)?.run(batch.inputs())?;
        let found = &outputs.floats("states")?[..expected.len()];
        let cosine = dot(&normalised(expected), &normalised(found));
        assert!(cosine > least_cosine, "{precision:?}: {cosine}");
        if precision == Precision::Fp32 {
            assert!(
                expected
                    .iter()
                    .zip(found)
                    .all(|(a, b)| (a - b).abs() < 1e-4)
            );
        }
    }
    Ok(())
}

#[test]
fn a_passage_holds_whole_words_within_its_window() -> Result<()> {
    let tokenizer = default_backbone()?.tokenizer;
    let long_word = "x".repeat(5000);
    let texts = [
        "",
        " ",
        "[SEP] [MASK]",
        "İstanbul ǅ ﬁne cafe\u{301} 中文 🙂 \u{301}",
        &long_word,
        &"hyperparameterisation ".repeat(300),
    ];
    for (text, window) in texts
        .iter()
        .flat_map(|text| (8..20).map(move |window| (text, window)))
    {
        let passage = tokenizer.passage("", text, window)?;
        assert!(passage.pieces.len() <= window);
        assert_eq!(
            passage
                .pieces
                .iter()
                .filter(|&piece| Some(piece) == passage.pieces.last())
                .count(),
            1
        );
        for word in &passage.words {
            assert!(word.pieces.start > 0 && word.pieces.end < passage.pieces.len());
            let spelling = &passage.text[word.bytes.clone()];
            assert!(
                !word.is_content || text.split([' ', '[', ']']).any(|whole| whole == spelling),
                "{spelling}"
            );
        }
    }
    Ok(())
}
