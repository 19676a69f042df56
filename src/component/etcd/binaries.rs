//! etcd and its tools.

use crate::builder::Builder;
use crate::builder::artifact::has_version;
use crate::builder::locations::source_of_version;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::facts::architecture;
use crate::fetch::archive::{Member, Selection};
use crate::fetch::registry::Image;
use crate::order::phase::Phase;
use crate::resource::artifact::{Artifact, Baked, Shape};
use crate::secret::Url;
use crate::spec::node::Software;
use crate::spec::{Etcd, Source, Version};

/// Installs them, if the node runs a member. Where the spec names no version, an installed one is kept,
/// unless it came with a new machine's image and the disk has another minor's data.
pub fn add(plan: &mut Builder<'_>, software: Software<'_>) -> Result<()> {
    let Some(etcd) = &software.spec.etcd else { return Ok(()) };
    let version = software.etcd_version()?;
    let directory = plan.facts.os.binary_directory("/usr/bin");
    // The Kubernetes project's image keeps several versions, and `etcd` is a link to one of them.
    let member = |name: &str| Member {
        names: vec![name.into(), format!("{name}-{}", version.release())],
        ..Member::named(name, &directory)
    };
    let members = vec![member("etcd"), member("etcdctl"), member("etcdutl").optional()];
    let sufficient = match (&etcd.version, &etcd.data_version) {
        (Some(named), _) => named.release(),
        (None, Some(data)) => format!("{}.{}", data.major, data.minor),
        (None, None) => String::new(),
    };
    let artifact = Artifact {
        name: "etcd".into(),
        source: source_of_version(source(&software.spec.artifacts.etcd, etcd, &version)?, &version),
        already: has_version(directory.join("etcd"), sufficient),
        shape: Shape::Archive(Selection { members, rest: None }),
        baked: Baked::Version(version.to_string()),
    };
    plan.install(Phase::Artifacts, artifact, ExitCode::EtcdDownload);
    Ok(())
}

/// `artifacts.etcd` if it names a source, and otherwise the tarball or image below `etcd.downloadBase`.
fn source(given: &Source, etcd: &Etcd, version: &Version) -> Result<Source> {
    let mut source = Source { is_default: etcd.version.is_none() && !given.is_named(), ..given.clone() };
    if source.is_named() {
        return Ok(source);
    }
    let releases = format!("https://github.com/etcd-io/etcd/releases/download/v{version}");
    let base = if etcd.download_base.is_empty() { releases.as_str() } else { etcd.download_base.expose() };
    if base.contains("://") {
        let directory = base.parse::<Url>().map_err(unusable_base)?;
        source.urls = vec![directory.child(&format!("etcd-v{version}-linux-{}.tar.gz", architecture()))];
    } else {
        if base.contains(['@', '?']) {
            return Err(unusable_base(
                "an image name prefix cannot contain credentials or a query string; use runtime.registryLogin",
            ));
        }
        let image = format!("{}/etcd:v{version}", base.trim_end_matches('/'));
        source.image = Some(image.parse::<Image>().map_err(unusable_base)?);
    }
    Ok(source)
}

fn unusable_base(reason: impl std::fmt::Display) -> Error {
    Error::input(format!("ETCD_DOWNLOAD_URL (etcd.downloadBase): {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_download_base_is_a_directory_of_tarballs_or_the_start_of_an_image_name() {
        let below = |base: &str| {
            let etcd = Etcd { download_base: base.into(), ..Etcd::default() };
            source(&Source::default(), &etcd, &"3.5.9".to_owned().try_into().unwrap()).unwrap()
        };
        assert!(below("https://a.test/etcd").urls[0].to_string().starts_with("https://a.test/etcd/etcd-v3.5.9-linux-"));
        assert_eq!(below("registry.test/oss/").image.unwrap().to_string(), "registry.test/oss/etcd:v3.5.9");
        assert_eq!(below("").urls[0].host(), "github.com");
    }
}
