//! `config update`: changes the directory that `config init` has made, and issues the certificates which that needs.
//!
//! Every config is checked before any file is written. What is to be issued follows from the files as they are, so an
//! edit by hand counts as a flag does, and an update that was cut short can be run again.

mod certificates;
mod masters;
mod node_directory;
mod settings;
mod writing;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::Value;

use self::masters::Roster;
use self::node_directory::NodeDirectory;
use self::writing::Writer;
use super::configs::CONFIG_FILE;
use super::keys::Authorities;
use super::{KEYS, KUBECONFIG, is_one_of_several_masters, read_authority};
use crate::command::CommandError;
use crate::command::load::{self, Inputs, Purpose};
use crate::error::exit::ExitCode;
use crate::error::{Error, Result, ResultExt};
use crate::spec::{Master, Problem, ProblemKind, Problems};
use crate::x509::Certificate;

/// The changes to make.
pub struct Request {
    pub directory: PathBuf,
    /// New masters, and those that have a new address.
    pub added: Vec<Master>,
    pub removed: Vec<String>,
    /// `--set` flags, for every node that each concerns.
    pub settings: Vec<String>,
    /// How long new certificates last, if not the usual 30 years.
    pub lifetime: Option<Duration>,
}

/// What was changed, and what is left to do.
#[derive(Serialize)]
pub struct Update {
    /// The new certificates.
    pub issued: Vec<PathBuf>,
    /// What to do on the nodes, in this order.
    pub steps: Vec<Step>,
    /// The directory with the files as they were.
    pub previous: Option<PathBuf>,
    pub warnings: Vec<String>,
}

/// What to do on one node, or on all the agents of one directory.
#[derive(Serialize)]
pub struct Step {
    pub node: String,
    pub action: Action,
    /// The config to apply.
    pub config: Option<PathBuf>,
}

/// The kinds of step, in the order in which they are to be taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Take a master out. etcd adds none while one is down.
    Remove,
    /// Apply on a master that has a new address.
    Move,
    /// Apply on a new master.
    Add,
    ApplyOnMaster,
    ApplyOnAgents,
    /// Take out the master that the agents have been talking to.
    RemoveLast,
}

/// Makes the changes in `request.directory`.
pub fn update(request: &Request) -> Result<Update, CommandError> {
    let shown = &request.directory;
    let (directory, mut nodes) = read_nodes(shown)?;
    let authority = |stem: &str| {
        read_authority(&shown.join(KEYS).join(format!("{stem}.crt")), &shown.join(KEYS).join(format!("{stem}.key")))
    };
    let authorities =
        Authorities { ca: authority("ca")?, etcd_ca: authority("etcd-ca")? }.issuing_for(request.lifetime);

    let roster = Roster::plan(&nodes, &request.added, &request.removed)?;
    let is_removed =
        |node: &mut NodeDirectory| node.is_master() && node.master().is_ok_and(|own| roster.get(&own.name).is_none());
    let retired: Vec<_> = nodes.extract_if(.., is_removed).collect();
    let mut warnings = Vec::new();
    for node in &mut nodes {
        roster.write_to(node)?;
    }
    for setting in &request.settings {
        settings::apply(&mut nodes, setting, &mut warnings)?;
    }
    add_directories(&mut nodes, &roster)?;

    let mut masters: Vec<_> = nodes.iter_mut().filter(|node| node.is_master()).collect();
    let admin = certificates::renew_admin(&mut masters, &authorities.ca)?;
    let mut issued = Vec::new();
    for master in masters {
        let files =
            certificates::issue(master, &authorities)?.into_iter().chain(admin.as_ref().map(|_| "admin.crt".into()));
        issued.extend(files.map(|file| shown.join(&master.name).join(file)));
    }
    warnings.extend(check(&nodes)?);
    if nodes.iter().any(|node| !node.is_master() && is_one_of_several_masters(server(&node.config), &roster.after)) {
        warnings.push("agents depend on a single master; set cluster.server to the address of a load balancer".into());
    }

    let writer = Writer::new(&directory);
    let mut steps = removals(&roster, &nodes);
    for node in &nodes {
        let text = node.new_text()?;
        if matches!(text, Some((_, false))) {
            warnings.push(format!("{}/{CONFIG_FILE} was rewritten, and its comments were not kept", node.name));
        }
        if writer.write_node(node, text.as_ref().map(|(text, _)| text.as_str()))? {
            steps.push(Step {
                node: node.name.clone(),
                action: action(node),
                config: Some(shown.join(&node.name).join(CONFIG_FILE)),
            });
        }
    }
    for node in &retired {
        writer.retire(node)?;
    }
    update_kubeconfig(&directory, &writer, &nodes, admin)?;
    steps.sort_by_key(|step| step.action);
    Ok(Update { issued, steps, previous: writer.backup().map(|backup| shown.join(backup)), warnings })
}

/// The directory's whole path, and each directory in it that has a config.
fn read_nodes(given: &Path) -> Result<(PathBuf, Vec<NodeDirectory>)> {
    let remedy = "Set --dir to the directory that `nodeboot config init` created.";
    let entries = given.canonicalize().and_then(|directory| Ok((directory.read_dir()?, directory)));
    let entries = entries.with_context(|| format!("cannot read {}", given.display()));
    let (entries, directory) = entries.map_err(|error| error.code(ExitCode::Input).remedy(remedy))?;
    let paths: BTreeSet<_> = entries.flatten().map(|entry| entry.path()).collect();
    let nodes = paths.into_iter().filter(|path| path.join(CONFIG_FILE).exists()).map(NodeDirectory::read);
    let nodes = nodes.collect::<Result<Vec<_>>>()?;
    if !nodes.iter().any(NodeDirectory::is_master) {
        return Err(Error::input(format!("{} has no master's directory", given.display())).remedy(remedy));
    }
    Ok((directory, nodes))
}

/// Adds a directory for each master that has none.
fn add_directories(nodes: &mut Vec<NodeDirectory>, roster: &Roster) -> Result<()> {
    let model = nodes.iter().find(|node| node.is_master()).cloned();
    let model = model.ok_or_else(|| Error::input("no master's directory would be left"))?;
    for master in &roster.after {
        if nodes
            .iter()
            .any(|node| node.is_master() && node.master().is_ok_and(|own| own.name.eq_ignore_ascii_case(&master.name)))
        {
            continue;
        }
        if nodes.iter().any(|node| node.name.eq_ignore_ascii_case(&master.name)) {
            return Err(Error::input(format!("the directory {} belongs to another node", master.name))
                .remedy("Rename the new master."));
        }
        nodes.push(masters::new_directory(&model, master)?);
    }
    Ok(())
}

/// Fails on what is wrong with the configs. What could not be read here before, such as a variable, is only a warning.
fn check(nodes: &[NodeDirectory]) -> Result<BTreeSet<String>, CommandError> {
    let (mut errors, mut warnings) = (Vec::new(), BTreeSet::new());
    for node in nodes {
        let problems = problems_of(node.loadable())?;
        let known = if problems.errors.is_empty() { Vec::new() } else { problems_of(node.loadable_before())?.errors };
        for error in problems.errors {
            let is_known = known.contains(&error);
            let error = Problem { place: format!("{}/{CONFIG_FILE}: {}", node.name, error.place), ..error };
            if is_known && error.kind != ProblemKind::Missing {
                warnings.insert(error.to_string());
            } else {
                errors.push(error);
            }
        }
        warnings.extend(problems.warnings.iter().map(ToString::to_string));
    }
    if errors.is_empty() { Ok(warnings) } else { Err(CommandError::Problems(Problems::from_errors(errors))) }
}

fn problems_of(config: Value) -> Result<Problems> {
    match load::load(&Inputs { earlier: Some(config), ..Inputs::default() }, Purpose::BlankVm) {
        Ok(loaded) => Ok(loaded.problems),
        Err(CommandError::Problems(problems)) => Ok(problems),
        Err(CommandError::Error(error)) => Err(error),
    }
}

fn server(config: &Value) -> &str {
    config["cluster"]["server"].as_str().unwrap_or_default()
}

fn action(node: &NodeDirectory) -> Action {
    if !node.is_master() {
        Action::ApplyOnAgents
    } else if node.is_new {
        Action::Add
    } else if node.config["node"]["ip"] == node.before["node"]["ip"] {
        Action::ApplyOnMaster
    } else {
        Action::Move
    }
}

fn removals(roster: &Roster, nodes: &[NodeDirectory]) -> Vec<Step> {
    let mut steps = Vec::new();
    for master in roster.removed() {
        let is_its_own = |node: &NodeDirectory| super::host_of(server(&node.before)) == Some(master.ip.to_string());
        let action = if nodes.iter().any(is_its_own) { Action::RemoveLast } else { Action::Remove };
        steps.push(Step { node: master.name.clone(), action, config: None });
    }
    steps
}

/// Has the administrator's kubeconfig follow a new server and a renewed certificate, unless it names others.
fn update_kubeconfig(
    directory: &Path,
    writer: &Writer,
    nodes: &[NodeDirectory],
    admin: Option<(Certificate, Certificate)>,
) -> Result<()> {
    let Ok(mut text) = std::fs::read_to_string(directory.join(KUBECONFIG)) else { return Ok(()) };
    let admin_server = |config: &Value| config["cluster"]["adminServer"].as_str().unwrap_or(server(config)).to_owned();
    if let Some(master) = nodes.iter().find(|node| node.is_master()) {
        let [old, new] = [&master.before, &master.config].map(|config| format!("server: {}\n", admin_server(config)));
        text = text.replace(&old, &new);
    }
    if let Some((old, new)) = admin {
        text = text.replace(&BASE64_STANDARD.encode(old.pem()), &BASE64_STANDARD.encode(new.pem()));
    }
    writer.write(KUBECONFIG.as_ref(), text.as_bytes()).map(drop)
}
