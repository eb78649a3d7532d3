//! The corpus formats.

use std::fs::File;
use std::io::{Read, Write};
use std::process::Stdio;
use std::sync::Arc;

use flate2::Compression;
use flate2::write::GzEncoder;
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use crate::support::{Scratch, assert_has, build_command};

/// The documents that the binary reads from its arguments.
#[track_caller]
fn read(scratch: &Scratch, arguments: &str) -> Value {
    scratch.json(&format!("expand --generator none {arguments}"))
}

fn each(documents: &Value, field: &str) -> Value {
    let documents = documents.as_array().unwrap().iter();
    documents.map(|document| document[field].clone()).collect()
}

fn skipped(scratch: &Scratch, file: &str) -> Value {
    let lines = scratch.read(file);
    let parse = |line| serde_json::from_str::<Value>(line).unwrap();
    lines.lines().map(parse).collect()
}

/// A row group for each row. The text is not marked as a string, as with Hive.
pub fn parquet(rows: &[(i64, &str, &str)], compression: parquet::basic::Compression) -> Vec<u8> {
    let schema =
        "message m { required int64 id; required binary title (STRING); required binary text; }";
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let properties = WriterProperties::builder().set_compression(compression);
    let mut file =
        SerializedFileWriter::new(Vec::new(), schema, properties.build().into()).unwrap();
    for &(id, title, text) in rows {
        let mut group = file.next_row_group().unwrap();
        let mut column = group.next_column().unwrap().unwrap();
        (column.typed::<Int64Type>().write_batch(&[id], None, None)).unwrap();
        column.close().unwrap();
        for text in [title, text] {
            let mut column = group.next_column().unwrap().unwrap();
            let writer = column.typed::<ByteArrayType>();
            (writer.write_batch(&[ByteArray::from(text)], None, None)).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

pub fn gzip(text: &str) -> Vec<u8> {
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
    let table = parquet(&[(1, "a", "b")], parquet::basic::Compression::SNAPPY);
    #[rustfmt::skip]
    let cases: &[(&str, &[u8], &str)] = &[
        ("a.json", b"[\n{\"id\": 1,\n\"text\": x}]", "a.json:3: invalid JSON"),
        ("a.json", b"[\n{\"id\": 1, \"text\": \"x\"},\n", "the file ends before its array does"),
        ("a.json", b"[\n{\"id\": 1, \"text\": \"x}]", "a.json:2: invalid JSON: this record never ends"),
        ("a.jsonl", b"{\"index\": {\"_id\": 1}}", "a.jsonl:1: no document follows"),
        ("a.csv", b"id,text\n1,a\n2,b, c", "a.csv:3: the header has 2 columns and this row 3"),
        ("a.csv", b"id,title,text\n1,a", "a.csv:2: the header has 3 columns and this row 2"),
        ("a.csv", b"id,text\n1,\"a\n2,b\n", "a.csv:2: a quote that opens in this row is never closed"),
        ("a.csv", b"id,text\n1,\"a \"b\" c\"", "a.csv:2: text follows a closing quote"),
        ("a.csv", b"sku,text\n1,a", "a.csv:1: the record has no id (it has `sku`, `text`)"),
        ("a.csv", b"1,a\n2,b", "a.csv:1: expected a header"),
        ("a.csv", b"id,text\n1,caf\xe9", "a.csv:2: this is not UTF-8"),
        ("a.txt", b"one\ncaf\xe9", "a.txt:2: this is not UTF-8"),
        ("a.md", b"#\0 \0a\0", "a.md:1: this is not UTF-8"),
        ("a.parquet", &table[..table.len() - 1], "a.parquet: cannot read this as Parquet"),
        ("a.bib", b"\n@misc{a, year = 1999}", "a.bib:2: the record has no `title`"),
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
            b"[{\"id\": 1, \"text\": \"x\"},\n2]",
            "a.jsonl:2: expected a JSON object",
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
    for &(name, contents, cause) in cases {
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
    assert_eq!(
        scratch.hits("tide")[0]["fields"],
        json!({"byline": "Mostly anonymous"})
    );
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

#[test]
fn every_format_gives_the_same_documents_from_a_file_and_from_a_pipe() {
    use parquet::basic::Compression::{GZIP, SNAPPY, ZSTD};

    let scratch = Scratch::new();
    let rows = [(1, "Café, \"crème\"", "one; two\nthree"), (2, "", "[four]")];
    let expected: Value = (rows.iter())
        .map(|(id, title, text)| json!({"id": id.to_string(), "title": title, "text": text}))
        .collect();
    let per_row = |record: fn(i64, Value) -> String| -> String {
        (rows.iter())
            .map(|&(id, title, text)| record(id, json!({"title": title, "text": text})))
            .collect()
    };
    let hits =
        per_row(|id, source| format!("{}\n", json!({"_index": "a", "_id": id, "_source": source})));
    let response = format!(
        "{{\"took\": 1, \"hits\": {{\"hits\": [{}]}}}}",
        hits.trim().replace('\n', ",")
    );
    let csv = "id,title,text\n1,\"Café, \"\"crème\"\"\",\"one; two\nthree\"\n2,,[four]\n";
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    let excel = "\u{feff}sep=;\r\nMy report;;;\r\n;;;\r\nText ;Doc ID;TITLE;\r\n\"one; two\r\nthree\"; 1; \"Café, \"\"crème\"\"\";\r\n\r\n[four];2;;\r\n;;;\r\n";
    #[rustfmt::skip]
    let files: [(&str, Vec<u8>); 16] = [
        ("array.json", expected.to_string().into()),
        ("indented.json", format!("\u{feff}{expected:#}").into()),
        ("objects.json", format!("{:#}\n{:#}", expected[0], expected[1]).into()),
        ("wrapped.json", format!("{:#}", json!({"count": 2, "documents": expected})).into()),
        ("dump.json", hits.into()),
        ("response.json", response.into()),
        ("bulk.ndjson", per_row(|id, source| format!("{}\n{source}\n", json!({"index": {"_id": id}}))).into()),
        ("plain.csv", csv.into()),
        ("EXCEL.CSV", excel.into()),
        ("macintosh.csv", csv.replace('\n', "\r").into()),
        ("quoted.tsv", "id\ttitle\ttext\n1\t\"Café, \"\"crème\"\"\"\t\"one; two\nthree\"\n2\t\t[four]".into()),
        ("frames.csv.zst", [zstd(&csv[..9]), zstd(&csv[9..])].concat()),
        ("table.txt.gz", gzip(csv)),
        ("snappy.parquet", parquet(&rows, SNAPPY)),
        ("gzip.parquet", parquet(&rows, GZIP(Default::default()))),
        ("zstd.parquet", parquet(&rows, ZSTD(Default::default()))),
    ];
    for (name, contents) in files {
        scratch.write(name, contents);
        assert_eq!(read(&scratch, name), expected, "{name}");
        let mut command = scratch.command("expand - --generator none --json");
        let piped = command.stdin(File::open(scratch.path(name)).unwrap());
        let piped = serde_json::from_slice::<Value>(&piped.output().unwrap().stdout);
        assert_eq!(piped.ok().as_ref(), Some(&expected), "{name} from a pipe");
    }
    read(&scratch, "plain.csv --output written.jsonl.zst");
    assert_eq!(read(&scratch, "written.jsonl.zst"), expected);
}

#[test]
fn quotes_are_text_in_a_tsv_file_that_a_script_wrote() {
    let scratch = Scratch::new();
    let texts = [
        "\"Never closed",
        "5 foot 3\"",
        "\"Yes,\" she said",
        "\"Last",
    ];
    let lines = (1..).zip(texts).map(|(id, text)| format!("{id}\t{text}\n"));
    scratch.write("collection.tsv", lines.collect::<String>());
    assert_eq!(
        each(&read(&scratch, "collection.tsv"), "text"),
        json!(texts)
    );
}

#[test]
fn flags_name_the_fields_and_no_other_field_is_lost() {
    let scratch = Scratch::new();
    let record = json!({
        "_id": "old", "meta": {"url": "a/b", "year": 1999}, "Name": "Tides", "text": "unused",
        "lead": "The moon", "paragraphs": ["pulls", "the sea"],
    });
    scratch.write_json_lines("a.jsonl", [record]);
    let flags = "--id-field meta.url --title-field name --text-field lead,paragraphs";
    let expected = json!([{
        "id": "a/b", "title": "Tides", "text": "The moon\n\npulls\nthe sea",
        "meta": {"year": 1999}, "original_id": "old", "original_text": "unused",
    }]);
    assert_eq!(read(&scratch, &format!("a.jsonl {flags}")), expected);
    scratch.run(&format!("expand a.jsonl {flags} --output expanded.jsonl"));
    for flags in ["", flags] {
        scratch.build(&format!("expanded.jsonl {flags}"));
        assert_eq!(scratch.found("sea"), ["a/b"]);
    }
    scratch.fails(
        &build_command("a.jsonl --text-field lead,paragrafs"),
        "no record has the field `paragrafs`",
    );
    assert_eq!(scratch.found("sea"), ["a/b"]);

    scratch.write("b.csv", "Tides,\"The moon, mostly\"\nWaves,The wind\n");
    let documents = read(&scratch, "b.csv --columns title,text --generate-ids");
    assert_eq!(each(&documents, "id"), json!(["b.csv:1", "b.csv:2"]));
    assert_eq!(documents[0]["text"], "The moon, mostly");
    scratch.write(
        "c.csv",
        "id,title,summary\n1,Tides,The moon pulls the sea\n",
    );
    assert_has(
        &scratch.run(&build_command("c.csv")).stderr,
        "--text-field summary",
    );
}

#[test]
fn numeric_ids_keep_every_digit() {
    let scratch = Scratch::new();
    let ids = [
        "9007199254740993",
        "1501.00010",
        "123456789012345678901234567890",
        "7.0",
    ];
    scratch.write(
        "a.jsonl",
        ids.map(|id| format!("{{\"id\": {id}, \"text\": \"\"}}\n"))
            .concat(),
    );
    assert_eq!(
        each(&read(&scratch, "a.jsonl"), "id"),
        json!([ids[0], ids[1], ids[2], "7"])
    );
}

#[test]
fn each_file_in_a_folder_of_notes_is_a_document() {
    let scratch = Scratch::new();
    scratch.write(
        "notes/a.md",
        "# The *tides*\r\n\r\nSee [the moon](moon.html) &amp; sun.\r\n\r\n- one\r\n- two",
    );
    scratch.write(
        "notes/deep/b.md",
        "---\ntitle: \"Waves: a primer\"\n---\n# Wind\n<p>blows</p>",
    );
    scratch.write("notes/deep/c.TXT.gz", gzip("\u{feff}Plain *text*\n"));
    scratch.write("notes/package.json", "{}");
    scratch.write("notes/.draft.md", "Hidden");
    let expected = json!([
        {"id": "a.md", "title": "The tides", "text": "See the moon & sun.\none\ntwo"},
        {"id": "deep/b.md", "title": "Waves: a primer", "text": "Wind\nblows", "front_matter": "title: \"Waves: a primer\""},
        {"id": "deep/c.TXT.gz", "title": "", "text": "Plain *text*"},
    ]);
    scratch.run("build notes --index notes/index --generator none");
    #[cfg(unix)]
    std::os::unix::fs::symlink("..", scratch.path("notes/deep/up")).unwrap();
    assert_eq!(read(&scratch, "notes"), expected);
    scratch.write("other/a.md", "Another");
    let both = read(&scratch, "notes/a.md other");
    assert_eq!(each(&both, "id"), json!(["notes/a.md", "other/a.md"]));
}

#[test]
fn files_without_an_extension_are_read_in_the_format_given() {
    let scratch = Scratch::new();
    scratch.write("parts/part-00000", scratch.read("corpus.jsonl"));
    scratch.write("parts/_temporary/part-00001.json", "{");
    scratch.fails(&build_command("parts"), "add --input-format");
    assert_eq!(scratch.build("parts --input-format jsonl")["documents"], 30);
}

#[test]
fn invalid_records_are_skipped_one_by_one_and_listed() {
    let scratch = Scratch::new();
    let trec = |id| format!("<DOC>\n<DOCNO>{id}</DOCNO><TEXT>x</TEXT>\n</DOC>\n");
    #[rustfmt::skip]
    let files = [
        ("a.jsonl", r#"{"id": 1, "text": "x"}"#.to_owned() + "\n", r#"{"id": 9, "te"#, "\n".to_owned() + r#"{"id": 2, "text": "x"}"#),
        ("a.json", "[{\"id\": 1, \"text\": \"x\"},\n".into(), r#"{"id": 9, "text": ["]", tru]}"#, r#",{"id": 2, "text": "x"}]"#.into()),
        ("a.csv", "id,text\n1,x\n".into(), "9,\"stray", "\n2,\"x\"".into()),
        ("a.trec", trec(1), "<DOC>\n<DOCNO>9</DOCNO>\n", trec(2)),
        ("a.bib", "By me@example.org\n@misc{1, title = {x}}\n".into(), "@misc{9, title = {x\n", "@misc{2, title = {x}}".into()),
    ];
    for (name, before, bad, after) in files {
        scratch.write(name, format!("{before}{bad}{after}"));
        let summary = scratch.build(&format!("--skip-invalid {name}"));
        assert_eq!(
            [&summary["documents"], &summary["invalid"]],
            [2, 1],
            "{name}"
        );
        assert_eq!(scratch.found("x"), ["1", "2"]);
        let listed = &skipped(&scratch, "index.invalid.jsonl")[0];
        assert_eq!([&listed["file"], &listed["record"]], [name, bad]);
        assert_eq!(listed["line"], before.lines().count() + 1, "{name}");
    }
    assert_eq!(scratch.build("corpus.jsonl --skip-invalid")["invalid"], 0);
    assert_eq!(scratch.read("index.invalid.jsonl"), "");
}

#[test]
fn skipping_never_costs_an_input_or_the_index() {
    let scratch = Scratch::indexed();
    let before = scratch.hits("salt");
    scratch.write("bad.jsonl", "{\"id\": 1}\n");
    let whole = gzip(&scratch.read("corpus.jsonl"));
    scratch.write("cut.jsonl.gz", &whole[..whole.len() - 9]);
    for (arguments, cause) in [
        (
            "bad.jsonl --skip-invalid",
            "no record is valid; the first is bad.jsonl:1",
        ),
        ("cut.jsonl.gz --skip-invalid", "cannot read the file"),
        (
            "corpus.jsonl bad.jsonl --invalid-file ./bad.jsonl",
            "is an input",
        ),
        (
            "corpus.jsonl bad.jsonl --invalid-file index/meta.json",
            "is the output, or in it",
        ),
    ] {
        scratch.fails(&build_command(arguments), cause);
    }
    assert_eq!(scratch.read("bad.jsonl"), "{\"id\": 1}\n");
    assert_eq!(scratch.hits("salt"), before);
}

#[test]
fn records_past_the_limits_are_refused_and_can_be_skipped() {
    let scratch = Scratch::new();
    let nested = |depth: usize| {
        let (open, close) = ("[".repeat(depth - 1), "]".repeat(depth - 1));
        format!(r#"{{"id": 1, "text": "tide", "deep": {open}{close}}}"#)
    };
    scratch.write("a.jsonl", nested(127));
    scratch.build("a.jsonl");
    assert_has(&scratch.run("search --index index tide").stdout, "[1]");
    for depth in [128, 1_000_000] {
        scratch.write("a.jsonl", nested(depth));
        scratch.fails(&build_command("a.jsonl"), "deeper than 127 levels");
    }
    let doubling = "@string{a = a # a}\n".repeat(64);
    scratch.write("a.bib", format!("@string{{a = {{x}}}}\n{doubling}"));
    scratch.fails(&build_command("a.bib"), "larger than 64 MiB");

    let (line, lines) = (
        "x".repeat(65 << 20),
        ("x".repeat(1 << 20) + "\n").repeat(65),
    );
    let good = r#"{"id": 2, "text": "x"}"#;
    for (name, start, middle, end) in [
        (
            "a.jsonl",
            r#"{"id": 1, "text": ""#,
            &line,
            format!("\"}}\n{good}"),
        ),
        (
            "a.json",
            r#"[{"id": 1, "text": ""#,
            &line,
            format!("\"}},{good}]"),
        ),
        ("a.csv", "id,text\n1,", &line, "\n2,x".into()),
        (
            "a.trec",
            "<DOC>\n",
            &lines,
            "</DOC>\n<DOC><DOCNO>2</DOCNO><TEXT>x</TEXT></DOC>".into(),
        ),
    ] {
        scratch.write(name, [start, middle, &end].concat());
        let documents = read(&scratch, &format!("{name} --invalid-file skipped"));
        assert_eq!(each(&documents, "id"), json!(["2"]), "{name}");
        assert_eq!(
            each(&skipped(&scratch, "skipped"), "cause"),
            json!(["this record is larger than 64 MiB, the limit"])
        );
    }
}

#[test]
fn an_endless_line_is_refused_at_the_limit() {
    let scratch = Scratch::new();
    for start in ["x", "{", "[{", "1\ta\n2\t", "<DOC>\n", "@misc{"] {
        let mut command = scratch.command("expand - --generator none");
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::null());
        let mut child = piped.stderr(Stdio::piped()).spawn().unwrap();
        let mut endless = start.as_bytes().chain(std::io::repeat(b'x').take(1 << 28));
        assert!(
            std::io::copy(&mut endless, &mut child.stdin.take().unwrap()).is_err(),
            "{start}"
        );
        let stderr = child.wait_with_output().unwrap().stderr;
        assert_has(&String::from_utf8_lossy(&stderr), "larger than 64 MiB");
    }
}

#[test]
fn shards_share_out_the_documents_and_the_invalid_records() {
    let scratch = Scratch::new();
    scratch.write("bad.jsonl", "{}\n".repeat(10));
    let whole = read(&scratch, "corpus.jsonl");
    let mut invalid = 0;
    for shard in 0..3 {
        let arguments = format!(
            "corpus.jsonl bad.jsonl --skip-invalid --shard {shard}/3 --output parts/{shard}.jsonl"
        );
        std::fs::create_dir_all(scratch.path("parts")).unwrap();
        let summary = read(&scratch, &arguments);
        assert!(
            (5..=15).contains(&summary["documents"].as_u64().unwrap()),
            "{summary}"
        );
        invalid += summary["invalid"].as_u64().unwrap();
    }
    let joined = read(&scratch, "parts");
    let joined = joined.as_array().unwrap();
    assert_eq!((joined.len(), invalid), (30, 10));
    assert!(
        whole
            .as_array()
            .unwrap()
            .iter()
            .all(|document| joined.contains(document))
    );
    scratch.fails("expand corpus.jsonl --shard 3/3", "shards count from 0");
}
