//! The kube-env of a salt-era cluster, with fresh keys.

use std::collections::BTreeMap;

use super::cluster::fixture;
use super::input::base64;
use super::pki::Pki;

#[derive(Clone)]
pub struct KubeEnv(BTreeMap<String, String>);

impl KubeEnv {
    pub fn pki() -> Pki {
        Pki::generate(&["lab-master-0".into()])
    }

    pub fn node(pki: &Pki) -> Self {
        let kubelet = pki.client("kubelet");
        Self(BTreeMap::new())
            .with("KUBERNETES_MASTER", "false")
            .with("CA_CERT", &base64(&pki["ca"].certificate))
            .with("KUBELET_CERT", &base64(kubelet.certificate))
            .with("KUBELET_KEY", &base64(kubelet.key))
    }

    pub fn master(pki: &Pki) -> Self {
        let kubecfg = pki.client("kubecfg");
        Self::node(pki)
            .with("KUBERNETES_MASTER", "true")
            .with("KUBE_USER", "admin")
            .with("KUBE_PASSWORD", "pass,word")
            .with("KUBE_BEARER_TOKEN", "token-of-the-admin")
            .with("MASTER_CERT", &base64(&pki["apiserver"].certificate))
            .with("MASTER_KEY", &base64(&pki["apiserver"].key))
            .with("KUBECFG_CERT", &base64(kubecfg.certificate))
            .with("KUBECFG_KEY", &base64(kubecfg.key))
            .with("ETCD_VERSION", "2.2.1")
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }

    pub fn text(&self) -> String {
        let common = fixture("gce/kube-env.yaml");
        let common = common.split_inclusive('\n').filter(|line| !self.0.contains_key(line.split(':').next().unwrap()));
        let own = self.0.iter().map(|(key, value)| format!("{key}: '{}'\n", value.replace('\'', "''")));
        common.map(String::from).chain(own).collect()
    }
}
