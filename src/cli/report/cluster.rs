//! The results of the commands that grow, shrink and look after a cluster.

use super::words::counted;
use crate::command::certs::kubeconfig::Login;
use crate::command::etcd::members::Members;
use crate::command::etcd::snapshot;
use crate::command::init::update::{Action, Step, Update};
use crate::component::discovery::token;

/// Rows under a heading, in columns.
fn table<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [heading.map(String::from)].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let mut text = String::new();
    for row in &rows {
        let cells = row.iter().enumerate().map(|(column, cell)| format!("{cell:<0$}  ", width(column)));
        text += cells.collect::<String>().trim_end();
        text.push('\n');
    }
    text
}

/// The word that JSON has for a value.
fn word(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

/// A table of etcd's members.
pub fn members(listed: &Members) -> String {
    let rows = listed.members.iter().map(|member| {
        let version = member.version.clone().unwrap_or_default();
        [member.name.clone(), word(&member.state), version, member.id.clone(), member.peer_urls.join(",")]
    });
    let cluster = listed.cluster_id.as_ref().map_or("The cluster".into(), |id| format!("Cluster {id}"));
    let quorum = if listed.has_quorum { "a quorum" } else { "NO quorum" };
    let table = table(["name", "state", "version", "id", "peer URL"], rows);
    format!("{table}{cluster} has {}, and {quorum}.", counted(listed.members.len(), "member"))
}

/// A table of snapshots.
pub fn snapshots(listed: &[snapshot::Listed]) -> String {
    if listed.is_empty() {
        return "This node has no etcd snapshots.".into();
    }
    let rows = listed
        .iter()
        .map(|one| [one.taken.clone(), word(&one.kind), one.bytes.to_string(), one.path.display().to_string()]);
    table(["taken", "kind", "bytes", "file"], rows)
}

/// A table of tokens.
pub fn tokens(listed: &[token::Listed]) -> String {
    if listed.is_empty() {
        return "The cluster has no bootstrap tokens.".into();
    }
    let rows = listed.iter().map(|one| {
        let description = one.description.as_deref().unwrap_or_default().replace(char::is_control, " ");
        [one.id.clone(), one.expires.clone().unwrap_or("never".into()), description]
    });
    table(["id", "expires", "description"], rows)
}

/// A person's kubeconfig, or where it is.
pub fn login(login: &Login) -> String {
    match &login.path {
        Some(path) => format!("Wrote {}. It is valid until {}.", path.display(), login.expires),
        None => login.kubeconfig.clone().unwrap_or_default(),
    }
}

/// What `config update` has issued, and what to do on the nodes.
pub fn update(update: &Update) -> String {
    if update.steps.is_empty() {
        return match &update.previous {
            Some(previous) => format!(
                "No node needs to change. The previous versions of the updated files are in {}.",
                previous.display()
            ),
            None => "Nothing needed to change.".into(),
        };
    }
    let mut text: String = update.issued.iter().map(|path| format!("issued {}\n", path.display())).collect();
    if let Some(previous) = &update.previous {
        text += &format!("The previous versions of the files are in {}.\n", previous.display());
    }
    text += "\nNext, do these steps in order. Let each one finish before you start the next:\n";
    for (number, step) in (1..).zip(&update.steps) {
        text += &format!("{number}. {}\n", instruction(step));
    }
    text
}

fn instruction(Step { node, action, config }: &Step) -> String {
    let directory =
        config.as_deref().and_then(std::path::Path::parent).map(|path| path.display().to_string()).unwrap_or_default();
    let apply = "run `nodeboot apply --config node.yaml` there.";
    match action {
        Action::Remove | Action::RemoveLast => format!(
            "Run `kubectl drain {node} --ignore-daemonsets`, then run `nodeboot reset` on {node}. If that machine \
             is gone, run `nodeboot etcd remove-member {node}` on another master instead, or `nodeboot etcd \
             restore` if that reports no quorum. Then run `kubectl delete node {node}`."
        ),
        Action::Move => format!("Give {node} its new address. Copy {directory} to it, and {apply}"),
        Action::Add => format!("Copy {directory} to the new master {node}, and {apply}"),
        Action::ApplyOnMaster => format!("Copy {directory} to {node}, and {apply}"),
        Action::ApplyOnAgents => format!("Copy {directory} to each agent that uses it, and {apply}"),
    }
}
