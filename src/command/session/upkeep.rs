//! What the run of a node's whole plan takes over from earlier runs, and what it tidies once it has succeeded.

use serde_json::Value;

use super::Session;
use crate::component::control_plane::pods::API_SERVER;
use crate::component::control_plane::restart::StaticPod;
use crate::component::etcd::outage::{self, Outage};
use crate::engine::options::RunOptions;
use crate::engine::plan::Plan;
use crate::engine::record::Record;
use crate::error::Result;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::secret::Redactor;
use crate::spec::paths;
use crate::sys::root::Root;
use crate::sys::store::backups::{self, Keepsake};
use crate::sys::store::ledger::Ledger;

/// What old backups are kept for: the keys without which a snapshot or kept data cannot be read, and the cloud secrets
/// that this node has retired, so that an old config file cannot bring one back.
const KEEPSAKES: [Keepsake; 3] =
    [|backup| backup.text(paths::ENCRYPTION_CONFIG), |backup| backup.text(paths::key("ca")), cloud_secret];

fn cloud_secret(backup: &Root) -> Option<String> {
    let azure_json: Value = serde_json::from_str(&backup.text(paths::AZURE_JSON)?).ok()?;
    azure_json["aadClientSecret"].as_str().map(String::from)
}

impl Session {
    /// Runs a node's whole plan and fills in `record`, with the restarts that a change of etcd's data still owes.
    pub async fn run_whole(
        &mut self,
        mut plan: Plan,
        secrets: &Redactor,
        mut options: RunOptions,
        record: &mut Record,
    ) {
        record.warnings.append(&mut self.state_warnings);
        if Outage::load(&self.root).is_ok_and(|outage| outage.is_some_and(|outage| outage.owes_restarts)) {
            options.restarts.extend(outage::restarts());
            // The old API server still answers from its cache. A client that started beside it would keep that state.
            plan.put_first_after(Barrier::KubeletMayStart, &StaticPod::step_name(API_SERVER).id);
        }
        self.run(plan, secrets, options.clone(), record).await;
        if options.is_preview || record.failure.is_some() {
            return;
        }
        if let Err(error) = self.write_state(move |root| tidy(root, &options)).await {
            self.observer.warned(&format!("nodeboot's stored state could not be cleaned up: {error}"));
        }
    }
}

/// Forgets what a successful run has made good, and prunes the backups.
fn tidy(root: &Root, options: &RunOptions) -> Result<()> {
    let has_run = |phases: &[Phase]| phases.iter().all(|phase| options.selection.includes(*phase));
    if has_run(&[Phase::Etcd, Phase::ControlPlane, Phase::Kubelet]) {
        Outage::note_restarted(root)?;
    }
    if has_run(&Phase::all()) {
        Ledger::mark_complete(root)?;
    }
    backups::prune(root, options.started, &KEEPSAKES)
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::engine::fixture::Fixture;

    #[test]
    fn restarts_stay_owed_after_a_run_that_left_out_their_phases() {
        let machine = Fixture::new();
        let root = &machine.cx.root;
        Outage::RESTARTS_ONLY.save(root).unwrap();
        tidy(root, &RunOptions::only(&[Phase::Etcd, Phase::Kubelet])).unwrap();
        assert!(Outage::load(root).unwrap().is_some());
        tidy(root, &RunOptions::default()).unwrap();
        assert!(Outage::load(root).unwrap().is_none());
    }

    #[test]
    fn the_backup_that_shows_a_cloud_secret_to_be_retired_outlasts_the_others() {
        let machine = Fixture::new();
        let root = &machine.cx.root;
        let run = |number: u64| SystemTime::UNIX_EPOCH + Duration::from_secs(number);
        for number in 0..20 {
            let secret = if number == 3 { "retired" } else { "other" };
            machine.write(paths::AZURE_JSON, format!(r#"{{"aadClientSecret": "{secret}", "run": {number}}}"#));
            backups::keep(root, run(number), paths::AZURE_JSON.as_ref()).unwrap();
        }
        tidy(root, &RunOptions::default()).unwrap();
        assert_eq!(backups::runs(root)[..3], [0, 3, 10].map(|number| backups::name(run(number))));
    }
}
