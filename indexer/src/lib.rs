//! Reads, expands, indexes and searches documents with Tantivy.
