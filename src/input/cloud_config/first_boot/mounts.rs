//! The `mounts` and `mount_default_fields` keys.

use std::path::PathBuf;

use serde_json::Value;

use super::device_names::{Named, resolve};
use super::scratch;
use crate::error::{Error, Result};
use crate::input::cloud_config::devices::is_ephemeral;
use crate::input::cloud_config::values::{list, scalar};
use crate::spec::Problems;
use crate::spec::machine::{Machine, MountLine, SWAP, ScratchMount};
use crate::spec::validate::is_below_root;

/// Reads these keys into `boot`, which has its file systems already.
pub fn read(document: &Value, boot: &mut Machine, problems: &mut Problems) {
    for (index, entry) in list(document, "mounts", problems).iter().enumerate() {
        let place = format!("mounts[{index}]");
        if let Err(error) = mount(entry, document, &place, boot, problems) {
            problems.error(place, error.to_string());
        }
    }
    scratch::complete(&mut boot.scratch, &boot.mounts);
}

/// An entry lists the fields of a line of fstab. One with no mount point takes back the earlier ones for its device.
fn mount(entry: &Value, document: &Value, place: &str, boot: &mut Machine, problems: &mut Problems) -> Result<()> {
    let field = |index: usize| scalar(&entry[index]).or_else(|| scalar(&document["mount_default_fields"][index]));
    let source = field(0).ok_or_else(|| Error::input("must be a list that starts with a device"))?;
    let path = field(1).map(PathBuf::from);
    let filesystem = field(2).unwrap_or("auto".into());
    if filesystem != SWAP && !path.as_deref().is_none_or(is_below_root) {
        return Err(Error::input("its mount point must be an absolute path below /"));
    }
    let options = field(3).map(|options| without_cloud_init_units(&options));

    let device = match scratch::labelled(&boot.scratch, &source) {
        Some(number) => Named::Scratch(Some(number)),
        None => resolve(&source, document),
    };
    let (source, volume) = match device {
        Named::Scratch(number) => {
            boot.scratch.is_named_indirectly |= !is_ephemeral(&source);
            if let Some(partition) = scratch::partition(&mut boot.scratch, number.unwrap_or(1), place, problems) {
                partition.mount = path.map(|path| ScratchMount { path, options });
                if let Some(mount) = &mut partition.mount
                    && filesystem == SWAP
                {
                    mount.path = "none".into();
                    partition.filesystem = filesystem;
                }
            }
            return Ok(());
        }
        Named::Volume(volume) => (source, Some(volume)),
        Named::Other(name) => (name, None),
    };
    let Some(path) = path else {
        boot.mounts.retain(|earlier| earlier.source != source);
        return Ok(());
    };
    if source == SWAP {
        problems.warn(place, "is left out because only EC2 and similar clouds have a device called `swap`");
        return Ok(());
    }
    let pass = match field(5) {
        Some(text) => text.parse().map_err(|_| Error::input("its sixth field must be a number"))?,
        None => 2,
    };
    let is_optional = options.as_ref().is_some_and(|options| options.split(',').any(|option| option == "nofail"));
    let options = options.unwrap_or("defaults,nofail".into());
    // As in fstab, a later line for a mount point wins.
    boot.mounts.retain(|earlier| if filesystem == SWAP { earlier.source != source } else { earlier.path != path });
    boot.mounts.push(MountLine { source, volume, path, filesystem, options, pass, is_optional });
    Ok(())
}

/// Microsoft's recipes require a unit of cloud-init's. With that unit missing, the mount would fail at the next boot.
fn without_cloud_init_units(options: &str) -> String {
    let kept: Vec<_> =
        options.split(',').filter(|option| !option.starts_with("x-systemd.requires=cloud-init")).collect();
    if kept.is_empty() { "defaults".into() } else { kept.join(",") }
}
