//! The images and defaults of each Kubernetes minor, and the flags and feature gates that it has dropped.

use std::ops::RangeInclusive;

use serde::Serialize;

use super::Edition;
use super::{ImageBase, Pairs, Spec, Version};
use crate::facts::architecture;

const TABLE: &str = include_str!("../../assets/catalogue.txt");
const REMOVED: &str = include_str!("../../assets/removed.txt");

/// Where the releases of most components are published.
pub const GITHUB: &str = "https://github.com";
/// The minors of Kubernetes 1 that the catalogue describes.
pub const MINORS: RangeInclusive<u32> = 6..=37;
/// The oldest minor for which nodeboot renders a node.
pub const OLDEST_PROVISIONED: u32 = 14;
/// What `config init` takes when it is given none: a late patch of a minor that is still supported.
pub const DEFAULT_VERSION: &str = "1.36.6";

/// The versions that today's aks-engine names unless an API model names others, and so has on its image.
pub mod aks_engine {
    pub const ETCD: &str = "3.3.25";
    pub const CONTAINERD: &str = "1.6.36";
    /// Its scripts install this one beside [`CONTAINERD`]. No variable names it.
    pub const RUNC: &str = "1.1.14";
    pub const CNI_PLUGINS: &str = "0.9.1";
    pub const AZURE_CNI: &str = "1.4.59";
}

/// The images and default values of one Kubernetes version, by name.
#[derive(Clone, Debug, Serialize)]
pub struct Components {
    pub images: Pairs,
    pub defaults: Pairs,
}

/// The rows of one `[section]`, each as its first word and the rest.
fn rows<'a>(table: &'a str, section: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let heading = format!("[{section}]");
    let below = table.lines().skip_while(move |line| *line != heading).skip(1);
    let lines = below.take_while(|line| !line.starts_with('['));
    lines.filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '))
}

/// What a row's `MINOR=VALUE` changes come to in `minor`. A value `:TAG` changes only the tag, and `-` means none.
fn value_in(changes: &str, minor: u32) -> Option<String> {
    let mut current = "-".to_owned();
    for (from, value) in changes.split_whitespace().filter_map(|change| change.split_once('=')) {
        if from.parse().is_ok_and(|from: u32| from <= minor) {
            current = match current.rsplit_once(':') {
                Some((image, _)) if value.starts_with(':') => format!("{image}{value}"),
                _ => value.into(),
            };
        }
    }
    (current != "-").then_some(current)
}

/// The values of a section in `minor`, with an edition's own after those that they replace.
fn section(name: &str, minor: u32, edition: Edition) -> Vec<(&'static str, String)> {
    let mut values = Vec::new();
    for number in 1..=u64::from(edition) {
        let heading = if number == 1 { name.to_owned() } else { format!("{name}-{number}") };
        values.extend(rows(TABLE, &heading).filter_map(|(name, changes)| Some((name, value_in(changes, minor)?))));
    }
    values
}

/// An image's whole name: under `registry` unless it names its own, and with `tag` in place of `*`.
fn whole_name(image: &str, registry: &str, tag: &str) -> String {
    let names_registry = image.split_once('/').is_some_and(|(first, _)| first.contains('.'));
    let image = image.replace('*', tag);
    if names_registry { image } else { format!("{registry}/{image}") }
}

impl Components {
    /// The catalogue's entries for a version.
    pub fn new(version: &Version, base: ImageBase, is_azure_stack: bool, edition: Edition) -> Self {
        let section = |name| section(name, version.minor, edition).into_iter();
        let mut defaults: Pairs = section("defaults").collect();
        if is_azure_stack {
            defaults.extend(section("azure-stack").map(|(name, value)| (name.into(), value)));
        }
        let suffix = match defaults.remove("image-suffix") {
            // Only Microsoft has builds for Azure Stack.
            Some(suffix) if base == ImageBase::Microsoft => suffix,
            _ => String::new(),
        };
        let tag = format!("v{}{suffix}", version.to_string().trim_end_matches(&suffix).replace('+', "_"));
        let mut images = Pairs::default();
        for (name, image) in section("microsoft") {
            images.insert(name.into(), whole_name(&image, "mcr.microsoft.com", &tag));
        }
        if base == ImageBase::Upstream {
            for (name, image) in section("upstream") {
                images.insert(name.into(), whole_name(&image, "registry.k8s.io", &tag));
            }
        }
        Self { images, defaults }
    }

    /// The entries for a version, with the spec's choices and overrides.
    pub fn of(spec: &Spec, version: &Version) -> Self {
        let mut components = Self::new(version, spec.image_base(), spec.is_azure_stack(), spec.defaults);
        if let Some(repository) = &spec.kubernetes.image_repository {
            for image in components.images.values_mut() {
                *image = format!("{}/{}", repository.trim_end_matches('/'), image.rsplit('/').next().unwrap_or(image));
            }
        }
        components.images.extend(spec.kubernetes.images.0.clone());
        components
    }

    /// A component's image. It is empty if this version has no such component.
    pub fn image(&self, component: &str) -> &str {
        self.images.value(component).unwrap_or_default()
    }

    /// The usual address of the CNI plugins.
    pub fn cni_plugins_url(&self) -> String {
        let release = self.default("cni-plugins");
        let arch = architecture();
        format!(
            "{GITHUB}/containernetworking/plugins/releases/download/v{release}/cni-plugins-linux-{arch}-v{release}.tgz"
        )
    }

    /// The usual address of Azure CNI.
    pub fn azure_cni_url(&self) -> String {
        let release = self.default("azure-cni");
        let arch = architecture();
        format!(
            "{GITHUB}/Azure/azure-container-networking/releases/download/v{release}/azure-vnet-cni-linux-{arch}-v{release}.tgz"
        )
    }

    /// A default value. It is empty if this version has none of that name.
    pub fn default(&self, name: &str) -> &str {
        self.defaults.value(name).unwrap_or_default()
    }
}

/// The components whose images a release's server tarball holds. A node runs only the first.
pub const IN_RELEASE: [&str; 4] = ["kube-proxy", "kube-apiserver", "kube-controller-manager", "kube-scheduler"];

/// A minor from which a program no longer starts with this flag. `feature-gates` stands for all programs' gates.
pub fn removed_in(program: &str, name: &str) -> Option<u32> {
    rows(REMOVED, program).find(|(_, names)| names.split(' ').any(|other| other == name))?.0.parse().ok()
}

/// An edition's newest etcd of the same minor version as `data`.
pub fn etcd_of_minor(data: &Version, edition: Edition) -> Option<Version> {
    let defaults = MINORS.flat_map(|minor| section("defaults", minor, edition));
    let versions = defaults.filter(|(name, _)| *name == "etcd").filter_map(|(_, value)| Version::first_in(&value));
    versions.filter(|version| (version.major, version.minor) == (data.major, data.minor)).max_by_key(Version::numbers)
}

/// The oldest releases of containerd for one version of Kubernetes.
pub struct OldestContainerd {
    /// The kubelet does not start with an older one.
    pub working: Version,
    /// containerd's makers test no older one with it.
    pub recommended: Version,
}

impl OldestContainerd {
    /// `None` for a version that nodeboot does not provision.
    pub fn of(kubernetes: &Version) -> Option<Self> {
        let values = Pairs::from_iter(section("containerd", kubernetes.minor, Edition::CURRENT));
        let version = |name| Version::first_in(values.value(name)?);
        Some(Self { working: version("working")?, recommended: version("recommended")? })
    }

    /// The warning for a containerd that is older than the recommended one.
    pub fn advice(&self, containerd: &Version, kubernetes: &Version) -> String {
        let Version { major, minor, .. } = self.recommended;
        format!("containerd {containerd} is not tested with Kubernetes {kubernetes}; {major}.{minor} and later are")
    }
}

/// The warning for a minor that is newer than the table.
pub fn beyond(version: &Version) -> Option<String> {
    let newest = MINORS.end();
    (version.minor > *newest).then(|| {
        format!("{version} is newer than any version that this nodeboot knows, so it is treated like 1.{newest}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::testing::agent;

    #[test]
    fn a_rows_changes_add_up_to_the_value_of_a_minor() {
        let changes = "10=old/dns:1 12=:2 14=new/dns:3 16=-";
        let values = [9, 11, 13, 14, 20].map(|minor| value_in(changes, minor));
        let expected = [None, Some("old/dns:1"), Some("old/dns:2"), Some("new/dns:3"), None];
        assert_eq!(values.each_ref().map(Option::as_deref), expected);
    }

    #[test]
    fn a_named_image_wins_over_the_repository() {
        let spec = agent(&["kubernetes.imageRepository=mirror.test/k8s/", "kubernetes.images.pause=own.test/pause:9"]);
        let components = Components::of(&spec, spec.kubernetes.version.as_ref().unwrap());
        assert_eq!(components.image("kube-proxy"), "mirror.test/k8s/kube-proxy:v1.34.3");
        assert_eq!(components.image("pause"), "own.test/pause:9");
    }
}
