//! A copy of the names of containerd's images.
//!
//! Only its database knows which blobs are which image. With this list, they can be restored when that is lost.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::layout::Store;
use crate::engine::context::Context;
use crate::engine::resource::{Resource, Status};
use crate::error::Result;
use crate::fetch::digest::Digest;
use crate::sys::root::Root;
use crate::sys::store::state;

/// The stored list.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct ImageList {
    /// The digest of each image, by its name.
    pub images: BTreeMap<String, Digest>,
}

impl ImageList {
    /// Its name in the state directory.
    pub const FILE: &str = "images.json";

    /// The list as it was last saved. It is empty if there is none that can be used.
    pub fn load(root: &Root) -> Self {
        state::load(root, Self::FILE).ok().flatten().unwrap_or_default()
    }

    /// Saves the images that containerd has now, unless they are saved already or there are none to be read.
    pub fn update(root: &Root) -> Result<()> {
        let Some(images) = Store::of(root).images(root).filter(|images| !images.is_empty()) else { return Ok(()) };
        let list = Self { images };
        if list == Self::load(root) { Ok(()) } else { state::save(root, Self::FILE, &list) }
    }
}

/// The update of the list at the end of a run.
#[derive(PartialEq)]
pub enum KeepImageList {
    /// If the run has written anything else.
    AfterChange,
    /// On a node whose images another tool chooses, so that no change of ours tells of a new one.
    Always,
}

#[async_trait]
impl Resource for KeepImageList {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_due = *self == Self::Always || cx.rewritten_since("/".as_ref(), Duration::ZERO).is_some();
        Ok(if is_due { Status::Unproven("they are recorded".into()) } else { Status::Current })
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if let Err(error) = cx.write(|| ImageList::update(&cx.root)).await {
            cx.reporter.warn(format!("could not be recorded for a later repair: {error}"));
        }
        Ok(())
    }
}
