//! Manual pages and shell completions, for the packages.

use std::path::Path;

use clap::CommandFactory;
use clap_complete::Shell;

use super::args::Cli;
use crate::error::{Because, Result};

pub fn write(folder: &Path) -> Result<()> {
    let write = || {
        std::fs::create_dir_all(folder)?;
        for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
            clap_complete::generate_to(shell, &mut Cli::command(), "nodeboot", folder)?;
        }
        clap_mangen::generate_to(Cli::command().disable_help_subcommand(true), folder)
    };
    write().because(|| format!("cannot write to {}", folder.display()))
}
