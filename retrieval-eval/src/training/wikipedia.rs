//! Streams Wikipedia's articles from MediaWiki XML dumps and from JSONL.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bzip2::bufread::MultiBzDecoder;
use kpindex_indexer::Lines;
use kpindex_training::recipe::Recipe;
use kpindex_training::{LabelledDocument, wikitext};
use quick_xml::Reader;
use quick_xml::events::Event;
use rayon::prelude::*;
use serde::Deserialize;

/// Articles that are parsed side by side.
const BATCH: usize = 256;

#[derive(Default, Deserialize)]
struct Article {
    #[serde(default)]
    title: String,
    #[serde(alias = "text")]
    wikitext: String,
}

type Articles = Box<dyn Iterator<Item = Result<Article>>>;

/// The recipe's passages. Reading stops at its limit.
pub(super) fn read_passages(paths: &[PathBuf], recipe: &Recipe) -> Result<Vec<LabelledDocument>> {
    let data = &recipe.data;
    let end = data.skip.saturating_add(data.limit.unwrap_or(usize::MAX));
    let most = data.passages_per_article.unwrap_or(usize::MAX);
    let files: Vec<Articles> = paths.iter().map(|path| open(path)).collect::<Result<_>>()?;
    let (mut articles, mut passages) = (files.into_iter().flatten().peekable(), Vec::new());
    while passages.len() < end && articles.peek().is_some() {
        let batch: Vec<Article> = articles.by_ref().take(BATCH).collect::<Result<_>>()?;
        passages.par_extend(batch.par_iter().flat_map_iter(|article| {
            wikitext::passages(
                &article.title,
                &article.wikitext,
                recipe.window_words(),
                most,
            )
        }));
    }
    let passages: Vec<_> = passages.into_iter().take(end).skip(data.skip).collect();
    ensure!(
        !passages.is_empty(),
        "no passage of {} has a link or a marked phrase; pre-training needs wikitext, not plain text",
        super::listed(paths)
    );
    Ok(passages)
}

fn open(path: &Path) -> Result<Articles> {
    let name = path.display().to_string();
    let file = || {
        File::open(path)
            .map(BufReader::new)
            .with_context(|| format!("cannot open {name}"))
    };
    let xml: Box<dyn BufRead> = match path
        .extension()
        .map(|extension| extension.to_ascii_lowercase())
    {
        // The "multistream" dumps are many archives, one after another.
        Some(extension) if extension == "bz2" => {
            Box::new(BufReader::new(MultiBzDecoder::new(file()?)))
        }
        Some(extension) if extension == "xml" => Box::new(file()?),
        _ => return Ok(Box::new(json_lines(Lines::open(path)?))),
    };
    let mut dump = Dump {
        reader: Reader::from_reader(xml),
        line: 1,
        is_open: false,
    };
    Ok(Box::new(std::iter::from_fn(move || {
        dump.next_article()
            .with_context(|| format!("{name}:{}", dump.line))
            .transpose()
    })))
}

fn json_lines(mut lines: Lines) -> impl Iterator<Item = Result<Article>> {
    std::iter::from_fn(move || match lines.advance() {
        Ok(false) => None,
        Ok(true) => Some(serde_json::from_str(lines.current()).map_err(|error| {
            let message = error.to_string();
            let cause = message.split(" at line ").next().unwrap_or_default();
            lines.error(format_args!(
                "expected one JSON object a line, with `title` and `wikitext` ({cause})"
            ))
        })),
        Err(error) => Some(Err(error)),
    })
}

struct Dump {
    reader: Reader<Box<dyn BufRead>>,
    line: usize,
    /// Whether `<mediawiki>` has begun and not yet ended.
    is_open: bool,
}

impl Dump {
    /// The last revision of the next page that is an article and no redirect.
    fn next_article(&mut self) -> Result<Option<Article>> {
        let (mut buffer, mut content) = (Vec::new(), String::new());
        let (mut article, mut is_wanted) = (Article::default(), true);
        loop {
            buffer.clear();
            let event = self
                .reader
                .read_event_into(&mut buffer)
                .context("this is not a whole MediaWiki XML dump")?;
            match event {
                Event::Start(tag) | Event::Empty(tag) => {
                    content.clear();
                    let name = tag.local_name();
                    let name: &str = name.as_ref();
                    ensure!(
                        self.is_open || name == "mediawiki",
                        "this is not a MediaWiki XML dump: it has <{name}> for <mediawiki>"
                    );
                    self.is_open = true;
                    is_wanted &= name != "redirect";
                }
                Event::Text(text) => {
                    self.line += text.matches('\n').count();
                    content += &text.xml10_content();
                }
                Event::CData(text) => content += &text.xml10_content(),
                Event::GeneralRef(entity) => {
                    content += &quick_xml::escape::unescape(&format!("&{};", &*entity))?
                }
                Event::End(tag) => match tag.local_name().as_ref() {
                    "title" => article.title = std::mem::take(&mut content),
                    "text" => article.wikitext = std::mem::take(&mut content),
                    "ns" => is_wanted &= content.trim() == "0",
                    "page" if is_wanted => return Ok(Some(article)),
                    "page" => (article, is_wanted) = (Article::default(), true),
                    "mediawiki" => self.is_open = false,
                    _ => {}
                },
                Event::Eof if self.is_open => bail!("the dump breaks off before </mediawiki>"),
                Event::Eof => return Ok(None),
                _ => {}
            }
        }
    }
}
