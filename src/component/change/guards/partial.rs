//! The guards of a run that `--only` or `--skip` has cut down.

use std::path::PathBuf;

use async_trait::async_trait;
use serde_json::Value;

use super::installed;
use crate::builder::locations::kubernetes_binary;
use crate::engine::context::Context;
use crate::engine::resource::{Resource, Status};
use crate::error::{Error, Result};
use crate::facts::{self, Facts};
use crate::order::phase::Phase;
use crate::resource::stored::Stored;
use crate::resource::wait::Probe;
use crate::spec::Version;
use crate::spec::node::Node;
use crate::sys::store::state;

/// A probe that fails if the run would save a new version without fetching it. `repair` would then follow a config
/// that may not be had, and upgrade the node unasked.
pub struct VersionsAreFetched(Vec<Named>);

/// A version that the config names.
struct Named {
    /// The name of its artifact, and of its section of the config.
    name: &'static str,
    program: PathBuf,
    version: Version,
}

impl VersionsAreFetched {
    /// The probe of this node's versions.
    pub fn of(node: &Node, facts: &Facts) -> Self {
        let program = kubernetes_binary(facts, "kubelet");
        let mut named = vec![Named { name: "kubernetes", program, version: node.version.clone() }];
        if let Some(version) = node.etcd_member().and_then(|member| member.named_version.clone()) {
            named.push(Named { name: "etcd", program: facts.os.binary_directory("/usr/bin").join("etcd"), version });
        }
        Self(named)
    }
}

#[async_trait]
impl Probe for VersionsAreFetched {
    async fn look(&self, cx: &Context) -> Result<()> {
        let phases = &cx.shared.options.selection;
        if phases.includes(Phase::Artifacts) || phases.is_preflight_alone() {
            return Ok(());
        }
        // A damaged config counts as none, so that it vouches for no version.
        let saved = state::load::<Value>(&cx.root, state::CONFIG).ok().flatten().unwrap_or_default();
        for Named { name, program, version } in &self.0 {
            if saved[name]["version"] != version.to_string()
                && let Some(installed) = installed::version(cx, name, program, version).await
                && installed.numbers() != version.numbers()
            {
                let cause = format!(
                    "{name}.version would change from {installed} to {version}, but the selected phases do not fetch it"
                );
                return Err(Error::input(cause).remedy("To change a version, run without --only or --skip."));
            }
        }
        Ok(())
    }
}

/// The saving of a node's config, which `--only preflight` leaves out if it names a new version. Such a run shows that
/// the node may take the version, and not that the version can be had.
pub struct UnlessOnlyChecked(pub Stored);

#[async_trait]
impl Resource for UnlessOnlyChecked {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if cx.shared.options.selection.is_preflight_alone()
            && facts::has_served(&cx.root)
            && let Ok(Some(saved)) = state::load::<Value>(&cx.root, state::CONFIG)
            && ["kubernetes", "etcd"].iter().any(|name| saved[name]["version"] != self.0.document[name]["version"])
        {
            cx.reporter.warn("was not updated because this run does not download the new version");
            return Ok(Status::Current);
        }
        self.0.check(cx).await
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        self.0.apply(cx).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::engine::options::RunOptions;

    #[tokio::test]
    async fn a_new_version_is_saved_only_by_a_run_that_fetches_it_or_finds_it_installed() {
        for (phases, saved, installed, is_allowed) in [
            (&[Phase::Files][..], "1.33.4", "1.33.4", false),
            (&[Phase::ControlPlane, Phase::Kubelet], "1.34.1", "1.34.1", false),
            (&[Phase::Files, Phase::Artifacts], "1.33.4", "1.33.4", true),
            (&[Phase::Files], "1.33.4", "1.34.3", true),
            (&[Phase::Files], "1.34.3", "1.33.4", true),
        ] {
            let machine = Fixture::with_options(RunOptions::only(phases));
            state::save(&machine.cx.root, state::CONFIG, &json!({"kubernetes": {"version": saved}})).unwrap();
            machine.programs.prints("/bin/kubelet --version", &format!("Kubernetes v{installed}\n"));
            let version = "1.34.3".to_owned().try_into().unwrap();
            let probe = VersionsAreFetched(vec![Named { name: "kubernetes", program: "/bin/kubelet".into(), version }]);
            assert_eq!(probe.look(&machine.cx).await.is_ok(), is_allowed, "{phases:?} {saved} {installed}");
        }
    }
}
