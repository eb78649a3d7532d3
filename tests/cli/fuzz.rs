//! Seeded random input for the corpus readers. `KPINDEX_FUZZ_ITERATIONS` makes a longer run.
//!
//! They call the library, which is far quicker than a process for each file.

use std::path::Path;
use std::sync::mpsc;
use std::{env, fs, panic};

use kpindex_indexer::{Corpus, Document, InvalidRecord};
use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::readers::{gzip, parquet};
use crate::support::Scratch;

#[rustfmt::skip]
const SAMPLES: &[(&str, &str)] = &[
    ("a.jsonl", "{\"_id\": 1.50, \"title\": \"é\\\"\", \"text\": [\"a\"], \"id\": {\"b\": [1]}}\n{\"index\": {\"_id\": 2}}\n{\"body\": null}\n{\"id\": 3, \"title\": \"\", \"text\": \"a\", \"absent\": [{\"phrase\": \"b\", \"score\": 1}], \"kpindex_vector\": \"AQI=\"}\n"),
    ("a.json", "[\n {\"id\": \"a\", \"text\": \"]\\\\\"},\n {\"_id\": \"b\",\n  \"_source\": {\"title\": \"{é\"}}\n]\n{\"hits\": {\"hits\": [{\"id\": 3, \"text\": \"\"}]}}"),
    ("a.csv", "Report,,\n\nid,title,text,\n1,\"a, \"\"é\"\"\",\"b\n\nc\",\r\n2, d ,e,\n,,,\n3,,\"\",\n"),
    ("a.tsv", "id\ttitle\ttext\n1\t\"a\tb\n2\t\"é\" c\td\"\n3\te\t\"f\ng\"\n"),
    ("a.trec", "<DOC>\n<DOCNO> 1 </DOCNO>\n<TITLE>é &amp; &#233;</TITLE><BY><P>a</P></BY>\n<TEXT>b < c<p>d</TEXT>\n<HEAD>e // f</HEAD>\n</DOC>\n<doc id=2><docno>2</docno><hl>g</hl></doc>\n"),
    ("a.bib", "% a\n@string{b = \"c\"}\n@comment{d}\n@article{e,\n title = {\\\"{u} {é} $x^{2}$ \\emph{y} --- \\c c} # b,\n keywords = \"f, g\", year = 1999}\n@misc{h, abstract = {\\url{i} \\& j}, crossref = {e}}\n"),
    ("a.md", "---\ntitle: 'é'\n---\n# a *b*\n\n> - [c](d) <i>e</i> `f`\n\n<p>g</p>\n\nh | i\n-|-\nj | k\n\nl\n==\n"),
    ("a.txt", "é\r\nb\n"),
];

#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "\"", "\"\"", "\\", "\n", "\r", "\r\n", "\t", ",", ";", " ", "{", "}", "[", "]", ":", "<", ">", "</", "&#",
    "@", "#", "$", "%", "=", "\0", "\u{feff}", "é", "İ", "😀", "1e999", "id", "text", "<DOC>", "</DOC>", "@misc{",
];

fn iterations() -> u64 {
    env::var("KPINDEX_FUZZ_ITERATIONS").map_or(500, |count| count.parse().unwrap())
}

fn mutate(sample: &[u8], random: &mut impl Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..random.random_range(1..6) {
        let start = random.random_range(0..=bytes.len());
        let end = bytes.len().min(start + random.random_range(0..24));
        match random.random_range(0..12) {
            0..5 => drop(bytes.splice(start..start, TOKENS.choose(random).unwrap().bytes())),
            5..7 => drop(bytes.drain(start..end)),
            7..9 => {
                let (part, place) = (
                    bytes[start..end].to_vec(),
                    random.random_range(0..=bytes.len()),
                );
                bytes.splice(place..place, part);
            }
            9..11 if start < end => bytes[start] = random.random(),
            _ => bytes.truncate(start),
        }
    }
    bytes
}

/// The documents, and the error that ended them.
fn drain(corpus: Corpus) -> (Vec<Document>, Option<String>) {
    let mut error = None;
    let documents = corpus.filter_map(|next| next.map_err(|e| error = Some(format!("{e:#}"))).ok());
    (documents.collect(), error)
}

/// Holds for any bytes. Returns how many documents were read.
fn check(path: &Path, length: usize) -> usize {
    let (strict, error) = drain(Corpus::open(&[path]).unwrap());
    let (sender, invalid) = mpsc::channel();
    let corpus = Corpus::open(&[path]).unwrap();
    let (lenient, fatal) =
        drain(corpus.skipping_invalid(move |record| Ok(sender.send(record.clone())?)));
    let invalid: Vec<InvalidRecord> = invalid.iter().collect();
    assert!(lenient.starts_with(&strict));
    assert_eq!(error, invalid.first().map(ToString::to_string).or(fatal));
    match &error {
        Some(error) => assert!(error.starts_with(path.to_str().unwrap()), "{error}"),
        None => assert_eq!(strict, lenient),
    }
    assert!(
        invalid
            .iter()
            .all(|record| (1..=length + 1).contains(&record.line))
    );
    for document in &lenient {
        let line = serde_json::to_string(document).unwrap();
        let again = Document::from_json(&line).unwrap();
        assert_eq!(
            [&again.id, &again.title, &again.text],
            [&document.id, &document.title, &document.text]
        );
        assert_eq!(again.fields.len(), document.fields.len());
    }
    lenient.len()
}

#[test]
fn a_damaged_file_gives_documents_or_an_error_that_names_it() {
    let scratch = Scratch::new();
    let rows = [(1, "a", "b"), (2, "é", "")];
    let samples = SAMPLES.iter().map(|&(name, text)| (name, text.into()));
    for (name, sample) in samples.chain([
        (
            "a.parquet",
            parquet(&rows, parquet::basic::Compression::UNCOMPRESSED),
        ),
        ("a.csv.gz", gzip(SAMPLES[2].1)),
        (
            "a.csv.zst",
            zstd::encode_all(SAMPLES[2].1.as_bytes(), 1).unwrap(),
        ),
    ]) {
        let path = scratch.path(name);
        fs::write(&path, &sample).unwrap();
        assert_eq!(drain(Corpus::open(&[&path]).unwrap()).1, None);
        assert!(check(&path, sample.len()) > 0);
        for seed in 0..iterations() {
            let bytes = mutate(&sample, &mut ChaCha8Rng::seed_from_u64(seed));
            replace(&path, &bytes);
            let result = panic::catch_unwind(|| check(&path, bytes.len()));
            assert!(
                result.is_ok(),
                "{name}, seed {seed}: {}",
                bytes.escape_ascii()
            );
        }
    }
}

/// Not by truncating, after which some file systems wait for the disk.
fn replace(path: &Path, bytes: impl AsRef<[u8]>) {
    let _ = fs::remove_file(path);
    fs::write(path, bytes).unwrap();
}

#[test]
fn any_text_survives_a_table_and_an_array() {
    let scratch = Scratch::new();
    for seed in 0..iterations() {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut text = || {
            let tokens = (0..random.random_range(0..6)).map(|_| *TOKENS.choose(random).unwrap());
            let text: String = tokens.collect();
            // A table's line ends come back as LF, and its cells trimmed.
            text.replace(['\r', '\u{feff}'], "").trim().to_owned()
        };
        let documents = [1, 2, 3].map(|id| Document {
            id: id.to_string(),
            title: text(),
            text: text(),
            ..Document::default()
        });
        let table = |separator: &str| {
            let cell = |text: &String| match text.contains(['"', '\n']) || text.contains(separator)
            {
                true => format!("\"{}\"", text.replace('"', "\"\"")),
                false => text.clone(),
            };
            let rows = documents
                .iter()
                .map(|d| [&d.id, &d.title, &d.text].map(cell).join(separator) + "\n");
            format!(
                "id{separator}title{separator}text\n{}",
                rows.collect::<String>()
            )
        };
        let array = json!(documents);
        let mut files = vec![table(","), table(";"), format!("{array:#}")];
        // In TSV, the lines of such a cell can look just like rows with stray quotes.
        let mut cells = documents.iter().flat_map(|d| [&d.title, &d.text]);
        if !cells.any(|cell| cell.contains('\t') && cell.contains('\n')) {
            files.push(table("\t"));
        }
        for contents in files {
            let path = scratch.path("unnamed");
            replace(&path, &contents);
            let read = drain(Corpus::open(&[path]).unwrap());
            assert_eq!(
                read,
                (documents.to_vec(), None),
                "seed {seed}: {contents:?}"
            );
        }
    }
}
