//! A trained model, and the folder that holds it.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::backbone::{self, Backbone, Checksums};
use crate::bank::{Bank, StoredBank};
use crate::decode::Calibration;
use crate::download::{Source, sha256, write_atomically};
use crate::predictor::{Predictor, Settings};
use crate::prompt::MaskVocabulary;
use crate::weights;

const FORMAT_VERSION: u64 = 1;
const MANIFEST: &str = "model.json";
const WEIGHTS: &str = "weights.safetensors";
const BANK: &str = "bank.pb";
/// Where a model keeps a backbone that is not on the hub.
const BACKBONE_FOLDER: &str = "backbone";

const BUILT_IN: [(&str, &[u8]); 3] = [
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

#[derive(Serialize, Deserialize)]
struct Manifest {
    format_version: u64,
    /// A hub name; without one, the backbone is in the model's folder.
    backbone: Option<String>,
    backbone_checksums: Checksums,
    checksums: Checksums,
    settings: Settings,
    mask_pieces: MaskVocabulary,
    calibration: Calibration,
}

/// Where a model's files are.
pub struct ModelFiles(Option<Source>);

impl ModelFiles {
    /// A folder or a hub name, or else the built-in model.
    pub fn new(name: Option<&str>) -> Result<Self> {
        Ok(Self(
            name.map(|name| Source::resolve(name, Path::new("")))
                .transpose()?,
        ))
    }

    fn read(&self, file: &str, checksums: &Checksums) -> Result<Cow<'static, [u8]>> {
        match &self.0 {
            Some(source) => source
                .read(file, checksums.get(file).map(String::as_str))
                .map(Cow::Owned),
            None => Ok(BUILT_IN
                .iter()
                .find(|(name, _)| *name == file)
                .context("no such built-in file")?
                .1
                .into()),
        }
    }

    /// A short checksum that changes with any part of the model.
    pub fn fingerprint(&self) -> Result<String> {
        Ok(sha256(&self.read(MANIFEST, &Checksums::new())?)[..16].to_owned())
    }

    /// Loads the model, downloading its backbone the first time.
    pub fn load(&self) -> Result<Model> {
        let manifest =
            parse_manifest(&self.read(MANIFEST, &Checksums::new())?).context(MANIFEST)?;
        let source = match (&manifest.backbone, &self.0) {
            (Some(name), _) => Source::hub(name)?,
            (None, Some(Source::Folder(folder))) => Source::Folder(folder.join(BACKBONE_FOLDER)),
            (None, _) => anyhow::bail!("{MANIFEST} names no backbone"),
        };
        let trained = weights::read(&self.read(WEIGHTS, &manifest.checksums)?).context(WEIGHTS)?;
        let bank = StoredBank::decode(&*self.read(BANK, &manifest.checksums)?).context(BANK)?;
        let backbone = Backbone::load(&source, &manifest.backbone_checksums)?;
        let predictor = Predictor::new(backbone, trained, manifest.settings, manifest.mask_pieces)?;
        Model::new(predictor, bank, manifest.calibration)
    }
}

fn parse_manifest(json: &[u8]) -> Result<Manifest> {
    let manifest: serde_json::Value = serde_json::from_slice(json)?;
    let version = &manifest["format_version"];
    ensure!(
        *version == FORMAT_VERSION,
        "its format version is {version}; this kpindex reads version {FORMAT_VERSION}"
    );
    Ok(serde_json::from_value(manifest)?)
}

/// A mask-predict model.
pub struct Model {
    /// Its network.
    pub predictor: Predictor,
    /// What ranks its candidates.
    pub calibration: Calibration,
    pub(crate) bank: Bank,
}

impl Model {
    /// Puts the parts together.
    pub fn new(predictor: Predictor, bank: StoredBank, calibration: Calibration) -> Result<Self> {
        Ok(Self {
            bank: Bank::new(bank, &predictor)?,
            predictor,
            calibration,
        })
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

    /// Writes the trained tensors, the bank and the manifest. A backbone from a folder is copied
    /// too, so that the model can be moved.
    pub fn save(&self, folder: &Path, backbone_source: &Source) -> Result<()> {
        let predictor = &self.predictor;
        let trained = weights::write(
            predictor
                .trained()
                .map(|(name, tensor)| (name.clone(), tensor)),
            true,
        )?;
        let mut checksums = Checksums::new();
        for (file, bytes) in [(WEIGHTS, trained), (BANK, self.bank.stored.encode_to_vec())] {
            write_atomically(&folder.join(file), &bytes[..])?;
            checksums.insert(file.into(), sha256(&bytes));
        }
        let backbone = match backbone_source {
            Source::Hub {
                repository,
                revision,
            } => Some(format!("{repository}@{revision}")),
            Source::Folder(_) => {
                for file in backbone::FILES {
                    write_atomically(
                        &folder.join(BACKBONE_FOLDER).join(file),
                        &backbone_source.read(file, None)?[..],
                    )?;
                }
                None
            }
        };
        let manifest = Manifest {
            format_version: FORMAT_VERSION,
            backbone,
            backbone_checksums: predictor.backbone.checksums.clone(),
            checksums,
            settings: predictor.settings.clone(),
            mask_pieces: predictor.vocabulary.clone(),
            calibration: self.calibration.clone(),
        };
        write_atomically(&folder.join(MANIFEST), &serde_json::to_vec(&manifest)?[..])
    }
}
