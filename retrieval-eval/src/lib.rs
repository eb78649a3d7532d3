//! Retrieval experiments: topics, runs, metrics and significance.
