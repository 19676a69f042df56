//! aks-engine's input: the CustomScript variables with the custom data, of 2019 or of today.

mod azure;
mod etcd;
pub mod first_boot;
mod installed;
mod kubelet;
mod kubelet_script;
mod pki;
mod scripts;
mod software;
#[cfg(test)]
mod tests;
mod variables;

use std::path::{Path, PathBuf};
use std::time::Duration;

pub use self::installed::Found;
use self::variables::CseVariables;
use super::cloud_config::CloudConfig;
use super::reader::Reader;
use super::{cloud_config, file};
use crate::secret::{Address, Secret};
use crate::spec::{
    Capabilities, Disk, Manifests, Problems, Role, Span, Spec, UnitSpec, WaitFor, kubeconfig, paths, yaml,
};
use crate::sys::root::Root;

/// The units that the scripts start if the custom data brings them, and whether before the kubelet.
const STARTED_UNITS: [(&str, bool); 4] = [
    ("sys-fs-bpf.mount", true),
    ("dhcpv6.service", true),
    ("kms-keyvault-key.service", true),
    ("untaint-nodes.service", false),
];

/// Key Vault refuses a new identity for some minutes.
const KEY_VAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// Which aks-engine made the input.
#[derive(Clone, Copy, PartialEq)]
enum Generation {
    Of2019,
    Current,
}

/// An import in progress. Each step takes what it understands out of `data`, and the files that remain are written.
struct Import<'a> {
    variables: Reader<'a>,
    data: CloudConfig,
    /// The custom data could be read, so what it lacks is worth reporting.
    has_data: bool,
    generation: Generation,
    spec: Spec,
}

/// Where the CustomScript variables are.
#[derive(Clone)]
pub enum Variables {
    /// In this process's environment.
    Environment,
    /// In a file that holds the saved `commandToExecute`.
    Command(PathBuf),
    /// In this `commandToExecute`, as a template gives it.
    Text(Secret),
    /// In the files of a node that the scripts built.
    Installed(Found),
}

/// Imports what aks-engine gives a VM, or returns `None` if the variables cannot be read at all.
///
/// `custom_data` is `None` if it could not be read. `root` is looked at only for [`Variables::Installed`].
pub fn read(
    root: &Root,
    variables: &Variables,
    custom_data: Option<&str>,
    hostname: &str,
    problems: &mut Problems,
) -> Option<Spec> {
    let data = custom_data.and_then(|text| cloud_config::read(text, problems));
    let variables = match variables {
        Variables::Installed(found) => return Some(installed::import(root, found, data, hostname, problems)),
        Variables::Environment => CseVariables::from_environment(),
        Variables::Text(text) => CseVariables::from_command(text.expose(), "commandToExecute", problems)?,
        Variables::Command(path) => {
            let text = problems.take(path.display(), file::read_text(path))?;
            CseVariables::from_command(&text, &path.display().to_string(), problems)?
        }
    };
    Some(import(variables, data, hostname, problems))
}

fn import(variables: CseVariables, data: Option<CloudConfig>, hostname: &str, problems: &mut Problems) -> Spec {
    let is_exhaustive = variables.is_exhaustive;
    let mut variables = variables.reader(problems);
    // Only the generator of 2019 sets this variable, if only to nothing.
    let generation =
        if variables.raw("TARGET_ENVIRONMENT").is_some() { Generation::Of2019 } else { Generation::Current };
    let role = if variables.flag("MASTER_NODE") { Role::Master } else { Role::Agent };
    let spec = Spec { role, manifests: Manifests::Given, capabilities: Capabilities::aks_engine(), ..Spec::default() };
    let mut import = Import { variables, has_data: data.is_some(), data: data.unwrap_or_default(), generation, spec };

    import.check_completeness();
    // First, for its `sed` lines complete the other files.
    import.kubelet_script();
    import.kubelet_defaults();
    import.cluster();
    import.etcd(hostname);
    import.pki();
    import.azure();
    import.software();
    import.network();
    import.script_settings();
    import.drop_superseded();
    import.units();
    import.etcd_disk();
    if is_exhaustive {
        import.variables.warn_of_unread();
    }
    let CloudConfig { files, disks, mounts, runcmd, .. } = import.data;
    Spec { files, disks, mounts, runcmd, ..import.spec }
}

impl Import<'_> {
    fn problems(&mut self) -> &mut Problems {
        self.variables.problems
    }

    fn report_missing(&mut self, path: impl AsRef<Path>) {
        if self.has_data {
            self.data.report_missing(path, self.variables.problems);
        }
    }

    /// Takes a file out of the custom data and returns its text. One that is missing is an error.
    fn take_required(&mut self, path: impl AsRef<Path>) -> Option<String> {
        let Some(file) = self.data.take(&path) else {
            self.report_missing(path);
            return None;
        };
        Some(file.text().into_owned())
    }

    /// YAML that is cut off is often still YAML, so look for what the generator always ends with.
    fn check_completeness(&mut self) {
        let is_generated = self.data.file(paths::script("provision.sh")).is_some();
        if is_generated && !self.data.has_ending {
            let message = "has no `runcmd`, which aks-engine always ends with, so it seems cut off; if it is whole, add `runcmd: []`";
            self.problems().error(cloud_config::PLACE, message);
        }
        if !self.spec.is_master() && self.data.file(paths::script("setup-etcd.sh")).is_some() {
            self.problems().error("MASTER_NODE", "is not true, but the custom data is a master's");
        }
    }

    fn cluster(&mut self) {
        self.spec.node.admin_user = self.variables.required("ADMINUSER");
        self.problems().set_origin("node.adminUser", "ADMINUSER");
        self.spec.system.auditd = self.variables.flag("AUDITD_ENABLED");
        let is_isolated = self.variables.flag("NO_OUTBOUND");
        if is_isolated {
            self.spec.wait = WaitFor::Kubelet;
        }
        if self.spec.is_master() {
            // After an error, an empty name lets the rest be checked.
            self.spec.cluster.name = self.variables.required("MASTER_FQDN").unwrap_or_default();
            let server = self.variables.required("KUBECONFIG_SERVER");
            let is_local = is_isolated && self.generation == Generation::Current;
            self.spec.cluster.admin_server =
                if is_local { Some("https://localhost".into()) } else { server.map(Address::from) };
            self.problems().set_origin("cluster.adminServer", "KUBECONFIG_SERVER");
        }
        self.spec.cluster.server = self.kubelet_server().map(Address::from);
    }

    /// The API server that the kubelet's kubeconfig names, unless a placeholder stands there.
    fn kubelet_server(&mut self) -> Option<String> {
        let Some(file) = self.data.file(paths::KUBELET_KUBECONFIG) else {
            self.report_missing(paths::KUBELET_KUBECONFIG);
            return None;
        };
        let problems = &mut *self.variables.problems;
        let document = problems.take(paths::KUBELET_KUBECONFIG, yaml::parse_lenient(&file.text()))?;
        let server = kubeconfig::server_of(&document).ok_or("names no server");
        let server = problems.take(paths::KUBELET_KUBECONFIG, server)?;
        if server == "<SERVERIP>" { None } else { Some(server.to_owned()) }
    }

    fn units(&mut self) {
        for (name, before_kubelet) in STARTED_UNITS {
            if self.data.file(paths::unit(name)).is_some() {
                let timeout = name.starts_with("kms-").then_some(Span(KEY_VAULT_TIMEOUT));
                self.spec.units.push(UnitSpec { name: name.into(), before_kubelet, timeout });
            }
        }
    }

    fn etcd_disk(&mut self) {
        let mount_point = Path::new(paths::ETCD_DISK);
        let is_etcd_disk = |disk: &Disk| disk.mount_point.as_deref() == Some(mount_point);
        let is_mounted = self.data.mounts.iter().any(|mount| mount.mount_point == mount_point);
        let disks = &mut self.data.disks;
        if self.spec.etcd.is_none() {
            // The generator writes these keys even when it attaches no disk.
            disks.retain(|disk| !is_etcd_disk(disk));
        } else if !is_mounted && !disks.iter().any(is_etcd_disk) {
            // In 2019 a script did this, for whichever disk happened to be called sdc.
            let default = Disk::for_etcd();
            disks.retain(|disk| disk.device != default.device || disk.mount_point.is_some());
            disks.push(default);
        }
    }
}
