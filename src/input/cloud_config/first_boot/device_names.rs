//! The devices that `disk_setup`, `fs_setup` and `mounts` name, with `device_aliases`.

use serde_json::Value;

use crate::input::cloud_config::devices::{address, is_ephemeral};
use crate::spec::machine::{Partition, Volume};

/// What a device's name stands for.
pub enum Named {
    /// The resource disk, or its partition of this number.
    Scratch(Option<u32>),
    Volume(Volume),
    /// Something that only `mount` can look up, such as a label or a network share.
    Other(String),
}

/// The disk and the number of a partition that is named with a suffix such as `.2` or `-part2`.
fn split_partition(device: &str) -> Option<(&str, u32)> {
    ["-part", "."].into_iter().find_map(|mark| {
        let (disk, number) = device.rsplit_once(mark)?;
        Some((disk, number.parse().ok()?))
    })
}

/// `device`, with an alias for it or for its disk replaced.
fn without_alias(device: &str, aliases: &Value) -> String {
    if let Some(target) = aliases[device].as_str() {
        return target.into();
    }
    if let Some((disk, number)) = split_partition(device)
        && let Some(target) = aliases[disk].as_str()
    {
        return format!("{target}.{number}");
    }
    device.into()
}

/// What `device` names in `document`. `sdb` is `/dev/sdb`.
pub fn resolve(device: &str, document: &Value) -> Named {
    let device = without_alias(device, &document["device_aliases"]);
    let (disk, number) = match split_partition(&device) {
        Some((disk, number)) => (disk, Some(number)),
        None => (device.as_str(), None),
    };
    if is_ephemeral(disk) {
        return Named::Scratch(number);
    }
    let is_short =
        ["sd", "vd", "xvd", "nvme", "hd"].iter().any(|kind| disk.starts_with(kind)) && !disk.contains([':', '/']);
    let found = if is_short { address(&format!("/dev/{disk}")) } else { address(disk) };
    match found {
        Some(disk) => Named::Volume(Volume { disk, partition: number.map_or(Partition::Any, Partition::Number) }),
        None => Named::Other(device),
    }
}
