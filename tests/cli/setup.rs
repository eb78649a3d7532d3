//! Setting up: bundles, damaged downloads, help and completions.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use crate::support::{Scratch, assert_has};

const EXPAND: &str = "expand --text tides --device cpu";

/// Runs the bundle's own program where it has no pip, no hub and no other cache.
fn run_offline(scratch: &Scratch, arguments: &str) -> Output {
    Command::new(scratch.path("moved/kpindex"))
        .args(arguments.split_whitespace())
        .current_dir(scratch.path(""))
        .env_clear()
        .env("PATH", "")
        .env("HOME", scratch.path("home"))
        .env("HF_ENDPOINT", "no-hub:")
        .output()
        .unwrap()
}

#[track_caller]
fn assert_fails(output: &Output, cause: &str) {
    assert_has(&String::from_utf8_lossy(&output.stderr), cause);
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn a_bundle_works_without_network_and_names_a_damaged_runtime() {
    let scratch = Scratch::new();
    scratch.fails("setup --bundle .", "choose a new or empty folder");
    let report = scratch.json("setup --bundle bundle --device cpu");
    let runtime = Path::new(report["runtime"].as_str().unwrap());
    let runtime = runtime.strip_prefix(scratch.path("bundle").canonicalize().unwrap());
    let runtime = scratch.path("moved").join(runtime.unwrap());
    fs::rename(scratch.path("bundle"), scratch.path("moved")).unwrap();
    let expected = scratch.run(EXPAND).stdout.into_bytes();
    assert_eq!(run_offline(&scratch, EXPAND).stdout, expected);
    assert!(!scratch.path("home").exists());
    let with_other_model = run_offline(&scratch, &format!("{EXPAND} --model some/other"));
    assert_fails(&with_other_model, "lacks hub/some/other");

    let mut library = fs::read(&runtime).unwrap();
    let middle = library.len() / 2;
    library[middle] ^= 1;
    for damaged in [&library[..], &library[..middle]] {
        fs::write(&runtime, damaged).unwrap();
        assert_fails(
            &run_offline(&scratch, EXPAND),
            "is damaged (its checksum is wrong); run `kpindex setup`",
        );
    }
    if cfg!(target_os = "linux") {
        let named = scratch
            .command(EXPAND)
            .env("ORT_DYLIB_PATH", &runtime)
            .output();
        assert_fails(&named.unwrap(), "is damaged (its end is missing)");
    }
    scratch.run("setup --bundle moved --device cpu");
    assert_eq!(run_offline(&scratch, EXPAND).stdout, expected);
}

#[test]
#[cfg(target_os = "linux")]
fn setup_names_the_missing_driver() {
    if Path::new("/dev/nvidiactl").exists() {
        return;
    }
    let scratch = Scratch::new();
    // Naming a runtime spares the test the download of the GPU's.
    let runtime = scratch.json("setup")["runtime"].take();
    let mut command = scratch.command("setup --cuda");
    let output = command
        .env("ORT_DYLIB_PATH", runtime.as_str().unwrap())
        .output();
    assert_fails(&output.unwrap(), "cannot load libcuda.so.1");
}

#[test]
fn completions_know_the_commands_and_their_flags() {
    let scratch = Scratch::new();
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = scratch.run(&format!("completions {shell}")).stdout;
        assert_has(&script, "reproduce");
        assert_has(&script, "skip-invalid");
    }
}

#[test]
fn every_command_has_examples_whose_flags_exist() {
    let scratch = Scratch::new();
    let overview = scratch.run("--help").stdout;
    let commands = overview.lines().skip_while(|&line| line != "Commands:");
    let commands = commands
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    let commands: Vec<&str> = commands.filter(|&name| name != "help").collect();
    assert!(commands.contains(&"completions"));
    for command in commands {
        let help = scratch.run(&format!("{command} --help")).stdout;
        let (usage, examples) = help.split_once("Examples:").expect(command);
        assert_has(examples, &format!("kpindex {command}"));
        for flag in examples
            .split_whitespace()
            .filter(|word| word.starts_with("--"))
        {
            assert_has(usage, flag);
        }
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_success() {
    let scratch = Scratch::indexed();
    for arguments in [
        "--help",
        "completions bash",
        "expand corpus.jsonl --generator none",
        "search --index index salt",
        "search --index index salt --json",
        "search --index index --topics topics.tsv",
        "eval --qrels qrels.txt anserini-bm25.run",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = scratch.command(arguments).stdout(writer).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        let is_quiet = !stderr.contains("error") && !stderr.contains("panic");
        assert!(output.status.success() && is_quiet, "{arguments}: {stderr}");
    }
}

#[test]
#[cfg(unix)]
fn a_private_output_stays_private() {
    use std::os::unix::fs::PermissionsExt;

    let scratch = Scratch::new();
    scratch.write("out.jsonl", "");
    fs::set_permissions(scratch.path("out.jsonl"), fs::Permissions::from_mode(0o600)).unwrap();
    scratch.run("expand corpus.jsonl --generator none --output out.jsonl");
    let written = fs::metadata(scratch.path("out.jsonl")).unwrap();
    assert_eq!(
        (written.permissions().mode() & 0o777, written.len() > 0),
        (0o600, true)
    );
}
