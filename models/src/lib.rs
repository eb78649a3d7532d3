//! Keyphrase generation on ONNX Runtime.

pub mod phrase;
pub mod porter;
