//! `logs`: one archive for a support case. Every text in it has been scrubbed.

use serde_json::{Map, Value};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder};
use rawzip::time::UtcDateTime;
use rawzip::{CompressionMethod, ZipArchiveWriter};
use serde::Serialize;
use tokio::task::JoinSet;

use super::status;
use crate::command::certs::list;
use crate::command::load::Loaded;
use crate::command::session::require_root;
use crate::command::{doctor, saved};
use crate::compat::kubeadm::paths::KUBEADM_FLAGS;
use crate::compat::kubeadm::pod::{CONTROL_PLANE, ETCD, Pod};
use crate::component::control_plane::pods;
use crate::error::exit::ExitCode;
use crate::error::{Result, ResultExt};
use crate::facts;
use crate::resource::artifact::manifest as image;
use crate::secret::Redactor;
use crate::secret::{REDACTED, Sensitivity};
use crate::spec::paths;
use crate::spec::yaml;
use crate::spec::{Pairs, sensitivity};
use crate::sys::blocking;
use crate::sys::process::Command;
use crate::sys::root::Root;
use crate::sys::store::backups;
use crate::sys::system::System;

const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
/// How many of each pod's logs are taken: the running container's, and that of the one before.
const LOGS_PER_POD: usize = 2;
/// The services whose journals are taken.
pub const UNITS: [&str; 9] = [
    "containerd",
    "docker",
    "etcd",
    "kubelet",
    "nodeboot-addons",
    "nodeboot-final",
    "nodeboot-local",
    "nodeboot-network",
    "nodeboot-watch",
];
const LINES: &str = "--lines=3000";
const COMMANDS: [(&str, &[&str]); 10] = [
    ("addresses", &["ip", "address"]),
    ("disks", &["lsblk", "--fs"]),
    ("inodes", &["df", "--local", "--inodes"]),
    ("iptables", &["iptables-save"]),
    ("journal-kernel", &["journalctl", "--no-pager", "--dmesg", LINES]),
    ("journal-nodeboot", &["journalctl", "--no-pager", "--identifier=nodeboot", LINES]),
    // Without their arguments, which may be anybody's secrets.
    ("processes", &["ps", "-eo", "pid,ppid,user,stat,etime,rss,comm"]),
    ("routes", &["ip", "route"]),
    ("space", &["df", "--local", "--human-readable"]),
    ("units", &["systemctl", "--no-pager", "list-units", "--all", "--type=service,mount"]),
];
const FILES: [&str; 12] = [
    paths::ETCD_DEFAULTS,
    "/etc/fstab",
    "/etc/os-release",
    "/etc/resolv.conf",
    "/proc/meminfo",
    "/proc/version",
    "/var/log/azure/cluster-provision.log",
    image::PATH,
    paths::CONTAINERD_CONFIG,
    paths::DOCKER_CONFIG,
    paths::KUBELET_CONFIG,
    paths::KUBELET_DEFAULTS,
];

/// An archive that has been written.
#[derive(Serialize)]
pub struct Bundle {
    pub path: PathBuf,
    /// The names of the files in it.
    pub files: Vec<String>,
}

/// One file of the archive, before it is scrubbed.
pub struct Member {
    pub name: String,
    pub text: String,
}

impl Member {
    /// A report as JSON, or else why there is none.
    pub fn report(name: &str, report: Result<impl Serialize>) -> Self {
        let json = report.and_then(|report| serde_json::to_string_pretty(&report).with_context(|| name));
        Self { name: name.into(), text: json.unwrap_or_else(|error| error.cause) }
    }

    /// What a command prints, or else why it did not.
    async fn output(system: System, name: String, command: Command) -> Self {
        let text = match tokio::time::timeout(COMMAND_TIMEOUT, system.output(&command)).await {
            Ok(Ok(output)) => output.stdout + &output.stderr,
            Ok(Err(error)) => error.cause,
            Err(_) => format!("`{command}` hung"),
        };
        Self { name: format!("{name}.txt"), text }
    }
}

fn start_commands(system: &System) -> JoinSet<Member> {
    let mut outputs = JoinSet::new();
    for unit in UNITS {
        let command = Command::new("journalctl").args(["--no-pager", LINES, "--unit", unit]);
        outputs.spawn(Member::output(system.clone(), format!("journal-{unit}"), command));
    }
    for (name, words) in COMMANDS {
        outputs.spawn(Member::output(system.clone(), name.into(), Command::new(words[0]).args(&words[1..])));
    }
    outputs
}

/// The machine's files that go into the archive.
fn files(root: &Root) -> Vec<PathBuf> {
    let mut files = Vec::from(FILES.map(PathBuf::from));
    files.push(KUBEADM_FLAGS.into());
    files.extend(root.list(paths::MANIFESTS));
    for pod in pods::control_plane().into_iter().chain(["etcd", "kube-addon-manager", "kube-proxy"]) {
        files.extend(pods::logs(root, pod).into_iter().rev().take(LOGS_PER_POD).map(|(_, log)| log));
    }
    // A file that its owner keeps from other users may hold a secret that we do not know.
    files.retain(|path| {
        let is_harmless = path.starts_with("/var/log") || is_kubelet_config_without_secret(root, path);
        root.join(path).metadata().is_ok_and(|file| file.mode() & 0o004 != 0 || is_harmless)
    });
    files
}

/// A hardened node closes that file whatever it holds.
fn is_kubelet_config_without_secret(root: &Root, path: &Path) -> bool {
    let fields = || yaml::parse_lenient::<Map<String, Value>>(&root.text(path)?).ok();
    path == Path::new(paths::KUBELET_CONFIG)
        && fields().is_some_and(|fields| sensitivity::of_fields(&fields, &Redactor::default()) == Sensitivity::Public)
}

/// The kubelet's environment file with only its flags and labels. An earlier release left it open to all users.
fn without_variables(text: &str) -> String {
    let is_ours = |line: &&str| {
        ["KUBELET_CONFIG=", "KUBELET_NODE_LABELS=", "KUBELET_EXTRA_ARGS="].iter().any(|name| line.starts_with(name))
    };
    text.split_inclusive('\n').filter(is_ours).collect()
}

fn create(path: &Path) -> Result<File> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    file.with_context(|| format!("cannot make {}", path.display()))
        .map_err(|error| error.code(ExitCode::Input).remedy("Give --out a new name."))
}

/// Writes the members in a gzipped tar archive.
fn write_tar(out: File, members: &[Member], now: u64) -> std::io::Result<File> {
    let mut archive = tar::Builder::new(GzEncoder::new(out, Compression::default()));
    for Member { name, text } in members {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o600);
        header.set_size(text.len() as u64);
        header.set_mtime(now);
        archive.append_data(&mut header, name, text.as_bytes())?;
    }
    archive.into_inner()?.finish()
}

/// Writes the members in a zip archive, which is what `aks-engine get-logs` fetches.
fn write_zip(out: File, members: &[Member], now: u64) -> Result<File, rawzip::Error> {
    let mut archive = ZipArchiveWriter::new(out);
    for Member { name, text } in members {
        let file = archive.new_file(name).compression_method(CompressionMethod::DEFLATE).unix_permissions(0o600);
        let (mut entry, config) = file.last_modified(UtcDateTime::from_unix(now.cast_signed())).start()?;
        let mut writer = config.wrap(DeflateEncoder::new(&mut entry, Compression::default()));
        writer.write_all(text.as_bytes())?;
        let (encoder, checksum) = writer.finish()?;
        encoder.finish()?;
        entry.finish(checksum)?;
    }
    archive.finish()
}

/// The ends of the machine's files that go into the archive.
pub fn file_members(root: &Root) -> Vec<Member> {
    let mut members = Vec::new();
    let open = files(root);
    for path in &open {
        let mut text = root.tail(path);
        if path == Path::new(paths::KUBELET_DEFAULTS) {
            text = without_variables(&text);
        }
        members.push(Member { name: format!("files{}", path.display()), text });
    }
    let closed = CONTROL_PLANE.into_iter().chain([ETCD]).filter(|name| !open.contains(&paths::manifest(name)));
    members.extend(closed.filter_map(|name| pod_member(root, name)));
    members
}

/// The image and flags of a static pod whose manifest is closed to other users, and so may hold a secret.
fn pod_member(root: &Root, name: &str) -> Option<Member> {
    let pod = Pod::read(root, name)?;
    let mut text = format!("{}\n", pod.image);
    for (flag, value) in pod.flags.iter() {
        let alone = Pairs::from_iter([(flag.as_str(), value.as_str())]);
        let is_public = sensitivity::of_flags(&alone, &Redactor::default()) == Sensitivity::Public;
        text += &format!("--{flag}={}\n", if is_public { value } else { REDACTED });
    }
    Some(Member { name: format!("pod-{name}.txt"), text })
}

/// An archive whose file has been made, and is still empty.
pub struct Archive {
    file: File,
    path: PathBuf,
    /// The directory in it that holds all its members.
    stem: String,
}

impl Archive {
    /// Makes the file at `out`, or under a name of its own in the current directory.
    pub fn create(hostname: &str, out: Option<PathBuf>) -> Result<Self> {
        let stem = format!("nodeboot-{hostname}-{}", backups::name(SystemTime::now()).replace(':', ""));
        let path = out.unwrap_or_else(|| format!("{stem}.tar.gz").into());
        Ok(Self { file: create(&path)?, path, stem })
    }

    /// Fills it with these members, scrubbed: as a zip archive if its name says so, and otherwise as a tarball.
    pub fn write(self, mut members: Vec<Member>, secrets: &Redactor) -> Result<Bundle> {
        let Self { file, path, stem } = self;
        members.sort_by(|one, other| one.name.cmp(&other.name));
        let files = members.iter().map(|member| member.name.clone()).collect();
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
        let written = blocking(|| {
            for member in &mut members {
                member.name = format!("{stem}/{}", member.name);
                member.text = secrets.scrub(&member.text);
            }
            if path.extension().is_some_and(|kind| kind == "zip") {
                write_zip(file, &members, now).map_err(std::io::Error::other)?.sync_all()
            } else {
                write_tar(file, &members, now)?.sync_all()
            }
        });
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Bundle { path, files })
    }
}

/// Writes the archive to `out`, or under a name of its own in the current directory.
pub async fn collect(system: &System, out: Option<PathBuf>) -> Result<Bundle> {
    require_root()?;
    let root = Root::system();
    let archive = Archive::create(&facts::hostname(), out)?;

    let outputs = start_commands(system);
    // `doctor.json` says why there is none.
    let loaded = doctor::known_node(&root, system).await.ok();
    let secrets = saved::secrets(&root, loaded.as_ref());
    let mut members = vec![
        Member::report("doctor.json", doctor::examine(system, doctor::Depth::Look).await),
        Member::report("status.json", status::now()),
        Member::report("certificates.json", list::list()),
        Member::report("config.json", Ok(loaded.as_ref().map(Loaded::shown))),
    ];
    members.extend(outputs.join_all().await);
    members.extend(file_members(&root));
    archive.write(members, &secrets)
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::component::check::fixture::TestNode;

    #[test]
    fn a_private_file_is_left_out_unless_it_is_a_log() {
        const LOG: &str = "/var/log/azure/cluster-provision.log";
        let machine = TestNode::unknown();
        for (path, mode) in [("/etc/fstab", 0o644), (paths::CONTAINERD_CONFIG, 0o600), (LOG, 0o600)] {
            machine.write(path, "");
            std::fs::set_permissions(machine.cx.root.join(path), Permissions::from_mode(mode)).unwrap();
        }
        assert_eq!(files(&machine.cx.root), ["/etc/fstab", LOG].map(PathBuf::from));
    }
}
