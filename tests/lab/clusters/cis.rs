//! The scored checks of the CIS Kubernetes Benchmark 1.12, by their numbers, on the files and processes of live nodes.
//!
//! `docs/defaults.md` says why 1.1.7, 1.1.8 and a part of 1.1.19 are not here.

use std::collections::BTreeMap;

use serde_json::json;

use self::Flag::{AtLeast, Has, Is, IsNot, Lacks, Set, Unset};
use crate::harness::Node;

/// What a check asks of one flag.
#[derive(Debug)]
enum Flag {
    Set,
    Unset,
    Is(&'static str),
    /// It may also be unset.
    IsNot(&'static str),
    AtLeast(u32),
    /// It is a list with this entry.
    Has(&'static str),
    Lacks(&'static str),
}

const API_SERVER: &[(&str, &str, Flag)] = &[
    ("1.2.2", "token-auth-file", Unset),
    ("1.2.4", "kubelet-client-certificate", Set),
    ("1.2.4", "kubelet-client-key", Set),
    ("1.2.5", "kubelet-certificate-authority", Set),
    ("1.2.6", "authorization-mode", Lacks("AlwaysAllow")),
    ("1.2.7", "authorization-mode", Has("Node")),
    ("1.2.8", "authorization-mode", Has("RBAC")),
    ("1.2.10", "enable-admission-plugins", Lacks("AlwaysAdmit")),
    ("1.2.12", "disable-admission-plugins", Lacks("ServiceAccount")),
    ("1.2.13", "disable-admission-plugins", Lacks("NamespaceLifecycle")),
    ("1.2.14", "enable-admission-plugins", Has("NodeRestriction")),
    ("1.2.15", "profiling", Is("false")),
    ("1.2.16", "audit-log-path", Set),
    ("1.2.17", "audit-log-maxage", AtLeast(30)),
    ("1.2.18", "audit-log-maxbackup", AtLeast(10)),
    ("1.2.19", "audit-log-maxsize", AtLeast(100)),
    ("1.2.21", "service-account-lookup", IsNot("false")),
    ("1.2.22", "service-account-key-file", Set),
    ("1.2.23", "etcd-certfile", Set),
    ("1.2.23", "etcd-keyfile", Set),
    ("1.2.24", "tls-cert-file", Set),
    ("1.2.24", "tls-private-key-file", Set),
    ("1.2.25", "client-ca-file", Set),
    ("1.2.26", "etcd-cafile", Set),
    ("1.2.30", "service-account-extend-token-expiration", Is("false")),
];
const CONTROLLER_MANAGER: &[(&str, &str, Flag)] = &[
    ("1.3.2", "profiling", Is("false")),
    ("1.3.3", "use-service-account-credentials", Is("true")),
    ("1.3.4", "service-account-private-key-file", Set),
    ("1.3.5", "root-ca-file", Set),
    ("1.3.6", "feature-gates", Lacks("RotateKubeletServerCertificate=false")),
    ("1.3.7", "bind-address", Is("127.0.0.1")),
];
const SCHEDULER: &[(&str, &str, Flag)] =
    &[("1.4.1", "profiling", Is("false")), ("1.4.2", "bind-address", Is("127.0.0.1"))];
const ETCD: &[(&str, &str, Flag)] = &[
    ("2.1", "cert-file", Set),
    ("2.1", "key-file", Set),
    ("2.2", "client-cert-auth", Is("true")),
    ("2.3", "auto-tls", IsNot("true")),
    ("2.4", "peer-cert-file", Set),
    ("2.4", "peer-key-file", Set),
    ("2.5", "peer-client-cert-auth", Is("true")),
    ("2.6", "peer-auto-tls", IsNot("true")),
];

impl Flag {
    fn holds(&self, value: Option<&str>) -> bool {
        let has = |entry: &str| value.is_some_and(|list| list.split(',').any(|other| other == entry));
        match self {
            Set => value.is_some(),
            Unset => value.is_none(),
            Is(wanted) => value == Some(wanted),
            IsNot(unwanted) => value != Some(unwanted),
            AtLeast(least) => value.and_then(|number| number.parse().ok()) >= Some(*least),
            Has(entry) => has(entry),
            Lacks(entry) => !has(entry),
        }
    }
}

fn assert_flags(node: &Node, process: &str, checks: &[(&str, &str, Flag)]) {
    let words = node.eventually(&format!("tr '\\0' '\\n' </proc/$(pgrep -x {process})/cmdline"));
    let flags: BTreeMap<_, _> = words.lines().filter_map(|word| word.strip_prefix("--")?.split_once('=')).collect();
    for (number, flag, wanted) in checks {
        assert!(wanted.holds(flags.get(flag).copied()), "{number}: --{flag} of {process} fails {wanted:?}: {words}");
    }
}

fn assert_modes(node: &Node, numbers: &str, files: &str, expected: &str) {
    assert_eq!(node.sh(&format!("stat -c '%a %U:%G' {files} | sort -u")), expected, "{numbers}: {files}");
}

/// Sections 1 and 2.
pub fn assert_master_passes(master: &Node) {
    assert_modes(master, "1.1.1 to 1.1.6", "/etc/kubernetes/manifests/*", "600 root:root");
    assert_modes(master, "1.1.11 and 1.1.12", "/var/lib/etcddisk", "700 etcd:etcd");
    assert_modes(master, "1.1.13 to 1.1.18", "/etc/kubernetes/{admin,scheduler,controller-manager}.*", "600 root:root");
    assert_eq!(master.sh("find /etc/kubernetes/certs ! \\( -user root -group root \\) ! -name 'etcd*'"), "", "1.1.19");
    assert_flags(master, "kube-apiserver", API_SERVER);
    assert_flags(master, "kube-controller", CONTROLLER_MANAGER);
    assert_flags(master, "kube-scheduler", SCHEDULER);
    assert_flags(master, "etcd", ETCD);
}

/// Section 4, on a master or an agent.
pub fn assert_node_passes(node: &Node) {
    assert_modes(node, "4.1.1 and 4.1.2", "/etc/systemd/system/kubelet.service{,.d/*}", "600 root:root");
    assert_modes(node, "4.1.5 to 4.1.10", "/var/lib/kubelet/{kubeconfig,config.yaml}", "600 root:root");
    let config: serde_json::Value = serde_saphyr::from_str(&node.read("/var/lib/kubelet/config.yaml")).unwrap();
    assert_eq!(config["authentication"]["anonymous"], json!({"enabled": false}), "4.2.1");
    assert_eq!(node.sh("curl -sk -o /dev/null -w '%{http_code}' https://127.0.0.1:10250/pods"), "401", "4.2.1");
    assert_eq!(config["authorization"]["mode"], "Webhook", "4.2.2");
    assert!(config["authentication"]["x509"]["clientCAFile"].is_string(), "4.2.3");
    assert_ne!(config["makeIPTablesUtilChains"], false, "4.2.6");
    assert_ne!(config["rotateCertificates"], false, "4.2.10");
    assert_eq!(node.eventually("ss -Hltn sport = 10249 | awk '{ print $4 }' | grep ."), "127.0.0.1:10249", "4.3.1");
}
