//! A folder with the program and all that it would download, for a machine without network.
//!
//! It is a cache folder. The program uses it when it stands in it, and never downloads into it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, ensure};

use crate::download::write_atomically;

/// The file that marks a folder as a bundle.
const NOTE: &str = "kpindex-bundle.txt";
const NOTE_TEXT: &str = "\
This folder holds kpindex and all that it would download. Copy the folder to a machine with the
same operating system and processor type, and run the kpindex in it. Another kpindex of the same
version uses these files when KPINDEX_CACHE names this folder.
";

pub(crate) fn is_bundle(folder: &Path) -> bool {
    folder.join(NOTE).is_file()
}

/// The bundle in which this program stands.
pub(crate) fn around_program() -> Option<PathBuf> {
    let mut folder = env::current_exe().and_then(fs::canonicalize).ok()?;
    (folder.pop() && is_bundle(&folder)).then_some(folder)
}

/// Starts a bundle, or renews one, with a copy of this program. Returns the copy's path.
pub fn start(folder: &Path) -> Result<PathBuf> {
    let is_empty = fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(
        !folder.exists() || is_empty || is_bundle(folder),
        "will not write a bundle into {}; choose a new or empty folder",
        folder.display()
    );
    write_atomically(&folder.join(NOTE), NOTE_TEXT.as_bytes())?;
    let copy = folder.join(format!("kpindex{}", env::consts::EXE_SUFFIX));
    let open = || {
        let program = File::open(env::current_exe()?)?;
        io::Result::Ok((program.metadata()?.permissions(), program))
    };
    let (permissions, program) = open().context("cannot read this program's own file")?;
    write_atomically(&copy, program)?;
    fs::set_permissions(&copy, permissions)
        .with_context(|| format!("cannot make {} executable", copy.display()))?;
    Ok(copy)
}
