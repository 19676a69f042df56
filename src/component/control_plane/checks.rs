//! `doctor`'s check of the API server, as this node reaches it.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tokio::net::lookup_host;

use super::access;
use super::pods::API_SERVER;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Outcome, ask};
use crate::error::{Error, ErrorKind, ResultExt};
use crate::secret::Url;
use crate::spec::node::Node;

/// How far this machine's clock may be from the API server's.
const MAX_SKEW: Duration = Duration::from_secs(30);

/// Check `control-plane.api-server`: An API server that is unreachable or fails `/readyz`, or a clock skew of more than
/// 30 seconds between the node and the API server.
pub struct ApiServer;

#[async_trait]
impl Check for ApiServer {
    fn id(&self) -> &'static str {
        "control-plane.api-server"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let api = access::api(node);
        let server = match api.connect(&cx.root) {
            Ok(server) => server,
            Err(error) => {
                let fault = Finding::fault(Layer::ControlPlane, "this node's certificate", error.cause);
                return Ok(vec![
                    fault.symptom("run nodeboot apply with the node's input").or_by_hand("nodeboot certs renew"),
                ]);
            }
        };
        let (health, time, unresolved) = tokio::join!(
            ask(server.require_healthy(access::readiness_path(node))),
            ask(server.time()),
            unresolved_name(&api.url)
        );
        let mut findings = Vec::new();
        if let Ok(time) = time {
            findings.extend(skewed_clock(time, SystemTime::now()));
        }
        if let Err(error) = health {
            findings.extend(unresolved);
            findings.push(unhealthy_server(node, &error));
        }
        Ok(findings)
    }
}

async fn unresolved_name(server: &str) -> Option<Finding> {
    let host = server.parse::<Url>().ok()?.expose().domain()?.to_owned();
    let look_up = async { lookup_host((host.as_str(), 0)).await.map(drop).with_context(|| &host) };
    if ask(look_up).await.is_ok() {
        return None;
    }
    let problem = format!("the API server's name, {host}, does not resolve");
    Some(
        Finding::fault(Layer::Machine, "DNS", problem)
            .fix("correct the DNS record or the name servers in /etc/resolv.conf, or add the name to /etc/hosts"),
    )
}

fn skewed_clock(theirs: SystemTime, ours: SystemTime) -> Option<Finding> {
    let skew = ours.duration_since(theirs).unwrap_or_else(|behind| behind.duration());
    if skew <= MAX_SKEW {
        return None;
    }
    let problem = format!("differs from the API server's clock by {}s", skew.as_secs());
    Some(Finding::fault(Layer::Machine, "clock", problem).fix("correct the clock, for example with chronyc makestep"))
}

fn unhealthy_server(node: &Node, error: &Error) -> Finding {
    let fault = Finding::fault(Layer::ControlPlane, "API server", &error.cause);
    if !node.is_master() {
        fault.symptom(
            "run nodeboot doctor on the masters; if they are healthy, check the network between this node and them",
        )
    } else if error.kind == ErrorKind::TimedOut {
        fault.cure(Cure::Restart(API_SERVER)).unless_caused()
    } else {
        fault.symptom("look for the cause in the API server's log: tail /var/log/containers/kube-apiserver-*.log")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::TestNode;
    use crate::golden::support::http::{Reply, Server};

    #[test]
    fn only_a_masters_own_silent_server_is_restarted_however_the_error_is_worded() {
        let mut master = TestNode::master(1, &Server::start());
        let silence = Error::new("other words").kind(ErrorKind::TimedOut);
        assert_eq!(unhealthy_server(master.node(), &silence).cure, Some(Cure::Restart(API_SERVER)));
        assert_eq!(unhealthy_server(master.node(), &Error::new("it does not answer")).cure, None);
        assert_eq!(unhealthy_server(TestNode::agent(json!({})).node(), &silence).cure, None);
    }

    #[tokio::test]
    async fn a_server_that_is_alive_but_not_ready_is_a_fault() {
        let server = Server::start();
        let machine = TestNode::agent(json!({"cluster": {"server": server.url("")}}));
        server.serve("/healthz", Reply::ok("ok"));
        assert!(machine.findings(ApiServer).await[0].problem.contains("/readyz"));
        server.serve("/readyz", Reply::ok("ok"));
        assert!(machine.findings(ApiServer).await.is_empty());
    }

    #[test]
    fn a_clock_is_a_fault_when_it_is_far_off_in_either_direction() {
        let now = SystemTime::now();
        assert!(skewed_clock(now + MAX_SKEW, now).is_none());
        for theirs in [now + 2 * MAX_SKEW, now - 2 * MAX_SKEW] {
            assert_eq!(skewed_clock(theirs, now).unwrap().problem, "differs from the API server's clock by 60s");
        }
    }
}
