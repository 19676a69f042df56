//! The leases by which the kubelet, the scheduler and the controller manager show that they are at work.

use std::time::{Duration, SystemTime};

use super::client::Server;
use crate::component::pod::watch::age;
use crate::error::{Error, Result};
use crate::spec::{Pairs, Version};

/// A leader renews its lease every two seconds.
const FRESH: Duration = Duration::from_secs(5);

/// The components that elect a leader among the masters, each by a lease of its own name.
pub const ELECTED: [&str; 2] = ["kube-controller-manager", "kube-scheduler"];

/// Whether such a component's flags leave no doubt that it takes that lease.
pub fn is_taken_as_usual(flags: &Pairs, version: &Version) -> bool {
    version.is_at_least(1, 20)
        && flags.value("leader-elect").is_none_or(|elects| matches!(elects, "true" | "True" | "1"))
        && !flags.keys().any(|flag| flag == "config" || flag.starts_with("leader-elect-resource"))
}

/// When a lease was last renewed, by its holder's clock. `None` if there is none that this node may read.
pub async fn renewed(server: &Server, namespace: &str, name: &str) -> Result<Option<SystemTime>> {
    let lease = server.find(&format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}")).await?;
    Ok(lease.and_then(|lease| {
        // One that was given up has a time, but no holder.
        if lease["spec"]["holderIdentity"].as_str().is_none_or(str::is_empty) {
            return Some(SystemTime::UNIX_EPOCH);
        }
        humantime::parse_rfc3339(lease["spec"]["renewTime"].as_str()?).ok()
    }))
}

/// Tells whether a program has a leader, here or on another master, that is not the process which was replaced.
#[derive(Default)]
pub struct Leadership {
    /// When this master's process started, and the first renewal that was seen since.
    first_seen: Option<(SystemTime, SystemTime)>,
}

impl Leadership {
    /// Fails transiently unless the lease is being renewed since this master's process `started`.
    pub fn require_leader(&mut self, renewed: SystemTime, started: SystemTime) -> Result<()> {
        if self.first_seen.is_none_or(|(process, _)| process != started) {
            self.first_seen = Some((started, renewed));
        }
        // Another master's clock may differ from ours, so any later renewal counts too.
        let has_moved = self.first_seen.is_some_and(|(_, first)| renewed > first);
        if has_moved || (renewed > started && age(renewed) < FRESH) {
            return Ok(());
        }
        Err(Error::new("it is running, but no master has acquired its leader election lease").transient())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lease_counts_if_it_is_fresh_or_moves_but_not_as_the_old_process_left_it() {
        let ago = |seconds| SystemTime::now() - Duration::from_secs(seconds);
        assert!(Leadership::default().require_leader(ago(0), ago(600)).is_ok());
        assert!(Leadership::default().require_leader(ago(60), ago(600)).is_err());
        let (mut leadership, left, started) = (Leadership::default(), ago(40), ago(1));
        assert!(leadership.require_leader(left, started).is_err());
        assert!(leadership.require_leader(left, started).is_err());
        assert!(leadership.require_leader(ago(38), started).is_ok());
        assert!(leadership.require_leader(ago(38), ago(0)).is_err());
    }
}
