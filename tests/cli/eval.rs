//! Metrics, comparisons and the report.

use serde_json::{Value, json};

use crate::support::{Scratch, assert_close, assert_has};

fn metrics(scratch: &Scratch, arguments: &str) -> Value {
    scratch.json(&format!("eval {arguments}"))["runs"][0]["metrics"].take()
}

#[test]
fn metrics_are_trec_evals_with_unanswered_topics_as_zero() {
    // From pytrec_eval 0.5.11: its sums over the four answered topics, divided by five.
    let expected = [
        ("recall.2", 0.633333),
        ("P.5", 0.24),
        ("map", 0.6),
        ("map_cut.2", 0.533333),
        ("ndcg", 0.687035),
        ("ndcg_cut.3", 0.687035),
        ("recip_rank", 0.7),
    ];
    let scratch = Scratch::new();
    let names = expected.map(|(name, _)| name).join(",");
    let values = metrics(
        &scratch,
        &format!("--qrels qrels.txt anserini-bm25.run --metric {names}"),
    );
    for (name, value) in expected {
        assert_close(&values[name], value);
    }
    let printed = scratch.run("eval --qrels qrels.txt anserini-bm25.run -m mrr@1 --per-topic");
    assert_has(
        &printed.stderr,
        "no hits for 1 judged topic, such as 5; each counts as 0",
    );
    assert_has(
        &printed.stdout,
        "| 2                          |       0.0000 |",
    );
    assert_has(&printed.stdout, "| anserini-bm25.run |       0.6000 |");
}

#[test]
fn scores_order_a_run_and_ties_go_to_the_later_id() {
    let scratch = Scratch::new();
    scratch.write("qrels", "1 0 a 1\n1 0 c -1\n");
    scratch.write(
        "run",
        "1 Q0 a 1 2.00000001 x\n1 Q0 b 2 2 x\n1 Q0 c 3 1e1 x\n9 Q0 a 1 1 x\n",
    );
    assert_close(
        &metrics(&scratch, "--qrels qrels run -m recip_rank")["recip_rank"],
        1.0 / 3.0,
    );
}

#[test]
fn qrels_give_the_same_figures_however_they_were_saved() {
    let scratch = Scratch::new();
    let expected = metrics(&scratch, "--qrels qrels.txt anserini-bm25.run");
    let clean = scratch.read("qrels.txt");
    for (header, row) in [
        ("query-id\tcorpus-id\tscore\n", "TOPIC\tDOCUMENT\tGRADE\n"),
        (
            "\u{feff}Score;Query ID;Doc_ID\r\n;;\r\n",
            "GRADE.0;\"TOPIC\";DOCUMENT\r\n",
        ),
        ("", "TOPIC, DOCUMENT, GRADE\n"),
        ("", "TOPIC\t[1,2,3]  DOCUMENT GRADE \n\n"),
    ] {
        let rows = clean.lines().map(|line| {
            let fields: Vec<&str> = line.split(' ').collect();
            row.replace("TOPIC", fields[0])
                .replace("DOCUMENT", fields[2])
                .replace("GRADE", fields[3])
        });
        scratch.write("qrels", header.to_owned() + &rows.collect::<String>());
        assert_eq!(
            metrics(&scratch, "--qrels qrels anserini-bm25.run"),
            expected,
            "{row}"
        );
    }
}

#[test]
fn mismatched_or_broken_files_get_a_message() {
    let scratch = Scratch::new();
    for (qrels, run, cause) in [
        (
            "1 0 a 1",
            "01 Q0 a 1 1 x",
            "share no topic: it has ids like `01`, the qrels like `1`",
        ),
        (
            "1 0 a 1",
            "1 Q0 doc-a 1 1 x",
            "share no document: it has ids like `doc-a`",
        ),
        (
            "1 0 a 1",
            "1 Q0 a 1 2 x\n1 Q0 a 2 1 x",
            "run:2: document a is ranked twice",
        ),
        ("1 0 a 1", "1 Q0 a 1 NaN x", "run:1: the score `NaN`"),
        (
            "1 0 a 1",
            "1 0 a 1",
            "run:1: expected `topic Q0 document rank score tag`",
        ),
        (
            "1 0 a 1\n1 0 a 2",
            "1 Q0 a 1 1 x",
            "qrels:2: document a has two grades",
        ),
        ("1 0 a 0.5", "1 Q0 a 1 1 x", "qrels:1: the grade `0.5`"),
        ("1 0 a 1\n1 0 7", "1 Q0 a 1 1 x", "qrels:2: found 3 fields"),
    ] {
        scratch.write("qrels", qrels);
        scratch.write("run", run);
        scratch.fails("eval --qrels qrels run", cause);
    }
    scratch.fails("eval --qrels qrels.txt run -m recall", "expected recall.K");
}

/// Writes qrels, and runs `base` and `new` whose P@20 differs by `changes` twentieths.
fn write_runs_that_differ(scratch: &Scratch, changes: &[i32]) {
    let lines = |count: &dyn Fn(i32) -> i32, line: &dyn Fn(usize, i32) -> String| -> String {
        let topics = changes.iter().enumerate();
        topics
            .flat_map(|(topic, &change)| {
                (0..count(change)).map(move |document| line(topic, document))
            })
            .collect()
    };
    let run_line = |topic, document| format!("{topic} Q0 d{document} 1 1 x\n");
    scratch.write(
        "qrels",
        lines(&|_| 20, &|topic, document| {
            format!("{topic} 0 d{document} 1\n")
        }),
    );
    scratch.write("base", lines(&|_| 10, &run_line));
    scratch.write("new", lines(&|change| 10 + change, &run_line));
}

fn comparison(scratch: &Scratch, arguments: &str, run: usize) -> Value {
    scratch.json(&format!("eval --qrels qrels -m P.20 {arguments}"))["runs"][run]["comparisons"]["P.20"].take()
}

#[test]
fn comparisons_agree_with_scipy() {
    let scratch = Scratch::new();
    write_runs_that_differ(&scratch, &[3, -1, 4, 1, -5, 9, 2, 6, 0, 5, 3, -2]);
    let compared = comparison(&scratch, "base new", 1);
    assert_close(&compared["difference"], 25.0 / 240.0);
    assert_close(&compared["interval"][0], -0.0165827);
    assert_close(&compared["interval"][1], 0.2249160);
    assert_close(&compared["p"], 0.0841324);
    assert_eq!(
        [&compared["wins"], &compared["ties"], &compared["losses"]],
        [8, 1, 3]
    );
    assert_close(
        &comparison(&scratch, "base new --test wilcoxon", 1)["p"],
        0.0859375,
    );
    assert_close(
        &comparison(&scratch, "base new --test randomisation", 1)["p"],
        0.0986328,
    );

    // Too many topics for either test to be exact.
    write_runs_that_differ(
        &scratch,
        &(0..80).map(|topic| topic * 7 % 11 - 4).collect::<Vec<_>>(),
    );
    assert_close(
        &comparison(&scratch, "base new --test wilcoxon", 1)["p"],
        0.0121915,
    );
    let sampled = comparison(&scratch, "base new --test randomisation", 1)["p"]
        .as_f64()
        .unwrap();
    assert!((sampled - 0.0117).abs() < 0.0015, "{sampled}");
}

#[test]
fn holm_corrects_for_every_run_compared() {
    let scratch = Scratch::new();
    write_runs_that_differ(&scratch, &[3, -1, 4, 1, -5, 9, 2, 6, 0, 5, 3, -2]);
    for (run, expected) in [(1, 1.0), (2, 3.0 * 0.0841324), (3, 3.0 * 0.0841324)] {
        assert_close(
            &comparison(&scratch, "base base new new", run)["p_holm"],
            expected,
        );
    }
}

#[test]
fn degenerate_differences_give_no_nan() {
    let scratch = Scratch::new();
    for (changes, p) in [
        (&[2][..], json!(null)),
        (&[0, 0, 0], json!(1.0)),
        (&[2, 2, 2], json!(0.0)),
    ] {
        write_runs_that_differ(&scratch, changes);
        assert!(
            !scratch
                .run("eval --qrels qrels base new")
                .stdout
                .contains("NaN")
        );
        let found = comparison(&scratch, "base new", 1)["p"].as_f64();
        assert_eq!(
            found.map(|p| (p * 1e9).round()),
            p.as_f64().map(|p| p * 1e9)
        );
    }
}

#[test]
fn the_report_is_self_contained_and_keeps_text_as_text() {
    let scratch = Scratch::new();
    write_runs_that_differ(&scratch, &[3, 0, -1, 4]);
    scratch.write("a&b.run", scratch.read("new"));
    scratch.write("topics", "3\t<script>alert(1)</script>\n2\tthe worst\n");
    scratch.run("eval --qrels qrels base a&b.run -m P.20 --report page.html --topics topics");
    let page = scratch.read("page.html");
    assert!(
        !["<script", "src=", "href=", "a&b"]
            .iter()
            .any(|part| page.contains(part))
    );
    assert_has(&page, "<td>a&amp;b.run<td>0.5750<td>+0.0750");
    assert_eq!(
        (
            page.matches("<rect class=\"gain\"").count(),
            page.matches("<rect class=\"loss\"").count()
        ),
        (2, 1)
    );
    let (helped, hurt) = page
        .split_once("Most helped")
        .unwrap()
        .1
        .split_once("Most hurt")
        .unwrap();
    assert_has(
        helped,
        "Difference\n<tr><td>3<span class=\"query\">&lt;script&gt;alert(1)",
    );
    assert_has(hurt, "the worst</span><td>0.5000<td>0.4500<td>-0.0500");
}
