//! The text in HTML or SGML that need not be well formed.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Captures the name of a tag that separates words in HTML.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let block = r"</?((?i-u)p|br|div|h[1-6]|[ou]l|li|table|t[rdh])(?:[\s/][^<>]*)?>";
    Regex::new(&format!("{block}|</?[A-Za-z!][^<>]*>")).expect("a valid pattern")
});
static ENTITY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("&#?[A-Za-z0-9]+;").expect("a valid pattern"));

pub fn plain_text(markup: &str) -> String {
    decode_entities(&TAG.replace_all(markup, |tag: &Captures| tag.get(1).map_or("", |_| " ")))
}

/// One at a time, because the decoder refuses a whole text for one bare `&`.
pub fn decode_entities(text: &str) -> String {
    let decode = |entity: &Captures| {
        htmlescape::decode_html(&entity[0]).unwrap_or_else(|_| entity[0].to_owned())
    };
    ENTITY.replace_all(text, decode).into_owned()
}
