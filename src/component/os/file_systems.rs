//! `doctor`'s checks of the file systems that the node works on, and of those that its pods have mounted.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use nix::sys::statvfs::{FsFlags, statvfs};
use tokio::task::JoinSet;

use crate::component::check::{Check, CheckContext, Finding, Layer, Needs, Outcome, ask};
use crate::error::{Result, ResultExt};
use crate::spec::node::Node;
use crate::sys::abandonable;
use crate::sys::disk::mountinfo::{self, Mounted};

const MIB: u64 = 1 << 20;
const KUBELET_DIRECTORY: &str = "/var/lib/kubelet";
/// Directories in which any mount is the node's business.
const OWN_DIRECTORIES: [&str; 7] = [
    "/etc/kubernetes",
    "/etc/cni",
    "/var/lib/cni",
    "/var/lib/containerd",
    "/var/lib/docker",
    "/var/log/pods",
    "/var/log/containers",
];
/// Directories that the node writes to, though others have mounts in them too.
const SHARED_DIRECTORIES: [&str; 4] = ["/", "/var/log", "/run", "/run/containerd"];
/// Directories that the node runs programs from.
const PROGRAM_DIRECTORIES: [&str; 2] = ["/usr/local/bin", "/opt/cni/bin"];
/// File systems that another machine or a process serves, and that hang when it is gone.
const REMOTE: [&str; 5] = ["nfs", "cifs", "smb", "ceph", "fuse"];
/// How many of the pods' volumes are looked at. Each that hangs holds a thread.
const MAX_VOLUMES: usize = 128;

/// The room that is left on one file system.
struct Room {
    device: u64,
    is_read_only: bool,
    runs_programs: bool,
    size: u64,
    free_bytes: u64,
    /// `None` where inodes are made as they are needed.
    free_inodes: Option<u64>,
}

impl Room {
    /// `None` if there is no such directory. It blocks for as long as the disk hangs.
    fn at(directory: &Path) -> Result<Option<Self>> {
        let failure = || "cannot be read";
        if !directory.try_exists().with_context(failure)? || !directory.is_dir() {
            return Ok(None);
        }
        let disk = statvfs(directory).with_context(failure)?;
        Ok(Some(Self {
            device: directory.metadata().with_context(failure)?.dev(),
            is_read_only: disk.flags().contains(FsFlags::ST_RDONLY),
            runs_programs: !disk.flags().contains(FsFlags::ST_NOEXEC),
            size: disk.blocks().saturating_mul(disk.fragment_size()),
            free_bytes: disk.blocks_available().saturating_mul(disk.fragment_size()),
            free_inodes: (disk.files() > 0).then_some(disk.files_available()),
        }))
    }

    /// A file system that was made small is judged by the share that is left.
    fn finding(&self, directory: &Path, for_operator: &Path) -> Option<Finding> {
        let find_largest = |option: &str| {
            format!(
                "free up space; to find the largest directories, run du {option} -x {} | sort -n | tail",
                for_operator.display()
            )
        };
        let is_short = format!("has only {} MiB free", self.free_bytes / MIB);
        if self.is_read_only {
            let fix = format!(
                "check dmesg for disk or file system errors, then run mount -o remount,rw $(findmnt -no TARGET -T {})",
                directory.display()
            );
            Some(Finding::fault_at(Layer::Machine, directory, "is read-only").fix(fix))
        } else if self.free_inodes.is_some_and(|inodes| inodes < 100) {
            Some(Finding::fault_at(Layer::Machine, directory, "has run out of inodes").fix(find_largest("--inodes")))
        } else if self.free_bytes < (64 * MIB).min(self.size / 10) {
            Some(Finding::fault_at(Layer::Machine, directory, is_short).fix(find_largest("-m")))
        } else if self.free_bytes < (1024 * MIB).min(self.size / 4) {
            Some(Finding::warning(Layer::Machine, directory.display(), is_short).fix(find_largest("-m")))
        } else {
            None
        }
    }
}

/// The room at each of `directories`, all asked at once so that one which hangs holds up no other.
async fn rooms(cx: &CheckContext, directories: Vec<PathBuf>) -> Vec<(PathBuf, Result<Option<Room>>)> {
    let mut tasks = JoinSet::new();
    for directory in directories {
        let path = cx.root.join(&directory);
        tasks.spawn(async move { (directory, ask(abandonable(move || Room::at(&path))).await) });
    }
    let mut rooms = tasks.join_all().await;
    rooms.sort_by(|one, other| one.0.cmp(&other.0));
    rooms
}

fn mounts(cx: &CheckContext) -> Vec<Mounted> {
    mountinfo::parse(&cx.root.text("/proc/self/mountinfo").unwrap_or_default())
}

fn kubelet_directory(cx: &CheckContext) -> PathBuf {
    cx.node.as_ref().and_then(|node| node.spec.kubelet.flags.value("root-dir")).unwrap_or(KUBELET_DIRECTORY).into()
}

/// Whether a mount is a volume or a container's own, which may be full or read-only as its pod pleases.
fn is_a_pods(mount: &Mounted, kubelet_directory: &Path) -> bool {
    let depth_in = |directory: &str| {
        mount.path.strip_prefix(kubelet_directory.join(directory)).map_or(0, |rest| rest.components().count())
    };
    let is_a_containers = mount.filesystem == "overlay" || mount.path.ends_with("shm");
    depth_in("pods") > 1 || depth_in("plugins") > 1 || is_a_containers || mount.path.ends_with("rootfs")
}

/// The directories that the node writes to, and every mount below its own.
fn written_directories(cx: &CheckContext) -> Vec<PathBuf> {
    let kubelet_directory = kubelet_directory(cx);
    let mut own = Vec::from(OWN_DIRECTORIES.map(PathBuf::from));
    own.push(kubelet_directory.clone());
    own.extend(cx.node.as_ref().and_then(Node::etcd_member).map(|member| member.data_directory.clone()));
    let mut directories = BTreeSet::from(SHARED_DIRECTORIES.map(PathBuf::from));
    for mount in mounts(cx) {
        if own.iter().any(|directory| mount.path.starts_with(directory)) && !is_a_pods(&mount, &kubelet_directory) {
            directories.insert(mount.path);
        }
    }
    directories.extend(own);
    directories.retain(|directory| cx.tree.as_ref().is_none_or(|tree| !tree.lacks(directory)));
    directories.into_iter().collect()
}

/// Check `os.disk-space`: A full, read-only or hung file system at or below the node's directories, or binaries on a
/// `noexec` file system.
pub struct DiskSpace;

#[async_trait]
impl Check for DiskSpace {
    fn id(&self) -> &'static str {
        "os.disk-space"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let (written, programs) =
            tokio::join!(rooms(cx, written_directories(cx)), rooms(cx, PROGRAM_DIRECTORIES.map(PathBuf::from).into()));
        let mut findings = Vec::new();
        let mut seen = BTreeSet::new();
        for (directory, room) in written {
            match room {
                Ok(Some(room)) if seen.insert((room.device, room.is_read_only)) => {
                    // How a tree is mounted is the rescuer's choice, and says nothing of the node.
                    let room = Room { is_read_only: room.is_read_only && cx.tree.is_none(), ..room };
                    findings.extend(room.finding(&directory, &cx.path_for_operator(&directory)));
                }
                Ok(_) => {}
                // Only a warning, for a disk that is busy may be as slow as one that hangs.
                Err(hung) => {
                    findings.push(
                        Finding::warning(Layer::Machine, directory.display(), hung.cause)
                            .fix("check dmesg for disk or file system errors"),
                    );
                }
            }
        }
        for (directory, room) in programs {
            if cx.tree.is_none() && matches!(room, Ok(Some(room)) if !room.runs_programs) {
                let fix = format!(
                    "allow programs to run from it: mount -o remount,exec $(findmnt -no TARGET -T {})",
                    directory.display()
                );
                findings.push(Finding::fault_at(Layer::Machine, &directory, "is mounted noexec").fix(fix));
            }
        }
        Ok(findings)
    }
}

/// Check `os.pod-volumes`: A pod's remote volume that does not respond.
///
/// The kubelet can then neither end that pod nor measure it.
pub struct PodVolumes;

#[async_trait]
impl Check for PodVolumes {
    fn id(&self) -> &'static str {
        "os.pod-volumes"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let kubelet_directory = kubelet_directory(cx);
        let mut volumes = mounts(cx);
        volumes.retain(|mount| {
            mount.path.starts_with(&kubelet_directory) && REMOTE.iter().any(|kind| mount.filesystem.starts_with(kind))
        });
        let volumes = volumes.into_iter().take(MAX_VOLUMES).map(|mount| mount.path).collect();
        let mut findings = Vec::new();
        for (volume, room) in rooms(cx, volumes).await {
            if let Err(error) = room {
                let fix = "bring the volume's storage server back, or unmount the volume with umount --force --lazy";
                findings.push(Finding::warning(Layer::Disks, volume.display(), error.cause).fix(fix));
            }
        }
        Ok(findings)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::Severity;
    use crate::component::check::fixture::TestNode;

    const ROOMY: Room = Room {
        device: 1,
        is_read_only: false,
        runs_programs: true,
        size: 1 << 40,
        free_bytes: 1 << 40,
        free_inodes: Some(1 << 20),
    };

    fn severity(room: Room) -> Option<Severity> {
        room.finding(Path::new("/var/log"), Path::new("/var/log")).map(|finding| finding.severity)
    }

    fn machine_with(mounts: &[(&str, &str)]) -> TestNode {
        let machine = TestNode::unknown();
        let line = |(path, kind): &(&str, &str)| format!("2 1 0:9 / {path} rw - {kind} source rw\n");
        machine.write("/proc/self/mountinfo", mounts.iter().map(line).collect::<String>());
        machine
    }

    #[test]
    fn little_room_is_a_warning_and_almost_none_a_fault() {
        assert_eq!(severity(Room { free_bytes: 1024 * MIB, ..ROOMY }), None);
        assert_eq!(severity(Room { free_bytes: 64 * MIB, ..ROOMY }), Some(Severity::Warning));
        assert_eq!(severity(Room { free_bytes: 63 * MIB, ..ROOMY }), Some(Severity::Fault));
    }

    #[test]
    fn a_small_file_system_is_a_fault_only_when_it_is_nearly_full() {
        assert_eq!(severity(Room { size: 10 * MIB, free_bytes: 9 * MIB, ..ROOMY }), None);
        assert_eq!(severity(Room { size: 10 * MIB, free_bytes: MIB / 2, ..ROOMY }), Some(Severity::Fault));
    }

    #[test]
    fn a_roomy_disk_is_a_fault_if_it_is_read_only_or_out_of_inodes() {
        assert_eq!(severity(Room { is_read_only: true, ..ROOMY }), Some(Severity::Fault));
        assert_eq!(severity(Room { free_inodes: Some(99), ..ROOMY }), Some(Severity::Fault));
        assert_eq!(severity(Room { free_inodes: None, ..ROOMY }), None);
    }

    #[test]
    fn every_mount_in_the_nodes_directories_counts_but_for_those_of_pods() {
        let ours = [("/var/lib/kubelet/pods", "tmpfs"), ("/var/lib/containerd/snapshots", "xfs")];
        let others = [
            ("/var/lib/kubelet/pods/1/volumes/kubernetes.io~secret/a", "tmpfs"),
            ("/var/lib/kubelet/plugins/kubernetes.io/csi/a/globalmount", "ext4"),
            ("/var/lib/docker/overlay2/1/merged", "overlay"),
            ("/run/netns/cni-1", "nsfs"),
            ("/mnt", "ext4"),
        ];
        let directories = written_directories(&machine_with(&[&ours[..], &others].concat()).cx);
        assert!(ours.iter().all(|(path, _)| directories.contains(&path.into())));
        assert!(!others.iter().any(|(path, _)| directories.contains(&path.into())));
    }

    #[tokio::test]
    async fn a_remote_volume_that_cannot_be_read_is_a_warning() {
        const VOLUME: &str = "/var/lib/kubelet/pods/1/volumes/nfs/a";
        let machine = machine_with(&[(VOLUME, "nfs4")]);
        assert!(machine.findings(PodVolumes).await.is_empty());
        // A link to itself fails as a stale handle does.
        machine.cx.root.symlink(Path::new(VOLUME), Path::new("a")).unwrap();
        let findings = machine.findings(PodVolumes).await;
        assert_eq!((findings[0].subject.as_str(), findings[0].is_fault()), (VOLUME, false));
    }
}
