//! The operator's own names for the API server, which only the cluster's copy of kubeadm's config has.
//!
//! A certificate that is issued while the API server is down lacks them, and gets them here once it is up.

use std::net::IpAddr;
use std::path::PathBuf;

use async_trait::async_trait;
use serde_json::Value;

use super::catalogue::{self, Place, host_of};
use super::issue::{PUBLIC, authority, replace};
use crate::compat::kubeadm::node::{self, pair};
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, Treatment, ask};
use crate::component::control_plane::access;
use crate::engine::context::Context;
use crate::error::Result;
use crate::spec::yaml;
use crate::x509::KeyPair;

const CONFIG: &str = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config";

/// Check `kubeadm.api-server-names`: On a kubeadm node: a name in `certSANs` or `controlPlaneEndpoint` that the API
/// server's certificate lacks. This is a warning.
pub struct ApiServerNames;

#[async_trait]
impl Check for ApiServerNames {
    fn id(&self) -> &'static str {
        "kubeadm.api-server-names"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = node::of(cx)?;
        let place = catalogue::api_server_place(&cx.root).filter(|_| node.is_master());
        let Some(Place::Files { cert, key }) = place else { return Err(NotRun::DoesNotApply) };
        let old =
            pair(&cx.root, &cert, &key).ok_or_else(|| NotRun::Unable("the API server has no certificate".into()))?;
        let map = ask(access::api(node).connect(&cx.root)?.find(CONFIG)).await?.ok_or(NotRun::DoesNotApply)?;
        let config = yaml::parse(map["data"]["ClusterConfiguration"].as_str().unwrap_or_default()).unwrap_or_default();
        let mut lacking = names_in(&config);
        lacking.retain(|name| !old.cert.covers(name));
        if lacking.is_empty() {
            return Ok(Vec::new());
        }
        let problem = format!(
            "is not valid for {}, which kubeadm's config lists in certSANs or controlPlaneEndpoint",
            lacking.join(", ")
        );
        let warning = Finding::warning(Layer::Credentials, cert.display(), problem);
        Ok(vec![match node.spec.pki.ca_key.clone() {
            Some(key) => {
                let signer = KeyPair { cert: node.ca.clone(), key };
                warning.cure(Cure::treat(AddNames { path: cert, old, lacking, signer }))
            }
            None => warning.fix("have its CA reissue it with those names added as SANs"),
        }])
    }
}

/// The names in a ClusterConfiguration, spelt as a certificate has them.
fn names_in(config: &Value) -> Vec<String> {
    let listed = config["apiServer"]["certSANs"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let mut names: Vec<_> =
        listed.map(|name| name.parse().map_or(name.to_lowercase(), |ip: IpAddr| ip.to_string())).collect();
    names.extend(config["controlPlaneEndpoint"].as_str().and_then(|endpoint| host_of(&format!("https://{endpoint}"))));
    // kubeadm passes over what is no name.
    names.retain(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-*:".contains(c)));
    names.retain(|name| !name.contains(':') || name.parse::<IpAddr>().is_ok());
    names.sort();
    names.dedup();
    names
}

#[derive(Debug)]
struct AddNames {
    path: PathBuf,
    old: KeyPair,
    lacking: Vec<String>,
    signer: KeyPair,
}

#[async_trait]
impl Treatment for AddNames {
    fn summary(&self) -> String {
        format!("reissue it with {} added to its SANs", self.lacking.join(", "))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let new = authority(&self.signer)?.with_names(&self.old, [self.old.cert.names(), &self.lacking].concat())?;
        replace(cx, &self.path, PUBLIC, new.pem()).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_names_are_those_that_kubeadm_would_put_in_a_certificate() {
        let listed = ["API.test", "fd00:0::1", "*.api.test", "not a name", "api.test:6443", ""];
        let config = json!({"apiServer": {"certSANs": listed}, "controlPlaneEndpoint": "[fd00::2]:6443"});
        assert_eq!(names_in(&config), ["*.api.test", "api.test", "fd00::1", "fd00::2"]);
    }
}
