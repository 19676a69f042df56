//! What the other masters say at their peer ports, and what a master with no data makes of that.

use std::collections::BTreeSet;

use reqwest::Client;

use super::beacon::NO_DATA;
use crate::component::etcd::client::Member;
use crate::error::{Error, Result};
use crate::fetch::digest::Algorithm;
use crate::fetch::http;
use crate::spec::Bootstrap;
use crate::spec::node::{EtcdMember, EtcdPeer};

/// What one master says.
#[derive(Debug)]
pub enum Answer {
    /// Nothing, for this reason.
    Silent(String),
    /// It has no data, and waits for the masters that this [`list_digest`] stands for.
    NoData(String),
    /// Its etcd runs, with or without a quorum.
    Member(Roster),
}

/// A cluster, as one of its members knows it.
#[derive(Debug)]
pub struct Roster {
    cluster_id: String,
    members: Vec<Member>,
}

impl Roster {
    /// Whether the cluster has ever had a quorum, and so may hold data.
    fn is_formed(&self) -> bool {
        self.members.iter().any(Member::has_served)
    }

    /// Whether it was founded on the same list as `own` has, and still waits for that member.
    fn awaits(&self, own: &EtcdMember) -> bool {
        let listed: BTreeSet<_> = self.members.iter().flat_map(|member| &member.peer_urls).collect();
        listed == own.initial_cluster.iter().map(|peer| &peer.url).collect()
            && self.members.iter().any(|member| member.name == own.name && !member.has_served())
    }
}

/// How the member is to start.
#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With its own flags, as one of the founders.
    Found,
    /// By joining the members that have these client URLs.
    Join(Vec<String>),
}

/// A word that is the same on masters that list the same members.
pub fn list_digest(own: &EtcdMember) -> String {
    let entries: BTreeSet<_> = own.initial_cluster.iter().map(|peer| format!("{}={}\n", peer.name, peer.url)).collect();
    Algorithm::Sha256.of(String::from_iter(entries).as_bytes()).hex
}

/// Asks every other master at once. `client` shows this member's peer certificate.
pub async fn ask_all(client: &Client, own: &EtcdMember) -> Vec<(EtcdPeer, Answer)> {
    let mut tasks = Vec::new();
    for peer in own.initial_cluster.iter().filter(|peer| peer.name != own.name) {
        tasks.push((peer.clone(), tokio::spawn(ask(client.clone(), peer.url.clone()))));
    }
    let mut answers = Vec::new();
    for (peer, task) in tasks {
        let answer = task.await.unwrap_or_else(|error| Err(Error::new(error.to_string())));
        answers.push((peer, answer.unwrap_or_else(|error| Answer::Silent(error.cause))));
    }
    answers
}

async fn ask(client: Client, peer_url: String) -> Result<Answer> {
    let response = http::send(client.get(format!("{peer_url}/members"))).await?;
    if let Some(masters) = http::header_text(&response, NO_DATA) {
        return Ok(Answer::NoData(masters.into()));
    }
    let cluster_id = http::header_text(&response, "x-etcd-cluster-id").unwrap_or_default().to_owned();
    let members: Vec<Member> = http::json(response).await?;
    if members.is_empty() {
        return Err(Error::new("its etcd has not loaded its member list yet"));
    }
    Ok(Answer::Member(Roster { cluster_id, members }))
}

/// Decides from the answers. It fails transiently while they prove neither that a cluster exists nor that none does.
pub fn decide(own: &EtcdMember, answers: &[(EtcdPeer, Answer)]) -> Result<Verdict> {
    let mut rosters = Vec::new();
    for (peer, answer) in answers {
        if let Answer::Member(roster) = answer {
            rosters.push((peer, roster));
        }
    }
    let mut formed = rosters.iter().filter(|(_, roster)| roster.is_formed());
    if let Some((first, roster)) = formed.next() {
        if let Some((other, _)) = formed.find(|(_, other)| other.cluster_id != roster.cluster_id) {
            let error = Error::new(format!("{} and {} are in different etcd clusters", first.name, other.name));
            return Err(
                error.remedy("Run `nodeboot doctor` on those masters, and get them into a single etcd cluster first.")
            );
        }
        if roster.awaits(own) {
            return Ok(Verdict::Found);
        }
        let others = roster.members.iter().filter(|member| member.peer_urls != own.peer_urls && !member.is_learner);
        return Ok(Verdict::Join(others.filter_map(|member| member.client_urls.first().cloned()).collect()));
    }

    let doubts: Vec<_> = answers.iter().filter_map(|(peer, answer)| doubt(own, peer, answer)).collect();
    if !doubts.is_empty() {
        let cause =
            format!("this master has no etcd data, and nothing proves that the cluster is new: {}", doubts.join("; "));
        return Err(Error::new(cause).transient().remedy(
            "Bring those masters back, or run `nodeboot apply` on them if they are new. If no master has data and \
             some cannot be started yet, add `--set etcd.bootstrap=new` on the others.",
        ));
    }
    if own.is_joining || (own.bootstrap == Bootstrap::Join && rosters.is_empty()) {
        let error = Error::new(
            "this master is configured to join an existing etcd cluster, but none of the other masters is in one yet",
        );
        return Err(error.transient().remedy("If the cluster is new, add `--set etcd.bootstrap=auto`."));
    }
    Ok(Verdict::Found)
}

/// Why this answer leaves it open whether there is a cluster already.
fn doubt(own: &EtcdMember, peer: &EtcdPeer, answer: &Answer) -> Option<String> {
    let EtcdPeer { name, url } = peer;
    let lists_the_same = match answer {
        Answer::Silent(_) if own.bootstrap == Bootstrap::New => return None,
        Answer::Silent(reason) => return Some(format!("{name} does not answer at {url} ({reason})")),
        Answer::NoData(masters) => *masters == list_digest(own),
        Answer::Member(roster) => roster.awaits(own),
    };
    if lists_the_same { None } else { Some(format!("{name} has a different list of masters")) }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::super::beacon::Beacon;
    use super::*;
    use crate::component::etcd::testing::member;
    use crate::fetch::http::HttpConfig;
    use crate::x509::testing;

    fn silent() -> Answer {
        Answer::Silent("refused".into())
    }

    fn no_data() -> Answer {
        Answer::NoData(list_digest(&member(3)))
    }

    /// A cluster of these masters, each with whether it has served.
    fn cluster(id: &str, masters: &[(usize, bool)]) -> Answer {
        let entry = |&(index, has_served): &(usize, bool)| {
            let clients = Vec::from_iter(has_served.then(|| format!("https://192.0.2.{index}:2379")));
            let urls = [format!("https://192.0.2.{index}:2380")];
            serde_json::from_value(
                json!({"id": 1, "name": format!("m{index}"), "peerURLs": urls, "clientURLs": clients}),
            )
        };
        Answer::Member(Roster { cluster_id: id.into(), members: masters.iter().flat_map(entry).collect() })
    }

    fn unformed() -> Answer {
        cluster("a", &[(0, false), (1, false), (2, false)])
    }

    fn verdict(bootstrap: Bootstrap, answers: [Answer; 2]) -> Result<Verdict> {
        let own = EtcdMember { bootstrap, ..member(3) };
        decide(&own, &Vec::from_iter(own.initial_cluster[1..].iter().cloned().zip(answers)))
    }

    #[test]
    fn a_cluster_is_founded_only_once_every_other_master_is_known_to_be_new() {
        for answers in [[no_data(), no_data()], [unformed(), no_data()], [unformed(), unformed()]] {
            assert_eq!(verdict(Bootstrap::Auto, answers).unwrap(), Verdict::Found);
        }
        for answers in [[no_data(), silent()], [unformed(), silent()]] {
            let error = verdict(Bootstrap::Auto, answers).unwrap_err();
            assert!(
                error.is_transient() && error.cause.ends_with("m2 does not answer at https://192.0.2.2:2380 (refused)")
            );
        }
    }

    #[test]
    fn masters_with_different_lists_found_nothing() {
        for other in [Answer::NoData(list_digest(&member(5))), cluster("b", &[(1, false), (7, false)])] {
            let error = verdict(Bootstrap::New, [other, no_data()]).unwrap_err();
            assert!(error.cause.ends_with("m1 has a different list of masters"), "{error}");
        }
    }

    #[test]
    fn a_cluster_that_exists_is_joined_whatever_the_operator_has_vouched_for() {
        let through_m1 = Verdict::Join(vec!["https://192.0.2.1:2379".into()]);
        assert_eq!(verdict(Bootstrap::New, [cluster("a", &[(1, true)]), unformed()]).unwrap(), through_m1);
        assert_eq!(verdict(Bootstrap::New, [no_data(), silent()]).unwrap(), Verdict::Found);
    }

    #[test]
    fn a_late_founder_just_starts_but_one_that_has_served_joins_anew() {
        let listing_us = |has_served| [cluster("a", &[(0, has_served), (1, true), (2, true)]), silent()];
        assert_eq!(verdict(Bootstrap::Auto, listing_us(false)).unwrap(), Verdict::Found);
        assert!(matches!(verdict(Bootstrap::Auto, listing_us(true)).unwrap(), Verdict::Join(urls) if urls.len() == 2));
    }

    #[test]
    fn an_added_master_is_never_the_first_to_found() {
        assert!(verdict(Bootstrap::Join, [no_data(), no_data()]).unwrap_err().is_transient());
        assert_eq!(verdict(Bootstrap::Join, [unformed(), no_data()]).unwrap(), Verdict::Found);
    }

    #[test]
    fn neither_of_two_clusters_is_joined() {
        let error = verdict(Bootstrap::Auto, [cluster("a", &[(1, true)]), cluster("b", &[(2, true)])]).unwrap_err();
        assert!(!error.is_transient() && error.cause == "m1 and m2 are in different etcd clusters");
    }

    #[tokio::test]
    async fn only_a_beacon_under_the_clusters_ca_is_believed() {
        let ca = testing::authority("etcd");
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let beacon = Beacon::open(address, &testing::server(&ca, &["127.0.0.1"]), "list").await.unwrap();
        let trusting = |roots| {
            let client = HttpConfig { roots, ..HttpConfig::default() }.direct_client(Duration::from_secs(300)).unwrap();
            ask(client, format!("https://{address}"))
        };
        let (own, other) = (trusting(vec![ca.cert]), trusting(vec![testing::authority("other").cert]));
        let (own, other) = beacon.during(async { (own.await, other.await) }).await;
        assert!(matches!(own, Ok(Answer::NoData(list)) if list == "list"));
        assert!(other.is_err());
    }
}
