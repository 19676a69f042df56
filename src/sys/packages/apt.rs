//! apt and dpkg.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine as _;
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;

use super::manager::{Installed, Operation, Package, PackageManager, Selection};
use crate::error::{Error, Result};
use crate::secret::Url;
use crate::sys::process::{Command, Processes};
use crate::sys::root::Root;

const LOCKS: [&str; 4] =
    ["/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock", "/var/lib/apt/lists/lock", "/var/cache/apt/archives/lock"];

/// The package manager of Debian and Ubuntu.
pub struct Apt(pub Arc<dyn Processes>);

#[async_trait]
impl PackageManager for Apt {
    fn name(&self) -> &'static str {
        "apt"
    }

    fn is_present(&self) -> bool {
        self.0.find("apt-get".as_ref()).is_some()
    }

    fn sources(&self, root: &Root) -> Vec<Url> {
        let mut sources = Vec::new();
        for text in lists(root).iter().filter_map(|path| root.text(path)) {
            for line in text.lines().filter(|line| line.starts_with("deb ") || line.starts_with("URIs:")) {
                sources.extend(line.split_whitespace().filter_map(|word| word.parse::<Url>().ok()));
            }
        }
        sources
    }

    fn is_source_list(&self, text: &str) -> bool {
        text.lines().any(|line| line.starts_with("deb "))
    }

    fn repository_files(&self, name: &str, list: &str, key: &str) -> Option<Vec<(PathBuf, Vec<u8>)>> {
        // Newer lists name a keyring of their own, which then vouches for this repository alone.
        let own_keyring = format!("/usr/share/keyrings/{name}.gpg");
        let keyring =
            if list.contains(&own_keyring) { own_keyring } else { format!("/etc/apt/trusted.gpg.d/{name}.gpg") };
        let list_path = format!("/etc/apt/sources.list.d/{name}.list");
        Some(vec![(keyring.into(), dearmor(key)?), (list_path.into(), list.into())])
    }

    fn pin_file(&self, packages: &[Package]) -> (PathBuf, String) {
        let mut text = String::new();
        for Package { name, version } in packages {
            text += &format!("Package: {name}\nPin: version {version}\nPin-Priority: 1001\n\n");
        }
        // The first pin of a package wins, and the files are read in the order of their names.
        ("/etc/apt/preferences.d/00-nodeboot-upgrade".into(), text)
    }

    fn require_unlocked(&self, root: &Root) -> Result<()> {
        for lock in LOCKS {
            let Ok(file) = File::open(root.join(lock)) else { continue };
            let mut query = libc::flock { l_type: libc::F_WRLCK as _, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 };
            if fcntl(&file, FcntlArg::F_GETLK(&mut query)).is_ok() && i32::from(query.l_type) != libc::F_UNLCK {
                let holder =
                    root.text(format!("/proc/{}/comm", query.l_pid)).unwrap_or_else(|| "another process".into());
                return Err(Error::new(format!("{holder} (pid {}) holds {lock}", query.l_pid)).transient());
            }
        }
        Ok(())
    }

    async fn recover(&self, root: &Root) -> Result<()> {
        let has_journal = !root.list("/var/lib/dpkg/updates").is_empty();
        if !has_journal && self.0.output(&Command::new("dpkg").arg("--audit")).await?.stdout.trim().is_empty() {
            return Ok(());
        }
        // This fails on a half-unpacked package, which the next command then reinstalls.
        self.0.output(&tool("dpkg").args(["--configure", "-a", "--force-confdef", "--force-confold"])).await?;
        self.0.attempt(&apt_get(&["install", "--fix-broken"])).await?;
        Ok(())
    }

    async fn installed(&self, names: &[&str]) -> Result<BTreeMap<String, Installed>> {
        let query = Command::new("dpkg-query").args(["-W", "-f", "${Package} ${Version} ${Status}\n"]).args(names);
        // It exits 1 for a name that it does not know, and lists the rest.
        let listing = self.0.output(&query).await?.stdout;
        let mut installed = BTreeMap::new();
        for line in listing.lines() {
            if let [name, version, wanted, _, "installed"] = line.split(' ').collect::<Vec<_>>()[..] {
                installed.insert(name.into(), Installed { version: version.into(), is_held: wanted == "hold" });
            }
        }
        Ok(installed)
    }

    async fn owns(&self, path: &Path) -> bool {
        self.0.run(&Command::new("dpkg-query").arg("--search").arg(path)).await.is_ok()
    }

    async fn available(&self, names: &[&str]) -> Result<Vec<Package>> {
        let listing = self.0.attempt(&Command::new("apt-cache").arg("madison").args(names)).await?;
        let mut available = Vec::new();
        for line in listing.lines() {
            if let [name, version, source] = line.split('|').map(str::trim).collect::<Vec<_>>()[..]
                && !source.ends_with("Sources")
            {
                available.push(Package { name: name.into(), version: version.into() });
            }
        }
        Ok(available)
    }

    async fn package_in(&self, file: &str) -> Option<Package> {
        let show = Command::new("dpkg-deb").args(["--show", "--showformat=${Package}=${Version}", file]);
        let shown = self.0.run(&show).await.ok()?;
        let (name, version) = shown.split_once('=')?;
        Some(Package { name: name.into(), version: version.into() })
    }

    async fn refresh(&self) -> Result<Option<String>> {
        let output = self.0.output(&apt_get(&["update"])).await?;
        let is_trouble =
            |line: &&str| line.starts_with("E: ") || line.contains("Failed to fetch") || line.contains("GPG error");
        let trouble: Vec<_> = output.stderr.lines().filter(is_trouble).take(3).collect();
        if !trouble.is_empty() {
            Ok(Some(trouble.join("; ")))
        } else if output.success() {
            Ok(None)
        } else {
            Ok(Some(output.last_words()))
        }
    }

    async fn perform(&self, operation: &Operation) -> Result<()> {
        let command = match operation {
            Operation::Download(selection) => install(selection).arg("--download-only"),
            Operation::Install(selection) => install(selection),
            Operation::DistUpgrade => apt_get(&["dist-upgrade"]),
            Operation::Check => apt_get(&["check"]),
            Operation::UnattendedUpgrade => tool("unattended-upgrade"),
            Operation::RestartServices => Command::new("needrestart").args(["-r", "a"]),
            Operation::Purge(name) => apt_get(&["purge", name]),
            Operation::Hold(name) => tool("apt-mark").args(["hold", name]),
            Operation::Unhold(name) => tool("apt-mark").args(["unhold", name]),
        };
        self.0.attempt(&command).await?;
        Ok(())
    }
}

/// A tool that asks no questions and restarts no service behind our back.
fn tool(program: &str) -> Command {
    let command = Command::new(program).env("DEBIAN_FRONTEND", "noninteractive").env("NEEDRESTART_SUSPEND", "1");
    command.slow()
}

fn apt_get(args: &[&str]) -> Command {
    let keep_edits = ["-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold"];
    tool("apt-get").args(args).args(["-y", "-q"]).args(keep_edits)
}

fn install(selection: &Selection) -> Command {
    let mut command = apt_get(&["install", "--allow-downgrades"]);
    if !selection.with_recommends {
        command = command.arg("--no-install-recommends");
    }
    command.args(&selection.packages)
}

/// The paths of apt's source lists, of either format.
pub fn lists(root: &Root) -> Vec<PathBuf> {
    let mut lists = root.list("/etc/apt/sources.list.d");
    lists.retain(|path| path.extension().is_some_and(|kind| kind == "list" || kind == "sources"));
    lists.push("/etc/apt/sources.list".into());
    lists
}

/// A keyring of all the armoured PGP keys in a text, in the binary form that every apt reads.
pub fn dearmor(armoured: &str) -> Option<Vec<u8>> {
    let mut keyring = Vec::new();
    for block in armoured.split("-----BEGIN PGP PUBLIC KEY BLOCK-----").skip(1) {
        let lines = block.split_once("-----END")?.0.lines().map(str::trim);
        let body: String = lines.filter(|line| !line.contains(':') && !line.starts_with('=')).collect();
        base64::prelude::BASE64_STANDARD.decode_vec(body, &mut keyring).ok()?;
    }
    if keyring.is_empty() { None } else { Some(keyring) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::fake::FakePrograms;
    use crate::sys::process::Output;

    fn apt() -> (Apt, Arc<FakePrograms>) {
        let programs = Arc::new(FakePrograms::default());
        (Apt(programs.clone()), programs)
    }

    #[tokio::test]
    async fn a_removed_or_half_configured_package_is_not_installed() {
        let (apt, programs) = apt();
        let listing = "a 1 install ok installed\nb 2 hold ok installed\nc 3 deinstall ok config-files\nd 4 install ok half-configured\n";
        programs.answers("dpkg-query", |_| Output { code: Some(1), stdout: listing.into(), stderr: "no e".into() });
        let installed = apt.installed(&["a", "b", "c", "d", "e"]).await.unwrap();
        let seen: Vec<_> = installed.iter().map(|(name, found)| (name.as_str(), found.is_held)).collect();
        assert_eq!(seen, [("a", false), ("b", true)]);
    }

    #[tokio::test]
    async fn a_source_package_is_not_on_offer() {
        let (apt, programs) = apt();
        programs.prints("apt-cache", "  jq | 1.7 | http://a main Sources\n  jq | 1.6 | http://a main amd64 Packages\n");
        assert_eq!(apt.available(&["jq"]).await.unwrap(), [Package { name: "jq".into(), version: "1.6".into() }]);
    }

    #[tokio::test]
    async fn a_refresh_that_exits_with_0_may_still_have_failed() {
        let (apt, programs) = apt();
        assert_eq!(apt.refresh().await.unwrap(), None);
        programs.fails("apt-get update", 0, "W: Failed to fetch http://a\nW: Some index files failed");
        assert_eq!(apt.refresh().await.unwrap().unwrap(), "W: Failed to fetch http://a");
    }

    #[tokio::test]
    async fn only_an_interrupted_dpkg_is_recovered_and_a_failed_configure_does_not_end_that() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        let (apt, programs) = apt();
        apt.recover(&root).await.unwrap();
        assert_eq!(programs.calls(), ["dpkg --audit"]);

        programs.prints("dpkg --audit", "The following packages are only half installed");
        programs.fails("dpkg --configure", 1, "jq is in a very bad state");
        apt.recover(&root).await.unwrap();
        assert!(programs.calls().pop().unwrap().starts_with("apt-get install --fix-broken"));
    }

    #[test]
    fn a_key_is_trusted_for_all_only_if_the_list_names_no_keyring() {
        let key = "-----BEGIN PGP PUBLIC KEY BLOCK-----\nVersion: 1\n\na2V5\n=AbCd\n-----END PGP PUBLIC KEY BLOCK-----";
        let keyring = |list| apt().0.repository_files("v", list, key).unwrap().remove(0);
        assert_eq!(keyring("deb http://v main"), ("/etc/apt/trusted.gpg.d/v.gpg".into(), b"key".into()));
        assert!(keyring("deb [signed-by=/usr/share/keyrings/v.gpg] http://v main").0.starts_with("/usr/share"));
        assert_eq!(apt().0.repository_files("v", "deb http://v main", "<html>"), None);
        assert_eq!(dearmor(&key.repeat(2)).unwrap(), b"keykey");
    }
}
