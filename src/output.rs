//! Results go to standard output or a file, and everything else to standard error.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;

/// Prints a line of results. Unlike `println!`, it does not panic on a closed pipe.
pub fn print(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

pub fn write_json_line(output: &mut dyn Write, value: &impl Serialize) -> Result<()> {
    // As an I/O error, so that a closed pipe is recognised.
    serde_json::to_writer(&mut *output, value).map_err(io::Error::from)?;
    Ok(output.write_all(b"\n")?)
}

/// Tells the user something on standard error, if anyone is still listening.
pub fn note(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", printable(&message.to_string()));
}

/// Text from a user's file on one line, without the characters that would command a terminal.
pub fn printable(text: &str) -> String {
    let shown = |character: char| match character {
        '\t' | '\n' | '\r' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if character.is_control() => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.chars().map(shown).collect()
}

/// "1 file", "12,345 files".
pub fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        indicatif::HumanCount(count),
        if count == 1 { "" } else { "s" }
    )
}

/// Lets `write` fill the file at `path`, through gzip if that ends in `.gz`.
///
/// The file appears only when it is whole, and never in place of one of `inputs`.
pub fn write_file<T>(
    path: &Path,
    inputs: &[impl AsRef<Path>],
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let cannot_write = || format!("cannot write {}", path.display());
    if path.exists() && !path.is_file() {
        // A device or a pipe must be written to, not replaced.
        return write_buffered(File::create(path).with_context(cannot_write)?, write);
    }
    let target = fs::canonicalize(path)
        .or_else(|_| std::path::absolute(path))
        .with_context(cannot_write)?;
    let is_input = inputs
        .iter()
        .any(|input| fs::canonicalize(input).is_ok_and(|input| input == target));
    ensure!(
        !is_input,
        "{} is an input; write to another file",
        path.display()
    );
    let folder = target.parent().filter(|folder| folder.is_dir());
    let folder = folder
        .context("its folder does not exist")
        .with_context(cannot_write)?;
    // Created by us, because `tempfile` would make it unreadable to other users.
    let mut partial = tempfile::Builder::new()
        .make_in(folder, |path| File::create_new(path))
        .with_context(cannot_write)?;
    let value = if path.extension().is_some_and(|extension| extension == "gz") {
        let mut encoder = GzEncoder::new(&mut partial, Compression::default());
        let value = write_buffered(&mut encoder, write)?;
        encoder.finish().with_context(cannot_write)?;
        value
    } else {
        write_buffered(&mut partial, write)?
    };
    partial.persist(&target).with_context(cannot_write)?;
    Ok(value)
}

pub fn write_buffered<T>(
    output: impl Write,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let mut output = BufWriter::new(output);
    let value = write(&mut output)?;
    output.flush()?;
    Ok(value)
}
