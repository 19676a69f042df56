//! The commands that look after a node in service.

use std::io::IsTerminal;
use std::time::Duration;

use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::args::Format;
use crate::cli::args::maintenance::{Certs, Consent, DeadlineArg, Etcd, Maintenance};
use crate::cli::output::print_error;
use crate::cli::output::print_whole;
use crate::cli::printer::Printer;
use crate::cli::report;
use crate::command::certs::{cloud_secret, kubeadm, kubeconfig, list, renew};
use crate::command::change::pending;
use crate::command::change::rollback;
use crate::command::doctor::Diagnosis;
use crate::command::etcd::{members, replace, restore, snapshot};
use crate::command::import::adopt;
use crate::command::inspect::status;
use crate::command::inspect::{history, logs};
use crate::command::session::Session;
use crate::command::{CommandError, doctor, load, repair, reset, saved};
use crate::engine::deadline::Stop;
use crate::engine::record::Record;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result, ResultExt};
use crate::facts;
use crate::order::phase::Selection;
use crate::secret::Secret;
use crate::sys::blocking;
use crate::sys::root::Root;
use crate::sys::system::System;

const SUCCESS: u8 = ExitCode::Success as u8;
/// How long a command that only asks the cluster may take.
pub const QUESTION_DEADLINE: Duration = Duration::from_secs(120);

/// Has the operator agree to `consequence`, by `--yes` or on the terminal.
pub fn ask(consent: &Consent, printer: &Printer, consequence: &str) -> Result<()> {
    if consent.yes {
        return Ok(());
    }
    if !std::io::stdin().is_terminal() {
        return Err(Error::input(format!(
            "this needs confirmation, and there is no terminal to ask on. {consequence}"
        ))
        .remedy("Nothing was changed. Add --yes to continue."));
    }
    printer.console.without_display(|| ask_on_terminal(consequence))
}

fn ask_on_terminal(consequence: &str) -> Result<()> {
    print_error(&format!("{consequence}\nType yes to continue:"));
    let read = || std::io::stdin().lines().next().is_some_and(|line| line.is_ok_and(|line| line.trim() == "yes"));
    // The run has taken the signals over, so they would not end the read.
    let answer = async {
        let mut terminate = signal(SignalKind::terminate()).with_context(|| "cannot listen for signals")?;
        tokio::select! {
            answer = tokio::task::spawn_blocking(read) => Ok(answer.unwrap_or(false)),
            _ = tokio::signal::ctrl_c() => Ok(false),
            _ = terminate.recv() => Err(Stop::Signal.before_start()),
        }
    };
    let is_yes = blocking(|| tokio::runtime::Handle::current().block_on(answer))?;
    if is_yes { Ok(()) } else { Err(Error::input("the operation was not confirmed").remedy("Nothing was changed.")) }
}

/// Runs work that has no session, and drops it at a signal so that it can tidy up.
async fn until_signal<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let listen = |kind| signal(kind).with_context(|| "cannot listen for signals");
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let mut hang_up = listen(SignalKind::hangup())?;
    tokio::select! {
        result = work => return result,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        _ = hang_up.recv() => {}
    }
    Err(Stop::Signal.before_start())
}

/// Begins a session. Its live display lasts as long as it does, so it is dropped before the result is printed.
async fn begin(limit: &DeadlineArg, printer: &Printer) -> Result<Session> {
    Session::begin(limit.deadline.0, printer.live_progress()).await
}

/// As [`begin`], for work that must not mix with an unfinished change.
async fn begin_between_changes(limit: &DeadlineArg, printer: &Printer) -> Result<Session> {
    let session = begin(limit, printer).await?;
    pending::require_none(&session.root)?;
    Ok(session)
}

fn show_preview(record: &Record, printer: &Printer) -> u8 {
    printer.result(record, report::preview);
    printer.verdict(record)
}

/// Prints `doctor`'s `result`, or as metrics its `diagnosis` with the node's certificates and last run.
pub fn print_diagnosis<T: Serialize>(
    diagnosis: &Diagnosis,
    result: &T,
    text: fn(&T) -> String,
    printer: &Printer,
) -> Result<()> {
    if printer.format == Format::Prometheus {
        let last_run = status::now().ok().map(|status| status.run);
        return print_whole(&report::metrics(diagnosis, &list::list()?, last_run.as_ref()));
    }
    printer.result(result, text);
    Ok(())
}

/// `code`, or that of a fault if the command has otherwise succeeded but one is left.
pub fn or_fault(code: u8, is_fault_left: bool) -> u8 {
    if code == SUCCESS && is_fault_left { ExitCode::Fault as u8 } else { code }
}

/// Runs one of these commands, prints its result, and returns the exit code.
pub async fn run(command: Maintenance, printer: &Printer) -> Result<u8, CommandError> {
    if printer.console.is_verbose() {
        // These commands run programs and make requests before any plan, which would tell the console its secrets.
        printer.console.learn(&saved::secrets(&Root::system(), load::installed_node(None).ok().as_ref()));
    }
    match command {
        Maintenance::Doctor { probe, .. } => {
            let depth = if probe { doctor::Depth::Probe } else { doctor::Depth::Look };
            let diagnosis = until_signal(doctor::examine(&System::real(), depth)).await?;
            print_diagnosis(&diagnosis, &diagnosis, report::diagnosis, printer)?;
            Ok(or_fault(SUCCESS, !diagnosis.healthy))
        }
        Maintenance::Repair { undo: Some(backup), dry_run: true, .. } => {
            let undone = repair::undo::preview(backup.as_deref())?;
            printer.warnings(&undone.warnings);
            printer.result(&undone, report::undo_preview);
            Ok(SUCCESS)
        }
        Maintenance::Repair { undo: Some(backup), consent, .. } => {
            let confirm = |text: &str| ask(&consent, printer, text);
            let undone =
                repair::undo::undo(&mut begin(&consent.limit, printer).await?, backup.as_deref(), &confirm).await?;
            printer.result(&undone, report::undone);
            Ok(SUCCESS)
        }
        Maintenance::Repair { dry_run: true, consent, .. } => {
            let record = repair::preview(consent.limit.deadline.0, printer.quiet_progress()).await?;
            Ok(show_preview(&record, printer))
        }
        Maintenance::Repair { consent, .. } => {
            let confirm = |text: &str| ask(&consent, printer, text);
            let repair = repair::repair(&mut begin(&consent.limit, printer).await?, &confirm).await?;
            printer.result(&repair, report::repair);
            Ok(printer.verdict(&repair.run))
        }
        Maintenance::History => {
            printer.result(&history::list()?, |listed| report::history(listed));
            Ok(SUCCESS)
        }
        Maintenance::Rollback { number, dry_run: true, change, consent } => {
            let mut session = Session::read_only(consent.limit.deadline.0, printer.quiet_progress())?;
            let preview = rollback::preview(&mut session, number, change.into()).await?;
            printer.result(&preview, report::rollback_preview);
            Ok(printer.verdict(&preview.run))
        }
        Maintenance::Rollback { number, change, consent, .. } => {
            let confirm = |text: &str| ask(&consent, printer, text);
            let done =
                rollback::rollback(&mut begin(&consent.limit, printer).await?, number, change.into(), &confirm).await?;
            if printer.is_json() || done.run.failure.is_none() {
                printer.result(&done, report::rollback);
            }
            Ok(printer.verdict(&done.run))
        }
        Maintenance::Adopt { dry_run: true, limit } => {
            let mut session = Session::read_only(limit.deadline.0, printer.quiet_progress())?;
            Ok(show_preview(&adopt::adopt(&mut session, true).await?, printer))
        }
        Maintenance::Adopt { limit, .. } => {
            let record = adopt::adopt(&mut begin(&limit, printer).await?, false).await?;
            Ok(printer.finish_run(&record))
        }
        Maintenance::Certs(command) => certs(command, printer).await,
        Maintenance::Etcd(command) => etcd(command, printer).await,
        Maintenance::Logs { out, .. } => {
            printer.result(&logs::collect(&System::real(), out).await?, report::bundle);
            Ok(SUCCESS)
        }
        Maintenance::Reset { delete_etcd_data, force, consent } => {
            let confirm = |text: &str| ask(&consent, printer, text);
            let request = reset::Request { deletes_etcd_data: delete_etcd_data, is_forced: force };
            let reset = reset::reset(&mut begin(&consent.limit, printer).await?, request, &confirm).await?;
            printer.result(&reset, report::reset);
            Ok(SUCCESS)
        }
    }
}

async fn certs(command: Certs, printer: &Printer) -> Result<u8, CommandError> {
    match command {
        Certs::List { .. } => {
            printer.result(&list::list()?, |listed| report::certificates(listed));
            Ok(SUCCESS)
        }
        Certs::Renew { within, ca_keys, token, limit } => {
            let within = within.map(|span| span.0);
            let mut session = begin_between_changes(&limit, printer).await?;
            let renewal = if facts::is_kubeadms(&session.root) {
                Box::pin(kubeadm::renew(&mut session, within, &ca_keys, token.map(Secret::new))).await?
            } else if token.is_some() {
                let error = Error::input("--token only applies to a node that was built with kubeadm");
                return Err(error
                    .remedy("On this node, use `nodeboot apply --set cluster.bootstrapToken=TOKEN` instead.")
                    .into());
            } else {
                renew::renew(&mut session, within, &ca_keys, Selection::default()).await?
            };
            drop(session);
            printer.result(&renewal, report::renewal);
            Ok(or_fault(printer.verdict(&renewal.run), !renewal.not_renewed.is_empty()))
        }
        Certs::Kubeconfig { user, groups, valid, out } => {
            let login = kubeconfig::issue(kubeconfig::Request { user, groups, lifetime: valid.0, out })?;
            printer.warnings(&login.warnings);
            printer.result(&login, report::login);
            Ok(SUCCESS)
        }
        Certs::CloudSecret { file, client_id, limit } => {
            let record =
                cloud_secret::replace(&mut begin_between_changes(&limit, printer).await?, client_id, &file).await?;
            Ok(printer.finish_run(&record))
        }
    }
}

async fn etcd(command: Etcd, printer: &Printer) -> Result<u8, CommandError> {
    let rejoined = match command {
        Etcd::Snapshot { out, limit } => {
            let mut session = Session::read_only(limit.deadline.0, printer.plain_progress())?;
            printer.result(&snapshot::snapshot(&mut session, out).await?, report::snapshot);
            return Ok(SUCCESS);
        }
        Etcd::Snapshots => {
            printer.result(&snapshot::list()?, |listed| report::snapshots(listed));
            return Ok(SUCCESS);
        }
        Etcd::Members { peers } => {
            let mut session = Session::read_only(QUESTION_DEADLINE, printer.quiet_progress())?;
            printer.result(&members::list(&mut session, &peers).await?, report::members);
            return Ok(SUCCESS);
        }
        Etcd::RemoveMember { name, peers, consent } => {
            let confirm = |text: &str| ask(&consent, printer, text);
            let left = members::remove(&mut begin(&consent.limit, printer).await?, &name, &peers, &confirm).await?;
            printer.result(&left, report::members);
            return Ok(SUCCESS);
        }
        Etcd::Restore { snapshot, config, skip_hash_check, peers, consent } => {
            let mut session = begin(&consent.limit, printer).await?;
            pending::require_settled_files(&session.root)?;
            if let Some(config) = config {
                restore::save_config(&mut session, config).await?;
            }
            let request = restore::Request { snapshot: &snapshot, is_copy: skip_hash_check, peers: &peers };
            restore::restore(&mut session, request, &|text| ask(&consent, printer, text)).await?
        }
        Etcd::ReplaceMember { peers, consent } => {
            let mut session = begin_between_changes(&consent.limit, printer).await?;
            replace::replace(&mut session, &peers, &|text| ask(&consent, printer, text)).await?
        }
    };
    printer.result(&rejoined, report::rejoined);
    Ok(printer.verdict(&rejoined.run))
}
