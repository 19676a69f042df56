//! A new cluster's keys, and the certificates that are issued from them.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::directory::{Directory, Slot};
use crate::component::discovery::token::Token;
use crate::component::kubelet::login::{NODES_GROUP, user_name};
use crate::error::Result;
use crate::secret::Url;
use crate::spec::{Cluster, Master, Spec, kubeconfig, validate};
use crate::x509::{self, Authority, KeyPair};

/// A cluster's two CAs.
pub struct Authorities {
    pub ca: Authority,
    pub etcd_ca: Authority,
}

impl Authorities {
    /// The same, issuing certificates that last this long and not the usual 30 years.
    pub fn issuing_for(mut self, lifetime: Option<Duration>) -> Self {
        for authority in [&mut self.ca, &mut self.etcd_ca] {
            authority.lifetime = lifetime.unwrap_or(authority.lifetime);
        }
        self
    }

    /// The CA of a master's certificate.
    pub fn of(&self, own: OwnPair) -> &Authority {
        if own.is_etcds() { &self.etcd_ca } else { &self.ca }
    }

    /// Issues one of a master's own pairs.
    pub fn issue(&self, own: OwnPair, master: &Master, spec: &Spec) -> Result<KeyPair> {
        let (ca, name) = (self.of(own), master.name.to_lowercase());
        let names = Vec::from_iter(own.names(master, spec));
        match own {
            OwnPair::ApiServer => ca.server("kube-apiserver", names),
            OwnPair::ApiServerClient => ca.client("kube-apiserver", Some("system:masters")),
            OwnPair::Kubelet => ca.client(&user_name(&name), Some(NODES_GROUP)),
            OwnPair::ControllerManager => ca.client("system:kube-controller-manager", None),
            OwnPair::Scheduler => ca.client("system:kube-scheduler", None),
            OwnPair::EtcdServer | OwnPair::EtcdPeer => ca.server(&name, names),
            OwnPair::EtcdClient => ca.client("kube-apiserver", None),
        }
    }
}

/// A certificate and key that each master has for itself.
#[derive(Clone, Copy, PartialEq)]
pub enum OwnPair {
    ApiServer,
    ApiServerClient,
    Kubelet,
    ControllerManager,
    Scheduler,
    EtcdServer,
    EtcdPeer,
    EtcdClient,
}

impl OwnPair {
    pub const ALL: [Self; 8] = {
        use OwnPair::*;
        [ApiServer, ApiServerClient, Kubelet, ControllerManager, Scheduler, EtcdServer, EtcdPeer, EtcdClient]
    };

    /// Its field of `pki`, and the stem of its files.
    fn place(self) -> (&'static str, &'static str) {
        match self {
            Self::ApiServer => ("apiServer", "apiserver"),
            Self::ApiServerClient => ("apiServerClient", "apiserver-client"),
            Self::Kubelet => ("client", "client"),
            Self::ControllerManager => ("controllerManager", "controller-manager"),
            Self::Scheduler => ("scheduler", "scheduler"),
            Self::EtcdServer => ("etcdServer", "etcdserver"),
            Self::EtcdPeer => ("etcdPeer", "etcdpeer"),
            Self::EtcdClient => ("etcdClient", "etcdclient"),
        }
    }

    /// Where its certificate and its key are.
    pub fn slots(self) -> [Slot; 2] {
        let (field, stem) = self.place();
        let [cert, key] = if self == Self::ApiServer { ["Cert", "Key"] } else { ["/cert", "/key"] };
        [(cert, "crt"), (key, "key")]
            .map(|(part, extension)| Slot::new(&format!("/pki/{field}{part}"), &format!("{stem}.{extension}")))
    }

    /// Whether etcd's CA signs it.
    pub fn is_etcds(self) -> bool {
        matches!(self, Self::EtcdServer | Self::EtcdPeer | Self::EtcdClient)
    }

    /// The names and addresses that its certificate must have. A client's has none.
    pub fn names(self, master: &Master, spec: &Spec) -> BTreeSet<String> {
        let own = [master.name.to_lowercase(), master.ip.to_string(), "localhost".into(), "127.0.0.1".into()];
        match self {
            Self::ApiServer => api_server_names(&own, spec),
            Self::EtcdServer | Self::EtcdPeer => own.into(),
            _ => BTreeSet::new(),
        }
    }
}

/// The secrets that a whole cluster shares.
pub struct ClusterKeys {
    authorities: Authorities,
    admin: KeyPair,
    service_account_key: String,
    encryption_key: String,
    bootstrap_token: Token,
}

impl ClusterKeys {
    /// Makes new keys for the cluster called `name`, under `ca` or a new one.
    pub fn generate(name: &str, ca: Option<Authority>, lifetime: Option<Duration>) -> Result<Self> {
        let ca = ca.map_or_else(|| Authority::new(&format!("{name} CA")), Ok)?;
        let authorities =
            Authorities { ca, etcd_ca: Authority::new(&format!("{name} etcd CA"))? }.issuing_for(lifetime);
        Ok(Self {
            admin: authorities.ca.client("admin", Some("system:masters"))?,
            service_account_key: x509::signing_key()?.expose().into(),
            encryption_key: BASE64_STANDARD.encode(x509::random_bytes::<32>()?),
            bootstrap_token: Token::generate()?,
            authorities,
        })
    }

    /// A directory with both CAs and their keys.
    pub fn authorities(&self) -> Directory {
        let mut directory = Directory::default();
        directory.pair("ca", &self.authorities.ca.pair);
        directory.pair("etcd-ca", &self.authorities.etcd_ca.pair);
        directory
    }

    /// The administrator's kubeconfig for `server`.
    pub fn admin_kubeconfig(&self, cluster: &Cluster, server: &str) -> Value {
        kubeconfig::document(cluster, server, &self.authorities.ca.pair.cert, kubeconfig::by_pair(&self.admin))
    }

    /// Adds what any node needs in order to join, and returns the fields of `cluster` that name it.
    pub fn add_for_joining(&self, directory: &mut Directory) -> Value {
        let ca = directory.file("ca.crt", self.authorities.ca.pair.cert.pem());
        let token = directory.file("bootstrap-token", &format!("{}\n", self.bootstrap_token.whole().expose()));
        json!({"ca": ca, "bootstrapToken": token})
    }

    /// Issues a master's certificates into its directory, and returns the `pki` section that names them.
    pub fn issue_for(&self, master: &Master, shared: &Spec, directory: &mut Directory) -> Result<Value> {
        let Authorities { ca, etcd_ca } = &self.authorities;
        let mut config = json!({"pki": {
            "caKey": directory.file("ca.key", ca.pair.key.expose()),
            "admin": directory.pair("admin", &self.admin),
            "serviceAccountKey": directory.file("service-account.key", &self.service_account_key),
            "encryptionKey": directory.file("encryption.key", &format!("{}\n", self.encryption_key)),
            "etcdCa": directory.file("etcd-ca.crt", etcd_ca.pair.cert.pem()),
        }});
        if shared.cluster.external_etcd.is_none() {
            config["pki"]["etcdCaKey"] = directory.file("etcd-ca.key", etcd_ca.pair.key.expose());
        }
        for own in OwnPair::ALL {
            let pair = self.authorities.issue(own, master, shared)?;
            for (slot, text) in own.slots().iter().zip([pair.cert.pem(), pair.key.expose()]) {
                slot.set(&mut config, directory.file(&slot.file, text));
            }
        }
        Ok(config["pki"].take())
    }
}

/// Every name and address by which a master's API server is reached.
fn api_server_names(own_names: &[String], shared: &Spec) -> BTreeSet<String> {
    let mut names: BTreeSet<String> = own_names.iter().cloned().collect();
    for server in [&shared.cluster.server, &shared.cluster.admin_server].into_iter().flatten() {
        // One that is not a URL is reported when the configs are checked.
        if let Ok(url) = server.parse::<Url>() {
            names.insert(url.hostname().to_owned());
        }
    }
    for suffix in ["", ".default", ".default.svc", &format!(".default.svc.{}", shared.network.domain())] {
        names.insert(format!("kubernetes{suffix}"));
    }
    if let Some(service_address) = shared.network.services().nth(1) {
        names.insert(service_address.to_string());
    }
    names.extend(shared.cluster.api_server_names.iter().map(|name| validate::certificate_name(name)));
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_server_is_named_by_its_load_balancer_and_its_service() {
        let shared: Spec = serde_json::from_value(json!({
            "cluster": {"server": "https://10.0.0.4:443", "adminServer": "https://api.example.test", "apiServerNames": ["K8s.test"]},
            "network": {"serviceCidr": "172.20.0.0/16", "dnsDomain": "corp"},
        }))
        .unwrap();
        let expected = "10.0.0.4 172.20.0.1 api.example.test k8s.test kubernetes kubernetes.default kubernetes.default.svc \
            kubernetes.default.svc.corp m0";
        assert_eq!(Vec::from_iter(api_server_names(&["m0".into(), "10.0.0.4".into()], &shared)).join(" "), expected);
    }
}
