//! `arm check` and `arm rewrite`.

use crate::cli::args::{Arm, parse_url};
use crate::cli::output::{print_error, print_whole};
use crate::cli::printer::Printer;
use crate::cli::report;
use crate::command::CommandError;
use crate::command::import::arm::{self, Binary, check};
use crate::error::exit::ExitCode;

/// Runs one of them, and returns its exit code.
pub fn run(action: Arm, printer: &Printer) -> Result<u8, CommandError> {
    match action {
        Arm::Check { template, parameters, resource_group, location } => {
            let checked = check::check(check::Request { template, parameters, resource_group, location })?;
            printer.result(&checked, report::template_check);
            if !checked.valid {
                return Ok(ExitCode::Input as u8);
            }
        }
        Arm::Rewrite { template, binary_url, binary_digest } => {
            let url = binary_url.map(|url| parse_url(&url, "--binary-url")).transpose()?;
            let binary = url.zip(binary_digest).map(|(url, digest)| Binary { url, digest });
            let rewritten = arm::rewrite(&template, binary.as_ref())?;
            printer.warnings(&rewritten.warnings);
            print_whole(&rewritten.template)?;
            print_error(&format!("Rewrote {}.", report::counted(rewritten.commands, "command")));
        }
    }
    Ok(ExitCode::Success as u8)
}
