//! The keys under which `once.json` notes the work of a first boot.
//!
//! **This is a stored format.** A VM that an earlier release provisioned holds these very texts, and work whose key
//! is not among them is done again: the VM would get new host keys, and its scripts would run a second time. So no
//! text here may ever change. They look like the steps' labels, but labels can be reworded freely.

use std::fmt;
use std::path::Path;

use crate::order::phase::Phase;
use crate::spec::DiskAddress;
use crate::spec::machine::{Partition, Volume};

/// A piece of work that is done once for each instance. Its `Display` is the stored text.
#[derive(Clone, Copy)]
pub enum OnceKey<'a> {
    /// Writing this name to `/etc/hostname`. The name is part of the key, so that one learnt late replaces the first.
    HostnameFile(&'a str),
    /// Giving the kernel this host name.
    Hostname(&'a str),
    /// Writing an entry of the user data's `write_files`.
    UserFile(&'a Path),
    /// Writing or editing a file, directory or link on nodeboot's own account.
    OwnFile(&'a Path, FileTopic),
    /// Running the script of this name.
    Script(&'a str),
    /// Beginning a `kubeadm init` or `kubeadm join` in the script of this name, whatever came of it.
    Kubeadm(&'a str),
    Partitions(&'a DiskAddress),
    /// Making the file system that has this place in the user data's list, counted from 1.
    Filesystem(usize, &'a Volume),
    Mount(&'a Path),
    /// Turning on swap on this device or file.
    Swap(&'a str),
    /// Making the swap file.
    SwapFile,
    /// Rebuilding the system's CA bundle.
    CaStore,
    Group(&'a str),
    /// Adding the listed members to this group.
    GroupMembers(&'a str),
    User(&'a str),
    /// Authorizing this user's SSH keys.
    AuthorizedKeys(&'a str),
    HostKeys,
    /// Installing the user data's host keys.
    GivenHostKeys,
    /// Setting this user's password as `chpasswd` says.
    Password(&'a str),
    /// Installing the `locales` package.
    LocalePackage,
    Locale,
    PowerState,
    /// Allowing or forbidding SSH passwords.
    PasswordLogin,
    /// Refusing a time zone that the machine lacks. That step never succeeds, so this is only ever looked up.
    TimeZone,
    PackageUpdate,
    PackageUpgrade,
    /// Installing those of the listed packages that the sources offer.
    PackagesOnOffer,
    /// Installing all the listed packages.
    Packages,
    /// Installing a time client.
    TimeClient,
    /// Restarting chrony with its new sources.
    Chrony,
    /// Restarting systemd-timesyncd with its new sources.
    Timesyncd,
    Reboot,
    /// Applying the node's config that came as user data.
    Node,
    /// Work of one cloud's own, under a text which that cloud keeps fixed.
    Platform(&'static str),
}

/// What one of nodeboot's own files is written for.
#[derive(Clone, Copy)]
pub enum FileTopic {
    Accounts,
    Cloud,
    Packages,
    System,
    Trust,
}

impl FileTopic {
    /// The phase that such a file's step is shown in.
    pub fn phase(self) -> Phase {
        match self {
            Self::Accounts => Phase::Accounts,
            Self::Cloud => Phase::Cloud,
            Self::Packages => Phase::Packages,
            Self::System => Phase::System,
            Self::Trust => Phase::Trust,
        }
    }

    fn stored_name(self) -> &'static str {
        match self {
            Self::Accounts => "accounts",
            Self::Cloud => "cloud",
            Self::Packages => "packages",
            Self::System => "system",
            Self::Trust => "trust",
        }
    }
}

impl OnceKey<'_> {
    /// The whole entry in `once.json`, for the instance with this id.
    pub fn entry(self, instance_id: &str) -> String {
        format!("boot {instance_id} {self}")
    }
}

impl fmt::Display for OnceKey<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HostnameFile(name) => write!(f, "/etc/hostname: {name}"),
            Self::Hostname(name) => write!(f, "host name {name}"),
            Self::UserFile(path) => write!(f, "{}", path.display()),
            Self::OwnFile(path, topic) => write!(f, "{} ({})", path.display(), topic.stored_name()),
            Self::Script(name) => f.write_str(name),
            Self::Kubeadm(script) => write!(f, "kubeadm in {script}"),
            Self::Partitions(disk) => write!(f, "partitions of {}", stored_disk(disk)),
            Self::Filesystem(place, Volume { disk, partition }) => {
                write!(f, "file system {place}, on {}", stored_disk(disk))?;
                match partition {
                    Partition::Number(number) => write!(f, ".{number}"),
                    Partition::Whole | Partition::Any => Ok(()),
                }
            }
            Self::Mount(path) => write!(f, "mount {}", path.display()),
            Self::Swap(source) => write!(f, "swap on {source}"),
            Self::SwapFile => f.write_str("swap file"),
            Self::CaStore => f.write_str("the system's CAs"),
            Self::Group(name) => write!(f, "group {name}"),
            Self::GroupMembers(group) => write!(f, "members of {group}"),
            Self::User(name) => write!(f, "user {name}"),
            Self::AuthorizedKeys(user) => write!(f, "SSH keys of {user}"),
            Self::HostKeys => f.write_str("SSH host keys"),
            Self::GivenHostKeys => f.write_str("given SSH host keys"),
            Self::Password(user) => write!(f, "password of {user}"),
            Self::LocalePackage => f.write_str("locales package"),
            Self::Locale => f.write_str("locale"),
            Self::PowerState => f.write_str("power state"),
            Self::PasswordLogin => f.write_str("password log-in"),
            Self::TimeZone => f.write_str("time zone"),
            Self::PackageUpdate => f.write_str("package update"),
            Self::PackageUpgrade => f.write_str("package upgrade"),
            Self::PackagesOnOffer => f.write_str("packages on offer"),
            Self::Packages => f.write_str("packages"),
            Self::TimeClient => f.write_str("time client"),
            Self::Chrony => f.write_str("chrony"),
            Self::Timesyncd => f.write_str("systemd-timesyncd"),
            Self::Reboot => f.write_str("reboot"),
            Self::Node => f.write_str("node"),
            Self::Platform(text) => f.write_str(text),
        }
    }
}

/// A disk as keys spell it. Its own `Display` is for messages, and may change.
fn stored_disk(disk: &DiskAddress) -> String {
    match disk {
        DiskAddress::Lun(lun) => format!("LUN {lun}"),
        DiskAddress::Path(path) => path.display().to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_has_the_text_that_it_was_first_stored_with() {
        let path = Path::new("/srv/a");
        let device = DiskAddress::Path("/dev/data".into());
        let numbered = Volume { disk: device.clone(), partition: Partition::Number(2) };
        let whole = Volume { disk: DiskAddress::Lun(3), partition: Partition::Whole };
        let any = Volume { disk: device.clone(), partition: Partition::Any };
        let stored = [
            (OnceKey::HostnameFile("vm"), "/etc/hostname: vm"),
            (OnceKey::Hostname("vm"), "host name vm"),
            (OnceKey::UserFile(path), "/srv/a"),
            (OnceKey::OwnFile(path, FileTopic::Accounts), "/srv/a (accounts)"),
            (OnceKey::OwnFile(path, FileTopic::Cloud), "/srv/a (cloud)"),
            (OnceKey::OwnFile(path, FileTopic::Packages), "/srv/a (packages)"),
            (OnceKey::OwnFile(path, FileTopic::System), "/srv/a (system)"),
            (OnceKey::OwnFile(path, FileTopic::Trust), "/srv/a (trust)"),
            (OnceKey::Script("runcmd"), "runcmd"),
            (OnceKey::Partitions(&device), "partitions of /dev/data"),
            (OnceKey::Partitions(&whole.disk), "partitions of LUN 3"),
            (OnceKey::Filesystem(1, &numbered), "file system 1, on /dev/data.2"),
            (OnceKey::Filesystem(2, &whole), "file system 2, on LUN 3"),
            (OnceKey::Filesystem(3, &any), "file system 3, on /dev/data"),
            (OnceKey::Mount(path), "mount /srv/a"),
            (OnceKey::Swap("/swapfile"), "swap on /swapfile"),
            (OnceKey::CaStore, "the system's CAs"),
            (OnceKey::Group("ops"), "group ops"),
            (OnceKey::GroupMembers("ops"), "members of ops"),
            (OnceKey::User("alice"), "user alice"),
            (OnceKey::AuthorizedKeys("alice"), "SSH keys of alice"),
            (OnceKey::HostKeys, "SSH host keys"),
            (OnceKey::PasswordLogin, "password log-in"),
            (OnceKey::TimeZone, "time zone"),
            (OnceKey::PackageUpdate, "package update"),
            (OnceKey::PackageUpgrade, "package upgrade"),
            (OnceKey::PackagesOnOffer, "packages on offer"),
            (OnceKey::Packages, "packages"),
            (OnceKey::TimeClient, "time client"),
            (OnceKey::Chrony, "chrony"),
            (OnceKey::Timesyncd, "systemd-timesyncd"),
            (OnceKey::Reboot, "reboot"),
            (OnceKey::Node, "node"),
            (OnceKey::Platform("its own"), "its own"),
            (OnceKey::SwapFile, "swap file"),
            (OnceKey::GivenHostKeys, "given SSH host keys"),
            (OnceKey::Password("alice"), "password of alice"),
            (OnceKey::LocalePackage, "locales package"),
            (OnceKey::Locale, "locale"),
            (OnceKey::PowerState, "power state"),
        ];
        for (key, text) in stored {
            assert_eq!(key.entry("vm-1"), format!("boot vm-1 {text}"));
        }
    }
}
