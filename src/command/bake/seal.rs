//! Takes from an image all that would make two VMs one, or give away a secret, and proves that it is gone.

use std::path::{Path, PathBuf};

use self::Pattern::{Exactly, InEveryHome, StartingWith};
use crate::error::{Error, Result};
use crate::facts::CLOUD_INIT_NETPLAN;
use crate::secret::Redactor;
use crate::sys::disk::fstab;
use crate::sys::root::{Attributes, Root};

/// Files or directories to remove.
enum Pattern {
    Exactly(&'static str),
    /// The entries of a directory whose names begin so. The empty start stands for all of them.
    StartingWith(&'static str, &'static str),
    /// This path below each user's home.
    InEveryHome(&'static str),
}

/// What is removed, by the name under which the report lists it.
const REMOVED: [(&str, &[Pattern]); 5] = [
    (
        "machine ids",
        &[
            Exactly("/var/lib/dbus/machine-id"),
            Exactly("/var/lib/systemd/random-seed"),
            Exactly("/var/lib/systemd/credential.secret"),
            StartingWith("/var/lib/dhcp", ""),
            Exactly("/var/lib/containerd/io.containerd.grpc.v1.introspection/uuid"),
            Exactly("/var/lib/docker/engine-id"),
            Exactly(CLOUD_INIT_NETPLAN),
        ],
    ),
    ("host keys", &[StartingWith("/etc/ssh", "ssh_host_")]),
    (
        "state",
        &[
            Exactly("/var/lib/nodeboot"),
            StartingWith("/var/lib/cloud", ""),
            StartingWith("/var/lib/waagent", ""),
            StartingWith("/var/lib/apt/lists", ""),
            StartingWith("/var/cache/apt/archives", ""),
        ],
    ),
    ("histories", &[InEveryHome(".bash_history"), InEveryHome(".lesshst"), InEveryHome(".viminfo")]),
    (
        "credentials",
        &[
            InEveryHome(".ssh/authorized_keys"),
            InEveryHome(".docker/config.json"),
            InEveryHome(".kube"),
            Exactly("/etc/docker/key.json"),
            Exactly("/etc/shadow-"),
            Exactly("/etc/sudoers.d/90-cloud-init-users"),
            Exactly("/etc/default/nodeboot-proxy"),
            Exactly("/etc/apt/apt.conf.d/90nodeboot-proxy"),
        ],
    ),
];
const SHADOW: &str = "/etc/shadow";
const MACHINE_ID: &str = "/etc/machine-id";
const LOGS: &str = "/var/log";
/// Where private keys and the input's secrets are looked for.
const SEARCHED: [&str; 8] = ["/etc", "/home", "/opt", "/root", "/srv", "/tmp", "/var/lib/kubelet", "/var/tmp"];
/// The size of the largest file that is searched. No key file is larger, and binaries are.
const MAX_SEARCHED_BYTES: u64 = 1 << 20;

impl Pattern {
    /// The paths that it stands for and that exist, be it as a dangling link.
    fn matches(&self, root: &Root) -> Vec<PathBuf> {
        let mut paths = match self {
            Exactly(path) => vec![path.into()],
            StartingWith(directory, start) => {
                let mut entries = root.list(directory);
                entries.retain(|path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start)));
                entries
            }
            InEveryHome(path) => {
                let mut homes = root.list("/home");
                homes.push("/root".into());
                // Not through a link that a user has made.
                homes.iter().map(|home| home.join(path)).filter(|path| root.open(path).is_ok()).collect()
            }
        };
        paths.retain(|path| root.join(path).symlink_metadata().is_ok());
        paths
    }
}

/// Seals the system at `root`, and returns the kinds of things that are shown to be gone.
///
/// A private key, or one of `secrets`, in a file that is not ours to remove is an error, and then nothing is removed.
pub fn seal(root: &Root, secrets: &Redactor) -> Result<Vec<&'static str>> {
    // First, while the builder's admin can still log in and do something about it.
    let to_remove = removable(root);
    let mut strays = files_with_secrets(root, secrets);
    strays.retain(|file| !to_remove.iter().any(|path| file.starts_with(path)));
    require_none(&strays)?;

    for path in &to_remove {
        root.remove(path)?;
    }
    rewrite_lines(root, SHADOW, with_locked_password)?;
    rewrite_lines(root, fstab::PATH, |line| if is_cloud_inits_mount(line) { None } else { Some(line.into()) })?;
    for log in root.files_below(LOGS.as_ref()) {
        root.remove(&log)?;
    }
    // Empty and not missing, or systemd would take the next boot for a first one and enable every unit.
    root.write(MACHINE_ID.as_ref(), Attributes::mode(0o444), b"")?;

    require_none(&leftovers(root, secrets))?;
    Ok(REMOVED
        .iter()
        .map(|(kind, _)| *kind)
        .chain(["passwords", "cloud-init's mounts", "logs", "private keys"])
        .collect())
}

/// All that [`REMOVED`] names and that is there.
fn removable(root: &Root) -> Vec<PathBuf> {
    let patterns = REMOVED.iter().flat_map(|(_, patterns)| *patterns);
    patterns.flat_map(|pattern| pattern.matches(root)).collect()
}

/// All that a sealed system must not have, found anew.
fn leftovers(root: &Root, secrets: &Redactor) -> Vec<PathBuf> {
    let mut left = removable(root);
    if size(root, MACHINE_ID.as_ref()) > 0 {
        left.push(MACHINE_ID.into());
    }
    if root.text(SHADOW).is_some_and(|text| text.lines().any(has_password)) {
        left.push(SHADOW.into());
    }
    if root.text(fstab::PATH).is_some_and(|text| text.lines().any(is_cloud_inits_mount)) {
        left.push(fstab::PATH.into());
    }
    left.extend(files_with_secrets(root, secrets));
    // A running builder goes on logging, so there only a secret counts against a log.
    left.extend(root.files_below(LOGS.as_ref()).into_iter().filter(|log| holds_secret(root, log, secrets)));
    left
}

fn files_with_secrets(root: &Root, secrets: &Redactor) -> Vec<PathBuf> {
    let files = SEARCHED.iter().flat_map(|directory| root.files_below(directory.as_ref()));
    files.filter(|path| size(root, path) <= MAX_SEARCHED_BYTES && holds_secret(root, path, secrets)).collect()
}

fn size(root: &Root, path: &Path) -> u64 {
    root.join(path).metadata().map_or(0, |file| file.len())
}

fn holds_secret(root: &Root, path: &Path, secrets: &Redactor) -> bool {
    // Root can read every file but one that has just gone.
    let Some(text) = root.text(path) else { return false };
    let starts_key = |line: &str| line.trim_start().starts_with("-----BEGIN") && line.contains("PRIVATE KEY");
    secrets.finds(&text) || text.lines().any(starts_key)
}

/// Whether a line of the shadow file holds a hash, even one that is locked.
fn has_password(line: &str) -> bool {
    line.split(':').nth(1).is_some_and(|hash| hash.contains(|c| !matches!(c, '!' | '*')))
}

fn with_locked_password(line: &str) -> Option<String> {
    match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [name, _, rest] if has_password(line) => Some(format!("{name}:!:{rest}")),
        _ => Some(line.into()),
    }
}

/// Whether cloud-init wrote this line of fstab, for a disk of the builder.
///
/// On a VM of the image it would mount the new temporary disk before the first boot could format that.
fn is_cloud_inits_mount(line: &str) -> bool {
    fstab::Entry::parse(line).is_some_and(|entry| entry.has_option("comment=cloudconfig"))
}

/// Replaces each line of a file with what `edit` makes of it, or drops it. A missing file stays so.
fn rewrite_lines(root: &Root, path: &str, edit: fn(&str) -> Option<String>) -> Result<()> {
    let Some(file) = root.metadata(path.as_ref())? else { return Ok(()) };
    let Some(text) = root.text(path) else { return Ok(()) };
    let edited: String = text.lines().filter_map(edit).map(|line| line + "\n").collect();
    root.write(path.as_ref(), Attributes::of(&file), edited.as_bytes())
}

fn require_none(paths: &[PathBuf]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    Err(Error::new(format!("the image still contains a machine identity or a secret: {}", names.join(", ")))
        .remedy("Remove the listed files, or the secrets in them, and bake again."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    const KEY: &str = "-----BEGIN OPENSSH PRIVATE KEY-----\n";

    fn builder() -> Fixture {
        let machine = Fixture::new();
        machine.write("/etc/machine-id", "0123456789abcdef\n");
        machine.write("/etc/ssh/ssh_host_ed25519_key", KEY);
        machine.write("/etc/ssh/sshd_config", "UsePAM yes\n");
        machine.write("/home/admin/.ssh/authorized_keys", "ssh-ed25519 AAAA\n");
        machine.write("/home/admin/.profile", "umask 022\n");
        machine.write("/root/.kube/config", KEY);
        machine.write("/var/lib/cloud/data/result.json", "{}");
        machine.write("/var/log/apt/history.log", "installed\n");
        machine
    }

    #[test]
    fn identity_state_and_logs_go_and_settings_stay() {
        let machine = builder();
        seal(&machine.cx.root, &Redactor::default()).unwrap();
        let kept = ["/etc/machine-id", "/etc/ssh/sshd_config", "/home/admin/.profile"].map(PathBuf::from);
        assert_eq!(machine.cx.root.files_below("/".as_ref()), kept);
        assert_eq!(machine.read(MACHINE_ID).unwrap(), "");
        assert!(machine.cx.root.exists("/var/lib/cloud") && machine.cx.root.exists("/var/log/apt"));
    }

    #[test]
    fn every_password_hash_goes_even_a_locked_one() {
        let machine = builder();
        machine.write(SHADOW, "root:$6$hash:1:::::\nadmin:!$6$hash:2:::::\ndaemon:*:3:::::\n");
        seal(&machine.cx.root, &Redactor::default()).unwrap();
        assert_eq!(machine.read(SHADOW).unwrap(), "root:!:1:::::\nadmin:!:2:::::\ndaemon:*:3:::::\n");
    }

    #[test]
    fn only_cloud_inits_lines_leave_fstab() {
        let machine = builder();
        let kept = "LABEL=root / ext4 defaults 0 1\n# /old /mnt auto comment=cloudconfig\n";
        let scratch = "/dev/disk/cloud/azure_resource-part1\t/mnt\tauto\tdefaults,nofail,comment=cloudconfig\t0\t2";
        machine.write(fstab::PATH, format!("{scratch}\n{kept}/mnt/swap none swap sw,comment=cloudconfig 0 0"));
        seal(&machine.cx.root, &Redactor::default()).unwrap();
        assert_eq!(machine.read(fstab::PATH).unwrap(), kept);
    }

    #[test]
    fn a_stray_private_key_is_refused_while_the_admin_can_still_log_in() {
        let machine = builder();
        machine.write("/opt/app/tls.key", KEY);
        let error = seal(&machine.cx.root, &Redactor::default()).unwrap_err();
        assert!(error.cause.ends_with(": /opt/app/tls.key"), "{error}");
        assert!(machine.cx.root.exists("/home/admin/.ssh/authorized_keys"));
    }

    #[test]
    fn a_secret_of_the_input_is_refused_by_its_file_and_not_shown() {
        let machine = builder();
        machine.write("/etc/app.conf", "password = correct-horse-battery\n");
        let mut secrets = Redactor::default();
        secrets.learn("correct-horse-battery");
        let error = seal(&machine.cx.root, &secrets).unwrap_err();
        assert!(error.cause.contains("/etc/app.conf") && !error.cause.contains("horse"), "{error}");
    }
}
