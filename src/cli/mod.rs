//! Arguments and output. No other module prints.

mod args;
mod commands;
mod console;
mod manual;
mod output;
mod printer;
mod progress;
#[cfg(test)]
mod reference;
mod report;

use clap::Parser;

use self::args::maintenance::Maintenance;
use self::args::{Cli, Command, Format};
use self::console::Console;
use self::printer::Printer;
use crate::command::CommandError;
use crate::error::Error;

/// Runs the command line of this process.
pub fn main() -> std::process::ExitCode {
    crate::sys::nss::pin();
    crate::sys::memory::limit_heaps();
    // Modes that we do not set ourselves, and those of our children, must not hang on the caller's.
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    let Cli { command, output, verbose } = Cli::parse();
    let verbose = verbose || matches!(&command, Command::Join(join) if join.is_verbose());
    let printer = Printer { format: output, console: Console::install(verbose) };
    run(command, &printer).unwrap_or_else(|error| printer.error(error)).into()
}

fn run(command: Command, printer: &Printer) -> Result<u8, CommandError> {
    if printer.format == Format::Prometheus && !matches!(command, Command::Maintenance(Maintenance::Doctor { .. })) {
        let error = Error::input("only `nodeboot doctor` supports --output prometheus");
        return Err(error.remedy("Nothing was done. Use --output text or --output json.").into());
    }
    if matches!(command, Command::Watch { .. }) {
        return crate::sys::block_on_one_thread(commands::run(command, printer))?;
    }
    crate::sys::block_on(commands::run(command, printer))?
}
