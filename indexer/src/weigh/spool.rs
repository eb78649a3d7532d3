//! Keeps documents on disk between reading them and weighing them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Document;

/// The most documents that learn from each other. A larger corpus is cut into several pools,
/// which bounds the memory, and the time a document, of an exact search for neighbours.
const POOL_SIZE: usize = 1 << 17;

/// A document's offset in the file.
pub type Place = u64;

pub struct Spool<'a> {
    file: BufWriter<File>,
    length: Place,
    group_field: Option<&'a str>,
    groups: BTreeMap<String, Vec<Place>>,
    dimensions: Option<usize>,
}

impl<'a> Spool<'a> {
    /// The file has no name, so it goes with the process however that ends.
    pub fn new(folder: &Path, group_field: Option<&'a str>) -> Result<Self> {
        let file = tempfile::tempfile_in(folder)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(Self {
            file: BufWriter::new(file),
            length: 0,
            group_field,
            groups: BTreeMap::new(),
            dimensions: None,
        })
    }

    pub fn push(&mut self, document: &Document) -> Result<()> {
        let id = &document.id;
        let dimensions = *self.dimensions.get_or_insert(document.vector.len());
        ensure!(
            dimensions == document.vector.len(),
            "document {id} was expanded by another model than those before it"
        );
        let group = match self.group_field {
            None => String::new(),
            Some(name) => match document.fields.get(name) {
                Some(Value::String(text)) => text.clone(),
                Some(value) if !value.is_null() => value.to_string(),
                _ => anyhow::bail!("document {id} has no `{name}` to group it by"),
            },
        };
        self.groups.entry(group).or_default().push(self.length);
        let line = serde_json::to_string(document)? + "\n";
        self.length += line.len() as Place;
        self.file
            .write_all(line.as_bytes())
            .context("cannot write the index")
    }

    /// Each group's documents, in pools of equal size.
    pub fn into_pools(self) -> Result<(Reader, Vec<Vec<Place>>)> {
        let mut file = self.file.into_inner().context("cannot write the index")?;
        std::io::Seek::rewind(&mut file)?;
        // In runs rather than dealt in turn: documents that are near in a corpus are often related.
        let pools = self.groups.values().flat_map(|places| {
            places.chunks(places.len().div_ceil(places.len().div_ceil(POOL_SIZE)))
        });
        Ok((
            Reader {
                file: BufReader::new(file),
                position: 0,
            },
            pools.map(Vec::from).collect(),
        ))
    }
}

pub struct Reader {
    file: BufReader<File>,
    position: Place,
}

impl Reader {
    pub fn read(&mut self, place: Place) -> Result<Document> {
        // Relative, because that keeps the buffer.
        self.file
            .seek_relative(place as i64 - self.position as i64)?;
        let mut line = String::new();
        self.position = place + self.file.read_line(&mut line)? as Place;
        Document::from_json(&line)
    }
}
