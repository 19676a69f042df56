//! What the plans of a node and of an image share: all that is downloaded and installed.

use crate::builder::Builder;
use crate::builder::artifact::ArtifactSteps;
use crate::cloud;
use crate::cloud::azure::guest_agent;
use crate::cloud::integration::Integration;
use crate::compat::aks_engine;
use crate::component::network::cni;
use crate::component::{etcd, hardware, kubelet, os, runtime};
use crate::error::Result;
use crate::facts::Facts;
use crate::resource::artifact::Downloads;
use crate::secret::Redactor;
use crate::spec::Spec;
use crate::spec::node::Software;

/// An empty plan whose downloads use the spec's proxy, CAs and credentials.
pub fn builder<'a>(spec: &Spec, facts: &'a Facts, secrets: &'a Redactor) -> Builder<'a> {
    let downloads = Downloads::with_credentials(
        spec.artifacts.clone(),
        spec.runtime.registry_login.clone(),
        cloud::node::integration(spec, facts).download_account,
        os::trust::outside(spec, facts),
    );
    Builder::new(facts, secrets, downloads)
}

/// Adds the CAs and the proxy, the packages, and the binaries. Returns the steps of Kubernetes' own.
pub fn add(plan: &mut Builder<'_>, software: Software<'_>, cloud: &Integration) -> Result<ArtifactSteps> {
    let spec = software.spec;
    os::trust::add(plan, spec, cloud);
    os::proxy::add(plan, spec);
    if !plan.facts.os.is_immutable() {
        os::apt::add(plan, &spec.packages);
        let mut groups = runtime::source::packages(spec, plan.facts)?;
        groups.extend(hardware::packages(spec, plan.facts)?);
        let installed = os::packages::add(plan, software, groups, runtime::source::pinned_packages(spec));
        aks_engine::purge_auditd(plan, spec, installed);
        guest_agent::add(plan, &spec.packages);
    }
    let kubernetes = kubelet::binaries::add(plan, software)?;
    etcd::binaries::add(plan, software)?;
    runtime::source::add_tarball(plan, spec);
    runtime::source::add_runc(plan, spec);
    cni::binaries::add(plan, spec);
    Ok(kubernetes)
}
