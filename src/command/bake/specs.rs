//! The specs that an image is baked for.

use super::preset;
use crate::command::{CommandError, load};
use crate::error::Result;
use crate::facts::Facts;
use crate::plans::image::Preset;
use crate::spec::{Manifests, Problems, Role, Spec, Version, paths, validate};

/// `{version}`, as it stands in the path of a parsed URL.
const VERSION_PLACEHOLDER: &str = "%7Bversion%7D";

/// For each version, the spec of a master, which needs all that an agent does.
///
/// With no `versions`, there is one spec, for the version that `given` names.
pub fn configs(
    versions: &[Version],
    given: &Spec,
    preset: Option<Preset>,
    facts: &Facts,
) -> Result<Vec<Spec>, CommandError> {
    let mut problems = Problems::default();
    let versions = if versions.is_empty() { given.kubernetes.version.as_slice() } else { versions };
    if versions.is_empty() {
        problems.error("--kubernetes-version", "is missing, and the input does not set a version");
    }
    if versions.len() > 1 && names_one_release(given) {
        problems.error(
            "artifacts.kubernetes",
            "points to a single release, but several versions are being baked; put {version} in its URLs, and \
             publish the digest files next to the downloads",
        );
    }
    let mut specs = Vec::new();
    for version in versions {
        let spec = master_of(version, given, preset, facts)?;
        validate::check_image(&spec, &mut problems);
        specs.push(spec);
    }
    if problems.errors.is_empty() { Ok(specs) } else { Err(CommandError::Problems(problems)) }
}

/// Whether the source of Kubernetes would give the same files for every version.
fn names_one_release(spec: &Spec) -> bool {
    let source = &spec.artifacts.kubernetes;
    source.digest.is_some() || source.urls.iter().any(|url| !url.expose().path().contains(VERSION_PLACEHOLDER))
}

fn master_of(version: &Version, given: &Spec, preset: Option<Preset>, facts: &Facts) -> Result<Spec> {
    let mut spec = Spec { role: Role::Master, ..given.clone() };
    if preset == Some(Preset::AksEngine) {
        spec.manifests = Manifests::Given;
    }
    if !spec.is_built_in() {
        preset::complete(&mut spec)?;
    }
    if given.kubernetes.version.as_ref().is_some_and(|own| own != version) {
        // They name the images of the input's own version.
        spec.files.retain(|file| !file.path.starts_with(paths::MANIFESTS));
    }
    spec.kubernetes.version = Some(version.clone());
    spec.kubernetes.saved_images = false;
    let mut spec = load::with_defaults(&spec, facts);
    spec.etcd.get_or_insert_default();
    Ok(spec)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The places of the problems with baking these versions from this address.
    fn refused(versions: &[&str], url: &str) -> Vec<String> {
        let versions: Vec<Version> = versions.iter().map(|text| text.to_string().try_into().unwrap()).collect();
        let mut given = Spec::default();
        given.artifacts.kubernetes.urls = vec![url.parse().unwrap()];
        match configs(&versions, &given, None, &Facts::default()) {
            Ok(_) => Vec::new(),
            Err(CommandError::Problems(problems)) => problems.errors.into_iter().map(|error| error.place).collect(),
            Err(other) => panic!("{other}"),
        }
    }

    #[test]
    fn several_versions_need_an_address_that_varies_with_the_version() {
        let both = ["1.33.1", "1.34.3"];
        assert_eq!(refused(&both, "https://mirror.test/node.tar.gz"), ["artifacts.kubernetes"]);
        assert!(refused(&both, "https://mirror.test/v{version}/node.tar.gz").is_empty());
        assert!(refused(&both[..1], "https://mirror.test/node.tar.gz").is_empty());
    }
}
