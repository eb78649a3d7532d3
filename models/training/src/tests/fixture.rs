//! A tiny random BERT and BART, and documents whose keyphrases follow a rule that they can learn.

use std::fs;
use std::path::Path;

use kpindex_models::backbone::Architecture;
use kpindex_models::weights::{self, Tensor};
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

/// A topic's present keyphrase, its absent one with a keyword, and its absent one without.
const TOPICS: [[&str; 3]; 4] = [
    ["inverted index", "index compression", "retrieval"],
    ["neural network", "deep network", "backpropagation"],
    ["graph colouring", "planar graph theory", "combinatorics"],
    ["disk cache", "cache eviction", "storage"],
];
const FILLER: [&str; 8] = [
    "we", "study", "show", "new", "results", "method", "paper", "good",
];

fn vocabulary() -> serde_json::Map<String, Value> {
    let fixed = "[PAD] [UNK] [CLS] [SEP] [MASK] . ; phrase of is other phrases are back ##propagation colour ##ing";
    let words = TOPICS
        .iter()
        .flatten()
        .flat_map(|phrase| phrase.split(' '))
        .chain(FILLER);
    let mut vocabulary = serde_json::Map::new();
    for piece in fixed
        .split(' ')
        .chain(words.filter(|word| !["backpropagation", "colouring"].contains(word)))
    {
        let id = vocabulary.len();
        vocabulary.entry(piece).or_insert(id.into());
    }
    vocabulary
}

/// Writes the three files of a BERT checkpoint.
pub fn write_backbone(folder: &Path) {
    let config = json!({
        "model_type": "bert", "hidden_act": "gelu", "hidden_size": 32, "intermediate_size": 64,
        "num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 128,
        "layer_norm_eps": 1e-12, "type_vocab_size": 2, "vocab_size": vocabulary().len(),
    });
    let architecture: Architecture = serde_json::from_value(config.clone()).unwrap();
    // Named as in Google's own checkpoints.
    let shapes = architecture.shapes().into_iter().map(|(name, shape)| {
        let name = format!("bert.{name}").replace("Norm.weight", "Norm.gamma");
        (name.replace("Norm.bias", "Norm.beta"), shape)
    });
    write_checkpoint(folder, &config, shapes.collect());
}

/// The same for BART, under the names that Transformers gives its tensors.
pub fn write_bart(folder: &Path) {
    let pieces = vocabulary().len();
    let config = json!({
        "model_type": "bart", "activation_function": "gelu", "d_model": 32, "vocab_size": pieces,
        "encoder_layers": 1, "encoder_ffn_dim": 64, "encoder_attention_heads": 4,
        "decoder_layers": 2, "decoder_ffn_dim": 48, "decoder_attention_heads": 4,
        "max_position_embeddings": 64,
    });
    let mut shapes = vec![
        ("model.shared.weight".to_owned(), vec![pieces, 32]),
        ("final_logits_bias".to_owned(), vec![1, pieces]),
    ];
    for (half, layers, inner, attentions) in [
        ("encoder", 1, 64, &["self_attn"][..]),
        ("decoder", 2, 48, &["self_attn", "encoder_attn"]),
    ] {
        shapes.push((format!("model.{half}.embed_positions.weight"), vec![66, 32]));
        let mut add = |name: String, shape: &[usize]| {
            shapes.push((format!("model.{half}.{name}.weight"), shape.to_vec()));
            shapes.push((format!("model.{half}.{name}.bias"), vec![shape[0]]));
        };
        add("layernorm_embedding".into(), &[32]);
        for layer in 0..layers {
            for attention in attentions {
                for part in ["q", "k", "v", "out"] {
                    add(format!("layers.{layer}.{attention}.{part}_proj"), &[32, 32]);
                }
                add(format!("layers.{layer}.{attention}_layer_norm"), &[32]);
            }
            add(format!("layers.{layer}.fc1"), &[inner, 32]);
            add(format!("layers.{layer}.fc2"), &[32, inner]);
            add(format!("layers.{layer}.final_layer_norm"), &[32]);
        }
    }
    write_checkpoint(folder, &config, shapes);
}

fn write_checkpoint(folder: &Path, config: &Value, shapes: Vec<(String, Vec<usize>)>) {
    let tokenizer = json!({
        "normalizer": {"type": "Lowercase"},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
        "model": {
            "type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100, "vocab": vocabulary(),
        },
    });

    let mut rng = ChaCha8Rng::seed_from_u64(7);
    let tensors: Vec<(String, Tensor)> = (shapes.into_iter())
        .map(|(name, shape)| {
            let centre = f32::from(
                name.ends_with("gamma") || (name.contains("norm") && name.ends_with("weight")),
            );
            let reach = if name.contains("word_embeddings") || name.contains("shared") {
                0.4
            } else {
                0.15
            };
            let mut tensor = Tensor::zeros(&shape);
            tensor
                .data
                .fill_with(|| centre + rng.random_range(-reach..reach));
            (name, tensor)
        })
        .collect();
    let tensors = weights::write(
        tensors.iter().map(|(name, tensor)| (name.clone(), tensor)),
        false,
    )
    .unwrap();
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("config.json"), config.to_string()).unwrap();
    fs::write(folder.join("tokenizer.json"), tokenizer.to_string()).unwrap();
    fs::write(folder.join("model.safetensors"), tensors).unwrap();
}

/// Records with `id`, `title`, `text` and `keyphrases`.
pub fn documents(count: usize, seed: u64) -> Vec<Value> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut filler = || {
        let words = rng.random_range(1..7);
        (0..words)
            .map(|_| *FILLER.choose(&mut rng).unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let documents = TOPICS.iter().cycle().take(count).enumerate().map(|(id, keyphrases)| {
        let text = format!("{} {} {}", filler(), keyphrases[0], filler());
        json!({"id": format!("d{id}"), "title": filler(), "text": text, "keyphrases": keyphrases})
    });
    documents.collect()
}
