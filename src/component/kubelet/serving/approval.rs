//! A master's verdict on a kubelet's request for a serving certificate.
//!
//! The cluster's CA signs it, and every client trusts that CA for the API server too. A kubelet writes its own Node, so
//! what that says is not enough: no node gets a name or an address by which the API server is known.

use std::net::IpAddr;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use reqwest::Method;
use serde_json::{Value, json};

use crate::component::control_plane::client::{SIGNING_REQUESTS, Server};
use crate::component::kubelet::login::{NODES_GROUP, user_name};
use crate::error::Result;
use crate::spec::node::Node;
use crate::spec::{Cidrs, Master};
use crate::x509::{Certificate, SigningRequest};

/// The API's list of the requests for such a certificate.
pub const SERVING_REQUESTS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests?fieldSelector=spec.signerName%3Dkubernetes.io/kubelet-serving";
const USAGES: [&str; 3] = ["digital signature", "key encipherment", "server auth"];

/// What a master knows that it needs in order to judge.
pub struct Approver {
    masters: Vec<Master>,
    /// This master's, which has the names that all masters share.
    api_server: Option<Certificate>,
    services: Cidrs,
    dns_domain: String,
}

impl Approver {
    /// The approver on `node`, if that is a master of a cluster that signs these certificates.
    pub fn of(node: &Node) -> Option<Self> {
        let master = node.master().filter(|_| node.spec.has_signed_kubelets())?;
        let mut masters = node.spec.cluster.masters.clone();
        masters.push(Master { name: node.name.clone(), ip: master.address });
        let network = &node.spec.network;
        let api_server = node.spec.pki.api_server_cert.clone();
        Some(Self { masters, api_server, services: network.services(), dns_domain: network.domain().into() })
    }

    /// Approves or denies a request, unless somebody has already. It returns what it did, in words.
    pub async fn decide(&self, server: &Server, mut request: Value) -> Result<Option<String>> {
        if !request["status"]["conditions"][0].is_null() {
            return Ok(None);
        }
        let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
        let (name, user) = (text(&request["metadata"]["name"]), text(&request["spec"]["username"]));
        // Another approver may have a use for the requests of others.
        let Some(node) = user.strip_prefix("system:node:") else { return Ok(None) };
        let (kind, message) = match self.judge(&request["spec"], node, server.node_object(node).await?.as_ref()) {
            Ok(()) => ("Approved", format!("its names and addresses are those of the node {node}")),
            Err(reason) => ("Denied", reason),
        };
        request["status"]["conditions"] =
            json!([{"type": kind, "status": "True", "reason": "Nodeboot", "message": message}]);
        let reply = server.request(Method::PUT, &format!("{SIGNING_REQUESTS}/{name}/approval"), Some(&request)).await?;
        // Another master has been quicker, or the request is gone.
        if [409, 404].contains(&reply.status.as_u16()) {
            return Ok(None);
        }
        // An older API server refuses even the admin an approval until it has made its default roles.
        let is_refusal = reply.is_refusal();
        reply.object().map_err(|error| if is_refusal { error.transient() } else { error })?;
        Ok(Some(format!("{} {name} of {node}: {message}", kind.to_lowercase())))
    }

    /// The reason to deny what the node called `name` asks for, if there is one.
    fn judge(&self, spec: &Value, name: &str, node: Option<&Value>) -> std::result::Result<(), String> {
        let texts = |list: &Value| {
            Vec::from_iter(list.as_array().into_iter().flatten().filter_map(|item| Some(item.as_str()?.to_owned())))
        };
        if !texts(&spec["groups"]).iter().any(|group| group == NODES_GROUP) {
            return Err("it does not come from a node".into());
        }
        if let Some(usage) = texts(&spec["usages"]).iter().find(|usage| !USAGES.contains(&usage.as_str())) {
            return Err(format!("it asks for the usage {usage:?}"));
        }
        let pem = spec["request"].as_str().and_then(|text| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok());
        let request = pem.and_then(|pem| SigningRequest::parse(&pem)).ok_or("the CSR cannot be parsed")?;
        let node = node.ok_or(format!("there is no node {name}"))?;
        self.judge_names(&request, name, node)
    }

    fn judge_names(&self, request: &SigningRequest, name: &str, node: &Value) -> std::result::Result<(), String> {
        if request.common_names != [user_name(name)] || request.organizations != [NODES_GROUP] {
            return Err(format!("it comes from the node {name}, but is for {}", request.common_names.join(", ")));
        }
        if request.has_other_names || (request.dns_names.is_empty() && request.addresses.is_empty()) {
            return Err("it must have DNS or IP SANs, and no SANs of other kinds".into());
        }
        let entries = node["status"]["addresses"].as_array().into_iter().flatten();
        let listed: Vec<_> = entries.filter_map(|entry| entry["address"].as_str()).collect();
        let as_master = self.masters.iter().filter(|master| master.name.eq_ignore_ascii_case(name));
        let own_addresses: Vec<_> = as_master.map(|master| master.ip).collect();
        for dns_name in &request.dns_names {
            let is_own = dns_name == name
                || dns_name.starts_with(&format!("{name}."))
                || name.starts_with(&format!("{dns_name}."));
            if !is_own || !listed.iter().any(|entry| entry.eq_ignore_ascii_case(dns_name)) {
                return Err(format!("{dns_name} is not a name of the node {name}"));
            }
            let is_masters_own = !own_addresses.is_empty() && dns_name == name;
            if !is_masters_own && self.is_reserved_name(dns_name) {
                return Err(format!("{dns_name} is a name of the API server or of a Service"));
            }
        }
        for address in &request.addresses {
            if !listed.iter().any(|entry| entry.parse() == Ok(*address)) {
                return Err(format!("{address} is not an address of the node {name}"));
            }
            if !own_addresses.contains(address) && self.is_reserved_address(*address) {
                return Err(format!("{address} is an address of the API server or of a Service"));
            }
        }
        Ok(())
    }

    fn is_api_servers(&self, name: &str) -> bool {
        self.api_server.as_ref().is_some_and(|certificate| certificate.covers(name))
    }

    fn is_reserved_name(&self, name: &str) -> bool {
        let is_services = name.ends_with(".svc") || name.ends_with(&format!(".svc.{}", self.dns_domain));
        is_services
            || name.contains('*')
            || self.is_api_servers(name)
            || self.masters.iter().any(|master| master.name.eq_ignore_ascii_case(name))
    }

    fn is_reserved_address(&self, address: IpAddr) -> bool {
        address.is_loopback()
            || self.is_api_servers(&address.to_string())
            || self.masters.iter().any(|master| master.ip == address)
            || self.services.0.iter().any(|range| range.contains(&address))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::defaults::complete;
    use crate::spec::testing::{THREE_MASTERS, facts, master};

    /// The verdict on a request of the node `from`, whose Node lists `listed`, for the node `subject` with `names`.
    fn verdict(from: &str, listed: &[&str], subject: &str, names: &[&str]) -> std::result::Result<(), String> {
        let spec = complete(&master(&[THREE_MASTERS, "cluster.kubeletCertificates=signed"]), &facts());
        let approver = Approver::of(&Node::resolve(spec, &facts()).unwrap()).unwrap();
        let mut params = rcgen::CertificateParams::new(Vec::from_iter(names.iter().map(ToString::to_string))).unwrap();
        params.distinguished_name.push(rcgen::DnType::CommonName, format!("system:node:{subject}"));
        params.distinguished_name.push(rcgen::DnType::OrganizationName, "system:nodes");
        let pem = params.serialize_request(&rcgen::KeyPair::generate().unwrap()).unwrap().pem().unwrap();
        let request =
            json!({"groups": ["system:nodes"], "usages": ["server auth"], "request": BASE64_STANDARD.encode(pem)});
        let addresses: Vec<_> = listed.iter().map(|address| json!({"address": address})).collect();
        approver.judge(&request, from, Some(&json!({"status": {"addresses": addresses}})))
    }

    fn of_what_it_lists(node: &str, names: &[&str]) -> std::result::Result<(), String> {
        verdict(node, names, node, names)
    }

    #[test]
    fn a_node_gets_its_own_names_and_a_master_its_own_address() {
        assert_eq!(of_what_it_lists("a", &["a", "a.corp.test", "192.0.2.20"]), Ok(()));
        assert_eq!(of_what_it_lists("first", &["first", "192.0.2.5"]), Ok(()));
        assert_eq!(of_what_it_lists("second", &["second", "192.0.2.6"]), Ok(()));
    }

    #[test]
    fn another_nodes_name_or_address_is_denied() {
        let own = ["a", "192.0.2.20"];
        assert_eq!(verdict("a", &own, "b", &own).unwrap_err(), "it comes from the node a, but is for system:node:b");
        assert_eq!(verdict("a", &own, "a", &["192.0.2.21"]).unwrap_err(), "192.0.2.21 is not an address of the node a");
        assert_eq!(of_what_it_lists("a", &["b"]).unwrap_err(), "b is not a name of the node a");
        assert!(of_what_it_lists("a", &[]).is_err());
    }

    #[test]
    fn no_node_can_pass_for_the_api_server_or_a_service_by_what_it_writes_in_its_node() {
        for (node, name) in [
            ("api", "api.test"),
            ("hook", "hook.default.svc"),
            ("second.corp", "second"),
            ("a", "192.0.2.6"),
            ("first", "192.0.2.6"),
            ("a", "10.0.0.1"),
            ("a", "10.0.9.9"),
            ("first", "127.0.0.1"),
        ] {
            assert!(of_what_it_lists(node, &[name]).unwrap_err().contains("of the API server"), "{name}");
        }
    }
}
