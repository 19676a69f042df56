//! `doctor`'s checks of the static pods that are parts of Kubernetes.

use std::time::Duration;

use async_trait::async_trait;

use super::pods::PodProcess;
use super::{access, lease, pods};
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, ask};
use crate::component::kubelet::unit::KUBELET;
use crate::component::pod::endpoint;
use crate::component::pod::manifest::Manifest;
use crate::component::pod::watch::age;
use crate::spec::paths;
use crate::sys::systemd::{fatal_line, monotonic};

/// A program that has run this long has taken its lease if it ever will, and has renewed it since.
const TIME_TO_LEAD: Duration = Duration::from_secs(60);

/// Check `control-plane.static-pods`: A control plane component that is not running, runs with flags that differ from
/// its manifest, or fails its health check.
pub struct StaticPods;

#[async_trait]
impl Check for StaticPods {
    fn id(&self) -> &'static str {
        "control-plane.static-pods"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let [first, second, third, fourth] = pods::control_plane();
        let names = [first, second, third, fourth, "kube-proxy"];
        if !names.iter().any(|name| cx.root.exists(paths::manifest(name))) {
            return Err(NotRun::DoesNotApply);
        }
        let [a, b, c, d, e] = names.map(|name| pod_fault(cx, name));
        Ok(<[_; 5]>::from(tokio::join!(a, b, c, d, e)).into_iter().flatten().collect())
    }
}

fn last_words(cx: &CheckContext, name: &str) -> Option<String> {
    pods::logs(&cx.root, name).last().and_then(|(_, log)| fatal_line(&cx.root.tail(log), name))
}

fn log_command(name: &str) -> String {
    format!("tail /var/log/containers/{name}-*.log")
}

async fn pod_fault(cx: &CheckContext, name: &'static str) -> Option<Finding> {
    if !cx.root.exists(paths::manifest(name)) {
        return None;
    }
    let fault = |problem: &str| Finding::fault(Layer::ControlPlane, name, problem);
    let Some(process) = PodProcess::find(&cx.root, name) else {
        let evidence = last_words(cx, name);
        let fault = fault("does not run");
        let finding = match evidence {
            Some(_) => fault.see_log(&log_command(name)),
            None => fault.symptom(format!(
                "look in the kubelet's log for why the static pod does not start: journalctl -u kubelet --grep {name}"
            )),
        };
        // The kubelet waits up to five minutes between tries, and forgets that when it restarts.
        return Some(finding.evidence(evidence).tries(Cure::Restart(KUBELET)));
    };
    let node = cx.node.as_ref()?;
    // A manifest that cannot be read shows as drift.
    let manifest = Manifest::read(&cx.root, &paths::manifest(name), &node.name).ok()?;
    if let Some(flag) = missing_flag(&manifest, &process) {
        let problem = format!("is running without the {flag} flag that its manifest specifies");
        return Some(fault(&problem).cure(Cure::Restart(KUBELET)).unless_caused());
    }
    let url = endpoint::url(name, &manifest.flags(), &node.version)?;
    let error = ask(endpoint::require_healthy(&url)).await.err()?;
    let fault = fault(&format!("runs, but {error}"));
    Some(match pods::process_stat(&cx.root, process.pid)?.state {
        'T' => fault.cure(Cure::Restart(name)),
        _ => fault.see_log(&log_command(name)).evidence(last_words(cx, name)),
    })
}

/// The name of a flag that the manifest gives and the process lacks. The kubelet fills in `$(NAME)`.
fn missing_flag<'a>(manifest: &'a Manifest, process: &PodProcess) -> Option<&'a str> {
    let mut flags = manifest.words.iter().filter(|word| word.starts_with("--") && !word.contains('$'));
    flags.find(|flag| !process.words.contains(flag))?.split('=').next()
}

/// Check `control-plane.leaders`: A scheduler or controller manager whose leader election lease no master is renewing.
pub struct Leaders;

#[async_trait]
impl Check for Leaders {
    fn id(&self) -> &'static str {
        "control-plane.leaders"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let mut elected = Vec::from(lease::ELECTED);
        elected.retain(|name| {
            let manifest = Manifest::read(&cx.root, &paths::manifest(name), &node.name);
            manifest.is_ok_and(|manifest| lease::is_taken_as_usual(&manifest.flags(), &node.version))
        });
        if elected.is_empty() {
            return Err(NotRun::DoesNotApply);
        }
        let server = access::api(node).connect(&cx.root)?;
        let mut findings = Vec::new();
        for name in elected {
            let renewed = ask(lease::renewed(&server, "kube-system", name)).await?;
            if renewed.is_some_and(|renewed| age(renewed) < TIME_TO_LEAD) {
                continue;
            }
            let uptime = PodProcess::find(&cx.root, name).map(|process| monotonic().saturating_sub(process.started));
            if renewed.is_none() || uptime < Some(TIME_TO_LEAD) {
                return Err(NotRun::Unable(format!("{name} has not acquired its leader election lease yet")));
            }
            let fault =
                Finding::fault(Layer::ControlPlane, name, "runs, but no master is renewing its leader election lease");
            findings.push(fault.see_log(&log_command(name)).evidence(last_words(cx, name)).tries(Cure::Restart(name)));
        }
        Ok(findings)
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::golden::support::http::{Reply, Server};

    fn add_manifest(machine: &TestNode, name: &str, flags: &[&str]) {
        let container = json!({"name": name, "image": "any", "command": [name], "args": flags});
        let pod = json!({"metadata": {"name": name}, "spec": {"containers": [container]}});
        machine.write(paths::manifest(name), pod.to_string());
    }

    #[tokio::test]
    async fn a_pod_with_a_manifest_and_no_process_is_a_fault_with_its_last_words() {
        let machine = TestNode::unknown();
        assert_eq!(machine.not_run(StaticPods).await, NotRun::DoesNotApply);
        for name in ["kube-apiserver", "kube-scheduler"] {
            machine.write(paths::manifest(name), "");
        }
        machine.add_process(40, "kube-apiserver", 'S');
        machine
            .write("/var/log/pods/kube-system_kube-scheduler-m_1/kube-scheduler/0.log", "Error: unknown flag\nUsage");
        let findings = machine.findings(StaticPods).await;
        assert_eq!(told(&findings), ["kube-scheduler: does not run"]);
        assert_eq!(findings[0].evidence.as_deref(), Some("Error: unknown flag"));
        assert_eq!(findings[0].cure, Some(Cure::Restart(KUBELET)));
    }

    #[tokio::test]
    async fn a_process_that_lacks_a_flag_of_its_manifest_is_a_fault_that_does_not_show_the_value() {
        let machine = TestNode::agent(json!({}));
        machine.add_process(40, "kube-apiserver", 'S');
        add_manifest(&machine, "kube-apiserver", &["--v=2", "--name=$(NODE)"]);
        assert!(machine.findings(StaticPods).await.is_empty());
        add_manifest(&machine, "kube-apiserver", &["--v=4"]);
        assert_eq!(
            told(&machine.findings(StaticPods).await),
            ["kube-apiserver: is running without the --v flag that its manifest specifies"]
        );
    }

    #[tokio::test]
    async fn a_lease_that_nobody_renews_is_a_fault_once_the_program_has_had_time_to_take_it() {
        let server = Server::start();
        let machine = TestNode::agent(json!({"cluster": {"server": server.url("")}}));
        add_manifest(&machine, "kube-scheduler", &[]);
        let renew = |seconds_ago| {
            let time = humantime::format_rfc3339(SystemTime::now() - Duration::from_secs(seconds_ago)).to_string();
            let lease = Reply::json(&json!({"spec": {"holderIdentity": "m", "renewTime": time}}));
            server.serve("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler", lease);
        };
        renew(1);
        assert!(machine.findings(Leaders).await.is_empty());
        renew(600);
        assert!(matches!(machine.not_run(Leaders).await, NotRun::Unable(_)));
        // It started when this machine did.
        machine.add_process(40, "kube-scheduler", 'S');
        assert_eq!(
            told(&machine.findings(Leaders).await),
            ["kube-scheduler: runs, but no master is renewing its leader election lease"]
        );
    }
}
