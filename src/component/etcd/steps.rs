//! The local etcd member's files and start.

use std::path::Path;

use serde_json::{Value, json};

use super::joining::admission;
use super::member::LocalMember;
use super::unit::ETCD;
use super::upgrade::Upgrade;
use super::{access, guards};
use crate::builder::{Builder, encode, template};
use crate::component::proof::watchdog::Watchdog;
use crate::engine::step::StepName;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::entry::Directory;
use crate::resource::file::File;
use crate::resource::service::Service;
use crate::spec::node::{EtcdMember, Node};
use crate::spec::{Owner, Version, paths, sensitivity};

/// Ends a wait for etcd early if its unit keeps exiting.
pub fn watchdog() -> Watchdog {
    Watchdog::new(ETCD, ExitCode::EtcdStart)
}

/// Adds the member, if this node runs one.
pub fn add(plan: &mut Builder<'_>, node: &Node) -> Result<()> {
    let (Some(master), Some(member)) = (node.master(), node.etcd_member()) else { return Ok(()) };
    let pki = &node.spec.pki;
    let binary = plan.facts.os.binary_directory("/usr/bin").join("etcd");
    plan.default_file(Phase::Etcd, File::new(paths::unit(ETCD), unit(member, &binary)?));
    let flags = File::new(paths::ETCD_DEFAULTS, access::environment_file(&member.flags));
    plan.default_file(Phase::Etcd, flags.holding(sensitivity::of_flags(&member.flags, plan.secrets)));
    if pki.etcd_client.is_some() {
        plan.default_file(Phase::Etcd, etcdctl_defaults(node, member));
    }
    let data = Directory {
        mode: 0o700,
        owner: Owner::user("etcd"),
        owns_content: true,
        ..Directory::new(&member.data_directory)
    };
    plan.add_path(Phase::Etcd, data)
        .between(Barrier::Mounted, Barrier::Configured)
        .after(Barrier::Packaged)
        .code(ExitCode::EtcdConfig);
    let access = access::with_tools(node, master, plan.facts);
    guards::add(plan, member, &access);
    let admitted = admission::add(plan, node, &LocalMember::in_unit(member.clone(), access.clone()));

    // Only now is a new VM's disk there to read, and the binary there to ask.
    let upgrade = Upgrade { binary: binary.clone(), database: member.database(), log: member.log(), access };
    plan.add(Phase::Etcd, StepName::task("etcd-upgrade", "snapshot before an upgrade"), upgrade)
        .between(Barrier::Written, Barrier::Configured)
        .after(Barrier::Mounted)
        .asks_services()
        .code(ExitCode::EtcdConfig);

    let service = Service::new(ETCD)
        .reads([binary, paths::ETCD_DEFAULTS.into()])
        .reads([pki.etcd_ca_name(), "etcdserver", &member.peer_certificate].map(paths::cert))
        .reads(["etcdserver", &member.peer_certificate].map(paths::key));
    plan.start(Phase::Etcd, service).between(admitted, Barrier::EtcdStarted).code(ExitCode::EtcdStart);
    Ok(())
}

/// The text of etcd.service. systemd starts etcd without asking us, so it makes the same test as [`guards`].
fn unit(member: &EtcdMember, binary: &Path) -> Result<String> {
    let mount = match &member.mount {
        Some(path) => {
            let path = path.to_string_lossy();
            json!({
                "argument": encode::unit_argument(&path),
                "word": encode::unit_script_word(&path),
                "unit": encode::mount_unit(&path),
            })
        }
        None => Value::Null,
    };
    let values = json!({
        "binary": binary,
        "mount": mount,
        "log": encode::unit_script_word(&member.log().to_string_lossy()),
        "is_joining": member.is_joining,
        "needs_data": guards::is_listed_apart(member),
        "witness": paths::ETCD_HAS_HAD_DATA,
    });
    template::render(include_str!("../../../units/etcd.service"), values)
}

/// The variables that let an operator's `etcdctl` work without flags. Its v2 and v3 commands use different names.
fn etcdctl_defaults(node: &Node, member: &EtcdMember) -> File {
    let pki = &node.spec.pki;
    // Not by the version of the data, which only a first run knows.
    let version = member.named_version.clone().or_else(|| Version::first_in(node.components.default("etcd")));
    let names = if version.is_none_or(|version| version.is_at_least(3, 4)) {
        ["ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"]
    } else {
        ["ETCDCTL_CA_FILE", "ETCDCTL_CERT_FILE", "ETCDCTL_KEY_FILE"]
    };
    let files = [paths::cert(pki.etcd_ca_name()), paths::cert("etcdclient"), paths::key("etcdclient")];
    let mut lines = vec![("ETCDCTL_ENDPOINTS", format!("ETCDCTL_ENDPOINTS={}", member.client_url))];
    for (name, file) in names.into_iter().zip(files) {
        lines.push((name, format!("{name}={}", file.display())));
    }
    File::edited("/etc/environment", move |text| Some(encode::with_lines(text.unwrap_or_default(), &lines)))
}
