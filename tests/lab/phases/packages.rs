//! Stock images: real apt and dpkg, with the real runtime and otherwise made-up packages.

use std::thread;

use crate::harness::{Image, Lab, Node};
use crate::support::cluster::version;
use crate::support::http::Reply;
use crate::support::input::{Encoding, Input};

const ONLY_PACKAGES: &str = "--only files,packages";
const PROVISION: &str = "/opt/azure/containers/provision.sh";

fn stock(lab: &Lab) -> Input {
    let mut input = lab.agent();
    input.set("IS_VHD", "false");
    input
}

/// With the guest agent installed, and a newer one on offer.
fn boot_with_guest_agent(lab: &Lab, image: Image, input: &Input) -> Node {
    let node = lab.boot(image, input);
    node.sh(&format!("dpkg -i {}", node.offer("walinuxagent", "1", &[], "")));
    node.offer("walinuxagent", "2", &[], "");
    node
}

#[test]
fn the_runtime_and_tools_come_in_one_transaction_once_the_lock_is_free() {
    let lab = Lab::new();
    let _host = lab.artifact_host();
    let node =
        boot_with_guest_agent(&lab, Image::Stock, lab.agent().set("IS_VHD", "false").set("AUDITD_ENABLED", "true"));
    for name in ["auditd", "nfs-common"] {
        node.offer(name, "1", &[(name, "")], "");
    }
    node.sh(&format!("dpkg -i {}", node.offer("outdated", "1", &[], "")));
    node.offer("outdated", "2", &[], "");
    node.offer("moby-containerd", "9", &[], "");
    node.write("/etc/apt/sources.list.d/gone.list", 0o644, "deb http://artifacts.lab.test/gone stable main\n");
    let slow = node.offer("slow", "1", &[], "touch /run/locked; until [[ -e /run/release ]]; do sleep 0.1; done");
    node.sh(&format!("systemd-run dpkg -i {slow}"));
    node.eventually("test -e /run/locked");

    thread::scope(|scope| {
        let run = scope.spawn(|| node.apply(&format!("{ONLY_PACKAGES} 2>/run/progress")));
        node.eventually(r"grep -E 'dpkg \(pid [0-9]+\) holds /var/lib/dpkg/lock' /run/progress && touch /run/release");
        run.join().unwrap().exits(0);
    });

    let installs = node.sh("grep ^Install: /var/log/apt/history.log | grep -E 'moby|auditd|nfs'");
    assert_eq!(installs.lines().count(), 1, "{installs}");
    assert!(["moby-containerd", "moby-runc", "auditd", "nfs-common"].iter().all(|name| installs.contains(name)));
    assert!(node.sh("containerd --version").contains(&version("CONTAINERD_VERSION")));
    assert_eq!(["slow", "outdated", "walinuxagent"].map(|name| node.package_version(name)), ["1", "2", "1"]);
    assert_eq!(node.sh("apt-mark showhold"), "");
    let warnings = node.status()["warnings"].to_string();
    assert!(warnings.contains("artifacts.lab.test/gone") && warnings.contains("ceph-common"), "{warnings}");
}

#[test]
fn an_interrupted_dpkg_is_finished_first() {
    let lab = Lab::new();
    let node = lab.boot(Image::Baked, &stock(&lab));
    node.sh("rm /opt/azure/vhd-install.complete");
    node.offer("nfs-common", "1", &[], "");
    let fragile = node.offer("fragile", "1", &[], "[[ -e /run/killed ]] || { touch /run/killed; kill -KILL $PPID; }");
    assert!(!node.succeeds(&format!("dpkg -i {fragile}")));
    assert!(node.run("apt-get check").stderr.contains("dpkg was interrupted"));

    node.apply(ONLY_PACKAGES).exits(0);

    assert_eq!(["fragile", "nfs-common"].map(|name| node.package_version(name)), ["1", "1"]);
}

#[test]
fn the_guest_agent_is_released_when_the_run_fails() {
    let lab = Lab::new();
    let _host = lab.artifact_host();
    let node = boot_with_guest_agent(&lab, Image::Stock, stock(&lab).set("CONTAINERD_VERSION", "1.7.2"));

    let output = node.apply(ONLY_PACKAGES).exits(27).reports("moby-containerd=1.7.2*");

    assert!(output.stderr.contains("hold walinuxagent: hold"), "{output}");
    assert_eq!(node.sh("apt-mark showhold"), "");
}

#[test]
fn a_custom_package_is_installed_from_its_url() {
    let lab = Lab::new();
    let host = lab.server(80);
    let url = host.serve("/moby-runc_9.deb", Reply::ok("<html>Please sign in</html>"));
    let mut input = lab.agent();
    input.edit(PROVISION, "#EOF", &format!("LINUX_RUNC_URL=\"{url}\"\n#EOF"));
    let node = lab.boot(Image::Baked, &input);
    node.apply(ONLY_PACKAGES).exits(184).reports(&url);

    let file = node.offer("moby-runc", "9", &[], "");
    let bytes = hex::decode(node.sh(&format!("od -An -v -tx1 {file} | tr -d ' \n'; rm /etc/apt/sources.list.d/*")));
    host.serve("/moby-runc_9.deb", Reply::ok(bytes.unwrap()));
    node.apply(ONLY_PACKAGES).exits(0);

    assert_eq!(node.package_version("moby-runc"), "9");
    node.is_settled(ONLY_PACKAGES);
}

#[test]
fn an_upgrade_that_asks_for_a_reboot_gets_one_and_the_kubelet_waits_for_it() {
    const PERIODIC: &str = "/etc/apt/apt.conf.d/99periodic";
    let lab = Lab::new();
    let mut input = lab.agent();
    input.edit(PROVISION, "#EOF", &format!("apt_get_update && unattended_upgrade\nrm -f {PERIODIC}\n#EOF"));
    input.write(PERIODIC, 0o644, Encoding::Plain, "APT::Periodic::Unattended-Upgrade \"0\";\n");
    let mut node = lab.boot(Image::Baked, &input);
    node.write(PERIODIC, 0o644, "// as cloud-init left it\n");
    node.stand_in("unattended-upgrade", "touch /var/run/reboot-required; exit 1");
    node.stand_in("shutdown", "install -D /dev/null /run/systemd/shutdown/scheduled");

    node.apply("").exits(0);
    assert!(node.status()["warnings"].to_string().contains("going on without it"));
    node.is_settled("");

    assert_eq!(node.calls(), ["unattended-upgrade", "unattended-upgrade", "shutdown -r +1"]);
    assert_eq!(node.status()["rebootPending"], true);
    assert_eq!(node.sh("systemctl show -P ExecMainPID kubelet"), "0");
    assert!(!node.succeeds(&format!("test -e {PERIODIC}")));

    node.restart();
    node.eventually("curl -fsS http://127.0.0.1:10248/healthz");
    // Routine upgrades leave the same marker on a node that is in service.
    node.sh("touch /var/run/reboot-required");
    node.is_settled("--wait kubelet");
    node.apply_until_stuck("", "10.240.255.5").exits(30);
    assert_eq!(node.calls(), [""; 0]);
}
