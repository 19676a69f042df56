//! The work of the renewal's timer: renew what is due, or follow another master's front proxy, one master at a time.

use std::time::{Duration, SystemTime};

use super::renew;
use crate::command::change::pending::Pending;
use crate::command::session::{Session, require_root};
use crate::command::{CommandError, load};
use crate::component::etcd::access;
use crate::component::etcd::client::{Endpoint, Turn};
use crate::component::etcd::member::PEER_TIMEOUT;
use crate::component::etcd::outage::Outage;
use crate::component::pki::front_proxy;
use crate::component::pki::renewal::{Due, Renewer};
use crate::component::timers::attempt::{self, Attempt};
use crate::engine::lock::Lock;
use crate::error::{Error, Result};
use crate::order::phase::{Phase, Selection};
use crate::spec::node::Node;
use crate::sys::root::Root;

/// How long a master may take. If it is killed, the next has its turn after this.
pub const TURN: Duration = Duration::from_secs(10 * 60);
/// With less than this left, a certificate is renewed though another member is down.
const URGENT: Duration = Duration::from_secs(7 * 24 * 3600);
/// A renewal that has failed is tried again only after so many rounds, for each try restarts services.
const ROUNDS_AFTER_FAILURE: u32 = 5;
/// The phases that write certificates, or restart and prove what reads them.
const PHASES: [Phase; 6] =
    [Phase::Pki, Phase::Kubeconfig, Phase::Etcd, Phase::ControlPlane, Phase::Kubelet, Phase::Ready];

/// Why there is work, from the least reason to the most pressing.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Need {
    Routine,
    Urgent,
    /// A certificate has expired, which may be why etcd has no quorum.
    Overdue,
}

impl Need {
    fn at(expiry: SystemTime, now: SystemTime) -> Self {
        match expiry.duration_since(now) {
            Ok(left) if left > URGENT => Self::Routine,
            Ok(_) => Self::Urgent,
            Err(_) => Self::Overdue,
        }
    }
}

/// Does one round. As a rule it finds nothing to do, and then takes no lock.
pub async fn renew(session: &mut Session) -> Result<(), CommandError> {
    require_root()?;
    let root = session.root.clone();
    // An operator's work comes first, and the next round is soon.
    if Lock::is_taken(&root) || Pending::load(&root)?.is_some() || Outage::load(&root)?.is_some() {
        return Ok(());
    }
    let (node, _) = load::saved_node_alone(&root)?;
    let Some(master) = node.master() else { return Ok(()) };
    let etcd = access::endpoint(&node, master);
    let Some(need) = need(&root, &node, &etcd).await? else { return Ok(()) };
    let turn = match take_turn(&node, &etcd, need).await {
        Ok(turn) => turn,
        Err(reason) => {
            session.observer.waiting("renewal", &reason.cause);
            return Ok(());
        }
    };

    session.lock(false).await?;
    Attempt::note(&root, attempt::RENEWAL, Some("it has not ended".into()))?;
    let selection = Selection { only: PHASES.into(), skip: Vec::new() };
    let renewed = renew::renew(session, Some(node.spec.timers.renewal.window()), &[], selection).await;
    let result =
        renewed.and_then(|renewal| renewal.run.failure.map_or(Ok(()), |failure| Err(Error::from(failure).into())));
    Attempt::note(&root, attempt::RENEWAL, result.as_ref().err().map(ToString::to_string))?;
    // After a failure the next master must not follow at once.
    if let (Some(turn), Ok(())) = (turn, &result) {
        let (node, _) = load::saved_node_alone(&root)?;
        if let Some(master) = node.master() {
            // Otherwise it ends with its lease.
            let _ = access::endpoint(&node, master).connect()?.end_turn(&turn).await;
        }
    }
    result
}

async fn need(root: &Root, node: &Node, etcd: &Endpoint) -> Result<Option<Need>> {
    let settings = &node.spec.timers.renewal;
    let now = SystemTime::now();
    let failed = Attempt::load(root, attempt::RENEWAL)?.filter(|last| last.failure.is_some());
    if failed
        .as_ref()
        .is_some_and(|last| last.time.elapsed().is_ok_and(|age| age < settings.interval() * ROUNDS_AFTER_FAILURE))
    {
        return Ok(None);
    }
    let renewer = Renewer {
        root: root.clone(),
        spec: node.spec.clone(),
        planned_paths: Default::default(),
        due: Due { within: Some(settings.window()), includes_cas: true },
        given_keys: Vec::new(),
        started: now,
    };
    if let Some(expiry) = renewer.first_expiry() {
        return Ok(Some(Need::at(expiry, now)));
    }
    // What still runs on the old certificates is restarted by the run that follows.
    let is_owed =
        failed.is_some() || (node.spec.pki.front_proxy && front_proxy::is_outdated(root, etcd).await.unwrap_or(false));
    Ok(is_owed.then_some(Need::Routine))
}

/// This master's turn, or `None` if it is to go ahead without one. The error says why it must wait.
async fn take_turn(node: &Node, etcd: &Endpoint, need: Need) -> Result<Option<Turn>> {
    let client = etcd.connect()?;
    if let Err(error) = client.require_quorum().await {
        return if need == Need::Overdue { Ok(None) } else { Err(error) };
    }
    if need == Need::Routine && node.etcd_member().is_some() {
        let members = client.members().await?;
        let answers = etcd.ask_each(&members, PEER_TIMEOUT).await;
        if let Some((silent, _)) = members.iter().zip(answers).find(|(_, answer)| answer.is_none()) {
            return Err(Error::new(format!(
                "the etcd member {} does not answer, so this member will not be restarted yet",
                silent.title()
            )));
        }
    }
    client.take_turn("renewal", &node.name, TURN).await.map(Some)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::TestNode;
    use crate::golden::support::http::{Reply, Server};
    use crate::golden::support::input::base64;

    async fn turn_at(server: &Server, need: Need) -> Result<Option<Turn>> {
        let node = TestNode::master(3, server).node().clone();
        take_turn(&node, &access::endpoint(&node, node.master().unwrap()), need).await
    }

    #[test]
    fn a_certificate_is_urgent_in_its_last_week() {
        let (now, day) = (SystemTime::now(), Duration::from_secs(24 * 3600));
        let needs = [now + 8 * day, now + 6 * day, now - day].map(|expiry| Need::at(expiry, now));
        assert_eq!(needs, [Need::Routine, Need::Urgent, Need::Overdue]);
    }

    #[tokio::test]
    async fn without_a_quorum_only_what_has_expired_is_renewed() {
        let server = Server::start();
        server.serve("/v3/kv/range", Reply::status(503));
        assert!(turn_at(&server, Need::Urgent).await.is_err());
        assert!(turn_at(&server, Need::Overdue).await.is_ok_and(|turn| turn.is_none()));
    }

    #[tokio::test]
    async fn a_silent_member_holds_up_routine_work_and_another_masters_turn_all_work() {
        let server = Server::start();
        let held = json!({"kvs": [{"key": base64("/nodeboot/turns/renewal"), "value": base64("m2")}]});
        server.serve("/v3/kv/range", Reply::json(&held));
        server.serve("/v3/cluster/member/list", Reply::json(&json!({"members": [{"name": "m1"}]})));
        let reason = async |need| turn_at(&server, need).await.err().unwrap().cause;
        assert!(reason(Need::Routine).await.starts_with("the etcd member m1 does not answer"));
        assert_eq!(reason(Need::Overdue).await, "waiting for m2 to finish its turn");
    }
}
