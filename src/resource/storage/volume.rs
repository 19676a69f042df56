//! Partition tables, file systems and mounts as cloud-config describes them. Only what is blank is written to.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::device::{self, ARRIVAL, NODE_ARRIVAL};
use super::mount::{Mount, mounted_at};
use super::survey::Survey;
use super::table::{self, scan};
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::spec::machine;
use crate::spec::machine::Partition;
use crate::sys::disk::block::Device;
use crate::sys::disk::fstab;
use crate::sys::root::Root;

/// A partition table, written if the disk is blank. It is always due, so a plan runs it once.
pub struct Layout(pub machine::Layout);

impl Layout {
    async fn write(&self, survey: &Survey<'_>, disk: &Device) -> Result<()> {
        let cx = survey.cx;
        if survey.is_blank_and_free(disk).await? {
            let _critical_section = cx.critical_section().await;
            cx.system.run(&table::write(cx, disk, &self.0.table, None)).await?;
        }
        scan(cx, disk).await?;
        if disk.partitions(&cx.root).len() != self.0.table.partitions.len() {
            cx.reporter.warn(format!("{disk} is not blank, so its partition layout is not changed"));
        }
        Ok(())
    }
}

#[async_trait]
impl Resource for Layout {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Other, "partition it, if it is blank"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let disk = cx.reporter.retry(ARRIVAL, || async { device::find(&cx.root, &self.0.disk) }).await?;
        self.write(&Survey::new(cx), &disk).await
    }
}

/// The devices that a volume may mean, in the order to try them. There is at least one.
fn candidates(root: &Root, volume: &machine::Volume) -> Result<Vec<Device>> {
    let disk = device::find(root, &volume.disk)?;
    let mut partitions = disk.partitions(root);
    match volume.partition {
        Partition::Any if !partitions.is_empty() => Ok(partitions),
        Partition::Any | Partition::Whole => Ok(vec![disk]),
        Partition::Number(number) => {
            partitions.retain(|partition| partition.partition_number(root) == Some(number));
            if partitions.is_empty() {
                return Err(Error::new(format!("{disk} has no partition {number}")));
            }
            Ok(partitions)
        }
    }
}

/// A file system, made on a blank device unless it exists. It is always due, so a plan runs it once.
pub struct Filesystem(pub machine::Filesystem);

impl Filesystem {
    async fn make(&self, survey: &Survey<'_>, candidates: Vec<Device>) -> Result<()> {
        let cx = survey.cx;
        let machine::Filesystem { kind, label, options, .. } = &self.0;
        let mut blank = Vec::new();
        for device in &candidates {
            let found = survey.signatures(device).await?;
            if found.kind.as_ref() == Some(kind) && (label.is_none() || found.label == *label) {
                return Ok(());
            }
            if survey.is_blank_and_free(device).await? {
                blank.push(device);
            }
        }
        if let Some(device) = blank.first() {
            device::mkfs(cx, kind, label.as_deref(), options, device).await.map_err(Error::permanent)?;
        } else if let Some(device) = candidates.first() {
            cx.reporter.warn(format!("{device} is not blank, so it is not formatted"));
        }
        device::settle(&cx.root, &cx.system).await;
        Ok(())
    }
}

#[async_trait]
impl Resource for Filesystem {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Other, format!("format it as {}, if it is blank", self.0.kind)))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let volume = &self.0.volume;
        let disk = cx.reporter.retry(ARRIVAL, || async { device::find(&cx.root, &volume.disk) }).await?;
        scan(cx, &disk).await?;
        let survey = Survey::new(cx);
        cx.reporter.retry(NODE_ARRIVAL, || async { self.make(&survey, candidates(&cx.root, volume)?).await }).await
    }
}

/// `path` as the table of mounts spells it, which is without links.
fn real_path(root: &Root, path: &Path) -> PathBuf {
    let real = root.join(path).canonicalize().ok();
    let within = real.as_ref().and_then(|real| real.strip_prefix(root.join("/")).ok());
    Path::new("/").join(within.unwrap_or(path))
}

/// A line of cloud-config's `mounts`, whose device may have yet to be made.
pub struct MountLine(pub machine::MountLine);

impl MountLine {
    /// A device goes into fstab by its UUID, for its letter may be another disk's after the next boot.
    async fn mount(&self, cx: &Context) -> Result<Mount> {
        let machine::MountLine { mut source, volume, path, filesystem, options, pass, .. } = self.0.clone();
        if let Some(volume) = &volume {
            let device = candidates(&cx.root, volume)?.remove(0);
            source = match device.probe(&cx.system).await?.uuid {
                Some(uuid) => format!("UUID={uuid}"),
                None => device.to_string(),
            };
        }
        Ok(Mount(fstab::Entry { source, path, filesystem, options, pass }))
    }
}

#[async_trait]
impl Resource for MountLine {
    async fn check(&self, cx: &Context) -> Result<Status> {
        match self.mount(cx).await {
            Ok(mount) => mount.check(cx).await,
            // If it is still so when the step runs, that reports why.
            Err(_) => Ok(Status::differs(ChangeKind::Other, format!("mount {} once it appears", self.0.source))),
        }
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let mount = cx.reporter.retry(NODE_ARRIVAL, || self.mount(cx)).await?;
        mount.apply(cx).await?;
        // With `nofail`, mount says nothing of a device that is missing.
        let path = &self.0.path;
        if mount.is_automatic() && !mount.0.is_swap() && mounted_at(&cx.root, &real_path(&cx.root, path))?.is_none() {
            let cause = format!("nothing is mounted at {} because {} does not exist", path.display(), self.0.source);
            if !self.0.is_optional {
                return Err(Error::new(cause));
            }
            cx.reporter.warn(cause);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{EXT4, Machine};
    use super::*;
    use crate::spec::DiskAddress;

    fn layout() -> Layout {
        let partitions = vec![(25, Some("82".into())), (50, None)];
        Layout(machine::Layout { disk: DiskAddress::Lun(0), table: machine::Table { is_gpt: true, partitions } })
    }

    /// Makes an ext4 called `data` on any partition, and returns the `mkfs` commands that were run.
    async fn format(machine: &Machine) -> Vec<String> {
        let volume = machine::Volume { disk: DiskAddress::Lun(0), partition: Partition::Any };
        let wanted = machine::Filesystem { volume, kind: "ext4".into(), label: Some("data".into()), options: vec![] };
        let partitions = machine.disk.partitions(&machine.fixture.cx.root);
        Filesystem(wanted).make(&machine.survey(), partitions).await.unwrap();
        machine.fixture.programs.calls().into_iter().filter(|call| call.starts_with("mkfs")).collect()
    }

    #[tokio::test]
    async fn a_blank_disk_is_shared_out_and_the_last_partition_takes_the_rest() {
        let mut machine = Machine::new();
        machine.fixture.write("/sys/class/block/sdc/size", "8000");
        machine.zeroed.push(machine.disk.clone());
        layout().write(&machine.survey(), &machine.disk).await.unwrap();
        assert_eq!(machine.fixture.programs.stdin_of("sfdisk").unwrap(), "label: gpt\n,1000KiB,S\n,,L\n");
    }

    #[tokio::test]
    async fn a_disk_with_unknown_content_keeps_it() {
        let machine = Machine::new();
        layout().write(&machine.survey(), &machine.disk).await.unwrap();
        assert_eq!(machine.fixture.programs.stdin_of("sfdisk"), None);
        assert_eq!(machine.fixture.warnings(), ["/dev/sdc is not blank, so its partition layout is not changed"]);
    }

    #[tokio::test]
    async fn a_missing_label_fails_its_mount_unless_the_user_data_says_nofail() {
        for is_optional in [false, true] {
            let machine = Machine::new();
            let line = MountLine(machine::MountLine {
                source: "LABEL=etcd_disk".into(),
                volume: None,
                path: "/var/lib/etcddisk".into(),
                filesystem: "auto".into(),
                options: "defaults,nofail".into(),
                pass: 2,
                is_optional,
            });
            assert_eq!(machine.fixture.converge(&line).await.is_ok(), is_optional);
            assert_eq!(machine.fixture.warnings().len(), usize::from(is_optional));
        }
    }

    #[tokio::test]
    async fn only_the_first_blank_partition_is_formatted() {
        let mut machine = Machine::new();
        machine.add_partition(1, EXT4);
        machine.zeroed = vec![machine.add_partition(2, ""), machine.add_partition(3, "")];
        assert_eq!(format(&machine).await, ["mkfs.ext4 -F -L data /dev/sdc2"]);
    }

    #[tokio::test]
    async fn a_file_system_that_exists_on_a_later_partition_is_not_made_again() {
        let mut machine = Machine::new();
        machine.zeroed = vec![machine.add_partition(1, "")];
        machine.add_partition(2, &format!("{EXT4}\nLABEL=data"));
        assert!(format(&machine).await.is_empty());
        assert!(machine.fixture.warnings().is_empty());
    }

    #[tokio::test]
    async fn a_file_system_with_another_label_is_left_with_a_warning() {
        let machine = Machine::new();
        machine.add_partition(1, EXT4);
        assert!(format(&machine).await.is_empty());
        assert_eq!(machine.fixture.warnings(), ["/dev/sdc1 is not blank, so it is not formatted"]);
    }
}
