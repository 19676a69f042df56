//! The results of the commands that are given `--root`.

use super::maintenance::findings;
use super::run::summary;
use super::words::{clipped, counted};
use crate::command::repair::Repair;
use crate::command::rescue::{Examination, Rescue};
use crate::sys::root::Root;

/// `doctor`'s findings in a tree, what it could not look at, and its verdict.
pub fn examination(Examination { diagnosis, root, needs_live_node, not_attached }: &Examination) -> String {
    let mut text = findings(&diagnosis.findings);
    for check in diagnosis.checks.iter().filter(|check| !needs_live_node.contains(&check.id)) {
        if let Some(reason) = &check.reason {
            text += &format!("not run  {}: {}\n", check.id, clipped(reason, 200));
        }
    }
    for path in not_attached {
        text += &format!("not seen {}: its disk is not in the directory given to --root\n", path.display());
    }
    text += &format!("These checks were skipped because they need a running node: {}.\n", needs_live_node.join(", "));
    let tree = format!("The files of {} in {}", diagnosis.node, root.display());
    text + &match diagnosis.faults().count() {
        0 => format!("{tree} show no fault. Run `nodeboot doctor` on the node once it is up."),
        faults => format!("{tree} show {}.", counted(faults, "fault")),
    }
}

/// How the repair of a tree went, how to undo it, and what it left.
pub fn tree_repair(repair: &Repair, rescue: &Rescue) -> String {
    let mut text = format!("{}\n", summary(&repair.run));
    if let Some(name) = &repair.backup {
        text += &format!("To restore the files that were replaced, run `{} --undo {name}`.\n", rescue.repair_command());
    }
    if let Some(place) = &repair.set_aside {
        text += &format!(
            "The files that were moved out of the way are in {}.\n",
            Root::new(&rescue.directory).join(place).display()
        );
    }
    if !repair.remaining.is_empty() {
        text += &format!("These faults remain:\n{}", findings(&repair.remaining));
    }
    text + "Only files were checked; the other checks need a running node. Run `nodeboot doctor` on the node once \
        it is up."
}
