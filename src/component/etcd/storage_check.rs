//! `doctor`'s check of etcd's disk and data.

use async_trait::async_trait;

use super::checks::{new_data, own_endpoint, own_member, own_pod};
use super::static_pod::checks as pod_checks;
use super::static_pod::control::{EtcdPod, NAME};
use super::unit::ETCD;
use super::wal;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Observation, Outcome, ask, unit};
use crate::component::control_plane::pods;
use crate::error::Result;
use crate::facts;
use crate::resource::storage::mount::mounted_at;
use crate::spec::node::EtcdMember;
use crate::sys::abandonable;
use crate::sys::bolt::pages;

/// Check `etcd.storage`: An unmounted etcd disk, a missing write-ahead log or database, or a damaged log or database on
/// a member that is down. On kubeadm masters, also a member that started on an empty directory, and is now a new
/// cluster or holds other data than its peers.
pub struct EtcdStorage;

#[async_trait]
impl Check for EtcdStorage {
    fn id(&self) -> &'static str {
        "etcd.storage"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let member = own_member(cx)?;
        if let Some(pod) = own_pod(cx) {
            return pod_storage(cx, &pod, member).await;
        }
        if let Some(mount) = &member.mount
            && mounted_at(&cx.root, mount)?.is_none()
        {
            let mut fault = Finding::fault_at(Layer::Disks, mount, "is not mounted").cure(Cure::FollowConfig);
            fault.is_left_to_do = !facts::is_provisioned(&cx.root);
            return Ok(vec![fault]);
        }
        let unit = ask(cx.system.systemd.show(ETCD)).await;
        if facts::is_provisioned(&cx.root)
            && let Some(loss) = loss(cx, member)
        {
            let is_up = unit.as_ref().is_ok_and(|unit| unit.is_active() && unit.restarts == 0);
            return Ok(vec![loss.fix(after_loss(cx, member, is_up))]);
        }
        if cx.root.list(member.log()).is_empty() {
            return Ok(Vec::new());
        }
        // A member that is up has read all of it, and is writing to it.
        let unit = unit?;
        if unit.is_active() && (unit.restarts == 0 || unit.uptime() > Some(unit::SETTLED)) {
            return Ok(Vec::new());
        }
        Ok(Vec::from_iter(damage(cx, member).await?))
    }
}

async fn pod_storage(cx: &CheckContext, pod: &EtcdPod, member: &EtcdMember) -> Outcome {
    if let Some(mount) = &member.mount
        && mounted_at(&cx.root, mount)?.is_none()
    {
        let fix = format!(
            "mount {} and then reboot, because etcd may be running on the directory underneath the mount point",
            mount.display()
        );
        return Ok(vec![Finding::fault_at(Layer::Disks, mount, "is not mounted").fix(fix)]);
    }
    let endpoint = own_endpoint(cx)?;
    let is_steady = pod_checks::is_steady(cx, pod, &endpoint).await;
    // A pod that has never started has nothing to lose, as when its image cannot be pulled.
    let has_started = is_steady || !pods::logs(&cx.root, NAME).is_empty();
    if has_started && let Some(loss) = loss(cx, member) {
        return Ok(vec![loss.fix(after_loss(cx, member, is_steady))]);
    }
    if !is_steady && let Some(damage) = damage(cx, member).await? {
        return Ok(vec![damage]);
    }
    Ok(Vec::from_iter(pod_checks::blank_cluster(cx, pod, member, &endpoint, is_steady).await?))
}

/// A member that is up goes on with the files that it has open, until it stops.
fn after_loss(cx: &CheckContext, member: &EtcdMember, is_up: bool) -> String {
    let first = if is_up { "nodeboot etcd snapshot --out SNAPSHOT while etcd still runs, then " } else { "" };
    format!("{first}{}", new_data(cx, member))
}

/// The log or the database, if it is gone. Beside its log etcd keeps an empty `.tmp` file ready.
fn loss(cx: &CheckContext, member: &EtcdMember) -> Option<Observation> {
    let log = member.log();
    let has_log = cx.root.list(log).iter().any(|file| file.extension().is_some_and(|ending| ending == "wal"));
    let problem = match (has_log, cx.root.exists(member.database())) {
        (true, true) => return None,
        (true, false) => "has lost etcd's database",
        (false, true) => "has lost etcd's log",
        (false, false) => "has lost etcd's data",
    };
    Some(Finding::fault_at(Layer::Disks, &member.data_directory, problem))
}

async fn damage(cx: &CheckContext, member: &EtcdMember) -> Result<Option<Finding>> {
    let (root, log, database) = (cx.root.clone(), member.log(), member.database());
    let read = move || {
        if let Some((file, offset)) = wal::first_damage(&root, &log)? {
            return Ok(Some((file, format!("is damaged at byte {offset}"))));
        }
        let damage = root.open(&database)?.and_then(|file| pages::damage(&file));
        Ok(damage.map(|problem| (database, problem)))
    };
    let found = ask(abandonable(read)).await?;
    Ok(found.map(|(path, problem)| Finding::fault_at(Layer::Disks, &path, problem).fix(new_data(cx, member))))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::golden::support::http::Server;
    use crate::spec::paths;

    #[tokio::test]
    async fn data_is_missed_only_on_a_node_that_was_in_service_and_the_fix_depends_on_peers() {
        for (masters, fix) in [(1, "nodeboot etcd restore SNAPSHOT"), (3, "nodeboot etcd replace-member")] {
            let machine = TestNode::master(masters, &Server::start());
            assert!(machine.findings(EtcdStorage).await.is_empty());
            machine.write(facts::PROVISIONED_MARKER, "");
            machine.write(paths::BOOTSTRAP_KUBECONFIG, "");
            assert_eq!(machine.findings(EtcdStorage).await[0].fix, fix);
        }
    }

    #[tokio::test]
    async fn files_that_are_deleted_under_a_running_member_call_for_a_snapshot_first() {
        let machine = TestNode::master(1, &Server::start());
        machine.fakes.systemd.add_running(ETCD);
        machine.write(facts::PROVISIONED_MARKER, "");
        machine.write(paths::BOOTSTRAP_KUBECONFIG, "");
        machine.write("/var/lib/etcddisk/member/wal/0.tmp", "");
        machine.write("/var/lib/etcddisk/member/snap/db", "");
        let findings = machine.findings(EtcdStorage).await;
        assert_eq!(told(&findings), ["/var/lib/etcddisk: has lost etcd's log"]);
        assert!(findings[0].fix.starts_with("nodeboot etcd snapshot"));
        machine.write("/var/lib/etcddisk/member/wal/0.wal", "");
        assert!(machine.findings(EtcdStorage).await.is_empty());
        std::fs::remove_file(machine.cx.root.join("/var/lib/etcddisk/member/snap/db")).unwrap();
        assert_eq!(told(&machine.findings(EtcdStorage).await), ["/var/lib/etcddisk: has lost etcd's database"]);
    }

    #[tokio::test]
    async fn the_data_is_read_only_while_the_member_is_down_and_damage_names_the_command_for_new_data() {
        let machine = TestNode::master(1, &Server::start());
        machine.write("/var/lib/etcddisk/member/wal/0.wal", "");
        machine.write("/var/lib/etcddisk/member/snap/db", [b'Z'; 16384]);
        let findings = machine.findings(EtcdStorage).await;
        assert_eq!(told(&findings), ["/var/lib/etcddisk/member/snap/db: is damaged: it has no valid meta page"]);
        assert_eq!((findings[0].fix.as_str(), &findings[0].cure), ("nodeboot etcd restore SNAPSHOT", &None));
        machine.fakes.systemd.add_running(ETCD);
        assert!(machine.findings(EtcdStorage).await.is_empty());
    }
}
