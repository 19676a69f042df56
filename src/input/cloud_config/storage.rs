//! A node's `disk_setup`, `fs_setup` and `mounts` keys, where each disk has one file system.

use std::path::PathBuf;

use serde_json::Value;

use super::devices::{address, has_several_partitions, is_ephemeral};
use super::values::{fields, is_true, list, scalar, texts};
use crate::spec::{Disk, Mount, Problems};

const NEVER_OVERWRITES: &str = "`overwrite` is ignored: nodeboot formats only a blank disk";

/// The disks to format, each with its mount point, and the mounts of anything else.
pub fn read(document: &Value, problems: &mut Problems) -> (Vec<Disk>, Vec<Mount>) {
    let mut left_to_cloud_init = Vec::new();
    for (device, setup) in fields(&document["disk_setup"]) {
        let place = format!("disk_setup {device}");
        if is_true(&setup["overwrite"]) {
            problems.warn(&place, NEVER_OVERWRITES);
        }
        if has_several_partitions(setup) {
            problems
                .warn(&place, "nodeboot creates only one partition per disk; only cloud-init will set up this disk");
            if let Some(address) = address(device) {
                left_to_cloud_init.push(address);
            }
        }
    }
    let mut disks = Vec::new();
    for (index, setup) in list(document, "fs_setup", problems).iter().enumerate() {
        if let Some(disk) = disk(setup, &format!("fs_setup[{index}]"), problems)
            && !left_to_cloud_init.contains(&disk.device)
        {
            disks.push(disk);
        }
    }
    let mut mounts = Vec::new();
    for (index, entry) in list(document, "mounts", problems).iter().enumerate() {
        let Some(mount) = mount(entry, &format!("mounts[{index}]"), problems) else { continue };
        if let Some(disk) = disks.iter_mut().find(|disk| disk.mount_point.is_none() && is_source(disk, &mount)) {
            disk.mount_point = Some(mount.mount_point);
            disk.mount_options = mount.options;
        } else {
            mounts.push(mount);
        }
    }
    (disks, mounts)
}

fn disk(setup: &Value, place: &str, problems: &mut Problems) -> Option<Disk> {
    let device =
        problems.take(place, setup["device"].as_str().ok_or("has no device; the custom data may be truncated"))?;
    if is_ephemeral(device) {
        return None;
    }
    let filesystem = problems.take(place, scalar(&setup["filesystem"]).ok_or("has no filesystem"))?;
    if !setup["cmd"].is_null() || filesystem == "swap" {
        problems.warn(place, "nodeboot does not create swap or run `cmd`; only cloud-init will set this up");
        return None;
    }
    if is_true(&setup["overwrite"]) {
        problems.warn(place, NEVER_OVERWRITES);
    }
    let device =
        problems.take(place, address(device).ok_or("its device must be an Azure LUN link or a path in /dev"))?;
    Some(Disk {
        device,
        filesystem,
        label: scalar(&setup["label"]),
        mkfs_options: texts(&setup["extra_opts"]),
        mount_point: None,
        mount_options: None,
    })
}

/// An entry lists the fields of a line of fstab.
fn mount(entry: &Value, place: &str, problems: &mut Problems) -> Option<Mount> {
    let field = |index: usize| scalar(&entry[index]);
    let (Some(source), Some(_)) = (field(0), entry.get(1)) else {
        problems.error(place, "must list a device and a mount point; the custom data may be truncated");
        return None;
    };
    if is_ephemeral(&source) {
        return None;
    }
    let Some(mount_point) = field(1).map(PathBuf::from).filter(|path| path.is_absolute()) else {
        problems.warn(place, format!("{source} has no mount point; only cloud-init will act on this"));
        return None;
    };
    Some(Mount { source, mount_point, filesystem: field(2), options: field(3) })
}

fn is_source(disk: &Disk, mount: &Mount) -> bool {
    match mount.source.strip_prefix("LABEL=") {
        Some(label) => disk.label.as_deref() == Some(label),
        None => address(&mount.source).is_some_and(|address| address == disk.device),
    }
}
