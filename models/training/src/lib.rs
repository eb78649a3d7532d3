//! Trains kpindex's keyphrase models, on the CPU or on CUDA, through ONNX Runtime.
#![warn(missing_docs)]

mod autodiff;
mod bank;
mod calibrate;
mod checkpoint;
mod example;
mod initialise;
mod objective;
mod optimizer;
pub mod recipe;
mod run;
mod schedule;
mod stock;
mod trainer;
mod validate;
mod workers;

pub use run::{Job, train};
pub use validate::Report;

/// A document with its keyphrases.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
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
