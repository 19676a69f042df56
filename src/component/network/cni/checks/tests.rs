use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::*;
use crate::component::check::fixture::{TestNode, told};
use crate::component::check::{Cure, Finding, NotRun};
use crate::component::runtime::cri;
use crate::component::runtime::sandbox::Sandbox;
use crate::golden::support::http::{Reply, Server};
use crate::spec::runtime_file::CNI_TEMPLATE;
use crate::spec::{NetworkPlugin, RuntimeName};

const OWN: &str = "10-containerd-net.conflist";
const LEASES: &str = "/var/lib/cni/networks/kubenet";
const RANGE: &str = "10.244.1.0/28";

/// An agent that has run pods, with the cluster that has given it [`RANGE`].
struct Machine {
    node: TestNode,
    server: Server,
}

impl Machine {
    fn without_config() -> Self {
        let server = Server::start();
        let settings = json!({"cluster": {"server": server.url("")}, "runtime": {"cgroupDriver": "systemd"}});
        let machine = Self { node: TestNode::agent(settings), server };
        for path in [CNI_TEMPLATE, "/var/lib/kubelet/pods/one/x", "/opt/cni/bin/bridge", "/opt/cni/bin/host-local"] {
            machine.node.write(path, r#""bridge" "host-local""#);
        }
        machine.is_given(json!(RANGE));
        machine.server.serve("/api/v1/pods", Reply::json(&json!({"items": []})));
        machine
    }

    /// With its config, its bridge, and a running pod for each of these addresses.
    fn with_pods(addresses: &[&str]) -> Self {
        let machine = Self::without_config();
        machine.config(OWN, "bridge");
        machine.node.write("/sys/class/net/cbr0/flags", "0x1003");
        machine.prints("ip -o address", "3: cbr0    inet 10.244.1.1/28 brd 10.244.1.15 scope global cbr0");
        machine.prints("ip -4 -o route", "10.244.1.0/28 dev cbr0 proto kernel scope link src 10.244.1.1");
        let mut sandboxes = Vec::new();
        for (index, address) in addresses.iter().enumerate() {
            let id = format!("id{index}");
            machine.node.write(format!("{LEASES}/{address}"), format!("{id}\r\neth0"));
            let addresses = vec![address.parse().unwrap()];
            sandboxes.push(Sandbox { id, pod: format!("default/pod-{index}"), is_running: true, addresses });
        }
        cri::sandboxes::serve(&machine.node.cx.root.join("/run/containerd/containerd.sock"), sandboxes);
        machine
    }

    fn is_given(&self, range: Value) {
        self.server.serve("/api/v1/nodes/node-0", Reply::json(&json!({"spec": {"podCIDR": range}})));
    }

    fn config(&self, name: &str, plugin: &str) {
        let ipam = json!({"type": "host-local", "ranges": [[{"subnet": RANGE}]]});
        let plugin = json!({"name": "kubenet", "type": plugin, "bridge": "cbr0", "isGateway": true, "ipam": ipam});
        let list = json!({"name": "kubenet", "plugins": [plugin]});
        self.node
            .write(format!("/etc/cni/net.d/{name}"), if name.ends_with("list") { list } else { plugin }.to_string());
    }

    fn prints(&self, command: &str, text: &str) {
        self.node.fakes.programs.prints(command, text);
    }

    fn attach(&self, id: &str, network: &str) {
        let interfaces = json!([{"name": "veth1"}, {"name": "eth0", "sandbox": "/run/netns/one"}]);
        let noted = json!({"networkName": network, "ifName": "eth0", "result": {"interfaces": interfaces}});
        self.node.write(format!("/var/lib/cni/results/{network}-{id}-eth0"), noted.to_string());
    }

    async fn foreign(&self) -> Vec<String> {
        let faults = self.node.findings(ForeignConfigs).await.into_iter().filter(Finding::is_fault);
        faults.map(|fault| fault.subject.replace("/etc/cni/net.d/", "")).collect()
    }
}

/// What the cure of the only finding does, and whether that ends pods.
fn treatment(findings: &[Finding]) -> (String, bool) {
    let [Finding { cure: Some(Cure::Treat(cure)), .. }] = findings else { panic!("{findings:?}") };
    (cure.summary(), cure.ends_pods())
}

#[tokio::test]
async fn a_healthy_node_passes_them_all() {
    let node = Machine::with_pods(&["10.244.1.2", "10.244.1.3"]);
    let checks: [&dyn crate::component::check::Check; 7] =
        [&ForeignConfigs, &UsableConfig, &PodRange, &Bridge, &PodWiring, &PodRoutes, &Leases];
    for check in checks {
        assert_eq!(told(&check.run(&node.node.cx).await.unwrap()), [""; 0], "{}", check.id());
    }
}

#[tokio::test]
async fn only_what_the_runtime_reads_before_the_nodes_own_config_is_foreign() {
    let machine = Machine::without_config();
    for name in [OWN, "00-a.json", "05-b.conf", "10-calico.conflist", "01-c.conflist.bak", "99-z.conf", "02.conf/x"] {
        machine.config(name, "bridge");
    }
    assert_eq!(machine.foreign().await, ["00-a.json", "05-b.conf", "10-calico.conflist"]);
}

#[tokio::test]
async fn any_config_that_can_be_read_keeps_containerd_from_making_its_own() {
    let machine = Machine::without_config();
    machine.config("87-podman.conflist", "bridge");
    machine.node.write("/etc/cni/net.d/99-torn.conf", "");
    assert_eq!(machine.foreign().await, ["87-podman.conflist"]);
    assert!(treatment(&machine.node.findings(ForeignConfigs).await).0.ends_with("restart kubelet.service"));
}

#[tokio::test]
async fn a_blank_machine_has_not_rendered_a_config() {
    let machine = TestNode::agent(json!({}));
    machine.write(format!("/etc/cni/net.d/{OWN}"), r#"{"name": "containerd-net", "plugins": [{"type": "bridge"}]}"#);
    assert!(machine.findings(ForeignConfigs).await[0].is_fault());
}

#[tokio::test]
async fn what_the_config_or_a_pod_installs_is_not_foreign() {
    let mut machine = Machine::without_config();
    machine.config("00-multus.conf", "bridge");
    let pod = json!({"metadata": {"namespace": "a", "name": "b"}, "spec": {"volumes": [{"hostPath": {"path": "/etc/cni/net.d/"}}]}});
    machine.server.serve("/api/v1/pods", Reply::json(&json!({"items": [pod]})));
    assert!(!machine.node.findings(ForeignConfigs).await[0].is_fault());

    machine.node.cx.planned_paths.insert("/etc/cni/net.d/00-multus.conf".into());
    assert!(machine.node.findings(ForeignConfigs).await.is_empty());
}

#[tokio::test]
async fn an_addons_config_is_meant_and_one_that_would_hide_it_is_not() {
    let mut machine = Machine::without_config();
    machine.node.node().spec.network.plugin = NetworkPlugin::Flannel;
    machine.config("10-calico.conflist", "calico");
    machine.config("87-podman.conflist", "bridge");
    assert_eq!(machine.foreign().await, ["10-calico.conflist"]);
    machine.config("09-mine.conflist", "flannel");
    assert!(machine.foreign().await.is_empty());

    machine.node.node().spec.network.plugin = NetworkPlugin::Other;
    assert_eq!(machine.foreign().await, ["09-mine.conflist", "10-calico.conflist"]);
    machine.node.write("/opt/cni/bin/flannel", "");
    assert!(machine.foreign().await.is_empty());
}

#[tokio::test]
async fn the_runtimes_own_directory_is_the_one_that_counts() {
    let mut machine = Machine::without_config();
    let cni = json!({"plugins": {"io.containerd.grpc.v1.cri": {"cni": {"conf_dir": "/etc/cni/net.d/mine"}}}});
    machine.node.node().spec.runtime.config = serde_json::from_value(cni).unwrap();
    machine.config("05-a.conf", "bridge");
    machine.config("mine/05-b.conf", "bridge");
    assert_eq!(machine.foreign().await, ["mine/05-b.conf"]);
}

#[tokio::test]
async fn a_kubelet_with_docker_passes_over_what_cannot_work() {
    let mut machine = Machine::without_config();
    let node = machine.node.node();
    node.version = "1.17.0".to_owned().try_into().unwrap();
    node.spec.runtime.name = RuntimeName::Docker;
    node.spec.network.plugin = NetworkPlugin::Azure;
    node.spec.kubelet.flags.insert("network-plugin".into(), "cni".into());
    machine.config("01-gone.conf", "gone");
    machine.config("02-works.conf", "bridge");
    assert_eq!(machine.foreign().await, ["02-works.conf"]);
}

#[tokio::test]
async fn a_rendered_config_that_is_damaged_is_made_again_but_a_lost_plugin_is_not_its_fault() {
    let machine = Machine::with_pods(&[]);
    machine.node.cx.root.remove("/opt/cni/bin/bridge".as_ref()).unwrap();
    assert!(machine.node.findings(UsableConfig).await[0].cure.is_none());
    machine.node.write(format!("/etc/cni/net.d/{OWN}"), "{");
    assert!(treatment(&machine.node.findings(UsableConfig).await).0.starts_with("set aside /etc/cni/net.d/10-"));
}

#[tokio::test]
async fn a_new_range_ends_pods_only_if_there_are_some() {
    for (pods, ends_pods) in [(&["10.244.1.2"][..], true), (&[], false)] {
        let machine = Machine::with_pods(pods);
        machine.is_given(json!("10.244.2.0/24"));
        let findings = machine.node.findings(PodRange).await;
        assert_eq!(
            findings[0].problem,
            "pods get addresses from 10.244.1.0/28, but the cluster has given this node 10.244.2.0/24"
        );
        assert_eq!(treatment(&findings).1, ends_pods);
        assert!(matches!(machine.node.not_run(PodWiring).await, NotRun::Unable(_)));
    }
}

#[tokio::test]
async fn a_missing_config_waits_for_a_range_or_for_the_kubelet() {
    let machine = Machine::without_config();
    assert_eq!(machine.node.findings(PodRange).await[0].cure, Some(Cure::Restart("kubelet.service")));
    machine.is_given(Value::Null);
    assert_eq!(
        told(&machine.node.findings(PodRange).await),
        ["node node-0: has not been assigned a pod range (podCIDR)"]
    );
}

#[tokio::test]
async fn leaked_leases_are_a_warning_when_old_and_a_fault_when_they_fill_the_range() {
    let machine = Machine::with_pods(&["10.244.1.2"]);
    machine.node.write(format!("{LEASES}/10.244.1.3"), "gone");
    assert!(machine.node.findings(Leases).await.is_empty());

    let lease = std::fs::File::open(machine.node.cx.root.join(format!("{LEASES}/10.244.1.3"))).unwrap();
    lease.set_modified(SystemTime::now() - Duration::from_secs(600)).unwrap();
    assert!(!machine.node.findings(Leases).await[0].is_fault());

    for host in 4..=14 {
        machine.node.write(format!("{LEASES}/10.244.1.{host}"), "");
    }
    let findings = machine.node.findings(Leases).await;
    assert_eq!(
        findings[0].problem,
        "12 addresses of 10.244.1.0/28 are leased to pod sandboxes that no longer exist, and only 0 are free"
    );
    assert!(findings[0].is_fault() && !treatment(&findings).1);
}

#[tokio::test]
async fn a_pod_that_is_starting_may_take_the_last_address() {
    let addresses: Vec<_> = (2..=13).map(|host| format!("10.244.1.{host}")).collect();
    let machine = Machine::with_pods(&addresses.iter().map(String::as_str).collect::<Vec<_>>());
    machine.node.write(format!("{LEASES}/10.244.1.14"), "new\r\neth0");
    machine.attach("new", "kubenet");
    assert!(machine.node.findings(Leases).await[0].is_fault());
    machine.node.write("/run/netns/one", "");
    assert!(machine.node.findings(Leases).await.is_empty());
}

#[tokio::test]
async fn a_bridge_is_mended_under_its_pods() {
    let machine = Machine::with_pods(&["10.244.1.2"]);
    let commands = async || treatment(&machine.node.findings(Bridge).await).0;
    machine.prints("ip -4 -o route", "");
    assert_eq!(commands().await, "ip route replace 10.244.1.0/28 dev cbr0 proto kernel src 10.244.1.1");
    machine.node.write("/sys/class/net/cbr0/flags", "0x1002");
    machine.prints("ip -o address", "");
    assert_eq!(commands().await, "ip link set dev cbr0 up; ip address replace 10.244.1.1/28 dev cbr0");
}

#[tokio::test]
async fn a_bridge_that_alone_forwards_nothing_is_named() {
    let machine = Machine::with_pods(&["10.244.1.2"]);
    machine.node.write("/proc/sys/net/ipv4/conf/cbr0/forwarding", "0\n");
    for (everywhere, count) in [("0\n", 0), ("1\n", 1)] {
        machine.node.write("/proc/sys/net/ipv4/ip_forward", everywhere);
        assert_eq!(machine.node.findings(Bridge).await.len(), count);
    }
}

#[tokio::test]
async fn a_blackhole_among_the_pods_of_other_nodes_is_named() {
    let machine = Machine::with_pods(&[]);
    machine.prints("ip -4 -o route show root 10.244.0.0/16", "blackhole 10.244.0.0/25");
    assert_eq!(machine.node.findings(PodRoutes).await[0].fix, "ip route delete 10.244.0.0/25");
}

#[tokio::test]
async fn an_empty_bridge_is_at_fault_only_for_another_address() {
    let machine = Machine::with_pods(&[]);
    machine.node.write("/sys/class/net/cbr0/flags", "0x1002");
    machine.prints("ip -o address", "");
    assert!(machine.node.findings(Bridge).await.is_empty());
    machine.prints("ip -o address", "3: cbr0    inet 10.88.0.1/16 scope global cbr0");
    assert_eq!(
        told(&machine.node.findings(Bridge).await),
        ["bridge cbr0: has the address 10.88.0.1/16 instead of 10.244.1.1/28"]
    );
}

#[tokio::test]
async fn only_a_route_that_wins_over_the_bridge_is_a_fault() {
    let machine = Machine::with_pods(&[]);
    let (own, other) = ("10.244.1.0/28 dev cbr0", "10.244.1.0/28 dev cni0");
    for (routes, count) in [([own, other], 0), ([other, own], 1), ([own, "blackhole 10.244.1.5"], 1)] {
        machine.prints("ip -4 -o route", &routes.join("\n"));
        assert_eq!(machine.node.findings(PodRoutes).await.len(), count, "{routes:?}");
    }
}

#[tokio::test]
async fn pods_that_are_cut_off_are_restarted_and_no_others() {
    let machine = Machine::with_pods(&["10.244.1.2", "10.88.0.2", "10.244.1.4", "10.244.1.5"]);
    machine.attach("id2", "podman");
    machine.attach("id3", "kubenet");
    let findings = machine.node.findings(PodWiring).await;
    assert_eq!(treatment(&findings[..1]), ("restart default/pod-1, default/pod-2".into(), true));
    assert_eq!(told(&findings[1..]), ["pods: not connected to the bridge: default/pod-3"]);
}

#[tokio::test]
async fn a_lost_lease_is_written_again_unless_another_pod_has_it() {
    let machine = Machine::with_pods(&["10.244.1.2"]);
    machine.node.cx.root.remove(LEASES.as_ref()).unwrap();
    assert!(!treatment(&machine.node.findings(PodWiring).await).1);
    let machine = Machine::with_pods(&["10.244.1.2", "10.244.1.2"]);
    assert_eq!(treatment(&machine.node.findings(PodWiring).await), ("restart default/pod-0".into(), true));
}

#[test]
fn plugins_that_are_installed_where_the_runtime_does_not_look_are_named() {
    let machine = TestNode::agent(json!({}));
    machine.write("/etc/cni/net.d/10-a.conf", json!({"name": "a", "type": "bridge"}).to_string());
    machine.write("/opt/cni/bin/bridge", "");
    let found = |searched: &[&str]| {
        let setup = crate::component::network::cni::setup::Setup::of(machine.cx.node().unwrap()).unwrap();
        let finding =
            super::ready::misplaced_plugins(&machine.cx.root, setup, searched.iter().map(Into::into).collect());
        finding.map(|finding| finding.problem)
    };
    let problem = "needs the plugin bridge, which is not in /usr/lib/cni, where containerd looks for it";
    assert_eq!(found(&["/usr/lib/cni"]).as_deref(), Some(problem));
    assert_eq!(found(&["/usr/lib/cni", "/opt/cni/bin"]), None);
    assert_eq!(found(&[]), None, "the runtime does not say");
}
