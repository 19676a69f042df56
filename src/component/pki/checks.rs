//! `doctor`'s checks of certificates and other credentials.

use std::path::PathBuf;
use std::time::SystemTime;

use async_trait::async_trait;
use humantime::format_rfc3339_seconds;

use super::inventory::InstalledCertificate;
use super::{front_proxy, inventory};
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Needs, NotRun, Outcome};
use crate::component::etcd;
use crate::component::kubelet::login::makes_own_login;
use crate::component::kubelet::unit::KUBELET;
use crate::spec::Capability;
use crate::spec::node::Node;
use crate::spec::paths;
use crate::sys::blocking;

const RENEW: &str = "nodeboot certs renew";

/// Check `pki.certificate-dates`: Certificates that have expired, expire soon, or are not valid yet (NotBefore is in
/// the future).
pub struct CertificateDates;

/// Whether a certificate is none of the node's business. Without a config, every one is.
fn is_foreign(cx: &CheckContext, installed: &InstalledCertificate) -> bool {
    let Some(node) = &cx.node else { return false };
    !installed.is_managed(&node.spec, &cx.planned_paths) || installed.is_personal(&node.spec)
}

fn judge_dates(cx: &CheckContext, installed: &InstalledCertificate) -> Option<Finding> {
    let InstalledCertificate { path, certificate, .. } = installed;
    let now = SystemTime::now();
    if certificate.not_before > now {
        let start = format_rfc3339_seconds(certificate.not_before);
        let problem = format!(
            "reads {}, but the certificate {} is not valid before {start} (NotBefore)",
            format_rfc3339_seconds(now),
            path.display()
        );
        return Some(
            Finding::fault(Layer::Machine, "clock", problem)
                .fix("correct the clock, for example with chronyc makestep"),
        );
    }
    let end = format_rfc3339_seconds(certificate.not_after);
    // The check of the kubelet's login knows whether it can get another.
    let has_such_check = |node: &Node| makes_own_login(&node.spec) || !node.has(Capability::OwnConfig);
    if installed.is_kubelets_own() && cx.node.as_ref().is_some_and(has_such_check) {
        return None;
    }
    if certificate.has_expired() {
        let problem = format!("{} expired at {end}", certificate.common_name);
        return Some(if installed.is_kubelets_own() {
            // The kubelet asks for its next one itself, at a start even with the bootstrap token.
            Finding::fault_at(Layer::Credentials, path, problem).cure(Cure::Restart(KUBELET))
        } else if is_foreign(cx, installed) {
            Finding::warning(Layer::Credentials, path.display(), problem)
                .fix("remove it, unless your own software still uses it")
        } else {
            Finding::fault_at(Layer::Credentials, path, problem).fix(RENEW).tries(Cure::RenewCertificates)
        });
    }
    if certificate.expires_soon() && !installed.is_kubelets_own() && !is_foreign(cx, installed) {
        let problem = format!("{} expires at {end}", certificate.common_name);
        return Some(Finding::warning(Layer::Credentials, path.display(), problem).fix(RENEW));
    }
    None
}

#[async_trait]
impl Check for CertificateDates {
    fn id(&self) -> &'static str {
        "pki.certificate-dates"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let mut findings = Vec::new();
        // What the last finding was about: a file, or with `None` the clock. A run of findings on one thing is one.
        let mut last_topic: Option<Option<PathBuf>> = None;
        for installed in blocking(|| inventory::all(&cx.root)) {
            let Some(finding) = judge_dates(cx, &installed) else { continue };
            let topic = Some((finding.layer == Layer::Credentials).then_some(installed.path));
            if topic != last_topic {
                findings.push(finding);
            }
            last_topic = topic;
        }
        Ok(findings)
    }
}

/// Check `pki.authorities`: A CA certificate that is not the issuer of the node's certificates.
pub struct Authorities;

#[async_trait]
impl Check for Authorities {
    fn id(&self) -> &'static str {
        "pki.authorities"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        const PROBLEM: &str =
            "is missing, or contains another CA instead of the one that signed this node's certificates";
        const FIX: &str = "restore this cluster's CA, or install a full set of certificates signed by the new CA, \
            or run nodeboot apply --replace-pki";
        cx.node()?;
        Ok(cx.other_cas.iter().map(|path| Finding::fault_at(Layer::Credentials, path, PROBLEM).fix(FIX)).collect())
    }
}

/// Check `pki.front-proxy`: A master that has not yet picked up the front-proxy certificates that another master
/// generated. This is a warning.
pub struct FrontProxySet;

#[async_trait]
impl Check for FrontProxySet {
    fn id(&self) -> &'static str {
        "pki.front-proxy"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let master = node.master().filter(|_| node.spec.pki.front_proxy).ok_or(NotRun::DoesNotApply)?;
        if !front_proxy::is_outdated(&cx.root, &etcd::access::endpoint(node, master)).await? {
            return Ok(Vec::new());
        }
        let follows = if node.spec.renews_certificates() { "; this master will update them automatically" } else { "" };
        let problem = format!("are not the ones that the masters now share through etcd{follows}");
        Ok(vec![Finding::warning(Layer::Credentials, "front-proxy certificates", problem).cure(Cure::FollowConfig)])
    }
}

/// Check `pki.empty-files`: Empty credential files, on a node with no saved config.
///
/// With one, they show as drift.
pub struct EmptyFiles;

#[async_trait]
impl Check for EmptyFiles {
    fn id(&self) -> &'static str {
        "pki.empty-files"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        if cx.node.is_some() {
            return Err(NotRun::DoesNotApply);
        }
        let mut findings = Vec::new();
        for path in cx.root.list(paths::CERTS).into_iter().chain([paths::AZURE_JSON.into()]) {
            if cx.root.text(&path).is_some_and(|text| text.is_empty()) {
                let finding = Finding::fault_at(Layer::Credentials, &path, "is empty");
                findings.push(finding.fix("run nodeboot apply with the node's input"));
            }
        }
        Ok(findings)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::Severity;
    use crate::component::check::fixture::{TestCa, TestNode, told};

    /// What is found of one certificate that expires in `days`.
    async fn verdict(path: impl Into<PathBuf>, is_planned: bool, days: i64) -> Option<(Severity, Option<Cure>)> {
        let path = path.into();
        let mut machine = TestNode::agent(json!({}));
        machine.write(&path, TestCa::new("ca", 3650).issue("some", days).cert.pem());
        if is_planned {
            machine.cx.planned_paths.insert(path);
        }
        machine.findings(CertificateDates).await.pop().map(|finding| (finding.severity, finding.cure))
    }

    #[tokio::test]
    async fn a_certificate_of_the_plan_is_a_warning_before_it_expires_and_is_renewed_after() {
        let path = paths::cert("client");
        assert_eq!(verdict(&path, true, 3000).await, None);
        assert_eq!(verdict(&path, true, 2).await, Some((Severity::Warning, None)));
        assert_eq!(verdict(&path, true, -1).await, Some((Severity::Fault, Some(Cure::RenewCertificates))));
    }

    #[tokio::test]
    async fn a_certificate_that_others_put_there_is_never_a_fault() {
        assert_eq!(verdict(paths::cert("other"), false, 2).await, None);
        assert_eq!(verdict(paths::cert("other"), false, -1).await, Some((Severity::Warning, None)));
    }

    #[tokio::test]
    async fn the_kubelet_is_restarted_to_replace_its_own_certificate_only_once_that_has_expired() {
        assert_eq!(verdict(paths::KUBELET_OWN_PAIR, false, 2).await, None);
        let restart = Some(Cure::Restart(KUBELET));
        assert_eq!(verdict(paths::KUBELET_OWN_PAIR, false, -1).await, Some((Severity::Fault, restart)));
    }

    #[tokio::test]
    async fn certificates_from_the_future_are_one_fault_of_the_clock() {
        let machine = TestNode::unknown();
        let ca = TestCa::new("ca", 3650);
        for name in ["apiserver", "client"] {
            machine.write(paths::cert(name), ca.issue_between(name, 10, 400).cert.pem());
        }
        let findings = machine.findings(CertificateDates).await;
        assert_eq!(findings.iter().map(|finding| finding.layer).collect::<Vec<_>>(), [Layer::Machine]);
    }

    #[tokio::test]
    async fn an_empty_key_is_reported_here_only_where_drift_cannot_show_it() {
        let unknown = TestNode::unknown();
        let known = TestNode::agent(json!({}));
        for machine in [&unknown, &known] {
            machine.write(paths::key("client"), "\n");
        }
        assert_eq!(told(&unknown.findings(EmptyFiles).await), ["/etc/kubernetes/certs/client.key: is empty"]);
        assert_eq!(known.not_run(EmptyFiles).await, NotRun::DoesNotApply);
    }
}
