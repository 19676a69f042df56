//! Certificates: their keys, chains, dates and names.

use std::time::SystemTime;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use humantime::format_rfc3339_seconds as date;

use super::names::certificate_name;
use super::ranges::Ranges;
use crate::facts::Facts;
use crate::secret::{Secret, Url};
use crate::spec::{Etcd, ProblemKind, Problems, Spec};
use crate::x509;
use crate::x509::Certificate;

/// A CA that must have signed a certificate.
#[derive(Clone, Copy)]
struct Issuer<'a> {
    cert: &'a Certificate,
    /// What messages call it.
    name: &'static str,
}

/// Checks every certificate and key of the spec.
pub fn check(spec: &Spec, facts: &Facts, problems: &mut Problems) {
    check_cluster_certificates(spec, problems);
    check_etcd_certificates(spec, problems);
    if !facts.has_stand_in_certificates {
        if spec.is_master() {
            check_api_server_names(spec, problems);
        }
        if let Some(etcd) = &spec.etcd {
            check_etcd_names(spec, etcd, problems);
        }
    }
    check_node_name(spec, facts, problems);
    check_keys(spec, problems);

    let lets_nodes_join = spec.is_built_in() && spec.cluster.bootstrap_token.is_some();
    if lets_nodes_join && spec.etcd.is_some() && spec.pki.etcd_ca.is_none() {
        problems.warn("pki.etcdCa", "is not set, so any node that joins can read and write etcd; give etcd its own CA");
    }
}

fn cluster_issuer(spec: &Spec) -> Option<Issuer<'_>> {
    spec.cluster.ca.as_ref().map(|cert| Issuer { cert, name: "the cluster's CA" })
}

fn check_cluster_certificates(spec: &Spec, problems: &mut Problems) {
    let pki = &spec.pki;
    let issuer = cluster_issuer(spec);
    if let Some(ca) = &spec.cluster.ca {
        check_certificate("cluster.ca", ca, pki.ca_key.as_ref(), None, problems);
    }
    if let Some(pair) = &pki.client {
        check_certificate("pki.client", &pair.cert, Some(&pair.key), issuer, problems);
    }
    if let Some(cert) = &pki.api_server_cert {
        check_certificate("pki.apiServerCert", cert, pki.api_server_key.as_ref(), issuer, problems);
    }
    for (field, pair) in [
        ("pki.apiServerClient", &pki.api_server_client),
        ("pki.controllerManager", &pki.controller_manager),
        ("pki.scheduler", &pki.scheduler),
        ("pki.admin", &pki.admin),
    ] {
        if let Some(pair) = pair {
            check_certificate(field, &pair.cert, Some(&pair.key), issuer, problems);
        }
    }
}

fn check_etcd_certificates(spec: &Spec, problems: &mut Problems) {
    let pki = &spec.pki;
    let mut issuer = cluster_issuer(spec);
    if let Some(cert) = &pki.etcd_ca {
        check_certificate("pki.etcdCa", cert, pki.etcd_ca_key.as_ref(), None, problems);
        issuer = Some(Issuer { cert, name: "pki.etcdCa" });
    } else if pki.etcd_ca_key.is_some() {
        problems.error("pki.etcdCaKey", "is given without pki.etcdCa");
    }
    // An etcd that runs elsewhere may trust any CA.
    let client_issuer = if spec.cluster.external_etcd.is_some() { None } else { issuer };
    for (field, pair, issuer) in [
        ("pki.etcdServer", &pki.etcd_server, issuer),
        ("pki.etcdClient", &pki.etcd_client, client_issuer),
        ("pki.etcdPeer", &pki.etcd_peer, issuer),
    ] {
        if let Some(pair) = pair {
            check_certificate(field, &pair.cert, Some(&pair.key), issuer, problems);
        }
    }
}

fn check_certificate(
    field: &str,
    cert: &Certificate,
    key: Option<&Secret>,
    issuer: Option<Issuer<'_>>,
    problems: &mut Problems,
) {
    if let Some(key) = key {
        problems.take(field, cert.check_key(key));
    }
    if let Some(Issuer { cert: ca, name }) = issuer
        && !cert.is_issued_by(ca)
    {
        problems
            .error(field, format!("the certificate was not issued by {name}; both must come from the same cluster"));
    }
    check_dates(field, cert, problems);
}

fn check_dates(field: &str, cert: &Certificate, problems: &mut Problems) {
    let now = SystemTime::now();
    let start = date(cert.not_before);
    let end = date(cert.not_after);
    let clock = format!("this machine's time is {}", date(now));
    if cert.has_expired() {
        let message = format!("the certificate expired at {end}, and {clock}; renew it, or correct the clock");
        problems.error_of_kind(ProblemKind::ExpiredCertificate, field, message);
    } else if cert.not_before > now {
        problems.warn(
            field,
            format!("the certificate is not valid until {start} (NotBefore), and {clock}; check the clock"),
        );
    } else if cert.expires_soon() {
        problems.warn(field, format!("the certificate expires at {end}; renew it"));
    }
}

/// The host of a URL. Another check reports one that cannot be parsed.
fn host(url: &str) -> Option<String> {
    Some(url.parse::<Url>().ok()?.hostname().to_owned())
}

/// A name that the certificate lacks is an error if `is_needed`, and otherwise a warning.
fn require_name(field: &str, cert: &Certificate, name: Option<String>, is_needed: bool, problems: &mut Problems) {
    if let Some(name) = name
        && !cert.covers(&name)
    {
        let message = format!(
            "the certificate is not valid for {name}, which clients connect to; issue one with that name in its \
             SANs, as `nodeboot config update` does"
        );
        problems.report(is_needed, field, message);
    }
}

fn check_api_server_names(spec: &Spec, problems: &mut Problems) {
    let Some(cert) = &spec.pki.api_server_cert else { return };
    let mut require = |name, is_needed| require_name("pki.apiServerCert", cert, name, is_needed, problems);
    require(spec.cluster.server.as_deref().and_then(host), true);
    let member_address = spec.etcd.as_ref().and_then(Etcd::address);
    require(member_address.map(|ip| ip.to_string()), spec.uses_own_server());
    if spec.uses_own_server() {
        require(spec.node.ip.map(|ip| ip.to_string()), true);
    }
    let service_address = Ranges::of(spec).services.and_then(|range| range.nth(1));
    require(service_address.map(|ip| ip.to_string()), spec.is_built_in());
    require(spec.cluster.admin_server.as_deref().and_then(host), false);
    for name in &spec.cluster.api_server_names {
        require(Some(certificate_name(name)), true);
    }
}

fn check_etcd_names(spec: &Spec, etcd: &Etcd, problems: &mut Problems) {
    if let Some(server) = &spec.pki.etcd_server {
        require_name("pki.etcdServer", &server.cert, etcd.client_url().and_then(host), true, problems);
    }
    if let Some(peer) = &spec.pki.etcd_peer {
        let address = etcd.address().map(|ip| ip.to_string());
        require_name("pki.etcdPeer", &peer.cert, address, etcd.cluster_size > 1, problems);
    }
}

fn check_node_name(spec: &Spec, facts: &Facts, problems: &mut Problems) {
    let name = spec.node_name(&facts.network.hostname);
    if let Some(other) = spec.pki.client.as_ref().and_then(|pair| pair.cert.node_name())
        && other != name
    {
        problems.error(
            "pki.client",
            format!("is for node {other}, but this node is {name}; use the config that was made for this node"),
        );
    }
}

fn check_keys(spec: &Spec, problems: &mut Problems) {
    if let Some(key) = &spec.pki.service_account_key {
        problems.take("pki.serviceAccountKey", x509::check_key(key));
    }
    let Some(key) = &spec.pki.encryption_key else { return };
    // aks-engine's config uses AES, which takes shorter keys too.
    let lengths: &[usize] = if spec.is_built_in() { &[32] } else { &[16, 24, 32] };
    if !BASE64_STANDARD.decode(key.expose()).is_ok_and(|bytes| lengths.contains(&bytes.len())) {
        problems.error(
            "pki.encryptionKey",
            "must be 32 bytes in base64; generate one with `head -c 32 /dev/urandom | base64`",
        );
    }
}
