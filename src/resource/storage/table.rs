//! Writing a partition table as cloud-config describes one.

use super::device;
use crate::engine::context::Context;
use crate::error::Result;
use crate::spec::machine::Table;
use crate::sys::disk::block::Device;
use crate::sys::process::Command;

/// The input for `sfdisk`, for a disk of so many sectors of 512 bytes.
fn script(table: &Table, id: Option<&str>, sectors: u64) -> String {
    let Table { is_gpt, partitions } = table;
    let mut script = format!("label: {}\n", if *is_gpt { "gpt" } else { "dos" });
    if let Some(id) = id {
        script += &format!("label-id: {id}\n");
    }
    for (index, (percent, kind)) in partitions.iter().enumerate() {
        // As with cloud-init, the last one takes what is left.
        let is_last = index + 1 == partitions.len();
        let size = if is_last { String::new() } else { format!("{}KiB", sectors / 2 * u64::from(*percent) / 100) };
        let kind = match kind.as_deref() {
            None | Some("83" | "8300") => "L",
            Some("82" | "8200") => "S",
            Some("8e" | "8e00") => "V",
            Some("fd" | "fd00") => "R",
            Some(other) => other,
        };
        script += &format!(",{size},{kind}\n");
    }
    script
}

/// The command that writes `table`, with a random id unless one is given. It does not tell the kernel.
///
/// It overwrites what is there, so the caller must have shown that nothing is lost.
pub(super) fn write(cx: &Context, disk: &Device, table: &Table, id: Option<&str>) -> Command {
    let sfdisk = Command::new("sfdisk").args(["--no-reread", "--no-tell-kernel"]).arg(disk.node());
    sfdisk.stdin(script(table, id, disk.sectors(&cx.root)))
}

/// Has the kernel take up partitions that it does not know of yet.
pub(super) async fn scan(cx: &Context, disk: &Device) -> Result<()> {
    let may_have_more = disk.partitions(&cx.root).is_empty() && !disk.is_partition(&cx.root);
    if may_have_more && disk.probe(&cx.system).await?.table.is_some() {
        // Its exit status says nothing, for udev may get there first.
        cx.system.output(&device::add_partitions(disk)).await?;
    }
    device::settle(&cx.root, &cx.system).await;
    Ok(())
}
