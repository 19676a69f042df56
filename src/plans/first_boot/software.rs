//! CAs, the locale, packages, and the reboot that they may ask for.

use crate::builder::first_boot::BootBuilder;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::order::phase::Phase;
use crate::resource::command::SkipIf;
use crate::resource::file::File;
use crate::resource::first_boot::SystemLocale;
use crate::resource::once::{FileTopic, OnceKey};
use crate::resource::package;
use crate::resource::package::Group;
use crate::resource::package::maintenance::Maintenance;
use crate::resource::reboot::DelayedReboot;
use crate::resource::trust_store::TrustStore;
use crate::spec::machine::{Locale, Machine};
use crate::sys::packages::Operation;

/// A set of packages that is installed in one transaction.
#[derive(Clone, Copy, PartialEq)]
pub enum PackageSet {
    /// Those of the user data's packages that the sources offer.
    OnOffer,
    /// All of the user data's packages.
    Listed,
    TimeClient,
    Locales,
}

/// Adds the user data's CAs, takes the distribution's away if it says so, and rebuilds the bundle.
pub fn add_trust(plan: &mut BootBuilder<'_>, machine: &Machine) {
    plan.next_turn();
    for (ca, number) in machine.trusted_cas.iter().zip(1..) {
        let path = format!("/usr/local/share/ca-certificates/cloud-init-ca-cert-{number}.crt");
        plan.default_file(FileTopic::Trust, File::new(path, ca.pem()));
    }
    if machine.removes_default_cas {
        let list = File::edited("/etc/ca-certificates.conf", |text| text.map(with_every_ca_deselected));
        plan.default_file(FileTopic::Trust, list);
    }
    if machine.removes_default_cas || !machine.trusted_cas.is_empty() {
        plan.next_turn();
        plan.once(Phase::Trust, StepName::task("ca-store", "the system's CAs"), OnceKey::CaStore, TrustStore::Rebuilt);
    }
}

fn with_every_ca_deselected(list: &str) -> String {
    let mut edited = String::new();
    for line in list.lines() {
        if !line.is_empty() && !line.starts_with(['#', '!']) {
            edited.push('!');
        }
        edited.push_str(line);
        edited.push('\n');
    }
    edited
}

/// Sets the locale, with the package that this needs.
pub fn add_locale(plan: &mut BootBuilder<'_>, locale: &Locale) {
    if !plan.base().facts.installed.has_locales {
        add_install(plan, PackageSet::Locales, &["locales".into()]);
    }
    plan.next_turn();
    plan.once(Phase::System, StepName::task("locale", "locale"), OnceKey::Locale, SystemLocale(locale.clone()));
}

/// Adds the upgrade or the refresh of the lists, and then the user data's packages.
pub fn add_packages(plan: &mut BootBuilder<'_>, machine: &Machine) {
    if machine.upgrades_packages {
        let name = StepName::task("package-upgrade", "package upgrade");
        plan.next_turn();
        plan.once(
            Phase::Packages,
            name,
            OnceKey::PackageUpgrade,
            Maintenance::new(Operation::DistUpgrade, SkipIf::Never),
        );
    } else if machine.refreshes_packages() {
        let name = StepName::task("package-update", "package update");
        plan.next_turn();
        plan.once(Phase::Packages, name, OnceKey::PackageUpdate, Maintenance::new(Operation::Check, SkipIf::Never));
    }
    if !machine.packages.is_empty() {
        // First those that are on offer, so that one wrong name does not cost the others.
        add_install(plan, PackageSet::OnOffer, &machine.packages);
        add_install(plan, PackageSet::Listed, &machine.packages);
    }
}

/// Adds the download of `packages`, and then their installation.
pub fn add_install(plan: &mut BootBuilder<'_>, set: PackageSet, packages: &[String]) {
    let (id, label, key) = match set {
        PackageSet::OnOffer => ("on-offer", "packages on offer", OnceKey::PackagesOnOffer),
        PackageSet::Listed => ("listed", "packages", OnceKey::Packages),
        PackageSet::TimeClient => ("time-client", "time client", OnceKey::TimeClient),
        PackageSet::Locales => ("locales", "locales package", OnceKey::LocalePackage),
    };
    // The download has no key of its own. It is due until the installation has been noted.
    let is_installed = SkipIf::Once(key.entry(plan.instance_id()));
    let group = Group {
        is_optional: set == PackageSet::OnOffer,
        with_recommends: true,
        ..Group::new(packages, is_installed, ExitCode::AptInstall)
    };
    let (download, install) = package::steps(vec![group], &plan.base().downloads);
    plan.next_turn();
    plan.every_boot(
        Phase::Packages,
        StepName::task_for("download-packages", id, format!("download {label}")),
        download,
    );
    plan.next_turn();
    plan.once(Phase::Packages, StepName::task_for("install-packages", id, label), key, install);
}

/// Adds the reboot that a package may ask for, if the user data allows it.
pub fn add_reboot(plan: &mut BootBuilder<'_>, machine: &Machine) {
    if machine.reboots_if_required {
        let reboot = DelayedReboot { summary: "reboot" };
        plan.next_turn();
        plan.once(Phase::Finish, StepName::task("reboot", "reboot"), OnceKey::Reboot, reboot);
    }
}
