//! Keyphrase generation on ONNX Runtime.
