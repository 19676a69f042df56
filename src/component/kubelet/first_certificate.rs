//! A joining agent's first client certificate, requested while the rest of the node is set up.
//!
//! The kubelet can request it too, but then it connects before it has one, and looks for one only once a second.

use std::time::Duration;

use async_trait::async_trait;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use serde_json::json;

use super::login::{NODES_GROUP, link_pair, new_pair_path, user_name};
use crate::component::control_plane::client::{Api, SIGNING_REQUESTS, Server};
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::spec::paths::KUBELET_OWN_PAIR;
use crate::sys::root::Attributes;
use crate::x509::{self, KeyPair};

/// How long the kubelet's start may be held up. A cluster that is up answers in a fraction of this.
const TIMEOUT: Duration = Duration::from_secs(2);

/// The step that makes the request. If it gets no certificate, the kubelet asks, and a later step reports any failure.
pub struct FirstCertificate {
    /// The API server, with the bootstrap token.
    pub api: Api,
    pub node: String,
}

impl FirstCertificate {
    async fn request(&self, cx: &Context) -> Result<KeyPair> {
        let server = Server::new(&self.api.url, &self.api.tls)?;
        let (key, request) = x509::client_request(&user_name(&self.node), NODES_GROUP)?;
        let object = json!({
            "apiVersion": "certificates.k8s.io/v1",
            "kind": "CertificateSigningRequest",
            "metadata": {"generateName": "csr-"},
            "spec": {
                "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
                "request": BASE64_STANDARD.encode(request),
                // Before 1.27, a request is approved only with all three.
                "usages": ["digital signature", "key encipherment", "client auth"],
            },
        });
        let made = server.request(Method::POST, SIGNING_REQUESTS, Some(&object)).await?.object()?;
        let path = format!("{SIGNING_REQUESTS}/{}", made["metadata"]["name"].as_str().unwrap_or_default());
        let signed = || async {
            let request = server.object(&path).await?;
            let encoded = request["status"]["certificate"].as_str().unwrap_or_default();
            let certificate = BASE64_STANDARD.decode(encoded).unwrap_or_default();
            KeyPair::usable(&certificate, key.expose().as_bytes())
                .ok_or_else(|| Error::new("the cluster has not signed it yet").transient())
        };
        cx.reporter.retry(Backoff::POLL, signed).await
    }
}

#[async_trait]
impl Resource for FirstCertificate {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(Status::current_if(cx.root.exists(KUBELET_OWN_PAIR), ChangeKind::Generate, "request"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let answer = tokio::time::timeout(TIMEOUT, self.request(cx)).await;
        let pair = match answer.unwrap_or_else(|_| Err(Error::new("timed out"))) {
            Ok(pair) => pair,
            Err(error) => {
                log::debug!("the request for a client certificate is left to the kubelet: {error}");
                return Ok(());
            }
        };
        let store = || {
            let path = new_pair_path();
            cx.root.write(&path, Attributes::mode(0o600), pair.bundle().expose().as_bytes())?;
            link_pair(&cx.root, &path)
        };
        cx.write(store).await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, OnceLock};

    use serde_json::Value;

    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::fetch::http::HttpConfig;
    use crate::golden::support::http::{self, Reply};
    use crate::x509::{check_key, testing};

    fn step(server: &http::Server) -> FirstCertificate {
        let api = Api { url: server.url(""), tls: HttpConfig::default(), yields_to_reboot: false };
        FirstCertificate { api, node: "agent-0".into() }
    }

    /// The certificate for a request, as the API server shows it.
    fn sign(request: &Value, ca: &KeyPair) -> String {
        let pem = BASE64_STANDARD.decode(request["spec"]["request"].as_str().unwrap()).unwrap();
        let request = rcgen::CertificateSigningRequestParams::from_pem(str::from_utf8(&pem).unwrap()).unwrap();
        let issuer = rcgen::Issuer::from_ca_cert_pem(ca.cert.pem(), check_key(&ca.key).unwrap()).unwrap();
        BASE64_STANDARD.encode(request.signed_by(&issuer).unwrap().pem())
    }

    #[tokio::test]
    async fn the_signed_certificate_is_stored_with_its_key_where_the_kubelet_looks() {
        let (server, ca) = (http::Server::start(), testing::authority("ca"));
        let certificate = Arc::new(OnceLock::new());
        let signed = certificate.clone();
        server.respond(SIGNING_REQUESTS, move |request| {
            signed.set(sign(&serde_json::from_str(&request.body).unwrap(), &ca)).unwrap();
            Reply::json(&json!({"metadata": {"name": "csr-1"}}))
        });
        server.respond(&format!("{SIGNING_REQUESTS}/csr-1"), move |_| {
            Reply::json(&json!({"status": {"certificate": certificate.get()}}))
        });
        let machine = Fixture::new();
        machine.converge(&step(&server)).await.unwrap();
        let pair = KeyPair::in_bundle(&machine.read(KUBELET_OWN_PAIR).unwrap()).unwrap();
        assert_eq!(pair.cert.node_name(), Some("agent-0"));
        assert_eq!(machine.pending(&step(&server)).await, None);
    }

    #[tokio::test]
    async fn a_request_that_is_refused_or_not_signed_is_left_to_the_kubelet() {
        for reply in [Reply::status(401), Reply::json(&json!({"metadata": {"name": "csr-1"}}))] {
            let server = http::Server::start();
            server.serve(SIGNING_REQUESTS, reply);
            server.serve(&format!("{SIGNING_REQUESTS}/csr-1"), Reply::json(&json!({"status": {}})));
            let machine = Fixture::new();
            machine.converge(&step(&server)).await.unwrap();
            assert!(!machine.cx.root.exists(KUBELET_OWN_PAIR));
        }
    }
}
