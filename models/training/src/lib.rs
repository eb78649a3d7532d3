//! Trains kpindex's keyphrase models, on the CPU or on CUDA, through ONNX Runtime.
#![warn(missing_docs)]

mod autodiff;
mod bank;
mod calibrate;
mod checkpoint;
mod example;
mod fit;
mod gradient;
mod initialise;
mod lessons;
mod mask_predict;
mod objective;
mod one2seq;
mod optimizer;
mod predict;
pub mod recipe;
mod run;
mod schedule;
mod spans;
mod stock;
mod trainer;
mod transfer;
mod validate;
pub mod wikitext;
mod workers;

pub use predict::{predict, score, score_each};
pub use run::{Job, train};

/// The memory for the states of documents that One2Seq will meet again.
const REMEMBERED_BYTES: usize = 2 << 30;

/// A document with its keyphrases.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
#[expect(missing_docs)]
pub struct LabelledDocument {
    pub title: String,
    pub text: String,
    pub keyphrases: Vec<String>,
}

/// Is told how a run goes.
pub trait Monitor {
    /// A stage of `total` units begins.
    fn start(&mut self, stage: &'static str, unit: &'static str, total: usize);
    /// An earlier run did so many units.
    fn skip(&mut self, units: usize);
    /// So many more units are done.
    fn advance(&mut self, units: usize);
    /// A line for the log.
    fn log(&mut self, line: &str);
}

#[cfg(test)]
mod tests;
