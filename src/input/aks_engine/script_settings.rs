//! Settings that the generator writes only into its scripts.

use super::Import;
use super::run::Run;
use super::scripts::{MAIN_SCRIPT, SEARCH_DOMAIN_SCRIPT, STIG_SCRIPTS};
use crate::fetch::registry::Login;
use crate::input::decode;
use crate::secret::Secret;
use crate::spec::{SearchDomain, paths};
use crate::x509::Certificate;

/// The names that a custom cloud's CAs and its apt sources have had, the later one first.
const CERTIFICATE_NAMES: [&str; 2] = ["CUSTOM_CLOUD_CERTS", "CUSTOM_CLOUD_ROOT_CERTIFICATES"];
const SOURCES_NAMES: [&str; 2] = ["CUSTOM_CLOUD_LIST", "CUSTOM_CLOUD_SOURCES_LIST"];
/// The public Application Insights key with which aks-engine reports to its own authors.
const STOCK_TELEMETRY_KEY: &str = "c92d8284-b550-4b06-b7ba-e80fd7178faa";

impl Import<'_> {
    /// Reads the settings that no variable gives. The `azure` section must have been read, for the registry's login.
    pub(super) fn script_settings(&mut self, run: &Run) {
        for name in ["LINUX_MOBY_URL", "LINUX_CONTAINERD_URL", "LINUX_RUNC_URL"] {
            if let Some(text) = run.assigned(name)
                && let Some(url) = self.variables.parse(name, text)
            {
                self.spec.runtime.package_urls.push(url);
            }
        }
        self.spec.runtime.registry_login = self.registry_login(run);
        self.spec.system.disable_sshd = run.reaches(&["disableSshd"]);
        self.spec.system.ubuntu_stig =
            STIG_SCRIPTS.iter().any(|name| run.reaches(&[&paths::script(name).to_string_lossy()]));
        self.spec.packages.periodic_upgrades = run.reaches(&["rm", "-f", "/etc/apt/apt.conf.d/99periodic"]);
        self.spec.packages.upgrade_on_first_boot = run.reaches(&["unattended_upgrade"]);
        self.spec.network.azure_cni.service_cidrs = run.assigned("serviceCidrs");
        self.spec.network.azure_cni.ipv6_nat = run.mentions(r#"ipv6Mode="ipv6nat""#);
        if sends_own_telemetry(run) {
            let message =
                "nodeboot sends no telemetry to your Application Insights; `nodeboot status` shows the timings";
            self.problems().warn(MAIN_SCRIPT, message);
        }
        self.custom_cloud(run);

        // This script takes no arguments and has no conditions.
        if let Some(file) = self.data.file(paths::script(SEARCH_DOMAIN_SCRIPT)) {
            let domain = search_domain(&file.text())
                .ok_or("must have a `dns-search` line and a `realm join` line, with their values filled in");
            self.spec.network.search_domain = self.problems().take(SEARCH_DOMAIN_SCRIPT, domain);
        }
    }

    /// The service principal logs in to a private registry, which a variable or the script names.
    fn registry_login(&mut self, run: &Run) -> Option<Login> {
        let in_script = || run.last(&["docker", "login"])?.written.last()?.literal().map(str::to_owned);
        let server = self.variables.optional("PRIVATE_AZURE_REGISTRY_SERVER").or_else(in_script)?;
        let azure = self.spec.azure.as_ref()?;
        Some(Login { server, username: azure.client_id.clone(), password: azure.client_secret.clone()? })
    }

    fn custom_cloud(&mut self, run: &Run) {
        let assigned = |names: [&'static str; 2]| names.into_iter().find_map(|name| Some((name, run.assigned(name)?)));
        if let Some((name, list)) = assigned(CERTIFICATE_NAMES) {
            for base64 in list.split(',') {
                if let Some(pem) = self.variables.pem(name, base64)
                    && let Some(certificate) = self.variables.parse::<Certificate>(name, pem)
                {
                    self.spec.system.trusted_cas.push(certificate);
                }
            }
        }
        if let Some((name, base64)) = assigned(SOURCES_NAMES)
            && let Some(bytes) = self.problems().take(name, decode::base64(base64.as_bytes()))
        {
            self.spec.packages.sources_list = Some(String::from_utf8_lossy(&bytes).into_owned());
        }
    }
}

/// Whether the scripts report to a key of the operator's. The stock key is on by default, and nobody misses it.
fn sends_own_telemetry(run: &Run) -> bool {
    let keys = run.last(&["eval"]).and_then(|command| command.line.split_once("--api-key")?.1.split('"').nth(1));
    keys.is_some_and(|keys| keys.split(',').any(|key| !key.is_empty() && key != STOCK_TELEMETRY_KEY))
}

/// `None` if a line is missing, or if the domain is still a placeholder.
fn search_domain(script: &str) -> Option<SearchDomain> {
    let name = script.lines().map(str::trim).find_map(|line| line.split_once("dns-search ")?.1.split('"').next())?;
    if name.starts_with('<') {
        return None;
    }
    let (password, rest) = script
        .lines()
        .map(str::trim)
        .find_map(|line| line.strip_prefix("echo \"")?.rsplit_once("\" | realm join -U "))?;
    let (user, _) = rest.split_once("@$(")?;
    Some(SearchDomain { name: name.into(), realm_user: user.into(), realm_password: Secret::new(password) })
}
