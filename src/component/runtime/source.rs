//! Where containerd, Docker and Kata come from.

use crate::builder::Builder;
use crate::builder::artifact::{baked_download, has_version};
use crate::builder::locations::url;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::facts::{Facts, architecture};
use crate::fetch::archive::{Member, Selection};
use crate::order::phase::Phase;
use crate::resource::artifact::Baked;
use crate::resource::artifact::{Artifact, Shape};
use crate::resource::command::SkipIf;
use crate::resource::file::File;
use crate::resource::package::{Group, Repository, SourceList};
use crate::spec::RuntimeSource;
use crate::spec::catalogue::OldestContainerd;
use crate::spec::catalogue::aks_engine;
use crate::spec::{Capability, RuntimeName, Source, Spec, Version, paths};

/// The packages that containerd and runc may have come in: Microsoft's, the distribution's and Docker's.
const CONTAINERD_PACKAGES: [&str; 5] = ["moby-containerd", "moby-runc", "containerd", "runc", "containerd.io"];
const DOCKER_PACKAGES: [&str; 6] = ["moby-engine", "moby-cli", "docker.io", "docker-cli", "docker-ce", "docker-ce-cli"];

/// Holds if the program has the version named. A node in service keeps one that has been patched since.
fn is_installed(facts: &Facts, program: &'static str, version: Option<&Version>) -> SkipIf {
    match version {
        Some(version) if !facts.is_first_run() => SkipIf::AtLeast(program, version.clone()),
        Some(version) => has_version(program, version.release()),
        None => has_version(program, String::new()),
    }
}

fn has_containerd(spec: &Spec, facts: &Facts) -> SkipIf {
    let named = spec.runtime.containerd_version.as_ref();
    if named.is_none()
        && spec.runtime.source == Some(RuntimeSource::Upstream)
        && let Some(oldest) = spec.kubernetes.version.as_ref().and_then(OldestContainerd::of)
    {
        return SkipIf::NotOlder("containerd", oldest.recommended);
    }
    is_installed(facts, "containerd", named)
}

/// Where containerd comes from, if not from packages.
pub fn tarball(spec: &Spec, facts: &Facts) -> Option<Source> {
    let runtime = &spec.runtime;
    let source = &spec.artifacts.containerd;
    if runtime.name == RuntimeName::Docker {
        return None;
    }
    if source.is_named() {
        return Some(source.clone());
    }
    if !runtime.packages.is_empty() || facts.os.is_immutable() {
        return None;
    }
    let file = format!("cri-containerd-{}.linux-{}.tar.gz", runtime.containerd_version.as_ref()?, architecture());
    Some(Source { urls: vec![runtime.containerd_download_base.as_ref()?.child(&file)], ..source.clone() })
}

/// Installs containerd from its tarball, if it has one.
pub fn add_tarball(plan: &mut Builder<'_>, spec: &Spec) {
    let Some(source) = tarball(spec, plan.facts) else { return };
    let directory = plan.facts.os.binary_directory("/usr/local/bin");
    let optional = ["containerd-shim", "containerd-shim-runc-v1", "containerd-shim-runc-v2", "ctr", "crictl"];
    let mut members = Vec::from(optional.map(|name| Member::named(name, &directory).optional()));
    if !spec.artifacts.runc.is_named() {
        members.push(Member::named("runc", &directory).optional());
    }
    members.push(Member::named("containerd", &directory));
    let artifact = Artifact {
        name: "containerd".into(),
        baked: baked_download("/opt/containerd/downloads", &source),
        source,
        shape: Shape::Archive(Selection { members, rest: None }),
        already: has_containerd(spec, plan.facts),
    };
    plan.install(Phase::Artifacts, artifact, ExitCode::ContainerdDownload);
}

/// Installs runc from its release, if the node is not to have it from a package.
pub fn add_runc(plan: &mut Builder<'_>, spec: &Spec) {
    if !spec.artifacts.runc.is_named() {
        return;
    }
    let artifact = Artifact {
        name: "runc".into(),
        source: spec.artifacts.runc.clone(),
        shape: Shape::Single { to: plan.facts.os.binary_directory("/usr/local/bin").join("runc"), magic: b"\x7fELF" },
        baked: Baked::Nothing,
        already: SkipIf::Found("runc"),
    };
    plan.install(Phase::Artifacts, artifact, ExitCode::ContainerdDownload);
}

/// Adds the unit of a containerd from a tarball, which brings none that fits.
pub fn add_unit(plan: &mut Builder<'_>) {
    let unit = include_str!("../../../units/containerd.service");
    plan.default_file(Phase::Runtime, File::new(paths::unit("containerd.service"), unit));
}

/// The packages of the runtime, and Kata's.
pub fn packages(spec: &Spec, facts: &Facts) -> Result<Vec<Group>> {
    let is_from_distribution = spec.has(Capability::DistributionPackages) && spec.packages.vendor_repository.is_none();
    let mut groups = if is_from_distribution { distribution_packages(spec, facts) } else { moby_packages(spec, facts) };
    if !spec.runtime.packages.is_empty() {
        // The input's own take their place, and are not needed where all that those would bring is there.
        let tests: Vec<_> = groups.into_iter().map(|group| group.unless).collect();
        let unless = if tests.is_empty() { SkipIf::Never } else { SkipIf::All(tests) };
        groups = vec![group(spec.runtime.packages.clone(), unless)];
    } else if let Some(base) = &spec.packages.vendor_repository {
        for group in &mut groups {
            let list = base.child(&format!("config/{}/{}/prod.list", facts.os.id, facts.os.version));
            group.repository = Some(Repository {
                name: "microsoft-prod",
                list: SourceList::Published(list, ExitCode::VendorAptList),
                key: base.child("keys/microsoft.asc"),
                newer_key: Some(base.child("keys/microsoft-2025.asc")),
                key_codes: (ExitCode::VendorAptKey, ExitCode::VendorAptKey),
            });
        }
    }
    if spec.runtime.kata && facts.hardware.has_virtualization {
        groups.push(kata(spec, facts)?);
    }
    Ok(groups)
}

/// The names of the packages that no upgrade may move, because the spec has chosen the runtime's version or build.
pub fn pinned_packages(spec: &Spec) -> Vec<String> {
    let runtime = &spec.runtime;
    let with_versions = runtime.packages.iter().filter_map(|package| package.split_once('='));
    let mut names: Vec<_> = with_versions.map(|(name, _)| name.to_owned()).collect();
    let has_own_build = !runtime.package_urls.is_empty();
    if has_own_build || runtime.containerd_version.is_some() {
        names.extend(CONTAINERD_PACKAGES.map(String::from));
    }
    if runtime.name == RuntimeName::Docker && (has_own_build || runtime.docker_version.is_some()) {
        names.extend(DOCKER_PACKAGES.map(String::from));
    }
    names
}

fn group(packages: Vec<String>, unless: SkipIf) -> Group {
    Group::new(packages, unless, ExitCode::RuntimeInstall)
}

fn distribution_packages(spec: &Spec, facts: &Facts) -> Vec<Group> {
    if spec.runtime.name == RuntimeName::Docker {
        let mut groups = vec![group(vec!["docker.io".into()], SkipIf::Found("dockerd"))];
        // From Debian 13 on, the daemon's package only recommends the client.
        if facts.os.id == "debian" && !matches!(facts.os.version.as_str(), "10" | "11" | "12") {
            groups.push(group(vec!["docker-cli".into()], SkipIf::Found("docker")));
        }
        return groups;
    }
    let mut groups = Vec::new();
    if tarball(spec, facts).is_none() {
        groups.push(group(vec!["containerd".into()], has_containerd(spec, facts)));
    }
    if !spec.artifacts.runc.is_named() {
        groups.push(group(vec!["runc".into()], SkipIf::Found("runc")));
    }
    groups
}

/// Microsoft's builds, less any that the input brings as a package file.
fn moby_packages(spec: &Spec, facts: &Facts) -> Vec<Group> {
    let runtime = &spec.runtime;
    let is_brought = |word: &str| runtime.package_urls.iter().any(|url| url.file_name().contains(word));
    let mut groups = Vec::new();
    if runtime.name == RuntimeName::Docker {
        if !is_brought("engine") {
            let version = runtime.docker_version.as_ref();
            // 3.0.4 was released without a client.
            let client = pinned("moby-cli", version).replace("=3.0.4*", "=3.0.3*");
            let mut packages = vec![pinned("moby-engine", version), client];
            // From 19.03 the engine depends on this package, and apt would take its latest version.
            if version.is_some_and(|version| version.is_at_least(19, 3)) && !is_brought("containerd") {
                packages.push(pinned("moby-containerd", runtime.containerd_version.as_ref()));
            }
            groups.push(group(packages, is_installed(facts, "dockerd", version)));
        }
    } else if tarball(spec, facts).is_none() {
        if !is_brought("containerd") {
            let containerd = pinned("moby-containerd", runtime.containerd_version.as_ref());
            groups.push(group(vec![containerd], has_containerd(spec, facts)));
        }
        if !is_brought("runc") {
            groups.push(group(vec![moby_runc(runtime.containerd_version.as_ref())], SkipIf::Found("runc")));
        }
    }
    groups
}

/// The runc that aks-engine pairs with its containerd. Any other containerd gets the newest.
fn moby_runc(containerd: Option<&Version>) -> String {
    if containerd.is_some_and(|version| version.release() == aks_engine::CONTAINERD) {
        return format!("moby-runc={}*", aks_engine::RUNC);
    }
    "moby-runc".into()
}

fn pinned(package: &str, version: Option<&Version>) -> String {
    match version {
        Some(version) => format!("{package}={version}*"),
        None => package.into(),
    }
}

fn kata(spec: &Spec, facts: &Facts) -> Result<Group> {
    let base = match &spec.packages.kata_repository {
        Some(base) => base.clone(),
        None => url(&format!(
            "https://download.opensuse.org/repositories/home:/katacontainers:/releases:/{}:/stable-1.7/xUbuntu_{}/",
            std::env::consts::ARCH,
            facts.os.version
        ))?,
    };
    let repository = Repository {
        name: "kata-containers",
        list: SourceList::Line(format!("deb {} /", base.expose())),
        key: base.child("Release.key"),
        newer_key: None,
        key_codes: (ExitCode::KataKey, ExitCode::KataAptKey),
    };
    let group = Group::new(["kata-runtime"], SkipIf::Found("kata-runtime"), ExitCode::KataInstall);
    Ok(Group { repository: Some(repository), ..group })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn names(document: Value) -> Vec<String> {
        let groups = packages(&serde_json::from_value(document).unwrap(), &Facts::default()).unwrap();
        groups.into_iter().flat_map(|group| group.packages).collect()
    }

    #[test]
    fn the_runtime_is_the_distributions_unless_a_vendor_is_named() {
        assert_eq!(names(json!({})), ["containerd", "runc"]);
        assert_eq!(names(json!({"runtime": {"name": "docker"}})), ["docker.io"]);
        let vendor =
            json!({"packages": {"vendorRepository": "https://vendor.test"}, "runtime": {"containerdVersion": "1.6.3"}});
        assert_eq!(names(vendor), ["moby-containerd=1.6.3*", "moby-runc"]);
    }

    #[test]
    fn a_tarball_or_a_package_file_takes_the_place_of_its_package() {
        assert_eq!(names(json!({"artifacts": {"containerd": {"urls": ["https://a.test/c.tgz"]}}})), ["runc"]);
        let brought = json!({"manifests": "given", "runtime": {"packageUrls": ["https://a.test/moby-runc.deb"]}});
        assert_eq!(names(brought), ["moby-containerd"]);
    }

    #[test]
    fn the_inputs_own_packages_take_the_place_of_all() {
        assert_eq!(names(json!({"runtime": {"packages": ["containerd.io=1.7*"]}})), ["containerd.io=1.7*"]);
    }

    #[test]
    fn a_moby_of_2019_keeps_the_zero_of_its_month_and_brings_the_containerd_that_is_named() {
        let runtime = json!({"name": "docker", "dockerVersion": "19.03.14", "containerdVersion": "1.3.9"});
        let expected = ["moby-engine=19.03.14*", "moby-cli=19.03.14*", "moby-containerd=1.3.9*"];
        assert_eq!(names(json!({"manifests": "given", "runtime": runtime})), expected);
    }

    #[test]
    fn only_a_runtime_whose_version_or_build_is_chosen_is_pinned() {
        let pinned = |runtime: Value| pinned_packages(&serde_json::from_value(json!({"runtime": runtime})).unwrap());
        assert!(pinned(json!({"dockerVersion": "20.10.14"})).is_empty());
        assert_eq!(pinned(json!({"packages": ["own=1.7*", "tool"]})), ["own"]);
        assert_eq!(pinned(json!({"containerdVersion": "1.6.36"})), CONTAINERD_PACKAGES);
        assert_eq!(pinned(json!({"packageUrls": ["https://a.test/runc.deb"]})), CONTAINERD_PACKAGES);
        assert_eq!(pinned(json!({"name": "docker", "dockerVersion": "20.10.14"})), DOCKER_PACKAGES);
    }

    #[test]
    fn the_moby_release_without_a_client_takes_the_one_before() {
        let docker = json!({"manifests": "given", "runtime": {"name": "docker", "dockerVersion": "3.0.4"}});
        assert_eq!(names(docker), ["moby-engine=3.0.4*", "moby-cli=3.0.3*"]);
    }
}
