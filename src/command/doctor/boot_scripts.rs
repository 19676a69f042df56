//! The check of the scripts that came as user data, such as Cluster API's `runcmd` with its kubeadm.

use std::time::SystemTime;

use async_trait::async_trait;

use crate::component::check::{Check, CheckContext, Finding, Layer, Needs, Outcome, ask};
use crate::component::control_plane::client::Server;
use crate::facts;
use crate::facts::KUBEADM_KUBELET_KUBECONFIG;
use crate::fetch::http::HttpConfig;
use crate::resource::first_boot::script::outcome::{self, Failure, Kubeadm, Outcomes};
use crate::resource::first_boot::script::{OUTPUT_LOG, kubeadm};
use crate::spec::{kubeconfig, paths};
use crate::sys::cloud_init::BOOT_LOCK;
use crate::sys::root::Root;
use crate::x509::KeyPair;

/// Check `nodeboot.user-data`: A user data command that failed, such as Cluster API's kubeadm command, with its line
/// and cause.
///
/// They are faults only until the machine has become a node anyway.
pub struct BootScripts;

#[async_trait]
impl Check for BootScripts {
    fn id(&self) -> &'static str {
        "nodeboot.user-data"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let by_hand = format!(
            "read {OUTPUT_LOG}, do by hand whatever is missing, then run nodeboot boot --failed-scripts accept"
        );
        let mut findings = Vec::new();
        for (name, run) in Outcomes::load(&cx.root)?.scripts {
            if run.kubeadm == Kubeadm::Unknown && cx.root.is_locked(BOOT_LOCK) {
                findings.push(Finding::warning(Layer::Files, name, "is still running").fix("nodeboot status --wait"));
                continue;
            }
            let unended = Failure { what: "was cut short, possibly while kubeadm was running".into(), cause: None };
            let error = run.error.clone().or((run.kubeadm == Kubeadm::Unknown).then_some(unended));
            if let Some(Failure { what, cause }) = error {
                let finding = if has_become_node(cx, &run).await {
                    Finding::warning(Layer::Files, &name, format!("{what}, but the machine is a node anyway"))
                        .fix(&by_hand)
                } else if run.kubeadm == Kubeadm::NotRun {
                    Finding::fault(Layer::Files, &name, what)
                        .fix(format!("read {OUTPUT_LOG} to find the cause, then run nodeboot boot to try again"))
                } else {
                    Finding::fault(Layer::Files, &name, what).fix(kubeadm::ADVICE)
                };
                findings.push(finding.evidence(cause));
            }
            for Failure { what, cause } in run.warnings {
                let problem = format!("continued after a command that {what}");
                findings.push(Finding::warning(Layer::Files, &name, problem).fix(&by_hand).evidence(cause));
            }
        }
        Ok(findings)
    }
}

/// Whether the machine is a node in spite of the failure, so that its health is for the other checks to judge.
async fn has_become_node(cx: &CheckContext, run: &outcome::Outcome) -> bool {
    let written =
        cx.root.metadata(KUBEADM_KUBELET_KUBECONFIG.as_ref()).ok().flatten().and_then(|file| file.modified().ok());
    let written = written.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    match run.kubeadm {
        Kubeadm::NotRun => written.is_some() || facts::has_served(&cx.root),
        Kubeadm::Succeeded => true,
        // A kubeadm that failed may have written the file too, but not after its failure.
        Kubeadm::Failed if written.is_some_and(|time| time.as_secs_f64() > run.time) => true,
        Kubeadm::Failed | Kubeadm::Unknown => cx.tree.is_none() && is_ready(&cx.root).await == Some(true),
    }
}

/// Whether the API server, asked with the kubelet's own login, calls this node Ready.
async fn is_ready(root: &Root) -> Option<bool> {
    let endpoint = kubeconfig::endpoint_in(&root.text(KUBEADM_KUBELET_KUBECONFIG)?)?;
    let pair = KeyPair::in_bundle(&root.text(paths::KUBELET_OWN_PAIR)?)?;
    let name = pair.cert.node_name()?.to_owned();
    let tls = HttpConfig { roots: endpoint.authorities, identity: Some(pair), ..HttpConfig::default() };
    let node = ask(Server::new(&endpoint.server, &tls).ok()?.node(&name)).await.ok()?;
    Some(node.not_ready.is_none())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::TestNode;

    /// Whether the failure is a fault, with a `kubelet.conf` from before or after it, or with none.
    async fn is_fault(kubeadm: Kubeadm, conf_is_newer: Option<bool>) -> bool {
        let machine = TestNode::unknown();
        if conf_is_newer.is_some() {
            machine.write(KUBEADM_KUBELET_KUBECONFIG, "");
        }
        let error = Some(Failure { what: "exited 1 at line 2".into(), cause: Some("why".into()) });
        let time = if conf_is_newer == Some(true) { 1.0 } else { 1e11 };
        let run = outcome::Outcome { time, kubeadm, error, warnings: Vec::new() };
        Outcomes::set(&machine.cx.root, "vm-1", "runcmd", Some(&run)).unwrap();
        let findings = BootScripts.run(&machine.cx).await.unwrap();
        assert!(findings[0].problem.contains("line 2") && findings[0].evidence.as_deref() == Some("why"));
        findings[0].is_fault()
    }

    #[tokio::test]
    async fn a_failure_is_a_fault_until_the_machine_has_become_a_node() {
        assert!(BootScripts.run(&TestNode::unknown().cx).await.unwrap().is_empty());
        assert!(is_fault(Kubeadm::NotRun, None).await);
        assert!(!is_fault(Kubeadm::NotRun, Some(false)).await);
        assert!(is_fault(Kubeadm::Failed, None).await);
        assert!(is_fault(Kubeadm::Failed, Some(false)).await);
        assert!(!is_fault(Kubeadm::Failed, Some(true)).await);
        assert!(!is_fault(Kubeadm::Succeeded, Some(false)).await);
    }
}
