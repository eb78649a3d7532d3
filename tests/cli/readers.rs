//! The corpus formats.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::support::{Scratch, build_command};

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn jsonl_gives_the_same_index_however_it_was_saved() {
    let scratch = Scratch::indexed();
    let expected = scratch.hits("salt ranking café");
    let clean = scratch.read("corpus.jsonl");
    let (first, rest) = clean.split_once('\n').unwrap();
    for (name, contents) in [
        (
            "windows.jsonl",
            format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")).into_bytes(),
        ),
        (
            "names.json",
            clean
                .replace("\"_id\"", "\"ID\"")
                .replace("\"text\"", "\"contents\"")
                .into_bytes(),
        ),
        (
            "members.jsonl.gz",
            [gzip(&format!("{first}\n")), gzip(rest)].concat(),
        ),
    ] {
        scratch.write(name, contents);
        scratch.build(&format!("{name} --preset paper"));
        assert_eq!(scratch.hits("salt ranking café"), expected, "{name}");
    }
}

#[test]
fn numeric_ids_and_other_fields_come_back() {
    let scratch = Scratch::new();
    scratch.write(
        "a.jsonl",
        r#"{"id": 12, "title": null, "text": "tide", "year": 1999, "tags": ["sea"]}"#,
    );
    scratch.build("a.jsonl");
    let hit = &scratch.hits("tide")[0];
    assert_eq!(
        (&hit["id"], &hit["fields"]),
        (&json!("12"), &json!({"year": 1999, "tags": ["sea"]}))
    );
    assert!(scratch.found("sea 1999").is_empty());
}

#[test]
fn a_bad_record_is_named_by_file_line_and_cause() {
    let scratch = Scratch::new();
    let whole = gzip(&scratch.read("corpus.jsonl"));
    let cases: [(&str, &[u8], &str); 12] = [
        (
            "a.jsonl",
            b"\n\n{\"text\": \"x\"}",
            "a.jsonl:3: the record has no id",
        ),
        (
            "a.jsonl",
            b"{\"id\": \"a\", \"summary\": \"x\"}",
            "a.jsonl:1: the record has no `title`",
        ),
        (
            "a.jsonl",
            b"{\"id\": \"a\", \"text\": [1]}",
            "`text` must be a string",
        ),
        (
            "a.jsonl",
            b"{\"id\": 1, \"text\": \"\", \"absent\": [3]}",
            "`absent` must be a list of",
        ),
        (
            "a.jsonl",
            b"[{\"id\": 1, \"text\": \"x\"}]",
            "one JSON object a line",
        ),
        (
            "a.jsonl",
            b"{\"id\": 1, \"text\": \"caf\xe9\"}",
            "a.jsonl:1: this is not UTF-8",
        ),
        ("a.jsonl", b"{\0\"\0i\0d\0", "not UTF-8"),
        (
            "a.jsonl.gz",
            &whole[..whole.len() / 2],
            "cannot read the file",
        ),
        (
            "a.trec",
            b"<DOC>\n<TEXT>x</TEXT>\n</DOC>",
            "a.trec:1: this document has no <DOCNO>",
        ),
        (
            "a.trec",
            b"\n<DOC>\n<DOCNO>1</DOCNO>\n<DOC>",
            "a.trec:2: this <DOC> has no </DOC>",
        ),
        (
            "a.trec",
            b"<DOC>\n<DOCNO>1</DOCNO>\n<TEXT>x\n</DOC>",
            "<TEXT> has no </TEXT>",
        ),
        (
            "a.bib",
            b"@article{a,\n\n title {x}}",
            "a.bib:3: invalid BibTeX",
        ),
    ];
    for (name, contents, cause) in cases {
        scratch.write(name, contents);
        scratch.fails(&build_command(name), cause);
    }
}

#[test]
fn trec_documents_keep_their_keyphrases_apart() {
    let scratch = Scratch::new();
    let documents = "<DOC>\n<DOCNO> 10.1/a </DOCNO>\n<TITLE>R&D at AT&amp;T</TITLE>\n\
        <TEXT>Holds for n < 3,<P><i>most</i>ly</TEXT>\n<HEAD>telephony // lab history</HEAD>\n</DOC>\n\n\
        <doc><docno>b</docno><headline>Tides</headline><byline>Mostly anonymous</byline></doc>\n";
    scratch.write("documents.trec.gz", gzip(documents));
    scratch.build("documents.trec.gz");
    let hits = scratch.hits("mostly");
    assert_eq!(hits.len(), 1);
    assert_eq!(
        [&hits[0]["id"], &hits[0]["title"], &hits[0]["text"]],
        ["10.1/a", "R&D at AT&T", "Holds for n < 3, mostly"]
    );
    assert_eq!(
        hits[0]["fields"]["keyphrases"],
        json!(["telephony", "lab history"])
    );
    assert_eq!(scratch.found("tide telephony"), ["b"]);
    scratch.build("documents.trec.gz --author-keyphrases all");
    assert_eq!(scratch.found("telephony"), ["10.1/a"]);
}

#[test]
fn a_folder_of_bibtex_files_is_read_less_the_excluded_ids() {
    let scratch = Scratch::new();
    scratch.write(
        "library/2019/a.bib",
        r#"Exported on Monday
        @string{sea = "Sea"}
        @proceedings{volume, title = {Tides}}
        @inproceedings{10.1/a, Title = {Tides of {Z}\"{u}rich
            and the } # sea, abstract = {Costs $5 in {all}}, keywords = {lakes, waves}}
        @article{10.1/a, title = {Tides again}}"#,
    );
    scratch.write(
        "library/b.bib",
        "@article{citing, title = {Tides cited}}\n@article{b, title = {More tides}}",
    );
    scratch.write("library/venues.md", "Tides");
    scratch.write("excluded.txt", "citing\r\n");
    let summary = scratch.build("library --exclude excluded.txt");
    assert_eq!([&summary["documents"], &summary["repeated"]], [2, 1]);
    assert_eq!(scratch.found("tides"), ["b", "10.1/a"]);
    let hit = &scratch.hits("zürich")[0];
    assert_eq!(
        [&hit["title"], &hit["text"]],
        ["Tides of Zürich and the Sea", "Costs $5 in {all}"]
    );
    assert_eq!(hit["fields"]["keyphrases"], json!(["lakes", "waves"]));
    assert!(scratch.found("lakes").is_empty());
}

#[test]
fn the_queries_of_a_beir_folder_are_not_documents() {
    let scratch = Scratch::new();
    scratch.write("beir/corpus.jsonl", scratch.read("corpus.jsonl"));
    scratch.write("beir/queries.jsonl", r#"{"_id": "q", "text": "zeppelin"}"#);
    assert_eq!(scratch.build("beir")["documents"], 30);
}
