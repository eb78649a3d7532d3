//! Keeps documents on disk between reading them and weighing them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Document;

/// The most documents, and bytes of text, that learn from each other. A larger corpus is cut into
/// several pools, which bounds the memory.
const POOL_DOCUMENTS: usize = 1 << 19;
const POOL_BYTES: usize = 512 << 20;

/// Where a document is in the file.
pub struct Place {
    id: Box<str>,
    offset: u64,
    length: usize,
}

#[derive(Default)]
struct Group {
    places: Vec<Place>,
    text_bytes: usize,
}

pub struct Spool<'a> {
    file: BufWriter<File>,
    length: u64,
    group_field: Option<&'a str>,
    groups: BTreeMap<String, Group>,
    dimensions: Option<usize>,
}

impl<'a> Spool<'a> {
    /// The file has no name, so it goes with the process however that ends.
    pub fn new(folder: &Path, group_field: Option<&'a str>) -> Result<Self> {
        let file = tempfile::tempfile_in(folder)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(Self {
            file: BufWriter::with_capacity(1 << 16, file),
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
            Some(name) => match document.field(name) {
                Some(Value::String(text)) => text.clone(),
                Some(value) if !value.is_null() => value.to_string(),
                _ => anyhow::bail!("document {id} has no `{name}` to group it by"),
            },
        };
        let Document {
            title,
            text,
            fields,
            present,
            absent,
            vector,
            ..
        } = document;
        let line = serde_json::to_vec(&(title, text, fields, present, absent))?;
        let group = self.groups.entry(group).or_default();
        group.text_bytes += title.len() + text.len();
        group.places.push(Place {
            id: id.as_str().into(),
            offset: self.length,
            length: dimensions + line.len(),
        });
        self.length += (dimensions + line.len()) as u64;
        (self.file.write_all(bytemuck::cast_slice(vector)))
            .and_then(|()| self.file.write_all(&line))
            .context("cannot write the index")
    }

    /// Each group's documents, in pools of equal size. They are in the order of their ids, so the
    /// order in which they were read or updated changes nothing.
    pub fn into_pools(self) -> Result<(Reader, Vec<Vec<Place>>)> {
        let file = self.file.into_inner().context("cannot write the index")?;
        let mut pools = Vec::new();
        for Group {
            mut places,
            text_bytes,
        } in self.groups.into_values()
        {
            places.sort_unstable_by(|a, b| a.id.cmp(&b.id));
            let count =
                (places.len().div_ceil(POOL_DOCUMENTS)).max(text_bytes.div_ceil(POOL_BYTES));
            let size = places.len().div_ceil(count);
            let mut places = places.into_iter();
            pools.extend((0..count).map(|_| places.by_ref().take(size).collect()));
        }
        let reader = Reader {
            file: Mutex::new(file),
            dimensions: self.dimensions.unwrap_or_default(),
        };
        Ok((reader, pools))
    }
}

pub struct Reader {
    file: Mutex<File>,
    dimensions: usize,
}

impl Reader {
    pub fn read(&self, place: &Place) -> Result<Document> {
        let mut bytes = vec![0; place.length];
        {
            let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
            file.seek(SeekFrom::Start(place.offset))?;
            file.read_exact(&mut bytes)?;
        }
        let (vector, line) = bytes.split_at(self.dimensions);
        let (title, text, fields, present, absent) = serde_json::from_slice(line)?;
        Ok(Document {
            id: place.id.to_string(),
            title,
            text,
            fields,
            present,
            absent,
            expanded: true,
            vector: bytemuck::cast_slice(vector).to_vec(),
        })
    }
}
