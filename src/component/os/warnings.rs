//! Things about the machine that will cause trouble later. They are warnings, for the node can start.

use std::net::IpAddr;

use async_trait::async_trait;
use nix::sys::statvfs::statvfs;

use crate::engine::context::Context;
use crate::error::Result;
use crate::facts::{Facts, RESOLVED_UPSTREAM, source_towards};
use crate::resource::wait::Probe;
use crate::spec::node::Node;
use crate::sys::blocking;

const MIN_FREE_BYTES: u64 = 1 << 30;
const MIN_FREE_INODES: u64 = 10_000;

/// A probe that always holds, and warns of the resolver, of free space and of the routes to etcd's peers.
pub struct PreflightWarnings {
    /// The file that the kubelet is told to give to pods. An empty name turns that off.
    pub resolver: Option<String>,
    /// What is done otherwise than the input says, because of what this machine is.
    pub departures: Vec<String>,
    /// The address that etcd's peers know this member by.
    pub own_address: Option<IpAddr>,
    /// The addresses of etcd's other members.
    pub peers: Vec<IpAddr>,
}

impl PreflightWarnings {
    fn check_resolver(&self, cx: &Context) {
        let usual = if cx.root.exists(RESOLVED_UPSTREAM) { RESOLVED_UPSTREAM } else { "/etc/resolv.conf" };
        let resolver = self.resolver.as_deref().unwrap_or(usual);
        if resolver.is_empty() {
            return;
        }
        // A file that cannot be read names no server, which is what the warning says.
        let text = cx.root.text(resolver).unwrap_or_default();
        if name_servers(&text).iter().all(IpAddr::is_loopback) {
            cx.reporter
                .warn(format!("{resolver} names no DNS server that pods can reach; set kubelet.config.resolvConf"));
        }
    }

    fn check_routes(&self, cx: &Context) {
        let Some(own) = self.own_address else { return };
        for &peer in &self.peers {
            if let Some(source) = source_towards(peer)
                && source != own
            {
                cx.reporter.warn(format!(
                    "packets to {peer} come from {source}, but the etcd member there expects them from {own}"
                ));
            }
        }
    }
}

fn check_free_space(cx: &Context) {
    let Ok(disk) = blocking(|| statvfs(&cx.root.join("/var/lib"))) else { return };
    let free_bytes = disk.blocks_available().saturating_mul(disk.fragment_size());
    let free_inodes = disk.files_available();
    // A file system that makes inodes as it needs them reports none.
    let lacks_inodes = disk.files() > 0 && free_inodes < MIN_FREE_INODES;
    if free_bytes < MIN_FREE_BYTES || lacks_inodes {
        cx.reporter.warn(format!("/var/lib has only {} MiB and {free_inodes} inodes free", free_bytes >> 20));
    }
}

#[async_trait]
impl Probe for PreflightWarnings {
    async fn look(&self, cx: &Context) -> Result<()> {
        for departure in &self.departures {
            cx.reporter.warn(departure);
        }
        self.check_resolver(cx);
        check_free_space(cx);
        self.check_routes(cx);
        Ok(())
    }
}

/// Says where the defaults have overruled the input. See [`PreflightWarnings::departures`].
pub fn departures(node: &Node, facts: &Facts) -> Vec<String> {
    let mut departures = Vec::new();
    if let Some(named) = node.given.kubelet.flags.value("resolv-conf")
        && let Some(used) = node.spec.kubelet.flags.value("resolv-conf")
        && named != used
    {
        departures.push(format!("this machine has no {named}, so pods will use {used} instead"));
    }
    if facts.is_first_run() && node.given.packages.upgrade_on_first_boot && !node.spec.packages.upgrade_on_first_boot {
        departures.push(
            "a baked image is not upgraded at its first boot, even if runUnattendedUpgradesOnBootstrap is set".into(),
        );
    }
    departures
}

/// The DNS servers that the text of a `resolv.conf` names.
pub fn name_servers(resolv_conf: &str) -> Vec<IpAddr> {
    resolv_conf.lines().filter_map(|line| line.strip_prefix("nameserver")?.trim().parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    fn warns_of_resolver(resolver: Option<&str>, upstream: Option<&str>) -> bool {
        let machine = Fixture::new();
        machine.write("/etc/resolv.conf", "nameserver 127.0.0.53\n");
        if let Some(text) = upstream {
            machine.write(RESOLVED_UPSTREAM, text);
        }
        let probe = PreflightWarnings {
            resolver: resolver.map(Into::into),
            departures: Vec::new(),
            own_address: None,
            peers: Vec::new(),
        };
        probe.check_resolver(&machine.cx);
        !machine.warnings().is_empty()
    }

    #[test]
    fn a_local_stub_is_warned_of_only_if_pods_would_be_given_it() {
        assert!(warns_of_resolver(None, None));
        assert!(!warns_of_resolver(None, Some("nameserver 192.0.2.53\n")));
        assert!(warns_of_resolver(Some("/etc/resolv.conf"), Some("nameserver 192.0.2.53\n")));
        assert!(!warns_of_resolver(Some(""), None));
    }
}
