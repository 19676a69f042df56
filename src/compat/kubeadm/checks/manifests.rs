//! A master's manifests, and the files that they name.

use std::path::Path;

use async_trait::async_trait;

use crate::compat::kubeadm::node;
use crate::compat::kubeadm::paths::pki;
use crate::compat::kubeadm::pod::{CONTROL_PLANE, ETCD, Pod};
use crate::component::check::{Check, CheckContext, Finding, Layer, Needs, NotRun, Outcome};
use crate::component::control_plane::pods::API_SERVER;
use crate::component::etcd::outage::Outage;
use crate::spec::node::Node;
use crate::spec::{flag_paths, paths};
use crate::sys::root::Root;

const CLUSTER_CONFIG: &str =
    "kubectl -n kube-system get configmap kubeadm-config -o jsonpath={.data.ClusterConfiguration} >cluster.yaml";

/// Check `kubeadm.manifests`: On a kubeadm node: a missing or unreadable static pod manifest, or a missing file that a
/// manifest refers to.
pub struct Manifests;

#[async_trait]
impl Check for Manifests {
    fn id(&self) -> &'static str {
        "kubeadm.manifests"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let (root, node) = (&cx.root, node::of(cx)?);
        if !node.is_master() {
            return Err(NotRun::DoesNotApply);
        }
        if Outage::load(root).is_ok_and(|outage| outage.is_some_and(|outage| outage.work.is_some())) {
            return Err(NotRun::Unable("an etcd restore or member replacement has not finished".into()));
        }
        let mut findings = Vec::new();
        for name in is_stacked(root, node).then_some(ETCD).into_iter().chain(CONTROL_PLANE) {
            match Pod::read(root, name) {
                Some(pod) => findings.extend(missing_inputs(cx, name, &pod)),
                None => findings.push(lost(root, name)),
            }
        }
        findings.dedup_by(|one, other| one.subject == other.subject);
        Ok(findings)
    }
}

/// Whether this master is meant to run etcd as a pod.
fn is_stacked(root: &Root, node: &Node) -> bool {
    let is_local = node.spec.cluster.external_etcd.as_deref().is_none_or(|url| url.contains("//127.0.0.1:"));
    root.exists(paths::manifest(ETCD)) || (is_local && root.exists(pki("etcd/peer.crt")))
}

fn lost(root: &Root, name: &str) -> Finding {
    let path = paths::manifest(name);
    if root.exists(&path) {
        let fault = Finding::fault_at(Layer::Files, &path, "does not describe a pod, so the kubelet ignores it");
        return fault.fix(format!("correct its YAML, or regenerate it: {}", make_again(name)));
    }
    let fault = Finding::fault_at(Layer::Files, &path, "is missing");
    // The usual way to restart such a pod is to move its manifest away and back.
    let mut places =
        ["/etc/kubernetes", "/root"].iter().map(|directory| Path::new(directory).join(format!("{name}.yaml")));
    match places.find(|moved| root.text(moved).is_some_and(|text| Pod::parse(&text).is_some())) {
        Some(moved) => fault.fix(format!("mv {} {}, if that is the right manifest", moved.display(), paths::MANIFESTS)),
        None => fault.fix(make_again(name)),
    }
}

/// How kubeadm writes a manifest again.
fn make_again(name: &str) -> String {
    match name {
        ETCD => "kubeadm init phase etcd local --config FILE, where FILE is the cluster's kubeadm config, provided \
            that etcd's data is still there"
            .into(),
        API_SERVER => {
            "kubeadm init phase control-plane apiserver --config FILE, where FILE is the cluster's kubeadm config"
                .into()
        }
        _ => {
            let phase = name.trim_start_matches("kube-");
            format!("{CLUSTER_CONFIG}; kubeadm init phase control-plane {phase} --config cluster.yaml")
        }
    }
}

/// The certificates among them have a check of their own. A file outside the pod's volumes may be its image's.
fn missing_inputs(cx: &CheckContext, name: &str, pod: &Pod) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (flag, value) in pod.flags.iter() {
        for file in flag_paths::read_by(flag, value) {
            let is_credential = cx.planned_paths.contains(file) || file.file_stem() == Some("sa".as_ref());
            if !is_credential && pod.has_mounted(file) && !cx.root.exists(file) {
                let fault =
                    Finding::fault_at(Layer::Files, file, format!("is missing, and {name} needs it for --{flag}"));
                findings.push(fault.fix("copy it from another master, or from a backup"));
            }
        }
    }
    findings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compat::kubeadm::testing::TestCluster;
    use crate::component::check::fixture::told;

    #[tokio::test]
    async fn a_manifest_that_was_moved_away_is_to_be_moved_back_and_a_lost_one_is_kubeadms_to_write() {
        let mut machine = TestCluster::new().master();
        assert!(machine.findings(Manifests).await.is_empty());
        machine.cx.root.rename(&paths::manifest(ETCD), "/etc/kubernetes/etcd.yaml".as_ref()).unwrap();
        machine.write(paths::manifest("kube-scheduler"), "spec: [");
        machine.read_kubeadm_node();
        let [etcd, scheduler] = &machine.findings(Manifests).await[..] else { panic!() };
        assert!(etcd.fix.starts_with("mv /etc/kubernetes/etcd.yaml "), "{}", etcd.fix);
        assert!(scheduler.fix.contains("kubeadm init phase control-plane scheduler"), "{}", scheduler.fix);
    }

    #[tokio::test]
    async fn only_a_missing_file_of_the_hosts_is_a_fault() {
        let machine = TestCluster::new().master();
        let flags = [
            "audit-policy-file=/etc/kubernetes/audit.yaml",
            "oidc-ca-file=/in/image.pem",
            "audit-log-path=/etc/kubernetes/log",
        ];
        machine.write_pod(API_SERVER, "v1.34.3", &flags);
        assert_eq!(
            told(&machine.findings(Manifests).await),
            ["/etc/kubernetes/audit.yaml: is missing, and kube-apiserver needs it for --audit-policy-file"]
        );
    }
}
