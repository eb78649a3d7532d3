//! `kpindex completions`

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::Cli;
use crate::options::Common;
use crate::output::{print, print_json};

#[derive(Args)]
pub struct Options {
    /// The shell
    shell: Shell,
}

pub fn run(options: &Options, common: &Common) -> Result<()> {
    // Into memory, because the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(options.shell, &mut Cli::command(), "kpindex", &mut script);
    let script = String::from_utf8(script)?;
    match common.json {
        true => print_json(&script),
        false => print(script.trim_end()),
    }
}
