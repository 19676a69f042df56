//! `doctor`'s comparison of etcd's members with the masters of the config.

use async_trait::async_trait;

use super::checks::{own_endpoint, own_member, own_pod};
use super::client::{Member, MemberStatus};
use super::member::client_url_beside;
use super::runner::stopping_a_pod;
use crate::component::check::{Check, CheckContext, Finding, Layer, Outcome, TIMEOUT};
use crate::spec::node::EtcdMember;

/// Check `etcd.members`: Masters that are in different etcd clusters, and members that do not answer, are missing or
/// are not in the config.
pub struct EtcdMembers;

/// Another member, or a master of the config that is none.
struct Other {
    member: Member,
    is_listed: bool,
    status: Option<MemberStatus>,
}

#[async_trait]
impl Check for EtcdMembers {
    fn id(&self) -> &'static str {
        "etcd.members"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let (own, endpoint) = (own_member(cx)?, own_endpoint(cx)?);
        let client = endpoint.connect_for(TIMEOUT / 2)?;
        let (status, mut members) = tokio::try_join!(client.status(), client.members())?;
        members.retain(|member| member.name != own.name && member.peer_urls != own.peer_urls);
        let listed = members.len();
        members.extend(unlisted_masters(own, &members));
        let answers = endpoint.ask_each(&members, TIMEOUT / 2).await;
        let mut others = Vec::new();
        for (index, (member, status)) in members.into_iter().zip(answers).enumerate() {
            others.push(Other { member, is_listed: index < listed, status });
        }
        if own_pod(cx).is_some() {
            return Ok(judge_for_pod(&status.cluster_id, &others));
        }
        Ok(judge(own, &status.cluster_id, &others))
    }
}

/// The other masters of the config that are not among `members`.
fn unlisted_masters(own: &EtcdMember, members: &[Member]) -> Vec<Member> {
    let mut unlisted = Vec::new();
    for peer in &own.initial_cluster {
        let is_listed = members.iter().any(|member| member.name == peer.name || member.peer_urls.contains(&peer.url));
        if peer.name != own.name && !is_listed {
            let mut member = Member::default();
            member.name.clone_from(&peer.name);
            member.client_urls.extend(client_url_beside(own, &peer.url));
            unlisted.push(member);
        }
    }
    unlisted
}

fn judge(own: &EtcdMember, cluster_id: &str, others: &[Other]) -> Vec<Finding> {
    // During an upgrade the config lists only some of the masters.
    let lists_all_masters = own.initial_cluster.len() >= own.cluster_size;
    let mut findings = Vec::new();
    for Other { member, is_listed, status } in others {
        let subject = format!("etcd member {}", member.title());
        let warning = |problem: &str| Finding::warning(Layer::Etcd, &subject, problem);
        let is_configured =
            own.initial_cluster.iter().any(|peer| peer.name == member.name || member.peer_urls.contains(&peer.url));
        if status.as_ref().is_some_and(|status| status.cluster_id != cluster_id) {
            findings.push(split(&subject, "stop etcd"));
        } else if !is_listed {
            let warning = warning("is in the config, but not in the cluster");
            findings.push(warning.fix(
                "run nodeboot apply on that master, or remove it from the config with nodeboot config update \
                 --remove-master",
            ));
        } else if !is_configured && lists_all_masters {
            let warning = warning("is in the cluster, but not in the config");
            findings.push(warning.fix(format!(
                "apply the updated list of masters on this node, or run nodeboot etcd remove-member {}",
                member.title()
            )));
        } else if status.is_none() && !member.is_private() {
            findings.push(warning("does not answer").fix("run nodeboot doctor on that master"));
        }
    }
    findings
}

/// A static pod's manifest lists the masters of the day on which it was written, so no difference from it counts.
fn judge_for_pod(cluster_id: &str, others: &[Other]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for Other { member, is_listed, status } in others {
        let subject = format!("etcd member {}", member.title());
        if status.as_ref().is_some_and(|status| status.cluster_id != cluster_id) {
            findings.push(split(&subject, &stopping_a_pod()));
        } else if *is_listed && status.is_none() {
            let fix = format!(
                "run nodeboot doctor on that master; if the machine is gone, run nodeboot etcd remove-member {}",
                member.title()
            );
            findings.push(Finding::warning(Layer::Etcd, &subject, "does not answer").fix(fix));
        }
    }
    findings
}

fn split(subject: &str, stop: &str) -> Finding {
    Finding::fault(Layer::Etcd, subject, "is in another cluster, so the masters hold different data").fix(format!(
        "on each master whose data you want to discard, {stop} and move its member directory aside; then run \
         nodeboot etcd replace-member on each of them"
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::golden::support::http::{Reply, Server};

    fn member_of_cluster(id: &str) -> Server {
        let server = Server::start();
        server.serve("/v3/maintenance/status", Reply::json(&json!({"header": {"cluster_id": id}})));
        server
    }

    /// What the first of two masters finds when etcd lists these members beside it.
    async fn findings(others: &[Value]) -> Vec<Finding> {
        let server = member_of_cluster("1");
        let members = [&[json!({"name": "m0"})], others].concat();
        server.serve("/v3/cluster/member/list", Reply::json(&json!({"members": members})));
        TestNode::master(2, &server).findings(EtcdMembers).await
    }

    #[tokio::test]
    async fn a_master_in_another_cluster_is_a_fault() {
        let (same, other) = (member_of_cluster("1"), member_of_cluster("2"));
        assert!(findings(&[json!({"name": "m1", "clientURLs": [same.url("")]})]).await.is_empty());
        assert!(findings(&[json!({"name": "m1", "clientURLs": [other.url("")]})]).await[0].is_fault());
    }

    #[tokio::test]
    async fn a_silent_a_foreign_and_a_missing_member_are_warnings() {
        let never_started = json!({"peerURLs": ["http://127.0.0.2:2380"]});
        assert_eq!(told(&findings(&[never_started]).await), ["etcd member http://127.0.0.2:2380: does not answer"]);
        let found = findings(&[json!({"name": "old"})]).await;
        let expected = [
            "etcd member old: is in the cluster, but not in the config",
            "etcd member m1: is in the config, but not in the cluster",
        ];
        assert_eq!(told(&found), expected);
        assert!(!found.iter().any(Finding::is_fault));
    }
}
