//! Partitions and the root file system, grown to fill a disk that is larger than its image was.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::device::settle;
use super::mount::mounted_at;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::resource::command::SkipIf;
use crate::sys::disk::block::Device;
use crate::sys::process::Command;
use crate::sys::root::Root;

/// 10 MiB. Less is only alignment and the table's spare copy.
const WORTHWHILE_SECTORS: u64 = 20_480;

/// The root's partition and file system, grown once for each size that its disk has.
pub struct GrowRoot {
    pub grows_partition: bool,
    pub grows_filesystem: bool,
}

/// The partition that is mounted at this path, or that has it as its node, grown whenever it has room.
pub struct GrowPartition(pub PathBuf);

/// A device, and the disk that it lies on. They are one if it is no partition.
struct Growing {
    device: Device,
    disk: Device,
}

impl Growing {
    /// The device that is mounted at `path`, or has it as its node. A container's root has none.
    fn find(root: &Root, path: &Path) -> Result<Option<Self>> {
        let device = match mounted_at(root, path)? {
            Some(mount) => Device::numbered(root, &mount.number).or_else(|| Device::at(root, mount.source.as_ref())),
            None => Device::at(root, path),
        };
        let Some(device) = device else { return Ok(None) };
        let disk = device.disk(root).unwrap_or(device.clone());
        Ok(Some(Self { device, disk }))
    }

    /// The record that it has been grown to the size that its disk has now.
    fn is_grown(&self, root: &Root) -> SkipIf {
        SkipIf::Once(format!("grow the root to {} sectors", self.disk.sectors(root)))
    }

    /// Whether there is space worth taking between it and the next partition, or the end of the disk.
    fn has_room(&self, root: &Root) -> bool {
        let end = self.device.first_sector(root) + self.device.sectors(root);
        let starts = self.disk.partitions(root).into_iter().map(|other| other.first_sector(root));
        let limit = starts.filter(|start| *start >= end).min().unwrap_or(self.disk.sectors(root));
        limit > end + WORTHWHILE_SECTORS
    }

    /// It does nothing to a whole disk, or to a partition with no room.
    async fn grow_partition(&self, cx: &Context) -> Result<()> {
        let Some(number) = self.device.partition_number(&cx.root).filter(|_| self.has_room(&cx.root)) else {
            return Ok(());
        };
        let number = number.to_string();
        let grow = Command::new("sfdisk").args(["--no-reread", "--no-tell-kernel", "-N", &number]);
        cx.system.run(&grow.arg(self.disk.node()).stdin(",+\n")).await?;
        cx.system.run(&Command::new("partx").args(["--update", "--nr", &number]).arg(self.disk.node())).await?;
        settle(&cx.root, &cx.system).await;
        Ok(())
    }

    async fn grow_filesystem(&self, cx: &Context) -> Result<()> {
        // One that is not recognised gets the warning below.
        let kind = self.device.probe(&cx.system).await?.kind.unwrap_or_default();
        let resize = match kind.as_str() {
            "ext2" | "ext3" | "ext4" => Command::new("resize2fs").arg(self.device.node()),
            "xfs" => Command::new("xfs_growfs").arg("/"),
            "btrfs" => Command::new("btrfs").args(["filesystem", "resize", "max", "/"]),
            other => {
                cx.reporter.warn(format!("nodeboot cannot grow a file system of type {other:?}"));
                return Ok(());
            }
        };
        cx.system.run(&resize.slow()).await?;
        Ok(())
    }
}

#[async_trait]
impl Resource for GrowRoot {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let Some(found) = Growing::find(&cx.root, Path::new("/"))? else { return Ok(Status::Current) };
        let is_grown = found.is_grown(&cx.root).holds(cx).await?;
        Ok(Status::current_if(is_grown, ChangeKind::Other, format!("grow to fill {}", found.disk)))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let _critical_section = cx.critical_section().await;
        let Some(found) = Growing::find(&cx.root, Path::new("/"))? else { return Ok(()) };
        let is_grown = found.is_grown(&cx.root);
        if self.grows_partition {
            found.grow_partition(cx).await?;
        }
        if self.grows_filesystem {
            found.grow_filesystem(cx).await?;
        }
        is_grown.record(cx).await
    }
}

#[async_trait]
impl Resource for GrowPartition {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let Some(found) = Growing::find(&cx.root, &self.0)? else {
            cx.reporter.warn("it is neither a disk's mount point nor a device, so it is not grown");
            return Ok(Status::Current);
        };
        Ok(Status::current_if(!found.has_room(&cx.root), ChangeKind::Other, format!("grow to fill {}", found.disk)))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let _critical_section = cx.critical_section().await;
        match Growing::find(&cx.root, &self.0)? {
            Some(found) => found.grow_partition(cx).await,
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{EXT4, Machine};
    use super::*;

    const WHOLE: GrowRoot = GrowRoot { grows_partition: true, grows_filesystem: true };

    #[tokio::test]
    async fn the_root_is_grown_again_only_when_its_disk_has() {
        let machine = Machine::new();
        let fixture = &machine.fixture;
        machine.holds(&machine.disk, EXT4);
        machine.mount(&machine.disk, "/", "/");
        fixture.write("/sys/class/block/sdc/size", "100000");
        fixture.converge(&WHOLE).await.unwrap();
        assert_eq!(fixture.programs.calls().last().unwrap(), "resize2fs /dev/sdc");
        assert_eq!(fixture.pending(&WHOLE).await, None);
        fixture.write("/sys/class/block/sdc/size", "200000");
        assert!(fixture.pending(&WHOLE).await.is_some());
    }

    #[test]
    fn a_partition_has_no_room_if_another_follows_it() {
        let machine = Machine::new();
        let fixture = &machine.fixture;
        let found = Growing { device: machine.add_partition(1, EXT4), disk: machine.disk.clone() };
        fixture.write("/sys/class/block/sdc/size", "1000000");
        fixture.write("/sys/class/block/sdc1/start", "2048");
        fixture.write("/sys/class/block/sdc1/size", "100000");
        assert!(found.has_room(&fixture.cx.root));
        machine.add_partition(2, EXT4);
        fixture.write("/sys/class/block/sdc2/start", "104096");
        assert!(!found.has_room(&fixture.cx.root));
    }
}
