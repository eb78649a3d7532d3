//! The topic formats.

use crate::support::{Scratch, assert_has};

/// Each topic with its first hit.
fn first_hits(scratch: &Scratch, topics: &str, options: &str) -> String {
    scratch.write("topics", topics);
    let run = scratch
        .run(&format!(
            "search --index index --topics topics --hits 1 {options}"
        ))
        .stdout;
    let lines = run
        .lines()
        .map(|line| line.split(' ').take(3).collect::<Vec<_>>().join(" "));
    lines.collect::<Vec<_>>().join(", ").replace(" Q0 ", ":")
}

#[test]
fn every_format_keeps_ids_unchanged() {
    let scratch = Scratch::indexed();
    for topics in [
        "q123\tglacier\n007\tpostings in blocks\n37_3\tfoxes: urban\n",
        "\u{feff}Query\tQID\r\n\t\r\nglacier\tq123\r\n\"postings in blocks\"\t\"007\"\r\nfoxes\t37_3",
        r#"{"_id": "q123", "text": "glacier", "metadata": {}}
           {"_id": "007", "text": "postings in blocks"}
           {"qid": "37_3", "query": "foxes"}"#,
        "<top>\n<num> Number: q123\n<title> Topic: glacier\n<desc> Description:\nsalt\n</top>\n\
         <top><num>007</num><title>postings <in> blocks</title></top>\n\
         <TOP>\n<NUM> Number: 37_3\n<TITLE>\nfoxes: zeppelin\n</TOP>",
    ] {
        assert_eq!(
            first_hits(&scratch, topics, ""),
            "q123:d14, 007:007, 37_3:d24",
            "{topics}"
        );
    }
}

#[test]
fn descriptions_are_the_queries_when_titles_are_shared() {
    let scratch = Scratch::indexed();
    let topics = "<top>\n<num> Number: 1\n<title> chess\n<desc> Description:\nalpine\nice\n<narr> Narrative:\nviolin\n</top>\n\
                  <top>\n<num> Number: 2\n<title> chess\n<desc> Description:\nfoxes\n<narr> Narrative:\n</top>\n";
    assert_eq!(first_hits(&scratch, topics, ""), "1:d14, 2:d24");
    assert_has(
        &scratch.run("search --index index --topics topics").stderr,
        "the queries are the descriptions",
    );
    assert_eq!(
        first_hits(&scratch, topics, "--topic-field title"),
        "1:d26, 2:d26"
    );
    assert_eq!(
        first_hits(&scratch, topics, "--topic-field narrative"),
        "1:d18"
    );
    assert_eq!(
        first_hits(&scratch, topics, "--topic-field narrative,description"),
        "1:d14, 2:d24"
    );
}

#[test]
fn bad_topics_are_named_by_line_and_cause() {
    let scratch = Scratch::indexed();
    for (topics, cause) in [
        ("1\ta\n\n1\tb\n", "topics:3: topic 1 occurs twice"),
        ("1,glacier\n", "topics:1: expected a topic id, a tab"),
        ("my topic\tglacier\n", "`my topic` holds white space"),
        ("1\tglacier\r2\tfoxes\r", "lines end in a bare CR"),
        (
            "<top>\n<num>1\n<title>a\n</top>\n<top>\n<title>b\n</top>",
            "topics:5: this topic has no id",
        ),
        ("", "holds no topics"),
    ] {
        scratch.write("topics", topics);
        scratch.fails("search --index index --topics topics", cause);
    }
}
