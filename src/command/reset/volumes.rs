//! Unmounts what pods have left mounted. Deleting through a mount would empty a persistent volume.

use std::path::Path;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::retry::reporter::Reporter;
use crate::sys::disk::fstab;
use crate::sys::process::Command;
use crate::sys::root::Root;
use crate::sys::system::System;

/// How long an unmount may take before the volume's server counts as gone.
const TIMEOUT: Duration = Duration::from_secs(20);
/// Past this many, something must be mounting them again.
const MAX_UNMOUNTS: usize = 10_000;

/// Whether a mount point is a pod's volume or network namespace. The kubelet's directory itself may be a disk.
fn belongs_to_pod(path: &Path) -> bool {
    let is_below = |directory: &str| path.starts_with(directory) && path != Path::new(directory);
    is_below("/var/lib/kubelet") || (is_below("/run/netns") && path.to_string_lossy().contains("/cni-"))
}

/// Unmounts them all, the newest first. One that hangs is detached, which takes it out of reach just as well.
pub async fn unmount_all(root: &Root, system: &System, reporter: &Reporter) -> Result<()> {
    let mut hung = None;
    for _ in 0..MAX_UNMOUNTS {
        let Some(mount) = fstab::mounted(root)?.into_iter().rfind(|mount| belongs_to_pod(&mount.path)) else {
            return Ok(());
        };
        let shown = mount.path.display();
        reporter.progress(format!("unmounting {shown}"));
        // By a child, for a thread that is stuck in the kernel would keep this process, and its lock, from ending.
        let umount = Command::new("umount").args(["--no-canonicalize", "--internal-only"]);
        if hung.as_ref() == Some(&mount.path) {
            system.run(&umount.arg("--lazy").arg(&mount.path)).await?;
        } else if let Ok(ended) = tokio::time::timeout(TIMEOUT, system.run(&umount.arg(&mount.path))).await {
            ended.map_err(|error| {
                error.remedy(format!("Run `fuser -vm {shown}` to see which processes are using it."))
            })?;
        } else {
            reporter.warn(format!("{shown} does not answer, so it is detached with a lazy unmount"));
            hung = Some(mount.path);
        }
    }
    Err(Error::new("pod volumes keep being mounted again after they are unmounted"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kubelets_own_disk_and_other_namespaces_stay_mounted() {
        for path in ["/var/lib/kubelet/pods/1/volumes/nfs/data", "/run/netns/cni-1234"] {
            assert!(belongs_to_pod(Path::new(path)), "{path}");
        }
        for path in ["/var/lib/kubelet", "/var/lib/kubelet-old/a", "/var/lib/etcddisk", "/run/netns", "/run/netns/vpn"]
        {
            assert!(!belongs_to_pod(Path::new(path)), "{path}");
        }
    }
}
