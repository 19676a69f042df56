//! The VM's first network interface, and what systemd-networkd's files make of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

use crate::sys::root::Root;
use crate::sys::systemd::files::settings_in;

/// The name of nodeboot's own file that asks for DHCP, and of its drop-in for the files of others.
pub const OWN_DHCP: &str = "90-nodeboot-dhcp";
/// Where networkd's files are, netplan's among them. A file in the first hides one of its name in the second.
const DIRECTORIES: [&str; 2] = ["/etc/systemd/network", "/run/systemd/network"];
/// The drivers of an accelerated NIC's fast twin on Azure.
const TWIN_DRIVERS: [&str; 3] = ["mlx4_en", "mlx5_core", "mana"];
/// The settings by which a file gives an interface its address, or puts it to another use.
const USES: [&str; 8] = ["Address", "Bond", "Bridge", "VLAN", "MACVLAN", "IPVLAN", "KeepMaster", "Unmanaged"];

/// The interface by which the platform reaches the VM.
#[derive(Clone, Debug, PartialEq)]
pub struct PrimaryNic {
    pub name: String,
    pub coverage: Coverage,
}

/// What the files of others make of an interface. networkd uses only the first that matches it.
#[derive(Clone, Debug, PartialEq)]
pub enum Coverage {
    /// There are no such files at all.
    NoFiles,
    /// No file matches it.
    None,
    /// The file of this name matches it and gives it no address, as one does that only adds a route.
    WithoutAddress(String),
    Whole,
}

impl Default for PrimaryNic {
    fn default() -> Self {
        Self { name: "eth0".into(), coverage: Coverage::NoFiles }
    }
}

impl PrimaryNic {
    /// `eth0`, or else the Ethernet interface that the kernel found first.
    pub(super) fn gather(root: &Root) -> Self {
        let mut links: Vec<_> = root.list("/sys/class/net").iter().map(|path| Link::read(root, path)).collect();
        links.retain(|link| link.name == "eth0" || link.name.starts_with("en"));
        links.retain(|link| !TWIN_DRIVERS.contains(&link.driver.as_str()));
        let first = links.into_iter().min_by_key(|link| (link.name != "eth0", link.index));
        let link = first.unwrap_or(Link { name: Self::default().name, ..Link::default() });
        Self { coverage: coverage(root, &link), name: link.name }
    }
}

/// What a file can match an interface by.
#[derive(Default)]
struct Link {
    name: String,
    index: Option<u32>,
    mac: String,
    driver: String,
}

impl Link {
    fn read(root: &Root, directory: &Path) -> Self {
        let driver = root.join(directory).join("device/driver").read_link().unwrap_or_default();
        Self {
            name: file_name(directory),
            index: root.text(directory.join("ifindex")).and_then(|index| index.parse().ok()),
            mac: root.text(directory.join("address")).unwrap_or_default(),
            driver: file_name(&driver),
        }
    }

    /// Whether it meets one condition of a `[Match]` section.
    ///
    /// One that is not known here counts as unmet, for a needless fallback costs less than a missing one.
    fn meets(&self, key: &str, patterns: &str) -> bool {
        let own = match key {
            "Name" => &self.name,
            "MACAddress" | "PermanentMACAddress" => &self.mac,
            "Driver" => &self.driver,
            "Type" => "ether",
            // A physical interface has none.
            "Kind" => return patterns.starts_with('!'),
            _ => return false,
        };
        let mut words = patterns.trim_start_matches('!').split(' ');
        words.any(|word| WildMatch::new_case_insensitive(word).matches(own)) != patterns.starts_with('!')
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The files of others with this extension in these directories, by name.
fn files(root: &Root, directories: [PathBuf; 2], extension: &str) -> BTreeMap<String, String> {
    let mut by_name = BTreeMap::new();
    for path in directories.iter().flat_map(|directory| root.list(directory)) {
        let is_ours = path.file_stem().is_some_and(|stem| stem == OWN_DHCP);
        if path.extension().is_some_and(|own| own == extension) && !is_ours {
            by_name.entry(file_name(&path)).or_insert_with(|| root.text(&path).unwrap_or_default());
        }
    }
    by_name
}

fn coverage(root: &Root, link: &Link) -> Coverage {
    let all = files(root, DIRECTORIES.map(PathBuf::from), "network");
    if all.is_empty() {
        return Coverage::NoFiles;
    }
    for (name, mut text) in all {
        let drop_in_directories = DIRECTORIES.map(|directory| format!("{directory}/{name}.d").into());
        for drop_in in files(root, drop_in_directories, "conf").into_values() {
            text += &format!("\n{drop_in}");
        }
        let conditions = settings_in(&text, &["[Match]"]);
        if conditions.is_empty() || !conditions.iter().all(|(key, patterns)| link.meets(key, patterns)) {
            continue;
        }
        let settings = settings_in(&text, &["[Link]", "[Network]", "[Address]"]);
        let is_used = settings.iter().any(|(key, _)| key == "DHCP" || USES.contains(&key.as_str()));
        return if is_used { Coverage::Whole } else { Coverage::WithoutAddress(name) };
    }
    Coverage::None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::root::Attributes;

    fn with_files(files: &[(&str, &str)]) -> PrimaryNic {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        let interfaces = [
            ("/sys/class/net/ens3/ifindex", "2"),
            ("/sys/class/net/ens3/address", "00:0d:3a:00:00:01"),
            ("/sys/class/net/ens10/ifindex", "3"),
            ("/sys/class/net/lo/ifindex", "1"),
        ];
        for (path, text) in interfaces.iter().chain(files) {
            root.write(path.as_ref(), Attributes::mode(0o644), text.as_bytes()).unwrap();
        }
        PrimaryNic::gather(&root)
    }

    #[test]
    fn the_primary_is_eth0_or_else_the_first_that_the_kernel_found() {
        assert_eq!(with_files(&[]).name, "ens3");
        assert_eq!(with_files(&[("/sys/class/net/eth0/ifindex", "9")]).name, "eth0");
    }

    #[test]
    fn only_a_file_that_matches_it_and_gives_it_a_use_covers_it() {
        let without_address = || Coverage::WithoutAddress("10-a.network".into());
        let cases = [
            ("[Match]\nName=ens10\n[Network]\nDHCP=yes", Coverage::None),
            ("[Match]\nName=ens3\nPermanentMACAddress=00:0d:3a:00:00:02\n[Network]\nDHCP=ipv4", Coverage::None),
            ("[Match]\nName=!ens3 lo\n[Network]\nDHCP=yes", Coverage::None),
            ("[Match]\nPath=pci-*\n[Network]\nDHCP=yes", Coverage::None),
            ("[Network]\nDHCP=yes", Coverage::None),
            ("[Match]\nName=eth* en*\n[Network]\nDHCP=yes", Coverage::Whole),
            ("[Match]\nMACAddress=00:0D:3A:00:00:01\n[Address]\nAddress=10.0.0.4/24", Coverage::Whole),
            ("[Match]\nType=ether\nKind=!*\n[Network]\nBond=bond0", Coverage::Whole),
            ("[Match]\nName=ens3\n[Network]\nDNS=10.0.0.9\n[Route]\nDestination=10.9.0.0/16", without_address()),
        ];
        for (text, coverage) in cases {
            assert_eq!(with_files(&[("/run/systemd/network/10-a.network", text)]).coverage, coverage, "{text}");
        }
    }

    #[test]
    fn the_first_match_decides_with_its_drop_ins_and_nodeboots_own_files_do_not_count() {
        let bare = ("/etc/systemd/network/10-a.network", "[Match]\nName=ens3");
        let later = ("/run/systemd/network/20-b.network", "[Match]\nName=ens3\n[Network]\nDHCP=yes");
        let own_drop_in = ("/run/systemd/network/10-a.network.d/90-nodeboot-dhcp.conf", "[Network]\nDHCP=yes");
        let their_drop_in = ("/run/systemd/network/10-a.network.d/x.conf", own_drop_in.1);
        assert_eq!(with_files(&[bare, later, own_drop_in]).coverage, Coverage::WithoutAddress("10-a.network".into()));
        assert_eq!(with_files(&[bare, their_drop_in]).coverage, Coverage::Whole);
        assert_eq!(
            with_files(&[("/run/systemd/network/90-nodeboot-dhcp.network", later.1)]).coverage,
            Coverage::NoFiles
        );
    }
}
