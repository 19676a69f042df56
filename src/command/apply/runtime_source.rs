//! Looks at the containerd that a machine has or is offered, before a config that names none is applied.
//!
//! A choice of the upstream release is written into the saved config, so that no later change of the offer moves it.

use crate::command::load::Loaded;
use crate::command::session::Session;
use crate::engine::options::RunOptions;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::order::barrier::Barrier;
use crate::resource::command::program_version;
use crate::retry::backoff::Backoff;
use crate::spec::catalogue::OldestContainerd;
use crate::spec::{Capability, RuntimeSource, Spec, Version};
use crate::sys::system::System;

const CONTAINERD: &str = "containerd";

/// What is to be done about a machine's containerd.
#[derive(Debug, PartialEq)]
pub enum Choice {
    /// The plan holds as it is.
    Planned,
    /// The same, with this warning.
    Warned(String),
    Upstream,
    /// The packages' lists offer none that is recent enough, but they may be out of date.
    UpstreamUnlessOffered,
}

/// Has containerd tell its version while the config is loaded. Nearly every plan asks for it.
pub fn ask_ahead(system: &System) {
    let system = system.clone();
    tokio::spawn(async move { program_version(&system, CONTAINERD).await });
}

/// Decides by the machine as it is. It is an error if the containerd that it would be left with cannot work.
///
/// An image that `is_baked` keeps a containerd that works, for it is to boot with no network.
pub async fn look(system: &System, spec: &Spec, is_baked: bool) -> Result<Choice> {
    let runtime = &spec.runtime;
    let is_distributions = spec.has(Capability::DistributionPackages)
        && runtime.source != Some(RuntimeSource::Upstream)
        && spec.artifacts.containerd.digest.is_none()
        && !spec.artifacts.containerd.custom
        && runtime.is_containerd()
        && runtime.packages.is_empty()
        && runtime.package_urls.is_empty()
        && spec.packages.vendor_repository.is_none();
    let Some(kubernetes) = spec.kubernetes.version.as_ref().filter(|_| is_distributions) else {
        return Ok(Choice::Planned);
    };
    let Some(oldest) = OldestContainerd::of(kubernetes) else { return Ok(Choice::Planned) };
    let may_choose = spec.has(Capability::RuntimeChoice) && runtime.source.is_none();
    let installed = program_version(system, CONTAINERD).await;
    if runtime.containerd_version.is_some() || (spec.artifacts.containerd.is_named() && installed.is_none()) {
        // containerd is settled, but its tarball has no runc.
        let lacks_runc = !system.packages.is_present() && system.find("runc").is_none();
        return Ok(if may_choose && lacks_runc { Choice::Upstream } else { Choice::Planned });
    }

    let Some(found) = (if installed.is_some() { installed.clone() } else { offered(system).await }) else {
        return Ok(match (may_choose, system.packages.is_present()) {
            (false, _) => Choice::Planned,
            (true, false) => Choice::Upstream,
            (true, true) => Choice::UpstreamUnlessOffered,
        });
    };
    let works = found.numbers() >= oldest.working.numbers();
    if found.numbers() >= oldest.recommended.numbers() {
        Ok(Choice::Planned)
    } else if may_choose && installed.is_none() {
        Ok(Choice::UpstreamUnlessOffered)
    } else if may_choose && !(is_baked && works) {
        Ok(Choice::Upstream)
    } else if works {
        let advice = oldest.advice(&found, kubernetes);
        Ok(Choice::Warned(format!("{advice}; use `--set runtime.source=upstream` to install a newer version")))
    } else {
        Err(Error::new(format!("Kubernetes {kubernetes} does not work with this system's containerd {found}"))
            .remedy("Nothing was changed. Add `--set runtime.source=upstream` to install a newer version.")
            .code(ExitCode::RuntimeInstall))
    }
}

/// The version that the package manager would install, going by its lists as they are.
async fn offered(system: &System) -> Option<Version> {
    if !system.packages.is_present() {
        return None;
    }
    let offers = system.packages.available(&[CONTAINERD]).await.ok()?;
    Version::first_in(&offers.first()?.version)
}

/// Sets up the proxy, the CAs and the package sources as `loaded` has them, and decides by fresh lists.
pub async fn look_afresh(session: &mut Session, loaded: Loaded, options: RunOptions) -> Result<Choice> {
    let Loaded { mut plan, secrets, node, facts, .. } = loaded;
    plan.end_at(Barrier::Trusted.into());
    session.run_part(plan, &secrets, options).await?;

    let (root, system) = (session.root.clone(), session.system.clone());
    let refresh = || async {
        system.packages.require_unlocked(&root)?;
        // With a source that is broken, the upstream release is the way that is left.
        system.packages.refresh().await.map(drop)
    };
    session.run_with_deadline("packages", async |reporter| reporter.retry(Backoff::POLL, refresh).await).await?;
    Ok(match look(&system, &node.spec, facts.installed.is_baked).await? {
        Choice::UpstreamUnlessOffered => Choice::Upstream,
        choice => choice,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::spec::testing::agent;

    enum Has {
        Installed(&'static str),
        Baked(&'static str),
        Offer(&'static str),
        NoOffer,
        NoApt,
    }

    async fn choice(has: Has, settings: &[&str]) -> Result<Choice> {
        let machine = Fixture::new();
        match has {
            Has::Installed(version) | Has::Baked(version) => {
                machine.programs.prints("containerd --version", &format!("containerd github.com/containerd {version}"));
            }
            Has::Offer(version) => machine.packages.offer(CONTAINERD, version),
            Has::NoOffer => {}
            Has::NoApt => machine.packages.be_absent(),
        }
        look(&machine.cx.system, &agent(settings), matches!(has, Has::Baked(_))).await
    }

    #[tokio::test]
    async fn a_new_config_takes_the_upstream_release_where_the_systems_is_too_old() {
        for (has, minor, expected) in [
            (Has::Installed("1.7.24~ds1"), 35, Choice::Planned),
            (Has::Installed("1.7.24~ds1"), 36, Choice::Upstream),
            (Has::Installed("v2.2.1"), 37, Choice::Planned),
            (Has::Baked("1.7.24"), 38, Choice::Upstream),
            (Has::Offer("1.6.20~ds1-1+b1"), 34, Choice::Planned),
            (Has::Offer("1.6.20~ds1-1+b1"), 35, Choice::UpstreamUnlessOffered),
            (Has::NoOffer, 34, Choice::UpstreamUnlessOffered),
            (Has::NoApt, 34, Choice::Upstream),
        ] {
            let version = format!("kubernetes.version=1.{minor}.1");
            assert_eq!(choice(has, &["defaults=2", &version]).await.unwrap(), expected, "{version}");
        }
    }

    #[tokio::test]
    async fn one_that_is_to_stay_gets_a_warning_or_a_refusal() {
        for (has, setting) in [
            (Has::Baked("1.7.24"), "defaults=2"),
            (Has::Installed("1.7.24"), "defaults=1"),
            (Has::Offer("1.7.24~ds1-6"), "runtime.source=packages"),
        ] {
            let found = choice(has, &["defaults=2", "kubernetes.version=1.36.1", setting]).await.unwrap();
            assert!(matches!(&found, Choice::Warned(text) if text.contains("2.2 and later")), "{setting}: {found:?}");
        }
        for (version, kubernetes) in [("1.7.24", "kubernetes.version=1.38.0"), ("1.4.13", "kubernetes.version=1.26.0")]
        {
            let error = choice(Has::Installed(version), &[kubernetes]).await.unwrap_err();
            assert!(error.cause.contains(version), "{error}");
        }
    }
}
