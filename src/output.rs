//! Results go to standard output or a file, and everything else to standard error.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use kpindex_models::whole_file::write_whole;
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

/// The place that `path` leads to, through any links, whether or not a file is there yet.
pub fn resolve(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        match path.parent().zip(path.file_name()) {
            Some((folder, name)) => resolve(folder).join(name),
            None => path,
        }
    })
}

/// Refuses to write to a file that is one of `inputs`.
pub fn ensure_not_input(path: &Path, inputs: &[impl AsRef<Path>]) -> Result<()> {
    let target = resolve(path);
    // Standard input may have been redirected from the file.
    let is_target = |input: &Path| match input == Path::new("-") {
        true => resolve(Path::new("/dev/stdin")) == target,
        false => resolve(input) == target,
    };
    ensure!(
        !(path.is_file() && inputs.iter().map(AsRef::as_ref).any(is_target)),
        "{} is an input; write to another file",
        path.display()
    );
    Ok(())
}

/// Lets `write` fill the file at `path`, compressed if that ends in `.gz` or `.zst`.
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
        return write_compressed(path, File::create(path).with_context(cannot_write)?, write);
    }
    ensure_not_input(path, inputs)?;
    let target = resolve(path);
    (target.parent().filter(|folder| folder.is_dir()))
        .context("its folder does not exist")
        .with_context(cannot_write)?;
    write_whole(&target, |file| write_compressed(path, file, write))
}

/// Compresses as the ending of `name` asks.
fn write_compressed<T>(
    name: &Path,
    output: impl Write,
    write: impl FnOnce(&mut dyn Write) -> Result<T>,
) -> Result<T> {
    let extension = name.extension().unwrap_or_default().to_ascii_lowercase();
    if extension == "gz" {
        let mut encoder = GzEncoder::new(output, Compression::default());
        let value = write_buffered(&mut encoder, write)?;
        encoder.finish()?;
        Ok(value)
    } else if extension == "zst" || extension == "zstd" {
        let mut encoder = zstd::Encoder::new(output, zstd::DEFAULT_COMPRESSION_LEVEL)?;
        encoder.include_checksum(true)?;
        let value = write_buffered(&mut encoder, write)?;
        encoder.finish()?;
        Ok(value)
    } else {
        write_buffered(output, write)
    }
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
