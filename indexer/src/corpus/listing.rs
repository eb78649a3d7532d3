//! Which files a corpus consists of.

use std::collections::HashSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::InvalidRecord;
use super::format::{FileName, Format};

/// Files that describe the data beside them.
const NOTICES: [&str; 5] = ["readme", "license", "licence", "notice", "changelog"];

#[derive(Default)]
pub struct Listing {
    pub files: Vec<PathBuf>,
    pub passed_over: Vec<PathBuf>,
    /// The deepest folder that holds all that the user named.
    root: PathBuf,
}

struct Candidate {
    path: PathBuf,
    name: FileName,
    /// Whether its name or its folder's marks it as no data: Spark's `_temporary`, BEIR's queries.
    is_auxiliary: bool,
}

impl Candidate {
    fn is_notice(&self) -> bool {
        NOTICES.contains(&self.name.plain.split('.').next().unwrap_or_default())
    }

    fn is_text(&self) -> bool {
        self.name.format().is_some_and(Format::is_one_document)
    }

    fn has_records(&self) -> bool {
        let is_named_so = self.name.format().is_some() || self.name.is_compressed;
        is_named_so && !self.is_text() && !self.is_auxiliary
    }
}

impl Listing {
    pub fn new(paths: &[impl AsRef<Path>], format: Option<Format>) -> Result<Self> {
        let mut listing = Self::default();
        let mut root: Option<PathBuf> = None;
        for path in paths.iter().map(AsRef::as_ref) {
            if path == Path::new("-") {
                listing.files.push(path.to_owned());
                continue;
            }
            // Checked now, so that a typing slip does not surface after hours of work.
            let file =
                fs::metadata(path).with_context(|| format!("cannot open {}", path.display()))?;
            let mut folder = normal(path);
            if file.is_dir() {
                listing.add_folder(path, format)?;
            } else {
                listing.files.push(path.to_owned());
                folder.pop();
            }
            let root = root.get_or_insert_with(|| folder.clone());
            while !folder.starts_with(&root) && root.pop() {}
        }
        listing.root = root.unwrap_or_default();
        Ok(listing)
    }

    /// A name for a file that no other in the corpus has, and that stays when the corpus moves.
    pub fn short_name(&self, file: &Path) -> String {
        if file == Path::new("-") {
            return "stdin".to_owned();
        }
        let file = normal(file);
        let parts = file.strip_prefix(&self.root).unwrap_or(&file).iter();
        let parts: Vec<_> = parts.map(|part| part.to_string_lossy()).collect();
        parts.join("/")
    }

    /// A folder is one of records or one of texts, whichever it has more bytes of: data comes
    /// with notes, and notes with the odd JSON file.
    fn add_folder(&mut self, folder: &Path, format: Option<Format>) -> Result<()> {
        let mut found = Vec::new();
        walk(folder, false, &mut HashSet::new(), &mut found)?;
        let bytes = |kind: fn(&Candidate) -> bool| {
            let files = found.iter().filter(|file| kind(file) && !file.is_notice());
            let sizes = files.map(|file| fs::metadata(&file.path).map_or(0, |file| file.len()));
            sizes.reduce(|sum, size| sum + size)
        };
        let wants_texts = format.map_or_else(
            || {
                let records = bytes(Candidate::has_records);
                records.is_none() || records < bytes(Candidate::is_text)
            },
            Format::is_one_document,
        );
        let is_wanted = |file: &Candidate| match wants_texts {
            true => file.is_text(),
            false => file.has_records() && format.is_none_or(|_| file.name.format() == format),
        };
        // The files of TREC's disks and of Spark's text output have no extension.
        let takes_all = format.is_some() && !found.iter().any(|f| is_wanted(f) && !f.is_notice());
        let (read, passed_over): (Vec<_>, Vec<_>) = found.iter().partition(|file| {
            is_wanted(file) || takes_all && !file.is_auxiliary && !file.is_notice()
        });
        ensure!(
            !read.is_empty(),
            "{} holds no corpus file, such as .jsonl, .csv, .parquet, .bib or .md; for other names, add --input-format",
            folder.display()
        );
        self.files.extend(read.iter().map(|file| file.path.clone()));
        let passed_over = passed_over.iter().filter(|file| !file.is_auxiliary);
        self.passed_over
            .extend(passed_over.map(|file| file.path.clone()));
        Ok(())
    }
}

/// Absolute, and without `..`.
fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    for part in absolute.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            _ => normal.push(part),
        }
    }
    normal
}

fn walk(
    folder: &Path,
    is_auxiliary: bool,
    visited: &mut HashSet<PathBuf>,
    found: &mut Vec<Candidate>,
) -> Result<()> {
    let cannot_list = || format!("cannot list {}", folder.display());
    let is_index = folder.join(".managed.json").exists();
    // A link may lead back to a folder above.
    if is_index || !visited.insert(fs::canonicalize(folder).with_context(cannot_list)?) {
        return Ok(());
    }
    let mut entries: Vec<PathBuf> = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .with_context(cannot_list)?;
    entries.sort();
    // In a BEIR folder the queries look just like documents, and in MS MARCO's too.
    let is_collection = entries.iter().map(|path| FileName::of(path)).any(|name| {
        name.format().is_some()
            && (name.plain.starts_with("corpus.") || name.plain.starts_with("collection."))
    });
    for path in entries {
        let name = FileName::of(&path);
        let starts_with =
            |starts: &[&str]| starts.iter().any(|start| name.plain.starts_with(start));
        if starts_with(&["."]) || name.plain.ends_with(InvalidRecord::FILE_ENDING) {
            continue;
        }
        let is_auxiliary = is_auxiliary
            || starts_with(&["_"])
            || is_collection && starts_with(&["queries.", "qrels", "topics."]);
        if path.is_dir() {
            walk(&path, is_auxiliary, visited, found)?;
        } else {
            found.push(Candidate {
                path,
                name,
                is_auxiliary,
            });
        }
    }
    Ok(())
}
