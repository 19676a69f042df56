//! The user data's `write_files`.

use crate::builder::first_boot::BootBuilder;
use crate::engine::step::StepName;
use crate::order::phase::Phase;
use crate::resource::file::File;
use crate::resource::first_boot::RemoteFile;
use crate::resource::once::OnceKey;
use crate::spec::machine::{Machine, MachineFile};

/// When in a first boot a file is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Timing {
    /// Before disks and users.
    Early,
    /// After them, for the file lies on a mount, or its owner may have to be made first.
    AfterAccounts,
    /// After the packages, as the entry asks.
    Deferred,
}

impl Timing {
    fn of(file: &MachineFile, machine: &Machine) -> Self {
        let path = &file.spec.path;
        let is_on_mount =
            machine.mounts.iter().any(|mount| path.starts_with(&mount.path)) || machine.scratch.holds(path);
        let needs_account = file.spec.owner.user != "root" || file.spec.owner.group.is_some();
        if file.is_deferred {
            Self::Deferred
        } else if is_on_mount || needs_account {
            Self::AfterAccounts
        } else {
            Self::Early
        }
    }
}

/// Adds the files of this timing, all in one new turn.
pub fn add(plan: &mut BootBuilder<'_>, machine: &Machine, timing: Timing) {
    plan.next_turn();
    for file in machine.files.iter().filter(|file| Timing::of(file, machine) == timing) {
        let name = StepName::path(&file.spec.path);
        let key = OnceKey::UserFile(&file.spec.path);
        let spec = file.spec.clone();
        if let Some(source) = file.source.clone() {
            plan.once(Phase::Files, name, key, RemoteFile { source, spec });
        } else {
            let file = File::from_spec(spec, plan.base().secrets).owns_new_directories();
            plan.once(Phase::Files, name, key, file);
        }
    }
}
