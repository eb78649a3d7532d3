//! Tests of the One2Seq generator.
