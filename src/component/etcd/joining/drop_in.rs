//! The drop-in with which etcd starts as a newcomer to a cluster, and can found none.
//!
//! It outlasts a power cut. A cluster of one that has added a voter has no quorum until that member starts, and must
//! not have to wait for somebody to run nodeboot again.

use serde_json::json;

use crate::builder::{encode, template};
use crate::component::etcd::access;
use crate::component::etcd::client::Member;
use crate::error::Result;
use crate::spec::Pairs;
use crate::spec::node::EtcdMember;
use crate::sys::root::{Attributes, Root};
use crate::sys::store::state;
use crate::sys::system::System;

/// The drop-in's path. It is there from before the member is added until it has its vote.
pub const PATH: &str = "/etc/systemd/system/etcd.service.d/nodeboot-join.conf";
/// The file in the state directory that has its flags.
const FLAGS: &str = "etcd-join";

/// The flags that have `own` join `members`, whether or not they list it yet.
pub fn cluster_flags(own: &EtcdMember, members: &[Member]) -> Pairs {
    let mut entries = Vec::new();
    for member in members.iter().filter(|member| member.peer_urls != own.peer_urls) {
        entries.extend(member.peer_urls.iter().map(|url| format!("{}={url}", member.name)));
    }
    entries.extend(own.peer_urls.iter().map(|url| format!("{}={url}", own.name)));
    Pairs::from_iter([("initial-cluster", entries.join(",")), ("initial-cluster-state", "existing".into())])
}

/// All of its flags meanwhile.
fn flags(own: &EtcdMember, members: &[Member]) -> Pairs {
    let mut flags = own.flags.clone();
    flags.extend(cluster_flags(own, members).0);
    flags
}

/// Has the unit join `members` at its next start, without its guard against an empty disk.
pub async fn write(root: &Root, system: &System, own: &EtcdMember, members: &[Member]) -> Result<()> {
    let mount = own.mount.as_ref().map(|path| encode::unit_script_word(&path.to_string_lossy()));
    let values = json!({"flags": state::path(FLAGS), "mount": mount});
    let drop_in = template::render(include_str!("../../../../units/etcd-join.conf"), values)?;
    let flags = access::environment_file(&flags(own, members));
    if root.text(state::path(FLAGS)).as_deref() != Some(flags.trim()) || !root.exists(PATH) {
        root.write(&state::path(FLAGS), Attributes::mode(0o600), flags.as_bytes())?;
        root.write(PATH.as_ref(), Attributes::mode(0o644), drop_in.as_bytes())?;
        system.systemd.reload().await?;
    }
    Ok(())
}

/// Takes it away, if it is there.
pub async fn remove(root: &Root, system: &System) -> Result<()> {
    if root.exists(PATH) {
        root.remove(PATH.as_ref())?;
        system.systemd.reload().await?;
    }
    root.remove(&state::path(FLAGS))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::etcd::testing::{entry, member};

    #[test]
    fn the_flags_are_the_same_before_and_after_the_member_is_added() {
        let before = flags(&member(3), &[entry("m2", 2)]);
        assert_eq!(before.value("initial-cluster"), Some("m2=https://192.0.2.2:2380,m0=https://192.0.2.0:2380"));
        assert_eq!(before.value("initial-cluster-state"), Some("existing"));
        assert_eq!(flags(&member(3), &[entry("", 0), entry("m2", 2)]), before);
    }
}
