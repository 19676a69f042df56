//! What the generators do differently from one release to the next, decided for one VM from its own scripts.

use super::run::Run;
use crate::input::cloud_config::CloudConfig;
use crate::input::reader::Reader;
use crate::spec::{Azure, AzureCniMode, paths};

/// Azure Stack's load balancer dropped larger packets, until 2023.
const STACK_MTU: u32 = 1350;
/// The unit of the Key Vault plugin up to 0.55, which aks-engine's image holds if the custom data does not.
const KMS_UNIT: &str = "kms.service";

/// A unit that the scripts may start.
#[derive(Clone, Copy)]
pub struct StartedUnit {
    pub name: &'static str,
    /// The first words of the command that starts it.
    command: &'static [&'static str],
    pub before_kubelet: bool,
}

const STARTED_UNITS: [StartedUnit; 5] = [
    StartedUnit { name: KMS_UNIT, command: &["ensureKMS"], before_kubelet: true },
    StartedUnit {
        name: "sys-fs-bpf.mount",
        command: &["systemctl", "enable", "sys-fs-bpf.mount"],
        before_kubelet: true,
    },
    StartedUnit { name: "dhcpv6.service", command: &["ensureDHCPv6"], before_kubelet: true },
    StartedUnit { name: "kms-keyvault-key.service", command: &["ensureKMSKeyvaultKey"], before_kubelet: true },
    StartedUnit { name: "untaint-nodes.service", command: &["ensureTaints"], before_kubelet: false },
];

/// What this VM's scripts would do, where that is not the same for every generator.
#[derive(Default)]
pub struct Habits {
    /// The kubelet comes out of the hyperkube image even from Kubernetes 1.17 on.
    pub needs_hyperkube: bool,
    /// containerd comes as a tarball, and not as a package.
    pub downloads_containerd: bool,
    /// An agent gets the API server's certificate too.
    pub shares_api_server_cert: bool,
    /// An agent gets azure.json even if the custom data does not mark it as needing that.
    pub shares_azure_json: bool,
    /// The admin's kubeconfig names the master itself.
    pub admin_uses_localhost: bool,
    /// `None` leaves the mode that the plugin comes with.
    pub azure_cni_mode: Option<AzureCniMode>,
    pub mtu: Option<u32>,
    pub installs_gpu_driver: bool,
    pub installs_sgx_driver: bool,
    pub units: Vec<StartedUnit>,
}

impl Habits {
    /// Takes each habit from the commands that the scripts reach.
    pub fn observed(run: &Run) -> Self {
        let mut habits = Self {
            needs_hyperkube: !run.reaches(&["extractKubeBinaries"]),
            downloads_containerd: run.reaches(&["downloadContainerd"]),
            shares_api_server_cert: run.uses("APISERVER_PUBLIC_KEY"),
            // The one wait that gives up at once is that for the marker.
            shares_azure_json: !run.reaches(&["wait_for_file", "1", "1"]),
            admin_uses_localhost: run.mentions("=https://localhost"),
            azure_cni_mode: None,
            mtu: run.mtu(),
            installs_gpu_driver: run.reaches(&["ensureGPUDrivers"]),
            installs_sgx_driver: run.reaches(&["installSGXDrivers"]),
            units: STARTED_UNITS.into_iter().filter(|unit| run.reaches(unit.command)).collect(),
        };
        // The plugin's config is edited with `sed` up to 0.57, and then with `jq`.
        if run.mentions(r#""mode":"transparent""#) || run.mentions(r#".mode="transparent""#) {
            habits.azure_cni_mode = Some(AzureCniMode::Transparent);
        } else if run.mentions(r#".mode="bridge""#) {
            habits.azure_cni_mode = Some(AzureCniMode::Bridge);
        }
        habits
    }

    /// The habits for an input whose scripts have been left out or cut down, as no generator leaves them.
    ///
    /// What remains of the scripts counts. The rest is as today's generator does it, or as 0.43 does if the command
    /// names its cloud as that one does.
    pub fn assumed(run: &Run, variables: &mut Reader<'_>, data: &CloudConfig) -> Self {
        let cloud = variables.raw("TARGET_ENVIRONMENT");
        let is_of_2019 = cloud.is_some();
        let is_stack = cloud.is_some_and(|name| name.eq_ignore_ascii_case(Azure::STACK));
        let has_calico = variables.raw("NETWORK_POLICY").is_some_and(|policy| policy.eq_ignore_ascii_case("calico"));
        // Only the generators that leave the plugin's own mode alone have this variable.
        let leaves_mode = is_of_2019 || variables.has("IS_IPV6_DUALSTACK_FEATURE_ENABLED");
        let usual_mode = (has_calico || !leaves_mode).then_some(AzureCniMode::Transparent);
        let azure_cni_mode = if is_of_2019 { usual_mode } else { variables.choice("NETWORK_MODE").or(usual_mode) };
        let has_plugin = is_of_2019 && variables.has("KMS_PROVIDER_VAULT_NAME") && variables.flag("MASTER_NODE");
        let is_started = |unit: &StartedUnit| match unit.name {
            KMS_UNIT => has_plugin || run.reaches(unit.command),
            name => data.file(paths::unit(name)).is_some(),
        };
        let kubelet_defaults = data.file(paths::KUBELET_DEFAULTS).map(|file| file.text()).unwrap_or_default();
        Self {
            needs_hyperkube: is_of_2019,
            downloads_containerd: is_of_2019,
            shares_api_server_cert: is_of_2019,
            shares_azure_json: is_of_2019
                || kubelet_defaults.contains(&format!("--cloud-config={}", paths::AZURE_JSON)),
            admin_uses_localhost: !is_of_2019 && variables.flag("NO_OUTBOUND"),
            azure_cni_mode,
            mtu: run.mtu().or(is_stack.then_some(STACK_MTU)),
            installs_gpu_driver: variables.flag("GPU_NODE"),
            installs_sgx_driver: variables.flag("SGX_NODE"),
            units: STARTED_UNITS.into_iter().filter(is_started).collect(),
        }
    }
}
