//! The steps of GCE's bootstrap that no other node has.

use std::path::Path;

use super::resolves::Resolves;
use crate::builder::locations::url;
use crate::builder::{Builder, encode};
use crate::engine::step::StepName;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::entry::{Directory, Link, Unowned};
use crate::resource::file::File;
use crate::resource::wait::Wait;
use crate::retry::backoff::Backoff;
use crate::secret::Secret;
use crate::spec::Owner;
use crate::spec::gce::{CLOUD_CONFIG, Gce, KEPT, kept_path};
use crate::spec::node::Node;
use crate::x509::Certificate;

const MOTD: &str = "/etc/motd";

/// Adds the steps of a node that has the `gce` section.
pub fn add_steps(plan: &mut Builder<'_>, node: &Node) -> Result<()> {
    let Some(gce) = &node.spec.gce else { return Ok(()) };
    motd(plan, node);
    let names = vec![plan.facts.network.hostname.clone(), url(&node.server)?.hostname().to_owned()];
    let resolved = Wait {
        backoff: Backoff::STEADY,
        ..Wait::until("the host names of this node and the master resolve", Resolves(names))
    };
    plan.add(Phase::Preflight, StepName::task("resolve-names", "name resolution"), resolved)
        .between(Barrier::Begun, Barrier::Probed)
        .code(ExitCode::KubernetesRunning);
    if node.is_master() {
        persistent_disk(plan, node);
        kept_files(plan, node, gce);
        if !gce.cloud_config.is_empty() {
            plan.default_file(Phase::Cloud, File::new(CLOUD_CONFIG, cloud_config(gce)).private());
        }
    }
    Ok(())
}

/// The text of gce.conf, in which each node tag takes a line of its own.
fn cloud_config(gce: &Gce) -> String {
    let mut settings = Vec::new();
    for (name, value) in gce.cloud_config.iter() {
        if name == "node-tags" {
            settings.extend(value.split(',').map(|tag| (name.as_str(), tag)));
        } else {
            settings.push((name, value));
        }
    }
    encode::ini_section("global", settings)
}

/// Tells whoever logs in whether the node is set up.
fn motd(plan: &mut Builder<'_>, node: &Node) {
    if plan.facts.is_first_run() && plan.facts.is_the_node {
        let text = "\nThis node is not set up yet, or its set-up has failed. `nodeboot status` says which.\n\n";
        plan.add(
            Phase::Preflight,
            StepName::task("unfinished-motd", "unfinished motd"),
            Unowned(File::new(MOTD, text)),
        )
        .between(Barrier::Begun, Barrier::Probed);
    }
    if !plan.owns(MOTD) {
        let text = format!("\nThis node runs Kubernetes {}. `nodeboot doctor` checks its health.\n\n", node.version);
        plan.add_path(Phase::Finish, File::new(MOTD, text)).between(Barrier::Proven, Barrier::Tidied);
    }
}

/// Makes the directories that outlive a master's VM, and links to them if they are on its persistent disk.
fn persistent_disk(plan: &mut Builder<'_>, node: &Node) {
    for (path, mode, user) in [("/var/etcd", 0o700, "etcd"), (KEPT, 0o755, "root"), ("/srv/sshproxy", 0o755, "root")] {
        let real = kept_path(&node.spec, path);
        let directory = Directory { mode, owner: Owner::user(user), ..Directory::new(&real) };
        plan.file(Phase::Disks, directory).after(Barrier::Mounted).code(ExitCode::EtcdDisk);
        if real != Path::new(path) {
            plan.file(Phase::Disks, Link { path: path.into(), target: real }).code(ExitCode::EtcdDisk);
        }
    }
}

/// Keeps the certificates for the master's next VM. The spec already holds any that were there before.
fn kept_files(plan: &mut Builder<'_>, node: &Node, gce: &Gce) {
    let directory = kept_path(&node.spec, KEPT);
    let pki = &node.spec.pki;
    let mut files = Vec::new();
    for (name, text) in [
        ("ca.crt", Some(node.ca.pem())),
        ("server.cert", pki.api_server_cert.as_ref().map(Certificate::pem)),
        ("server.key", pki.api_server_key.as_ref().map(Secret::expose)),
        ("kubecfg.crt", gce.kubecfg.as_ref().map(|pair| pair.cert.pem())),
        ("kubecfg.key", gce.kubecfg.as_ref().map(|pair| pair.key.expose())),
    ] {
        if let Some(text) = text {
            files.push(File::new(directory.join(name), text));
        }
    }
    if let Some(login) = &gce.basic_auth {
        let line = encode::csv_line(&[login.password.expose(), &login.user, "admin"]);
        files.push(File::seeded(directory.join("basic_auth.csv"), line));
    }
    for file in files {
        plan.file(Phase::Pki, file.private().backed_up()).after(Barrier::Mounted);
    }
}
