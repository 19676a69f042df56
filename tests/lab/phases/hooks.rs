//! Hooks, and what is put right on the machine before the kubelet starts.

use crate::harness::{Image, Lab};
use crate::support::cluster::version;

const HOOKS: &str = r#"hooks=[
    {name: last, after: finish, run: "test -e /opt/azure/containers/provision.complete; echo last >>/run/order"},
    {name: started, after: kubelet, run: "systemctl is-active kubelet; echo started >>/run/order"},
    {name: b, before: kubelet, run: "ctr version; test ! -e /var/lib/kubelet/pki; sleep 1; echo b >>/run/order"},
    {name: c, before: kubelet, run: "echo c $NODEBOOT_ROLE $NODEBOOT_NODE >>/run/order"},
    {name: first, before: preflight, run: "test ! -e /etc/kubernetes; echo first >>/run/order"},
    {name: each, after: files, when: always, run: "echo >>/run/each"}]"#;

#[test]
fn hooks_run_in_their_places_once_and_fail_as_their_policy_says() {
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[HOOKS]);
    let node = cluster.agent(Image::Baked);
    for _ in 0..2 {
        node.apply("--wait kubelet").exits(0);
    }
    assert_eq!(node.read("/run/order"), "first\nb\nc agent lab-agent-0\nstarted\nlast\n");
    assert_eq!(node.read("/run/each"), "\n\n");

    let with =
        |fields: &str| node.apply(&format!("--only system --set 'hooks=[{{name: x, before: system, {fields}}}]'"));
    with(r#"run: "echo no licence >&2; false; true""#).exits(6).reports("hook x").reports("no licence");
    assert!(node.sh("nodeboot history").contains("undone"), "an agent's undo must not need its API server");
    with(r#"run: "sleep 7777 & wait", timeout: 1s"#).exits(6).reports("stopped after 1s");
    node.eventually("! pgrep -fx 'sleep 7777'");
    with(r##"run: "#!/usr/bin/env bash\nexit $((1 + 2))", onFailure: warn"##).exits(0).reports("exited 3");
}

#[test]
fn swap_goes_for_good_and_the_resolver_and_the_clock_are_looked_at() {
    const PHASES: &str = "--only preflight,system";
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let node = cluster.agent(Image::Baked);
    node.write("/etc/fstab", 0o644, "tmpfs /scratch tmpfs noauto 0 0\n/swap.img none swap sw 0 0\n");
    node.write("/etc/waagent.conf", 0o644, "ResourceDisk.Format=y\nResourceDisk.EnableSwap=y\n");
    // The lab's /proc/swaps is a plain file.
    node.sh("echo '/swap.img file 1024 0 -2' >>/proc/swaps; echo nameserver 127.0.0.53 >/etc/resolv.conf");
    node.stand_in("swapoff", "echo Filename >/proc/swaps");

    node.apply(&format!("{PHASES} --set kubelet.config.failSwapOn=false")).exits(0);
    assert_eq!(node.calls(), [""; 0]);
    node.apply(PHASES).exits(0).reports("/etc/resolv.conf names no DNS server");
    node.is_settled(PHASES);
    assert_eq!(node.calls(), ["swapoff --all"]);
    assert_eq!(
        node.sh("grep -v ^# /etc/fstab; grep Swap /etc/waagent.conf"),
        "tmpfs /scratch tmpfs noauto 0 0\nResourceDisk.EnableSwap=n"
    );

    node.write("/run/systemd/resolve/resolv.conf", 0o644, "nameserver 10.240.0.1\n");
    let output = node.apply("--only preflight").exits(0);
    assert!(!output.stderr.contains("DNS server"), "{output}");
    assert!(node.sh("nodeboot plan").contains("+resolvConf: /run/systemd/resolve/resolv.conf"));

    node.sh("openssl req -x509 -newkey rsa:2048 -noenc -keyout /dev/null -subj /CN=early \
        -not_before $(date -ud tomorrow +%Y%m%d%H%M%SZ) -out /root/node/ca.crt");
    node.apply_until_stuck("", "but this machine's time is").exits(30);
}
