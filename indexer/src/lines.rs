//! The one way in which text files are read.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use flate2::read::MultiGzDecoder;

const BUFFER_BYTES: usize = 1 << 16;
const NOT_UTF8: &str =
    "this is not UTF-8 text; save the file as UTF-8 (or name it .gz if it is gzip)";

/// A cursor over the lines of a UTF-8 file that knows where it is, for error messages.
pub struct Lines {
    name: String,
    reader: BufReader<Box<dyn Read + Send>>,
    line: String,
    number: usize,
    repeat: bool,
}

impl Lines {
    /// Opens a file, through gzip if its name ends in `.gz`, or standard input for `-`.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_counting(path, Arc::default())
    }

    /// Also adds to `bytes_read` what is read from the disk.
    pub(crate) fn open_counting(path: &Path, bytes_read: Arc<AtomicU64>) -> Result<Self> {
        let mut name = path.display().to_string();
        let source: Box<dyn Read + Send> = if name == "-" {
            name = "standard input".to_owned();
            Box::new(io::stdin())
        } else {
            ensure!(!path.is_dir(), "{name} is a folder, not a file");
            let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
            let file = CountedFile { file, bytes_read };
            if name.to_lowercase().ends_with(".gz") {
                Box::new(MultiGzDecoder::new(file))
            } else {
                Box::new(file)
            }
        };
        Ok(Self {
            name,
            reader: BufReader::with_capacity(BUFFER_BYTES, source),
            line: String::new(),
            number: 0,
            repeat: false,
        })
    }

    /// Moves to the next line that is not blank. Returns false at the end of the file.
    pub fn advance(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.repeat) {
            return Ok(true);
        }
        loop {
            self.line.clear();
            self.number += 1;
            match self.reader.read_line(&mut self.line) {
                Ok(0) => return Ok(false),
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    return Err(self.error(NOT_UTF8));
                }
                Err(error) => return Err(self.error(format!("cannot read the file: {error}"))),
            }
            if self.number == 1 {
                self.check_first_line()?;
            }
            if !self.current().trim().is_empty() {
                return Ok(true);
            }
        }
    }

    /// Catches files that would otherwise pass for one long or garbled line.
    fn check_first_line(&self) -> Result<()> {
        if self.line.contains('\0') {
            Err(self.error(NOT_UTF8))
        } else if !self.line.ends_with('\n') && self.current().contains('\r') {
            Err(self.error("lines end in a bare CR; save the file with LF or CRLF line ends"))
        } else {
            Ok(())
        }
    }

    /// The next line that is not blank, which the next [`advance`](Self::advance) gives again.
    pub fn peek(&mut self) -> Result<Option<&str>> {
        self.repeat = self.advance()?;
        Ok(self.repeat.then(|| self.current().trim()))
    }

    /// The current line, without its end, a byte order mark or a DOS end-of-file mark.
    pub fn current(&self) -> &str {
        self.line
            .trim_start_matches('\u{feff}')
            .trim_end_matches(['\n', '\r', '\u{1a}'])
    }

    /// The number of the current line, from 1.
    pub fn number(&self) -> usize {
        self.number
    }

    /// The file's name as the user gave it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// An error at the current line.
    pub fn error(&self, cause: impl Display) -> anyhow::Error {
        self.error_at(self.number, cause)
    }

    /// An error at another line of this file.
    pub fn error_at(&self, line: usize, cause: impl Display) -> anyhow::Error {
        anyhow!("{}:{line}: {cause:#}", self.name)
    }

    /// The rest of the file as one string, in which every line keeps its number.
    pub fn read_rest(&mut self) -> Result<String> {
        let mut text = String::new();
        let mut line = 1;
        while self.advance()? {
            text.extend(std::iter::repeat_n('\n', self.number - line));
            text.push_str(self.current());
            line = self.number;
        }
        Ok(text)
    }

    /// An error at a byte offset of the text that [`read_rest`](Self::read_rest) returned.
    pub fn error_in(&self, text: &str, offset: usize, cause: impl Display) -> anyhow::Error {
        let line_ends = text.bytes().take(offset).filter(|&byte| byte == b'\n');
        self.error_at(line_ends.count() + 1, cause)
    }
}

struct CountedFile {
    file: File,
    bytes_read: Arc<AtomicU64>,
}

impl Read for CountedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.file.read(buffer)?;
        self.bytes_read.fetch_add(bytes as u64, Ordering::Relaxed);
        Ok(bytes)
    }
}
