//! A text or Markdown file, which is one document.

use std::io::Read;

use anyhow::{Context, anyhow};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::input::Input;
use super::limits::{EXCERPT_BYTES, MAX_RECORD_BYTES, NOT_UTF8, TOO_LARGE};
use super::markup::plain_text;
use super::reader::{Next, Reader, Record, line_ends};

pub struct TextReader {
    input: Input,
    /// Taken when the document is read.
    id: Option<String>,
    is_markdown: bool,
    bytes: Vec<u8>,
    line: usize,
}

impl TextReader {
    pub fn new(input: Input, id: String, is_markdown: bool) -> Self {
        Self {
            input,
            id: Some(id),
            is_markdown,
            bytes: Vec::new(),
            line: 1,
        }
    }
}

impl Reader for TextReader {
    fn next_record(&mut self) -> Next {
        let Some(id) = self.id.take() else {
            return Ok(None);
        };
        (&mut self.input.reader)
            .take(MAX_RECORD_BYTES as u64 + 1)
            .read_to_end(&mut self.bytes)
            .with_context(|| format!("{}: cannot read the file", self.input.name))?;
        if self.bytes.len() > MAX_RECORD_BYTES {
            self.bytes.truncate(EXCERPT_BYTES);
            return Ok(Some(Err(anyhow!(TOO_LARGE))));
        }
        let text = match str::from_utf8(&self.bytes) {
            // Plain letters in UTF-16 are valid UTF-8, with a NUL beside each.
            Ok(text) if !self.bytes.iter().take(2).any(|&byte| byte == 0) => text,
            other => {
                let valid = other.err().map_or(0, |error| error.valid_up_to());
                self.line += line_ends(&self.bytes[..valid]);
                return Ok(Some(Err(anyhow!(NOT_UTF8))));
            }
        };
        let text = text.trim_start_matches('\u{feff}');
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut record = Record::from_iter([("_id".into(), id.into())]);
        match self.is_markdown {
            // A no-break space after `#`, as macOS types it, would unmake the heading.
            true => read_markdown(&text.replace('\u{a0}', " "), &mut record),
            false => drop(record.insert("text".into(), text.trim().into())),
        }
        Ok(Some(Ok(record)))
    }

    fn line(&self) -> usize {
        self.line
    }

    fn source(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

/// Keeps the words and drops the markup, so that addresses and tags are not taken for text.
fn read_markdown(markdown: &str, record: &mut Record) {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_HEADING_ATTRIBUTES;
    let (front_matter, markdown) = split_front_matter(markdown).unwrap_or(("", markdown));
    let mut title = front_matter.lines().find_map(declared_title);
    let (mut text, mut html) = (String::new(), String::new());
    // Where the heading that is the title starts in `text`.
    let mut heading = None;
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Text(words) | Event::Code(words) => text.push_str(&words),
            Event::InlineHtml(tag) => text.push_str(&plain_text(&tag)),
            Event::Html(line) => html.push_str(&line),
            Event::SoftBreak | Event::End(TagEnd::TableCell) => text.push(' '),
            Event::Start(Tag::Heading { level, .. })
                if title.is_none() && (level == HeadingLevel::H1 || text.trim().is_empty()) =>
            {
                heading = Some(text.len());
            }
            Event::End(TagEnd::Heading(_)) if heading.is_some() => {
                title = heading.take().map(|start| text.split_off(start));
            }
            Event::End(
                TagEnd::Emphasis
                | TagEnd::Strong
                | TagEnd::Strikethrough
                | TagEnd::Link
                | TagEnd::Image,
            ) => {}
            Event::HardBreak
            | Event::End(_)
            | Event::Start(Tag::List(_) | Tag::CodeBlock(_) | Tag::Heading { .. }) => {
                text.push_str(plain_text(&std::mem::take(&mut html)).trim());
                if !text.ends_with('\n') {
                    text.push('\n');
                }
            }
            _ => {}
        }
    }
    record.insert("title".into(), title.unwrap_or_default().trim().into());
    record.insert("text".into(), text.trim().into());
    if !front_matter.is_empty() {
        record.insert("front_matter".into(), front_matter.into());
    }
}

/// Not the parser's option, which also takes any later text between two rules for metadata.
fn split_front_matter(markdown: &str) -> Option<(&str, &str)> {
    let (fence, rest) = markdown.split_once('\n')?;
    let fence = Some(fence.trim_end()).filter(|fence| matches!(*fence, "---" | "+++"))?;
    let (front_matter, rest) = rest.split_once(&format!("\n{fence}"))?;
    let has_keys = front_matter.lines().next()?.contains([':', '=']);
    has_keys.then_some((front_matter, rest))
}

/// The value of a line `title: …` in YAML or `title = …` in TOML.
fn declared_title(line: &str) -> Option<String> {
    let (key, value) = line.split_once([':', '='])?;
    let value = value.trim();
    let unquoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    let is_on_this_line = !value.is_empty() && !value.starts_with(['>', '|']);
    (key.trim_end().eq_ignore_ascii_case("title") && is_on_this_line)
        .then(|| unquoted.unwrap_or(value).to_owned())
}
