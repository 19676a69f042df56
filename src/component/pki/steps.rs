//! Certificates and keys: those that the input brings, and those that the node makes.

use std::path::PathBuf;

use super::front_proxy::{Agreement, AgreementMode, Generate, Publish};
use super::self_signed::SelfSigned;
use crate::builder::Builder;
use crate::component::etcd;
use crate::engine::plan::Point;
use crate::engine::resource::Late;
use crate::engine::step::{Step, StepId, StepName};
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::File;
use crate::secret::Secret;
use crate::spec::node::{Master, Node};
use crate::spec::{Kubelet, Owner, paths};
use crate::x509::{Certificate, FrontProxy, KeyPair, KeyType};

/// The id that the steps which agree on the front-proxy certificates share.
const FRONT_PROXY: &str = "front-proxy";

/// Adds every certificate and key in `/etc/kubernetes/certs`.
pub fn add(plan: &mut Builder<'_>, node: &Node) {
    let pki = &node.spec.pki;
    add_files(plan, "ca", Some(&node.ca), pki.ca_key.as_ref(), "root");
    add_files(plan, "etcd-ca", pki.etcd_ca.as_ref(), pki.etcd_ca_key.as_ref(), "root");
    add_files(plan, "service-account", None, pki.service_account_key.as_ref(), "root");
    add_files(plan, "apiserver", pki.api_server_cert.as_ref(), pki.api_server_key.as_ref(), "root");
    add_pair(plan, "client", pki.client.as_ref(), "root");
    add_pair(plan, "apiserver-client", pki.api_server_client.as_ref(), "root");
    add_pair(plan, "etcdclient", pki.etcd_client.as_ref(), "root");
    if let Some(member) = node.etcd_member() {
        add_pair(plan, "etcdserver", pki.etcd_server.as_ref(), "etcd");
        add_pair(plan, &member.peer_certificate, pki.etcd_peer.as_ref(), "etcd");
    }

    if !plan.owns(paths::cert("kubeletserver")) {
        let mut names = vec![node.name.clone()];
        if let Some(address) = node.address {
            names.push(address.to_string());
        }
        let step = StepName::task("kubelet-certificate", "kubelet serving certificate");
        add_self_signed(
            plan,
            step,
            node.name.clone(),
            names,
            kubelet_key_type(&node.spec.kubelet),
            [paths::cert("kubeletserver"), paths::key("kubeletserver")],
        );
    }
    if let Some(master) = node.master()
        && pki.front_proxy
    {
        add_front_proxy(plan, node, master, AgreementMode::Settle);
    }
}

/// ECDSA, which a first boot does not have to wait for, unless the kubelet is limited to cipher suites for RSA.
fn kubelet_key_type(kubelet: &Kubelet) -> KeyType {
    let in_file = kubelet.config.get("tlsCipherSuites").map(ToString::to_string);
    match kubelet.flags.value("tls-cipher-suites").or(in_file.as_deref()) {
        Some(suites) if !suites.contains("ECDSA") => KeyType::Rsa,
        _ => KeyType::Ecdsa,
    }
}

fn add_pair(plan: &mut Builder<'_>, stem: &str, pair: Option<&KeyPair>, owner: &str) {
    if let Some(pair) = pair {
        add_files(plan, stem, Some(&pair.cert), Some(&pair.key), owner);
    }
}

/// Writes `STEM.crt` and `STEM.key`, of which `owner` gets the key.
fn add_files(plan: &mut Builder<'_>, stem: &str, cert: Option<&Certificate>, key: Option<&Secret>, owner: &str) {
    if let Some(cert) = cert {
        plan.file(Phase::Pki, File::new(paths::cert(stem), cert.pem()).backed_up().mounted_by_pods());
    }
    if let Some(key) = key {
        plan.file(
            Phase::Pki,
            File::new(paths::key(stem), key.expose()).private().backed_up().mounted_by_pods().owner(Owner::user(owner)),
        );
    }
}

/// Adds a self-signed pair that the node makes once. It returns the pair, and the step after which that is known.
pub fn add_self_signed(
    plan: &mut Builder<'_>,
    step: StepName,
    common_name: String,
    names: Vec<String>,
    key_type: KeyType,
    [cert_path, key_path]: [PathBuf; 2],
) -> (Late<KeyPair>, Point) {
    let pair = Late::new();
    let cert = File::late(&cert_path, &pair, |pair: &KeyPair| pair.cert.pem());
    let key = File::late(&key_path, &pair, |pair| pair.key.expose()).private();
    let follows_address = !plan.facts.is_maintenance;
    let maker = SelfSigned { common_name, names, key_type, follows_address, cert_path, key_path, pair: pair.clone() };
    let made = plan.add(Phase::Pki, step, maker).after(Barrier::Checked).point();
    plan.file(Phase::Pki, cert).after(made);
    plan.file(Phase::Pki, key).after(made);
    (pair, made)
}

/// Adds the front-proxy certificates, which the masters agree on through etcd.
pub fn add_front_proxy(plan: &mut Builder<'_>, node: &Node, master: &Master, mode: AgreementMode) {
    let founded = Late::new();
    let set = Late::new();
    let agreement = || Agreement {
        etcd: etcd::access::endpoint(node, master),
        watchdog: node.etcd_member().map(|_| etcd::steps::watchdog()),
        mode,
        founded: founded.clone(),
        set: set.clone(),
    };
    let agreed = plan
        .add(Phase::Pki, StepName::task_for(FRONT_PROXY, "agree", "front-proxy certificates"), agreement())
        .after(Barrier::EtcdStarted)
        .code(ExitCode::EtcdRunning)
        .point();
    let [ca_path, cert_path, key_path] = front_proxy_files();
    for file in [
        File::late(ca_path, &set, |set: &FrontProxy| set.ca.pem()),
        File::late(cert_path, &set, |set| set.client.cert.pem()),
        File::late(key_path, &set, |set| set.client.key.expose()).private(),
    ] {
        plan.add_path(Phase::Pki, file.backed_up().mounted_by_pods()).between(agreed, Barrier::KubeletMayStart);
    }

    if let Some(member) = node.etcd_member()
        && mode == AgreementMode::Settle
        && plan.facts.is_first_run()
        && etcd::guards::is_alone(member)
    {
        let name = StepName::task_for(FRONT_PROXY, "generate", "first front-proxy certificates");
        plan.add(Phase::Pki, name, Generate { log: member.log(), set: founded.clone() })
            .between(Barrier::Mounted, agreed);
        let name = StepName::task_for(FRONT_PROXY, "publish", "front-proxy certificates in etcd");
        plan.add(Phase::Pki, name, Publish(agreement()))
            .between(Barrier::KubeletMayStart, Barrier::ApiReady)
            .code(ExitCode::EtcdRunning);
    }
}

fn front_proxy_files() -> [PathBuf; 3] {
    [paths::cert("proxy-ca"), paths::cert("proxy"), paths::key("proxy")]
}

/// Whether a step makes or writes the front-proxy certificates, or the script that replaces them.
pub fn is_front_proxy(step: &Step) -> bool {
    match &step.id {
        StepId::Task(id, _) => *id == FRONT_PROXY,
        StepId::Path(path) => {
            step.phase == Phase::Pki && (front_proxy_files().contains(path) || path.as_os_str() == FRONT_PROXY_SCRIPT)
        }
        _ => false,
    }
}

/// The script with which aks-engine's `rotate-certs` replaces the front-proxy certificates.
pub const FRONT_PROXY_SCRIPT: &str = "/etc/kubernetes/generate-proxy-certs.sh";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::testing::agent;

    #[test]
    fn the_kubelets_key_is_one_that_its_cipher_suites_can_use() {
        for (setting, expected) in [
            ("kubelet.flags.v=2", KeyType::Ecdsa),
            ("kubelet.flags.tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", KeyType::Ecdsa),
            ("kubelet.flags.tls-cipher-suites=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", KeyType::Rsa),
            ("kubelet.config.tlsCipherSuites=[TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]", KeyType::Rsa),
        ] {
            assert_eq!(kubelet_key_type(&agent(&[setting]).kubelet), expected, "{setting}");
        }
    }
}
