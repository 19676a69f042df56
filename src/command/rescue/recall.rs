//! What the machine told its last run, without which its config would be planned for no name and no address.

use std::net::IpAddr;
use std::path::Path;

use super::layout;
use crate::engine::record::Record;
use crate::facts::Interface;
use crate::facts::{PROXY_ENVIRONMENT, RESOLVED_UPSTREAM, Running};
use crate::spec::{gce, paths};
use crate::sys::root::Root;
use crate::sys::store::state;
use crate::sys::systemd::unit_files;

/// The first releases of these distributions that have cgroup v2 by default.
const FIRST_WITH_CGROUP_V2: [(&str, f32); 2] = [("debian", 11.0), ("ubuntu", 21.1)];

/// What the last run has stored, or else what the files that it wrote show.
pub fn running(root: &Root) -> Running {
    state::load(root, Running::FILE).ok().flatten().unwrap_or_else(|| from_files(root))
}

/// For a node that an earlier release has provisioned, or whose first run has failed.
fn from_files(root: &Root) -> Running {
    let recorded = Record::load(root).ok().flatten().map(|run| run.node).filter(|name| !name.is_empty());
    let hostname = recorded.or_else(|| root.text("/etc/hostname")).unwrap_or_default();
    let has_master_disk = layout::in_fstab(root).iter().any(|path| path == Path::new(gce::MASTER_MOUNT));
    Running {
        address: address(root, &hostname),
        hostname,
        interface: Interface::default(),
        has_resolved: has_resolved(root),
        networkd_file: networkd_file(root),
        has_cgroup_v1: has_cgroup_v1(root),
        // A machine that lacked these has had a unit or a driver written for them.
        has_bpf_mount: !root.exists(paths::unit("multi-user.target.wants/sys-fs-bpf.mount")),
        has_sgx: true,
        has_virtualization: root.exists("/usr/bin/kata-runtime"),
        disk_links: if has_master_disk { vec![gce::MASTER_DISK.into()] } else { Vec::new() },
    }
}

/// The address that follows `flag` in a file, be it in a URL.
fn address_after(root: &Root, file: &str, flag: &str) -> Option<IpAddr> {
    let text = root.text(file)?;
    let value = text.split_once(flag)?.1.trim_start_matches(['=', ' ', '"']).trim_start_matches("https://");
    value.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next()?.parse().ok()
}

fn address(root: &Root, hostname: &str) -> Option<IpAddr> {
    let in_hosts = || {
        let hosts = root.text("/etc/hosts")?;
        let own = hosts.lines().filter(|line| line.split_whitespace().any(|name| name == hostname));
        own.filter_map(|line| line.split_whitespace().next()?.parse::<IpAddr>().ok()).find(|ip| !ip.is_loopback())
    };
    address_after(root, paths::KUBELET_DEFAULTS, "--node-ip")
        .or_else(|| address_after(root, paths::ETCD_DEFAULTS, "--initial-advertise-peer-urls"))
        .or_else(|| address_after(root, &format!("{}/kube-apiserver.yaml", paths::MANIFESTS), "--advertise-address"))
        .or_else(|| proxy_exception(root))
        .or_else(in_hosts)
}

/// The one address that is exempt from the proxy, and that the config does not name.
fn proxy_exception(root: &Root) -> Option<IpAddr> {
    let (environment, config) = (root.text(PROXY_ENVIRONMENT)?, root.text(state::path(state::CONFIG))?);
    let addresses = environment.split([',', '"', '\n']).filter_map(|word| word.parse::<IpAddr>().ok());
    let is_named = |ip: &IpAddr| {
        config.split(|letter: char| !letter.is_ascii_digit() && letter != '.').any(|word| word == ip.to_string())
    };
    addresses.rev().find(|ip| !is_named(ip))
}

fn has_resolved(root: &Root) -> bool {
    root.text(paths::KUBELET_CONFIG).is_some_and(|config| config.contains(RESOLVED_UPSTREAM))
        || unit_files::dependency_links(root).iter().any(|link| link.ends_with("systemd-resolved.service"))
}

fn networkd_file(root: &Root) -> Option<String> {
    let mut directories = root.list("/etc/systemd/network").into_iter();
    let ours = directories.find(|directory| root.exists(directory.join("nodeboot-mtu.conf")))?;
    Some(ours.file_stem()?.to_str()?.to_owned())
}

/// The driver that the node was given follows from it. If both files that name one are lost, the distribution tells.
fn has_cgroup_v1(root: &Root) -> bool {
    for (file, setting, on_v1, on_v2) in [
        (paths::KUBELET_CONFIG, "cgroupDriver", "cgroupfs", "systemd"),
        (paths::CONTAINERD_CONFIG, "SystemdCgroup", "false", "true"),
    ] {
        let text = root.text(file).unwrap_or_default();
        let Some(line) = text.lines().find(|line| line.contains(setting)) else { continue };
        if line.contains(on_v1) || line.contains(on_v2) {
            return line.contains(on_v1) || text.contains("failCgroupV1");
        }
    }
    let release = root.text("/etc/os-release").unwrap_or_default();
    let field = |name| unit_files::values(&release, name).next().unwrap_or_default().trim_matches('"');
    let is_older = |first: f32| field("VERSION_ID").parse::<f32>().is_ok_and(|version| version < first);
    FIRST_WITH_CGROUP_V2.iter().any(|(id, first)| field("ID") == *id && is_older(*first))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::TestNode;

    #[test]
    fn what_a_run_has_stored_wins_over_the_files() {
        let machine = TestNode::unknown();
        machine.write("/etc/hostname", "renamed\n");
        assert_eq!(running(&machine.cx.root).hostname, "renamed");
        Record::begin("as-it-ran", Vec::new()).save(&machine.cx.root).unwrap();
        assert_eq!(running(&machine.cx.root).hostname, "as-it-ran");
        let stored = Running { hostname: "stored".into(), has_cgroup_v1: true, ..Running::default() };
        state::save(&machine.cx.root, Running::FILE, &stored).unwrap();
        assert_eq!(running(&machine.cx.root), stored);
    }

    #[test]
    fn the_address_comes_from_any_file_that_a_run_wrote_it_in() {
        for (file, text) in [
            (paths::KUBELET_DEFAULTS, "KUBELET_CONFIG=\"--node-ip=10.0.0.7 --v=2\""),
            (paths::ETCD_DEFAULTS, "DAEMON_ARGS=--initial-advertise-peer-urls \"https://10.0.0.7:2380\""),
            (PROXY_ENVIRONMENT, "NO_PROXY=\"127.0.0.1,10.0.0.7,10.0.0.70,10.244.0.0/16\""),
            ("/etc/hosts", "127.0.1.1 node\n10.0.0.8 node-2\n10.0.0.7 node"),
        ] {
            let machine = TestNode::unknown();
            machine.write(state::path(state::CONFIG), r#"{"masters": ["10.0.0.70"]}"#);
            assert_eq!(address(&machine.cx.root, "node"), None);
            machine.write(file, text);
            assert_eq!(address(&machine.cx.root, "node"), "10.0.0.7".parse().ok(), "{file}");
        }
    }

    #[test]
    fn the_cgroup_version_comes_from_the_driver_or_else_the_distribution() {
        let machine = TestNode::unknown();
        machine.write("/etc/os-release", "ID=ubuntu\nVERSION_ID=\"20.04\"\n");
        assert!(has_cgroup_v1(&machine.cx.root));
        machine.write(paths::CONTAINERD_CONFIG, "SystemdCgroup = true\n");
        assert!(!has_cgroup_v1(&machine.cx.root));
        machine.write(paths::KUBELET_CONFIG, "cgroupDriver: cgroupfs\n");
        assert!(has_cgroup_v1(&machine.cx.root));
    }
}
