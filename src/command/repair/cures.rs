//! The cures that `doctor`'s findings call for, and how they are applied.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::command::certs::renew;
use crate::command::load::Loaded;
use crate::command::session::Session;
use crate::command::{CommandError, saved};
use crate::component::check::{Cure, Finding, Treating};
use crate::component::etcd::access;
use crate::component::pki::renewal::Due;
use crate::engine::options::RunOptions;
use crate::engine::plan::Plan;
use crate::engine::record::{Record, StepOutcome, StepRecord};
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::order::phase::Phase;
use crate::spec::node::Node;

const DEFRAGMENT_TIMEOUT: Duration = Duration::from_secs(600);
const RECLAIM_SUMMARY: &str = "compact and defragment";

/// Cures, each once.
#[derive(Debug, Default)]
pub struct Cures {
    /// The names of units and static pods, which restart as the saved config is followed.
    pub restarts: BTreeSet<String>,
    renews_certificates: bool,
    reclaims_etcd_space: bool,
    /// Those of causes first.
    treatments: Vec<Treating>,
}

impl Cures {
    /// The cures of these findings, but for those in `tried`.
    pub fn untried(findings: &[Finding], tried: &Self) -> Self {
        let mut cures = Self::default();
        for finding in findings {
            match &finding.cure {
                None | Some(Cure::FollowConfig) => {}
                Some(Cure::Restart(name)) => cures.restarts.extend([name.to_string()]),
                Some(Cure::RenewCertificates) => cures.renews_certificates = !tried.renews_certificates,
                Some(Cure::ReclaimEtcdSpace) => cures.reclaims_etcd_space = !tried.reclaims_etcd_space,
                Some(Cure::Treat(treatment)) => {
                    let treating = Treating { subject: finding.subject.clone(), treatment: treatment.clone() };
                    if !tried.treatments.iter().chain(&cures.treatments).any(|other| other.is_same(&treating)) {
                        cures.treatments.push(treating);
                    }
                }
            }
        }
        cures
    }

    /// Takes in more.
    pub fn add(&mut self, more: Self) {
        self.restarts.extend(more.restarts);
        self.renews_certificates |= more.renews_certificates;
        self.reclaims_etcd_space |= more.reclaims_etcd_space;
        self.treatments.extend(more.treatments);
    }

    /// Whether there is more to do than restarts, which a service that is just starting seems to call for too.
    pub fn has_work(&self) -> bool {
        self.renews_certificates || self.reclaims_etcd_space || !self.treatments.is_empty()
    }

    /// What the operator must agree to, if anything.
    pub fn consequence(&self) -> Option<String> {
        let mut lines = String::new();
        for Treating { subject, treatment } in self.treatments.iter().filter(|each| each.treatment.ends_pods()) {
            lines += &format!("\n  {subject}: {}", treatment.summary());
        }
        (!lines.is_empty()).then(|| format!("This ends running pods on this node, which are then restarted:{lines}"))
    }

    /// What [`Self::apply`] would do.
    pub fn preview(&self) -> Vec<StepRecord> {
        let mut steps: Vec<_> =
            self.treatments.iter().map(|each| change(Phase::Preflight, &each.subject, &each.summary())).collect();
        if self.renews_certificates {
            steps.push(change(Phase::Pki, "expired certificates", "renew"));
        }
        if self.reclaims_etcd_space {
            steps.push(change(Phase::Etcd, "etcd", RECLAIM_SUMMARY));
        }
        steps
    }

    /// Applies all but the restarts, and returns the steps of the treatments.
    ///
    /// One that fails stops nothing, for following the config must still start what it has stopped.
    pub async fn apply(&self, session: &mut Session, options: &RunOptions) -> Result<Vec<StepRecord>, CommandError> {
        let Loaded { node, secrets, .. } = saved::load(&session.root, None)?;
        if self.renews_certificates {
            let expired = Due { within: Some(Duration::ZERO), includes_cas: false };
            renew::rewrite(session, expired, &[], options.started).await?;
        }
        if self.reclaims_etcd_space {
            reclaim_etcd_space(session, &node).await?;
        }
        let mut record = Record::begin("", Vec::new());
        if !self.treatments.is_empty() {
            let options = RunOptions { goes_on: true, backs_up_all: true, ..options.clone() };
            session.run(self.plan()?, &secrets, options, &mut record).await;
        }
        Ok(record.steps)
    }

    /// The treatments, one after the other.
    pub fn plan(&self) -> Result<Plan> {
        Treating::plan(&self.treatments)
    }
}

/// The record of a change that is made outside a plan.
pub fn change(phase: Phase, name: &str, summary: &str) -> StepRecord {
    StepRecord { summary: Some(summary.into()), ..StepRecord::new(phase, name, StepOutcome::Changed) }
}

async fn reclaim_etcd_space(session: &mut Session, node: &Node) -> Result<()> {
    let Some(master) = node.master() else { return Ok(()) };
    let client = access::endpoint(node, master).connect_for(DEFRAGMENT_TIMEOUT)?;
    let reclaimed = session.run_with_deadline("etcd", async |_| client.reclaim_space().await).await;
    reclaimed.map_err(|error| error.code(ExitCode::EtcdRunning))?;
    session.did(Phase::Etcd, "etcd", RECLAIM_SUMMARY);
    Ok(())
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;

    use super::*;
    use crate::component::check::{Layer, SetAside, Treatment};
    use crate::engine::context::Context;

    #[derive(Debug)]
    struct Drastic;

    #[async_trait]
    impl Treatment for Drastic {
        fn summary(&self) -> String {
            "start afresh".into()
        }

        fn ends_pods(&self) -> bool {
            true
        }

        async fn apply(&self, _: &Context) -> Result<()> {
            Ok(())
        }
    }

    fn torn(file: &str) -> Finding {
        Finding::fault(Layer::Files, file, "").cure(Cure::treat(SetAside { files: vec![file.into()], stops: None }))
    }

    #[test]
    fn the_cures_of_warnings_count_too_and_each_service_is_restarted_once() {
        let findings = [
            Finding::fault(Layer::Kubelet, "a", "").cure(Cure::Restart("kubelet.service")),
            Finding::fault(Layer::Cluster, "b", "").cure(Cure::Restart("kubelet.service")),
            Finding::fault(Layer::Credentials, "expired certificate", "has expired").fix("renew it"),
            Finding::warning(Layer::Etcd, "c", "").cure(Cure::ReclaimEtcdSpace),
        ];
        let cures = Cures::untried(&findings, &Cures::default());
        assert_eq!(Vec::from_iter(&cures.restarts), ["kubelet.service"]);
        assert!(cures.reclaims_etcd_space && !cures.renews_certificates);
    }

    #[test]
    fn a_treatment_that_did_not_help_is_not_tried_again_and_a_new_one_is() {
        let tried = Cures::untried(&[torn("/a"), torn("/a")], &Cures::default());
        assert_eq!(tried.preview().len(), 1);
        assert!(!Cures::untried(&[torn("/a")], &tried).has_work());
        assert_eq!(Cures::untried(&[torn("/a"), torn("/b")], &tried).preview()[0].name, "/b");
    }

    #[test]
    fn only_a_treatment_that_ends_pods_needs_consent_and_a_preview_says_so() {
        assert_eq!(Cures::untried(&[torn("/a")], &Cures::default()).consequence(), None);
        let drastic = Finding::fault(Layer::Runtime, "store", "").cure(Cure::treat(Drastic));
        let cures = Cures::untried(&[torn("/a"), drastic], &Cures::default());
        assert!(cures.consequence().unwrap().ends_with("restarted:\n  store: start afresh"));
        assert_eq!(cures.preview()[1].summary.as_deref(), Some("start afresh; this ends running pods"));
    }
}
