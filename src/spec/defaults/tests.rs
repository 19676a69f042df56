use super::complete;
use crate::spec::testing::{THREE_MASTERS, agent, facts, master};
use crate::spec::{CgroupDriver, Spec};

fn completed_agent(settings: &[&str]) -> Spec {
    complete(&agent(settings), &facts())
}

#[test]
fn an_input_that_brings_its_manifests_gets_no_flags_or_addresses() {
    let given = master(&["manifests=given"]);
    assert_eq!(complete(&given, &facts()), given);
}

#[test]
fn systemd_resolveds_file_is_replaced_only_on_a_node_that_has_no_such_service() {
    let given = master(&["manifests=given", "kubelet.flags.resolv-conf=/run/systemd/resolve/resolv.conf"]);
    assert_eq!(complete(&given, &facts()).kubelet.flags.value("resolv-conf"), Some("/etc/resolv.conf"));
    let mut stopped = facts();
    stopped.installed.has_resolved = true;
    assert_eq!(complete(&given, &stopped), given);
    assert_eq!(complete(&given, &Default::default()), given);
}

#[test]
fn only_aks_engines_upgrade_at_first_boot_is_left_out_and_only_on_our_own_image() {
    let upgrades = |manifests: &str, is_baked_by_us: bool| {
        let mut machine = facts();
        machine.installed.is_baked_by_us = is_baked_by_us;
        complete(&master(&[manifests, "packages.upgradeOnFirstBoot=true"]), &machine).packages.upgrade_on_first_boot
    };
    assert!(!upgrades("manifests=given", true));
    assert!(upgrades("manifests=given", false));
    assert!(upgrades("role=master", true));
}

#[test]
fn the_cgroup_driver_follows_the_kubelets_flag_and_then_the_machine() {
    for (settings, has_cgroup_v1, driver) in [
        (&[][..], false, CgroupDriver::Systemd),
        (&[], true, CgroupDriver::Cgroupfs),
        (&["kubelet.flags.cgroup-driver=systemd"], true, CgroupDriver::Systemd),
    ] {
        let mut facts = facts();
        facts.os.has_cgroup_v1 = has_cgroup_v1;
        let spec = complete(&agent(settings), &facts);
        assert_eq!(spec.runtime.cgroup_driver, Some(driver));
        assert_eq!(spec.kubelet.config["cgroupDriver"], driver.name());
    }
}

#[test]
fn a_given_field_wins_and_leaves_its_neighbours() {
    let config = completed_agent(&["kubelet.config.authentication.anonymous.enabled=true"]).kubelet.config;
    assert_eq!(config["authentication"]["anonymous"]["enabled"], true);
    assert!(config["authentication"]["x509"]["clientCAFile"].is_string());
}

#[test]
fn a_kubelet_that_asks_for_its_serving_certificate_is_given_none() {
    assert!(completed_agent(&[]).kubelet.config.contains_key("tlsCertFile"));
    assert!(!completed_agent(&["kubelet.config.serverTLSBootstrap=true"]).kubelet.config.contains_key("tlsCertFile"));
}

#[test]
fn each_version_gets_only_the_runtime_flags_that_it_has() {
    for (version, expected) in [("1.23.0", [true, true]), ("1.24.0", [false, true]), ("1.29.0", [false, false])] {
        let flags = completed_agent(&[&format!("kubernetes.version={version}")]).kubelet.flags;
        assert_eq!(["container-runtime", "pod-infra-container-image"].map(|flag| flags.contains_key(flag)), expected);
    }
}

#[test]
fn of_two_taints_with_one_key_and_effect_the_flags_stands() {
    let spec = completed_agent(&[
        "kubelet.flags.register-with-taints=a=1:NoSchedule",
        "kubelet.taints=['a=2:NoSchedule', 'a:NoExecute']",
    ]);
    assert_eq!(spec.kubelet.flags.value("register-with-taints"), Some("a=1:NoSchedule,a:NoExecute"));
}

#[test]
fn a_named_containerd_comes_from_its_makers_unless_packages_are_named() {
    let version = "runtime.containerdVersion=1.7.24";
    assert!(completed_agent(&[version]).artifacts.containerd.is_default);
    assert!(!completed_agent(&[version, "runtime.packages=[containerd.io]"]).artifacts.containerd.is_named());
}

#[test]
fn the_clusters_own_addresses_bypass_a_proxy_and_each_is_listed_once() {
    let spec = completed_agent(&[THREE_MASTERS, "proxy={https: 'http://proxy.test', noProxy: [localhost]}"]);
    for entry in ["localhost", "api.test", "192.0.2.5", "192.0.2.7", "10.244.0.0/16", ".cluster.local"] {
        assert_eq!(spec.proxy.no_proxy.iter().filter(|other| *other == entry).count(), 1, "{entry}");
    }
}

fn rules(settings: &[&str]) -> Vec<String> {
    completed_agent(settings).network.firewall_rules.iter().map(ToString::to_string).collect()
}

#[test]
fn the_bridge_has_rules_for_each_family_and_the_operators_script_stays_as_it_is() {
    let settings = ["network.nonMasqueradeCidr=10.0.0.0/8", "network.podCidr=10.244.0.0/16,fd00::/56"];
    let expected = [
        "iptables -t nat -A POSTROUTING -s 10.244.0.0/16 ! -d 10.0.0.0/8 -j MASQUERADE",
        "iptables -A FORWARD -s 10.244.0.0/16 -j ACCEPT",
        "iptables -A FORWARD -d 10.244.0.0/16 -j ACCEPT",
        "ip6tables -t nat -A POSTROUTING -s fd00::/56 ! -d fd00::/56 -j MASQUERADE",
        "ip6tables -A FORWARD -s fd00::/56 -j ACCEPT",
        "ip6tables -A FORWARD -d fd00::/56 -j ACCEPT",
    ];
    assert_eq!(rules(&settings), expected);
    assert_eq!(completed_agent(&["kubelet.startScript=own"]).kubelet.start_script, "own");
}

#[test]
fn nothing_is_masqueraded_if_pods_keep_their_addresses_everywhere() {
    assert_eq!(rules(&["network.nonMasqueradeCidr=0.0.0.0/0"]), rules(&[])[1..]);
    assert_eq!(rules(&["network.policy=calico"]), [""; 0]);
}
