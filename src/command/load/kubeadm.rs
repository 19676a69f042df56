//! A node that kubeadm built, which has no input: its own files stand in for a saved config.

use std::time::Duration;

use super::loaded::Loaded;
use crate::compat::kubeadm::node;
use crate::component::change::leftovers::made::Earlier;
use crate::error::Result;
use crate::facts::{self, Facts, NodeQuery, Running};
use crate::plans;
use crate::resource::command::program_version;
use crate::secret::Redactor;
use crate::spec::node::Node;
use crate::spec::{Problems, Version, WaitFor, document};
use crate::sys::root::Root;
use crate::sys::system::System;
use crate::sys::{block_on_one_thread, blocking};

/// How long the kubelet has to print its version.
const VERSION_TIMEOUT: Duration = Duration::from_secs(2);

/// Reads and plans the node. `running` is given for the disk of a machine that is down.
pub fn load(root: &Root, running: Option<Running>, wait: Option<WaitFor>) -> Result<Loaded> {
    let query = NodeQuery { hostname: facts::hostname(), admin_user: None, is_maintenance: true };
    let facts = Facts::of_node(root, &System::real(), query);
    let (facts, version) = match running {
        Some(running) => (facts.with_running(running), None),
        None => (facts, kubelet_version(root)),
    };
    let node = node::read(root, &facts, version)?;
    let node = Node { wait: wait.unwrap_or(node.wait), ..node };
    let secrets: Redactor = document::redactor(&node.spec);
    Ok(Loaded {
        user_data: None,
        plan: plans::kubeadm::plan(root, &node, &facts, &secrets)?,
        given: node.spec.clone(),
        node,
        references: Vec::new(),
        facts,
        secrets,
        problems: Problems::default(),
        overlooked: Vec::new(),
        saved_claims: None,
        earlier: Earlier::default(),
    })
}

/// No file tells it. A load is not async, so the question is put on a thread of its own.
fn kubelet_version(root: &Root) -> Option<Version> {
    let program = node::kubelet_program(root);
    let question =
        async move { tokio::time::timeout(VERSION_TIMEOUT, program_version(&System::real(), program)).await };
    let asking = std::thread::Builder::new().spawn(|| block_on_one_thread(question)).ok()?;
    blocking(|| asking.join()).ok()?.ok()?.ok()?
}
