//! Times the built-in generators on one core, in CPU time, without loading, reading or writing.
//!
//!     gzip -dc corpus.jsonl.gz | head -240 | cargo run --release -p kpindex-models --example generator-timer

use anyhow::Result;
use cpu_time::ProcessTime;
use kpindex_models::expansion::{Generators, Settings};
use kpindex_models::folder::{Kind, ModelFiles};
use kpindex_models::generator::Request;
use kpindex_models::one2seq::Search;
use kpindex_models::runtime::Device;
use serde_json::Value;

fn main() -> Result<()> {
    let records = serde_json::Deserializer::from_reader(std::io::stdin()).into_iter();
    let records: Vec<Value> = records.collect::<Result<_, _>>()?;
    let requests = records.iter().map(|record| Request {
        title: record["title"].as_str().unwrap_or_default(),
        text: record["text"].as_str().unwrap_or_default(),
        ..Request::default()
    });
    let requests: Vec<Request> = requests.collect();
    println!(
        "| Generator | ms a document at batch 1 | Documents a second, batched |\n|---|--:|--:|"
    );
    let beams = [1, 4, 10, 50].map(|beam| (Kind::One2Seq, Some(beam)));
    for (kind, beam) in [(Kind::MaskPredict, None)].into_iter().chain(beams) {
        let search = Search {
            beam: beam.unwrap_or(1),
            ..Search::default()
        };
        let settings = Settings {
            search,
            ..Settings::default()
        };
        let model = ModelFiles::built_in(kind).load_any()?;
        let mut worker = Generators::new(vec![model], Device::Cpu, settings)?.worker()?;
        worker.expand(&requests[..requests.len().min(4)])?;
        let mut seconds_each = |batch: usize| {
            let started = ProcessTime::now();
            requests
                .chunks(batch)
                .try_for_each(|chunk| worker.expand(chunk).map(drop))?;
            anyhow::Ok(started.elapsed().as_secs_f64() / requests.len() as f64)
        };
        let (alone, batched) = (seconds_each(1)?, seconds_each(Device::Cpu.chunk_size())?);
        let beam = beam
            .map(|beam| format!(", beam {beam}"))
            .unwrap_or_default();
        println!(
            "| {kind}{beam} | {:.1} | {:.1} |",
            1e3 * alone,
            batched.recip()
        );
    }
    Ok(())
}
