//! Keyphrase generation on ONNX Runtime.
#![warn(missing_docs)]

pub mod backbone;
pub mod bank;
mod bart;
pub mod bundle;
pub mod decode;
pub mod download;
pub mod expansion;
pub mod folder;
pub mod generator;
pub mod language;
pub mod metrics;
pub mod model;
mod neighbours;
pub mod network;
pub mod one2seq;
pub mod passes;
pub mod phrase;
pub mod porter;
pub mod predictor;
pub mod prompt;
pub mod ranker;
pub mod runtime;
pub mod skim;
pub mod tokenizer;
pub mod weights;
pub mod whitening;
pub mod whole_file;
mod windows;
pub mod words;
