//! The settings of an image for aks-engine: what its input asks for, and what it takes for granted.

use crate::builder::locations::{source_or, url};
use crate::error::{Error, Result};
use crate::facts::architecture;
use crate::spec::catalogue::aks_engine::{AZURE_CNI, CNI_PLUGINS, CONTAINERD, ETCD};
use crate::spec::{ImageBase, Spec, Version};

const DOWNLOADS: &str = "https://packages.aks.azure.com";
const REPOSITORY: &str = "https://packages.microsoft.com";
const ETCD_IMAGES: &str = "mcr.microsoft.com/oss/etcd-io/";

/// Gives `spec` today's generator's choice for each version and source that it does not name.
pub fn complete(spec: &mut Spec) -> Result<()> {
    spec.kubernetes.image_base.get_or_insert(ImageBase::Microsoft);
    spec.packages.vendor_repository.get_or_insert(url(REPOSITORY)?);
    spec.runtime.containerd_version.get_or_insert(version(CONTAINERD)?);

    let etcd = spec.etcd.get_or_insert_default();
    etcd.version.get_or_insert(version(ETCD)?);
    if etcd.download_base.is_empty() {
        etcd.download_base = ETCD_IMAGES.into();
    }

    let arch = architecture();
    let artifacts = &mut spec.artifacts;
    let plugins =
        format!("{DOWNLOADS}/cni-plugins/v{CNI_PLUGINS}/binaries/cni-plugins-linux-{arch}-v{CNI_PLUGINS}.tgz");
    artifacts.cni_plugins = source_or(&artifacts.cni_plugins, &plugins)?;
    let azure = format!("{DOWNLOADS}/azure-cni/v{AZURE_CNI}/binaries/azure-vnet-cni-linux-{arch}-v{AZURE_CNI}.tgz");
    artifacts.azure_cni = source_or(&artifacts.azure_cni, &azure)?;

    // No node of the image will install these packages, and any pool may need them. An image gets only the packages.
    spec.packages.stock_image = true;
    spec.system.auditd = true;
    spec.system.ubuntu_stig = true;
    Ok(())
}

fn version(text: &str) -> Result<Version> {
    text.to_owned().try_into().map_err(Error::input)
}
