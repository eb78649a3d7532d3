//! A trained mask-predict model.

use std::path::Path;

use anyhow::{Context, Result};
use prost::Message;
use serde::{Deserialize, Serialize};

use crate::backbone::Backbone;
use crate::bank::{Bank, StoredBank};
use crate::decode::Calibration;
use crate::download::Source;
pub use crate::folder::ModelFiles;
use crate::folder::{BANK, Contents, Kind, WEIGHTS};
use crate::language::Languages;
use crate::predictor::{Predictor, Settings};
use crate::prompt::MaskVocabulary;
use crate::skim::Rarity;
use crate::weights;

/// Its part of the manifest.
#[derive(Serialize, Deserialize)]
struct Description {
    settings: Settings,
    mask_pieces: MaskVocabulary,
    #[serde(default)]
    rarity: Rarity,
    calibration: Calibration,
}

/// A mask-predict model.
pub struct Model {
    /// Its network.
    pub predictor: Predictor,
    /// What ranks its candidates.
    pub calibration: Calibration,
    /// Those of its training data.
    pub languages: Languages,
    pub(crate) bank: Bank,
}

impl Model {
    /// Puts the parts together.
    pub fn new(predictor: Predictor, bank: StoredBank, calibration: Calibration) -> Result<Self> {
        Ok(Self {
            bank: Bank::new(bank, &predictor)?,
            predictor,
            calibration,
            languages: Languages::default(),
        })
    }

    pub(crate) fn load(files: &ModelFiles) -> Result<Self> {
        let manifest = files.manifest::<Description>()?;
        let (backbone, own_files) = rayon::join(
            || Backbone::load(&files.backbone()?, &manifest.backbone_checksums),
            || {
                let read = |file| files.read(file, &manifest.checksums);
                let trained = weights::read(&read(WEIGHTS)?).context(WEIGHTS)?;
                anyhow::Ok((trained, StoredBank::decode(&*read(BANK)?).context(BANK)?))
            },
        );
        let ((trained, bank), backbone) = (own_files?, backbone?);
        let own = manifest.own;
        let predictor =
            Predictor::new(backbone, trained, own.settings, own.mask_pieces, own.rarity)?;
        Ok(Self {
            languages: manifest.languages,
            ..Self::new(predictor, bank, own.calibration)?
        })
    }

    /// Writes the trained tensors, the bank and the manifest.
    pub fn save(&self, folder: &Path, backbone: &Source) -> Result<()> {
        let predictor = &self.predictor;
        let trained = predictor
            .trained()
            .map(|(name, tensor)| (name.clone(), tensor));
        let contents = Contents {
            kind: Kind::MaskPredict,
            files: vec![
                (WEIGHTS, weights::write(trained, true)?),
                (BANK, self.bank.stored.encode_to_vec()),
            ],
            backbone_checksums: predictor.backbone.checksums.clone(),
            languages: self.languages.clone(),
            own: Description {
                settings: predictor.settings.clone(),
                mask_pieces: predictor.vocabulary.clone(),
                rarity: predictor.rarity.clone(),
                calibration: self.calibration.clone(),
            },
        };
        contents.save(folder, backbone)
    }
}
