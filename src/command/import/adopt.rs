//! `adopt`: takes over a node that aks-engine's scripts built, from what is on it.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use crate::command::load::{Inputs, Loaded, Purpose};
use crate::command::session::Session;
use crate::command::{CommandError, load, saved};
use crate::compat::kubeadm;
use crate::component::pki::front_proxy;
use crate::component::pki::steps::is_front_proxy;
use crate::engine::context::ADOPTED;
use crate::engine::options::RunOptions;
use crate::engine::record::{Outcome, Record};
use crate::error::Error;
use crate::input::{Found, Variables, custom_data};
use crate::resource::command::program_version;
use crate::secret::Secret;
use crate::spec::{Problem, ProblemKind, Problems, WaitFor};
use crate::sys::process::Command;
use crate::sys::root::{Attributes, Root};
use crate::sys::system::System;
use crate::sys::systemd;

/// The directory of Azure's guest agent.
const AGENT: &str = "/var/lib/waagent";

/// The files of settings that the CustomScript extension was given, newest first.
fn settings_files(root: &Root) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for directory in root.list(AGENT) {
        if directory.to_string_lossy().contains("Extensions.CustomScript-") {
            files.extend(root.list(directory.join("config")));
        }
    }
    files.sort_by_key(|file| Reverse(file.file_stem().and_then(|number| number.to_str()?.parse::<u32>().ok())));
    files
}

/// The newest command that provisioned a node. The extension's later versions wipe their settings.
async fn extension_command(root: &Root, system: &System) -> Option<Secret> {
    for file in settings_files(root) {
        if let Some(command) = command_in(root, system, &file).await
            && command.contains("KUBERNETES_VERSION=")
        {
            return Some(Secret::new(command));
        }
    }
    None
}

async fn command_in(root: &Root, system: &System, file: &Path) -> Option<String> {
    let document: Value = serde_json::from_str(&root.text(file)?).ok()?;
    let settings = &document["runtimeSettings"][0]["handlerSettings"];
    let protected = decrypt(system, settings).await.unwrap_or(Value::Null);
    let command = protected["commandToExecute"].as_str().or(settings["publicSettings"]["commandToExecute"].as_str());
    command.map(str::to_owned)
}

async fn decrypt(system: &System, settings: &Value) -> Option<Value> {
    let envelope = BASE64_STANDARD.decode(settings["protectedSettings"].as_str()?).ok()?;
    let pair = format!("{AGENT}/{}", settings["protectedSettingsCertThumbprint"].as_str()?);
    let command = Command::new("openssl")
        .args(["cms", "-decrypt", "-inform", "DER"])
        .args(["-recip", &format!("{pair}.crt"), "-inkey", &format!("{pair}.prv")])
        .stdin(envelope);
    serde_json::from_str(&system.run(&command).await.ok()?).ok()
}

async fn version(system: &System, program: &str) -> Option<String> {
    Some(program_version(system, program).await?.release())
}

/// The config that the machine's files and programs amount to.
pub async fn discover(root: &Root, system: &System) -> Result<Loaded, CommandError> {
    let (command, kubernetes, etcd) =
        tokio::join!(extension_command(root, system), version(system, "kubelet"), version(system, "etcd"));
    let inputs =
        Inputs { variables: Some(Variables::Installed(Found { command, kubernetes, etcd })), ..Inputs::default() };
    load::load(&inputs, Purpose::Maintenance { wait: Some(WaitFor::None) })
}

/// As [`discover`], if that config can be adopted.
async fn discover_adoptable(root: &Root, system: &System) -> Result<Loaded, CommandError> {
    if !custom_data::is_present(root) {
        return Err(Error::input("this machine has no custom data from aks-engine, so there is nothing to adopt")
            .remedy("To make it a node, run `nodeboot apply` with the node's input.")
            .into());
    }
    let error = match discover(root, system).await.and_then(adoptable) {
        Ok(loaded) => return Ok(loaded),
        Err(error) => error,
    };
    Err(if extension_command(root, system).await.is_none() { with_missing_settings(error) } else { error })
}

fn adoptable(loaded: Loaded) -> Result<Loaded, CommandError> {
    require_adoptable(&loaded.overlooked)?;
    Ok(loaded)
}

/// Says where the values that are missing were looked for, because the operator has given no input.
fn with_missing_settings(error: CommandError) -> CommandError {
    let CommandError::Problems(mut problems) = error else { return error };
    let message = "has no readable settings of the CustomScript extension, and the node's other files do not hold \
                   all that is needed. Run `nodeboot apply` with the node's input instead";
    problems.error(AGENT, message);
    CommandError::Problems(problems)
}

/// Fails on any error in the config but expiry, for an expired cluster is adopted in order to be renewed.
fn require_adoptable(errors: &[Problem]) -> Result<(), CommandError> {
    let errors = errors.iter().filter(|problem| problem.kind != ProblemKind::ExpiredCertificate);
    let errors: Vec<_> = errors.cloned().collect();
    if errors.is_empty() { Ok(()) } else { Err(CommandError::Problems(Problems::from_errors(errors))) }
}

/// Saves the config, and brings the files into nodeboot's form. What runs goes on running.
pub async fn adopt(session: &mut Session, is_preview: bool) -> Result<Record, CommandError> {
    let root = session.root.clone();
    kubeadm::refuse_takeover(&root)?;
    let mut loaded = if !saved::exists(&root) {
        discover_adoptable(&root, &session.system).await?
    } else if Record::load(&root)?.is_some_and(|run| run.outcome == Outcome::Succeeded) {
        return Err(Error::input("this node already has a saved config")
            .remedy("Use `nodeboot repair` instead.")
            .into());
    } else {
        // One that was cut short is finished from its config, for a saved one may hold more than the machine tells.
        adoptable(load::saved_node(Some(WaitFor::None))?)?
    };
    if front_proxy::installed(&root).is_none() {
        loaded.plan.leave_out(is_front_proxy);
    }
    let options = if is_preview { RunOptions::preview() } else { RunOptions::default() };
    let record = session.run_node(loaded, RunOptions { is_adopting: true, backs_up_all: true, ..options }).await;
    // A run that has failed may have rewritten files too.
    if !is_preview {
        let now = systemd::monotonic().as_micros().to_string();
        root.write(ADOPTED.as_ref(), Attributes::mode(0o600), now.as_bytes())?;
    }
    Ok(record)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::TestNode;

    #[test]
    fn only_expiry_is_passed_over_however_a_problem_is_worded() {
        let problem = |kind, message: &str| [Problem { kind, place: "pki".into(), message: message.into() }];
        assert!(require_adoptable(&problem(ProblemKind::ExpiredCertificate, "has run out")).is_ok());
        assert!(require_adoptable(&problem(ProblemKind::Invalid, "no such flag: expired")).is_err());
    }

    #[tokio::test]
    async fn a_machine_without_custom_data_gets_one_error_and_not_a_list_of_missing_values() {
        let machine = TestNode::unknown();
        let Err(CommandError::Error(error)) = discover_adoptable(&machine.cx.root, &machine.cx.system).await else {
            panic!("it was not refused as a whole");
        };
        assert!(error.cause.contains("nothing to adopt"), "{error}");
    }

    #[tokio::test]
    async fn the_newest_command_that_provisioned_is_found_past_later_scripts_and_wiped_settings() {
        let machine = TestNode::unknown();
        let file =
            |number: u32| format!("{AGENT}/Microsoft.Azure.Extensions.CustomScript-2.1/config/{number}.settings");
        let write = |number, settings| {
            machine.write(file(number), json!({"runtimeSettings": [{"handlerSettings": settings}]}).to_string());
        };
        write(9, json!({"publicSettings": {"commandToExecute": "KUBERNETES_VERSION=old"}}));
        write(10, json!({"protectedSettings": "AAAA", "protectedSettingsCertThumbprint": "AB"}));
        write(11, json!({"publicSettings": {"commandToExecute": "uptime"}}));
        machine.write(file(12), "");
        machine.fakes.programs.prints("openssl cms", r#"{"commandToExecute": "KUBERNETES_VERSION=new"}"#);
        let command = extension_command(&machine.cx.root, &machine.cx.system).await;
        assert_eq!(command.unwrap().expose(), "KUBERNETES_VERSION=new");
    }
}
