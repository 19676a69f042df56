//! The `swap`, `growpart` and `resize_rootfs` keys.

use std::path::PathBuf;

use serde_json::Value;

use super::checks::{map, warn_of_other_keys};
use crate::error::{Error, Result};
use crate::input::cloud_config::values::{is_false, is_true, scalar, texts};
use crate::spec::Problems;
use crate::spec::machine::{Growth, Machine, SwapFile, SwapSize};
use crate::spec::validate::is_below_root;

const MIB: u64 = 1 << 20;

/// Reads these keys into `boot`.
pub fn read(document: &Value, boot: &mut Machine, problems: &mut Problems) {
    let swap = map(document, "swap", problems);
    warn_of_other_keys(swap, "filename maxsize size", "swap", problems);
    boot.swap_file = problems.take("swap", swap_file(swap)).flatten();
    if swap["size"].is_null() && !swap["filename"].is_null() {
        problems.warn("swap", "has no `size`, so no swap file is created");
    }
    boot.growth = growth(document, problems);
}

fn swap_file(settings: &Value) -> Result<Option<SwapFile>> {
    let path = PathBuf::from(scalar(&settings["filename"]).unwrap_or("/swap.img".into()));
    if !is_below_root(&path) {
        return Err(Error::input("`filename` must be an absolute path below /"));
    }
    let size = match scalar(&settings["size"]) {
        None => return Ok(None),
        Some(text) if text.eq_ignore_ascii_case("auto") => {
            SwapSize::Auto { limit: scalar(&settings["maxsize"]).map(|limit| bytes(&limit)).transpose()? }
        }
        Some(text) => SwapSize::Exactly(bytes(&text)?),
    };
    match size {
        SwapSize::Exactly(0) | SwapSize::Auto { limit: Some(0) } => Ok(None),
        SwapSize::Exactly(..MIB) | SwapSize::Auto { limit: Some(..MIB) } => {
            Err(Error::input("the size must be at least 1M; a number without a unit means bytes"))
        }
        _ => Ok(Some(SwapFile { path, size })),
    }
}

/// A size such as `512M` or `1.5GiB`. Every unit is a power of 1024.
fn bytes(text: &str) -> Result<u64> {
    let unit_start = text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    let unit = unit.to_uppercase();
    let power =
        ["", "K", "M", "G", "T"].iter().position(|prefix| *prefix == unit.trim_end_matches("IB").trim_end_matches('B'));
    match (number.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number >= 0.0 => Ok((number * (1u64 << (10 * power)) as f64) as u64),
        _ => Err(Error::input(format!("{text:?} is not a size, such as 512M or 2G"))),
    }
}

fn growth(document: &Value, problems: &mut Problems) -> Growth {
    let settings = map(document, "growpart", problems);
    warn_of_other_keys(settings, "devices ignore_growroot_disabled mode", "growpart", problems);
    let mut growth = Growth {
        ignores_marker: is_true(&settings["ignore_growroot_disabled"]),
        grows_root_filesystem: !is_false(&document["resize_rootfs"]),
        ..Growth::default()
    };
    if !settings["devices"].is_null() {
        growth.partitions.clear();
    }
    for device in texts(&settings["devices"]).into_iter().map(PathBuf::from) {
        if !device.is_absolute() {
            problems.error("growpart.devices", format!("{device:?} is neither a mount point nor a path in /dev"));
        } else if !growth.partitions.contains(&device) {
            growth.partitions.push(device);
        }
    }
    let mode = &settings["mode"];
    if is_false(mode) {
        growth.partitions.clear();
    } else if scalar(mode).is_some_and(|mode| !["auto", "growpart", "gpart"].contains(&mode.as_str())) {
        problems.error("growpart.mode", "must be auto, growpart, gpart or off");
        growth.partitions.clear();
    }
    growth
}
