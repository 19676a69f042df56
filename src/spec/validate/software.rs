//! Which versions of Kubernetes and the runtime work, and work together.

use crate::facts::Facts;
use crate::fetch::registry::Image;
use crate::spec::catalogue::OldestContainerd;
use crate::spec::catalogue::{Components, OLDEST_PROVISIONED};
use crate::spec::problems::unknown_name;
use crate::spec::runtime_file::RuntimeFile;
use crate::spec::{ImageBase, NetworkPlugin, RuntimeSource, Source};
use crate::spec::{Problems, RuntimeName, Spec, Version, catalogue};

/// Checks the Kubernetes version, its images, and the runtime.
pub fn check(spec: &Spec, facts: &Facts, problems: &mut Problems) {
    let Some(version) = &spec.kubernetes.version else { return };
    check_version(spec, facts, version, problems);
    check_images(spec, version, problems);
    match spec.runtime.name {
        RuntimeName::Docker => check_docker(spec, version, problems),
        RuntimeName::Containerd => check_containerd(spec, version, problems),
    }
    check_runtime_file(spec, version, problems);
    check_digests(spec, problems);
}

fn check_version(spec: &Spec, facts: &Facts, version: &Version, problems: &mut Problems) {
    const PLACE: &str = "kubernetes.version";
    if version.major != 1 || version.minor < OLDEST_PROVISIONED {
        let message = format!(
            "nodeboot supports Kubernetes 1.{OLDEST_PROVISIONED} and later 1.x versions, but this is {version}"
        );
        problems.report(spec.is_built_in() || version.major != 1, PLACE, message);
    }
    if let Some(warning) = catalogue::beyond(version) {
        problems.warn(PLACE, warning);
    }
    if facts.os.has_cgroup_v1 && version.is_at_least(1, 35) {
        if spec.kubelet.setting("fail-cgroupv1", "failCgroupV1").as_deref() == Some("false") {
            problems.warn(PLACE, "this machine uses cgroup v1, which Kubernetes has deprecated");
        } else {
            let fix = "boot with cgroup v2, or set kubelet.config.failCgroupV1 to false";
            problems.error(
                PLACE,
                format!("this machine uses cgroup v1, on which kubelet 1.35 and later refuse to start; {fix}"),
            );
        }
    }
}

fn check_images(spec: &Spec, version: &Version, problems: &mut Problems) {
    let known = Components::new(version, spec.image_base(), false, spec.defaults).images;
    for (name, image) in spec.kubernetes.images.iter() {
        let place = format!("kubernetes.images.{name}");
        problems.take(&place, image.parse::<Image>());
        if !known.contains_key(name) {
            problems.error(place, unknown_name("component", name, known.keys().map(String::as_str)));
        }
    }
    if let Some(repository) = &spec.kubernetes.image_repository
        && format!("{}/pause:1", repository.trim_end_matches('/')).parse::<Image>().is_err()
    {
        problems.error("kubernetes.imageRepository", "expected a name such as registry.example/team");
    }
}

fn check_docker(spec: &Spec, version: &Version, problems: &mut Problems) {
    if version.is_at_least(1, 24) {
        let message = format!("the kubelet cannot use Docker in 1.24 and later, and this is {version}; use containerd");
        problems.error("runtime.name", message);
    }
    for registry in spec.runtime.registry_mirrors.keys() {
        if registry != "docker.io" {
            let message = format!("Docker supports mirrors only for docker.io, not for {registry}");
            problems.warn("runtime.registryMirrors", message);
        }
    }
}

fn check_containerd(spec: &Spec, version: &Version, problems: &mut Problems) {
    let runtime = &spec.runtime;
    let has_packages = !runtime.packages.is_empty() || spec.packages.vendor_repository.is_some();
    if runtime.source == Some(RuntimeSource::Upstream) && (has_packages || !spec.is_built_in()) {
        problems.error("runtime.source", "cannot be `upstream` when the input specifies the runtime's packages");
    }

    let (Some(named), Some(oldest)) = (&runtime.containerd_version, OldestContainerd::of(version)) else { return };
    // An input's own manifests come with a config for their containerd.
    if !spec.is_built_in() && !version.is_at_least(1, 26) {
        return;
    }
    const PLACE: &str = "runtime.containerdVersion";
    if named.numbers() < oldest.working.numbers() {
        let Version { major, minor, .. } = oldest.working;
        problems.error(PLACE, format!("{named} is too old for this node; use {major}.{minor} or later"));
    } else if spec.is_built_in() && named.numbers() < oldest.recommended.numbers() {
        problems.warn(PLACE, oldest.advice(named, version));
    }
}

/// Warns of the downloads that are known to have no published checksum, where one is required.
fn check_digests(spec: &Spec, problems: &mut Problems) {
    let artifacts = &spec.artifacts;
    let is_from_microsoft = spec.image_base() == ImageBase::Microsoft && !artifacts.kubernetes.is_named();
    let needs_acr_provider = spec.azure.as_ref().is_some_and(|azure| !azure.uses_secret())
        && spec.kubelet.flags.contains_key("image-credential-provider-config");
    let is_usual = |source: &Source| source.digest.is_none() && (source.is_default || !source.is_named());
    for (name, source, is_needed) in [
        ("kubernetes", &artifacts.kubernetes, is_from_microsoft),
        ("azureCni", &artifacts.azure_cni, spec.network.plugin == NetworkPlugin::Azure),
        ("acrProvider", &artifacts.acr_provider, needs_acr_provider),
        ("gpuDriver", &artifacts.gpu_driver, spec.system.gpu),
        ("sgxDriver", &artifacts.sgx_driver, spec.system.sgx),
    ] {
        if artifacts.require_digest && is_needed && is_usual(source) {
            let message = "is not set, and the publisher may not provide a checksum; unless the VM image already has \
                 this artifact, set the digest, or set artifacts.requireDigest to false";
            problems.warn(format!("artifacts.{name}.digest"), message);
        }
    }
}

fn check_runtime_file(spec: &Spec, version: &Version, problems: &mut Problems) {
    let Some(given) = problems.take(spec.runtime.name.config_path(), RuntimeFile::given(spec)) else { return };
    // Otherwise the image's own file decides, which is not looked at.
    let is_driver_known = given.is_some() || spec.is_built_in() || spec.runtime.cgroup_driver.is_some();
    let file = given.unwrap_or(RuntimeFile::empty(spec)).with_overrides(spec);
    problems.take("runtime.config", file.text());
    if file.mixes_mirror_settings() {
        let fix = "move those into runtime.registryMirrors";
        problems.error(
            "runtime.registryMirrors",
            format!("containerd's config also lists mirrors, and containerd does not accept both; {fix}"),
        );
    }
    let kubelets = spec.kubelet.setting("cgroup-driver", "cgroupDriver").unwrap_or("cgroupfs".into());
    if is_driver_known
        && let Some(runtimes) = file.cgroup_driver()
        && runtimes != kubelets
    {
        // These kubelets ask the runtime, and ignore their own setting.
        let is_containerd_2 = spec.runtime.containerd_version.as_ref().is_some_and(|version| version.major >= 2);
        let asks_runtime = is_containerd_2 && version.is_at_least(1, 31);
        let message = format!(
            "the kubelet would use {kubelets} but the runtime would use {runtimes}; set the driver only in \
                 runtime.cgroupDriver"
        );
        problems.report(!asks_runtime, "runtime.cgroupDriver", message);
    }
}
