//! `doctor`'s checks of etcd's service, and its quorum, alarms and size.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::access;
use super::client::{Endpoint, Member, NO_SPACE};
use super::static_pod::checks as pod_checks;
use super::static_pod::control::EtcdPod;
use super::static_pod::manifest;
use super::unit::ETCD;
use crate::component::check::unit::UnitTrouble;
use crate::component::check::{
    Check, CheckContext, Cure, FOLLOW_UP, Finding, Layer, NotRun, Observation, Outcome, ask, unit,
};
use crate::component::control_plane::pods::process_stat;
use crate::error::{Error, Result};
use crate::spec::node::EtcdMember;
use crate::spec::{Capability, paths};

/// How large etcd lets its database grow, unless a flag says otherwise.
const DEFAULT_QUOTA: u64 = 2 << 30;

/// The member that this node runs.
pub(super) fn own_member(cx: &CheckContext) -> std::result::Result<&EtcdMember, NotRun> {
    cx.node()?.etcd_member().ok_or(NotRun::DoesNotApply)
}

/// The etcd that this master's API server uses.
pub(super) fn own_endpoint(cx: &CheckContext) -> std::result::Result<Endpoint, NotRun> {
    let node = cx.node()?;
    Ok(access::endpoint(node, node.master().ok_or(NotRun::DoesNotApply)?))
}

/// Its pod, if it is a static pod.
pub(super) fn own_pod(cx: &CheckContext) -> Option<EtcdPod> {
    EtcdPod::of(cx.node.as_ref()?)
}

/// The command that gives a member good data.
pub(super) fn new_data(cx: &CheckContext, member: &EtcdMember) -> &'static str {
    if own_pod(cx).is_some() {
        return pod_checks::NEW_DATA;
    }
    if member.cluster_size > 1 { "nodeboot etcd replace-member" } else { "nodeboot etcd restore SNAPSHOT" }
}

/// Check `etcd.service`: An etcd member that is not running or does not answer.
pub struct EtcdService;

#[async_trait]
impl Check for EtcdService {
    fn id(&self) -> &'static str {
        "etcd.service"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        if cx.node.is_none() {
            return unit_alone(cx).await;
        }
        if manifest::is_lost(&cx.root, cx.node()?) {
            let fault = Finding::fault_at(
                Layer::Files,
                &manifest::original(&cx.root),
                "is missing or is not a valid pod manifest",
            );
            return Ok(vec![fault.fix(manifest::HOW_TO_REPLACE)]);
        }
        let (member, endpoint) = (own_member(cx)?, own_endpoint(cx)?);
        if let Some(pod) = own_pod(cx) {
            return pod_checks::service(cx, &pod, member, &endpoint).await;
        }
        let status = async { endpoint.connect()?.status().await.map(drop) };
        let Some(trouble) = UnitTrouble::find(&cx.system, ETCD, status).await else { return Ok(Vec::new()) };
        if waits_for_peers(cx, member, &trouble).await {
            return Err(NotRun::Unable("etcd is not answering clients, and may be waiting for a quorum".into()));
        }
        let keeps_exiting = matches!(trouble, UnitTrouble::KeepsExiting);
        let mut fault = trouble.into_finding(&cx.system, Layer::Etcd, ETCD).await;
        if keeps_exiting {
            fault.fix +=
                &format!("; if the log reports a problem with the data or the member ID, run {}", new_data(cx, member));
        }
        Ok(vec![fault])
    }
}

/// Check `etcd.cluster`: A lost quorum, alarms, and a database that is nearly full.
pub struct EtcdCluster;

#[async_trait]
impl Check for EtcdCluster {
    fn id(&self) -> &'static str {
        "etcd.cluster"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let endpoint = own_endpoint(cx)?;
        let own = cx.node()?.etcd_member();
        if manifest::is_lost(&cx.root, cx.node()?) {
            return Err(NotRun::Unable("etcd's static pod manifest is missing or not valid".into()));
        }
        let quorum = ask(async { endpoint.connect()?.require_quorum().await });
        let (quorum, findings) = tokio::join!(quorum, ask(cluster_findings(&endpoint, own)));
        let Err(error) = quorum else { return Ok(findings?) };
        let Some(member) = own else {
            let fault = cluster_fault(format!("has no quorum: {error}"));
            let has_config = cx.node()?.has(Capability::OwnConfig);
            let setting = if has_config { "cluster.externalEtcd" } else { "the API server's --etcd-servers" };
            return Ok(vec![
                fault.fix(format!("check the health of the external etcd cluster that {setting} points to")),
            ]);
        };
        let client = endpoint.connect_for(FOLLOW_UP)?;
        let (members, status, is_up) = tokio::join!(client.members(), client.status(), is_up(cx));
        if own_pod(cx).is_some() && status.is_ok_and(|status| status.is_learner) {
            let fault =
                cluster_fault("is a learner: it has not finished joining the cluster and does not serve clients");
            return Ok(vec![fault.symptom("nodeboot etcd replace-member")]);
        }
        let has_peers =
            if own_pod(cx).is_some() { pod_checks::has_peers(&cx.root, member) } else { member.cluster_size > 1 };
        // A member that is down is its unit's fault. One with peers serves no client until it has had a quorum.
        if members.is_err() && !(has_peers && is_up) {
            return Err(error.into());
        }
        Ok(vec![lost_quorum(&members.unwrap_or_default(), &error)])
    }
}

fn lost_quorum(members: &[Member], error: &Error) -> Finding {
    match members.iter().find(|member| member.name.is_empty()) {
        Some(added) => {
            cluster_fault(format!("has no quorum: the member {} was added, and never started", added.title()))
                .fix("start that member, or run nodeboot etcd restore, with a copy of member/snap/db")
        }
        None => cluster_fault(format!("has no quorum: {error}")).fix(
            "run nodeboot doctor on the other masters; if a majority of the masters is permanently lost, \
             run nodeboot etcd restore SNAPSHOT",
        ),
    }
}

/// Whether the member's process runs, and is not frozen.
async fn is_up(cx: &CheckContext) -> bool {
    matches!(process_state(cx).await, Some(state) if !matches!(state, 'T' | 'D' | 'Z'))
}

fn cluster_fault(problem: impl Into<String>) -> Observation {
    Finding::fault(Layer::Etcd, "etcd", problem)
}

/// Without a config there are no keys to ask it with.
async fn unit_alone(cx: &CheckContext) -> Outcome {
    if !cx.root.exists(paths::ETCD_DEFAULTS) {
        return Err(NotRun::DoesNotApply);
    }
    Ok(unit::examine(&cx.system, Layer::Etcd, ETCD, async { Ok(()) }).await)
}

/// A member serves no client until it has had a quorum, and a restart would not bring one.
async fn waits_for_peers(cx: &CheckContext, member: &EtcdMember, trouble: &UnitTrouble) -> bool {
    member.cluster_size > 1 && matches!(trouble, UnitTrouble::Unresponsive(_)) && is_up(cx).await
}

/// The kernel's letter for the state of its process, if it has one.
async fn process_state(cx: &CheckContext) -> Option<char> {
    if let Some(pod) = own_pod(cx) {
        return Some(process_stat(&cx.root, pod_checks::process(cx, &pod)?.pid)?.state);
    }
    let unit = tokio::time::timeout(FOLLOW_UP, cx.system.systemd.show(ETCD)).await.ok()?.ok()?;
    Some(process_stat(&cx.root, unit.main_pid?)?.state)
}

/// What is wrong with a cluster that has a quorum. Only its alarms are our business if it runs elsewhere.
async fn cluster_findings(endpoint: &Endpoint, own: Option<&EtcdMember>) -> Result<Vec<Finding>> {
    let client = endpoint.connect()?;
    let (alarms, status) = tokio::try_join!(client.alarms(), client.status())?;
    let alarms: BTreeSet<_> = alarms.iter().map(|alarm| alarm.name.as_str()).collect();
    let mut findings: Vec<_> = alarms.into_iter().map(alarm_fault).collect();
    findings.extend(own.and_then(|own| size_warning(own, status.size)));
    Ok(findings)
}

fn alarm_fault(name: &str) -> Finding {
    if name == NO_SPACE {
        cluster_fault("has raised the NOSPACE alarm and rejects writes").cure(Cure::ReclaimEtcdSpace)
    } else {
        cluster_fault(format!("has raised the {name} alarm"))
            .fix("find the affected member in etcd's log, and run nodeboot etcd replace-member on that master")
    }
}

fn size_warning(member: &EtcdMember, size: u64) -> Option<Finding> {
    let quota = match member.flags.value("quota-backend-bytes").and_then(|bytes| bytes.parse().ok()) {
        None | Some(0) => DEFAULT_QUOTA,
        Some(quota) => quota,
    };
    if size <= quota / 5 * 4 {
        return None;
    }
    let problem = format!("is using {} MiB of its {} MiB database quota", size >> 20, quota >> 20);
    Some(Finding::warning(Layer::Etcd, "etcd", problem).cure(Cure::ReclaimEtcdSpace))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::golden::support::http::{Reply, Server};

    fn member_of(machine: &TestNode) -> EtcdMember {
        machine.cx.node.as_ref().and_then(|node| node.etcd_member()).unwrap().clone()
    }

    #[tokio::test]
    async fn a_sole_member_has_lost_its_quorum_only_if_it_answers_at_all() {
        let server = Server::start();
        let machine = TestNode::master(1, &server);
        assert!(matches!(machine.not_run(EtcdCluster).await, NotRun::Unable(_)));
        server.serve("/v3/cluster/member/list", Reply::json(&json!({"members": [{"peerURLs": ["http://new"]}]})));
        let told = told(&machine.findings(EtcdCluster).await);
        assert_eq!(told, ["etcd: has no quorum: the member http://new was added, and never started"]);
    }

    #[tokio::test]
    async fn a_silent_member_is_left_to_wait_only_if_it_has_peers_and_is_not_frozen() {
        let waits = async |masters, state, trouble| {
            let machine = TestNode::master(masters, &Server::start());
            machine.fakes.systemd.edit(ETCD, |unit| unit.main_pid = Some(40));
            machine.add_process(40, "etcd", state);
            waits_for_peers(&machine.cx, &member_of(&machine), &trouble).await
        };
        let silent = || UnitTrouble::Unresponsive(Error::new("any words"));
        assert!(waits(3, 'S', silent()).await);
        assert!(!waits(1, 'S', silent()).await);
        assert!(!waits(3, 'T', silent()).await);
        assert!(!waits(3, 'S', UnitTrouble::KeepsExiting).await);
    }

    #[tokio::test]
    async fn without_a_config_the_unit_is_missed_only_where_etcd_is_set_up() {
        let machine = TestNode::unknown();
        assert_eq!(machine.not_run(EtcdService).await, NotRun::DoesNotApply);
        machine.write(paths::ETCD_DEFAULTS, "");
        assert_eq!(told(&machine.findings(EtcdService).await), ["etcd.service: is not installed"]);
    }

    #[tokio::test]
    async fn each_alarm_is_one_fault() {
        let server = Server::start();
        let alarm = |name, member| json!({"alarm": name, "memberID": member});
        let alarms = [alarm("NOSPACE", "1"), alarm("NOSPACE", "2"), alarm("CORRUPT", "2")];
        server.serve("/v3/maintenance/alarm", Reply::json(&json!({"alarms": alarms})));
        server.serve("/v3/maintenance/status", Reply::json(&json!({"dbSize": "4096"})));
        let member = member_of(&TestNode::master(2, &server));
        let endpoint = Endpoint { url: server.url(""), tls: Default::default() };
        let findings = cluster_findings(&endpoint, Some(&member)).await.unwrap();
        let verdicts: Vec<_> = findings.iter().map(|finding| (finding.is_fault(), finding.cure.clone())).collect();
        assert_eq!(verdicts, [(true, None), (true, Some(Cure::ReclaimEtcdSpace))]);
    }

    #[test]
    fn a_database_is_nearly_full_at_four_fifths_of_its_quota_and_zero_means_the_default() {
        let mut member = member_of(&TestNode::master(1, &Server::start()));
        member.flags.insert("quota-backend-bytes".into(), (100 << 20).to_string());
        assert!(size_warning(&member, 80 << 20).is_none());
        assert_eq!(size_warning(&member, 81 << 20).unwrap().problem, "is using 81 MiB of its 100 MiB database quota");
        member.flags.insert("quota-backend-bytes".into(), "0".into());
        assert!(size_warning(&member, 1 << 30).is_none());
    }
}
