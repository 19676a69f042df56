//! The `device_aliases`, `disk_setup` and `fs_setup` keys.

use serde_json::Value;

use super::checks::{map, valid_name, warn_of_other_keys};
use super::device_names::{Named, resolve};
use super::scratch;
use crate::error::{Error, Result};
use crate::input::cloud_config::values::{fields, is_true, list, scalar, texts};
use crate::spec::Problems;
use crate::spec::machine::{Filesystem, Layout, Machine, Partition, Table};

const FS_SETUP_KEYS: &str = "device extra_opts filesystem label overwrite partition replace_fs cmd";
const NEVER_OVERWRITES: &str =
    "nodeboot partitions and formats only blank devices, regardless of `overwrite` and `replace_fs`";
const NO_DEVICE: &str = "its device must be a path in /dev, `ephemeral0`, or one of `device_aliases`";

/// Reads these keys into `boot`.
pub fn read(document: &Value, boot: &mut Machine, problems: &mut Problems) {
    for (alias, device) in fields(map(document, "device_aliases", problems)) {
        boot.has_device_aliases = true;
        if !device.is_string() {
            problems.error(format!("device_aliases.{alias}"), "must be the name of a device");
        }
    }
    for (device, setup) in fields(map(document, "disk_setup", problems)) {
        disk_setup(resolve(device, document), setup, &format!("disk_setup {device}"), boot, problems);
    }
    for (index, setup) in list(document, "fs_setup", problems).iter().enumerate() {
        let place = format!("fs_setup[{index}]");
        warn_of_other_keys(setup, FS_SETUP_KEYS, &place, problems);
        let device = resolve(setup["device"].as_str().unwrap_or_default(), document);
        if let Err(error) = fs_setup(device, setup, &place, boot, problems) {
            problems.error(place, error.to_string());
        }
    }
}

fn disk_setup(device: Named, setup: &Value, place: &str, boot: &mut Machine, problems: &mut Problems) {
    warn_of_other_keys(setup, "layout overwrite table_type", place, problems);
    let Some(table) = problems.take(place, table(setup)) else { return };
    match device {
        Named::Scratch(_) if table.partitions.len() > 1 => boot.scratch.table = Some(table),
        Named::Scratch(_) => {}
        Named::Volume(volume) => {
            if is_true(&setup["overwrite"]) || setup["layout"] == "remove" {
                problems.warn(place, NEVER_OVERWRITES);
            }
            if !table.partitions.is_empty() {
                boot.layouts.push(Layout { disk: volume.disk, table });
            }
        }
        Named::Other(_) => problems.error(place, NO_DEVICE),
    }
}

fn table(setup: &Value) -> Result<Table> {
    let partitions = match &setup["layout"] {
        Value::Array(entries) => {
            let partitions: Option<Vec<_>> = entries.iter().map(partition).collect();
            partitions.ok_or_else(|| Error::input("`layout` must list percentages"))?
        }
        other if is_true(other) => vec![(100, None)],
        _ => Vec::new(),
    };
    let is_gpt = match setup["table_type"].as_str().map(str::to_lowercase).as_deref() {
        Some("gpt") => true,
        Some("mbr") | None => false,
        Some(_) => return Err(Error::input("`table_type` must be gpt or mbr")),
    };
    let total: u32 = partitions.iter().map(|(share, _)| u32::from(*share)).sum();
    if total > 100 || (!is_gpt && partitions.len() > 4) {
        return Err(Error::input(
            "`layout` does not fit: the total must be at most 100%, and mbr allows at most four partitions",
        ));
    }
    Ok(Table { is_gpt, partitions })
}

/// An entry of `layout` is a percentage, or a list of that and the partition's type.
fn partition(entry: &Value) -> Option<(u8, Option<String>)> {
    let share = |value: &Value| scalar(value)?.parse::<u8>().ok().filter(|share| (1..=100).contains(share));
    if !entry.is_array() {
        return Some((share(entry)?, None));
    }
    let kind = valid_name(scalar(&entry[1])?, "").ok()?;
    Some((share(&entry[0])?, Some(kind)))
}

fn fs_setup(device: Named, setup: &Value, place: &str, boot: &mut Machine, problems: &mut Problems) -> Result<()> {
    if !setup["cmd"].is_null() {
        return Err(Error::input("nodeboot does not run a custom `cmd` on a disk; use `filesystem` and `extra_opts`"));
    }
    let kind = valid_name(scalar(&setup["filesystem"]).ok_or_else(|| Error::input("has no filesystem"))?, "")?;
    let label = scalar(&setup["label"]).filter(|label| !label.is_empty());
    let options = texts(&setup["extra_opts"]);
    // A number in the device's name wins over `partition`.
    match device {
        Named::Scratch(number) => {
            let number = match (number, chosen_partition(setup)?) {
                (Some(number), _) | (None, Partition::Number(number)) => number,
                (None, Partition::Any | Partition::Whole) => 1,
            };
            if let Some(partition) = scratch::partition(&mut boot.scratch, number, place, problems) {
                partition.filesystem = kind;
                partition.label = label;
                partition.mkfs_options = options;
            }
        }
        Named::Volume(mut volume) => {
            if is_true(&setup["overwrite"]) || scalar(&setup["replace_fs"]).is_some_and(|kind| kind != "false") {
                problems.warn(place, NEVER_OVERWRITES);
            }
            if volume.partition == Partition::Any {
                volume.partition = chosen_partition(setup)?;
            }
            boot.filesystems.push(Filesystem { volume, kind, label, options });
        }
        Named::Other(_) => return Err(Error::input(NO_DEVICE)),
    }
    Ok(())
}

fn chosen_partition(setup: &Value) -> Result<Partition> {
    match scalar(&setup["partition"]).map(|text| text.to_lowercase()).as_deref() {
        None | Some("any" | "auto") => Ok(Partition::Any),
        Some("none") => Ok(Partition::Whole),
        Some(text) => text
            .parse()
            .map(Partition::Number)
            .map_err(|_| Error::input("`partition` must be a number, auto, any or none")),
    }
}
