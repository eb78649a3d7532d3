//! Makes a whole model of the network as it stands, and scores it as users would run it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use kpindex_models::bank::StoredBank;
use kpindex_models::decode::{Calibration, Decoding};
use kpindex_models::generator::{Generator, Request};
use kpindex_models::metrics::Scores;
use kpindex_models::model::Model;
use kpindex_models::predictor::{Predictor, Settings};
use kpindex_models::weights::{Weights, dot};
use kpindex_models::words::StemmedText;
use rayon::prelude::*;

use crate::calibrate::calibrate;
use crate::recipe::Recipe;
use crate::stock::{StockOutputs, StockPass};
use crate::{LabelledDocument, Monitor};

pub(crate) struct Validator<'a> {
    documents: &'a [LabelledDocument],
    stock: StockOutputs,
    bank: StoredBank,
    settings: Settings,
    /// The backbone's weights of the layers that are trained, and their share in the model's.
    stock_layers: (Weights, f32),
    device: kpindex_models::runtime::Device,
}

/// How a model does on the validation documents.
#[derive(serde::Serialize)]
pub(crate) struct Report {
    scores: Vec<(Decoding, Scores)>,
    /// The mean cosine between its vectors and the stock backbone's.
    cosine: f32,
}

impl<'a> Validator<'a> {
    pub fn new(
        documents: &'a [LabelledDocument],
        bank: StoredBank,
        recipe: &Recipe,
        pass: &StockPass,
        folder: &Path,
        monitor: &mut dyn Monitor,
    ) -> Result<Self> {
        let settings = recipe.exported_settings();
        let pieces = |document: &LabelledDocument| {
            Ok(pass
                .backbone
                .tokenizer
                .passage(&document.title, &document.text, settings.window)?
                .pieces)
        };
        let pieces: Vec<Vec<u32>> = documents.par_iter().map(pieces).collect::<Result<_>>()?;
        let pieces: Vec<&[u32]> = pieces.iter().map(Vec::as_slice).collect();
        let stock = pass.whole_vectors(&pieces, folder, monitor)?;
        let share = recipe.export.stock_share;
        let trained =
            (pass.backbone.weights.iter()).filter(|(name, _)| share > 0.0 && settings.trains(name));
        let trained = trained.map(|(name, tensor)| (name.clone(), tensor.clone()));
        Ok(Self {
            stock_layers: (trained.collect(), share),
            documents,
            stock,
            bank,
            settings,
            device: pass.device,
        })
    }

    /// Calibrates and scores on the first `count` documents.
    pub fn validate(&self, predictor: &Predictor, count: usize) -> Result<(Model, Report)> {
        let documents = &self.documents[..count.min(self.documents.len())];
        let mut predictor = predictor.clone();
        predictor.settings.window = self.settings.window;
        predictor.set_keywords(self.settings.prompt.keywords)?;
        let (stock, share) = &self.stock_layers;
        for (name, tensor) in &mut predictor.backbone.weights {
            let stock = stock.get(name).map_or(&[][..], |stock| &stock.data);
            for (weight, stock) in tensor.data.iter_mut().zip(stock) {
                *weight += share * (stock - *weight);
            }
        }
        let model = Arc::new(Model::new(
            predictor,
            self.bank.clone(),
            Calibration::default(),
        )?);
        let readings = {
            let generator = Generator::new(model.clone(), self.device, None)?;
            let requests: Vec<Request> = documents
                .iter()
                .map(|document| Request {
                    title: &document.title,
                    text: &document.text,
                    ..Request::default()
                })
                .collect();
            let share = requests
                .len()
                .div_ceil(self.device.workers(rayon::current_num_threads()));
            let shares = requests
                .par_chunks(share)
                .enumerate()
                .map(|(number, share)| {
                    let mut worker = generator.worker(number)?;
                    share
                        .chunks(self.device.chunk_size())
                        .map(|chunk| worker.read(chunk, Decoding::Bank))
                        .collect::<Result<Vec<_>>>()
                });
            shares
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .flatten()
                .flatten()
                .collect::<Vec<_>>()
        };
        let mut model = Arc::into_inner(model).context("the model is still in use")?;
        model.calibration = calibrate(&model, &readings, documents);

        let score = |decoding| {
            let mut scores = Scores::default();
            for (reading, document) in readings.iter().zip(documents) {
                let found = reading.decode(&model, decoding)?;
                let predicted = found
                    .present
                    .iter()
                    .chain(&found.absent)
                    .map(|scored| scored.phrase.as_str());
                scores.add(
                    &StemmedText::new(&document.title, &document.text),
                    &document.keyphrases,
                    predicted,
                );
            }
            Ok((decoding, scores))
        };
        let scores = [Decoding::Ranked, Decoding::Bank, Decoding::Paper]
            .into_par_iter()
            .map(score)
            .collect::<Result<_>>()?;
        let cosines = readings
            .iter()
            .enumerate()
            .map(|(number, reading)| dot(&reading.vector, &self.stock.vector(number)));
        let cosine = cosines.sum::<f32>() / readings.len() as f32;
        Ok((model, Report { scores, cosine }))
    }
}

impl Report {
    /// What checkpoints are compared by: F1@5 of both kinds under the default decoding.
    pub(crate) fn score(&self) -> f32 {
        let (_, scores) = self.scores[0];
        (scores.present.f1_at_5 + scores.absent.f1_at_5) as f32
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "F1@5 present/absent:")?;
        for (
            decoding,
            Scores {
                present, absent, ..
            },
        ) in &self.scores
        {
            let name = format!("{decoding:?}").to_lowercase();
            write!(
                formatter,
                " {name} {:.3}/{:.3},",
                present.f1_at_5, absent.f1_at_5
            )?;
        }
        write!(formatter, " cosine to the stock vector {:.3}", self.cosine)
    }
}
