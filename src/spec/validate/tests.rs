use crate::facts::{Facts, Lifecycle};
use crate::spec::defaults::complete;
use crate::spec::testing::{CA, PAIR, TestCa, agent, facts, master, places};
use crate::spec::{ProblemKind, Problems, Spec};

fn checked_on(spec: &Spec, facts: &Facts) -> Problems {
    let spec = complete(spec, facts);
    let mut problems = Problems::default();
    super::check(&spec, facts, &mut problems);
    super::check_leftovers(&spec, &mut problems);
    problems
}

fn checked(spec: &Spec) -> Problems {
    checked_on(spec, &facts())
}

/// Each row holds settings for an agent, and the place of the one error that they cause.
fn assert_refused(rows: &[(&[&str], &str)]) {
    for (settings, place) in rows {
        assert_eq!(places(&checked(&agent(settings)).errors), [*place], "{settings:?}");
    }
}

fn assert_accepted(settings: &[&str]) {
    assert_eq!(checked(&agent(settings)).errors, [], "{settings:?}");
}

#[test]
fn files_and_mounts_that_cannot_stand_together_are_refused() {
    let disk = |device, path| format!("{{device: {device}, filesystem: ext4, mountPoint: {path}}}");
    let tmpfs = |path| format!("mounts=[{{source: tmpfs, filesystem: tmpfs, mountPoint: {path}}}]");
    assert_refused(&[
        (&[&format!("disks=[{}, {}]", disk(0, "/data"), disk(1, "/data/"))], "/data/"),
        (&[&format!("disks=[{}]", disk(0, "/data")), &tmpfs("/data")], "/data"),
        (&[&format!("disks=[{}]", disk(0, "/data/a")), &tmpfs("/data")], "/data"),
        (&[&format!("disks=[{}]", disk(0, "/usr"))], "/usr"),
        (&["files=[{path: /etc/a/b/c}, {path: /etc/a}]"], "/etc/a"),
        (&["files=[{path: /etc/default/kubelet/a}]"], "/etc/default/kubelet"),
        (&["files=[{path: /etc/kubernetes/certs}]"], "/etc/kubernetes/certs"),
        (&["files=[{path: /data}]", &tmpfs("/data/a")], "/data"),
        (&["files=[{path: /data}]", &tmpfs("/data")], "/data"),
        (&["mounts=[{source: '#x', mountPoint: /data}]"], "/data"),
        (&["mounts=[{source: x, options: '', mountPoint: /data}]"], "/data"),
    ]);
    for path in ["/", "/etc", "/etc/kubernetes", "/var", "/var/lib/nodeboot", "/usr/local", "/proc", "/opt"] {
        assert_refused(&[(&[&tmpfs(path)], path)]);
    }
    for path in ["/tmp", "/run", "/dev/shm", "/var/log", "/var/lib/containerd", "/opt/data", "/etc/mine"] {
        assert_accepted(&[&tmpfs(path), "files=[{path: /etc/a}, {path: /etc/ab/c}, {path: /tmp/a}]"]);
    }
}

#[test]
fn a_system_directory_that_is_a_mount_already_may_be_listed() {
    let spec = agent(&["mounts=[{source: LABEL=var, mountPoint: /var, options: nodev}]"]);
    let mut facts = facts();
    assert_eq!(places(&checked_on(&spec, &facts).errors), ["/var"]);
    facts.os.mount_points.push("/var".into());
    assert_eq!(checked_on(&spec, &facts).errors, []);
}

#[test]
fn a_path_that_no_pod_can_mount_is_refused() {
    for (setting, place) in [
        ("controlPlane.apiServer.flags.audit-log-path=/audit.log", "controlPlane.apiServer.flags"),
        ("controlPlane.scheduler.flags.cert-dir=/", "controlPlane.scheduler.flags"),
        ("controlPlane.scheduler.flags.log_file=/var/../a.log", "controlPlane.scheduler.flags"),
        ("controlPlane.scheduler.mounts=[etc]", "controlPlane.scheduler.mounts"),
        ("etcd.flags.data-dir=/var/lib/etcddisk/../x", "etcd.flags"),
    ] {
        assert_eq!(places(&checked(&master(&[setting])).errors), [place]);
    }
    let problems = checked(&master(&["controlPlane.apiServer.flags.audit-log-path=/etc/kubernetes/audit.log"]));
    assert_eq!((places(&problems.errors), places(&problems.warnings)), (vec![], vec!["controlPlane.apiServer.flags"]));
}

#[test]
fn a_proxy_whose_password_ends_its_host_is_refused() {
    assert_refused(&[(&["proxy.https=http://user:12/sekret@proxy:3128"], "proxy.https")]);
    assert_accepted(&["proxy.https=http://user:12%2Fsekret@proxy:3128"]);
}

#[test]
fn a_whole_master_and_a_whole_agent_have_no_problems() {
    for spec in [master(&[]), agent(&[])] {
        let problems = checked(&spec);
        assert_eq!((problems.errors, problems.warnings), (vec![], vec![]));
    }
}

#[test]
fn a_master_may_lack_the_cas_key_only_without_complete_pki() {
    let errors = checked(&master(&["pki.caKey=null"])).errors;
    assert_eq!((places(&errors), errors[0].kind), (vec!["pki.caKey"], ProblemKind::Missing));
    assert_eq!(checked(&master(&["pki.caKey=null", "gce={}"])).errors, []);
}

#[test]
fn an_agent_needs_some_way_to_log_in() {
    assert_refused(&[(&["cluster.bootstrapToken=null"], "cluster.bootstrapToken")]);
    assert_accepted(&["cluster.bootstrapToken=null", "cluster.tokens=[{user: k, token: t, usedBy: kubelet}]"]);
}

#[test]
fn nothing_is_called_missing_once_an_importer_has_failed() {
    let mut problems = Problems::default();
    problems.error("CA_CERTIFICATE", "is not base64");
    super::check(&agent(&["cluster.ca=null"]), &facts(), &mut problems);
    assert_eq!(places(&problems.errors), ["CA_CERTIFICATE"]);
}

#[test]
fn only_an_expired_certificate_is_of_that_kind() {
    let mut wrong_key = CA.issue("admin", -1..365);
    wrong_key.key = PAIR.key.clone();
    for (pair, kind) in [
        (CA.issue("admin", -9..-1), ProblemKind::ExpiredCertificate),
        (TestCa::new("other").issue("admin", -1..365), ProblemKind::Invalid),
        (wrong_key, ProblemKind::Invalid),
        (CA.issue("admin", -1..5), ProblemKind::Advice),
        (CA.issue("admin", 1..365), ProblemKind::Advice),
    ] {
        let mut spec = master(&[]);
        spec.pki.admin = Some(pair);
        let Problems { errors, warnings, .. } = checked(&spec);
        assert_eq!(errors.iter().chain(&warnings).map(|problem| problem.kind).collect::<Vec<_>>(), [kind]);
    }
}

#[test]
fn the_api_servers_certificate_must_name_the_server_and_should_name_the_admins() {
    assert_eq!(places(&checked(&master(&["cluster.server=https://other.test"])).errors), ["pki.apiServerCert"]);
    let problems = checked(&master(&["cluster.adminServer=https://other.test"]));
    assert_eq!((places(&problems.errors), places(&problems.warnings)), (vec![], vec!["pki.apiServerCert"]));
}

#[test]
fn another_nodes_certificate_is_refused() {
    let mut spec = agent(&[]);
    spec.pki.client = Some(CA.issue("system:node:second", -1..365));
    assert_eq!(places(&checked(&spec).errors), ["pki.client"]);
}

#[test]
fn a_master_in_service_cannot_become_an_agent() {
    let mut facts = facts();
    facts.history.saved_as_master = true;
    assert_eq!(checked_on(&agent(&[]), &facts).errors, []);
    facts.history.lifecycle = Lifecycle::InService;
    assert_eq!(places(&checked_on(&agent(&[]), &facts).errors), ["role"]);
}

#[test]
fn a_text_that_would_break_a_command_or_a_file_is_refused() {
    assert_refused(&[
        (&["node.adminUser=-rf"], "node.adminUser"),
        (&["units=[{name: a/../b}]"], "units"),
        (&["system.sysctls.vm.swappiness=1\n2"], "system.sysctls"),
        (&["cluster.server=http://api.test"], "cluster.server"),
        (&["cluster.bootstrapToken=short.token"], "cluster.bootstrapToken"),
        (&["proxy.noProxy=['a,b']"], "proxy.noProxy"),
    ]);
}

#[test]
fn labels_and_taints_that_the_kubelet_would_exit_on_are_refused() {
    assert_refused(&[
        (&["kubelet.labels.Example.com/a=b"], "kubelet.labels"),
        (&["kubelet.labels.node-role.kubernetes.io/agent=yes"], "kubelet.labels"),
        (&["kubelet.taints=['a=b:Never']"], "kubelet.taints"),
        (&["node.hostname=localhost"], "node.hostname"),
    ]);
    assert_accepted(&["kubelet.labels.node.kubernetes.io/pool=blue"]);
    assert_accepted(&["kubelet.labels.node-role.kubernetes.io/agent=yes", "kubernetes.version=1.15.12"]);
}

#[test]
fn a_name_that_is_too_long_for_its_label_is_refused_wherever_it_is_known() {
    let long = "n".repeat(64);
    for setting in ["node.hostname", "kubelet.flags.hostname-override"] {
        assert_refused(&[(&[&format!("{setting}={long}")], "node.hostname")]);
        assert_accepted(&[&format!("{setting}={}", &long[1..])]);
    }
    let mut machine = facts();
    machine.network.hostname = long;
    for is_the_node in [true, false] {
        machine.is_the_node = is_the_node;
        assert_eq!(checked_on(&agent(&[]), &machine).errors.len(), usize::from(is_the_node));
    }
}

#[test]
fn amounts_of_the_wrong_kind_are_refused() {
    assert_refused(&[
        (&["kubelet.reserved.kube.memory=1GB"], "kubelet.reserved.kube.memory"),
        (&["kubelet.reserved.system.cpus=1"], "kubelet.reserved.system.cpus"),
        (&["kubelet.config.maxPods=many"], "kubelet.config.maxPods"),
    ]);
}

#[test]
fn stray_paths_and_broken_files_are_refused() {
    assert_refused(&[
        (&["files=[{path: /etc/../a}]"], "/etc/../a"),
        (&["mounts=[{source: a, mountPoint: /}]"], "/"),
        (&["files=[{path: /etc/kubernetes/a.json, content: x}]"], "/etc/kubernetes/a.json"),
        (&["disks=[{device: 1, filesystem: ext4}, {device: 1, filesystem: xfs}]"], "disks"),
    ]);
    assert_accepted(&["files=[{path: /srv/a.json, content: x}]"]);
}

#[test]
fn an_add_on_must_be_a_manifest_and_a_hook_must_have_one_place() {
    assert_refused(&[
        (&["addons.own=manifest.yaml"], "addons.own"),
        (&["addons.core-dns=false"], "addons.core-dns"),
        (&["hooks=[{name: a, run: x}]"], "hooks[0]"),
        (&["hooks=[{name: a, run: x, after: pki}, {name: a, run: x, after: pki}]"], "hooks[1]"),
    ]);
}

#[test]
fn ranges_must_lie_apart_and_hold_the_dns_address() {
    assert_refused(&[
        (&["network.podCidr=10.0.0.0/8"], "network.serviceCidr"),
        (&["network.podCidr=10.1.0.0/16,10.2.0.0/16"], "network.podCidr"),
        (&["network.serviceCidr=10.0.0.0/29"], "network.serviceCidr"),
        (&["network.dnsServiceIp=10.0.0.1"], "network.dnsServiceIp"),
        (&["network.dnsServiceIp=10.1.0.10"], "network.dnsServiceIp"),
        (&["network.podCidr=172.17.0.0/16", "runtime.name=docker", "kubernetes.version=1.23.0"], "Docker's bridge"),
    ]);
}

#[test]
fn a_pod_range_must_hold_the_share_that_either_flag_gives_a_node() {
    let errors = |flag: &str| {
        let setting = format!("controlPlane.controllerManager.flags.{flag}=26");
        let problems = checked(&master(&["network.plugin=kubenet", "network.podCidr=10.244.0.0/25", &setting]));
        problems.errors.iter().filter(|error| error.place == "network.podCidr").count()
    };
    assert_eq!(["v", "node-cidr-mask-size", "node-cidr-mask-size-ipv4"].map(errors), [1, 0, 0]);
}

#[test]
fn the_machines_address_counts_only_on_the_node_itself() {
    let spec = agent(&["network.podCidr=192.0.0.0/16"]);
    assert_eq!(places(&checked(&spec).errors), ["network.podCidr"]);
    assert_eq!(checked_on(&spec, &Facts { is_the_node: false, ..facts() }).errors, []);
}

#[test]
fn a_policy_is_refused_only_where_it_cannot_work() {
    assert_refused(&[(&["network.policy=azure"], "network.policy"), (&["network.policy=cilium"], "network.policy")]);
    let problems = checked(&agent(&["network={policy: calico, plugin: flannel}"]));
    assert_eq!((places(&problems.errors), places(&problems.warnings)), (vec![], vec!["network.policy"]));
}

#[test]
fn a_runtime_that_the_kubelet_cannot_use_is_refused() {
    assert_refused(&[
        (&["runtime.name=docker"], "runtime.name"),
        (&["runtime.containerdVersion=1.5.0"], "runtime.containerdVersion"),
        (&["runtime.cgroupDriver=systemd", "kubelet.flags.cgroup-driver=cgroupfs"], "runtime.cgroupDriver"),
    ]);
    assert_accepted(&[
        "runtime={cgroupDriver: systemd, containerdVersion: 2.0.0}",
        "kubelet.flags.cgroup-driver=cgroupfs",
    ]);
}

#[test]
fn a_flag_is_refused_only_by_versions_that_have_dropped_it() {
    assert_refused(&[(&["kubelet.flags.network-plugin=cni"], "kubelet.flags")]);
    assert_accepted(&["kubelet.flags.network-plugin=cni", "kubernetes.version=1.23.0"]);
}

#[test]
fn an_agent_is_warned_of_settings_that_only_masters_read() {
    assert_eq!(places(&checked(&agent(&["kubeProxy.flags.v=2"])).warnings), ["kubeProxy.flags"]);
    assert_eq!(checked(&agent(&["kubeProxy.flags.v=2", "gce={}"])).warnings, []);
}

#[test]
fn before_1_17_a_node_gets_a_24_of_the_pods_ipv6_range() {
    for (version, bits, is_taken) in
        [("1.16.9", 8, true), ("1.16.9", 48, false), ("1.17.0", 8, false), ("1.17.0", 48, true)]
    {
        let settings =
            [format!("kubernetes.version={version}"), format!("network.podCidr=10.244.0.0/16,fc00::/{bits}")];
        let problems = checked(&master(&[&settings[0], &settings[1]]));
        let is_refused = problems.errors.iter().any(|error| error.message.contains("cannot be split"));
        assert_eq!(is_refused, !is_taken, "{settings:?}");
    }
}
