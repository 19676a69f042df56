//! A reset of a machine that has been reset already. All that can be left to do is to delete etcd's data.

use std::path::PathBuf;

use super::Reset;
use crate::command::load::{self, Inputs, Purpose};
use crate::command::session::Session;
use crate::command::{CommandError, Confirm, saved};
use crate::component::etcd::member::data_in;
use crate::component::etcd::unit::ETCD;
use crate::error::{Error, Result};
use crate::facts::is_provisioned;
use crate::resource::storage::mount::mounted_at;
use crate::spec::node::EtcdMember;
use crate::spec::paths;
use crate::sys::abandonable;
use crate::sys::root::Root;
use crate::sys::store::{backups, state};

/// The backup that holds the config of the node that this machine was, if it is none now.
pub fn backup_of_last_reset(root: &Root) -> Option<PathBuf> {
    if saved::exists(root) || is_provisioned(root) {
        return None;
    }
    let newest_first = backups::runs(root).into_iter().rev();
    newest_first.map(|run| backups::path(&run)).find(|backup| root.exists(config_in(backup.clone())))
}

fn config_in(backup: PathBuf) -> PathBuf {
    Root::new(backup).join(state::path(state::CONFIG))
}

/// Deletes, if asked, the data that the config in `backup` names. The rest of the machine may be another's by now.
pub async fn reset(
    session: &mut Session,
    backup: PathBuf,
    deletes_etcd_data: bool,
    confirm: Confirm<'_>,
) -> Result<Reset, CommandError> {
    let root = session.root.clone();
    let inputs = Inputs { config: Some(config_in(backup.clone())), ..Inputs::default() };
    let node = load::load(&inputs, Purpose::Maintenance { wait: None })?.node;
    let Some(member) = node.etcd_member() else { return Ok(Reset { backup, etcd_data: None, has_left_etcd: false }) };
    let directory = member.data_directory.clone();
    let mut doomed = data_in(&root, &directory);
    if !deletes_etcd_data {
        return Ok(Reset {
            backup,
            etcd_data: if doomed.is_empty() { None } else { Some(directory) },
            has_left_etcd: false,
        });
    }
    require_at_rest(session, member).await?;
    confirm(&format!("etcd's data in {} will be DELETED.", directory.display()))?;
    doomed.push(paths::ETCD_HAS_HAD_DATA.into());
    let delete = move || {
        for path in doomed {
            root.remove(&path)?;
        }
        Ok(())
    };
    session.run_with_deadline("files", async |_| abandonable(delete).await).await?;
    Ok(Reset { backup, etcd_data: None, has_left_etcd: false })
}

/// Fails unless the member's data is there to be seen, and no etcd runs on it.
async fn require_at_rest(session: &Session, member: &EtcdMember) -> Result<()> {
    if let Some(mount) = &member.mount
        && mounted_at(&session.root, mount)?.is_none()
        && data_in(&session.root, &member.data_directory).is_empty()
    {
        let error = Error::input(format!("etcd's disk is not mounted at {}", mount.display()));
        return Err(error.remedy("Mount it, and run this command again."));
    }
    if session.system.systemd.show(ETCD).await?.is_active() {
        let error = Error::input(format!("{ETCD} is running, though this machine has no saved config"));
        return Err(error.remedy("Stop it first if you want its data deleted."));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    #[test]
    fn the_last_reset_is_the_newest_backup_with_a_config_on_a_machine_that_has_none() {
        let machine = Fixture::new();
        let root = &machine.cx.root;
        assert_eq!(backup_of_last_reset(root), None);
        for run in ["2024", "2025"] {
            machine.write(config_in(backups::path(run)), "{}");
        }
        machine.write(backups::path("2026").join("etc/a"), "");
        assert_eq!(backup_of_last_reset(root), Some(backups::path("2025")));
        machine.write(state::path(state::CONFIG), "{}");
        assert_eq!(backup_of_last_reset(root), None);
    }
}
