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
use crate::spec;
use crate::spec::DiskAddress;
use crate::spec::machine::Scratch;
use crate::sys::disk::block::{Device, Signatures};
use crate::sys::disk::removable_media::Mounted;

/// The label and the files, in lower case, of the NTFS that Azure makes.
const AZURES_LABEL: &str = "Temporary Storage";
const AZURES_FILES: [&str; 2] = ["dataloss_warning_readme.txt", "system volume information"];

/// Adds the step that prepares the disk. It runs at every boot, for the VM may have moved since the last.
pub fn add(plan: &mut BootBuilder<'_>, scratch: &Scratch) {
    plan.every_boot(Phase::Disks, StepName::task("resource-disk", "resource disk"), ResourceDisk(scratch.clone()));
}

/// The resource disk, formatted and mounted. A VM size that has none is in order.
struct ResourceDisk(Scratch);

impl ResourceDisk {
    fn disk(&self, device: &Device) -> Disk {
        Disk::scratch(spec::Disk {
            device: DiskAddress::Path(device.node()),
            filesystem: self.0.filesystem.clone(),
            label: None,
            mkfs_options: Vec::new(),
            mount_point: self.0.mount_point.clone(),
            mount_options: self.0.options.as_deref().map(with_nofail),
        })
    }
}

/// The disk's UUID changes whenever the VM has moved, and the boot must go on.
fn with_nofail(options: &str) -> String {
    if options.split(',').any(|option| option == "nofail") { options.into() } else { format!("{options},nofail") }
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
            Some(_) => Ok(Status::differs(ChangeKind::Other, "format it, if it is as Azure left it")),
            None => self.disk(&disk).check(cx).await,
        }
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Some(disk) = Device::resource_disk(&cx.root) else { return Ok(()) };
        if let Some((partition, found)) = ntfs(cx, &disk).await? {
            if !is_as_azure_left_it(cx, &partition, &found).await {
                cx.reporter.warn(format!("{partition} has an NTFS that may hold data, so it is left alone"));
                return Ok(());
            }
            mkfs(cx, &self.0.filesystem, None, &[], &partition).await?;
            settle(&cx.root, &cx.system).await;
        }
        self.disk(&disk).apply(cx).await
    }
}
