//! `kpindex info`

use anyhow::{Result, bail};
use clap::Args;

use crate::options::Common;

#[derive(Args)]
pub struct Options {}

pub fn run(_: &Options, _: &Common) -> Result<()> {
    bail!("`info` is not built yet")
}
