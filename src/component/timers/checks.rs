//! `doctor`'s checks of the timers. They only warn, for the node works without them.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use humantime::format_rfc3339_seconds as date;

use super::attempt::{self, Attempt};
use super::snapshots;
use super::steps::{RENEWAL_TIMER, SNAPSHOT_TIMER};
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, ask};
use crate::facts::is_provisioned;
use crate::spec::paths;

/// The time that a snapshot may take, beside the wait for it.
const GRACE: Duration = Duration::from_secs(60);

/// The warnings of a timer that does not run, and of a last attempt that has failed.
async fn trouble(cx: &CheckContext, timer: &str, file: &str, work: &str) -> Outcome {
    let mut findings = Vec::new();
    if let Some(Attempt { time, failure: Some(cause) }) = Attempt::load(&cx.root, file)? {
        let service = timer.replace(".timer", ".service");
        let warning = Finding::warning(Layer::Cluster, work, format!("failed at {}: {cause}", date(time)));
        findings.push(warning.fix(format!("fix that error, then run systemctl start {service}")));
    }
    let unit = ask(cx.system.systemd.show(timer)).await?;
    if !unit.is_active() && !unit.has_job && is_provisioned(&cx.root) {
        let problem = if unit.loaded { "is stopped" } else { "is not installed yet" };
        findings.push(Finding::warning(Layer::Cluster, timer, problem).cure(Cure::FollowConfig));
    }
    Ok(findings)
}

/// Check `timers.snapshots`: A failed scheduled snapshot or snapshot hook, two intervals without a snapshot, or a
/// stopped timer. All are warnings.
pub struct Backups;

#[async_trait]
impl Check for Backups {
    fn id(&self) -> &'static str {
        "timers.snapshots"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        const WORK: &str = "the backup of etcd";
        let spec = &cx.node()?.spec;
        if !spec.takes_snapshots() {
            return Err(NotRun::DoesNotApply);
        }
        let mut findings = trouble(cx, SNAPSHOT_TIMER, attempt::SNAPSHOT, WORK).await?;
        let newest = snapshots::scheduled(&cx.root).pop().map(|held| held.taken);
        let installed = cx.root.metadata(&paths::unit(SNAPSHOT_TIMER))?.and_then(|file| file.modified().ok());
        let limit = spec.timers.snapshots.interval() * 2 + GRACE;
        if newest.max(installed).is_some_and(|since| since + limit < SystemTime::now()) {
            let last = newest.map_or("there is no scheduled snapshot".into(), |time| {
                format!("the latest snapshot is from {}", date(time))
            });
            let warning = Finding::warning(Layer::Cluster, WORK, format!("is overdue: {last}"));
            findings.push(warning.fix("systemctl start nodeboot-snapshot.service"));
        }
        Ok(findings)
    }
}

/// Check `timers.renewal`: A failed scheduled certificate renewal, or a stopped timer. Both are warnings.
pub struct Renewals;

#[async_trait]
impl Check for Renewals {
    fn id(&self) -> &'static str {
        "timers.renewal"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        if !cx.node()?.spec.renews_certificates() {
            return Err(NotRun::DoesNotApply);
        }
        trouble(cx, RENEWAL_TIMER, attempt::RENEWAL, "the renewal of certificates").await
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::golden::support::http::Server;

    #[tokio::test]
    async fn a_backup_is_overdue_after_two_missed_rounds_and_its_failure_is_told() {
        let machine = TestNode::master(1, &Server::start());
        machine.fakes.systemd.add_running(SNAPSHOT_TIMER);
        let path = snapshots::next_path();
        machine.write(&path, "");
        let age = |hours: u64| {
            let file = std::fs::File::open(machine.cx.root.join(&path)).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
        };
        age(11);
        assert!(machine.findings(Backups).await.is_empty());

        age(13);
        Attempt::note(&machine.cx.root, attempt::SNAPSHOT, Some("no room".into())).unwrap();
        let findings = machine.findings(Backups).await;
        let [failed, overdue] = &told(&findings)[..] else { panic!("{findings:?}") };
        assert!(failed.ends_with(": no room") && overdue.contains("is overdue"), "{findings:?}");
        assert!(!findings.iter().any(Finding::is_fault));
    }
}
