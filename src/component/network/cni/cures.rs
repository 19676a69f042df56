//! What `repair` does to the pod network.

use std::fs::File;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use ipnet::IpNet;

use super::host;
use super::records::{self, Lease};
use crate::component::check::Treatment;
use crate::component::kubelet::unit::KUBELET;
use crate::component::runtime::client::RuntimeAccess;
use crate::component::runtime::sandbox::Sandbox;
use crate::engine::context::Context;
use crate::error::{Result, ResultExt};
use crate::sys::abandonable;
use crate::sys::process::Command;
use crate::sys::root::{Attributes, Root};
use crate::sys::store::set_aside;

/// Takes the lock under which `host-local` changes a network's leases.
async fn lock_leases(root: &Root, directory: &Path) -> Result<File> {
    let directory = root.join(directory);
    abandonable(move || {
        let lock = || {
            std::fs::create_dir_all(&directory)?;
            let file = File::options().create(true).append(true).open(directory.join("lock"))?;
            file.lock().map(|()| file)
        };
        lock().with_context(|| format!("cannot lock {}", directory.display()))
    })
    .await
}

async fn set_all_aside(cx: &Context, files: &[PathBuf]) -> Result<()> {
    for file in files {
        cx.write(|| set_aside::file(&cx.root, cx.shared.options.started, file)).await?;
    }
    Ok(())
}

/// Sets aside the leases that no sandbox has. The kubelet is stopped first, so that no pod is starting.
#[derive(Debug)]
pub struct ReleaseLeases {
    pub directory: PathBuf,
    pub runtime: RuntimeAccess,
}

#[async_trait]
impl Treatment for ReleaseLeases {
    fn summary(&self) -> String {
        format!(
            "set aside the leases in {} that belong to no pod sandbox, and restart the kubelet",
            self.directory.display()
        )
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.system.systemd.stop(KUBELET).await?;
        let _lock = lock_leases(&cx.root, &self.directory).await?;
        let leases = Lease::all(&cx.root, &self.directory);
        let sandboxes = self.runtime.client(&cx.root, &cx.system).all_sandboxes().await?;
        let files: Vec<_> = records::leaked(&cx.root, leases, &sandboxes).into_iter().map(|lease| lease.path).collect();
        set_all_aside(cx, &files).await
    }
}

/// Writes the leases of running pods again, so that their addresses are not given out twice.
#[derive(Debug)]
pub struct RestoreLeases {
    pub directory: PathBuf,
    pub leases: Vec<Lease>,
}

#[async_trait]
impl Treatment for RestoreLeases {
    fn summary(&self) -> String {
        "recreate the leases of the running pods".into()
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let _lock = lock_leases(&cx.root, &self.directory).await?;
        for lease in self.leases.iter().filter(|lease| !cx.root.exists(&lease.path)) {
            let content = format!("{}\r\neth0", lease.holder);
            cx.write(|| cx.root.write(&lease.path, Attributes::mode(0o644), content.as_bytes())).await?;
        }
        Ok(())
    }
}

/// Stops sandboxes, whose pods the kubelet then starts on the present network.
#[derive(Debug)]
pub struct RestartPods {
    pub sandboxes: Vec<Sandbox>,
    pub runtime: RuntimeAccess,
}

/// The first few pods by name, and how many more there are.
pub fn pod_names(sandboxes: &[Sandbox]) -> String {
    const NAMED: usize = 3;
    let names: Vec<_> = sandboxes.iter().take(NAMED).map(|sandbox| sandbox.pod.as_str()).collect();
    match sandboxes.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

#[async_trait]
impl Treatment for RestartPods {
    fn summary(&self) -> String {
        format!("restart {}", pod_names(&self.sandboxes))
    }

    fn ends_pods(&self) -> bool {
        true
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let runtime = self.runtime.client(&cx.root, &cx.system);
        for present in runtime.all_sandboxes().await? {
            if self.sandboxes.iter().any(|sandbox| sandbox.id == present.id) {
                runtime.stop_sandbox(&present.id).await?;
            }
        }
        Ok(())
    }
}

/// Moves the node to the ranges that the cluster has given it. containerd makes the new config when the kubelet starts.
#[derive(Debug)]
pub struct MoveToRanges {
    pub ranges: Vec<IpNet>,
    /// Every CNI config, for containerd makes none while it can read another.
    pub configs: Vec<PathBuf>,
    pub bridge: Option<String>,
    pub lease_directory: PathBuf,
    pub runtime: RuntimeAccess,
    /// Whether the check saw a pod outside the ranges.
    pub has_pods: bool,
}

/// Whether a sandbox has an address that none of `ranges` holds.
pub fn lies_outside(sandbox: &Sandbox, ranges: &[IpNet]) -> bool {
    sandbox.addresses.iter().any(|address| !ranges.iter().any(|range| range.contains(address)))
}

#[async_trait]
impl Treatment for MoveToRanges {
    fn summary(&self) -> String {
        let configs: Vec<_> = self.configs.iter().map(|path| path.to_string_lossy()).collect();
        let pods = if self.has_pods { " and every pod that has an old address" } else { "" };
        format!("set aside {}, clear the bridge's old address, and restart the kubelet{pods}", configs.join(", "))
    }

    fn ends_pods(&self) -> bool {
        self.has_pods
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.system.systemd.stop(KUBELET).await?;
        // This comes first, for the runtime needs the old config to take a sandbox's network down.
        let runtime = self.runtime.client(&cx.root, &cx.system);
        for sandbox in runtime.networked_sandboxes().await? {
            if lies_outside(&sandbox, &self.ranges) {
                runtime.stop_sandbox(&sandbox.id).await?;
            }
        }
        if let Some(bridge) = self.bridge.as_deref().filter(|bridge| host::is_up(&cx.root, bridge).is_some()) {
            for old in host::addresses(&cx.system, bridge).await? {
                if !self.ranges.contains(&old.trunc()) {
                    cx.system
                        .run(&Command::new("ip").args(["address", "delete", &old.to_string(), "dev", bridge]))
                        .await?;
                }
            }
        }
        let mut leases = Lease::all(&cx.root, &self.lease_directory);
        leases.retain(|lease| !self.ranges.iter().any(|range| range.contains(&lease.address)));
        let files: Vec<_> = leases.into_iter().map(|lease| lease.path).chain(self.configs.clone()).collect();
        set_all_aside(cx, &files).await
    }
}

/// Puts the bridge right under the running pods, with these arguments of `ip`.
#[derive(Debug)]
pub struct MendBridge(pub Vec<String>);

#[async_trait]
impl Treatment for MendBridge {
    fn summary(&self) -> String {
        self.0.iter().map(|words| format!("ip {words}")).collect::<Vec<_>>().join("; ")
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        for words in &self.0 {
            cx.system.run(&Command::new("ip").args(words.split(' '))).await?;
        }
        Ok(())
    }
}
