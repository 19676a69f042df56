//! When a master's kubelet must be restarted in order to follow a change of its manifests.
//!
//! A kubelet that has not reached an API server since it started cannot finish tearing a static pod down, and so never
//! starts the pod's successor. If that pod is the API server, it would wait for ever.
//! Any other kubelet waits 10 to 15 seconds before it starts a successor, and a restart is the only way to skip that.

use std::collections::BTreeSet;
use std::time::SystemTime;

use crate::command::load::Loaded;
use crate::command::session::Session;
use crate::component::control_plane::pods::{API_SERVER, PodProcess};
use crate::component::kubelet::unit::KUBELET;
use crate::engine::journal;
use crate::spec::paths;

fn restarts_if(may_be_stuck: bool) -> BTreeSet<String> {
    if may_be_stuck { BTreeSet::from([KUBELET.to_owned()]) } else { BTreeSet::new() }
}

/// The units that a change must restart: the kubelet, if this master's API server is down.
pub fn restarts_for_change(session: &Session, loaded: &Loaded) -> BTreeSet<String> {
    let has_manifest = loaded.node.is_master() && session.root.exists(paths::manifest(API_SERVER));
    restarts_if(has_manifest && PodProcess::find(&session.root, API_SERVER).is_none())
}

/// The units that an undo must restart: the kubelet, if the API server is down or it may have known only that of the change.
pub async fn restarts_for_undo(session: &Session, change_began: SystemTime) -> BTreeSet<String> {
    if !journal::FILES.has(&session.root, &paths::manifest(API_SERVER)) {
        return BTreeSet::new();
    }
    let uptime = session.system.systemd.show(KUBELET).await.ok().and_then(|unit| unit.uptime());
    let is_older_than_change = uptime.zip(change_began.elapsed().ok()).is_some_and(|(uptime, age)| uptime > age);
    restarts_if(!is_older_than_change || PodProcess::find(&session.root, API_SERVER).is_none())
}
