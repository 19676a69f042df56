//! `made.json`: what was on the node before each thing that a config put there, and what may be left over.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{mount, part, unit};
use crate::engine::claim::Claim;
use crate::engine::pre_images::PreImages;
use crate::error::Result;
use crate::resource::kernel::sysctl_path;
use crate::sys::root::Root;
use crate::sys::store::state;

/// The files that were there before a config claimed their paths.
pub const ORIGINALS: PreImages = PreImages("originals");

/// What was on the node when a config first claimed something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    /// Nothing, so nodeboot made it.
    Made,
    /// It was there. A sysctl and an MTU come with their value, and a mount with its lines of fstab.
    Found(String),
    /// Nobody looked, as on a node of the first release, or what was found may have come from the same input.
    Unknown,
}

/// What earlier configs have claimed, each with its origin.
pub type Earlier = BTreeMap<Claim, Origin>;

/// The content of `made.json`.
#[derive(Default, Serialize, Deserialize)]
pub struct Made {
    origins: Vec<(Claim, Origin)>,
    /// What only one side of an unfinished change claims. Whichever side the node ends on, the other's must go.
    leaving: BTreeSet<Claim>,
    /// The directories that had to be made for a claim.
    directories: BTreeSet<PathBuf>,
}

/// The claims on the two sides of a change of config.
#[derive(Clone)]
pub struct Transition {
    pub old: BTreeSet<Claim>,
    pub new: BTreeSet<Claim>,
    /// cloud-init has just written the input's files, so a file that is there need not be somebody else's.
    pub follows_cloud_init: bool,
}

impl Made {
    /// Its name in the state directory.
    pub const FILE: &str = "made.json";

    /// What this node has noted.
    pub fn load(root: &Root) -> Result<Self> {
        Ok(state::load_usable(root, Self::FILE)?.unwrap_or_default())
    }

    /// What was there before a claim, if that has been noted.
    pub fn origin_of(&self, claim: &Claim) -> Option<&Origin> {
        self.origins.iter().find(|(noted, _)| noted == claim).map(|(_, origin)| origin)
    }

    /// The claims of the saved config, and those that an unfinished change has left.
    pub fn earlier(&self, saved: &BTreeSet<Claim>) -> Earlier {
        let origins: BTreeMap<_, _> = self.origins.iter().map(|(claim, origin)| (claim, origin)).collect();
        let origin_of = |claim| origins.get(claim).map_or(Origin::Unknown, |origin| (*origin).clone());
        saved.union(&self.leaving).map(|claim| (claim.clone(), origin_of(claim))).collect()
    }

    /// Looks at all that a new config is the first to claim. It must come before the config changes anything.
    pub fn note(root: &Root, transition: &Transition) -> Result<()> {
        let Transition { old, new, follows_cloud_init } = transition;
        let mut made = Self::load(root)?;
        // What has an origin is on the node already, even if a saved config that is damaged cannot tell so.
        let known: BTreeSet<_> = made.origins.iter().map(|(claim, _)| claim).chain(&made.leaving).collect();
        let arriving: Vec<_> = new.difference(old).filter(|claim| !known.contains(claim)).collect();
        for claim in arriving {
            made.origins.push((claim.clone(), observe(root, claim, *follows_cloud_init)?));
            if let Some(path) = claim.path() {
                made.directories
                    .extend(directories_of(claim, path).filter(|path| !root.exists(path)).map(PathBuf::from));
            }
        }
        made.leaving.extend(old.symmetric_difference(new).cloned());
        state::save(root, Self::FILE, &made)
    }

    /// Forgets what a run that succeeded has taken away, and removes the directories that were made for it.
    ///
    /// `kept` are the claims of that run's config, and `planned` its paths. `was_run` tells if the run covered a claim.
    pub fn settle(
        root: &Root,
        kept: &BTreeSet<Claim>,
        planned: &BTreeSet<PathBuf>,
        was_run: impl Fn(&Claim) -> bool,
    ) -> Result<()> {
        let mut made = Self::load(root)?;
        if made.leaving.is_empty() {
            return Ok(());
        }
        made.leaving.retain(|claim| !kept.contains(claim));
        let gone: BTreeSet<_> = made.leaving.extract_if(.., |claim| was_run(claim)).collect();
        made.origins.retain(|(claim, _)| !gone.contains(claim));
        for claim in gone.iter().rev() {
            let Some(path) = claim.path() else { continue };
            for directory in directories_of(claim, path) {
                let is_ours = made.directories.contains(directory) && !planned.contains(directory);
                // It fails on one that is not empty, which stays.
                if is_ours && std::fs::remove_dir(root.join(directory)).is_ok() {
                    made.directories.remove(directory);
                }
            }
        }
        state::save(root, Self::FILE, &made)?;
        for claim in &gone {
            if let Claim::File { path } = claim {
                ORIGINALS.forget(root, path)?;
            }
        }
        Ok(())
    }
}

/// The directories that a claim on `path` needs, the deepest first.
fn directories_of<'a>(claim: &Claim, path: &'a Path) -> impl Iterator<Item = &'a Path> + use<'a> {
    path.ancestors().skip(if matches!(claim, Claim::Mount { .. }) { 0 } else { 1 })
}

fn observe(root: &Root, claim: &Claim, follows_cloud_init: bool) -> Result<Origin> {
    let found_if = |is_there: bool| match (is_there, follows_cloud_init) {
        (false, _) => Origin::Made,
        (true, false) => Origin::Found(String::new()),
        (true, true) => Origin::Unknown,
    };
    Ok(match claim {
        Claim::File { path } => {
            let origin = found_if(root.join(path).symlink_metadata().is_ok());
            ORIGINALS.forget(root, path)?;
            if matches!(origin, Origin::Found(_)) {
                ORIGINALS.keep(root, path)?;
            }
            origin
        }
        Claim::Appended { .. } | Claim::Login { .. } | Claim::Token { .. } => {
            found_if(part::without(root, claim).is_some())
        }
        Claim::Unit { name } => found_if(!unit::links(root, name).is_empty()),
        Claim::Hook { .. } | Claim::FirewallRule { .. } | Claim::BootstrapToken { .. } => Origin::Made,
        Claim::Mount { path } => mount::found(root, path)?.map_or(Origin::Made, Origin::Found),
        Claim::Sysctl { key } => Root::system().text(sysctl_path(root, key)).map_or(Origin::Unknown, Origin::Found),
        Claim::Mtu { interface } => {
            root.text(format!("/sys/class/net/{interface}/mtu")).map_or(Origin::Unknown, Origin::Found)
        }
    })
}
