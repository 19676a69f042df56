//! `doctor`'s check of the `resolv.conf` from which the kubelet makes each pod's own.

use std::net::IpAddr;
use std::path::Path;

use async_trait::async_trait;

use crate::component::check::{Check, CheckContext, Finding, Layer, NotRun, Outcome};
use crate::component::kubelet::advice;
use crate::component::os::warnings::name_servers;
use crate::sys::root::Root;

/// The file that the kubelet reads unless it is told another.
const DEFAULT_FILE: &str = "/etc/resolv.conf";
/// The directory of the files that systemd-resolved writes as it starts.
const RESOLVED_DIRECTORY: &str = "/run/systemd/resolve";

/// Check `kubelet.resolver`: A `resolv.conf` for pods that is missing, or lists no name server that pods can reach.
pub struct PodResolver;

#[async_trait]
impl Check for PodResolver {
    fn id(&self) -> &'static str {
        "kubelet.resolver"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let named = cx.node()?.spec.kubelet.setting("resolv-conf", "resolvConf");
        let file = Path::new(named.as_deref().unwrap_or(DEFAULT_FILE));
        if file.as_os_str().is_empty() {
            return Err(NotRun::DoesNotApply);
        }
        let Some(text) = cx.root.text(file) else { return Ok(vec![unreadable(&cx.root, file)]) };
        if !name_servers(&text).iter().all(IpAddr::is_loopback) {
            return Ok(Vec::new());
        }
        let problem =
            "lists no name server that pods can reach, so cluster DNS pods on this node cannot resolve external names";
        let fix = "add a non-loopback name server to it, or run nodeboot apply --set kubelet.config.resolvConf=FILE";
        let by_hand = format!("add a non-loopback name server to it, or {}", advice::set_field("resolvConf", "FILE"));
        Ok(vec![Finding::warning(Layer::Machine, file.display(), problem).fix(fix).or_by_hand(by_hand)])
    }
}

/// Only the operator knows the network's name servers, so this has no cure.
fn unreadable(root: &Root, file: &Path) -> Finding {
    let target = root.join(file).read_link().ok();
    let state = match &target {
        Some(target) => format!("is a link to {}, which cannot be read", target.display()),
        None if root.exists(file) => "cannot be read".into(),
        None => "is missing".into(),
    };
    let mut fix = format!("create {} with the line `nameserver ADDRESS`", file.display());
    // A link may be relative, as Ubuntu's is.
    let leads_to_resolved = |path: &Path| path.parent().is_some_and(|up| up.ends_with(&RESOLVED_DIRECTORY[1..]));
    if leads_to_resolved(target.as_deref().unwrap_or(file)) {
        fix = format!("systemctl enable --now systemd-resolved, or {fix}");
    }
    Finding::fault_at(Layer::Machine, file, format!("{state}, and no pod starts without it")).fix(fix)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::{TestNode, told};

    #[tokio::test]
    async fn the_file_that_the_kubelet_is_told_must_be_there_unless_it_is_told_none() {
        let machine = TestNode::agent(json!({"kubelet": {"config": {"resolvConf": "/etc/pods.conf"}}}));
        machine.write(DEFAULT_FILE, "nameserver 192.0.2.53\n");
        let findings = machine.findings(PodResolver).await;
        assert_eq!(told(&findings), ["/etc/pods.conf: is missing, and no pod starts without it"]);
        assert!(findings[0].needs_operator());
        machine.write("/etc/pods.conf", "nameserver 192.0.2.53\n");
        assert!(machine.findings(PodResolver).await.is_empty());

        let machine = TestNode::agent(json!({"kubelet": {"flags": {"resolv-conf": ""}}}));
        assert_eq!(machine.not_run(PodResolver).await, NotRun::DoesNotApply);
    }

    #[tokio::test]
    async fn a_dead_link_names_systemd_resolved_only_if_it_leads_there() {
        for (target, is_named) in [("../run/systemd/resolve/stub-resolv.conf", true), ("../run/other.conf", false)] {
            let machine = TestNode::agent(json!({}));
            machine.cx.root.symlink(Path::new(DEFAULT_FILE), Path::new(target)).unwrap();
            let finding = machine.findings(PodResolver).await.remove(0);
            assert!(finding.problem.contains(target));
            assert_eq!(finding.fix.contains("systemd-resolved"), is_named);
        }
    }

    #[tokio::test]
    async fn a_server_on_the_loopback_is_only_a_warning() {
        let machine = TestNode::agent(json!({}));
        machine.write(DEFAULT_FILE, "nameserver 127.0.1.1\n");
        assert!(!machine.findings(PodResolver).await[0].is_fault());
    }
}
