//! A VM that the first release provisioned, which must not have keys sprung on it that were ignored then.

use serde::{Deserialize, Serialize};

use crate::resource::once::OnceKey;
use crate::spec::machine::{Machine, SWAP, Scratch, variables};
use crate::sys::root::Root;
use crate::sys::store::ledger::Ledger;
use crate::sys::store::state;

const FILE: &str = "boot-keys.json";
/// The keys of cloud-config that this release acts on. The first release's were set 1, and it wrote no such file.
const KEY_SET: u32 = 2;

/// The keys that were acted on when an instance first booted. This is a stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FirstBoot {
    instance_id: String,
    key_set: u32,
}

/// `machine`, without what the release that provisioned this instance did not act on. A new instance is noted as ours.
pub fn as_first_read(mut machine: Machine, instance_id: &str, root: &Root, warnings: &mut Vec<String>) -> Machine {
    let noted = state::load_usable::<FirstBoot>(root, FILE).ok().flatten();
    if noted.is_some_and(|noted| noted.instance_id == instance_id && noted.key_set >= KEY_SET) {
        return machine;
    }
    // Every release makes host keys at a first boot. Where that cannot be told, the safe answer is that it has.
    if Ledger::has(root, &OnceKey::HostKeys.entry(instance_id)).unwrap_or(true) {
        let keys = hold_back(&mut machine);
        if !keys.is_empty() {
            let keys = keys.join(", ");
            warnings.push(format!(
                "this VM was provisioned by an earlier nodeboot release, so these cloud-config settings are \
                 still ignored: {keys}"
            ));
        }
    } else if let Err(error) = state::save(root, FILE, &FirstBoot { instance_id: instance_id.into(), key_set: KEY_SET })
    {
        warnings.push(error.cause);
    }
    machine
}

/// Takes out of `machine` what the first release did not do, and returns the keys that asked for it.
fn hold_back(machine: &mut Machine) -> Vec<&'static str> {
    let taken = [
        ("swap", machine.swap_file.take().is_some()),
        ("manage_etc_hosts", machine.hosts_file.take().is_some()),
        ("locale", machine.locale.take().is_some()),
        ("chpasswd and password", machine.passwords.drain(..).count() > 0),
        ("ssh_keys", machine.host_keys.drain(..).count() > 0),
        ("power_state", machine.ending.power.take().is_some()),
        ("growpart.devices", machine.growth.partitions.extract_if(.., |path| path.as_os_str() != "/").count() > 0),
        ("users as a map", machine.lists_users_as_map && machine.users.drain(..).count() > 0),
        ("device_aliases", hold_back_aliases(machine)),
        ("the resource disk's new layout", hold_back_scratch(&mut machine.scratch)),
        ("apt's mirrors, keyid and PPAs", hold_back_apt(machine)),
    ];
    taken.into_iter().filter(|(_, was_there)| *was_there).map(|(key, _)| key).collect()
}

/// The disks that had no alias were set up at the first boot.
fn hold_back_aliases(machine: &mut Machine) -> bool {
    if machine.has_device_aliases {
        machine.layouts.clear();
        machine.filesystems.clear();
        machine.mounts.clear();
    }
    machine.has_device_aliases
}

fn hold_back_scratch(scratch: &mut Scratch) -> bool {
    let had_table = scratch.table.take().is_some();
    scratch.partitions.truncate(1);
    let is_new = scratch.is_named_indirectly || scratch.partitions.iter().any(|first| first.filesystem == SWAP);
    if is_new {
        *scratch = Scratch::default();
    }
    had_table || is_new
}

fn hold_back_apt(machine: &mut Machine) -> bool {
    let apt = &mut machine.apt;
    let names_mirror =
        |line: &String| ["MIRROR", "PRIMARY", "SECURITY"].iter().any(|name| variables::mentions(line, name));
    let lists = apt.lists.extract_if(.., |list| !list.keys.is_empty() || list.lines.iter().any(names_mirror)).count();
    lists + apt.keys.drain(..).count() + usize::from(apt.system_sources.take().is_some()) > 0
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::input::user_data;
    use crate::spec::Problems;

    const USER_DATA: &str = "#cloud-config\npassword: sesame\npower_state: {mode: poweroff}\npackages: [jq]
disk_setup: {ephemeral0: {layout: [50, 50]}}\nmounts: [[ephemeral0.1, /scratch], [ephemeral0.2, none, swap]]
apt: {sources: {a: {source: 'ppa:a/b'}, b: {source: deb http://b $RELEASE main}}}";

    fn boot(vm: &Fixture, instance_id: &str) -> (Machine, Vec<String>) {
        let mut warnings = Vec::new();
        let machine = user_data::read(USER_DATA.as_bytes(), &mut Problems::default());
        let machine = as_first_read(machine, instance_id, &vm.cx.root, &mut warnings);
        Ledger::add(&vm.cx.root, &OnceKey::HostKeys.entry(instance_id)).unwrap();
        (machine, warnings)
    }

    #[test]
    fn new_keys_count_only_on_an_instance_that_first_booted_with_them() {
        let vm = Fixture::new();
        Ledger::add(&vm.cx.root, "boot old SSH host keys").unwrap();
        for _ in 0..2 {
            let (machine, warnings) = boot(&vm, "old");
            assert!(machine.passwords.is_empty() && machine.ending.power.is_none() && machine.apt.keys.is_empty());
            assert!(machine.scratch.table.is_none() && machine.scratch.holds("/scratch".as_ref()));
            assert_eq!((machine.packages.len(), machine.apt.lists.len()), (1, 1));
            assert!(warnings[0].contains("power_state"), "{warnings:?}");
        }
        for _ in 0..2 {
            let (machine, warnings) = boot(&vm, "captured");
            assert!(machine.ending.power.is_some() && machine.passwords.len() == 1 && warnings.is_empty());
        }
    }
}
