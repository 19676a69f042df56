//! The generator's scripts whose work nodeboot does itself, and which it therefore neither writes nor runs.

use std::path::PathBuf;

use super::{Import, etcd};
use crate::spec::paths;

/// The script that the CustomScript command runs.
pub const MAIN_SCRIPT: &str = "provision.sh";
/// The scripts that the main one sources.
pub const HELPER_SCRIPTS: [&str; 5] = [
    "provision_source.sh",
    "provision_installs.sh",
    "provision_configs.sh",
    "provision_configs_custom_cloud.sh",
    "provision_azurestack_cni.sh",
];
/// The script that joins a search domain's realm.
pub const SEARCH_DOMAIN_SCRIPT: &str = "setup-custom-search-domains.sh";
/// The scripts of DISA's Ubuntu STIG, which differ only in their names. They are written, but not run.
pub const STIG_SCRIPTS: [&str; 2] = ["provision_stig_ubuntu2004.sh", "provision_stig_ubuntu2204.sh"];

fn superseded_scripts() -> impl Iterator<Item = &'static str> {
    HELPER_SCRIPTS.into_iter().chain([MAIN_SCRIPT, "mountetcd.sh", SEARCH_DOMAIN_SCRIPT])
}

/// The files of the custom data that are not written.
pub fn superseded_files() -> Vec<PathBuf> {
    let mut files: Vec<_> = superseded_scripts().map(paths::script).collect();
    files.push("/etc/kubernetes/generate-proxy-certs.sh".into());
    // The 2019 etcd unit can wait for its mount for ever.
    files.push(paths::unit("etcd.service"));
    files
}

impl Import<'_> {
    /// Takes the scripts whose work nodeboot does out of the custom data, with the `runcmd` lines that use them.
    pub(super) fn drop_superseded(&mut self) {
        for path in superseded_files() {
            self.data.take(path);
        }
        self.data.runcmd.retain(|line| !is_generators_command(line));
    }
}

/// Whether a `runcmd` line is one of the generator's own, whose work nodeboot does.
pub fn is_generators_command(line: &str) -> bool {
    is_preamble(line) || calls_superseded(line)
}

/// Whether a `runcmd` line only prepares the shell for the generator's own lines.
fn is_preamble(line: &str) -> bool {
    let sourced = line.strip_prefix("source ").or(line.strip_prefix(". "));
    line == "set -x" || sourced.is_some_and(|path| path.trim().ends_with("/provision_source.sh"))
}

fn calls_superseded(line: &str) -> bool {
    let mut words = line.split_whitespace().map(|word| word.trim_matches('\''));
    let called = words.find(|word| !word.ends_with("bash") && !word.ends_with("/sh"));
    let is_called = |name: &str| called == paths::script(name).to_str();
    line.trim() == "aptmarkWALinuxAgent hold" || is_called(etcd::SCRIPT) || superseded_scripts().any(is_called)
}
