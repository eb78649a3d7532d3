//! Numbered files of a bounded size.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;

#[derive(Clone, Copy)]
pub struct PartKind {
    pub prefix: &'static str,
    pub suffix: &'static str,
    /// Exceeded only by a part with a single document.
    pub most_bytes: usize,
}

impl PartKind {
    pub fn matches(self, name: &str) -> bool {
        let number = (name.strip_prefix(self.prefix)).and_then(|end| end.strip_suffix(self.suffix));
        number.is_some_and(|number| number.parse::<u64>().is_ok())
    }
}

pub struct Parts<'a> {
    folder: &'a Path,
    kind: PartKind,
    count: u64,
    file: Option<BufWriter<File>>,
    bytes: usize,
}

impl<'a> Parts<'a> {
    pub fn new(folder: &'a Path, kind: PartKind) -> Self {
        Self {
            folder,
            kind,
            count: 0,
            file: None,
            bytes: 0,
        }
    }

    /// Keeps the lines of one document in one part.
    pub fn write(&mut self, lines: &str) -> Result<()> {
        if self.bytes + lines.len() > self.kind.most_bytes {
            self.close()?;
        }
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                self.count += 1;
                let PartKind { prefix, suffix, .. } = self.kind;
                let name = format!("{prefix}{:06}{suffix}", self.count);
                BufWriter::new(File::create_new(self.folder.join(name))?)
            }
        };
        self.bytes += lines.len();
        Ok(self.file.insert(file).write_all(lines.as_bytes())?)
    }

    fn close(&mut self) -> Result<()> {
        self.bytes = 0;
        Ok(self.file.take().map_or(Ok(()), |mut file| file.flush())?)
    }

    /// Returns the number of parts.
    pub fn finish(mut self) -> Result<u64> {
        self.close().map(|()| self.count)
    }
}
