//! The plan of a baked image: all that a node of one Kubernetes version would otherwise fetch.

use std::collections::BTreeMap;

use super::software;
use crate::builder::Builder;
use crate::builder::locations::{kubernetes_binary, own_file};
use crate::cloud;
use crate::compat::aks_engine;
use crate::component::os::{audit, services};
use crate::component::runtime::store::{BakedImage, Need, Pulled};
use crate::component::runtime::{config, registries, source};
use crate::engine::plan::Plan;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::facts::{CLOUD_INIT_NETPLAN, Facts};
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::command::SkipIf;
use crate::resource::entry::{Absent, OwnBinary};
use crate::resource::file::File;
use crate::resource::service::UnitActions;
use crate::secret::Redactor;
use crate::spec::catalogue::Components;
use crate::spec::node::Software;
use crate::spec::{ImageBase, Spec, paths};
use crate::sys::systemd::Action;

/// The units that run `nodeboot boot`, each with its text.
pub const UNITS: [(&str, &str); 3] = [
    ("nodeboot-local.service", include_str!("../../units/nodeboot-local.service")),
    ("nodeboot-network.service", include_str!("../../units/nodeboot-network.service")),
    ("nodeboot-final.service", include_str!("../../units/nodeboot-final.service")),
];
const API_SERVER_MANIFEST: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const COMPONENTS: [&str; 7] =
    ["coredns", "hyperkube", "kube-apiserver", "kube-controller-manager", "kube-proxy", "kube-scheduler", "pause"];
const MICROSOFT_COMPONENTS: [&str; 3] = ["cloud-controller-manager", "cloud-node-manager", "kube-addon-manager"];

/// A generator whose clusters an image is made for.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Preset {
    AksEngine,
}

/// What `bake`'s own flags add to the spec.
pub struct Extras {
    /// cloud-init, and not `nodeboot boot`, provisions the image's VMs.
    pub keeps_cloud_init: bool,
    /// The image is without what only Azure and aks-engine need.
    pub is_generic: bool,
    pub preset: Option<Preset>,
    /// Further container images to pull.
    pub images: Vec<String>,
}

/// The two plans of an image, which run one after the other.
pub struct ImagePlan {
    /// Packages, binaries and files.
    pub software: Plan,
    /// Container images, which need a runtime that answers.
    pub images: Plan,
}

/// The steps that bake one Kubernetes version. The digest of each pulled image is noted in `pulled`.
pub fn plan(spec: &Spec, facts: &Facts, secrets: &Redactor, extras: &Extras, pulled: &Pulled) -> Result<ImagePlan> {
    let version = spec
        .kubernetes
        .version
        .as_ref()
        .ok_or_else(|| Error::input("the config does not set the Kubernetes version"))?;
    let contents = Software { spec, version, components: &Components::of(spec, version) };
    let cloud = cloud::node::integration(spec, facts);

    let mut plan = software::builder(spec, facts, secrets).for_image();
    software::add(&mut plan, contents, &cloud)?;
    if source::tarball(spec, facts).is_some() {
        // A node whose input names no tarball finds containerd installed, and expects its unit.
        source::add_unit(&mut plan);
    }
    if spec.system.auditd {
        audit::add_to_image(&mut plan, spec);
    }
    services::add_journal_config(&mut plan);
    add_nodeboot(&mut plan, extras);
    if !extras.is_generic {
        aks_engine::image::add(&mut plan, contents)?;
    }

    let mut images = Builder::new(facts, secrets, plan.downloads.clone());
    for (name, need) in container_images(contents, extras) {
        let image = BakedImage::new(&name, need, spec.runtime.name, &images.downloads, pulled)?;
        images.add(Phase::Artifacts, StepName::task_for("pull", &name, &name), image).code(ExitCode::ImagePull);
    }
    Ok(ImagePlan { software: plan.finish()?, images: images.finish()? })
}

/// The container images that a master or an agent of this version runs, by name.
pub fn container_images(software: Software<'_>, extras: &Extras) -> BTreeMap<String, Need> {
    let spec = software.spec;
    let is_for_aks_engine = !spec.is_built_in();
    // Its manifests name all that the cluster runs, perhaps in a registry that is the only one in reach.
    let has_whole_cluster = is_for_aks_engine && spec.file(API_SERVER_MANIFEST).is_some();
    let named = |components: &[&str]| -> Vec<String> {
        components.iter().filter_map(|name| software.components.images.get(*name).cloned()).collect()
    };

    let mut required = extras.images.clone();
    required.extend(config::pause_image(software));
    for file in &spec.files {
        if file.path.starts_with(paths::MANIFESTS) || file.path.starts_with(paths::ADDONS) {
            required.extend(registries::linux_images(&file.text()));
        }
    }
    if !has_whole_cluster || extras.preset.is_some() {
        required.extend(named(&COMPONENTS));
        if spec.image_base() == ImageBase::Microsoft {
            required.extend(named(&MICROSOFT_COMPONENTS));
        }
        if is_for_aks_engine {
            required.extend(named(aks_engine::image::DEFAULT_ADDONS));
        }
    }

    let mut images = BTreeMap::new();
    if extras.preset.is_some() {
        images.extend(named(aks_engine::image::OPTIONAL_ADDONS).into_iter().map(|name| (name, Need::Optional)));
    }
    images.extend(required.into_iter().map(|name| (name, Need::Required)));
    images
}

/// Installs nodeboot itself, and has it provision the image's VMs unless cloud-init is to.
fn add_nodeboot(plan: &mut Builder<'_>, extras: &Extras) {
    plan.file(Phase::Files, OwnBinary(own_file("nodeboot")));
    // A copy would hide the package's later upgrades.
    if !plan.facts.installed.has_own_package {
        plan.file(Phase::Files, OwnBinary(kubernetes_binary(plan.facts, "nodeboot")));
        for (name, text) in UNITS {
            plan.default_file(Phase::Files, File::new(paths::unit(name), text));
        }
    }
    if extras.keeps_cloud_init {
        return;
    }
    plan.default_file(Phase::Files, File::new("/etc/cloud/cloud-init.disabled", ""));
    enable(plan, "nodeboot-final.service");
    if plan.facts.network.needs_networkd {
        // `boot` then gives each VM DHCP.
        plan.default_file(Phase::Network, Absent(CLOUD_INIT_NETPLAN.into()));
        enable(plan, "systemd-networkd.service");
    }
}

/// Enables a unit without asking systemd for its state, for none runs in a tree that is baked with `--root`.
fn enable(plan: &mut Builder<'_>, unit: &'static str) {
    let link = paths::enabled_link(unit);
    let is_enabled = SkipIf::when(move |root| root.join(&link).symlink_metadata().is_ok());
    let enable =
        UnitActions { summary: "enable", unit: unit.into(), actions: vec![Action::Enable], skip_if: is_enabled };
    plan.add(Phase::System, StepName::task_for("enable", unit, unit), enable)
        .between(Barrier::Written, Barrier::Enabled)
        .code(ExitCode::UnitStart);
}
