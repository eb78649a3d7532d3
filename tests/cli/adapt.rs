//! Tests of `kpindex adapt`.
