//! `kpindex info`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use kpindex_indexer::Index;
use serde_json::{Value, json};

use crate::options::Common;
use crate::output::{print, print_json, printable};

#[derive(Args)]
pub struct Options {
    /// The index's folder
    #[arg(long, value_name = "DIR")]
    index: PathBuf,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    let index = Index::open(&options.index)?;
    index.check()?;
    // Through text, which keeps an f32's short form.
    let mut record: Value = serde_json::from_str(&serde_json::to_string(index.info())?)?;
    record["documents"] = json!(index.len());
    record["weighing"]["blocked"] = json!(index.info().weighing.blocked.phrases());
    match common.json {
        true => print_json(&record),
        false => print_fields("", &record),
    }
}

fn print_fields(name: &str, value: &Value) -> Result<()> {
    let plain = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    };
    let text = match value {
        Value::Object(fields) => {
            return (fields.iter()).try_for_each(|(name, value)| print_fields(name, value));
        }
        Value::Null => "none".to_owned(),
        Value::Array(items) if items.is_empty() => "none".to_owned(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(", "),
        value => plain(value),
    };
    print(format_args!(
        "{:<20}{}",
        name.replace('_', " "),
        printable(&text)
    ))
}
