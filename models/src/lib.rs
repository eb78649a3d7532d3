//! Keyphrase generation on ONNX Runtime.
#![warn(missing_docs)]

pub mod backbone;
pub mod download;
pub mod network;
pub mod phrase;
pub mod porter;
pub mod predictor;
pub mod prompt;
pub mod runtime;
pub mod tokenizer;
pub mod weights;
pub mod words;
