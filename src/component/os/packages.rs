//! Every package that the node needs, in one transaction, and a first run's upgrades.

use std::path::Path;

use crate::builder::Builder;
use crate::engine::plan::Point;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::facts::Facts;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::artifact::manifest::Manifest;
use crate::resource::artifact::{Artifact, Baked, Shape};
use crate::resource::command::SkipIf;
use crate::resource::package::maintenance::Maintenance;
use crate::resource::package::{self, Group};
use crate::secret::Url;
use crate::spec::node::Software;
use crate::spec::{Capability, Packages, Source};
use crate::sys::packages::Operation;

/// What aks-engine's image has and a stock one lacks: volume helpers, network and diagnostic tools.
const STOCK_PACKAGES: &str = "ca-certificates ceph-common chrony cifs-utils conntrack cracklib-runtime curl dbus ebtables \
    ethtool fuse3 git glusterfs-client htop iftop iotop iproute2 ipset jq libpam-pwquality libpwquality-tools net-tools \
    nfs-common pigz socat sysstat xz-utils zip";
const STIG_PACKAGES: [&str; 3] = ["libpam-pkcs11", "opensc-pkcs11", "vlock"];
const REALM_PACKAGES: [&str; 6] = ["adcli", "packagekit", "realmd", "samba-common", "sssd", "sssd-tools"];

/// Installs the other components' `groups` with the system's own, and returns the step that does so.
///
/// A first run's upgrades leave the packages that are named in `pinned` alone.
pub fn add(plan: &mut Builder<'_>, software: Software<'_>, mut groups: Vec<Group>, pinned: Vec<String>) -> Point {
    groups.extend(system_groups(software, plan.facts));
    for (index, url) in software.spec.runtime.package_urls.iter().enumerate() {
        groups.push(add_package_file(plan, index, url));
    }
    let (download, install) = package::steps(groups, &plan.downloads);
    plan.add(Phase::Packages, StepName::task("download-packages", "download packages"), download)
        .between(Barrier::PackageFilesPlaced, Barrier::Fetched)
        .code(ExitCode::AptInstall);
    let installed = plan
        .add(Phase::Packages, StepName::task("install-packages", "packages"), install)
        .between(Barrier::Fetched, Barrier::Packaged)
        .code(ExitCode::AptInstall)
        .point();
    // A later run by hand must not spring upgrades on a working node.
    if plan.facts.is_first_run() {
        add_upgrades(plan, &software.spec.packages, pinned, installed);
    }
    installed
}

/// A package that is not needed if its program is there.
fn tool(package: &str, program: &'static str) -> Group {
    Group::new([package], SkipIf::Found(program), ExitCode::AptInstall)
}

fn system_groups(software: Software<'_>, facts: &Facts) -> Vec<Group> {
    let spec = software.spec;
    let mut groups = vec![tool("iptables", "iptables")];
    // Earlier kubelets clear a pod's connections with it.
    if spec.has(Capability::PodNetwork) && !software.version.is_at_least(1, 32) {
        groups.push(tool("conntrack", "conntrack"));
    }
    if spec.system.auditd {
        groups.push(tool("auditd", "auditd"));
    }
    if spec.network.search_domain.is_some() {
        groups.push(Group::new(REALM_PACKAGES, SkipIf::Found("realm"), ExitCode::SearchDomain));
    }
    if spec.packages.is_stock(facts) {
        let mut packages: Vec<_> = STOCK_PACKAGES.split_whitespace().collect();
        if spec.system.ubuntu_stig {
            packages.extend(STIG_PACKAGES);
        }
        let stock = Group::new(packages, SkipIf::Once("stock packages".into()), ExitCode::AptInstall);
        groups.push(Group { is_optional: true, ..stock });
    }
    if spec.packages.upgrade_on_first_boot && facts.is_first_run() {
        if spec.packages.is_stock(facts) || spec.has(Capability::DistributionPackages) {
            groups.push(tool("unattended-upgrades", "unattended-upgrade"));
        }
        if spec.packages.restart_services {
            groups.push(tool("needrestart", "needrestart"));
        }
    }
    groups
}

/// Downloads one of the input's package files, and returns the group that installs it.
fn add_package_file(plan: &mut Builder<'_>, index: usize, url: &Url) -> Group {
    let name = format!("custom-package-{index}");
    let source = Source { urls: vec![url.clone()], ..Source::default() };
    let to = Path::new("/var/cache/nodeboot/packages").join(format!("custom-{index}.deb"));
    // `bake` installs the package, and does not keep the file.
    let came_with_image = || {
        let (name, source, file) = (name.clone(), source.clone(), to.clone());
        SkipIf::when(move |root| {
            !root.exists(&file) && Manifest::load(root).is_some_and(|image| image.has_artifact(&name, &source))
        })
    };
    let group = Group::new([to.display().to_string()], came_with_image(), ExitCode::DebInstall);
    let already = came_with_image();
    let shape = Shape::Single { to, magic: b"!<arch>\n" };
    let artifact = Artifact { name, source, shape, baked: Baked::Nothing, already };
    // The package manager reads the file to learn what else it needs, so it is put in place early.
    let barriers = [Barrier::Trusted, Barrier::PackageFilesFetched, Barrier::PackageFilesPlaced];
    plan.install_between(Phase::Packages, artifact, ExitCode::DebDownload, barriers);
    group
}

fn add_upgrades(plan: &mut Builder<'_>, packages: &Packages, pinned: Vec<String>, installed: Point) {
    if packages.is_stock(plan.facts) {
        let upgrade = Maintenance::new(Operation::DistUpgrade, SkipIf::Once("dist-upgrade".into()));
        plan.add(Phase::Packages, StepName::task("dist-upgrade", "dist-upgrade"), upgrade.pinning(pinned.clone()))
            .between(Barrier::Fetched, installed)
            .code(ExitCode::AptUpgrade);
    }
    if !packages.upgrade_on_first_boot {
        return;
    }
    let upgrade = Maintenance::new(Operation::UnattendedUpgrade, SkipIf::Once("unattended-upgrade".into()));
    let upgraded = plan
        .add(Phase::Packages, StepName::task("unattended-upgrade", "unattended-upgrade"), upgrade.pinning(pinned))
        .between(installed, Barrier::Packaged)
        .point();
    if packages.restart_services {
        let restart = Maintenance::new(Operation::RestartServices, SkipIf::Once("needrestart".into()));
        plan.add(Phase::Packages, StepName::task("restart-services", "services with upgraded libraries"), restart)
            .between(upgraded, Barrier::Packaged);
    }
}
