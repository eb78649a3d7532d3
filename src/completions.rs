//! `kpindex completions`

use anyhow::{Result, bail};
use clap::Args;

use crate::options::Common;

#[derive(Args)]
pub struct Options {}

pub fn run(_: &Options, _: &Common) -> Result<()> {
    bail!("`completions` is not built yet")
}
