//! How Azure is known, and what its provisioning disc says.

use std::path::Path;

use super::waagent;
use crate::cloud::boot::{BootContext, Clue};
use crate::error::{Error, Result};
use crate::facts;
use crate::input::file::read_bytes;
use crate::input::ovf;
use crate::spec::machine::{Instance, Stage};
use crate::sys::root::Attributes;

const ASSET_TAG_FILE: &str = "/sys/class/dmi/id/chassis_asset_tag";
/// The asset tag of every VM in public Azure.
const ASSET_TAG: &str = "7783-7084-3265-9085-8269-3286-77";

/// What the provisioning disc, or its saved copy, says of the VM. With neither, only the VM's id is known.
pub fn detect(clue: &Clue, cx: &BootContext) -> Option<Result<Instance>> {
    match clue {
        Clue::CommandLine => None,
        Clue::Volume(volume) => {
            let file = volume.path.join("ovf-env.xml");
            file.exists().then(|| from_ovf(&file, cx))
        }
        Clue::Machine => {
            let is_named = cx.options.wire_server.is_some() || cx.options.imds.is_some();
            let has_tag = cx.root.text(ASSET_TAG_FILE).is_some_and(|tag| tag == ASSET_TAG);
            if !is_named && !has_tag {
                return None;
            }
            Some(from_saved_ovf(cx).unwrap_or_else(|| Ok(bare(cx))))
        }
        // Azure Stack may set no tag, and its disc is gone after the first boot.
        Clue::EarlierBoot => from_saved_ovf(cx),
    }
}

fn from_saved_ovf(cx: &BootContext) -> Option<Result<Instance>> {
    // What nodeboot made up for waagent describes whichever VM an image was captured from.
    if waagent::has_stand_in_for_disc(&cx.root) {
        return Some(Ok(bare(cx)));
    }
    cx.root.exists(ovf::SAVED).then(|| from_ovf(&cx.root.join(ovf::SAVED), cx))
}

fn bare(cx: &BootContext) -> Instance {
    Instance { id: facts::instance_id(&cx.root), ..Instance::default() }
}

/// Reads the document, and keeps a copy without the password for waagent and for later boots.
fn from_ovf(path: &Path, cx: &BootContext) -> Result<Instance> {
    let bytes = read_bytes(path).map_err(|error| Error::new(format!("ovf-env.xml {error}")))?;
    let ovf::Ovf { instance, redacted } =
        ovf::read(&bytes).map_err(|error| Error::new(format!("ovf-env.xml {error}")))?;
    // Not in the first stage: the saved copy may be the only one, and the next stage needs its password.
    if cx.stage > Stage::Local && cx.root.read(ovf::SAVED.as_ref())?.as_deref() != Some(redacted.as_bytes()) {
        cx.root.write(ovf::SAVED.as_ref(), Attributes::mode(0o600), redacted.as_bytes())?;
    }
    Ok(Instance { id: facts::instance_id(&cx.root), ..instance })
}
