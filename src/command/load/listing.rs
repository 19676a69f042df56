//! All that user data asks for, as `config show` and `plan` list it. It holds no secret and no file's content.

use serde_json::{Value, json};

use crate::secret::{REDACTED, Redactor};
use crate::spec::machine::{
    Apt, KeyName, Machine, MachineFile, NewPassword, Runs, Scratch, Script, SwapSize, Table, User,
};

/// The listing of `machine`. What it does not ask for is left out.
pub fn listing(machine: &Machine) -> Value {
    let mut secrets = machine.secrets();
    for script in &machine.scripts {
        mask_arguments(&script.text, &mut secrets);
    }
    let power = machine.ending.power.as_ref();
    let listing = json!({
        "hostname": machine.hostname,
        "preserveHostname": machine.keeps_hostname,
        "hostsFile": machine.hosts_file.as_ref().map(|hosts| if hosts.is_whole { "whole" } else { "own line" }),
        "files": each(&machine.files, file),
        "disks": disks(machine),
        "groups": each(&machine.groups, |(name, members)| json!({"name": name, "members": members})),
        "users": each(&machine.users, user),
        "defaultUser": {"isLeftOut": machine.omits_default_user, "sshKeys": machine.default_user_keys},
        "passwords": each(&machine.passwords, password),
        "ssh": {
            "passwordLogin": machine.allows_passwords.map(|allows| if allows { "allowed" } else { "forbidden" }),
            "hostKeys": each(&machine.host_keys, |key| json!(key.algorithm)),
            "keepsHostKeys": machine.keeps_host_keys,
        },
        "trust": {"addedCas": Some(machine.trusted_cas.len()).filter(|count| *count > 0), "removesDefaults": machine.removes_default_cas},
        "timezone": machine.timezone,
        "ntp": machine.ntp.as_ref().map(|ntp| json!({"isEnabled": true, "servers": ntp.servers, "pools": ntp.pools})),
        "locale": machine.locale.as_ref().map(|locale| &locale.name),
        "apt": apt(&machine.apt),
        "packages": {
            "update": machine.refreshes_packages(),
            "upgrade": machine.upgrades_packages,
            "install": machine.packages,
            "rebootIfRequired": machine.reboots_if_required,
        },
        "commands": each(&machine.scripts, script),
        "finalMessage": machine.ending.message,
        "powerState": power.map(|power| json!({
            "mode": power.mode.name(),
            "delayMinutes": power.delay_minutes,
            "message": power.message,
            "condition": power.condition,
        })),
    });
    tidied(listing, &secrets).unwrap_or(json!({}))
}

/// The listing of user data that holds a node's config. `None` if it asks for nothing else.
pub fn beside_node(machine: &Machine) -> Option<Value> {
    Some(listing(machine)).filter(|own| *own != listing(&Machine::default()))
}

fn each<T>(items: &[T], describe: impl Fn(&T) -> Value) -> Value {
    items.iter().map(describe).collect()
}

/// `value` with its texts scrubbed, and without what is null, false or empty. `None` if nothing is left.
fn tidied(value: Value, secrets: &Redactor) -> Option<Value> {
    let tidy: Value = match value {
        Value::String(text) => secrets.scrub(&text).into(),
        Value::Array(items) => items.into_iter().filter_map(|item| tidied(item, secrets)).collect(),
        Value::Object(fields) => {
            fields.into_iter().filter_map(|(name, field)| Some((name, tidied(field, secrets)?))).collect()
        }
        other => other,
    };
    let is_nothing = tidy.is_null() || tidy == false || tidy == json!([]) || tidy == json!({});
    (!is_nothing).then_some(tidy)
}

/// Masks the word after each option such as `--token`, and the passwords in the usual commands that take one.
fn mask_arguments(script: &str, secrets: &mut Redactor) {
    for line in script.replace("\\\n", " ").lines() {
        let words: Vec<_> = line.split_whitespace().map(|word| word.trim_matches(['\'', '"'])).collect();
        for pair in words.windows(2) {
            let (option, value) = (pair[0], pair[1]);
            let is_secret = ["key", "password", "secret", "token"].iter().any(|ending| option.ends_with(ending));
            if (option.starts_with("--") && is_secret)
                || option == "Bearer"
                || (option == "-p" && words.contains(&"login"))
            {
                secrets.mask(option, value);
            } else if (["-u", "--user"].contains(&option) || words.contains(&"chpasswd"))
                && let Some((_, password)) = value.split_once(':')
            {
                secrets.mask(option, password);
            }
        }
    }
}

fn file(MachineFile { spec, is_deferred, source }: &MachineFile) -> Value {
    json!({
        "path": spec.path,
        "mode": spec.mode,
        "owner": String::from(spec.owner.clone()),
        "bytes": source.is_none().then_some(spec.content.0.len()),
        "source": source.as_ref().map(|source| source.url.to_string()),
        "append": spec.append,
        "defer": is_deferred,
    })
}

fn user(user: &User) -> Value {
    json!({
        "name": user.name,
        "useradd": user.options,
        "primaryGroup": user.primary_group,
        "groups": user.groups,
        "password": user.password.as_ref().map(|_| REDACTED),
        "isPasswordLocked": user.is_locked,
        "sudo": user.sudo,
        "sshKeys": user.keys,
    })
}

fn password(change: &NewPassword) -> Value {
    json!({
        "user": change.user.as_deref().unwrap_or("default"),
        "password": if change.password.is_some() { REDACTED } else { "random" },
        "expires": change.expires,
    })
}

fn table(table: &Table) -> Value {
    let partitions = each(&table.partitions, |(percent, kind)| json!({"percent": percent, "type": kind}));
    json!({"type": if table.is_gpt { "gpt" } else { "mbr" }, "partitions": partitions})
}

fn disks(machine: &Machine) -> Value {
    let swap_file = machine.swap_file.as_ref().map(|file| match file.size {
        SwapSize::Exactly(bytes) => json!({"path": file.path, "bytes": bytes}),
        SwapSize::Auto { limit } => json!({"path": file.path, "isSizeAutomatic": true, "maxBytes": limit}),
    });
    json!({
        "grow": {"partitions": machine.growth.partitions, "rootFilesystem": machine.growth.grows_root_filesystem},
        "resourceDisk": resource_disk(&machine.scratch),
        "tables": each(&machine.layouts, |layout| json!({"disk": layout.disk.to_string(), "table": table(&layout.table)})),
        "filesystems": each(&machine.filesystems, |made| {
            json!({"device": made.volume.to_string(), "type": made.kind, "label": made.label, "mkfsOptions": made.options})
        }),
        "mounts": each(&machine.mounts, |mount| {
            let source = mount.volume.as_ref().map_or(mount.source.clone(), ToString::to_string);
            json!({"source": source, "path": mount.path, "type": mount.filesystem, "options": mount.options})
        }),
        "swapFile": swap_file,
    })
}

/// Without a table of its own, a disk that is not to be mounted is left alone.
fn resource_disk(scratch: &Scratch) -> Value {
    let mut filesystems = Vec::new();
    for partition in scratch.partitions.iter().filter(|partition| scratch.table.is_some() || partition.mount.is_some())
    {
        filesystems.push(json!({
            "partition": partition.number,
            "type": partition.filesystem,
            "label": partition.label,
            "mkfsOptions": partition.mkfs_options,
            "mount": partition.mount.as_ref().map(|mount| json!({"path": mount.path, "options": mount.options})),
        }));
    }
    json!({"table": scratch.table.as_ref().map(table), "filesystems": filesystems})
}

fn apt(apt: &Apt) -> Value {
    json!({
        "files": each(&apt.files, |file| json!(file.path)),
        "fetchedKeys": each(&apt.keys, |key| match &key.name {
            KeyName::Id(id) => json!({"path": key.path, "id": id.to_string(), "server": key.server.host()}),
            KeyName::Ppa(url) => json!({"path": key.path, "ppa": url.to_string(), "server": key.server.host()}),
        }),
        "primary": apt.primary,
        "security": apt.security,
        "replacesSystemSources": apt.system_sources.is_some(),
        "sources": each(&apt.lists, |list| json!({"path": list.path, "lines": list.lines})),
    })
}

fn script(script: &Script) -> Value {
    let runs = match script.runs {
        Runs::AtEveryBoot => "at every boot",
        _ => "once for each instance",
    };
    json!({"name": script.name, "stage": script.stage, "runs": runs, "text": script.text})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::user_data;
    use crate::spec::Problems;

    #[test]
    fn neither_the_listing_nor_a_warning_shows_a_password() {
        let text = "#cloud-config
chpasswd: {'root:hidden-word-0': null}
runcmd:
- curl -u me:hidden-word-1 http://a.test
- docker login -p hidden-word-2 a.test
- echo 'me:hidden-word-3' | chpasswd
- mkdir -p /srv/shown";
        let mut problems = Problems::default();
        let shown = format!("{} {problems:?}", listing(&user_data::read(text.as_bytes(), &mut problems)));
        assert!(!shown.contains("hidden-word") && shown.contains("/srv/shown") && shown.contains("`root`"), "{shown}");
    }
}
