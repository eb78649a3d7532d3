//! `kpindex delete`

use anyhow::{Result, bail};
use clap::Args;

use crate::options::Common;

#[derive(Args)]
pub struct Options {}

pub fn run(_: &Options, _: &Common) -> Result<()> {
    bail!("`delete` is not built yet")
}
