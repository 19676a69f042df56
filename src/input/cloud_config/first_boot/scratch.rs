//! What `disk_setup`, `fs_setup` and `mounts` together say of the resource disk.

use crate::spec::Problems;
use crate::spec::machine::{MountLine, SWAP, Scratch, ScratchPartition, Table};

/// The partition of this number, which is added if it is new. There is none, with a warning, if the layout lacks it.
pub fn partition<'a>(
    scratch: &'a mut Scratch,
    number: u32,
    place: &str,
    problems: &mut Problems,
) -> Option<&'a mut ScratchPartition> {
    let count = scratch.table.as_ref().map_or(1, |table| table.partitions.len());
    if !(1..=count).contains(&(number as usize)) {
        problems.warn(
            place,
            format!("is left out because `disk_setup` does not define partition {number} on the resource disk"),
        );
        return None;
    }
    if scratch.partitions.iter().all(|partition| partition.number != number) {
        scratch.partitions.push(ScratchPartition::new(number));
    }
    scratch.partitions.iter_mut().find(|partition| partition.number == number)
}

/// The number of the partition that a source such as `LABEL=ephemeral0` names.
pub fn labelled(scratch: &Scratch, source: &str) -> Option<u32> {
    let label = source.strip_prefix("LABEL=")?;
    let partition = scratch.partitions.iter().find(|partition| partition.label.as_deref() == Some(label))?;
    Some(partition.number)
}

/// Settles what follows from all the keys. `mounts` are those of other devices, which win a mount point.
pub fn complete(scratch: &mut Scratch, mounts: &[MountLine]) {
    for partition in &mut scratch.partitions {
        let is_swap = partition.filesystem == SWAP;
        partition
            .mount
            .take_if(|own| own.path.is_absolute() && (is_swap || mounts.iter().any(|other| other.path == own.path)));
    }
    if scratch.table.is_none() && scratch.partitions.iter().any(|partition| partition.filesystem == SWAP) {
        scratch.table = Some(Table { is_gpt: true, partitions: vec![(100, Some("82".into()))] });
    }
}
