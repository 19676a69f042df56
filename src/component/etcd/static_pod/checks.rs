//! What `doctor`'s checks of etcd look at where the member is a static pod.

use async_trait::async_trait;

use super::control::{EtcdPod, NAME};
use super::{blank, diverged, manifest};
use crate::component::check::unit::SETTLED;
use crate::component::check::{CheckContext, Cure, FOLLOW_UP, Finding, Layer, NotRun, Outcome, Treatment, ask};
use crate::component::control_plane::pods::{self, PodProcess};
use crate::component::etcd::client::Endpoint;
use crate::component::etcd::data;
use crate::component::kubelet::unit::KUBELET;
use crate::component::pod::log;
use crate::engine::context::Context;
use crate::error::Result;
use crate::spec::node::EtcdMember;
use crate::sys::abandonable;
use crate::sys::root::Root;
use crate::sys::systemd::monotonic;

/// Whether the member is one of several. Its manifest lists only those that there were when it came.
pub fn has_peers(root: &Root, member: &EtcdMember) -> bool {
    data::members(&root.join(member.database()))
        .filter(|members| !members.is_empty())
        .map_or(member.cluster_size, |members| members.len())
        > 1
}

/// The advice for a member that needs good data. Its own may be all that knew of the other masters.
pub const NEW_DATA: &str =
    "nodeboot etcd replace-member if the other masters have a quorum, or otherwise nodeboot etcd restore SNAPSHOT";

/// Its process, if it has one.
pub fn process(cx: &CheckContext, pod: &EtcdPod) -> Option<PodProcess> {
    PodProcess::find_static(&cx.root, NAME, &pod.node)
}

/// Whether it answers or has run for a while, and so has read all of its data.
pub async fn is_steady(cx: &CheckContext, pod: &EtcdPod, endpoint: &Endpoint) -> bool {
    let Some(process) = process(cx, pod) else { return false };
    let answer = async { endpoint.connect_for(FOLLOW_UP)?.status().await };
    monotonic().saturating_sub(process.started) > SETTLED || answer.await.is_ok()
}

/// The fault of a member that has started on an empty directory: it is a new cluster, or has other data than its peers.
pub async fn blank_cluster(
    cx: &CheckContext,
    pod: &EtcdPod,
    member: &EtcdMember,
    endpoint: &Endpoint,
    is_steady: bool,
) -> Result<Option<Finding>> {
    if has_peers(&cx.root, member) {
        let comparison = diverged::is_diverged(endpoint, &member.name, &pod.key_prefix);
        let is_diverged = is_steady && ask(comparison).await?;
        let problem =
            "holds other data than the other members, which can happen after etcd starts on an empty data directory";
        let fault = Finding::fault_at(Layer::Disks, &member.data_directory, problem);
        return Ok(is_diverged.then(|| fault.fix("run nodeboot etcd replace-member on the master whose data was lost")));
    }
    let mut answer = None;
    if is_steady {
        answer = async { blank::is_blank(&endpoint.connect_for(FOLLOW_UP)?, &pod.key_prefix).await }.await.ok();
    }
    // Its former peers still call it, and it may then follow their leader and answer nobody.
    let is_blank = match answer {
        Some(is_blank) => is_blank,
        None => {
            let database = cx.root.join(member.database());
            ask(abandonable(move || Ok(blank::is_blank_database(&database)))).await?
        }
    };
    let problem =
        "holds a new cluster with none of kubeadm's objects, which means that etcd started on an empty data directory";
    let fix = format!("run {NEW_DATA}; if kubeadm init never finished on this node, run kubeadm reset");
    Ok(is_blank.then(|| Finding::fault_at(Layer::Disks, &member.data_directory, problem).fix(fix)))
}

/// Finds a pod that does not run or does not answer.
pub async fn service(cx: &CheckContext, pod: &EtcdPod, member: &EtcdMember, endpoint: &Endpoint) -> Outcome {
    if !cx.root.exists(manifest::PATH) {
        return Err(NotRun::Unable("etcd's static pod manifest is moved aside".into()));
    }
    let Err(error) = ask(async { endpoint.connect()?.status().await }).await else { return Ok(Vec::new()) };
    let fault = |problem: &str| Finding::fault(Layer::Etcd, NAME, problem);
    let evidence = pods::logs(&cx.root, NAME).last().and_then(|(_, path)| log::last_words_in(&cx.root.tail(path)));
    let read_log = "look for the cause in etcd's log: tail /var/log/containers/etcd-*.log";
    let finding = match process(cx, pod).and_then(|process| pods::process_stat(&cx.root, process.pid)) {
        None => {
            let advice = match evidence {
                Some(_) => {
                    format!("{read_log}; if the log reports a problem with the data or the member ID, run {NEW_DATA}")
                }
                None => {
                    "look in the kubelet's log for why the static pod does not start: journalctl -u kubelet --grep etcd"
                        .into()
                }
            };
            // The kubelet waits up to five minutes between tries, and forgets that when it restarts.
            fault("does not run").symptom(advice).evidence(evidence).tries(Cure::Restart(KUBELET))
        }
        Some(stat) if stat.state == 'T' => fault(&format!("runs, but {error}")).cure(Cure::Restart(NAME)),
        Some(_) if has_peers(&cx.root, member) => {
            return Err(NotRun::Unable("etcd is not answering clients, and may be waiting for a quorum".into()));
        }
        Some(_) => fault(&format!("runs, but {error}")).symptom(read_log).tries(Cure::Restart(NAME)),
    };
    Ok(vec![finding.about(NAME)])
}

/// The fault of a manifest that is moved aside while no work on the data is left to finish.
pub fn held_manifest(cx: &CheckContext) -> Option<Finding> {
    let node = cx.node.as_ref().filter(|_| cx.root.exists(manifest::HELD))?;
    let (pod, member) = (EtcdPod::of(node)?, node.etcd_member()?);
    if !manifest::is_held(&cx.root) {
        let warning =
            Finding::warning(Layer::Files, manifest::HELD, "is an outdated etcd manifest that is no longer used");
        return Some(warning.cure(Cure::treat(PutBack(pod))));
    }
    let fault =
        Finding::fault_at(Layer::Disks, manifest::PATH.as_ref(), format!("is moved aside to {}", manifest::HELD));
    // On an empty directory it might found a new cluster.
    Some(if cx.root.list(member.log()).is_empty() {
        fault.fix(NEW_DATA)
    } else {
        fault.cure(Cure::treat(PutBack(pod)))
    })
}

#[derive(Debug)]
struct PutBack(EtcdPod);

#[async_trait]
impl Treatment for PutBack {
    fn summary(&self) -> String {
        "make kubeadm's manifest the only etcd manifest, and have the kubelet run it".into()
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        self.0.start_again(&cx.root, &cx.system).await
    }
}
