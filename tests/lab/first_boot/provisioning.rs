//! First-boot provisioning against a mock wire server and IMDS. `vm/` has the disc, the units and the disks.

use crate::harness::azure::{GOAL_STATE, HEALTH, INSTANCE, Platform, goal_state, instance, ovf};
use crate::harness::{Image, Lab, Node, Output, TIMEOUT};
use crate::support::cluster::version;
use crate::support::http::Reply;
use crate::support::input::{base64, gzip};

pub const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExhYg lab";
pub const SAVED: &str = "/var/lib/waagent/ovf-env.xml";

pub fn on_azure(lab: &Lab, ovf: &str) -> Node {
    let node = lab.boot_blank(Image::Stock, "image", "10.240.0.20");
    node.write(SAVED, 0o600, ovf);
    node
}

pub fn boot(node: &Node, platform: &Platform) -> Output {
    node.run(&format!("nodeboot boot --deadline {}s {}", TIMEOUT.as_secs(), platform.flags()))
}

pub fn seed(node: &Node, id: &str, user_data: impl AsRef<[u8]>) {
    node.write("/var/lib/cloud/seed/nocloud/meta-data", 0o644, format!("instance-id: {id}\nlocal-hostname: {id}\n"));
    node.write("/var/lib/cloud/seed/nocloud/user-data", 0o600, user_data);
}

#[test]
fn both_services_are_tried_again_through_every_passing_fault() {
    let lab = Lab::new();
    let platform = lab.platform();
    let whole = Reply::json(&instance(&[KEY]));
    let faults = || [404, 410, 429, 500].map(Reply::status).into_iter();
    let broken = [Reply::silence(), whole.clone().cut_after(20), Reply::ok("{}"), Reply::status(400)];
    platform.imds.script(INSTANCE, faults().chain(broken).chain([whole.throttle(200)]));
    let goals = [goal_state(1).cut_after(30), Reply::ok("<GoalState/>"), goal_state(1), goal_state(2).throttle(300)];
    platform.wire_server.script(GOAL_STATE, faults().chain(goals));
    platform.wire_server.script(HEALTH, [Reply::status(410), Reply::status(200)]);
    let with_password = "<a:UserPassword>open &amp; sesame</a:UserPassword><a:SSH>";
    let node = on_azure(&lab, &ovf("Fresh", None, "").replace("<a:SSH>", with_password));
    node.write("/etc/waagent.conf", 0o644, "Provisioning.Agent=auto\nExtensions.Enabled=y\n");

    boot(&node, &platform).exits(0).reveals_none_of(&["sesame".into()]);

    assert_eq!(node.sh("hostname; cat /etc/hostname ~labadmin/.ssh/authorized_keys"), format!("Fresh\nFresh\n{KEY}"));
    assert_eq!(node.sh("sudo -u labadmin sudo -n id -u; passwd -S labadmin | cut -d' ' -f2"), "0\nP");
    assert!(!node.read(SAVED).contains("sesame"));
    node.sh("grep -x Provisioning.Agent=cloud-init /etc/waagent.conf; grep -x Extensions.Enabled=y /etc/waagent.conf");
    let asked = platform.imds.requests().pop().unwrap();
    assert_eq!((&*asked.query, &*asked.headers["metadata"]), ("api-version=2021-05-01", "true"));
    let report = platform.reports().pop().unwrap();
    for part in ["<GoalStateIncarnation>2<", "<ContainerId>container-1<", "<InstanceId>role-1<", "<State>Ready<"] {
        assert!(report.contains(part), "{report}");
    }
    node.run("nodeboot status --wait").exits(0);
    assert_eq!(node.sh("jq -c .v1.errors /run/cloud-init/result.json"), "[]");
    node.sh("test -e /var/lib/cloud/instance/boot-finished");
}

#[test]
fn a_script_that_restarts_the_machine_is_not_run_again() {
    let lab = Lab::new();
    let mut node = lab.boot_blank(Image::Stock, "image", "10.240.0.20");
    seed(&node, "one", "#!/bin/sh\necho run >>/root/log; sleep infinity\n");
    node.sh("systemd-run nodeboot boot");
    node.eventually("test -s /root/log");

    node.restart();

    node.run("nodeboot boot").exits(0).reports("is not run again");
    assert_eq!(node.read("/root/log"), "run\n");
}

#[test]
fn steps_run_once_for_each_instance_and_a_failed_one_runs_again() {
    const MESSAGE: &str = "Content-Type: multipart/mixed; boundary=\"cut\"\nMIME-Version: 1.0\n\n\
        --cut\nContent-Type: text/cloud-config\n\n\
        bootcmd: ['echo boot $INSTANCE_ID >>/root/log']\nruncmd: [echo run >>/root/log, test -e /root/mended]\n\
        write_files: [{path: /root/once, content: first}]\nsnap: {}\n\
        --cut\nContent-Type: text/x-shellscript\n\n#!/bin/sh\necho script >>/root/log\n--cut--\n";
    let lab = Lab::new();
    let mut node = lab.boot_blank(Image::Stock, "image", "10.240.0.20");
    let boot = |node: &mut Node, code: i32| {
        node.restart();
        node.run("nodeboot boot").exits(code);
        node.sh("cat /root/once; echo :$(cat /root/log); rm /root/log")
    };
    seed(&node, "one", base64(gzip(MESSAGE.as_bytes())));

    assert_eq!(boot(&mut node, 6), "first:boot one script run");
    assert!(node.sh("jq .v1.errors /run/cloud-init/result.json").contains("runcmd: it exited 1"));
    node.run("nodeboot status --wait").exits(1).prints("does not act on `snap`");

    node.sh("touch /root/mended; printf edited >/root/once");
    assert_eq!(boot(&mut node, 0), "edited:boot one run");
    assert_eq!(boot(&mut node, 0), "edited:boot one");

    seed(&node, "two", MESSAGE);
    assert_eq!(boot(&mut node, 0), "first:boot two script run");
    assert_eq!(node.sh("hostname"), "two");
}

#[test]
fn a_config_as_custom_data_makes_a_node_with_no_extension() {
    let lab = Lab::new();
    let platform = lab.platform();
    let node = lab.init(&version("KUBERNETES_VERSION"), &["wait=kubelet"]).agent(Image::Baked);
    let inline = node.sh(r#"cd /root/node; nodeboot config show --config node.yaml --output json |
        jq --rawfile token bootstrap-token '.cluster.bootstrapToken = ($token | rtrimstr("\n"))'; rm -r /root/node"#);
    node.write(SAVED, 0o600, ovf("pool-0", Some(KEY), inline));

    boot(&node, &platform).exits(0);

    assert_eq!(node.sh("curl -fsS http://127.0.0.1:10248/healthz"), "ok");
    assert_eq!(node.status()["node"], "pool-0");
    assert_eq!(platform.imds.requests().len(), 0);
}

#[test]
fn a_disk_that_holds_data_is_not_formatted_whatever_the_user_data_says() {
    let lab = Lab::new();
    let (mut node, disk) = (lab.boot_blank(Image::Stock, "image", "10.240.0.20"), crate::harness::Disk::blank());
    node.attach(&disk, "/dev/data");
    node.sh("mkdir /run/old; echo precious >/run/old/file; mkfs.ext4 -q -L other -d /run/old /dev/data");
    seed(
        &node,
        "one",
        "#cloud-config\ndisk_setup: {/dev/data: {layout: true, overwrite: true}}\n\
         fs_setup: [{device: /dev/data, partition: none, filesystem: xfs, label: new}]\nmounts: [[/dev/data, /data]]",
    );

    node.run("nodeboot boot").exits(0).reports("is not blank, so it is not formatted");

    assert_eq!(node.read("/data/file"), "precious\n");
}

#[test]
fn a_signal_ends_a_boot_and_a_damaged_ledger_repeats_nothing() {
    let lab = Lab::new();
    let node = lab.boot_blank(Image::Stock, "image", "10.240.0.20");
    // The first boot is stopped in its network stage, which the script outlives.
    let user_data = "#cloud-config
bootcmd: ['mkdir /run/signalled && kill $PPID || true']
runcmd: ['echo run >>/root/runs']
";
    seed(&node, "first", user_data);
    let stopped = node.run("nodeboot boot --output json").exits(143).json();
    assert!(stopped["stages"]["network"].is_object() && stopped["stages"]["final"].is_null(), "{stopped}");
    node.sh("test ! -e /root/runs; nodeboot boot");

    node.sh(": >/var/lib/nodeboot/once.json; echo '{' >/var/lib/nodeboot/last-boot.json");
    let again = node.sh("nodeboot boot");
    assert!(again.contains("once.json is damaged") && again.contains("last-boot.json is damaged"), "{again}");
    assert_eq!(node.read("/root/runs"), "run\n");
}
