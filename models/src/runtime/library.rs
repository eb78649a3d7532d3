//! Finds ONNX Runtime's shared library, fetching Microsoft's wheel if need be.

use std::env::{self, consts};
use std::fs::{self, File};
use std::io::{Cursor, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use crate::download::{announce, cache_folder, read_cached, sha256, write_atomically};

const VERSION: &str = "1.32.0";
const LIBRARY_VARIABLE: &str = "ORT_DYLIB_PATH";
const OWN_LIBRARY: &str =
    "install ONNX Runtime 1.22 or later and set ORT_DYLIB_PATH to its shared library";

struct Wheel {
    package: &'static str,
    platform: &'static str,
    sha256: &'static str,
    /// The files that we use, with their SHA-256. The first is the runtime itself.
    libraries: &'static [(&'static str, &'static str)],
}

const LINUX_LIBRARY: &str = "libonnxruntime.so.1.32.0";

#[rustfmt::skip]
fn wheel(cuda: bool) -> Option<Wheel> {
    let package = if cuda { "onnxruntime-gpu" } else { "onnxruntime" };
    let (platform, sha256, libraries): (_, _, &[_]) = match (consts::OS, consts::ARCH, cuda) {
        ("linux", "x86_64", true) => (
            "manylinux_2_28_x86_64",
            "09637f3e38a1addc308dec5ef825a36eeb786e9615f45ec76aa29909df5cdd36",
            &[
                (LINUX_LIBRARY, "61fa9201253ff6365ffc7a32e3f2a7ff1b26eefa39c57f0896b39c41b87f9b10"),
                ("libonnxruntime_providers_shared.so", "8ef51f6bf2c621fc129f625b22241fa6f9a5870bc08eaf2fdd279169ec40d09a"),
                ("libonnxruntime_providers_cuda.so", "153af023ac7d5d8213a315fbdb0b14f9c3ef56f121b5890387bfad8bbbea9644"),
            ],
        ),
        ("linux", "x86_64", false) => (
            "manylinux_2_28_x86_64",
            "99e1074c4b2197accd5073052a465361be17b89c093b8ffb6e6bd8f986c52df8",
            &[(LINUX_LIBRARY, "6c1585d1bbf45b0712ea4a21b705c5fcb4ba04ff2e30f1fbf81a49faf658638f")],
        ),
        ("linux", "aarch64", false) => (
            "manylinux_2_28_aarch64",
            "e36c187006e7a7c8b8d6d57f1a209dd63f52430dca6c282b177718ad6b841054",
            &[(LINUX_LIBRARY, "49852228a93995158b2a813d4df487d47a1b76b0eaa894507ef49e91b6d7954a")],
        ),
        ("macos", "aarch64", false) => (
            "macosx_14_0_arm64",
            "d52510bbbcc880c13b826f7d75cdf33ac5cf0bb864d960000fc29ce73f0cb83e",
            &[("libonnxruntime.1.32.0.dylib", "fa585fabbea65b823b9a8f7e27d46aee3989d1be7e36b528203d3a1fd613aae7")],
        ),
        ("windows", "x86_64", false) => (
            "win_amd64",
            "efe7456952c243a05a53d5b8732953625144642c2f3989094277f6217f0c0c40",
            &[("onnxruntime.dll", "443c0065fcdba17618ddef05050308f4b471893c5c7da0337d6957c9073ad8a7")],
        ),
        _ => return None,
    };
    Some(Wheel { package, platform, sha256, libraries })
}

/// The library that the user names, or else the cached one.
pub fn locate(cuda: bool) -> Result<PathBuf> {
    let Some(named) = env::var_os(LIBRARY_VARIABLE).filter(|path| !path.is_empty()) else {
        return cached(cuda);
    };
    let problem = |what| format!("{LIBRARY_VARIABLE} names {}, which {what}", named.display());
    let path = fs::canonicalize(&named).with_context(|| problem("cannot be read"))?;
    ensure!(
        is_cut_short(&path) != Some(true),
        problem("is damaged (its end is missing)")
    );
    Ok(path)
}

/// The library in the cache folder, fetched if it is not there. It is checked every time, since
/// loading a damaged library kills the process, or changes its results.
pub fn cached(cuda: bool) -> Result<PathBuf> {
    let wheel = wheel(cuda)
        .with_context(|| format!("ONNX Runtime has no wheel for this platform; {OWN_LIBRARY}"))?;
    let folder = PathBuf::from(format!("{}-{VERSION}", wheel.package));
    let mut archive = None;
    for (file, checksum) in wheel.libraries {
        let mut unpack = |path: &Path| {
            let archive = match &mut archive {
                Some(archive) => archive,
                None => archive.insert(ZipArchive::new(Cursor::new(download(&wheel)?))?),
            };
            write_atomically(path, archive.by_name(&format!("onnxruntime/capi/{file}"))?)
        };
        read_cached(&folder.join(file), Some(checksum), |path| {
            unpack(path).with_context(|| {
                format!("cannot fetch ONNX Runtime (that needs pip and a network; or see `kpindex setup --bundle`; or {OWN_LIBRARY})")
            })
        })?;
    }
    let library = cache_folder()?.join(folder).join(wheel.libraries[0].0);
    Ok(std::path::absolute(library)?)
}

/// Whether a 64-bit little-endian ELF file ends before its table of sections does.
fn is_cut_short(library: &Path) -> Option<bool> {
    let mut file = File::open(library).ok()?;
    let mut header = [0; 64];
    file.read_exact(&mut header).ok()?;
    let number = |at: usize, bytes: usize| {
        let bytes = header[at..at + bytes].iter().rev();
        bytes.fold(0, |number, &byte| number << 8 | u64::from(byte))
    };
    let (start, entry_size, entries) = (number(40, 8), number(58, 2), number(60, 2));
    let end = start.saturating_add(entry_size * entries);
    Some(header.starts_with(b"\x7fELF\x02\x01") && file.metadata().ok()?.len() < end)
}

/// Goes through the user's pip, which knows their mirror and certificates.
fn download(wheel: &Wheel) -> Result<Vec<u8>> {
    announce(format_args!("{} {VERSION} with pip", wheel.package));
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
