//! Swap: off now, and after every later boot.

use std::path::Path;

use async_trait::async_trait;

use super::mount::rewrite;
use crate::engine::context::{Context, Exclusive};
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::sys::disk::fstab;
use crate::sys::process::Command;
use crate::sys::root::Root;

const GUEST_AGENT_CONFIG: &str = "/etc/waagent.conf";

/// Swap that is off and stays off, as the kubelet needs it.
pub struct SwapOff;

/// Whether the machine has any swap now.
pub fn is_on(root: &Root) -> bool {
    root.text("/proc/swaps").is_some_and(|table| table.lines().count() > 1)
}

/// Whether [`SwapOff`], or the operator in the same way, has turned swap off for good.
pub(super) fn is_forbidden(root: &Root) -> bool {
    root.join("/etc/systemd/system/swap.target").read_link().is_ok_and(|target| target == Path::new("/dev/null"))
}

/// What takes the place of a line that turns swap on. `None` for any other line.
type Replacement = fn(&str) -> Option<String>;

fn replace_in_fstab(line: &str) -> Option<String> {
    let is_swap = !line.trim_start().starts_with('#') && line.split_whitespace().nth(2) == Some("swap");
    is_swap.then(|| format!("# The kubelet runs without swap: {line}"))
}

fn replace_in_agent_config(line: &str) -> Option<String> {
    let (name, value) = line.split_once('=')?;
    let is_enabled = name.trim() == "ResourceDisk.EnableSwap" && value.trim().starts_with(['y', 'Y']);
    is_enabled.then(|| format!("{name}=n\n"))
}

/// Each file that would turn it on again, with its new text.
fn edits(root: &Root) -> Vec<(&'static Path, String)> {
    let files: [(&str, Replacement); 2] =
        [(fstab::PATH, replace_in_fstab), (GUEST_AGENT_CONFIG, replace_in_agent_config)];
    let mut edits = Vec::new();
    for (path, replace) in files {
        // A file that cannot be read as text is left alone, for it could not be written back as it was.
        let Ok(Some(bytes)) = root.read(path.as_ref()) else { continue };
        let Ok(old) = String::from_utf8(bytes) else { continue };
        let new: String = old.split_inclusive('\n').map(|line| replace(line).unwrap_or(line.into())).collect();
        if new != old {
            edits.push((Path::new(path), new));
        }
    }
    edits
}

#[async_trait]
impl Resource for SwapOff {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(Status::current_if(
            !is_on(&cx.root) && edits(&cx.root).is_empty(),
            ChangeKind::Other,
            "turn off permanently",
        ))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        {
            let _turn = cx.exclusive(Exclusive::Fstab).await;
            for (path, text) in edits(&cx.root) {
                rewrite(cx, path, &text).await?;
            }
        }
        // For swap units, zram, and partitions that systemd finds by itself.
        cx.system.systemd.mask("swap.target").await?;
        cx.system.run(&Command::new("swapoff").arg("--all").slow()).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    #[tokio::test]
    async fn swap_that_is_only_mentioned_is_not_on() {
        let fixture = Fixture::new();
        fixture.write("/proc/swaps", "Filename Type Size Used Priority\n");
        fixture.write(fstab::PATH, "#/swapfile none swap sw 0 0\n/dev/sdb1 /swap ext4 rw 0 2\n");
        fixture.write(GUEST_AGENT_CONFIG, "ResourceDisk.EnableSwap=n\n# ResourceDisk.EnableSwap=y\n");
        assert_eq!(fixture.pending(&SwapOff).await, None);
    }

    #[tokio::test]
    async fn swap_in_use_is_turned_off_and_masked() {
        let fixture = Fixture::new();
        fixture.write("/proc/swaps", "Filename Type Size Used Priority\n/dev/zram0 partition 1 0 100\n");
        fixture.converge(&SwapOff).await.unwrap();
        assert_eq!(fixture.systemd.calls(), ["mask swap.target"]);
        assert_eq!(fixture.programs.calls(), ["swapoff --all"]);
    }

    #[tokio::test]
    async fn swap_that_would_come_back_at_boot_is_taken_out_of_each_file() {
        let fixture = Fixture::new();
        fixture.write(fstab::PATH, "UUID=0 / ext4 rw 0 1\n/swapfile none swap sw 0 0\n");
        fixture.write(GUEST_AGENT_CONFIG, "ResourceDisk.EnableSwap= Y\nLogs.Verbose=y\n");
        fixture.converge(&SwapOff).await.unwrap();
        assert_eq!(
            fixture.read(fstab::PATH).unwrap(),
            "UUID=0 / ext4 rw 0 1\n# The kubelet runs without swap: /swapfile none swap sw 0 0\n"
        );
        assert_eq!(fixture.read(GUEST_AGENT_CONFIG).unwrap(), "ResourceDisk.EnableSwap=n\nLogs.Verbose=y\n");
        assert_eq!(fixture.pending(&SwapOff).await, None);
    }
}
