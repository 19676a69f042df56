//! An image that aks-engine's nodes come up from: what it holds, and what its nodes then leave undone.

use std::thread;

use crate::harness::{Disk, Image, KUBERNETES_TARBALL, LUN_0, Lab, Node, apply_at_once, etcd_version};
use crate::support::archive::tarball;
use crate::support::cluster::version;
use crate::support::http::{Reply, Server};
use crate::support::input::{Encoding, Input};

const PROVISION: &str = "/opt/azure/containers/provision.sh";
const COLLECT_LOGS: &str = "/opt/azure/containers/collect-logs.sh";
const REGISTRY: &str = "registry.lab.test:5000";

/// An add-on whose Windows half names an image that no registry has for Linux.
const ADDON: &str = "
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: NAME, namespace: kube-system}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME}}
    spec:
      hostNetwork: true
      nodeSelector: {kubernetes.io/os: NAME}
      tolerations: [{operator: Exists}]
      containers: [{name: idle, image: 'registry.lab.test:5000/IMAGE'}]
";

/// Offers an auditd that is enabled and started as Debian's is. The real one would talk to the host's kernel.
fn offer_auditd(node: &Node) {
    let unit = "[Service]\\nExecStart=sleep inf\\n[Install]\\nWantedBy=multi-user.target\\n";
    let postinst = format!(
        "printf '{unit}' >/usr/lib/systemd/system/auditd.service; ln -s ../bin/auditd /usr/sbin/; systemctl enable --now auditd"
    );
    node.offer("auditd", "1", &[("auditd", "")], &postinst);
}

/// Has each use of the package manager noted in `/run/calls`, and fail.
fn forbid_apt(node: &Node) {
    for program in ["apt-get", "apt-cache", "apt-mark", "dpkg"] {
        node.stand_in(program, "exit 100");
    }
}

/// Whether the CRI tells the kubelet that an image is pinned. That is field 8, the last of its status.
fn is_pinned(node: &Node, image: &str) -> bool {
    let name = format!("{REGISTRY}/{image}");
    let length = u8::try_from(name.len()).unwrap();
    let request = [&[0, 0, 0, 0, length + 4, 0x0a, length + 2, 0x0a, length], name.as_bytes()].concat();
    node.write("/run/request", 0o600, request);
    let status = node.sh(
        "curl -fsS --http2-prior-knowledge --unix-socket /run/containerd/containerd.sock --data-binary @/run/request \
            -H content-type:application/grpc http://cri/runtime.v1.ImageService/ImageStatus | od -An -v -tx1 | tr -d ' \n'",
    );
    assert!(status.contains(&hex::encode(&name)), "the CRI does not know {name}");
    status.ends_with("4001")
}

/// The input as aks-engine makes it for an image that is not its own, with downloads from the lab's host.
fn with_own_image(mut input: Input, host: &Server, runc: &str) -> Input {
    input.set("IS_VHD", "false").set("KUBE_BINARY_URL", host.url(KUBERNETES_TARBALL));
    input.edit(PROVISION, "#EOF", &format!("LINUX_RUNC_URL=\"{runc}\"\n#EOF"));
    input
}

#[test]
#[ignore = "slow"]
fn scenario_an_image_baked_from_a_masters_input_makes_a_cluster_with_no_network_and_no_apt() {
    let lab = Lab::new();
    let (host, registry) = (lab.artifact_host(), lab.registry());
    let runc = host.url("/apt/pool/moby-runc.deb");
    let [mut master_input, agent_input] = [lab.master(0), lab.agent()].map(|input| with_own_image(input, &host, &runc));
    let addon = [("linux", "busybox:v1"), ("windows", "windows-only:v1")]
        .map(|(system, image)| ADDON.replace("NAME", system).replace("IMAGE", image));
    master_input.set("AUDITD_ENABLED", "true");
    master_input.write("/etc/kubernetes/addons/idle.yaml", 0o644, Encoding::Gzip, &addon.join("---"));
    let azure_cni = tarball(&[("azure-vnet", b"x"), ("azure-vnet-ipam", b"x"), ("10-azure.conflist", b"{}")]);
    host.serve("/azure-vnet-cni-linux-amd64-v1.4.59.tgz", Reply::ok(azure_cni));
    let provider = host.serve("/acr", Reply::ok(b"\x7fELF stand-in"));

    // The lab cannot copy a disk, so each node is its own builder. Both have only the master's input.
    let bake = |machine: &Input| {
        let mut node = lab.boot_blank(Image::Stock, &machine.hostname, &machine.ip);
        offer_auditd(&node);
        node.offer("cifs-utils", "1", &[], "");
        node.write("/run/command.sh", 0o600, master_input.command_line());
        node.write("/run/custom-data.yaml", 0o600, master_input.custom_data());
        node.sh(&format!(
            "echo '/dev/disk/cloud/azure_resource-part1 /mnt auto nofail,comment=cloudconfig 0 2' >>/etc/fstab
            nodeboot bake --seal --keep-cloud-init --cse-command /run/command.sh --custom-data /run/custom-data.yaml \
                --set 'artifacts.insecureRegistries=[\"{REGISTRY}\"]' --set 'artifacts.acrProvider.urls=[\"{provider}\"]'"
        ));
        node.restart();
        node
    };
    let (mut master, agent) = thread::scope(|scope| {
        let agent = scope.spawn(|| bake(&agent_input));
        (bake(&master_input), agent.join().unwrap())
    });
    drop((host, registry));

    agent.write("/run/secrets", 0o600, lab.cluster.secret_fragments().join("\n"));
    assert_eq!(agent.sh("grep -rlFf /run/secrets /etc /home /opt /root /tmp /var /usr/local -D skip || true"), "");
    agent.sh(&format!("test -x {COLLECT_LOGS} -a -s /etc/audit/rules.d/nodeboot.rules; ! grep cloudconfig /etc/fstab"));

    master.attach(&Disk::blank(), LUN_0);
    for (node, input) in [(&master, &master_input), (&agent, &agent_input)] {
        node.receive(input);
        node.sh("systemctl start multi-user.target");
        forbid_apt(node);
    }
    apply_at_once([&master, &agent], "");

    master.sees_ready(&master);
    master.sees_ready(&agent);
    master.kubectl_eventually(
        "wait -n kube-system daemonset/linux --for 'jsonpath={.status.numberReady}=2' --timeout 5s",
    );
    assert!(master.sh("etcd --version").contains(&etcd_version()));
    assert_eq!([master.calls(), agent.calls()], [[""; 0]; 2]);
    assert_eq!(agent.package_version("cifs-utils"), "1");
    assert_eq!([&master, &agent].map(|node| node.succeeds("systemctl is-active auditd")), [true, false]);

    let api_server = format!("kube-apiserver:v{}", version("KUBERNETES_VERSION"));
    assert!(is_pinned(&agent, "busybox:v1") && is_pinned(&agent, &api_server));
    // Without the label, the same question gets the other answer.
    agent.sh(&format!("ctr -n k8s.io images label {REGISTRY}/{api_server} io.cri-containerd.pinned="));
    crate::harness::eventually(|| if is_pinned(&agent, &api_server) { Err("still pinned".into()) } else { Ok(()) });
}

#[test]
#[ignore = "slow"]
fn scenario_the_preset_with_containerd_from_a_tarball_serves_an_input_that_names_packages() {
    let lab = Lab::new();
    let (host, registry) = (lab.artifact_host(), lab.registry());
    let mut input = lab.agent();
    let mut node = lab.boot_blank(Image::Stock, &input.hostname, &input.ip);
    offer_auditd(&node);
    node.write("/run/bake.yaml", 0o600, crate::bake::settings(&host));
    let containerd = version("CONTAINERD_VERSION");
    let mut bake = format!(
        "nodeboot bake --preset aks-engine --seal --keep-cloud-init --config /run/bake.yaml --output json \
        --kubernetes-version {} --set runtime.containerdVersion={containerd} --set 'artifacts.containerd.urls=[\"{}\"]'",
        version("KUBERNETES_VERSION"),
        host.url(&format!("/containerd-{containerd}-linux-amd64.tar.gz"))
    );
    // The lab's registry has none of these, and none of the optional add-ons' images.
    let components = "azuredisk-csi cloud-controller-manager cloud-node-manager coredns-autoscaler csi-attacher \
        csi-node-driver-registrar csi-provisioner csi-resizer csi-snapshot-controller csi-snapshotter ip-masq-agent \
        kube-addon-manager livenessprobe";
    for component in components.split_whitespace() {
        bake += &format!(" --set kubernetes.images.{component}={REGISTRY}/busybox:v1");
    }

    node.run(&bake).exits(35).reports("metrics-server");
    let baked = node.run(&format!("{bake} --set kubernetes.images.metrics-server={REGISTRY}/busybox:v1")).exits(0);
    assert!(baked.stderr.contains("gatekeeper") && baked.stderr.contains("is left out"), "{baked}");
    assert!(baked.json()["images"][format!("{REGISTRY}/busybox:v1")].is_string());
    drop((host, registry));

    node.restart();
    node.receive(input.set("IS_VHD", "false"));
    forbid_apt(&node);
    node.apply("--wait kubelet").exits(0);
    assert_eq!(node.calls(), [""; 0]);
    assert!(is_pinned(&node, "busybox:v1"));
}

#[test]
#[ignore = "slow"]
fn scenario_the_runtime_comes_under_the_newer_key_and_no_upgrade_moves_it() {
    let lab = Lab::new();
    let host = lab.artifact_host();
    let mut input = lab.agent();
    input.edit(PROVISION, "#EOF", "apt_get_update && unattended_upgrade\n#EOF");
    let node = lab.boot(Image::Stock, input.set("IS_VHD", "false"));
    // As for Debian 13, the first key is not the one that has signed the repository.
    let signing_key = node.sh(&format!("curl -fsS {}", host.url("/keys/microsoft.asc")));
    let other_key = node.read("/etc/apt/trusted.gpg.d/debian-archive-trixie-stable.asc");
    host.serve("/keys/microsoft-2025.asc", Reply::ok(signing_key));
    host.serve("/keys/microsoft.asc", Reply::ok(other_key));
    node.apply("--only packages --set packages.stockImage=false --set packages.upgradeOnFirstBoot=false").exits(0);
    let runtime = || ["moby-containerd", "moby-runc"].map(|name| node.package_version(name));
    let pinned = runtime();
    assert!(pinned[0].starts_with(&version("CONTAINERD_VERSION")), "{pinned:?}");

    node.sh(&format!("dpkg -i {}", node.offer("outdated", "1", &[], "")));
    for name in ["moby-containerd", "moby-runc", "outdated"] {
        node.offer(name, "9", &[], "");
    }
    node.stand_in("unattended-upgrade", "apt-get upgrade -y");
    node.apply("--only packages").exits(0);

    assert_eq!(node.calls(), ["unattended-upgrade"]);
    assert_eq!((runtime(), node.package_version("outdated")), (pinned, "9".into()));
    // The operator can still upgrade them.
    assert!(node.sh("apt-get --simulate upgrade").contains("Inst moby-containerd"));
}

#[test]
#[ignore = "slow"]
fn scenario_get_logs_fetches_a_redacted_zip_from_a_node_whose_provisioning_failed() {
    let lab = Lab::new();
    let _host = lab.server(80);
    let node = lab.boot(Image::Baked, &lab.agent());
    node.write(COLLECT_LOGS, 0o744, include_str!("../../assets/collect-logs.sh"));
    node.write("/etc/sudoers.d/admin", 0o440, "labadmin ALL=(ALL) NOPASSWD:ALL\n");
    node.sh("useradd -m labadmin; useradd other; mkdir -p /var/log/azure; ln -s /etc/hostname /tmp/logs.zip");
    // The two commands that get-logs sends over SSH, the first in its form for Azure Stack.
    let get_logs = || {
        node.sh(&format!(
            r#"runuser -l labadmin -c 'sudo -E bash -c "AZURE_ENV=AzureStackCloud {COLLECT_LOGS}"' >&2
            runuser -l labadmin -c 'bash -c "cat /tmp/logs.zip"' >/run/node.zip
            busybox unzip -p /run/node.zip"#
        ))
    };
    assert!(get_logs().contains(r#""outcome": "never""#), "no status of a node that has had no run");
    assert_eq!(node.sh("cat /etc/hostname"), node.name);

    node.sh("rm -r /opt/cni/downloads");
    node.apply("&>/var/log/azure/cluster-provision.log").exits(41);
    node.sh(&format!(
        "echo 'a script has printed {}' >>/var/log/azure/cluster-provision.log",
        lab.cluster.client_secret
    ));
    let logs = get_logs();

    assert!(logs.contains("cni-plugins-linux-amd64") && logs.contains("a script has printed"));
    assert!(!lab.cluster.secret_fragments().iter().any(|secret| logs.contains(secret)), "a secret is in the logs");
    assert!(!node.succeeds("runuser -u other -- cat /tmp/logs.zip"));
}
