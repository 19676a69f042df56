//! What the host itself gets: hardening, helpers, swap, the input's units, and room on a read-only `/usr`.

use crate::harness::{Image, KUBERNETES_TARBALL, Lab};
use crate::support::cluster::version;
use crate::support::input::Encoding;

pub const IDLE_UNIT: &str = "[Service]\nExecStart=sleep infinity\n[Install]\nWantedBy=multi-user.target\n";
const BPF_UNIT: &str = "[Mount]\nWhat=bpffs\nWhere=/sys/fs/bpf\nType=bpf\n[Install]\nWantedBy=multi-user.target\n";
const FOURTH_TIME_UNIT: &str = "[Service]\nType=oneshot\nExecStart=sh -c 'echo >>/run/tries; sed -n 4p /run/tries | grep ^'\n\
    [Install]\nWantedBy=multi-user.target\n";

#[test]
fn stig_settings_helpers_and_the_inputs_units_are_set_up_once() {
    const PHASES: &str = "--only accounts,files,system,finish";
    let lab = Lab::new();
    let mut input = lab.agent();
    let switches = "disableSshd\n/opt/azure/containers/provision_stig_ubuntu2204.sh\n";
    input.edit("/opt/azure/containers/provision.sh", "#EOF", switches).set("AUDITD_ENABLED", "true");
    input.write("/etc/systemd/system/untaint-nodes.service", 0o644, Encoding::Plain, IDLE_UNIT);
    input.write("/etc/systemd/system/sys-fs-bpf.mount", 0o644, Encoding::Plain, BPF_UNIT);
    input.write("/etc/systemd/system/kms-keyvault-key.service", 0o644, Encoding::Plain, FOURTH_TIME_UNIT);
    let node = lab.boot(Image::Baked, &input);
    for unit in ["ssh", "auditd", "chrony", "rpcbind"] {
        node.write(&format!("/usr/lib/systemd/system/{unit}.service"), 0o644, IDLE_UNIT);
    }
    node.write("/etc/ssh/sshd_config", 0o600, "Ciphers weak\nMatch User x\n  X11Forwarding no\n");
    node.write("/etc/chrony/chrony.conf", 0o644, "pool time.test\nmakestep 1 3\n");
    node.sh("mountpoint /sys/fs/bpf || mount -t bpf bpf /sys/fs/bpf");
    node.sh("systemctl enable --now ssh; useradd -m labadmin; chage -M 90 labadmin");

    node.apply(PHASES).exits(0);
    node.is_settled(PHASES);

    for unit in ["auditd", "chrony", "rpcbind", "untaint-nodes"] {
        node.sh(&format!("systemctl is-active {unit}; systemctl is-enabled {unit}"));
    }
    assert!(!node.succeeds("systemctl is-active ssh || systemctl is-enabled ssh"));
    let sshd = node.read("/etc/ssh/sshd_config");
    assert!(!sshd.contains("weak") && sshd.ends_with("Match User x\n  X11Forwarding no\n"), "{sshd}");
    assert_eq!(node.sh("stat -c %a /etc/ssh/sshd_config; grep ^PASS_MAX /etc/login.defs"), "600\nPASS_MAX_DAYS 60");
    assert_eq!(node.read("/etc/chrony/chrony.conf"), "pool time.test\nmakestep 1.0 -1\n");
    assert_eq!(node.sh("getent shadow labadmin | cut -d: -f5"), "99999");
}

/// A Debian node that calls itself Flatcar. The generator, too, moves its files to /opt/bin there.
#[test]
fn a_read_only_usr_is_left_alone() {
    let lab = Lab::new();
    let host = lab.artifact_host();
    let mut input = lab.master(0);
    input.set("KUBE_BINARY_URL", host.url(KUBERNETES_TARBALL)).set("ETCD_DOWNLOAD_URL", host.url(""));
    let monitor = input.files.remove("/usr/local/bin/health-monitor.sh").unwrap();
    input.files.insert("/opt/bin/health-monitor.sh".into(), monitor);
    for unit in ["kubelet", "kubelet-monitor"] {
        input.edit(&format!("/etc/systemd/system/{unit}.service"), "/usr/local/bin", "/opt/bin");
    }
    let node = lab.boot_with_disk(Image::Baked, input.set("IS_VHD", "false"));
    node.sh("rm /etc/os-release /usr/bin/{etcd,etcdctl,apt-get} /usr/local/bin/kube*
        echo ID=flatcar >/etc/os-release
        mount --bind -o ro /usr /usr");

    node.apply("--skip control-plane --wait kubelet").exits(0);

    assert_eq!(
        node.sh("readlink /proc/$(pgrep -x etcd)/exe /proc/$(pgrep -x kubelet)/exe"),
        "/opt/bin/etcd\n/opt/bin/kubelet"
    );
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
