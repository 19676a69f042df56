//! Certificates and keys, which come partly as variables and partly as files.

use super::Import;
use crate::input::reader::Reader;
use crate::secret::Secret;
use crate::spec::paths;
use crate::x509::{Certificate, KeyPair};

const SERVER_CERT: &str = "ETCD_SERVER_CERTIFICATE";
const SERVER_KEY: &str = "ETCD_SERVER_PRIVATE_KEY";
/// The variable that lists every master's peer certificate.
pub const PEER_CERTS: &str = "ETCD_PEER_CERTIFICATES";
/// The variable that lists every master's peer key.
pub const PEER_KEYS: &str = "ETCD_PEER_PRIVATE_KEYS";

impl Import<'_> {
    /// Reads the certificates and keys. A master's etcd must have been read, for its flags say which peer it is.
    pub(super) fn pki(&mut self) {
        self.spec.cluster.ca = self.certificate_file("ca");
        let cert = self.certificate_file("client");
        let key = self.variables.key("KUBELET_PRIVATE_KEY");
        self.spec.pki.client = cert.zip(key).map(|(cert, key)| KeyPair { cert, key });
        self.problems().set_origin("pki.client", "client.crt and KUBELET_PRIVATE_KEY");
        self.problems().set_origin("pki.apiServerCert", "APISERVER_PUBLIC_KEY and APISERVER_PRIVATE_KEY");
        if self.spec.is_master() || self.habits.shares_api_server_cert {
            self.spec.pki.api_server_cert = self.variables.certificate("APISERVER_PUBLIC_KEY");
        } else {
            self.variables.ignore(&["APISERVER_PUBLIC_KEY"]);
        }
        if self.spec.is_master() {
            self.master_pki();
            self.etcd_pki();
        }
    }

    fn certificate_file(&mut self, name: &str) -> Option<Certificate> {
        let path = paths::cert(name);
        let text = self.take_required(&path)?;
        self.variables.parse(&path.display().to_string(), text)
    }

    fn master_pki(&mut self) {
        let Self { variables, spec, .. } = self;
        variables.problems.set_origin("cluster.ca", "CA_CERTIFICATE and CA_PRIVATE_KEY");
        match (variables.certificate("CA_CERTIFICATE"), &spec.cluster.ca) {
            (Some(given), Some(file)) if given.der() != file.der() => {
                let message = "differs from ca.crt in the custom data; the two must come from the same cluster";
                variables.problems.error("CA_CERTIFICATE", message);
            }
            (given, None) => spec.cluster.ca = given,
            _ => {}
        }
        let pki = &mut spec.pki;
        pki.ca_key = variables.key("CA_PRIVATE_KEY");
        pki.api_server_key = variables.key("APISERVER_PRIVATE_KEY");
        pki.front_proxy = variables.flag("ENABLE_AGGREGATED_APIS");
        pki.admin = variables.pair("pki.admin", "KUBECONFIG_CERTIFICATE", "KUBECONFIG_KEY");
        pki.etcd_client = variables.pair("pki.etcdClient", "ETCD_CLIENT_CERTIFICATE", "ETCD_CLIENT_PRIVATE_KEY");
    }

    fn etcd_pki(&mut self) {
        let Self { variables, spec, .. } = self;
        let Some(etcd) = &mut spec.etcd else {
            variables.ignore(&[SERVER_CERT, SERVER_KEY, PEER_CERTS, PEER_KEYS]);
            return;
        };
        spec.pki.etcd_server = variables.pair("pki.etcdServer", SERVER_CERT, SERVER_KEY);
        variables.problems.set_origin("pki.etcdPeer", format!("{PEER_CERTS} and {PEER_KEYS}"));
        let certs = variables.list(PEER_CERTS);
        let keys = variables.list(PEER_KEYS);
        etcd.cluster_size = certs.len();
        let Some(index) = etcd.index() else {
            variables.problems.error("etcd.flags", "the file that --peer-cert-file names must be called etcdpeerN.crt");
            return;
        };
        let cert = own_entry(variables, PEER_CERTS, &certs, index);
        let key = own_entry(variables, PEER_KEYS, &keys, index);
        let cert = cert.and_then(|pem| variables.parse(PEER_CERTS, pem));
        spec.pki.etcd_peer = cert.zip(key).map(|(cert, key)| KeyPair { cert, key: Secret::new(key) });
    }
}

/// The PEM text of this master's entry in the list called `name`.
fn own_entry(variables: &mut Reader<'_>, name: &str, list: &[String], index: usize) -> Option<String> {
    if let Some(base64) = list.get(index) {
        return variables.pem(name, base64);
    }
    // A list that is missing has been reported already.
    if !list.is_empty() {
        variables.problems.error(name, format!("has {} entries, but this is master {index}", list.len()));
    }
    None
}
