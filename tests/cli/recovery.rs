//! Kills, full disks, second writers and damaged files.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rand::prelude::*;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{Scratch, assert_has, build_command};

const QUERY: &str = "search ranking users neural --hits 500";

/// Documents of the sample's words, in random order.
fn documents(count: usize) -> Vec<Value> {
    let sample = include_str!("../../sample/corpus.jsonl");
    let texts = sample
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let text: String = texts
        .map(|record| format!("{} ", record["text"].as_str().unwrap()))
        .collect();
    let words: Vec<&str> = text.split_whitespace().collect();
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let document = |id| {
        let start = random.random_range(0..words.len() - 40);
        json!({"id": id, "text": words[start..start + 40].join(" ")})
    };
    (0..count).map(document).collect()
}

fn start(scratch: &Scratch, arguments: &str) -> Child {
    let mut command = scratch.command(arguments);
    command
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn twenty_kills_leave_the_old_index_or_the_new_and_then_the_unbroken_result() {
    let scratch = Scratch::new();
    scratch.write_json_lines("many", documents(80));
    let started = Instant::now();
    scratch.run("build many --index index");
    let (whole_run, new) = (started.elapsed(), scratch.hits(QUERY));
    scratch.build("corpus.jsonl");
    let (old, mut random) = (scratch.hits(QUERY), ChaCha8Rng::seed_from_u64(2));
    for round in 0..20 {
        // Every other run starts without a folder, and is killed while that is being made.
        let (folder, most) = [("index", 1.0), ("fresh", 0.01)][round % 2];
        let child = start(&scratch, &format!("build many --index {folder}"));
        sleep(whole_run.mul_f64(random.random_range(0.0..most)));
        kill(child);
        assert!([&old, &new].contains(&&scratch.hits(QUERY)));
        if folder == "fresh" {
            scratch.run("build corpus.jsonl --generator none --index fresh");
            fs::remove_dir_all(scratch.path("fresh")).unwrap();
        }
    }
    scratch.run("build many --index index");
    assert_eq!(scratch.hits(QUERY), new);
    assert!(!scratch.path("index/expansions.resume").exists());
}

/// Feeds `documents` to a command until its journal holds some, and leaves it running.
fn feed_until_recorded(scratch: &Scratch, arguments: &str, journal: &str) -> Child {
    let mut child = start(scratch, arguments);
    for document in documents(100_000) {
        if fs::metadata(scratch.path(journal)).is_ok_and(|file| file.len() > 10_000) {
            return child;
        }
        writeln!(child.stdin.as_ref().unwrap(), "{document}").unwrap();
        sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    panic!("{journal} stayed empty: {:?}", child.wait());
}

#[test]
fn expand_resumes_unless_the_text_or_the_model_has_changed() {
    let scratch = Scratch::new();
    let mut documents = documents(8);
    documents[0]["text"] = json!("A changed abstract on image retrieval");
    scratch.write_json_lines("few", documents);
    scratch.run("expand few --output unbroken");
    let child = feed_until_recorded(&scratch, "expand - --output out", "out.resume");
    scratch.fails("expand few --output out", "another process is writing");
    kill(child);
    let journal = fs::read(scratch.path("out.resume")).unwrap();
    let mut damaged = journal.clone();
    damaged[200] ^= 1;
    for (journal, options, resumed) in [
        (&journal[..], "--decoding bank", 0),
        (&damaged[..], "", 0),
        (&journal[..journal.len() - 9], "", 7),
    ] {
        scratch.write("out.resume", journal);
        assert_eq!(
            scratch.json(&format!("expand few --output out {options}"))["resumed"],
            resumed
        );
        assert_eq!(
            scratch.read("out") == scratch.read("unbroken"),
            options.is_empty()
        );
        let is_leftover = |name: &String| name == "out.resume" || name.starts_with(".kpindex");
        assert!(!scratch.list("").iter().any(is_leftover));
    }
    scratch.write("out.resume", "my own notes");
    scratch.fails("expand few --output out", "another file is there");
    assert_eq!(scratch.read("out.resume"), "my own notes");
}

#[test]
fn a_first_build_keeps_its_work_through_a_bad_record() {
    let scratch = Scratch::new();
    scratch.write_json_lines("few", documents(8));
    let mut child =
        feed_until_recorded(&scratch, "build - --index index", "index/expansions.resume");
    scratch.fails(&build_command("few"), "another process is writing");
    writeln!(child.stdin.take().unwrap(), "{{broken").unwrap();
    assert!(!child.wait().unwrap().success());
    assert_eq!(scratch.json("build few --index index")["resumed"], 8);
}

#[cfg(unix)]
#[test]
fn a_full_disk_is_an_error_that_leaves_the_old_index() {
    let scratch = Scratch::new();
    scratch.write_json_lines("many", documents(40));
    scratch.run("expand many --output ready");
    scratch.build("corpus.jsonl");
    let (old, files) = (scratch.hits(QUERY), scratch.list("index"));
    for arguments in [
        "build many --index index --generator none --threads 1",
        "build ready --index index",
        "expand many --output out",
    ] {
        // Writes past the limit fail as they do on a full disk.
        let script = format!("trap '' XFSZ; ulimit -f 8; exec \"$0\" {arguments}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_kpindex")]);
        let output = shell.current_dir(scratch.path("")).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert_has(&String::from_utf8_lossy(&output.stderr), "cannot write");
        assert_eq!(
            (&scratch.hits(QUERY), &scratch.list("index")),
            (&old, &files)
        );
        assert!(!scratch.path("out").exists());
    }
}

#[test]
fn damage_to_any_file_of_an_index_gives_the_right_hits_or_an_error() {
    let scratch = crate::weigh::corpus();
    scratch.build("expanded --threads 1");
    let search = "search --index index name3 shared4 --json --explain";
    let (right, mut random) = (scratch.run(search).stdout, ChaCha8Rng::seed_from_u64(3));
    for name in scratch.list("index") {
        let name = format!("index/{name}");
        let whole = fs::read(scratch.path(&name)).unwrap();
        for round in (0..12).filter(|_| !whole.is_empty()) {
            let (mut damaged, at) = (whole.clone(), random.random_range(0..whole.len()));
            match round % 4 {
                0 => damaged.truncate(at),
                _ => damaged[at] ^= 1 << random.random_range(0..8),
            }
            scratch.write(&name, damaged);
            let output = scratch.command(search).output().unwrap();
            let is_right = output.status.success() && output.stdout == right.as_bytes();
            assert!(
                is_right || output.status.code() == Some(1),
                "{name} at {at}: {output:?}"
            );
        }
        scratch.write(&name, whole);
    }
}

#[test]
fn searches_during_rebuilds_never_fail() {
    let scratch = Scratch::indexed();
    let right = scratch.hits(QUERY);
    std::thread::scope(|scope| {
        let builds = scope
            .spawn(|| (0..30).for_each(|_| drop(scratch.build("corpus.jsonl --preset paper"))));
        while !builds.is_finished() {
            assert_eq!(scratch.hits(QUERY), right);
        }
    });
}
