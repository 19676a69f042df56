//! This master's member: its peers, its entry in the cluster, and its data. Old data is moved aside, never deleted.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tokio::task::JoinSet;

use super::client::{Endpoint, Member, hexadecimal};
use super::etcdctl::Access;
use super::runner::Runner;
use super::static_pod::blank;
use super::static_pod::control::EtcdPod;
use super::{access, data, download};
use crate::error::{Error, Result};
use crate::facts::Facts;
use crate::secret::Url;
use crate::spec::node::{EtcdMember, Node};
use crate::spec::{Pairs, paths};
use crate::sys::root::Root;
use crate::sys::store::backups;
use crate::sys::system::System;

/// How long another member may take to answer.
pub const PEER_TIMEOUT: Duration = Duration::from_secs(3);
/// The name of the directory in which a snapshot is unpacked, beside the data.
const STAGING: &str = ".restoring";

/// The member that this master runs, with the means to reach it.
#[derive(Clone)]
pub struct LocalMember {
    pub config: EtcdMember,
    pub endpoint: Endpoint,
    pub runner: Runner,
}

/// Another member that is part of a quorum.
pub struct QuorumPeer {
    pub endpoint: Endpoint,
    pub cluster_id: String,
}

/// Those of `peers` that are part of a quorum, all asked at once.
pub async fn with_quorum(peers: &[Endpoint]) -> Vec<QuorumPeer> {
    let mut tasks = JoinSet::new();
    for endpoint in peers.iter().cloned() {
        tasks.spawn(async move {
            let client = endpoint.connect_for(PEER_TIMEOUT).ok()?;
            client.require_quorum().await.ok()?;
            Some(QuorumPeer { endpoint, cluster_id: client.status().await.ok()?.cluster_id })
        });
    }
    tasks.join_all().await.into_iter().flatten().collect()
}

/// The members that `endpoint` lists. It is empty if that does not answer, which is usual while a cluster is broken.
pub async fn members_known_to(endpoint: &Endpoint) -> Result<Vec<Member>> {
    Ok(endpoint.connect_for(PEER_TIMEOUT)?.members().await.unwrap_or_default())
}

/// The client URL of the member at `peer_url`, which is taken to serve clients as `own` does.
pub fn client_url_beside(own: &EtcdMember, peer_url: &str) -> Option<String> {
    let own = own.flags.value("advertise-client-urls")?.split(',').next()?;
    let mut url = own.parse::<Url>().ok()?.expose().clone();
    url.set_host(peer_url.parse::<Url>().ok()?.expose().host_str()).ok()?;
    Some(url.to_string())
}

impl LocalMember {
    /// The node's own member. It is an error if the node runs none.
    pub fn of(node: &Node, facts: &Facts) -> Result<Self> {
        let (Some(master), Some(member)) = (node.master(), node.etcd_member()) else {
            return Err(Error::input("this node does not run an etcd member").remedy("Run this on a master."));
        };
        let Some(pod) = EtcdPod::of(node) else {
            return Ok(Self::in_unit(member.clone(), access::with_tools(node, master, facts)));
        };
        Ok(Self { config: member.clone(), endpoint: access::endpoint(node, master), runner: Runner::Pod(pod) })
    }

    /// A member that systemd runs.
    pub fn in_unit(config: EtcdMember, access: Access) -> Self {
        Self { config, endpoint: access.endpoint.clone(), runner: Runner::Unit(Box::new(access)) }
    }

    /// Saves its data at `path`. The file appears whole or not at all, and only root may read it.
    pub async fn save_snapshot(&self, root: &Root, system: &System, path: &Path) -> Result<()> {
        match &self.runner {
            Runner::Unit(access) => access.save_snapshot(system, root, path).await,
            Runner::Pod(_) => download::save_snapshot(&self.endpoint, root, path).await,
        }
    }

    /// Whether an entry of the cluster's list stands for this member. One that has never started has no name.
    pub fn is_own(&self, entry: &Member) -> bool {
        entry.name == self.config.name || entry.peer_urls.iter().any(|url| self.config.peer_urls.contains(url))
    }

    /// Whether the member has data to run on.
    pub fn has_data(&self, root: &Root) -> bool {
        !root.list(self.config.log()).is_empty()
    }

    /// Whether its data lists no other member, and so has a quorum whenever it runs.
    pub fn has_data_of_its_own(&self, root: &Root) -> bool {
        let members = data::members(&root.join(self.config.database())).unwrap_or_default();
        self.has_data(root) && matches!(&members[..], [only] if only.name == self.config.name)
    }

    /// Whether its data is that of a cluster which it has founded by accident.
    pub fn has_blank_data(&self, root: &Root) -> bool {
        matches!(self.runner, Runner::Pod(_)) && blank::is_blank_database(&root.join(self.config.database()))
    }

    /// Whether its data lists another member, as it does once others have joined that the config does not name.
    ///
    /// Data that etcd 3.3 has restored also lists this member as it was in the snapshot, under the same name.
    pub fn knows_others(&self, root: &Root) -> bool {
        let members = data::members(&root.join(self.config.database())).unwrap_or_default();
        members.len() > 1 && members.iter().any(|member| member.name != self.config.name)
    }

    /// The endpoints of the other members: those given, and those that the config or the local member lists.
    pub async fn peers(&self, given: &[Url]) -> Vec<Endpoint> {
        // Credentials that cannot be used show when the peers are asked.
        let listed = members_known_to(&self.endpoint).await.unwrap_or_default();
        self.client_urls_of_peers(given, &listed).iter().map(|url| self.endpoint.at(url)).collect()
    }

    fn client_urls_of_peers(&self, given: &[Url], listed: &[Member]) -> BTreeSet<String> {
        let mut urls: BTreeSet<_> = given.iter().map(|url| url.expose().to_string()).collect();
        let configured = self.config.initial_cluster.iter().map(|peer| (&peer.name, &peer.url));
        let listed = listed.iter().filter_map(|member| Some((&member.name, member.peer_urls.first()?)));
        for (name, peer_url) in configured.chain(listed) {
            if *name != self.config.name
                && let Some(url) = client_url_beside(&self.config, peer_url)
            {
                urls.insert(url);
            }
        }
        urls
    }

    /// Those of `peers` that are part of a quorum, but for any that has founded a blank cluster by accident.
    pub async fn in_service(&self, peers: &[Endpoint]) -> Vec<QuorumPeer> {
        let mut found = Vec::new();
        for peer in with_quorum(peers).await {
            if !self.is_blank(&peer.endpoint).await {
                found.push(peer);
            }
        }
        found
    }

    async fn is_blank(&self, endpoint: &Endpoint) -> bool {
        let (Runner::Pod(pod), Ok(client)) = (&self.runner, endpoint.connect_for(PEER_TIMEOUT)) else { return false };
        blank::is_blank(&client, &pod.key_prefix).await.unwrap_or(false)
    }

    /// A member to join through, once it is sure that the cluster keeps its quorum without this master, and that this
    /// master's data is not a cluster of its own.
    pub async fn healthy_peer(&self, root: &Root, given: &[Url]) -> Result<Endpoint> {
        let peers = self.peers(given).await;
        let mut healthy = self.in_service(&peers).await;
        let Some(peer) = healthy.pop() else { return self.peer_that_awaits_us(peers).await };
        if healthy.iter().any(|other| other.cluster_id != peer.cluster_id) {
            let error = Error::new("the other masters are not all in the same etcd cluster");
            return Err(error
                .remedy(format!("Stop etcd on the masters that have the old data: {}.", self.runner.how_to_stop())));
        }
        self.require_no_cluster_of_its_own(root, &peer).await?;
        let mut others = peer.endpoint.connect()?.members().await?;
        self.require_quorum_without_it(&others)?;
        others.retain(|member| !self.is_own(member));
        let answers = peer.endpoint.ask_each(&others, PEER_TIMEOUT).await;
        // etcd adds no member while another is down, and by then this one would be gone.
        if let Some((silent, _)) = others.iter().zip(answers).find(|(_, answer)| answer.is_none()) {
            let error = Error::new(format!("the member {} does not answer", silent.title()));
            return Err(error.remedy("Repair it first, or remove it with `nodeboot etcd remove-member`."));
        }
        Ok(peer.endpoint)
    }

    /// The member is stopped before it is taken out, and one voter of two cannot take the other out.
    fn require_quorum_without_it(&self, members: &[Member]) -> Result<()> {
        let voters: Vec<_> = members.iter().filter(|member| !member.is_learner).collect();
        if voters.len() > 2 || !voters.iter().any(|member| self.is_own(member)) {
            return Ok(());
        }
        Err(Error::input("the cluster has only two members, so it has no quorum without this one").remedy(format!(
            "Nothing was changed. Add a third master first. Or take a snapshot on the other master, stop etcd here \
             ({}), run `nodeboot etcd restore` there, and then run this again.",
            self.runner.how_to_stop()
        )))
    }

    async fn require_no_cluster_of_its_own(&self, root: &Root, peer: &QuorumPeer) -> Result<()> {
        let is_apart = match with_quorum(std::slice::from_ref(&self.endpoint)).await.pop() {
            Some(own) => own.cluster_id != peer.cluster_id && !self.is_blank(&own.endpoint).await,
            None => self.has_data_of_its_own(root) && !self.has_blank_data(root),
        };
        if !is_apart {
            return Ok(());
        }
        let cause = format!(
            "this master's data has a quorum of its own, and etcd at {} belongs to a different cluster, with ID {}",
            peer.endpoint.url,
            hexadecimal(&peer.cluster_id)
        );
        Err(Error::input(cause).remedy(format!(
            "Nothing was changed. Decide which cluster to keep. On each master of the other cluster, stop etcd ({}) \
             and move {} aside; then run this command on each of them.",
            self.runner.how_to_stop(),
            self.data().display()
        )))
    }

    /// A peer to which a run that was cut short has added this master, so that it has no quorum without it.
    async fn peer_that_awaits_us(&self, peers: Vec<Endpoint>) -> Result<Endpoint> {
        for peer in peers {
            if members_known_to(&peer).await?.iter().any(|member| self.is_own(member) && member.name.is_empty()) {
                return Ok(peer);
            }
        }
        Err(Error::new("no other master has a quorum")
            .remedy("Repair the other masters, specify a healthy one with --peer URL, or use `nodeboot etcd restore`."))
    }

    /// The flags of a cluster that has this member alone.
    pub fn sole_member_flags(&self) -> Pairs {
        let EtcdMember { name, peer_urls, .. } = &self.config;
        let entries: Vec<_> = peer_urls.iter().map(|url| format!("{name}={url}")).collect();
        Pairs::from_iter([
            ("name", name.clone()),
            ("initial-advertise-peer-urls", peer_urls.join(",")),
            ("initial-cluster", entries.join(",")),
            // A new one, so that no member of the old cluster is taken for one of this.
            ("initial-cluster-token", format!("restored-{:016x}", fastrand::u64(..))),
        ])
    }

    /// Fails if the cluster may still be alive without this master, so that a restore would make a second one.
    pub async fn require_no_quorum_elsewhere(&self, given: &[Url]) -> Result<()> {
        let peers = self.peers(given).await;
        let others = self.config.cluster_size.saturating_sub(1);
        if peers.len() < others {
            let known = peers.len();
            let cause = format!("only {known} of the {others} other masters are known, and they may have a quorum");
            return Err(Error::input(cause).remedy("Specify each of the other masters with --peer URL."));
        }
        if let Some(peer) = self.in_service(&peers).await.pop() {
            let cause =
                format!("etcd at {} has a quorum, so a restore would create a second cluster", peer.endpoint.url);
            let stop = self.runner.how_to_stop();
            let remedy =
                format!("Use `nodeboot etcd replace-member`, or stop etcd on the other masters first: {stop}.");
            return Err(Error::input(cause).remedy(remedy));
        }
        Ok(())
    }

    /// The directory of the data that the member runs on.
    pub fn data(&self) -> PathBuf {
        self.config.data_directory.join("member")
    }

    /// Where data goes that is moved aside now.
    pub fn place_for_old_data(&self) -> PathBuf {
        self.config.data_directory.join(format!("member.before-{}", backups::name(SystemTime::now())))
    }

    /// Moves the data of a member that has left its cluster aside, so that the machine may join again.
    pub fn retire_data(&self, root: &Root) -> Result<()> {
        if root.exists(self.data()) {
            root.rename(&self.data(), &self.place_for_old_data())?;
        }
        root.remove(paths::ETCD_HAS_HAD_DATA.as_ref())
    }

    /// Where a restore unpacks its snapshot.
    pub fn staging_directory(&self) -> PathBuf {
        self.config.data_directory.join(STAGING)
    }

    /// Makes the data that a restore has put in `staged` the member's own.
    pub fn take_data_from(&self, root: &Root, staged: &Path) -> Result<()> {
        root.rename(&staged.join("member"), &self.data())?;
        // An empty directory that stays does no harm.
        let _ = std::fs::remove_dir(root.join(staged));
        Ok(())
    }
}

/// The data in a member's directory, with all that has been moved aside or unpacked there.
pub fn data_in(root: &Root, directory: &Path) -> Vec<PathBuf> {
    let mut entries = root.list(directory);
    entries.retain(|path| {
        path.file_name().is_some_and(|name| name == STAGING || name.to_string_lossy().starts_with("member"))
    });
    entries
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::TestNode;
    use crate::golden::support::http::{Reply, Server};

    fn first_of(masters: usize, server: &Server) -> LocalMember {
        LocalMember::of(TestNode::master(masters, server).node(), &Facts::default()).unwrap()
    }

    fn entry(name: &str, host: u8) -> Member {
        serde_json::from_value(json!({"name": name, "peerURLs": [format!("http://127.0.0.{host}:2380")]})).unwrap()
    }

    #[test]
    fn peers_are_the_configs_and_the_clusters_each_once_and_on_this_members_client_port() {
        let server = Server::start();
        let listed = [entry("m0", 1), entry("m1", 2), entry("added-later", 9)];
        let urls = first_of(3, &server).client_urls_of_peers(&[], &listed);
        let expected = ["127.0.0.2", "127.0.0.3", "127.0.0.9"].map(|host| server.url("/").replace("127.0.0.1", host));
        assert_eq!(urls, BTreeSet::from(expected));
    }

    #[tokio::test]
    async fn a_restore_is_refused_while_some_masters_are_unknown() {
        let server = Server::start();
        server.serve("/v3/cluster/member/list", Reply::status(503));
        let mut member = first_of(1, &server);
        assert!(member.require_no_quorum_elsewhere(&[]).await.is_ok());
        member.config.cluster_size = 3;
        let error = member.require_no_quorum_elsewhere(&[]).await.unwrap_err();
        assert!(error.cause.starts_with("only 0 of the 2 other masters"), "{error}");
    }

    #[test]
    fn one_voter_of_two_is_not_replaced_but_a_learner_or_a_stranger_is() {
        let member = first_of(2, &Server::start());
        let verdict = |members: &[Member]| member.require_quorum_without_it(members).is_ok();
        assert!(!verdict(&[entry("m0", 1), entry("m1", 2)]));
        assert!(verdict(&[entry("m0", 1), entry("m1", 2), entry("m2", 3)]) && verdict(&[entry("m1", 2)]));
        let mut learner = entry("m0", 1);
        learner.is_learner = true;
        assert!(verdict(&[learner, entry("m1", 2)]));
    }

    #[test]
    fn data_that_was_moved_aside_or_unpacked_counts_as_the_members() {
        let machine = TestNode::unknown();
        let root = &machine.cx.root;
        let member = first_of(1, &Server::start());
        machine.write("/var/lib/etcddisk/member/snap/db", "data");
        machine.write("/var/lib/etcddisk/lost+found/1", "");
        machine.write(member.staging_directory().join("member/snap/db"), "data");
        let aside = member.place_for_old_data();
        root.rename(&member.data(), &aside).unwrap();
        assert_eq!(data_in(root, &member.config.data_directory), [member.staging_directory(), aside]);
    }
}
