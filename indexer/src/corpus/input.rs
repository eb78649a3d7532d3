//! The bytes of a file or of standard input, decompressed.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;

const BUFFER_BYTES: usize = 1 << 16;
const HEAD_BYTES: usize = 4096;
/// As large as `zstd --long` goes; the decoder's own limit is lower.
const ZSTD_WINDOW_LOG: u32 = 31;

type Bytes = Box<dyn Read + Send>;

pub struct Input {
    /// As the user gave it.
    pub name: String,
    /// The first bytes, up to the end of a line with text. `reader` gives them again.
    pub head: Vec<u8>,
    pub is_compressed: bool,
    pub reader: BufReader<Bytes>,
}

impl Input {
    /// Opens a file, or standard input for `-`, and adds to `bytes_read` what is read of it.
    pub fn open(path: &Path, bytes_read: Arc<AtomicU64>) -> Result<Self> {
        let name = path.display().to_string();
        if name == "-" {
            return Self::new("standard input".to_owned(), Box::new(io::stdin()));
        }
        ensure!(!path.is_dir(), "{name} is a folder, not a file");
        let file = File::open(path).with_context(|| format!("cannot open {name}"))?;
        Self::new(name, Box::new(CountedFile { file, bytes_read }))
    }

    fn new(name: String, bytes: Bytes) -> Result<Self> {
        let open = || {
            let (head, bytes) = peek(bytes)?;
            // By content, since a pipe has no name.
            let decompressed: Bytes = match head[..] {
                [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(bytes)),
                [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                    let mut decoder = zstd::Decoder::new(bytes)?;
                    decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                    Box::new(decoder)
                }
                _ => return Ok((head, bytes, false)),
            };
            peek(decompressed).map(|(head, bytes)| (head, bytes, true))
        };
        let (head, bytes, is_compressed) =
            open().with_context(|| format!("{name}: cannot read the file"))?;
        Ok(Self {
            name,
            head,
            is_compressed,
            reader: BufReader::with_capacity(BUFFER_BYTES, bytes),
        })
    }

    /// The start of the first line that is not blank.
    pub fn first_line(&self) -> String {
        first_line(&self.head).0
    }
}

/// Also says whether the line's end is there.
fn first_line(head: &[u8]) -> (String, bool) {
    let text = String::from_utf8_lossy(head);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let line = text.split(['\n', '\r']).next().unwrap_or_default();
    (line.trim_end().to_owned(), line.len() < text.len())
}

/// Waits for no more than a line, so that a slow pipe is not held up.
fn peek(mut bytes: Bytes) -> io::Result<(Vec<u8>, Bytes)> {
    let mut head = Vec::new();
    let mut buffer = [0; HEAD_BYTES];
    while head.len() < HEAD_BYTES && !first_line(&head).1 {
        match bytes.read(&mut buffer)? {
            0 => return Ok((head.clone(), Box::new(Cursor::new(head)))),
            length => head.extend(&buffer[..length]),
        }
    }
    Ok((head.clone(), Box::new(Cursor::new(head).chain(bytes))))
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
