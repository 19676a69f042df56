//! Debian's waagent takes over from `boot`, and runs aks-engine's own command through the CustomScript extension.

use std::env;

use super::machine::{DISC, hardware, make_disks_from};
use crate::harness::azure::extension::Fabric;
use crate::harness::azure::{Certificates, INSTANCE, instance, ovf_naming};
use crate::harness::case::{Case, KUBELET_FLAGS, name_images, variable};
use crate::harness::vm::{TIMEOUT, Vm};
use crate::harness::{Lab, Node, etcd_version, eventually_within, optional_part};
use crate::support::cluster::{fixture, version};
use crate::support::http::Reply;

const STAND_IN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/assets/provision_source.sh");
/// An image for aks-engine holds this program. The kubelet only needs it to be there, for no image is pulled.
const ACR_PROVIDER: &str = "/var/lib/kubelet/credential-provider/azure-acr-credential-provider";
const PROVISION: &str = "/opt/azure/containers/provision.sh";

/// Leaves the VM no way to the real metadata addresses, and tells waagent of the mocks as Azure's DHCP would.
const CONFINE: &str = r#"
    agent=root/usr/lib/python3/dist-packages/azurelinuxagent/common
    sed -i "/^IMDS_ENDPOINT = /s/'.*'/'10.240.0.1:8081'/" $agent/protocol/imds.py
    sed -i "/^KNOWN_WIRESERVER_IP = /s/'.*'/'10.240.0.1'/" $agent/utils/restutil.py
    install -D -m 644 /dev/stdin root/var/lib/dhcp/dhclient.eth0.leases <<<$'lease {\n option unknown-245 a:f0:0:1;\n expire never;\n}'
    cat >root/etc/systemd/system/confine.service <<'UNIT'
[Unit]
Before=network-pre.target
Wants=network-pre.target
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/usr/sbin/iptables -A OUTPUT -d 169.254.169.254,168.63.129.16 -j REJECT
[Install]
RequiredBy=systemd-networkd.service
UNIT
    systemctl --quiet --root root enable confine"#;

#[derive(Clone, Copy, PartialEq)]
enum Platform {
    Azure,
    /// It has no IMDS, and encrypts only with triple DES.
    Stack,
}

/// The generator's output in `NODEBOOT_LAB_CASE`, or else a case whose scripts are cut down to their settings.
fn case() -> Case {
    match env::var_os("NODEBOOT_LAB_CASE") {
        Some(directory) => Case::at(directory.into()),
        None => Case::named("stack-1.34-adfs-cert"),
    }
}

/// A script that makes the image hold what the command asks for.
///
/// No registry has the generator's exact versions, so the lab's programs get those numbers in place of their own.
fn stock_image(command: &str) -> String {
    let relabel = |own: String, name: &str, files: &str| {
        let wanted = variable(command, name);
        assert_eq!(own.len(), wanted.len(), "{name} cannot be written over the lab's {own}");
        format!("LC_ALL=C sed -i 's/{}/{wanted}/g' {files}", own.replace('.', r"\."))
    };
    let (own, wanted) = (version("KUBERNETES_VERSION"), variable(command, "KUBERNETES_VERSION"));
    let (_, plugins) = variable(command, "CNI_PLUGINS_URL").rsplit_once('/').unwrap();
    [
        format!("for name in kubelet kubectl; do mv root/usr/local/bin/$name-{{{own},{wanted}}}; done"),
        relabel(own.clone(), "KUBERNETES_VERSION", "root/usr/local/bin/kube*"),
        relabel(version("CONTAINERD_VERSION"), "CONTAINERD_VERSION", "root/usr/bin/containerd"),
        relabel(etcd_version(), "ETCD_VERSION", "root/usr/bin/etcd"),
        format!("mv root/opt/cni/downloads/*.tgz root/opt/cni/downloads/{plugins}"),
        format!("install -D root/usr/bin/false root{ACR_PROVIDER}"),
        format!("install -D -m 744 -t root/opt/azure/containers {STAND_IN}"),
    ]
    .join("\n")
}

/// The case's master, in a lab node.
fn start_master(lab: &Lab, case: &Case) -> Node {
    let master = case.master(lab);
    master.sh(&format!("install -D /usr/bin/false {ACR_PROVIDER}"));
    master.apply(KUBELET_FLAGS).exits(0);
    master
}

/// A VM that `boot` has provisioned from a disc with only a fingerprint, and whose waagent has reported it ready.
struct Deployment<'a> {
    vm: Vm<'a>,
    fabric: Fabric,
    command: String,
    hostname: String,
}

impl<'a> Deployment<'a> {
    fn start(lab: &'a Lab, case: &Case, name: &str, system: &str, platform: Platform) -> Self {
        let mut vm = lab.vm();
        if name != "master-0" {
            vm.subnet = "10.240.1";
        }
        let certificates = Certificates::new(&vm.beside("cat key"));
        let (fabric, flags) = if platform == Platform::Stack {
            let fabric = lab.fabric(certificates, &["DES_EDE3_CBC"]);
            fabric.platform.imds.serve(INSTANCE, Reply::silence());
            let flags = fabric.platform.flags_without_imds();
            (fabric, flags)
        } else {
            let fabric = lab.fabric(certificates, &["AES128_CBC", "DES_EDE3_CBC"]);
            fabric.platform.imds.serve(INSTANCE, Reply::json(&instance(&[&vm.public_key()])));
            let flags = fabric.platform.flags();
            (fabric, flags)
        };
        let (command, hostname) = (case.read(name, "command.sh"), case.read(name, "hostname").trim().to_owned());
        let image = format!("{}/{system}", optional_part("waagent"));
        make_disks_from(&vm, &image, &flags, &format!("{CONFINE}\n{}", stock_image(&command)));
        let fingerprint = fabric.certificates.fingerprint("admin");
        vm.make_disc(&ovf_naming(&hostname, &fingerprint, case.read(name, "custom-data.yaml")), true);
        vm.start(&format!("{} {DISC}", hardware(["resource", "etcd"])));

        let status = vm.run("nodeboot status --wait");
        assert!(matches!(status.code, Some(0 | 2)), "{status}");
        vm.sh("systemctl is-active confine; ! journalctl -b | grep 'ordering cycle'");
        vm.sh(&name_images(&command));
        // A case that is cut down has none of the script's own work, its call of the helper file included.
        let whole = fixture("stand_in/provision.sh");
        vm.sh(&format!("grep -q provision_source.sh {PROVISION} || cat >{PROVISION} <<'SCRIPT'\n{whole}SCRIPT"));

        let status = eventually_within(TIMEOUT, || fabric.status().ok_or("waagent has uploaded no status".into()));
        assert_eq!(status["guestAgentStatus"]["status"], "Ready");
        for agent in ["nodeboot", "WALinuxAgent"] {
            let reports = fabric.platform.reports_by(agent);
            assert!(reports.last().unwrap().contains("<State>Ready<"), "{reports:?}");
            assert!(!reports.concat().contains("ProvisioningFailed"), "{reports:?}");
        }
        Self { vm, fabric, command, hostname }
    }

    /// Deploys the extension with the generator's command, and returns what Azure is told of it.
    fn run_extension(&mut self) -> (String, String) {
        self.fabric.deploy(&self.command);
        eventually_within(TIMEOUT, || self.fabric.result())
    }

    fn provision(&mut self) {
        let (status, message) = self.run_extension();
        assert_eq!(status, "success", "{message}");
        println!("{}", self.vm.sh("cat /var/log/azure/cluster-provision.log"));
        let stamp = self.fabric.certificates.sh("cat stamp.crt");
        assert_eq!(self.vm.sh("cat /usr/local/share/ca-certificates/azsCertificate.crt"), stamp);
    }

    /// A script for a master, which succeeds once this VM is a Ready node.
    fn is_ready(&self) -> String {
        format!(
            "kubectl --kubeconfig /var/lib/kubelet/kubeconfig wait --for condition=Ready --timeout 30s node/{}",
            self.hostname
        )
    }
}

#[test]
#[ignore = "slow"]
fn a_master_becomes_ready_on_azure() {
    let lab = Lab::new();
    let mut master = Deployment::start(&lab, &case(), "master-0", "debian", Platform::Azure);

    master.provision();

    master.vm.eventually(&master.is_ready());
    assert_eq!(master.vm.sh("findmnt -no LABEL /var/lib/etcddisk"), "etcd_disk");
}

#[test]
#[ignore = "slow"]
fn an_agent_on_a_stack_with_no_imds_reports_its_failure_and_then_joins() {
    let (lab, case) = (Lab::new(), case());
    let mut agent = Deployment::start(&lab, &case, "agent-0", "debian", Platform::Stack);
    agent.vm.sh("systemd-run --unit squatter python3 -m http.server 10250");
    agent.vm.eventually("ss -ltn | grep :10250");

    let (status, message) = agent.run_extension();

    assert_eq!(status, "error", "{message}");
    assert!(message.contains("10250") && message.contains("python3"), "{message}");
    println!("{message}");

    agent.vm.sh("systemctl stop squatter");
    let master = start_master(&lab, &case);
    agent.provision();
    master.eventually(&agent.is_ready());
}

#[test]
#[ignore = "slow"]
fn an_agent_like_ubuntu_joins_and_keeps_its_address_beside_other_netplan_files() {
    const ROUTE: &str = "network: {version: 2, ethernets: {eth0: {routes: [{to: 192.0.2.0/24, via: 10.240.1.2}]}}}";
    const SECOND_NIC: &str = "network: {version: 2, ethernets: {eth1: {dhcp4: true, optional: true}}}";
    let (lab, case) = (Lab::new(), case());
    let mut agent = Deployment::start(&lab, &case, "agent-0", "ubuntu-like", Platform::Azure);
    agent.vm.sh("systemctl is-active ssh.socket systemd-resolved; ! systemctl is-enabled ssh.service");
    let master = start_master(&lab, &case);

    agent.provision();

    master.eventually(&agent.is_ready());
    let vm = &mut agent.vm;
    let has_route = "ip route show 192.0.2.0/24 | grep eth0 && networkctl status eth0 | grep 10-netplan-eth0";
    vm.sh(&format!("umask 077; echo '{ROUTE}' >/etc/netplan/60-other.yaml; systemd-run netplan apply"));
    vm.eventually(has_route);
    vm.sh("sync");
    vm.start(&hardware(["resource", "etcd"]));
    vm.sh(has_route);

    vm.sh(&format!("echo '{SECOND_NIC}' >/etc/netplan/60-other.yaml; sync"));
    // The VM has moved, and so has a blank resource disk.
    vm.cut_power();
    vm.beside("dd if=ntfs of=resource bs=1M seek=1 conv=notrunc status=none");
    vm.start(&hardware(["resource", "etcd"]));
    vm.eventually("systemctl is-active containerd kubelet");
    assert_eq!(vm.sh("findmnt -no FSTYPE /mnt"), "ext4");
    vm.sh("time_of() { systemctl show --value -p $1TimestampMonotonic $2; }
        (($(time_of ActiveEnter nodeboot-network) <= $(time_of InactiveExit containerd)))");
}

#[test]
#[ignore = "slow"]
fn extensions_run_on_a_vm_whose_disc_cannot_be_read() {
    let lab = Lab::new();
    let mut vm = lab.vm();
    let mut fabric = lab.fabric(Certificates::new(&vm.beside("cat key")), &["AES128_CBC", "DES_EDE3_CBC"]);
    fabric.platform.imds.serve(INSTANCE, Reply::json(&instance(&[&vm.public_key()])));
    make_disks_from(&vm, &format!("{}/debian", optional_part("waagent")), &fabric.platform.flags(), CONFINE);
    fabric.deploy("id labadmin");

    vm.start(&hardware(["resource", "etcd"]));

    let (status, message) = eventually_within(TIMEOUT, || fabric.result());
    assert!(status == "success" && message.contains("(labadmin)"), "{status}: {message}");
    vm.sh("! grep 'Waiting for cloud-init to copy' /var/log/waagent.log");
    assert!(!fabric.platform.reports_by("WALinuxAgent").concat().contains("ProvisioningFailed"));
}
