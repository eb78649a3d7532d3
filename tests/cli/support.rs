//! A scratch folder that starts with the fixtures, and ways to run the binary in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub struct Scratch(TempDir);

/// What a successful command printed.
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(TempDir::new().unwrap());
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/fixtures");
        for entry in fs::read_dir(fixtures).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), scratch.path(entry.file_name())).unwrap();
        }
        scratch
    }

    /// With the fixture corpus in the folder `index`, under the `paper` preset.
    pub fn indexed() -> Self {
        let scratch = Self::new();
        scratch.build("corpus.jsonl --preset paper");
        scratch
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn write_json_lines(&self, name: &str, records: impl IntoIterator<Item = Value>) {
        let lines: Vec<String> = records
            .into_iter()
            .map(|record| format!("{record}\n"))
            .collect();
        self.write(name, lines.concat());
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// The sorted names in a folder.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }

    /// The binary, with `arguments` split at white space.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kpindex"));
        command
            .args(arguments.split_whitespace())
            .current_dir(self.0.path())
            .stdin(Stdio::null());
        command
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Printed {
        let output = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "`{arguments}` failed: {stderr}");
        Printed {
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr,
        }
    }

    /// Runs a command with `--json`, whose whole output must be one JSON value.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).stdout).unwrap()
    }

    /// Runs a command that must fail, without a panic, with a message that holds `cause`.
    #[track_caller]
    pub fn fails(&self, arguments: &str, cause: &str) {
        let output = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "`{arguments}` gave {}: {stderr}",
            output.status
        );
        assert_has(&stderr, cause);
    }

    /// Builds the folder `index` without a model, and returns the summary.
    #[track_caller]
    pub fn build(&self, arguments: &str) -> Value {
        self.json(&build_command(arguments))
    }

    /// The hits of a search of the folder `index`.
    #[track_caller]
    pub fn hits(&self, arguments: &str) -> Vec<Value> {
        serde_json::from_value(self.json(&format!("search --index index {arguments}"))).unwrap()
    }

    /// The ids of those hits.
    #[track_caller]
    pub fn found(&self, arguments: &str) -> Vec<String> {
        self.hits(arguments)
            .iter()
            .map(|hit| hit["id"].as_str().unwrap().to_owned())
            .collect()
    }
}

pub fn build_command(arguments: &str) -> String {
    format!("build --generator none --index index {arguments}")
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}

#[track_caller]
pub fn assert_close(value: &Value, expected: f64) {
    let is_close = value
        .as_f64()
        .is_some_and(|value| (value - expected).abs() < 1e-5);
    assert!(is_close, "expected {expected}, found {value}");
}
