//! aks-engine's input: the CustomScript variables with the custom data, from release 0.43 on.

mod azure;
mod etcd;
pub mod first_boot;
mod habits;
mod installed;
mod kubelet;
mod kubelet_script;
mod patches;
mod pki;
mod run;
mod script_settings;
#[cfg(test)]
mod script_tests;
mod scripts;
mod software;
#[cfg(test)]
mod tests;
mod variables;

use std::path::{Path, PathBuf};
use std::time::Duration;

use self::habits::{Habits, StartedUnit};
pub use self::installed::Found;
use self::run::Scripts;
use self::variables::CseVariables;
pub use self::variables::RETRY;
use super::cloud_config::CloudConfig;
use super::reader::Reader;
use super::{cloud_config, file};
use crate::secret::{Address, Secret};
use crate::spec::{
    Capabilities, Disk, Manifests, Problems, Role, Span, Spec, UnitSpec, WaitFor, kubeconfig, paths, yaml,
};
use crate::sys::root::Root;

/// Key Vault refuses a new identity for some minutes.
const KEY_VAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// An import in progress. Each step takes what it understands out of `data`, and the files that remain are written.
struct Import<'a> {
    variables: Reader<'a>,
    data: CloudConfig,
    /// The custom data could be read, so what it lacks is worth reporting.
    has_data: bool,
    habits: Habits,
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
    let CseVariables { is_exhaustive, is_inferred, .. } = variables;
    let (has_data, data) = (data.is_some(), data.unwrap_or_default());
    let scripts = Scripts::read(&data, problems);
    let run = scripts.follow(variables.values.clone(), problems);
    let mut variables = variables.reader(problems);
    let habits = if run.is_whole() { Habits::observed(&run) } else { Habits::assumed(&run, &mut variables, &data) };
    let role = if variables.flag("MASTER_NODE") { Role::Master } else { Role::Agent };
    let spec = Spec { role, manifests: Manifests::Given, capabilities: Capabilities::aks_engine(), ..Spec::default() };
    let mut import = Import { variables, has_data, data, habits, spec };

    if run.is_whole() && !is_inferred {
        import.check_age();
    }
    import.check_completeness();
    import.warn_of_patches();
    // First, for its `sed` lines complete the other files.
    import.kubelet_script();
    import.kubelet_defaults();
    import.cluster();
    import.etcd(hostname);
    import.pki();
    import.azure();
    import.software();
    import.network();
    import.script_settings(&run);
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

    /// Every command since 0.43 has this variable. Earlier scripts do work that later custom data brings as files.
    fn check_age(&mut self) {
        const VARIABLE: &str = "CLOUDPROVIDER_BACKOFF_MODE";
        if self.variables.raw(VARIABLE).is_none() {
            let cause = "is missing, so the input comes from acs-engine or an aks-engine before 0.43, which is too old";
            self.problems()
                .error(VARIABLE, format!("{cause}; generate the template again with aks-engine 0.43 or later"));
        }
    }

    /// YAML that is cut off is often still YAML, so look for what the generator always ends with.
    fn check_completeness(&mut self) {
        let is_generated = self.data.file(paths::script(scripts::MAIN_SCRIPT)).is_some();
        if is_generated && !self.data.has_ending {
            let message = "seems truncated: it has no `runcmd`, which aks-engine always writes last; if it is \
                 complete, add `runcmd: []`";
            self.problems().error(cloud_config::PLACE, message);
        }
        if !self.spec.is_master() && self.data.file(paths::script(etcd::SCRIPT)).is_some() {
            self.problems().error("MASTER_NODE", "is not true, but the custom data is for a master");
        }
    }

    fn cluster(&mut self) {
        self.spec.node.admin_user = self.variables.required("ADMINUSER");
        self.problems().set_origin("node.adminUser", "ADMINUSER");
        self.spec.system.auditd = self.variables.flag("AUDITD_ENABLED");
        if self.variables.flag("NO_OUTBOUND") {
            self.spec.wait = WaitFor::Kubelet;
        }
        if self.spec.is_master() {
            // After an error, an empty name lets the rest be checked.
            self.spec.cluster.name = self.variables.required("MASTER_FQDN").unwrap_or_default();
            let server = self.variables.required("KUBECONFIG_SERVER");
            let is_local = self.habits.admin_uses_localhost;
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
        let server = kubeconfig::server_of(&document).ok_or("does not name an API server");
        let server = problems.take(paths::KUBELET_KUBECONFIG, server)?;
        if server == "<SERVERIP>" { None } else { Some(server.to_owned()) }
    }

    fn units(&mut self) {
        for &StartedUnit { name, before_kubelet, .. } in &self.habits.units {
            let timeout = name.starts_with("kms-").then_some(Span(KEY_VAULT_TIMEOUT));
            self.spec.units.push(UnitSpec { name: name.into(), before_kubelet, timeout });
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
            // Up to 0.50 a script did this, for whichever disk happened to be called sdc.
            let default = Disk::for_etcd();
            disks.retain(|disk| disk.device != default.device || disk.mount_point.is_some());
            disks.push(default);
        }
    }
}
