//! How large a record may be, and the words for one that is not.

pub const MAX_RECORD_BYTES: usize = 64 << 20;
pub const TOO_LARGE: &str = "this record is larger than 64 MiB, the limit";

/// serde_json's own limit, so that every stored field can be read back.
pub const MAX_DEPTH: usize = 127;
pub const TOO_DEEP: &str = "this record is nested deeper than 127 levels, the limit";

pub const MAX_ID_BYTES: usize = 16 << 10;
pub const ID_TOO_LONG: &str = "the record's id is longer than 16 KiB, the limit";

/// As in Excel.
pub const MAX_COLUMNS: usize = 16_384;
pub const TOO_WIDE: &str = "this row has more than 16,384 columns, the limit";

/// How much of a record that is too large is kept, to show which it was.
pub const EXCERPT_BYTES: usize = 1000;

pub const NOT_UTF8: &str = "this is not UTF-8 text; save the file as UTF-8";
