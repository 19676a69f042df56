//! Azure's resource disk, which comes back with an empty NTFS whenever the VM has moved.

use async_trait::async_trait;

use crate::builder::first_boot::BootBuilder;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::engine::step::StepName;
use crate::error::Result;
use crate::order::phase::Phase;
use crate::resource::storage::device::{mkfs, settle};
use crate::resource::storage::disk::Disk;
use crate::resource::storage::scratch::{SharedDisk, with_nofail};
use crate::spec;
use crate::spec::DiskAddress;
use crate::spec::machine::{Scratch, ScratchPartition, Table};
use crate::sys::disk::block::{Device, Signatures};
use crate::sys::disk::removable_media::Mounted;

/// The label and the files, in lower case, of the NTFS that Azure makes.
const AZURES_LABEL: &str = "Temporary Storage";
const AZURES_FILES: [&str; 2] = ["dataloss_warning_readme.txt", "system volume information"];

/// Adds the step that prepares the disk. It runs at every boot, for the VM may have moved since the last.
pub fn add(plan: &mut BootBuilder<'_>, scratch: &Scratch) {
    let name = StepName::task("resource-disk", "resource disk");
    let Scratch { table, partitions, .. } = scratch.clone();
    if let Some(table) = table {
        let instance_id = plan.instance_id().into();
        plan.every_boot(Phase::Disks, name, PartitionedDisk { table, partitions, instance_id });
    } else if let Some(only) = partitions.into_iter().find(|partition| partition.mount.is_some()) {
        plan.every_boot(Phase::Disks, name, ResourceDisk(only));
    }
}

/// The resource disk with one file system, formatted and mounted. A VM size that has none is in order.
struct ResourceDisk(ScratchPartition);

impl ResourceDisk {
    fn disk(&self, device: &Device) -> Disk {
        let ScratchPartition { filesystem, label, mkfs_options, mount, .. } = self.0.clone();
        Disk::scratch(spec::Disk {
            device: DiskAddress::Path(device.node()),
            filesystem,
            label,
            mkfs_options,
            mount_options: mount.as_ref().and_then(|mount| mount.options.as_deref()).map(with_nofail),
            mount_point: mount.map(|mount| mount.path),
        })
    }
}

/// The resource disk with a table of the user data's. A VM size that has none is in order.
struct PartitionedDisk {
    table: Table,
    partitions: Vec<ScratchPartition>,
    instance_id: String,
}

impl PartitionedDisk {
    fn on<'a>(&'a self, disk: &'a Device) -> SharedDisk<'a> {
        SharedDisk { disk, table: &self.table, partitions: &self.partitions, instance_id: &self.instance_id }
    }
}

/// Whether all partitions but the last are Microsoft's reserved one, which is small and holds nothing.
async fn has_one_volume(cx: &Context, disk: &Device) -> Result<bool> {
    const MAX_RESERVED_SECTORS: u64 = 128 << 11;
    Ok(match &disk.partitions(&cx.root)[..] {
        [_] => true,
        [first, _] => first.sectors(&cx.root) <= MAX_RESERVED_SECTORS && first.probe(&cx.system).await?.kind.is_none(),
        _ => false,
    })
}

/// The last partition, if it has NTFS.
async fn ntfs(cx: &Context, disk: &Device) -> Result<Option<(Device, Signatures)>> {
    let Some(partition) = disk.partitions(&cx.root).pop() else { return Ok(None) };
    let found = partition.probe(&cx.system).await?;
    Ok((found.kind.as_deref() == Some("ntfs")).then_some((partition, found)))
}

/// Whether the NTFS holds nothing but what Azure put there, so that formatting it loses nothing.
async fn is_as_azure_left_it(cx: &Context, partition: &Device, found: &Signatures) -> bool {
    let is_azures = |name: String| AZURES_FILES.contains(&name.to_lowercase().as_str());
    match Mounted::mount(&cx.system, partition, "ntfs,ntfs3").await {
        Ok(mounted) => mounted.names().is_ok_and(|names| names.into_iter().all(is_azures)),
        // Only mount's words tell of a missing driver. Without one, this machine cannot have written to it.
        Err(error) => {
            error.cause.contains("unknown filesystem type")
                && found.label.as_ref().is_some_and(|label| label.replace('\\', "") == AZURES_LABEL)
        }
    }
}

#[async_trait]
impl Resource for ResourceDisk {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let Some(disk) = Device::resource_disk(&cx.root) else { return Ok(Status::Current) };
        match ntfs(cx, &disk).await? {
            Some(_) => Ok(Status::differs(ChangeKind::Other, "format it, if it holds only Azure's default files")),
            None => self.disk(&disk).check(cx).await,
        }
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Some(disk) = Device::resource_disk(&cx.root) else { return Ok(()) };
        if let Some((partition, found)) = ntfs(cx, &disk).await? {
            if !is_as_azure_left_it(cx, &partition, &found).await {
                cx.reporter
                    .warn(format!("{partition} has an NTFS file system that may hold data, so it was not formatted"));
                return Ok(());
            }
            mkfs(cx, &self.0.filesystem, self.0.label.as_deref(), &self.0.mkfs_options, &partition).await?;
            settle(&cx.root, &cx.system).await;
        }
        self.disk(&disk).apply(cx).await
    }
}

#[async_trait]
impl Resource for PartitionedDisk {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let Some(disk) = Device::resource_disk(&cx.root) else { return Ok(Status::Current) };
        let shared = self.on(&disk);
        if ntfs(cx, &disk).await?.is_some() || shared.is_unused(cx).await? {
            return Ok(Status::differs(ChangeKind::Other, "partition it, if it holds only Azure's default files"));
        }
        Ok(Status::current_if(shared.pending(cx).await?.is_empty(), ChangeKind::Other, "mount its partitions"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Some(disk) = Device::resource_disk(&cx.root) else { return Ok(()) };
        let shared = self.on(&disk);
        if shared.is_unused(cx).await? {
            shared.remake(cx).await?;
        } else if let Some((partition, found)) = ntfs(cx, &disk).await? {
            if !has_one_volume(cx, &disk).await? || !is_as_azure_left_it(cx, &partition, &found).await {
                cx.reporter
                    .warn(format!("{disk} has an NTFS file system and may hold data, so it was not repartitioned"));
                return Ok(());
            }
            shared.remake(cx).await?;
        }
        shared.mount(cx).await
    }
}
