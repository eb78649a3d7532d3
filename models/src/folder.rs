//! The folder that holds a trained model of either kind, and the models built into the program.

use std::borrow::Cow;
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::backbone::Checksums;
use crate::download::{Source, sha256, write_atomically};
use crate::language::Languages;
use crate::model::Model;
use crate::one2seq::One2Seq;

const FORMAT_VERSION: u64 = 1;
const MANIFEST: &str = "model.json";
pub(crate) const WEIGHTS: &str = "weights.safetensors";
pub(crate) const BANK: &str = "bank.pb";
/// Where a model keeps a backbone that is not on the hub.
const BACKBONE_FOLDER: &str = "backbone";

static MASK_PREDICT: [(&str, &[u8]); 3] = [
    (
        MANIFEST,
        include_bytes!("../trained/mask-predict/model.json"),
    ),
    (
        WEIGHTS,
        include_bytes!("../trained/mask-predict/weights.safetensors"),
    ),
    (BANK, include_bytes!("../trained/mask-predict/bank.pb")),
];
static ONE2SEQ: [(&str, &[u8]); 2] = [
    (MANIFEST, include_bytes!("../trained/one2seq/model.json")),
    (
        WEIGHTS,
        include_bytes!("../trained/one2seq/weights.safetensors"),
    ),
];

/// A way of generating keyphrases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Tags present phrases, and fills prompts with absent ones.
    #[default]
    #[serde(rename = "mask-predict")]
    MaskPredict,
    /// Writes all phrases as one sequence.
    #[serde(rename = "one2seq")]
    One2Seq,
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A model of either kind.
#[expect(missing_docs)]
pub enum AnyModel {
    MaskPredict(Box<Model>),
    One2Seq(Box<One2Seq>),
}

/// `model.json`, of which `T` is the part that differs by kind.
#[derive(Serialize, Deserialize)]
pub(crate) struct Manifest<T> {
    format_version: u64,
    #[serde(default)]
    generator: Kind,
    /// A hub name; without one, the backbone is in the model's folder.
    backbone: Option<String>,
    pub backbone_checksums: Checksums,
    pub checksums: Checksums,
    #[serde(default)]
    pub languages: Languages,
    #[serde(flatten)]
    pub own: T,
}

/// The part of a manifest that is read when the kind does not matter.
#[derive(Deserialize)]
struct AnyKind {}

#[derive(Clone)]
enum Place {
    BuiltIn(Kind),
    Named(String, Source),
}

/// Where a model's files are.
#[derive(Clone)]
pub struct ModelFiles(Place);

impl fmt::Display for ModelFiles {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.0 {
            Place::BuiltIn(kind) => write!(formatter, "the built-in {kind} model"),
            Place::Named(name, _) => write!(formatter, "the model {name}"),
        }
    }
}

impl ModelFiles {
    /// A folder or a hub name, or else the built-in mask-predict model.
    pub fn new(name: Option<&str>) -> Result<Self> {
        let Some(name) = name else {
            return Ok(Self::built_in(Kind::MaskPredict));
        };
        let source = Source::resolve(name, Path::new(""))
            .with_context(|| format!("cannot load the model {name}"))?;
        Ok(Self(Place::Named(name.to_owned(), source)))
    }

    /// The model in a folder.
    pub fn in_folder(folder: &Path) -> Self {
        Self(Place::Named(
            folder.display().to_string(),
            Source::Folder(folder.into()),
        ))
    }

    /// The model of one kind that comes with the program.
    pub fn built_in(kind: Kind) -> Self {
        Self(Place::BuiltIn(kind))
    }

    pub(crate) fn read(&self, file: &str, checksums: &Checksums) -> Result<Cow<'static, [u8]>> {
        let files = match &self.0 {
            Place::Named(_, source) => {
                return source
                    .read(file, checksums.get(file).map(String::as_str))
                    .map(|bytes| Cow::Owned(bytes.to_vec()));
            }
            Place::BuiltIn(Kind::MaskPredict) => &MASK_PREDICT[..],
            Place::BuiltIn(Kind::One2Seq) => &ONE2SEQ[..],
        };
        let (_, bytes) = files
            .iter()
            .find(|(name, _)| *name == file)
            .context("no such built-in file")?;
        Ok(Cow::Borrowed(bytes))
    }

    pub(crate) fn manifest<T: DeserializeOwned>(&self) -> Result<Manifest<T>> {
        let bytes = self.read(MANIFEST, &Checksums::new())?;
        let damaged = || format!("{MANIFEST} is damaged");
        let manifest: serde_json::Value = serde_json::from_slice(&bytes).with_context(damaged)?;
        let version = &manifest["format_version"];
        ensure!(
            *version == FORMAT_VERSION,
            "{MANIFEST}: its format version is {version}; this kpindex reads version {FORMAT_VERSION}"
        );
        serde_json::from_value(manifest).with_context(damaged)
    }

    fn naming_the_model<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        read().with_context(|| format!("cannot load {self}"))
    }

    /// Reads no more than the manifest.
    pub fn kind(&self) -> Result<Kind> {
        self.naming_the_model(|| Ok(self.manifest::<AnyKind>()?.generator))
    }

    /// A short checksum that changes with any part of the model.
    pub fn fingerprint(&self) -> Result<String> {
        self.naming_the_model(|| {
            Ok(sha256(&self.read(MANIFEST, &Checksums::new())?)[..16].to_owned())
        })
    }

    /// Where its backbone is.
    pub fn backbone(&self) -> Result<Source> {
        match (self.manifest::<AnyKind>()?.backbone, &self.0) {
            (Some(name), _) => Source::hub(&name),
            (None, Place::Named(_, Source::Folder(folder))) => {
                Ok(Source::Folder(folder.join(BACKBONE_FOLDER)))
            }
            (None, _) => bail!("{MANIFEST} names no backbone"),
        }
    }

    /// Loads a mask-predict model, downloading its backbone the first time.
    pub fn load(&self) -> Result<Model> {
        self.expect(Kind::MaskPredict)?;
        self.naming_the_model(|| Model::load(self))
    }

    /// The same for a One2Seq model.
    pub fn load_one2seq(&self) -> Result<One2Seq> {
        self.expect(Kind::One2Seq)?;
        self.naming_the_model(|| One2Seq::load(self))
    }

    /// The same for a model of either kind.
    pub fn load_any(&self) -> Result<AnyModel> {
        Ok(match self.kind()? {
            Kind::MaskPredict => AnyModel::MaskPredict(self.load()?.into()),
            Kind::One2Seq => AnyModel::One2Seq(self.load_one2seq()?.into()),
        })
    }

    fn expect(&self, kind: Kind) -> Result<()> {
        let found = self.kind()?;
        ensure!(found == kind, "{self} is for {found}, not for {kind}");
        Ok(())
    }

    /// Writes the model, as it is, to `folder`.
    pub fn copy_to(&self, folder: &Path) -> Result<()> {
        let manifest = self.manifest::<AnyKind>()?;
        copy_backbone(&self.backbone()?, &manifest.backbone_checksums, folder)?;
        for file in manifest
            .checksums
            .keys()
            .map(String::as_str)
            .chain([MANIFEST])
        {
            ensure!(
                [MANIFEST, WEIGHTS, BANK].contains(&file),
                "{file} is no part of a model"
            );
            write_atomically(&folder.join(file), &*self.read(file, &manifest.checksums)?)?;
        }
        Ok(())
    }
}

/// Refuses a folder that holds anything but a model, or what is left of one.
pub fn check_destination(folder: &Path) -> Result<()> {
    for entry in fs::read_dir(folder).into_iter().flatten() {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let is_ours = [MANIFEST, WEIGHTS, BANK, BACKBONE_FOLDER, "README.md"].contains(&&*name)
            || name.starts_with('.');
        ensure!(
            is_ours,
            "{} holds {name}, which is no part of a model; name another folder",
            folder.display()
        );
    }
    ensure!(
        !folder.is_file(),
        "{} is a file, not a folder",
        folder.display()
    );
    Ok(())
}

/// What is written of a model.
pub(crate) struct Contents<'a, T> {
    pub kind: Kind,
    pub files: Vec<(&'a str, Vec<u8>)>,
    /// The backbone's files that the model needs.
    pub backbone_checksums: Checksums,
    pub languages: Languages,
    pub own: T,
}

impl<T: Serialize> Contents<'_, T> {
    /// Writes the files, and last the manifest.
    pub fn save(self, folder: &Path, backbone: &Source) -> Result<()> {
        let mut checksums = Checksums::new();
        for (file, bytes) in self.files {
            write_atomically(&folder.join(file), &bytes[..])?;
            checksums.insert(file.into(), sha256(&bytes));
        }
        copy_backbone(backbone, &self.backbone_checksums, folder)?;
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            generator: self.kind,
            backbone: match backbone {
                Source::Hub {
                    repository,
                    revision,
                } => Some(format!("{repository}@{revision}")),
                Source::Folder(_) => None,
            },
            backbone_checksums: self.backbone_checksums,
            checksums,
            languages: self.languages,
            own: self.own,
        };
        write_atomically(&folder.join(MANIFEST), &serde_json::to_vec(&manifest)?[..])
    }
}

/// A backbone from a folder goes with the model, so that the model can be moved.
fn copy_backbone(backbone: &Source, needed: &Checksums, folder: &Path) -> Result<()> {
    if let Source::Folder(_) = backbone {
        for file in crate::backbone::FILES {
            if let Some(checksum) = needed.get(file) {
                let bytes = backbone.read(file, Some(checksum))?;
                write_atomically(&folder.join(BACKBONE_FOLDER).join(file), &bytes[..])?;
            }
        }
    }
    Ok(())
}
