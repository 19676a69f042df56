//! The root file system, the platform's temporary disk, and the user data's disks and mounts.

use std::path::Path;

use crate::builder::first_boot::BootBuilder;
use crate::cloud::Cloud;
use crate::engine::step::StepName;
use crate::order::phase::Phase;
use crate::resource::once::OnceKey;
use crate::resource::storage::grow::{GrowPartition, GrowRoot};
use crate::resource::storage::swap_file::SwapFile;
use crate::resource::storage::volume::{Filesystem, Layout, MountLine};
use crate::spec::machine::{Machine, SWAP};

/// Grows the partitions and the root file system, and prepares the temporary disk.
pub fn add_own_disks(plan: &mut BootBuilder<'_>, machine: &Machine, cloud: Option<&dyn Cloud>) {
    let growth = &machine.growth;
    let is_disabled = plan.base().facts.installed.has_growroot_disabled && !growth.ignores_marker;
    let mut root = GrowRoot { grows_partition: false, grows_filesystem: growth.grows_root_filesystem };
    for path in growth.partitions.iter().filter(|_| !is_disabled) {
        if path == Path::new("/") {
            root.grows_partition = true;
        } else {
            let name = StepName::task_for("grow", path.to_string_lossy(), format!("partition of {}", path.display()));
            plan.every_boot(Phase::Disks, name, GrowPartition(path.clone()));
            // Two may lie on one disk.
            plan.next_turn();
        }
    }
    if root.grows_partition || root.grows_filesystem {
        plan.every_boot(Phase::Disks, StepName::task("grow-root", "root file system"), root);
    }
    if let Some(cloud) = cloud {
        cloud.add_scratch_disk(plan, &machine.scratch);
    }
}

/// Adds the partitions, file systems and mounts that the user data lists.
pub fn add_listed_disks(plan: &mut BootBuilder<'_>, machine: &Machine) {
    for layout in &machine.layouts {
        let name = StepName::task_for("partitions", layout.disk.to_string(), format!("partitions of {}", layout.disk));
        plan.once(Phase::Disks, name, OnceKey::Partitions(&layout.disk), Layout(layout.clone()));
    }
    // In their order, for two may choose among the same partitions, and one mount may lie in another.
    for (filesystem, place) in machine.filesystems.iter().zip(1..) {
        let label = format!("file system {place}, on {}", filesystem.volume);
        let name = StepName::task_for("filesystem", place.to_string(), label);
        plan.next_turn();
        plan.once(Phase::Disks, name, OnceKey::Filesystem(place, &filesystem.volume), Filesystem(filesystem.clone()));
    }
    for mount in &machine.mounts {
        plan.next_turn();
        if mount.filesystem == SWAP {
            let name = StepName::task_for("swap", &mount.source, format!("swap on {}", mount.source));
            plan.once(Phase::Disks, name, OnceKey::Swap(&mount.source), MountLine(mount.clone()));
        } else {
            let path = mount.path.to_string_lossy();
            let name = StepName::task_for("mount", path.as_ref(), format!("mount {path}"));
            plan.once(Phase::Disks, name, OnceKey::Mount(&mount.path), MountLine(mount.clone()));
        }
    }
}

/// Adds the swap file. One on the temporary disk is made again whenever that has been replaced.
pub fn add_swap_file(plan: &mut BootBuilder<'_>, machine: &Machine) {
    let Some(file) = machine.swap_file.clone() else { return };
    let path = file.path.to_string_lossy().into_owned();
    let name = StepName::task_for("swap-file", &path, format!("swap file {path}"));
    let is_temporary = machine.scratch.holds(&file.path);
    plan.next_turn();
    if is_temporary {
        plan.every_boot(Phase::Disks, name, SwapFile { file, is_temporary });
    } else {
        plan.once(Phase::Disks, name, OnceKey::SwapFile, SwapFile { file, is_temporary });
    }
}
