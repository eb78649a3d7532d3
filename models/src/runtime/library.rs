//! Finds ONNX Runtime's shared library, fetching Microsoft's wheel if need be.

use std::env::{self, consts};
use std::fs;
use std::io::Cursor;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::download::{cache_folder, sha256, write_atomically};

const VERSION: &str = "1.32.0";
const LIBRARY_VARIABLE: &str = "ORT_DYLIB_PATH";

struct Wheel {
    package: &'static str,
    platform: &'static str,
    sha256: &'static str,
    library: &'static str,
}

const LINUX_LIBRARY: &str = "libonnxruntime.so.1.32.0";

const GPU_WHEEL: Wheel = Wheel {
    package: "onnxruntime-gpu",
    platform: "manylinux_2_28_x86_64",
    sha256: "09637f3e38a1addc308dec5ef825a36eeb786e9615f45ec76aa29909df5cdd36",
    library: LINUX_LIBRARY,
};

fn wheel(cuda: bool) -> Option<Wheel> {
    let (platform, sha256, library) = match (consts::OS, consts::ARCH, cuda) {
        ("linux", "x86_64", true) => return Some(GPU_WHEEL),
        ("linux", "x86_64", false) => (
            "manylinux_2_28_x86_64",
            "99e1074c4b2197accd5073052a465361be17b89c093b8ffb6e6bd8f986c52df8",
            LINUX_LIBRARY,
        ),
        ("linux", "aarch64", false) => (
            "manylinux_2_28_aarch64",
            "e36c187006e7a7c8b8d6d57f1a209dd63f52430dca6c282b177718ad6b841054",
            LINUX_LIBRARY,
        ),
        ("macos", "aarch64", false) => (
            "macosx_14_0_arm64",
            "d52510bbbcc880c13b826f7d75cdf33ac5cf0bb864d960000fc29ce73f0cb83e",
            "libonnxruntime.1.32.0.dylib",
        ),
        ("windows", "x86_64", false) => (
            "win_amd64",
            "efe7456952c243a05a53d5b8732953625144642c2f3989094277f6217f0c0c40",
            "onnxruntime.dll",
        ),
        _ => return None,
    };
    Some(Wheel {
        package: "onnxruntime",
        platform,
        sha256,
        library,
    })
}

/// The library that the user names, or else the cached one.
pub(super) fn locate(cuda: bool) -> Result<PathBuf> {
    if let Some(path) = env::var_os(LIBRARY_VARIABLE).filter(|path| !path.is_empty()) {
        return fs::canonicalize(&path).with_context(|| {
            format!(
                "{LIBRARY_VARIABLE} names {}, which cannot be read",
                path.display()
            )
        });
    }
    let remedy = format!(
        "install ONNX Runtime 1.22 or later and set {LIBRARY_VARIABLE} to its shared library"
    );
    let wheel = wheel(cuda)
        .with_context(|| format!("ONNX Runtime has no wheel for this platform; {remedy}"))?;
    let folder = std::path::absolute(cache_folder()?)?.join(format!("{}-{VERSION}", wheel.package));
    let library = folder.join(wheel.library);
    if !library.exists() {
        eprintln!("downloading {} {VERSION} with pip", wheel.package);
        download(&wheel)
            .and_then(|archive| unpack(&archive, &wheel, &folder))
            .with_context(|| {
                format!("cannot fetch ONNX Runtime (that needs pip and a network; or {remedy})")
            })?;
    }
    Ok(library)
}

/// Goes through the user's pip, which knows their mirror and certificates.
fn download(wheel: &Wheel) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    // One fixed Python version, so that there is one checksum a platform.
    let output = Command::new(if cfg!(windows) { "python" } else { "python3" })
        .args([
            "-m",
            "pip",
            "download",
            "--quiet",
            "--no-deps",
            "--only-binary=:all:",
        ])
        .args(["--python-version=3.12", "--platform", wheel.platform])
        .arg(format!("{}=={VERSION}", wheel.package))
        // `-m` would prefer a `pip.py` in the user's working folder.
        .current_dir(folder.path())
        .stdin(Stdio::null())
        .output()
        .context("cannot run Python")?;
    let messages = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "pip failed: {}",
        messages.trim().lines().last().unwrap_or("")
    );
    let file = fs::read_dir(folder.path())?
        .next()
        .context("pip saved no wheel")??;
    let archive = fs::read(file.path())?;
    ensure!(
        sha256(&archive) == wheel.sha256,
        "{} has the wrong checksum",
        file.file_name().display()
    );
    Ok(archive)
}

fn unpack(archive: &[u8], wheel: &Wheel, folder: &Path) -> Result<()> {
    const INSIDE: &str = "onnxruntime/capi/";
    let mut archive = zip::ZipArchive::new(Cursor::new(archive))?;
    let mut files: Vec<String> = archive
        .file_names()
        .filter_map(|name| name.strip_prefix(INSIDE))
        .filter(|name| name.contains("onnxruntime_providers_"))
        .map(String::from)
        .collect();
    // Last, because its presence means that the folder is complete.
    files.push(wheel.library.into());
    for file in files {
        write_atomically(
            &folder.join(&file),
            archive.by_name(&format!("{INSIDE}{file}"))?,
        )?;
    }
    Ok(())
}
