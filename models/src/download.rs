//! The cache folder, and files fetched into it from the Hugging Face hub.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

/// `KPINDEX_CACHE`, or `kpindex` in the user's cache folder.
pub fn cache_folder() -> Result<PathBuf> {
    env::var_os("KPINDEX_CACHE")
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("kpindex")))
        .context("there is no cache folder; set KPINDEX_CACHE")
}

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// Writes a file that readers see either whole or not at all.
pub fn write_atomically(path: &Path, mut content: impl io::Read) -> Result<()> {
    let mut write = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(folder)?;
        // Not `NamedTempFile::new`, whose files only their owner may read.
        let mut file =
            tempfile::Builder::new().make_in(folder, |path| fs::File::create_new(path))?;
        io::copy(&mut content, &mut file)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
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
    pub fn read(&self, file: &str, expected: Option<&str>) -> Result<Vec<u8>> {
        let path = match self {
            Self::Folder(folder) => folder.join(file),
            Self::Hub {
                repository,
                revision,
            } => {
                let path = cache_folder()?
                    .join("hub")
                    .join(repository)
                    .join(revision)
                    .join(file);
                if !path.exists() {
                    fetch(&format!("{repository}/resolve/{revision}/{file}"), &path)?;
                }
                path
            }
        };
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let remedy = match self {
            Self::Folder(_) => "restore it from a copy",
            Self::Hub { .. } => "delete it, and it will be downloaded again",
        };
        ensure!(
            expected.is_none_or(|checksum| checksum == sha256(&bytes)),
            "{} is damaged (its checksum is wrong); {remedy}",
            path.display()
        );
        Ok(bytes)
    }
}

fn fetch(hub_path: &str, destination: &Path) -> Result<()> {
    let endpoint = env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let url = format!("{}/{hub_path}", endpoint.trim_end_matches('/'));
    eprintln!("downloading {url}");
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
    let response = agent.get(&url).call().with_context(|| {
        format!(
            "cannot download {url} (set HF_ENDPOINT to use a mirror, or copy the file to {})",
            destination.display()
        )
    })?;
    write_atomically(destination, response.into_body().into_reader())
}
