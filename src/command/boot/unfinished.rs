//! The user data's scripts that earlier boots have left undone.

use crate::error::Result;
use crate::resource::first_boot::script::allow_rerun;
use crate::resource::first_boot::script::outcome::{Kubeadm, Outcomes};
use crate::resource::once::OnceKey;
use crate::spec::machine::{Machine, Runs};
use crate::sys::root::Root;
use crate::sys::store::ledger::Ledger;

/// The directories that a restart empties.
const VOLATILE: [&str; 4] = ["/run", "/var/run", "/tmp", "/dev/shm"];

/// What the operator has decided about scripts that have failed.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum FailedScripts {
    /// Run them again, even after a kubeadm that failed, and first write again the user data's files that are gone
    Retry,
    /// Count them as done, for the node has been mended by hand
    Accept,
}

/// Acts on the operator's decision, and has the files written again that a script which is yet to succeed will need.
pub fn prepare(root: &Root, instance_id: &str, machine: &Machine, decision: Option<FailedScripts>) -> Result<()> {
    let mut is_any_due = false;
    for script in machine.scripts.iter().filter(|script| script.runs != Runs::AtEveryBoot) {
        let entry = OnceKey::Script(&script.name).entry(instance_id);
        let outcome = Outcomes::of(root, instance_id, &script.name)?;
        let has_run_kubeadm = Ledger::has(root, &OnceKey::Kubeadm(&script.name).entry(instance_id))?;
        match decision {
            Some(FailedScripts::Accept) if outcome.is_some() || has_run_kubeadm => {
                Ledger::add(root, &entry)?;
                Outcomes::set(root, instance_id, &script.name, None)?;
            }
            // A second kubeadm could only harm a node that the first has made.
            Some(FailedScripts::Retry) if outcome.is_none_or(|outcome| outcome.kubeadm != Kubeadm::Succeeded) => {
                allow_rerun(root, instance_id, &script.name)?;
            }
            _ => {}
        }
        is_any_due |= !Ledger::has(root, &entry)?;
    }
    if !is_any_due {
        return Ok(());
    }
    for path in machine.files.iter().map(|file| &file.spec.path).filter(|path| !root.exists(path)) {
        // `kubeadm reset` removes the CAs, and a kubeadm that found none would make its own.
        if decision == Some(FailedScripts::Retry) || VOLATILE.iter().any(|directory| path.starts_with(directory)) {
            Ledger::remove(root, &OnceKey::UserFile(path).entry(instance_id))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::input::user_data;
    use crate::spec::Problems;

    /// The files that are due again after `prepare`, of three that have been written once.
    fn due_files(script_is_done: bool, decision: Option<FailedScripts>) -> Vec<&'static str> {
        let text = "#cloud-config\nwrite_files: [{path: /run/gone}, {path: /run/kept}, {path: /etc/gone}]\nruncmd: [a]";
        let machine = user_data::read(text.as_bytes(), &mut Problems::default());
        let vm = Fixture::new();
        vm.write("/run/kept", "edited");
        let entry = |path: &str| OnceKey::UserFile(path.as_ref()).entry("vm-1");
        let paths = ["/run/gone", "/run/kept", "/etc/gone"];
        for path in paths {
            Ledger::add(&vm.cx.root, &entry(path)).unwrap();
        }
        if script_is_done {
            Ledger::add(&vm.cx.root, &OnceKey::Script("runcmd").entry("vm-1")).unwrap();
        }
        prepare(&vm.cx.root, "vm-1", &machine, decision).unwrap();
        paths.into_iter().filter(|path| !Ledger::has(&vm.cx.root, &entry(path)).unwrap()).collect()
    }

    #[test]
    fn files_that_are_gone_come_back_only_for_a_script_that_is_yet_to_succeed() {
        assert_eq!(due_files(false, None), ["/run/gone"]);
        assert_eq!(due_files(false, Some(FailedScripts::Retry)), ["/run/gone", "/etc/gone"]);
        assert!(due_files(true, Some(FailedScripts::Retry)).is_empty());
    }
}
