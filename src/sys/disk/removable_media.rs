//! A brief, read-only look into a disc or volume.

use std::path::{Path, PathBuf};

use nix::mount::umount;

use super::block::Device;
use crate::error::{Result, ResultExt};
use crate::sys::process::Command;
use crate::sys::system::System;

/// A medium that is mounted until this is dropped.
pub struct Mounted(PathBuf);

impl Mounted {
    /// Mounts `device` read-only. `kinds` are the file systems to try, with commas between them.
    pub async fn mount(system: &System, device: &Device, kinds: &str) -> Result<Self> {
        // Not a temporary directory, which would delete what it holds if the unmount failed.
        let directory = PathBuf::from(format!("/run/nodeboot-disc-{}", std::process::id()));
        std::fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
        let mounted = Self(directory);
        let mount = Command::new("mount").args(["-t", kinds, "-o", "ro,nosuid,nodev,noexec"]);
        system.run(&mount.arg(device.node()).arg(&mounted.0)).await?;
        Ok(mounted)
    }

    /// The directory that it is mounted on.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The names at its top level.
    pub fn names(&self) -> std::io::Result<Vec<String>> {
        self.0.read_dir()?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }
}

impl Drop for Mounted {
    fn drop(&mut self) {
        let _ = umount(&self.0);
        let _ = std::fs::remove_dir(&self.0);
    }
}
