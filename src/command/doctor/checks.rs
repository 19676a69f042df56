//! The list of `doctor`'s checks, and how they are run.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::report::Report;
use super::{boot_scripts, own_state};
use crate::compat::kubeadm;
use crate::component::check::{Check, CheckContext, NotRun};
use crate::component::network::{cni, firewall, ports};
use crate::component::proof::probe;
use crate::component::{addons, control_plane, drop_ins, etcd, kubelet, os, pki, runtime, startup, timers, watch};
use crate::facts;

/// How long a check has. It leaves `doctor` the time to load the config and to print, within five seconds.
pub const LIMIT: Duration = Duration::from_millis(4200);
/// How long a probe has.
pub const PROBE_LIMIT: Duration = Duration::from_secs(60);

/// Every check that changes nothing. Findings of one severity and layer are shown in this order.
pub const ALL: &[&dyn Check] = &[
    &own_state::StoredState,
    &boot_scripts::BootScripts,
    &os::file_systems::DiskSpace,
    &os::file_systems::PodVolumes,
    &os::loopback::Loopback,
    &kubeadm::checks::Swap,
    &kubelet::checks::host_name::HostName,
    &kubelet::checks::resolver::PodResolver,
    &kubelet::checks::hosts_file::HostsFile,
    &startup::fstab::Fstab,
    &startup::units::UnitFiles,
    &startup::journal::LastBootsJournal,
    &os::checks::TimeDaemon,
    &os::checks::NameServers,
    &firewall::forwarding::Forwarding,
    &firewall::ports::OpenPorts,
    &firewall::own_rules::OwnRules,
    &own_state::OtherRun,
    &runtime::socket_places::SocketPlaces,
    &ports::checks::HeldPorts,
    &kubelet::checks::login::OwnLogin,
    &kubeadm::credentials::Credentials,
    &kubeadm::checks::KubeletFiles,
    &kubeadm::checks::RuntimeConfig,
    &kubeadm::checks::Manifests,
    &drop_ins::checks::ForeignSettings,
    &drop_ins::checks::FailingSettings,
    &kubelet::checks::manifests::StrayManifests,
    &kubelet::checks::state::KubeletState,
    &runtime::disk_store::checks::StoreIsSound,
    &runtime::part_checks::Programs,
    &runtime::part_checks::Plugins,
    &runtime::checks::RuntimeService,
    &kubelet::checks::KubeletService,
    &kubelet::checks::proxy::KubeletProxy,
    &kubelet::checks::login::Admitted,
    &control_plane::pod_checks::StaticPods,
    &etcd::outage::UnfinishedOutage,
    &etcd::storage_check::EtcdStorage,
    &etcd::checks::EtcdService,
    &etcd::checks::EtcdCluster,
    &etcd::membership::EtcdMembers,
    &control_plane::checks::ApiServer,
    &control_plane::pod_checks::Leaders,
    &kubelet::checks::address::NodeAddress,
    &cni::checks::ForeignConfigs,
    &cni::checks::UsableConfig,
    &cni::checks::PodRange,
    &cni::checks::Bridge,
    &cni::checks::PodWiring,
    &cni::checks::PodRoutes,
    &cni::checks::Leases,
    &cni::checks::NetworkReady,
    &kubelet::checks::node_entry::NodeEntry,
    &control_plane::webhooks::Webhooks,
    &kubelet::serving::certificate::ServingCertificate,
    &kubelet::checks::reachable::Reachable,
    &addons::objects::AddonObjects,
    &addons::kube_proxy::KubeProxyRuns,
    &addons::service_rules::ServiceRules,
    &addons::dns::ClusterDns,
    &kubelet::checks::pods::PodsStart,
    &pki::checks::CertificateDates,
    &pki::checks::Authorities,
    &kubeadm::credentials::api_names::ApiServerNames,
    &kubeadm::checks::Servers,
    &kubeadm::checks::AdminRights,
    &pki::checks::EmptyFiles,
    &pki::checks::FrontProxySet,
    &timers::checks::Backups,
    &timers::checks::Renewals,
    &own_state::FirstRun,
    &watch::checks::WatchService,
];

/// The checks that start a sandbox, which only `doctor --probe` and `repair` run.
pub const PROBES: &[&dyn Check] =
    &[&probe::checks::SandboxStarts, &probe::checks::ReachesApiService, &probe::checks::ResolvesNames];

/// Runs `checks` all at once for at most `limit`, and returns their reports in the order of the list.
pub async fn run(checks: &[&'static dyn Check], cx: &Arc<CheckContext>, limit: Duration) -> Vec<Report> {
    let end = Instant::now() + limit;
    let mut tasks = Vec::new();
    for &check in checks {
        let cx = cx.clone();
        tasks.push((check.id(), tokio::spawn(async move { check.run(&cx).await })));
    }
    let is_kubeadms = facts::is_kubeadms(&cx.root);
    let mut reports = Vec::new();
    for (id, mut task) in tasks {
        let outcome = match timeout_at(end, &mut task).await {
            Ok(Ok(outcome)) => outcome,
            Ok(Err(error)) => Err(NotRun::Unable(format!("the check crashed: {error}"))),
            Err(_) => Err(NotRun::Unable("the check timed out".into())),
        };
        task.abort();
        let mut report = Report::new(id, outcome);
        for finding in report.findings.iter_mut().filter(|_| is_kubeadms) {
            if let Some(fix) = finding.fix_by_hand.take() {
                finding.fix = fix;
            }
        }
        log::debug!("check {id}: {:?}", report.outcome);
        reports.push(report);
    }
    reports
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use async_trait::async_trait;

    use super::super::report::Verdict;
    use super::super::{drift, saved_config};
    use super::*;
    use crate::component::check::Outcome;
    use crate::component::check::fixture::TestNode;

    /// A check that passes after this many seconds.
    struct Slow(u64);

    #[async_trait]
    impl Check for Slow {
        fn id(&self) -> &'static str {
            "test.slow"
        }

        async fn run(&self, _: &CheckContext) -> Outcome {
            tokio::time::sleep(Duration::from_secs(self.0)).await;
            Ok(Vec::new())
        }
    }

    #[test]
    fn each_check_has_an_id_of_its_own() {
        let mut ids: Vec<_> = ALL.iter().chain(PROBES).map(|check| check.id()).collect();
        ids.extend([saved_config::ID, drift::ON_NODE, drift::IN_SERVICES]);
        assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len(), "{ids:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn checks_run_at_once_and_one_that_hangs_is_given_up_and_does_not_pass() {
        let started = Instant::now();
        let reports = run(&[&Slow(3), &Slow(600), &Slow(2)], &Arc::new(TestNode::unknown().cx), LIMIT).await;
        let verdicts: Vec<_> = reports.iter().map(|report| report.outcome).collect();
        assert_eq!(verdicts, [Verdict::Passed, Verdict::NotRun, Verdict::Passed]);
        assert_eq!(started.elapsed(), LIMIT);
    }
}
