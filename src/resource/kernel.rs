//! The running kernel's settings and modules.

use std::collections::BTreeMap;
use std::path::PathBuf;

use async_trait::async_trait;
use nix::unistd::{AccessFlags, access};

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Result, ResultExt};
use crate::retry::backoff::Backoff;
use crate::sys::process::Command;
use crate::sys::root::Root;

/// Values that the running kernel must have.
pub struct Sysctls {
    pub values: BTreeMap<String, String>,
    /// Keys that the kubelet will not start without. Failing to set another is a warning.
    pub demanded: Vec<&'static str>,
}

/// The file that holds a sysctl's value.
pub fn sysctl_path(root: &Root, key: &str) -> PathBuf {
    // A key with slashes may have dots in its parts, as a VLAN's name does.
    let relative = if key.contains('/') { key.trim_start_matches('/').into() } else { key.replace('.', "/") };
    root.join("/proc/sys").join(relative)
}

impl Sysctls {
    fn differing<'a>(&'a self, root: &'a Root) -> impl Iterator<Item = (&'a String, &'a String)> {
        self.values.iter().filter(|(key, value)| {
            let current = std::fs::read_to_string(sysctl_path(root, key));
            !current.is_ok_and(|current| current.split_whitespace().eq(value.split_whitespace()))
        })
    }

    fn is_settable(&self, root: &Root, key: &str) -> bool {
        self.demanded.contains(&key) || access(&sysctl_path(root, key), AccessFlags::W_OK).is_ok()
    }
}

#[async_trait]
impl Resource for Sysctls {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let keys = self.differing(&cx.root).map(|(key, _)| key.as_str());
        let (settable, fixed): (Vec<_>, Vec<_>) = keys.partition(|key| self.is_settable(&cx.root, key));
        if !fixed.is_empty() {
            cx.reporter
                .warn(format!("these sysctls do not exist in this kernel or are read-only: {}", fixed.join(", ")));
        }
        Ok(Status::current_if(settable.is_empty(), ChangeKind::Other, format!("set {}", settable.join(", "))))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        for (key, value) in self.differing(&cx.root).filter(|(key, _)| self.is_settable(&cx.root, key)) {
            std::fs::write(sysctl_path(&cx.root, key), format!("{value}\n"))
                .with_context(|| format!("cannot set {key} to {value}"))?;
        }
        Ok(())
    }
}

/// A kernel module that must be loaded or built in.
pub struct Module(pub String);

impl Module {
    /// A module that is built in may have no directory in `/sys/module`.
    fn is_present(&self, root: &Root) -> bool {
        // If the list cannot be read, the other signs decide.
        let filesystems = root.text("/proc/filesystems").unwrap_or_default();
        root.exists(format!("/sys/module/{}", self.0.replace('-', "_")))
            || filesystems.split_whitespace().any(|name| name == self.0)
            || (self.0 == "br_netfilter" && root.exists("/proc/sys/net/bridge"))
            || (self.0 == "ip6_tables" && root.exists("/proc/net/ip6_tables_names"))
    }

    /// Whether modprobe has nothing to insert. Only it knows the aliases, and all that is built in.
    async fn needs_no_loading(&self, cx: &Context) -> bool {
        let rehearsal = Command::new("modprobe").args(["--dry-run", "--verbose", &self.0]);
        cx.system.run(&rehearsal).await.is_ok_and(|insertions| insertions.trim().is_empty())
    }
}

#[async_trait]
impl Resource for Module {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_current = self.is_present(&cx.root) || self.needs_no_loading(cx).await;
        Ok(Status::current_if(is_current, ChangeKind::Other, "load"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let load = Command::new("modprobe").arg(&self.0);
        cx.reporter.retry(Backoff::GENTLE.attempts(3), || cx.system.attempt(&load)).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    fn sysctl(key: &str, value: &str) -> Sysctls {
        Sysctls { values: [(key.into(), value.into())].into(), demanded: vec!["vm.overcommit_memory"] }
    }

    #[tokio::test]
    async fn the_kernels_own_spacing_is_no_difference() {
        let fixture = Fixture::new();
        fixture.write("/proc/sys/net/ipv4/tcp_rmem", "4096\t131072\n");
        assert_eq!(fixture.pending(&sysctl("net.ipv4.tcp_rmem", "4096 131072")).await, None);
    }

    #[tokio::test]
    async fn a_key_with_slashes_keeps_its_dots() {
        let fixture = Fixture::new();
        fixture.write("/proc/sys/net/ipv4/conf/eth0.7/rp_filter", "1\n");
        fixture.converge(&sysctl("net/ipv4/conf/eth0.7/rp_filter", "2")).await.unwrap();
        assert_eq!(fixture.read("/proc/sys/net/ipv4/conf/eth0.7/rp_filter").unwrap(), "2\n");
    }

    #[tokio::test]
    async fn a_key_that_the_kernel_lacks_is_a_warning_unless_the_kubelet_needs_it() {
        let fixture = Fixture::new();
        assert_eq!(fixture.pending(&sysctl("net.ipv4.tcp_tw_recycle", "0")).await, None);
        assert_eq!(
            fixture.warnings(),
            ["these sysctls do not exist in this kernel or are read-only: net.ipv4.tcp_tw_recycle"]
        );
        assert!(fixture.converge(&sysctl("vm.overcommit_memory", "1")).await.is_err());
    }

    #[tokio::test]
    async fn a_module_that_is_built_in_is_not_loaded() {
        let fixture = Fixture::new();
        fixture.write("/proc/filesystems", "nodev\toverlay\n");
        fixture.write("/proc/sys/net/bridge/bridge-nf-call-iptables", "1");
        fixture.write("/sys/module/nf_conntrack/refcnt", "0");
        for name in ["overlay", "br_netfilter", "nf-conntrack"] {
            fixture.converge(&Module(name.into())).await.unwrap();
        }
        assert_eq!(fixture.programs.calls(), [""; 0]);
    }

    #[tokio::test]
    async fn modprobe_decides_about_a_module_that_leaves_no_sign() {
        let fixture = Fixture::new();
        fixture.programs.prints("modprobe --dry-run --verbose ip_vs", "insmod /lib/modules/ip_vs.ko");
        fixture.programs.fails("modprobe --dry-run --verbose unknown", 1, "not found");
        for (name, is_due) in [("ip_vs", true), ("unknown", true), ("binfmt_script", false)] {
            assert_eq!(fixture.pending(&Module(name.into())).await.is_some(), is_due, "{name}");
        }
    }
}
