//! Units that have left the config.

use std::path::PathBuf;

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::spec::paths;
use crate::sys::root::Root;
use crate::sys::systemd::{Action, Pace};

/// The links that have a unit start at boot. Unlike `systemctl`, this finds them when the unit's file is gone.
pub fn links(root: &Root, name: &str) -> Vec<PathBuf> {
    let mut directories = root.list(paths::UNITS);
    directories.retain(|path| path.extension().is_some_and(|kind| kind == "wants" || kind == "requires"));
    directories.iter().map(|directory| directory.join(name)).filter(|link| root.join(link).is_symlink()).collect()
}

/// A unit that is to be stopped and disabled.
pub struct LeftUnit {
    pub name: String,
    /// Its file came from the config. Another unit is stopped only if it is enabled, for it may be a part of the system.
    pub has_own_file: bool,
}

#[async_trait]
impl Resource for LeftUnit {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let unit = cx.unit(&self.name).await?;
        let is_live = unit.is_active() || unit.is_between_restarts() || unit.has_job || unit.has_failed();
        let is_gone = links(&cx.root, &self.name).is_empty() && !(self.has_own_file && is_live);
        Ok(Status::current_if(is_gone, ChangeKind::Other, "stop and disable (no longer in the config)"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let systemd = &cx.system.systemd;
        let unit = systemd.show(&self.name).await?;
        let names = [self.name.as_str()];
        if unit.loaded {
            systemd.perform(Action::DisableNow, &names, Pace::Slow).await.map_err(Error::permanent)?;
        } else if unit.is_active() || unit.is_between_restarts() || unit.has_job {
            systemd.perform(Action::Stop, &names, Pace::Slow).await.map_err(Error::permanent)?;
        }
        if systemd.show(&self.name).await?.has_failed() {
            systemd.reset_failed(&self.name).await?;
        }
        for link in links(&cx.root, &self.name) {
            cx.root.remove(&link)?;
        }
        Ok(())
    }
}
