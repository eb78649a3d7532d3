//! The cache folder, and files fetched into it from the Hugging Face hub.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, ensure};
use memmap2::Mmap;
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use crate::bundle;
use crate::whole_file::write_whole;

/// Set while `kpindex setup` runs, to the bundle that it fills, if any.
static SETUP: OnceLock<Option<PathBuf>> = OnceLock::new();

/// From now on a damaged download is fetched again instead of being an error. With a `bundle`,
/// that is the cache folder, and gets its files from the usual one where that has them.
///
/// Process-wide, so that a bundle gets whatever any model asks for. Only the first call counts.
pub fn begin_setup(bundle: Option<&Path>) {
    SETUP.get_or_init(|| bundle.map(Path::to_owned));
}

/// `KPINDEX_CACHE`, the bundle in which the program stands, or `kpindex` in the user's cache folder.
pub fn cache_folder() -> Result<PathBuf> {
    match SETUP.get() {
        Some(Some(bundle)) => Ok(bundle.clone()),
        _ => usual_cache_folder(),
    }
}

fn usual_cache_folder() -> Result<PathBuf> {
    (env::var_os("KPINDEX_CACHE").filter(|folder| !folder.is_empty()))
        .map(PathBuf::from)
        .or_else(bundle::around_program)
        .or_else(|| Some(dirs::cache_dir()?.join("kpindex")))
        .context("there is no cache folder; set KPINDEX_CACHE")
}

/// Reads the file `name` of the cache folder, which `fetch` writes to its path if it is not there.
pub(crate) fn read_cached(
    name: &Path,
    checksum: Option<&str>,
    fetch: impl FnOnce(&Path) -> Result<()>,
) -> Result<Mmap> {
    let folder = cache_folder()?;
    let path = folder.join(name);
    let remedy = "run `kpindex setup` to fetch it again";
    if SETUP.get().is_some() {
        if let Ok(bytes) = read_checked(&path, checksum, remedy) {
            return Ok(bytes);
        }
        match usual_cache_folder()
            .and_then(|usual| read_checked(&usual.join(name), checksum, remedy))
        {
            Ok(bytes) => write_atomically(&path, &bytes[..])?,
            Err(_) => fetch(&path)?,
        }
    } else if !path.exists() {
        ensure!(
            !bundle::is_bundle(&folder),
            "the bundle {} lacks {}; make it again with `kpindex setup --bundle`, and the --cuda or --model that you need",
            folder.display(),
            name.display()
        );
        fetch(&path)?;
    }
    read_checked(&path, checksum, remedy)
}

fn read_checked(path: &Path, checksum: Option<&str>, remedy: &str) -> Result<Mmap> {
    // SAFETY: we replace files by renaming, and a map lives only while its model is being loaded.
    let bytes = fs::File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
    let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        checksum.is_none_or(|checksum| checksum == sha256(&bytes)),
        "{} is damaged (its checksum is wrong); {remedy}",
        path.display()
    );
    Ok(bytes)
}

/// Unlike `eprintln!`, it does not panic if nobody is listening.
pub(crate) fn announce(download: impl Display) {
    let _ = writeln!(io::stderr(), "downloading {download}");
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Writes a file, and the folders above it. Readers see it either whole or not at all.
pub fn write_atomically(path: &Path, mut content: impl io::Read) -> Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).with_context(|| format!("cannot write {}", path.display()))?;
    }
    write_whole(path, |file| Ok(io::copy(&mut content, file).map(drop)?))
}

/// A folder, or else a hub repository named `owner/name` or `owner/name@revision`.
#[derive(Clone, Debug)]
pub enum Source {
    /// Files on this machine.
    Folder(PathBuf),
    /// Files on the hub.
    Hub {
        /// `owner/name`.
        repository: String,
        /// A branch or a commit.
        revision: String,
    },
}

impl Source {
    /// Reads `name` as a folder below `base` if there is one, and otherwise as a hub name.
    pub fn resolve(name: &str, base: &Path) -> Result<Self> {
        if base.join(name).is_dir() {
            return Ok(Self::Folder(base.join(name)));
        }
        Self::hub(name)
    }

    pub(crate) fn hub(name: &str) -> Result<Self> {
        let (repository, revision) = name.split_once('@').unwrap_or((name, "main"));
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        ensure!(
            repository
                .split_once('/')
                .is_some_and(|(owner, model)| is_name(owner) && is_name(model))
                && is_name(revision),
            "{name} is neither a folder nor a hub name of the form owner/name"
        );
        Ok(Self::Hub {
            repository: repository.into(),
            revision: revision.into(),
        })
    }

    /// Reads a file, which must have the checksum `expected` if one is given. A hub file is
    /// downloaded once.
    pub fn read(&self, file: &str, expected: Option<&str>) -> Result<Mmap> {
        match self {
            Self::Folder(folder) => {
                read_checked(&folder.join(file), expected, "restore it from a copy")
            }
            Self::Hub {
                repository,
                revision,
            } => read_cached(
                &PathBuf::from_iter(["hub", repository, revision, file]),
                expected,
                |path| fetch(&format!("{repository}/resolve/{revision}/{file}"), path),
            ),
        }
    }
}

fn fetch(hub_path: &str, destination: &Path) -> Result<()> {
    let endpoint = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let url = format!("{}/{hub_path}", endpoint.trim_end_matches('/'));
    announce(&url);
    let agent = ureq::Agent::config_builder()
        .tls_config(
            TlsConfig::builder()
                .root_certs(RootCerts::PlatformVerifier)
                .build(),
        )
        .timeout_connect(Some(Duration::from_secs(30)))
        .timeout_recv_body(Some(Duration::from_secs(3600)))
        .build()
        .new_agent();
    let download = || {
        let response = agent.get(&url).call()?;
        write_atomically(destination, response.into_body().into_reader())
    };
    // As text, so that a broken connection is not taken for a reader that closed our output.
    download().map_err(|error| {
        anyhow!(
            "cannot download {url} (set HF_ENDPOINT to use a mirror, or see `kpindex setup --bundle`): {error:#}"
        )
    })
}
