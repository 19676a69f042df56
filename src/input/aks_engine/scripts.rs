//! Settings that the generator writes only into its scripts, which nodeboot reads and never runs.

use super::Import;
use crate::input::decode;
use crate::secret::Secret;
use crate::spec::{SearchDomain, paths};
use crate::x509::Certificate;

/// The scripts whose work nodeboot does itself.
const SUPERSEDED: [&str; 8] = [
    "provision.sh",
    "provision_source.sh",
    "provision_installs.sh",
    "provision_configs.sh",
    "provision_configs_custom_cloud.sh",
    "provision_azurestack_cni.sh",
    "mountetcd.sh",
    SEARCH_DOMAIN_SCRIPT,
];
const SEARCH_DOMAIN_SCRIPT: &str = "setup-custom-search-domains.sh";

/// A script's lines, matched whole: a function's call is a setting, and its definition is not.
pub struct Script(String);

impl Script {
    fn lines(&self) -> impl Iterator<Item = &str> {
        self.0.lines().map(str::trim)
    }

    fn has_line(&self, wanted: &str) -> bool {
        self.lines().any(|line| line == wanted)
    }

    /// The rest of the first line that starts with `start`.
    pub fn value_after(&self, start: &str) -> Option<&str> {
        self.lines().find_map(|line| line.strip_prefix(start))
    }

    /// The value of `NAME=...`, unless it is empty.
    fn assigned(&self, name: &str) -> Option<String> {
        let value = self.value_after(&format!("{name}="))?.trim_matches(['"', '\'']);
        if value.is_empty() { None } else { Some(value.to_owned()) }
    }
}

impl Import<'_> {
    /// One of the custom data's scripts. One that is not there is empty, and so sets nothing.
    pub(super) fn script(&self, name: &str) -> Script {
        Script(self.data.file(paths::script(name)).map(|file| file.text().into_owned()).unwrap_or_default())
    }

    /// Reads the settings that no variable gives.
    pub(super) fn script_settings(&mut self) {
        let main = self.script("provision.sh");
        for name in ["LINUX_MOBY_URL", "LINUX_CONTAINERD_URL", "LINUX_RUNC_URL"] {
            if let Some(text) = main.assigned(name)
                && let Some(url) = self.variables.parse(name, text)
            {
                self.spec.runtime.package_urls.push(url);
            }
        }
        self.spec.system.disable_sshd = main.has_line("disableSshd");
        self.spec.system.ubuntu_stig = main.has_line("/opt/azure/containers/provision_stig_ubuntu2204.sh");
        self.spec.packages.periodic_upgrades = main.has_line("rm -f /etc/apt/apt.conf.d/99periodic");
        self.spec.packages.upgrade_on_first_boot = main.has_line("apt_get_update && unattended_upgrade");
        if main.lines().any(|line| line.contains("apmz bash") && line.contains("--api-keys")) {
            self.problems().warn("provision.sh", "nodeboot sends no telemetry; `nodeboot status` has the timings");
        }

        let configs = self.script("provision_configs.sh");
        let azure_cni = &mut self.spec.network.azure_cni;
        // The generator has filled kube-proxy's mode into this test.
        if configs.has_line(r#"if [[ ipvs == "ipvs" ]]; then"#) {
            azure_cni.service_cidrs = configs.assigned("serviceCidrs");
        }
        azure_cni.ipv6_nat = configs.0.contains(r#"ipv6Mode="ipv6nat""#);

        self.custom_cloud();
        let script = self.script(SEARCH_DOMAIN_SCRIPT);
        if !script.0.is_empty() {
            let domain = search_domain(&script).ok_or("has no `dns-search` and `realm join` lines with their values");
            self.spec.network.search_domain = self.problems().take(SEARCH_DOMAIN_SCRIPT, domain);
        }
    }

    fn custom_cloud(&mut self) {
        const CERTS: &str = "CUSTOM_CLOUD_CERTS";
        const LIST: &str = "CUSTOM_CLOUD_LIST";
        let script = self.script("provision_configs_custom_cloud.sh");
        if let Some(list) = script.assigned(CERTS) {
            for base64 in list.split(',') {
                if let Some(pem) = self.variables.pem(CERTS, base64)
                    && let Some(certificate) = self.variables.parse::<Certificate>(CERTS, pem)
                {
                    self.spec.system.trusted_cas.push(certificate);
                }
            }
        }
        if let Some(base64) = script.assigned(LIST)
            && let Some(bytes) = self.problems().take(LIST, decode::base64(base64.as_bytes()))
        {
            self.spec.packages.sources_list = Some(String::from_utf8_lossy(&bytes).into_owned());
        }
    }

    /// Takes the scripts whose work nodeboot does out of the custom data, with the `runcmd` lines that use them.
    pub(super) fn drop_superseded(&mut self) {
        for name in SUPERSEDED {
            self.data.take(paths::script(name));
        }
        self.data.take("/etc/kubernetes/generate-proxy-certs.sh");
        // The 2019 etcd unit can wait for its mount for ever.
        self.data.take(paths::unit("etcd.service"));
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
    line.trim() == "aptmarkWALinuxAgent hold" || is_called("setup-etcd.sh") || SUPERSEDED.into_iter().any(is_called)
}

/// `None` if a line is missing, or if the domain is still a placeholder.
fn search_domain(script: &Script) -> Option<SearchDomain> {
    let name = script.lines().find_map(|line| line.split_once("dns-search ")?.1.split('"').next())?;
    if name.starts_with('<') {
        return None;
    }
    let (password, rest) =
        script.lines().find_map(|line| line.strip_prefix("echo \"")?.rsplit_once("\" | realm join -U "))?;
    let (user, _) = rest.split_once("@$(")?;
    Some(SearchDomain { name: name.into(), realm_user: user.into(), realm_password: Secret::new(password) })
}
