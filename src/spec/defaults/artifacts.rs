//! Where each artifact comes from, if the spec does not say.

use crate::facts::architecture;
use crate::secret::Url;
use crate::spec::catalogue::{Components, GITHUB};
use crate::spec::{Edition, RuntimeSource};
use crate::spec::{ImageBase, Source, Spec, Version};

/// Gives the usual address to each artifact that has none.
pub fn set(spec: &mut Spec, version: &Version, components: &Components) {
    let arch = architecture();
    // Microsoft publishes no checksums for its builds, so they are taken only if the config asks for them.
    let prefers_upstream = spec.defaults >= Edition::Second && version.is_at_least(1, 21);
    if spec.image_base() == ImageBase::Upstream || (prefers_upstream && spec.kubernetes.image_base.is_none()) {
        let address = format!("https://dl.k8s.io/v{version}/kubernetes-node-linux-{arch}.tar.gz");
        set_address(&mut spec.artifacts.kubernetes, &address);
    } else if !version.is_at_least(1, 17) && !spec.artifacts.kubernetes.is_named() {
        spec.artifacts.kubernetes.image = components.image("hyperkube").parse().ok();
    }
    set_address(&mut spec.artifacts.cni_plugins, &components.cni_plugins_url());
    set_address(&mut spec.artifacts.azure_cni, &components.azure_cni_url());

    // A distribution has one version of containerd, so any other comes from its makers.
    let has_packages = !spec.runtime.packages.is_empty() || spec.packages.vendor_repository.is_some();
    let is_upstream = spec.runtime.source == Some(RuntimeSource::Upstream);
    let named = spec.runtime.containerd_version.as_ref().map(Version::to_string);
    if is_upstream || (named.is_some() && !has_packages && spec.runtime.source.is_none()) {
        let release = named.unwrap_or(components.default("containerd").into());
        let directory = format!("{GITHUB}/containerd/containerd/releases/download/v{release}");
        set_address(&mut spec.artifacts.containerd, &format!("{directory}/containerd-{release}-linux-{arch}.tar.gz"));
    }
    if is_upstream {
        let release = components.default("runc");
        let address = format!("{GITHUB}/opencontainers/runc/releases/download/v{release}/runc.{arch}");
        set_address(&mut spec.artifacts.runc, &address);
    }
}

fn set_address(source: &mut Source, address: &str) {
    if source.is_named() {
        return;
    }
    source.is_default = true;
    if let Ok(url) = address.parse::<Url>() {
        source.urls.push(url);
    }
}
