//! The etcd that a command works on: as kubeadm's manifests have it, or else as the saved config does.

use std::path::Path;

use serde_json::Value;

use crate::command::CommandError;
use crate::command::load::{self, Loaded};
use crate::command::session::Session;
use crate::component::control_plane::{self, pods::API_SERVER};
use crate::component::etcd::client::Endpoint;
use crate::component::etcd::member::{LocalMember, client_url_beside, data_in};
use crate::component::etcd::runner::Runner;
use crate::component::etcd::{access, data, static_pod};
use crate::error::{Error, Result};
use crate::resource::storage::mount::mounted_at;
use crate::secret::Url;
use crate::spec::node::{EtcdLocation, Node};
use crate::spec::{Capability, manifest};
use crate::sys::root::Root;

const ETCD_PODS: &str = "/api/v1/namespaces/kube-system/pods?labelSelector=component%3Detcd,tier%3Dcontrol-plane";
/// The annotation by which kubeadm finds the members.
const CLIENT_URLS: &str = "kubeadm.kubernetes.io/etcd.advertise-client-urls";

/// The flags with which etcd would not run on `member` in its data directory alone, as a member of what that lists.
const UNSUPPORTED_FLAGS: [&str; 3] = ["wal-dir", "config-file", "force-new-cluster"];

/// A master's etcd.
pub enum Target {
    Local(Box<LocalMember>),
    /// The servers that the API server of a kubeadm master is given.
    External(Vec<Endpoint>),
}

/// This master's etcd.
pub fn find() -> Result<Target, CommandError> {
    let Loaded { node, facts, .. } = load::installed_node(None)?;
    if static_pod::manifest::is_lost(&Root::system(), &node) {
        let error = Error::input(format!("{} is missing or is not a valid pod manifest", static_pod::manifest::PATH));
        return Err(error.remedy(format!("First {}.", static_pod::manifest::HOW_TO_REPLACE)).into());
    }
    if !node.has(Capability::OwnConfig)
        && let Some(master) = node.master()
        && let EtcdLocation::External(first) = &master.etcd
    {
        let (endpoint, flags) = (access::endpoint(&node, master), manifest::flags(&node.spec, API_SERVER));
        let servers = flags.value("etcd-servers").unwrap_or(first).split(',');
        return Ok(Target::External(servers.map(|url| endpoint.at(url.trim())).collect()));
    }
    Ok(Target::Local(Box::new(LocalMember::of(&node, &facts)?)))
}

/// This master's own member. It is an error if it runs none.
pub fn local_member() -> Result<LocalMember, CommandError> {
    match find()? {
        Target::Local(member) => Ok(*member),
        Target::External(servers) => {
            let urls: Vec<_> = servers.iter().map(|server| server.url.as_str()).collect();
            let error = Error::input(format!("this master runs no etcd member: its etcd is at {}", urls.join(", ")));
            Err(error
                .remedy("Use etcd's own tools on those machines. Only `snapshot` and `members` work from here.")
                .into())
        }
    }
}

/// The same, if its data can be replaced as it is set up now.
pub fn replaceable_member(root: &Root) -> Result<LocalMember, CommandError> {
    let member = local_member()?;
    if let Runner::Pod(_) = member.runner {
        require_replaceable(root, &member)?;
    }
    Ok(member)
}

/// nodeboot sets a static pod up in no way, so it takes the flags and the disk as it finds them.
fn require_replaceable(root: &Root, member: &LocalMember) -> Result<()> {
    let is_set = |flag: &&str| member.config.flags.value(flag).is_some_and(|value| !["", "false"].contains(&value));
    if let Some(flag) = UNSUPPORTED_FLAGS.into_iter().find(is_set) {
        let error =
            Error::input(format!("nodeboot cannot replace etcd's data because its static pod manifest sets --{flag}"));
        return Err(error.remedy("Nothing was changed. Remove that flag, or use etcd's own tools."));
    }
    if let Some(mount) = &member.config.mount
        && mounted_at(root, mount)?.is_none()
    {
        let error = Error::input(format!("{} is not mounted, and etcd's data belongs on it", mount.display()));
        return Err(error.remedy("Nothing was changed. Mount that disk, or a replacement, and run this command again."));
    }
    Ok(())
}

/// The client URLs in `given`, with those of the masters that a static pod's manifest does not list.
///
/// kubeadm lists only the masters that were there when this one came. The others are in the member's data, old or present,
/// in any `snapshot`, and in the cluster if its endpoint still answers.
pub async fn with_other_masters(
    session: &mut Session,
    member: &LocalMember,
    given: &[Url],
    snapshot: Option<&Path>,
) -> Result<Vec<Url>, CommandError> {
    let mut urls = given.to_vec();
    if let Runner::Pod(_) = member.runner {
        let (root, node) = (session.root.clone(), load::installed_node(None)?.node);
        let mut found = listed_in_data(&root, member, snapshot);
        // The cluster is often down when this is asked.
        let ask = async |_: &_| Ok(listed_in_cluster(&root, &node).await.unwrap_or_default());
        found.extend(session.run_with_deadline("peers", ask).await?);
        let own = member.config.peer_urls.iter().filter_map(|url| client_url_beside(&member.config, url)?.parse().ok());
        let own: Vec<Url> = own.collect();
        for url in found.iter().filter_map(|url| url.parse::<Url>().ok()) {
            if !own.iter().chain(&urls).any(|known| known.expose() == url.expose()) {
                urls.push(url);
            }
        }
    }
    Ok(urls)
}

fn listed_in_data(root: &Root, member: &LocalMember, snapshot: Option<&Path>) -> Vec<String> {
    let directories = data_in(root, &member.config.data_directory);
    let databases = directories.iter().map(|directory| root.join(directory.join("snap/db")));
    let mut urls = Vec::new();
    for database in databases.chain(snapshot.map(Path::to_owned)) {
        for other in data::members(&database).unwrap_or_default().iter().filter(|entry| !member.is_own(entry)) {
            urls.extend(other.peer_urls.first().and_then(|url| client_url_beside(&member.config, url)));
        }
    }
    urls
}

async fn listed_in_cluster(root: &Root, node: &Node) -> Result<Vec<String>> {
    let mut api = control_plane::access::api(node);
    // Any master may be behind the cluster's endpoint.
    if let Some(endpoint) = &node.spec.cluster.admin_server {
        api.url = endpoint.expose().to_owned();
    }
    let list = api.connect(root)?.object(ETCD_PODS).await?;
    let pods = list["items"].as_array().map_or(&[][..], Vec::as_slice);
    let first_url = |pod: &Value| Some(pod["metadata"]["annotations"][CLIENT_URLS].as_str()?.split(',').next()?.into());
    Ok(pods.iter().filter_map(first_url).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::testing::{database_of, local_member};
    use crate::engine::fixture::Fixture;

    #[test]
    fn a_log_elsewhere_a_forced_cluster_and_a_disk_that_is_not_mounted_are_refused() {
        let machine = Fixture::new();
        machine.write("/proc/self/mountinfo", "");
        let verdict = |flag: &str, value: &str, mount: Option<&str>| {
            let mut member = local_member(1);
            member.config.flags.insert(flag.into(), value.into());
            member.config.mount = mount.map(Into::into);
            require_replaceable(&machine.cx.root, &member).map_err(|error| error.cause)
        };
        assert_eq!(verdict("force-new-cluster", "false", None), Ok(()));
        assert!(verdict("force-new-cluster", "true", None).unwrap_err().contains("--force-new-cluster"));
        assert!(verdict("wal-dir", "/log", None).unwrap_err().contains("--wal-dir"));
        assert!(verdict("name", "m0", Some("/data")).unwrap_err().starts_with("/data is not mounted"));
    }

    #[test]
    fn the_other_masters_are_found_in_data_that_was_moved_aside_and_in_a_snapshot() {
        let machine = Fixture::new();
        let root = &machine.cx.root;
        let mut member = local_member(1);
        member.config.flags.insert("advertise-client-urls".into(), "https://192.0.2.0:2379".into());
        machine.write("/data/member/snap/db", database_of(&["m0"], &[]));
        assert!(listed_in_data(root, &member, None).is_empty());
        machine.write("/data/member.before-1/snap/db", database_of(&["m0", "m1"], &[]));
        assert_eq!(listed_in_data(root, &member, None), ["https://192.0.2.1:2379/"]);
        machine.write("/snapshot", database_of(&["m0", "m1", "m2"], &[]));
        assert!(
            listed_in_data(root, &member, Some(&root.join("/snapshot"))).contains(&"https://192.0.2.2:2379/".into())
        );
    }
}
