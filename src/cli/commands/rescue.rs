//! The commands that are given `--root`.

use std::path::Path;

use super::maintenance::{ask, or_fault, print_diagnosis};
use crate::cli::args::maintenance::{Certs, Consent, Maintenance};
use crate::cli::printer::Printer;
use crate::cli::report;
use crate::command::certs::list;
use crate::command::repair::undo;
use crate::command::rescue::{self, Rescue};
use crate::command::{CommandError, saved};
use crate::error::exit::ExitCode;
use crate::sys::tree::Access;

const SUCCESS: u8 = ExitCode::Success as u8;

/// Runs the command on the tree that it names, and returns the exit code. `None` if it names none.
///
/// No display here is a live one, which would write to this machine's journal.
pub fn run(command: &Maintenance, printer: &Printer) -> Option<Result<u8, CommandError>> {
    Some(match command {
        Maintenance::Doctor { root: Some(tree), .. } => within(tree, Access::Read, printer, async |rescue| {
            let examination = rescue::examine(rescue).await?;
            print_diagnosis(&examination.diagnosis, &examination, report::examination, printer)?;
            Ok(or_fault(SUCCESS, !examination.diagnosis.healthy))
        }),
        Maintenance::Repair { root: Some(tree), dry_run, undo, consent } => {
            let access = if *dry_run { Access::Read } else { Access::Write };
            within(tree, access, printer, async |rescue| match undo {
                Some(backup) => put_back(rescue, backup.as_deref(), access, consent, printer).await,
                None => repair(rescue, access, consent, printer).await,
            })
        }
        Maintenance::Certs(Certs::List { root: Some(tree) }) => within(tree, Access::Read, printer, async |_| {
            printer.result(&list::list()?, |listed| report::certificates(listed));
            Ok(SUCCESS)
        }),
        Maintenance::Logs { root: Some(tree), out } => logs(tree, out.as_deref(), printer),
        _ => return None,
    })
}

/// As [`rescue::within`], with the tree's secrets kept out of the lines of `--verbose`.
fn within<T: Send>(
    tree: &Path,
    access: Access,
    printer: &Printer,
    work: impl AsyncFnOnce(&Rescue) -> Result<T, CommandError> + Send,
) -> Result<T, CommandError> {
    rescue::within(tree, access, async move |rescue| {
        if printer.console.is_verbose() {
            printer.console.learn(&saved::secrets(&rescue.root, rescue.load().and_then(Result::ok).as_ref()));
        }
        work(rescue).await
    })
}

async fn repair(rescue: &Rescue, access: Access, consent: &Consent, printer: &Printer) -> Result<u8, CommandError> {
    let deadline = consent.limit.deadline.0;
    if access == Access::Read {
        let record = rescue::repair::preview(rescue, &mut rescue.session(deadline, printer.quiet_progress())?).await?;
        printer.result(&record, report::preview);
        return Ok(printer.verdict(&record));
    }
    let repair = rescue::repair::repair(rescue, &mut rescue.session(deadline, printer.plain_progress())?).await?;
    printer.result(&repair, |repair| report::tree_repair(repair, rescue));
    Ok(printer.verdict(&repair.run))
}

async fn put_back(
    rescue: &Rescue,
    backup: Option<&str>,
    access: Access,
    consent: &Consent,
    printer: &Printer,
) -> Result<u8, CommandError> {
    if access == Access::Read {
        let undone = undo::preview(backup)?;
        printer.warnings(&undone.warnings);
        printer.result(&undone, report::undo_preview);
    } else {
        let mut session = rescue.session(consent.limit.deadline.0, printer.plain_progress())?;
        printer.result(&undo::undo(&mut session, backup, &|text| ask(consent, printer, text)).await?, report::undone);
    }
    Ok(SUCCESS)
}

fn logs(tree: &Path, out: Option<&Path>, printer: &Printer) -> Result<u8, CommandError> {
    let collected = within(tree, Access::Read, printer, async |rescue| Ok(rescue::logs::collect(rescue).await))?;
    printer.result(&collected.write(out)?, report::bundle);
    Ok(SUCCESS)
}
