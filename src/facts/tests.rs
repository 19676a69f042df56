use tempfile::TempDir;

use super::*;
use crate::sys::fake::FakeSystem;

const SAVED_CONFIG: &str = "/var/lib/nodeboot/config.json";
const KEY: &str = "/etc/kubernetes/certs/client.key";
const PODS: &str = "/var/lib/kubelet/pods/one";

fn machine(files: &[(&str, &str)]) -> (TempDir, Root) {
    let directory = tempfile::tempdir().unwrap();
    let root = Root::new(directory.path());
    for (path, text) in files {
        std::fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        std::fs::write(root.join(path), text).unwrap();
    }
    (directory, root)
}

fn machine_with(paths: &[&str]) -> (TempDir, Root) {
    machine(&paths.iter().map(|path| (*path, "")).collect::<Vec<_>>())
}

fn lifecycle(paths: &[&str], is_maintenance: bool) -> Lifecycle {
    let (_directory, root) = machine_with(paths);
    let query = NodeQuery { hostname: "node".into(), admin_user: None, is_maintenance };
    Facts::of_node(&root, &FakeSystem::default().system(), query).history.lifecycle
}

#[test]
fn the_marker_alone_does_not_make_a_captured_image_a_node() {
    assert_eq!(lifecycle(&[PROVISIONED_MARKER], false), Lifecycle::Blank);
    assert_eq!(lifecycle(&[PROVISIONED_MARKER, PODS], false), Lifecycle::Blank);
    assert_eq!(lifecycle(&[PROVISIONED_MARKER, KEY], false), Lifecycle::InService);
    assert_eq!(lifecycle(&[PROVISIONED_MARKER, SAVED_CONFIG, PODS], false), Lifecycle::InService);
}

#[test]
fn only_maintenance_takes_a_node_that_has_run_pods_for_interrupted() {
    assert_eq!(lifecycle(&[KEY, PODS], true), Lifecycle::Interrupted);
    assert_eq!(lifecycle(&[KEY, PODS], false), Lifecycle::Blank);
    assert_eq!(lifecycle(&[KEY], true), Lifecycle::Blank);
}

#[test]
fn a_node_in_service_reboots_only_if_that_is_scheduled() {
    for (paths, is_coming) in [
        (&[REBOOT_MARKER][..], true),
        (&[REBOOT_MARKER, PROVISIONED_MARKER, KEY], false),
        (&[REBOOT_MARKER, PROVISIONED_MARKER, KEY, "/run/systemd/shutdown/scheduled"], true),
    ] {
        assert_eq!(is_about_to_reboot(&machine_with(paths).1), is_coming, "{paths:?}");
    }
}

#[test]
fn a_damaged_saved_config_counts_as_none() {
    let (_directory, root) = machine(&[(SAVED_CONFIG, r#"{"role": "master""#)]);
    assert!(!Facts::gather(&root).history.has_saved_config);
}

#[test]
fn only_mirror_files_that_we_wrote_are_ours() {
    let ours = "/etc/containerd/certs.d/docker.io/hosts.toml";
    let (_directory, root) = machine(&[(ours, OWN_FILE), ("/etc/containerd/certs.d/quay.io/hosts.toml", "# Mine")]);
    assert_eq!(Facts::gather(&root).history.own_mirror_files, [std::path::Path::new(ours)]);
}

#[test]
fn the_address_is_that_of_eth0_then_azure0_then_the_default_route() {
    let routes = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\tWindow\tIRTT\n\
                  docker0\t000011AC\t00000000\t0001\t0\t0\t-1\t0000FFFF\t0\t0\t0\n\
                  ens4\t00000000\t010200C0\t0003\t0\t0\t-1\t00000000\t0\t0\t0\n";
    let (_directory, root) = machine(&[("/proc/net/route", routes)]);
    let addresses = [
        ("docker0", "172.17.0.1"),
        ("eth0", "fe80::1"),
        ("ens4", "192.0.2.3"),
        ("azure0", "192.0.2.2"),
        ("eth0", "192.0.2.1"),
    ]
    .map(|(name, address)| (name.to_owned(), address.parse().unwrap()));
    for (count, expected) in [(5, "192.0.2.1"), (4, "192.0.2.2"), (3, "192.0.2.3"), (2, "none")] {
        assert_eq!(network::choose_address(&root, &addresses[..count]), expected.parse().ok());
    }
}

#[test]
fn the_bpf_mount_is_told_by_its_place_and_type() {
    for (line, is_mounted) in [("none /sys/fs/bpf bpf rw 0 0", true), ("none /sys/fs/bpf tmpfs rw 0 0", false)] {
        let (_directory, root) = machine(&[("/proc/self/mounts", &format!("odd\n{line}\n"))]);
        assert_eq!(Facts::gather(&root).os.has_bpf_mount, is_mounted, "{line}");
    }
}

#[test]
fn networkd_takes_over_from_cloud_init_whatever_other_files_there_are() {
    let needs_networkd = |files: &[&str]| {
        let (_directory, root) = machine_with(&[files, &["/lib/systemd/systemd-networkd"]].concat());
        Facts::gather(&root).network.needs_networkd
    };
    for other in ["/etc/netplan/60-routes.yaml", "/etc/systemd/network/eth1.network", "/sbin/ifup"] {
        assert!(needs_networkd(&[CLOUD_INIT_NETPLAN, other]), "{other}");
        assert_eq!(needs_networkd(&[other]), other != "/sbin/ifup", "{other}");
    }
}
