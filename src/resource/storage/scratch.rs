//! A temporary disk that is shared out among several partitions, anew whenever the platform has replaced it.

use super::device::{self, NODE_ARRIVAL};
use super::mount::{self, Mount, mounted_at};
use super::remount::DEFAULT_OPTIONS;
use super::survey::Survey;
use super::{swap, table};
use crate::engine::context::{Context, Exclusive};
use crate::engine::resource::Resource;
use crate::error::{Error, Result};
use crate::resource::command::SkipIf;
use crate::resource::once::OnceKey;
use crate::spec::machine::{SWAP, ScratchMount, ScratchPartition, Table};
use crate::sys::disk::block::Device;
use crate::sys::disk::fstab::{self, Entry};
use crate::sys::process::Command;

/// The ids that a table has until all its partitions are formatted, so that a run which was killed can be finished.
const UNFINISHED_GPT: &str = "6e6f6465-626f-4f74-8075-6e66696e6973";
const UNFINISHED_MBR: &str = "6e627566";
/// The option that marks the disk's swap lines in fstab. They have no mount point by which to find them again.
const SWAP_MARK: &str = "x-nodeboot.resource-disk";

/// `options`, with `nofail`. The disk's UUIDs change whenever it is replaced, and the boot must go on.
pub fn with_nofail(options: &str) -> String {
    if options.split(',').any(|option| option == "nofail") { options.into() } else { format!("{options},nofail") }
}

/// The partitions that a temporary disk is to have.
pub struct SharedDisk<'a> {
    pub disk: &'a Device,
    pub table: &'a Table,
    pub partitions: &'a [ScratchPartition],
    pub instance_id: &'a str,
}

impl SharedDisk<'_> {
    /// Whether the disk is blank, or has a table of ours whose formatting was cut short.
    pub async fn is_unused(&self, cx: &Context) -> Result<bool> {
        let survey = Survey::new(cx);
        let found = survey.signatures(self.disk).await?;
        if found.table_id.as_deref().is_some_and(|id| [UNFINISHED_GPT, UNFINISHED_MBR].contains(&id)) {
            return Ok(true);
        }
        Ok(!self.disk.has_holders(&cx.root) && survey.is_blank(self.disk, &found)?)
    }

    /// Partitions and formats the disk. The caller must have shown that nothing is lost.
    pub async fn remake(&self, cx: &Context) -> Result<()> {
        let unfinished = if self.table.is_gpt { UNFINISHED_GPT.into() } else { format!("0x{UNFINISHED_MBR}") };
        {
            let _critical_section = cx.critical_section().await;
            if !self.disk.partitions(&cx.root).is_empty() {
                // It fails while a partition is in use.
                cx.system.run(&Command::new("partx").arg("--delete").arg(self.disk.node())).await?;
            }
            let write = table::write(cx, self.disk, self.table, Some(&unfinished));
            cx.system.run(&write.args(["--wipe=always", "--wipe-partitions=always"])).await?;
        }
        device::settle(&cx.root, &cx.system).await;
        table::scan(cx, self.disk).await?;
        for wanted in self.partitions {
            let arrived = || async {
                let missing = || Error::new(format!("{} has no partition {}", self.disk, wanted.number)).transient();
                let partition = self.partition(cx, wanted).ok_or_else(missing)?;
                partition.require_node(&cx.root)?;
                Ok(partition)
            };
            let partition = cx.reporter.retry(NODE_ARRIVAL, arrived).await?;
            device::mkfs(cx, &wanted.filesystem, wanted.label.as_deref(), &wanted.mkfs_options, &partition).await?;
        }
        // The same table under another id, before any data is on it.
        let _critical_section = cx.critical_section().await;
        let write = table::write(cx, self.disk, self.table, None);
        cx.system.run(&write.args(["--wipe=never", "--wipe-partitions=never"])).await?;
        device::settle(&cx.root, &cx.system).await;
        Ok(())
    }

    fn partition(&self, cx: &Context, wanted: &ScratchPartition) -> Option<Device> {
        let mut partitions = self.disk.partitions(&cx.root).into_iter();
        partitions.find(|partition| partition.partition_number(&cx.root) == Some(wanted.number))
    }

    /// The lines that fstab is to have. A partition that holds something else than it should gets a warning instead.
    async fn lines(&self, cx: &Context) -> Result<Vec<Entry>> {
        let mut lines = Vec::new();
        for wanted in self.partitions {
            let Some(ScratchMount { path, options }) = wanted.mount.clone() else { continue };
            let found = match self.partition(cx, wanted) {
                Some(partition) => partition.probe(&cx.system).await?,
                None => Default::default(),
            };
            let is_swap = wanted.filesystem == SWAP;
            let is_usable = if is_swap { found.kind.as_deref() == Some(SWAP) } else { found.is_filesystem };
            let (true, Some(uuid), Some(filesystem)) = (is_usable, found.uuid, found.kind) else {
                let ScratchPartition { number, filesystem, .. } = wanted;
                cx.reporter.warn(format!(
                    "{} may hold data, so partition {number} with {filesystem} is not created on it",
                    self.disk
                ));
                continue;
            };
            let options = with_nofail(options.as_deref().unwrap_or(DEFAULT_OPTIONS));
            let (options, pass) = if is_swap { (format!("{options},{SWAP_MARK}"), 0) } else { (options, 2) };
            lines.push(Entry { source: format!("UUID={uuid}"), path, filesystem, options, pass });
        }
        Ok(lines)
    }

    /// Swap is set up once for each disk, so that it stays off where a script or the operator has taken it out of fstab.
    fn is_set_up(&self, swap: &Entry) -> SkipIf {
        SkipIf::Once(OnceKey::Swap(&swap.source).entry(self.instance_id))
    }

    /// The lines that have yet to be recorded or mounted.
    pub async fn pending(&self, cx: &Context) -> Result<Vec<Entry>> {
        let table = mount::read_table(&cx.root)?;
        let mut pending = Vec::new();
        for line in self.lines(cx).await? {
            let is_done = if line.is_swap() {
                swap::is_forbidden(&cx.root) || self.is_set_up(&line).holds(cx).await?
            } else {
                let is_mounted = line.has_option("noauto") || mounted_at(&cx.root, &line.path)?.is_some();
                is_mounted && line.merged_into(&table) == table
            };
            if !is_done {
                pending.push(line);
            }
        }
        Ok(pending)
    }

    /// Mounts the file systems, and turns the swap on.
    pub async fn mount(&self, cx: &Context) -> Result<()> {
        table::scan(cx, self.disk).await?;
        let pending = self.pending(cx).await?;
        if pending.iter().any(Entry::is_swap) {
            let current = self.lines(cx).await?;
            let _turn = cx.exclusive(Exclusive::Fstab).await;
            let table = without_earlier_swap(&mount::read_table(&cx.root)?, &current);
            mount::rewrite(cx, fstab::PATH.as_ref(), &table).await?;
        }
        for line in pending {
            let mount = Mount(line);
            mount.apply(cx).await?;
            let line = &mount.0;
            if line.is_swap() {
                self.is_set_up(line).record(cx).await?;
            } else if mount.is_automatic() && mounted_at(&cx.root, &line.path)?.is_none() {
                return Err(Error::new(format!("nothing is mounted at {} after mounting", line.path.display())));
            }
        }
        Ok(())
    }
}

/// `table` without the swap lines of the disks that have been replaced.
fn without_earlier_swap(table: &str, current: &[Entry]) -> String {
    let is_earlier =
        |entry: Entry| entry.has_option(SWAP_MARK) && current.iter().all(|line| line.source != entry.source);
    table.split_inclusive('\n').filter(|line| !Entry::parse(line).is_some_and(is_earlier)).collect()
}
