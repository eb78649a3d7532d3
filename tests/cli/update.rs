//! Tests of `build --update` and `delete`.
