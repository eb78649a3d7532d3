//! `kpindex export`

use anyhow::{Result, bail};
use clap::Args;

use crate::options::Common;

#[derive(Args)]
pub struct Options {}

pub fn run(_: &Options, _: &Common) -> Result<()> {
    bail!("`export` is not built yet")
}
