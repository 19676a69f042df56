//! Finds the lines of fstab that stop a boot.
//!
//! systemd ends in emergency mode, with no network, when a local file system without `nofail` cannot be mounted.

mod mend;
mod source;
mod spelling;
#[cfg(test)]
mod tests;

use std::path::Path;

use async_trait::async_trait;

use self::mend::{Edit, Mend};
use self::source::Presence;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Needs, Observation, Outcome, REPAIR_WHEN_UP};
use crate::sys::disk::fstab::{self, Entry};

/// Mount points that a system cannot do without, so that `nofail` would only put its failure off.
const VITAL: [&str; 4] = ["/", "/etc", "/usr", "/var"];
/// Further mount points that images have on the OS disk.
const ON_OS_DISK: [&str; 3] = ["/boot", "/boot/efi", "/efi"];
/// Directories in which systemd makes the mounts itself.
const KERNELS: [&str; 3] = ["/dev", "/proc", "/sys"];

/// Check `startup.fstab`: A line of fstab that will stop the next boot.
pub struct Fstab;

/// A line that is no comment.
struct Line<'a> {
    cx: &'a CheckContext,
    bytes: &'a [u8],
    number: usize,
}

/// Whether the boot waits for the mount, and stops without it.
fn holds_up_boot(entry: &Entry) -> bool {
    !entry.has_option("nofail") && !entry.has_option("x-systemd.automount") && !spelling::is_remote(entry)
}

impl Line<'_> {
    fn observe(&self, is_fault: bool, problem: &str) -> Observation {
        let problem = format!("line {} {problem}", self.number);
        if is_fault {
            Finding::fault(Layer::Disks, fstab::PATH, problem)
        } else {
            Finding::warning(Layer::Disks, fstab::PATH, problem)
        }
    }

    fn mend(&self, edits: Vec<Edit>) -> Cure {
        Cure::treat(Mend { line: self.bytes.into(), number: self.number, edits })
    }

    fn by_hand(&self, advice: &str) -> String {
        format!("{advice}, in line {} of {}", self.number, self.cx.path_for_operator(fstab::PATH).display())
    }

    /// Whether the config has a mount at its place, and if so, whether it names the options.
    fn in_config(&self, entry: &Entry) -> Option<bool> {
        let spec = &self.cx.node.as_ref()?.spec;
        let disk = spec.disks.iter().find(|disk| disk.mount_point.as_ref() == Some(&entry.path));
        let mount = spec.mounts.iter().find(|mount| mount.mount_point == entry.path);
        disk.map(|disk| disk.mount_options.is_some()).or(mount.map(|mount| mount.options.is_some()))
    }

    /// Whether the system needs the mount. It does not if the root's own disk has that directory's content.
    fn is_vital(&self, entry: &Entry) -> bool {
        let root = &self.cx.root;
        VITAL.map(Path::new).contains(&&*entry.path)
            && (source::is_mount_point(root, &entry.path) || root.list(&entry.path).is_empty())
    }

    async fn judge(&self) -> Option<Finding> {
        let text = String::from_utf8_lossy(self.bytes);
        let entry = match Entry::parse(&text) {
            Some(entry) if entry.is_swap() => return None,
            Some(entry) if entry.path.is_absolute() && !self.bytes.contains(&0) => entry,
            // systemd passes over it, so it is a fault only on a machine that is known to be in trouble.
            _ => {
                return Some(
                    self.observe(self.cx.tree.is_some(), "is corrupt, or is not a valid mount entry")
                        .cure(self.mend(Vec::new())),
                );
            }
        };
        if entry.has_option("noauto") || KERNELS.iter().any(|directory| entry.path.starts_with(directory)) {
            return None;
        }
        let presence = if holds_up_boot(&entry) { source::presence(self.cx, &entry).await } else { Presence::There };
        let is_cut_short = text.split_ascii_whitespace().count() < 3;
        if is_cut_short && !matches!(presence, Presence::There | Presence::WasThere) && !self.is_vital(&entry) {
            let problem = format!("is cut short at {}, and stops the boot", entry.path.display());
            return Some(self.observe(true, &problem).cure(self.mend(Vec::new())));
        }
        self.judge_spelling(&entry, &presence).or_else(|| self.judge_source(&entry, presence))
    }

    fn judge_spelling(&self, entry: &Entry, presence: &Presence) -> Option<Finding> {
        if source::has_worked(self.cx, entry) {
            return None;
        }
        let mut flaws = Vec::new();
        let mut edits = Vec::new();
        if let Presence::Holds(actual) = presence {
            flaws.push(format!("the type {} for a device that holds {actual}", entry.filesystem));
            edits.push(Edit::SetType(actual.clone()));
        } else if !spelling::is_known_type(&self.cx.root, entry) {
            flaws.push(format!("the unknown type {}", spelling::name(&entry.filesystem)));
            edits.extend(source::device_path(entry).map(|_| Edit::SetType("auto".into())));
        }
        let mut unknown = spelling::unknown_options(entry);
        if let Some(mounted) = source::mounted(self.cx, entry) {
            unknown.retain(|name| !mounted.options.contains_key(name));
        }
        if !unknown.is_empty() {
            flaws.push(format!("the unknown option {}", unknown.join(", ")));
            edits.push(Edit::DropOptions(unknown));
        }
        if flaws.is_empty() {
            return None;
        }

        let problem = format!("has {} for {}", flaws.join(" and "), entry.path.display());
        if holds_up_boot(entry) {
            if !self.is_vital(entry) {
                edits.push(Edit::AddNofail);
            }
            let fault = self.observe(true, &format!("{problem}, which stops the boot"));
            return Some(if edits.is_empty() {
                fault.fix(self.by_hand("correct it"))
            } else {
                fault.cure(self.mend(edits))
            });
        }
        let is_needed = self.in_config(entry).is_some() && !edits.is_empty();
        let seen = self.observe(is_needed, &format!("{problem}, so it is not mounted at boot"));
        Some(if is_needed { seen.cure(self.mend(edits)) } else { seen.fix(self.by_hand("correct it")) })
    }

    fn judge_source(&self, entry: &Entry, presence: Presence) -> Option<Finding> {
        let Entry { source, path, .. } = entry;
        let mount = format!("mounts {source} at {} without nofail", path.display());
        let is_on_os_disk = VITAL.iter().chain(&ON_OS_DISK).any(|usual| path == Path::new(usual));
        let is_vital = self.is_vital(entry);
        let (problem, evidence) = match presence {
            Presence::Missing => (format!("{mount}, and there is no such device, which stops the boot"), None),
            Presence::Failed(message) => (format!("{mount}, which failed and stopped the last boot"), Some(message)),
            Presence::Unknown if self.cx.tree.is_none() => {
                let warning =
                    self.observe(false, &format!("{mount}, and blkid cannot tell whether that device exists"));
                return Some(warning.fix("check with lsblk --fs that the device exists"));
            }
            _ if self.cx.tree.is_none() => {
                let is_risky = source::is_lettered(entry) && holds_up_boot(entry) && !is_on_os_disk;
                let problem = format!("{mount}, and that name may refer to another disk after a reboot");
                return is_risky
                    .then(|| self.observe(false, &problem).fix(self.by_hand("name it by UUID, and add nofail")));
            }
            Presence::There | Presence::Holds(_) => return None,
            // The operator has found the partition on the same disk.
            _ if source::is_mount_point(&self.cx.root, path) => return None,
            Presence::WasThere if is_on_os_disk => return None,
            Presence::Unknown if is_vital || ON_OS_DISK.map(Path::new).contains(&&**path) => {
                let advice = self.by_hand("check that blkid lists it for this disk, or else correct it");
                return Some(
                    self.observe(false, &format!("{mount}, and there is no record of a boot that mounted it"))
                        .fix(advice),
                );
            }
            // The node's own disks were there when it was provisioned.
            Presence::Unknown if self.in_config(entry) != Some(true) => {
                let problem = format!(
                    "{mount}; there is no record of a boot that found that device, and the boot stops if it is missing"
                );
                (problem, None)
            }
            Presence::Unknown | Presence::WasThere => {
                let warning = self.observe(false, &format!("{mount}, so the boot stops if that disk is not attached"));
                return Some(match self.in_config(entry) {
                    Some(true) => warning.fix("attach the disk, or add nofail to that mount's options in the config"),
                    _ => warning.cure(self.mend(vec![Edit::AddNofail])),
                });
            }
        };
        let fault = self.observe(true, &problem);
        let finding = if is_vital {
            fault.fix(self.by_hand("use the right device, as listed by blkid"))
        } else if self.cx.tree.is_none() && self.in_config(entry).is_some() {
            // The config has its line written anew.
            fault.cure(Cure::FollowConfig)
        } else {
            fault.cure(self.mend(vec![Edit::AddNofail]))
        };
        Some(finding.evidence(evidence))
    }
}

/// The config's mounts that have no line. On a live node they show as drift.
fn lost_mounts(cx: &CheckContext, table: &str) -> Vec<Finding> {
    let (Some(node), Some(_)) = (&cx.node, &cx.tree) else { return Vec::new() };
    let disks = node.spec.disks.iter().filter_map(|disk| disk.mount_point.as_ref());
    let mounts = node.spec.mounts.iter().filter(|mount| mount.filesystem.as_deref() != Some("swap"));
    let lost =
        disks.chain(mounts.map(|mount| &mount.mount_point)).filter(|path| fstab::entries_for(table, path).is_empty());
    let fault = |path: &Path| Finding::fault(Layer::Disks, fstab::PATH, format!("has no line for {}", path.display()));
    lost.map(|path| fault(path).fix(REPAIR_WHEN_UP)).collect()
}

#[async_trait]
impl Check for Fstab {
    fn id(&self) -> &'static str {
        "startup.fstab"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let table = cx.root.read(Path::new(fstab::PATH))?.unwrap_or_default();
        let mut findings = Vec::new();
        for (bytes, number) in table.split(|byte| *byte == b'\n').zip(1..) {
            if bytes.trim_ascii_start().first().is_some_and(|first| *first != b'#') {
                findings.extend(Line { cx, bytes, number }.judge().await);
            }
        }
        findings.extend(lost_mounts(cx, &String::from_utf8_lossy(&table)));
        Ok(findings)
    }
}
