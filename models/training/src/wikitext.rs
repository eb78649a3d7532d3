//! Turns a Wikipedia article into passages of plain text, with the phrases that its editors marked.
//!
//! It takes linear time and never fails, whatever the markup. Templates are dropped, not expanded.

use std::sync::LazyLock;

use kpindex_models::words;
use regex::{Captures, Regex};

use crate::LabelledDocument;

/// Shorter passages are mostly captions and the remains of lists.
const MIN_WORDS: usize = 15;
/// Sections that hold no prose.
const APPENDICES: [&str; 8] = [
    "references",
    "notes",
    "external links",
    "further reading",
    "bibliography",
    "sources",
    "footnotes",
    "gallery",
];
/// Mark a phrase while the text around it is still being cleaned.
const OPEN: char = '\u{1}';
const CLOSE: char = '\u{2}';

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

/// Comments, and elements whose content is not prose.
static NOT_PROSE: LazyLock<Regex> = LazyLock::new(|| {
    let elements = [
        "ref",
        "math",
        "gallery",
        "timeline",
        "source",
        "syntaxhighlight",
        "pre",
        "score",
        "imagemap",
    ];
    let elements =
        elements.map(|name| format!("<{name}(?: [^>]*)?/>|<{name}(?: [^>]*)?>.*?</{name}>"));
    regex(&format!(
        r"(?s)<!--.*?-->|[\x01\x02]|{}",
        elements.join("|")
    ))
});
static LINK: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\[\[([^\[\]|]*)(?:\|([^\[\]]*))?\]\]([a-z]*)"));
static OUTER_LINK: LazyLock<Regex> =
    LazyLock::new(|| regex(r"\[(?:https?:)?//[^ \]]* ?([^\]]*)\]"));
static TAG: LazyLock<Regex> = LazyLock::new(|| regex(r"</?[a-zA-Z][^<>]*>|__[A-Z]+__"));
static STYLED: LazyLock<Regex> = LazyLock::new(|| regex("''+(.+?)''+"));
static QUOTED: LazyLock<Regex> = LazyLock::new(|| regex("([\"“])([^\"“”]+)([\"”])"));
static ENTITY: LazyLock<Regex> = LazyLock::new(|| regex("&#?[a-zA-Z0-9]+;"));
/// What a dropped template leaves behind.
static EMPTY_BRACKETS: LazyLock<Regex> = LazyLock::new(|| regex(r" ?\([ ,;]*\)|''+"));

/// The first `most` passages of about `length` words that have a marked phrase. Their keyphrases
/// are those in bold, in italics, in quotes or linked, and then the article's "See also" entries
/// and categories. A redirect has no passage.
pub fn passages(title: &str, wikitext: &str, length: usize, most: usize) -> Vec<LabelledDocument> {
    let start = wikitext.trim_start().get(.."#redirect".len());
    if start.is_some_and(|start| start.eq_ignore_ascii_case("#redirect")) {
        return Vec::new();
    }
    let text = without_blocks(&NOT_PROSE.replace_all(wikitext, ""));
    let (mut passages, mut related) = (Vec::new(), Vec::new());
    let (mut section, mut pending) = (String::new(), String::new());
    for line in text.lines().map(str::trim) {
        let links = || {
            LINK.captures_iter(line)
                .map(|link| link[1].trim().to_owned())
        };
        if line.starts_with("==") {
            section = line.trim_matches(['=', ' ']).to_lowercase();
            passages.extend(passage(title, &std::mem::take(&mut pending)));
        } else if line.starts_with("[[")
            && links()
                .next()
                .is_some_and(|target| category(&target).is_some())
        {
            related.extend(links().filter_map(|target| Some(topic(category(&target)?))));
        } else if section == "see also" {
            related.extend(
                links()
                    .take(1)
                    .filter(|target| !target.contains(':'))
                    .map(|target| topic(&target)),
            );
        } else if passages.len() < most
            && !APPENDICES.contains(&section.as_str())
            && !line.starts_with(['*', '#', ':', ';', '|', '!'])
        {
            for sentence in marked(line).split_inclusive(". ") {
                let is_whole = pending.matches(OPEN).count() == pending.matches(CLOSE).count();
                if is_whole
                    && words::spans(&pending).count() + words::spans(sentence).count() > length
                {
                    passages.extend(passage(title, &std::mem::take(&mut pending)));
                }
                pending += sentence;
            }
            pending.push(' ');
        }
    }
    passages.extend(passage(title, &pending));
    passages.truncate(most);
    for passage in &mut passages {
        passage
            .keyphrases
            .extend(related.iter().filter(|phrase| is_phrase(phrase)).cloned());
    }
    passages
}

/// Drops templates, tables and pictures, which nest.
fn without_blocks(text: &str) -> String {
    let (bytes, mut kept) = (text.as_bytes(), String::new());
    let (mut open, mut at, mut copied) = (Vec::<&[u8]>::new(), 0, 0);
    while let Some(pair) = bytes.get(at..at + 2) {
        let begins_line = at == 0 || bytes[at - 1] == b'\n';
        let is_picture = || {
            let name = |prefix: &str| {
                bytes[at + 2..]
                    .get(..prefix.len())
                    .is_some_and(|name| name.eq_ignore_ascii_case(prefix.as_bytes()))
            };
            name("file:") || name("image:")
        };
        let closing: Option<&[u8]> = match pair {
            b"{{" => Some(b"}}"),
            b"{|" if begins_line => Some(b"|}"),
            b"[[" if open.last() == Some(&&b"]]"[..]) || (open.is_empty() && is_picture()) => {
                Some(b"]]")
            }
            _ => None,
        };
        if let Some(closing) = closing {
            if open.is_empty() {
                kept += &text[copied..at];
            }
            open.push(closing);
        } else if open.last() == Some(&pair) && (pair != b"|}" || begins_line) {
            open.pop();
            copied = at + 2;
        } else {
            at += 1;
            continue;
        }
        at += 2;
    }
    if open.is_empty() {
        kept += &text[copied..];
    }
    kept
}

fn category(target: &str) -> Option<&str> {
    let (space, name) = target.split_once(':')?;
    space
        .trim()
        .eq_ignore_ascii_case("category")
        .then_some(name)
}

/// A page's name without its section or what tells it from its namesakes.
fn topic(target: &str) -> String {
    target
        .split(['#', '('])
        .next()
        .unwrap_or_default()
        .replace('_', " ")
        .trim()
        .to_owned()
}

/// A line's plain text, with each phrase between [`OPEN`] and [`CLOSE`].
fn marked(line: &str) -> String {
    let line = LINK.replace_all(line, |link: &Captures| match link.get(2) {
        Some(label) => format!("{OPEN}{}{}{CLOSE}", label.as_str().trim(), &link[3]),
        // A category, or the article in another language.
        None if link[1].contains(':') && !link[1].contains(": ") => String::new(),
        None => format!("{OPEN}{}{}{CLOSE}", link[1].trim(), &link[3]),
    });
    let line = OUTER_LINK.replace_all(&line, "$1");
    let line = TAG.replace_all(&line, "");
    let line = STYLED.replace_all(&line, format!("{OPEN}${{1}}{CLOSE}"));
    let line = ENTITY.replace_all(&line, |entity: &Captures| {
        htmlescape::decode_html(&entity[0]).unwrap_or_default()
    });
    let line = QUOTED.replace_all(&line, format!("${{1}}{OPEN}${{2}}{CLOSE}${{3}}"));
    EMPTY_BRACKETS.replace_all(&line, "").into_owned()
}

/// Dates are linked in old articles, and are no phrases.
fn is_phrase(text: &str) -> bool {
    const MONTHS: &str =
        "january february march april may june july august september october november december";
    words::lower_case(text).any(|word| {
        word.contains(char::is_alphabetic)
            && !words::is_function_word(&word)
            && MONTHS.split(' ').all(|month| month != word)
    })
}

fn passage(title: &str, marked: &str) -> Option<LabelledDocument> {
    let (mut text, mut starts, mut keyphrases) = (String::new(), Vec::new(), Vec::new());
    for character in marked.chars() {
        match character {
            OPEN => starts.push(text.len()),
            CLOSE => {
                let phrase = starts
                    .pop()
                    .map(|start| text[start..].trim_matches([' ', ',', '.']).to_owned());
                keyphrases.extend(
                    phrase.filter(|phrase| is_phrase(phrase) && !keyphrases.contains(phrase)),
                );
            }
            _ if !character.is_whitespace() => text.push(character),
            _ if text.is_empty() || text.ends_with(' ') => {}
            _ => text.push(' '),
        }
    }
    let is_useful = !keyphrases.is_empty() && words::spans(&text).count() >= MIN_WORDS;
    is_useful.then(|| LabelledDocument {
        title: title.to_owned(),
        text: text.trim_end().to_owned(),
        keyphrases,
    })
}
