//! What a disk holds, and the proof that it holds nothing. Nothing here writes. `docs/disks.md` has the rules.

use crate::engine::context::Context;
use crate::error::{Error, Result};
use crate::sys::blocking;
use crate::sys::disk::block::{Device, Signatures};
use crate::sys::disk::gpt;
use crate::sys::process::Command;
use crate::sys::root::Root;

/// The reads that need a device's own node, which only root can make or open.
pub(super) trait Nodes: Sync {
    /// Fails transiently until the device has its node.
    fn require(&self, root: &Root, device: &Device) -> Result<()>;

    /// Whether every place that is sampled holds zeros. `has_table` leaves out the places of a partition table.
    fn reads_as_zeros(&self, device: &Device, has_table: bool) -> Result<bool>;

    /// Whether the disk's partition is one that we made and have not finished formatting.
    fn is_unfinished(&self, disk: &Device) -> bool;
}

/// The nodes in `/dev`.
struct Dev;

impl Nodes for Dev {
    fn require(&self, root: &Root, device: &Device) -> Result<()> {
        device.require_node(root)
    }

    fn reads_as_zeros(&self, device: &Device, has_table: bool) -> Result<bool> {
        blocking(|| device.reads_as_zeros(has_table))
    }

    fn is_unfinished(&self, disk: &Device) -> bool {
        blocking(|| gpt::is_unfinished(&disk.node()))
    }
}

/// What a data disk holds, if that is something to work with.
#[derive(Debug)]
pub(super) enum Content {
    /// Nothing, or an empty partition table.
    Blank,
    /// A table lists partitions that the kernel does not know of.
    Unscanned,
    /// One partition, with nothing in it but perhaps our own debris.
    EmptyPartition(Device),
    Filesystem(Device, Signatures),
}

/// The error for a disk that must be left as it is.
pub(super) fn refuse(cause: String) -> Error {
    Error::new(cause).remedy(
        "Nothing on the disk was changed. Attach the right disk, or wipe this one yourself if you do not need its \
         data.",
    )
}

/// A look at the machine's disks. A probe that fails is an error, and never a sign of blankness.
pub(super) struct Survey<'a> {
    pub cx: &'a Context,
    pub nodes: &'a dyn Nodes,
}

impl<'a> Survey<'a> {
    /// A look at this machine's own devices.
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, nodes: &Dev }
    }

    /// What `blkid` recognises on a device, once it has its node.
    pub async fn signatures(&self, device: &Device) -> Result<Signatures> {
        self.nodes.require(&self.cx.root, device)?;
        device.probe(&self.cx.system).await
    }

    /// Whether a device that `blkid` says this of is blank. That takes two proofs, because `blkid` also finds nothing
    /// on a device that it cannot read.
    pub fn is_blank(&self, device: &Device, found: &Signatures) -> Result<bool> {
        Ok(found.kind.is_none() && found.table.is_none() && self.nodes.reads_as_zeros(device, false)?)
    }

    /// Whether a disk or partition is blank, and nothing has a claim on it.
    pub async fn is_blank_and_free(&self, device: &Device) -> Result<bool> {
        let root = &self.cx.root;
        let found = self.signatures(device).await?;
        let is_free =
            device.reserved_as(root).is_none() && !device.has_holders(root) && device.partitions(root).is_empty();
        Ok(is_free && self.is_blank(device, &found)?)
    }

    /// What a data disk holds. Of several file systems, the one with this label is meant. Anything else is refused.
    pub async fn content(&self, disk: &Device, label: Option<&str>) -> Result<Content> {
        let whole = disk.probe(&self.cx.system).await?;
        let partitions = disk.partitions(&self.cx.root);
        match (&whole.kind, &whole.table) {
            (Some(_), None) if whole.is_filesystem => Ok(Content::Filesystem(disk.clone(), whole)),
            (Some(kind), None) => Err(refuse(format!("{disk} contains {kind}, which is not a file system"))),
            (None, None) if self.is_blank(disk, &whole)? => Ok(Content::Blank),
            (None, None) => Err(refuse(format!("{disk} is not blank, but its contents are not recognised"))),
            (Some(kind), Some(_)) => Err(refuse(format!("{disk} has both a partition table and {kind}"))),
            (None, Some(_)) if partitions.is_empty() => self.content_without_partitions(disk).await,
            (None, Some(_)) => self.content_of_partitions(disk, &partitions, label).await,
        }
    }

    async fn content_without_partitions(&self, disk: &Device) -> Result<Content> {
        let list = Command::new("partx").args(["--show", "--noheadings"]).arg(disk.node());
        if !self.cx.system.run(&list).await?.trim().is_empty() {
            return Ok(Content::Unscanned);
        }
        if !self.nodes.reads_as_zeros(disk, true)? {
            return Err(refuse(format!("{disk} has no partitions, but is not blank")));
        }
        Ok(Content::Blank)
    }

    async fn content_of_partitions(
        &self,
        disk: &Device,
        partitions: &[Device],
        label: Option<&str>,
    ) -> Result<Content> {
        let mut filesystems = Vec::new();
        for partition in partitions {
            let found = self.signatures(partition).await?;
            if partitions.len() == 1
                && found.kind.is_none()
                && (self.nodes.is_unfinished(disk) || self.is_blank(partition, &found)?)
            {
                return Ok(Content::EmptyPartition(partition.clone()));
            }
            if found.is_filesystem {
                filesystems.push((partition.clone(), found));
            }
        }
        if filesystems.len() > 1 {
            filesystems.retain(|(_, found)| label.is_some() && found.label.as_deref() == label);
        }
        match <[_; 1]>::try_from(filesystems) {
            Ok([(partition, found)]) => Ok(Content::Filesystem(partition, found)),
            Err(_) => Err(refuse(format!(
                "{disk} is not blank, and does not have exactly one partition with a file system to adopt"
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{EXT4, GPT, Machine};
    use super::*;

    async fn content(machine: &Machine) -> Result<Content> {
        machine.survey().content(&machine.disk, Some("etcd_disk")).await
    }

    async fn assert_refused(machine: &Machine, reason: &str) {
        let error = content(machine).await.unwrap_err();
        assert!(error.cause.contains(reason) && !error.is_transient(), "{error}");
    }

    async fn adopted(machine: &Machine) -> Device {
        match content(machine).await {
            Ok(Content::Filesystem(device, _)) => device,
            other => panic!("{other:?}"),
        }
    }

    #[tokio::test]
    async fn a_disk_is_blank_only_if_it_also_reads_as_zeros() {
        let mut machine = Machine::new();
        assert_refused(&machine, "contents are not recognised").await;
        machine.zeroed.push(machine.disk.clone());
        assert!(matches!(content(&machine).await, Ok(Content::Blank)));
    }

    #[tokio::test]
    async fn a_failed_probe_proves_nothing() {
        let mut machine = Machine::new();
        machine.zeroed.push(machine.disk.clone());
        machine.fixture.programs.fails("blkid", 2, "Input/output error");
        assert_refused(&machine, "cannot determine what").await;
        assert!(machine.survey().is_blank_and_free(&machine.disk).await.is_err());
    }

    #[tokio::test]
    async fn a_file_system_on_the_whole_disk_is_adopted_whatever_its_label() {
        let machine = Machine::new();
        machine.holds(&machine.disk, "TYPE=xfs\nUSAGE=filesystem\nLABEL=other");
        assert_eq!(adopted(&machine).await, machine.disk);
    }

    #[tokio::test]
    async fn an_encrypted_disk_is_refused() {
        let machine = Machine::new();
        machine.holds(&machine.disk, "TYPE=crypto_LUKS\nUSAGE=crypto");
        assert_refused(&machine, "which is not a file system").await;
    }

    #[tokio::test]
    async fn a_table_beside_a_file_system_is_refused() {
        let machine = Machine::new();
        machine.holds(&machine.disk, &format!("{GPT}\n{EXT4}"));
        assert_refused(&machine, "both a partition table and ext4").await;
    }

    #[tokio::test]
    async fn an_empty_table_is_blank_only_with_zeros_behind_it() {
        let mut machine = Machine::new();
        machine.holds(&machine.disk, GPT);
        assert_refused(&machine, "has no partitions, but is not blank").await;
        machine.zeroed.push(machine.disk.clone());
        assert!(matches!(content(&machine).await, Ok(Content::Blank)));
    }

    #[tokio::test]
    async fn partitions_that_the_kernel_has_not_seen_are_not_an_empty_table() {
        let mut machine = Machine::new();
        machine.holds(&machine.disk, GPT);
        machine.zeroed.push(machine.disk.clone());
        machine.fixture.programs.prints("partx --show", " 1 2048 20479 18432 9M data\n");
        assert!(matches!(content(&machine).await, Ok(Content::Unscanned)));
    }

    #[tokio::test]
    async fn a_damaged_partition_is_formatted_again_only_under_our_own_mark() {
        let mut machine = Machine::new();
        let partition = machine.add_partition(1, "");
        assert_refused(&machine, "exactly one partition").await;
        machine.is_unfinished = true;
        assert!(matches!(content(&machine).await, Ok(Content::EmptyPartition(found)) if found == partition));
    }

    #[tokio::test]
    async fn a_whole_file_system_under_our_own_mark_is_adopted() {
        let mut machine = Machine::new();
        let partition = machine.add_partition(1, EXT4);
        machine.is_unfinished = true;
        assert_eq!(adopted(&machine).await, partition);
    }

    #[tokio::test]
    async fn a_blank_partition_is_formatted_only_if_it_is_the_only_one() {
        let mut machine = Machine::new();
        let first = machine.add_partition(1, "");
        machine.zeroed.push(first);
        assert!(matches!(content(&machine).await, Ok(Content::EmptyPartition(_))));
        machine.add_partition(2, "TYPE=swap\nUSAGE=other");
        assert_refused(&machine, "exactly one partition").await;
    }

    #[tokio::test]
    async fn of_several_file_systems_only_a_unique_label_chooses_one() {
        let machine = Machine::new();
        let labelled = format!("{EXT4}\nLABEL=etcd_disk");
        machine.add_partition(1, EXT4);
        let second = machine.add_partition(2, &labelled);
        assert_eq!(adopted(&machine).await, second);
        assert!(machine.survey().content(&machine.disk, None).await.is_err());
        machine.add_partition(3, &labelled);
        assert_refused(&machine, "exactly one partition").await;
    }

    #[tokio::test]
    async fn a_blank_disk_under_raid_is_not_free() {
        let mut machine = Machine::new();
        machine.zeroed.push(machine.disk.clone());
        assert!(machine.survey().is_blank_and_free(&machine.disk).await.unwrap());
        machine.fixture.write("/sys/class/block/sdc/holders/md0", "");
        assert!(!machine.survey().is_blank_and_free(&machine.disk).await.unwrap());
    }
}
