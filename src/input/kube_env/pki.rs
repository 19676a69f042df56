//! Certificates and tokens. A salt-era master has no CA key, so its components log in with tokens.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Import;
use crate::fetch::digest::Algorithm;
use crate::secret::Secret;
use crate::spec::gce::BasicAuth;
use crate::spec::{Addon, Client, StaticToken};
use crate::x509::{Certificate, KeyPair};

const RBAC: &str = "rbac.authorization.k8s.io";
const MASTER_KUBELET: &str = "nodeboot:kubelet";
/// What a shielded node has in place of the kubelet's pair.
const TPM_KEYS: [&str; 2] = ["TPM_BOOTSTRAP_CERT", "TPM_BOOTSTRAP_KEY"];
/// The users that a master's own programs log in as.
const MASTER_USERS: [(&str, Client); 4] = [
    ("nodeboot", Client::Admin),
    ("system:kube-controller-manager", Client::ControllerManager),
    ("system:kube-scheduler", Client::Scheduler),
    (MASTER_KUBELET, Client::Kubelet),
];

impl Import<'_> {
    /// Reads the certificates, keys, tokens and password.
    pub(super) fn credentials(&mut self) {
        self.cluster_ca();
        self.spec.pki.client = self.optional_pair("pki.client", "KUBELET");
        let kubelet_token = self.keys.optional("KUBELET_TOKEN");
        let proxy_token = self.keys.optional("KUBE_PROXY_TOKEN");
        let proxy = if self.keys.flag("KUBE_PROXY_DAEMONSET") { None } else { Some(Client::KubeProxy) };
        if self.spec.is_master() {
            // The API server must know every token, whether or not this machine uses it.
            let admin_token = self.keys.optional("KUBE_BEARER_TOKEN");
            self.add_token("admin", admin_token, None);
            self.add_token("kubelet", kubelet_token, None);
            self.add_token("kube_proxy", proxy_token, proxy);
            self.master_pki();
            self.basic_auth();
        } else {
            if self.spec.pki.client.is_none() {
                if kubelet_token.is_none() {
                    self.name_missing_login();
                }
                self.add_token("kubelet", kubelet_token, Some(Client::Kubelet));
            }
            if proxy.is_some() {
                self.add_token("kube_proxy", proxy_token, proxy);
            }
        }
    }

    /// Prepares the refusal of a node that cannot log in. It is none yet, for a setting may still give a token.
    fn name_missing_login(&mut self) {
        self.keys.problems.set_origin("cluster.bootstrapToken", "KUBELET_CERT with KUBELET_KEY, or KUBELET_TOKEN");
        let named: Vec<_> = TPM_KEYS.into_iter().filter(|key| self.keys.has(key)).collect();
        if !named.is_empty() {
            let cause = "a node can join with its TPM only through the auth plugin on Google's own image";
            let fix = "set KUBELET_CERT with KUBELET_KEY, or KUBELET_TOKEN, or cluster.bootstrapToken";
            self.warn(&named.join(", "), format!("{cause}; {fix}"));
        }
    }

    fn optional_certificate(&mut self, key: &str) -> Option<Certificate> {
        if self.keys.has(key) { self.keys.certificate(key) } else { None }
    }

    /// `STEM_CERT` and `STEM_KEY`. One without the other is an error.
    fn optional_pair(&mut self, field: &str, stem: &str) -> Option<KeyPair> {
        let cert = format!("{stem}_CERT");
        let key = format!("{stem}_KEY");
        if self.keys.has(&cert) || self.keys.has(&key) { self.keys.pair(field, &cert, &key) } else { None }
    }

    fn add_token(&mut self, user: &str, token: Option<String>, used_by: Option<Client>) {
        if let Some(token) = token {
            self.spec.cluster.tokens.push(StaticToken { user: user.into(), token: Secret::new(token), used_by });
        }
    }

    /// If the kubelets have a CA of their own, both are trusted.
    fn cluster_ca(&mut self) {
        self.keys.problems.set_origin("cluster.ca", "CA_CERT");
        let ca = self.keys.certificate("CA_CERT");
        self.spec.cluster.ca = match (ca, self.optional_certificate("KUBELET_CA_CERT")) {
            (Some(ca), Some(other)) if ca != other => format!("{}\n{}", ca.pem().trim(), other.pem()).try_into().ok(),
            (ca, _) => ca,
        };
    }

    fn master_pki(&mut self) {
        let Some(server) = self.keys.pair("pki.apiServerCert", "MASTER_CERT", "MASTER_KEY") else { return };
        let kubecfg = self.optional_pair("pki.admin", "KUBECFG");
        let to_kubelets = self.optional_pair("pki.apiServerClient", "KUBEAPISERVER").or(kubecfg.clone());
        for (user, client) in MASTER_USERS {
            // Derived, so that the same kube-env always makes the same master.
            let token = Algorithm::Sha256.of(format!("token of {user}\n{}", server.key.expose()).as_bytes()).hex;
            self.add_token(user, Some(token), Some(client));
        }
        if self.keys.has("CA_KEY") {
            self.spec.pki.ca_key = self.keys.key("CA_KEY");
        }
        let admin_pairs = [&kubecfg, &to_kubelets].into_iter().flatten();
        self.grant_access(admin_pairs.map(|pair| pair.cert.common_name.clone()).collect());

        self.spec.pki.etcd_ca = self.optional_certificate("ETCD_CA_CERT");
        self.spec.pki.etcd_peer = self.optional_pair("pki.etcdPeer", "ETCD_PEER");
        self.keys.ignore(&["ETCD_CA_KEY"]);
        if let Some(gce) = &mut self.spec.gce {
            gce.kubecfg = kubecfg;
        }
        let pki = &mut self.spec.pki;
        pki.api_server_client = to_kubelets;
        pki.service_account_key = Some(server.key.clone());
        pki.api_server_cert = Some(server.cert);
        pki.api_server_key = Some(server.key);
    }

    /// Adds the add-on with the users' rights. The salt states had a policy file for them, where we have RBAC.
    fn grant_access(&mut self, mut admins: Vec<String>) {
        const REQUESTS: &str = "system:certificates.k8s.io:certificatesigningrequests";
        admins.push("admin".into());
        if let Some(user) = self.keys.optional("KUBE_USER")
            && !self.version.is_at_least(1, 19)
        {
            admins.push(user);
        }
        let mut shared_by_nodes = vec!["kubelet".to_owned()];
        if let Some(pair) = &self.spec.pki.client {
            shared_by_nodes.push(pair.cert.common_name.clone());
        }
        let mut kubelets = vec![MASTER_KUBELET.to_owned()];
        let nodes_ask_for_certificates = self.spec.pki.ca_key.is_some() && self.keys.has("KUBELET_ARGS");
        if nodes_ask_for_certificates {
            // Every node's metadata has that pair, so it is good for nothing else. This kubelet has its token.
            self.spec.pki.client = None;
        } else {
            kubelets.extend_from_slice(&shared_by_nodes);
        }
        let bindings = [
            binding("cluster-admin", "User", &admins),
            binding("system:node", "User", &kubelets),
            binding("system:node-proxier", "User", &["kube_proxy".into()]),
            binding("system:node-bootstrapper", "User", &shared_by_nodes),
            binding(&format!("{REQUESTS}:nodeclient"), "User", &shared_by_nodes),
            binding(&format!("{REQUESTS}:selfnodeclient"), "Group", &["system:nodes".into()]),
        ];
        let list = json!({"apiVersion": "v1", "kind": "List", "items": bindings});
        self.spec.addons.insert("gce-access".into(), Addon::Manifest(format!("{list:#}\n")));
    }

    fn basic_auth(&mut self) {
        let user = self.keys.optional("KUBE_USER");
        let password = self.keys.optional("KUBE_PASSWORD");
        let (Some(user), Some(password)) = (user, password) else { return };
        if self.version.is_at_least(1, 19) {
            self.warn("KUBE_PASSWORD", "basic auth was removed in Kubernetes 1.19; use KUBE_BEARER_TOKEN");
        } else if let Some(gce) = &mut self.spec.gce {
            gce.basic_auth = Some(BasicAuth { user, password: Secret::new(password) });
        }
    }
}

/// A ClusterRoleBinding of `role` to the users or groups with these names, each once and in order.
fn binding(role: &str, kind: &str, names: &[String]) -> Value {
    let names: BTreeSet<_> = names.iter().collect();
    let subjects: Vec<_> = names.iter().map(|name| json!({"apiGroup": RBAC, "kind": kind, "name": name})).collect();
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": format!("nodeboot:gce:{role}")},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
        "subjects": subjects,
    })
}
