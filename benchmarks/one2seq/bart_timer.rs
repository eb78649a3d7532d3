//! Our side of `compare_bart.py`: runs a BART checkpoint as it was published. It takes a job as
//! JSON on standard input, and gives the result as JSON.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use cpu_time::ProcessTime;
use kpindex_models::backbone::{Backbone, Checksums};
use kpindex_models::download;
use kpindex_models::generator::Request;
use kpindex_models::network::inference::Precision;
use kpindex_models::one2seq::{
    DecoderGraphs, Encoder, Generator, One2Seq, Search, Settings, Source, Token,
};
use kpindex_models::runtime::Device;
use kpindex_models::words::StemmedText;
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Job {
    backbone: String,
    precision: Precision,
    window: usize,
    beam: usize,
    max_length: usize,
    texts: Vec<String>,
    /// The pieces after which the first text's probabilities are wanted.
    target: Vec<u32>,
}

fn main() -> Result<()> {
    let job: Job = serde_json::from_reader(std::io::stdin())?;
    let backbone = Backbone::load(
        &download::Source::resolve(&job.backbone, Path::new(""))?,
        &Checksums::new(),
    )?;
    let settings = Settings {
        window: job.window,
        frozen_layers: 0,
        sizes: Default::default(),
    };
    let model = Arc::new(One2Seq::untrained(backbone, settings)?);
    let passages = job
        .texts
        .iter()
        .map(|text| model.backbone.tokenizer.passage("", text, job.window));
    let passages: Vec<_> = passages.collect::<Result<_>>()?;
    let source = Source::new(passages[0].clone(), &StemmedText::new("", &job.texts[0]));
    let probabilities = follow(&model, &source, &job)?;

    let mut worker = Generator::new(model.clone(), Device::Cpu, Some(job.precision))?.worker(0)?;
    let requests: Vec<Request> = job
        .texts
        .iter()
        .map(|text| Request {
            text,
            ..Request::default()
        })
        .collect();
    let search = Search {
        beam: job.beam,
        max_length: job.max_length,
        ..Search::default()
    };
    worker.generate(
        &requests[..1],
        Search {
            max_length: 2,
            ..search
        },
    )?;
    let started = ProcessTime::now();
    worker.generate(&requests, search)?;
    let seconds = started.elapsed().as_secs_f64();
    let pieces: Vec<_> = passages.iter().map(|passage| &passage.pieces).collect();
    println!(
        "{}",
        json!({"pieces": pieces, "probabilities": probabilities, "seconds": seconds})
    );
    Ok(())
}

/// Feeds the target a piece at a time, through the caches.
fn follow(model: &One2Seq, source: &Source, job: &Job) -> Result<Vec<Vec<f32>>> {
    let pieces = &source.passage.pieces;
    let encoded =
        Encoder::new(model, Device::Cpu, job.precision).encode(model, &[pieces], false)?;
    let mut decoder = DecoderGraphs::new(model, job.precision).load(Device::Cpu)?;
    let mut decoding = decoder.begin(model, &[source], &encoded, pieces.len())?;
    let places: Vec<usize> = (0..job.target.len()).collect();
    let rows = places.iter().map(|&step| {
        let token = Token {
            pieces: &job.target[..=step],
            places: &places[..step],
        };
        Ok(decoding.step(&[token])?.flatten().copied().collect())
    });
    rows.collect()
}
