//! What aks-engine's input expects to find on its image.

use super::scripts::HELPERS;
use crate::builder::Builder;
use crate::builder::locations::source_or;
use crate::cloud::azure::acr;
use crate::component::network::cni;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::facts::IMAGE_MARKER;
use crate::order::phase::Phase;
use crate::resource::artifact::manifest;
use crate::resource::file::File;
use crate::spec::node::Software;
use crate::spec::{NetworkPlugin, paths};

/// The components of the add-ons that a cluster has unless its API model turns them off.
///
/// On Azure Stack the disk driver is installed afterwards, from a chart that names the same images.
pub const DEFAULT_ADDONS: &[&str] = &[
    "azuredisk-csi",
    "coredns-autoscaler",
    "csi-attacher",
    "csi-node-driver-registrar",
    "csi-provisioner",
    "csi-resizer",
    "csi-snapshot-controller",
    "csi-snapshotter",
    "ip-masq-agent",
    "livenessprobe",
    "metrics-server",
];
/// Those of the add-ons for network policy, identities, KMS, Azure Policy, autoscaling and GPUs.
pub const OPTIONAL_ADDONS: &[&str] = &[
    "azure-kms-provider",
    "azure-npm-daemonset",
    "azure-policy",
    "calico-cluster-proportional-autoscaler",
    "calico-cni",
    "calico-node",
    "calico-typha",
    "cluster-autoscaler",
    "gatekeeper",
    "mic",
    "nmi",
    "nvidia-device-plugin",
];

/// The script that `aks-engine get-logs` runs.
const COLLECT_LOGS: &str = include_str!("../../../assets/collect-logs.sh");

/// Adds the scripts, the marker of a finished image, Azure CNI and the registry credential provider.
pub fn add(plan: &mut Builder<'_>, software: Software<'_>) -> Result<()> {
    plan.default_file(Phase::Files, File::new(paths::script("provision_source.sh"), HELPERS).mode(0o744));
    plan.default_file(Phase::Files, File::new(paths::script("collect-logs.sh"), COLLECT_LOGS).mode(0o744));
    plan.default_file(Phase::Files, File::new(IMAGE_MARKER, format!("See {}\n", manifest::PATH)));
    if software.spec.network.plugin != NetworkPlugin::Azure {
        let source = source_or(&software.spec.artifacts.azure_cni, &software.components.azure_cni_url())?;
        plan.install(Phase::Artifacts, cni::binaries::azure(&source), ExitCode::CniDownload);
    }
    acr::add_official(plan, software, paths::ACR_PROVIDER_CONFIG)
}
