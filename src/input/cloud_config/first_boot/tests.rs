use super::*;
use crate::spec::machine::{NewPassword, Partition, ScratchPartition, SwapSize};

/// The first boot that a cloud-config asks for, and the places of its errors.
fn parsed(text: &str) -> (Machine, Vec<String>) {
    let mut problems = Problems::default();
    (read(&[text.into()], &mut problems), problems.errors.into_iter().map(|error| error.place).collect())
}

#[test]
fn the_host_name_is_chosen_as_cloud_init_chooses_it() {
    for (text, expected) in [
        ("hostname: a.x", "a"),
        ("fqdn: b.x", "b"),
        ("hostname: a.x\nfqdn: b.x", "a.x"),
        ("hostname: a\nfqdn: b.x\nprefer_fqdn_over_hostname: true", "b.x"),
    ] {
        assert_eq!(parsed(text).0.hostname.as_deref(), Some(expected), "{text}");
    }
}

#[test]
fn only_a_word_for_true_or_false_changes_password_logins() {
    for (word, expected) in [("yes", Some(true)), ("off", Some(false)), ("unchanged", None), ("ture", None)] {
        assert_eq!(parsed(&format!("ssh_pwauth: {word}")).0.allows_passwords, expected, "{word}");
    }
}

#[test]
fn a_script_with_a_broken_line_does_not_run_at_all() {
    let (boot, errors) = parsed("bootcmd: [a]\nruncmd:\n- cd /data\n- echo note: this\n- touch done");
    let names: Vec<_> = boot.scripts.iter().map(|script| &script.name).collect();
    assert_eq!(names, ["bootcmd"]);
    assert_eq!(errors, ["runcmd[1]"]);
}

#[test]
fn a_list_of_users_leaves_the_default_user_out_unless_it_names_it() {
    for (text, is_left_out) in [("{}", false), ("users: [a]", true), ("users: a, default", false)] {
        assert_eq!(parsed(text).0.omits_default_user, is_left_out, "{text}");
    }
}

#[test]
fn a_user_with_a_bad_name_or_password_is_left_out_and_the_others_stand() {
    let (boot, errors) =
        parsed(r#"users: [{name: "a b"}, {name: b, passwd: "x\nroot:y"}, {name: c, no-create-home: true, uid: 7}]"#);
    assert_eq!(errors, ["users[0]", "users[1]"]);
    assert_eq!(boot.users[0].options, ["--uid=7", "--no-create-home"]);
    assert!(boot.users[0].is_locked);
}

#[test]
fn a_path_that_climbs_is_refused() {
    let (boot, errors) = parsed("write_files: [{path: etc/a}, {path: /etc/../a}]");
    assert_eq!(boot.files[0].spec.path, Path::new("/etc/a"));
    assert_eq!(errors, ["/etc/../a"]);
}

#[test]
fn a_partition_in_the_devices_name_wins_over_the_key() {
    for (keys, expected) in [
        ("device: sdb.2, partition: 3", Partition::Number(2)),
        ("device: /dev/sdb, partition: 3", Partition::Number(3)),
        ("device: sdb, partition: none", Partition::Whole),
        ("device: sdb", Partition::Any),
    ] {
        let (boot, _) = parsed(&format!("fs_setup: [{{filesystem: ext4, {keys}}}]"));
        assert!(boot.filesystems[0].volume.partition == expected, "{keys}");
    }
}

#[test]
fn a_layout_that_does_not_fit_its_disk_is_refused() {
    for (keys, fits) in [
        ("layout: [60, [41, 82]]", false),
        ("layout: [20, 20, 20, 20, 20]", false),
        ("layout: [20, 20, 20, 20, 20], table_type: gpt", true),
    ] {
        let (boot, errors) = parsed(&format!("disk_setup: {{sdb: {{{keys}}}}}"));
        assert_eq!(boot.layouts.len() == 1, fits, "{keys}");
        assert_eq!(errors.is_empty(), fits, "{keys}");
    }
}

fn warnings(text: &str) -> Vec<String> {
    let mut problems = Problems::default();
    read(&[text.into()], &mut problems);
    assert_eq!(problems.errors, []);
    problems.warnings.iter().map(ToString::to_string).collect()
}

#[test]
fn cluster_apis_disks_users_and_empty_keys_need_no_warning() {
    let text = "ntp:\n  enabled: true\n  servers:
users:
- {name: ops, passwd: $6$x, gecos: Ops, groups: 'docker, sudo', homedir: /home/ops, inactive: false, lock_passwd: false,
   shell: /bin/bash, primary_group: ops, sudo: 'ALL=(ALL) NOPASSWD:ALL', ssh_authorized_keys: [ssh-rsa AAAA]}
disk_setup:
  /dev/disk/azure/scsi1/lun0: {table_type: gpt, layout: true, overwrite: false}
fs_setup:
- {label: etcd_disk, filesystem: ext4, device: /dev/disk/azure/scsi1/lun0, extra_opts: [-E, lazy_itable_init=1]}
- {label: ephemeral0, filesystem: ext4, device: ephemeral0.1, replace_fs: ntfs}
mounts: [[LABEL=etcd_disk, /var/lib/etcddisk]]";
    assert_eq!(warnings(text), [""; 0]);
    assert_eq!(warnings("disk_setup:\nfs_setup:\nmounts:\n"), [""; 0]);
    let (boot, _) = parsed(text);
    assert_eq!(boot.users[0].options, ["--comment=Ops", "--home-dir=/home/ops", "--shell=/bin/bash", "--create-home"]);
    assert_eq!(boot.users[0].groups, ["docker", "sudo"]);
    assert_eq!(boot.filesystems[0].options, ["-E", "lazy_itable_init=1"]);
    assert_eq!(boot.scratch.partitions[0].label.as_deref(), Some("ephemeral0"));
    assert!(!boot.mounts[0].is_optional);
}

/// Each partition of the resource disk, as `number type place options`.
fn scratch(text: &str) -> Vec<String> {
    let line = |partition: &ScratchPartition| {
        let mount = partition.mount.iter().map(|mount| format!(" {} {:?}", mount.path.display(), mount.options));
        format!("{} {}{}", partition.number, partition.filesystem, mount.collect::<String>())
    };
    parsed(text).0.scratch.partitions.iter().map(line).collect()
}

#[test]
fn the_resource_disk_is_shared_out_as_the_three_keys_say() {
    let halves = "disk_setup: {ephemeral0: {layout: [66, [33, 82]], overwrite: true}}
fs_setup: [{device: ephemeral0.1, filesystem: xfs}, {device: ephemeral0, partition: 2, filesystem: swap}]
mounts: [[ephemeral0.2, none, swap, 'sw,x-systemd.requires=cloud-init.service']]";
    assert_eq!(warnings(halves), [""; 0]);
    assert_eq!(scratch(halves), ["1 xfs /mnt None", "2 swap none Some(\"sw\")"]);
    assert_eq!(scratch("mounts: [[ephemeral0, none, swap]]"), ["1 swap none None"]);
    assert_eq!(scratch("fs_setup: [{device: ephemeral0.1, filesystem: swap}]"), ["1 swap"]);
    assert_eq!(scratch("mounts: [[ephemeral0, null]]"), ["1 ext4"]);
    let labelled = "fs_setup: [{device: ephemeral0.1, filesystem: ext4, label: tmp}]\nmounts: [[LABEL=tmp, /scratch]]";
    assert_eq!(scratch(labelled), ["1 ext4 /scratch None"]);
    assert!(warnings("mounts: [[ephemeral0.2, none, swap]]")[0].contains("does not define partition 2"));
}

#[test]
fn an_alias_stands_for_its_device_in_every_key() {
    let (boot, errors) = parsed(
        "device_aliases: {store: /dev/disk/azure/scsi1/lun1, tmp: ephemeral0, short: sdd}
disk_setup: {store: {layout: true}, unknown: {layout: true}}
fs_setup: [{device: store.1, filesystem: ext4}, {device: short, filesystem: xfs}]
mounts: [[store.1, /srv], [tmp, /scratch]]",
    );
    assert_eq!(errors, ["disk_setup unknown"]);
    assert_eq!(boot.layouts[0].disk.to_string(), "LUN 1");
    let volumes: Vec<_> = boot.filesystems.iter().map(|filesystem| filesystem.volume.to_string()).collect();
    assert_eq!(volumes, ["LUN 1.1", "/dev/sdd"]);
    assert_eq!(boot.mounts[0].volume.as_ref().unwrap().to_string(), "LUN 1.1");
    assert!(boot.scratch.holds(Path::new("/scratch/a")));
}

#[test]
fn a_swap_file_has_its_size_in_any_unit() {
    for (keys, expected) in [
        ("size: 2G", Some(SwapSize::Exactly(2 << 30))),
        ("size: 1.5GiB", Some(SwapSize::Exactly(3 << 29))),
        ("size: 10485760", Some(SwapSize::Exactly(10 << 20))),
        ("size: auto, maxsize: 512MB", Some(SwapSize::Auto { limit: Some(512 << 20) })),
        ("size: 0", None),
    ] {
        let (boot, errors) = parsed(&format!("swap: {{{keys}}}"));
        assert_eq!((boot.swap_file.map(|file| file.size), errors.len()), (expected, 0), "{keys}");
    }
    for bad in ["{size: 2048}", "{size: lots}", "{size: -1G}", "{size: 1G, filename: swap}", "2G"] {
        assert_eq!(parsed(&format!("swap: {bad}")).1, ["swap"], "{bad}");
    }
}

#[test]
fn growing_can_be_turned_off_or_aimed_elsewhere() {
    for (text, partitions, grows_filesystem) in [
        ("{}", vec!["/"], true),
        ("growpart: {mode: off}", vec![], true),
        ("growpart: {mode: 'off', devices: [/]}\nresize_rootfs: false", vec![], false),
        ("growpart: {devices: [/dev/vdb1, /]}\nresize_rootfs: noblock", vec!["/dev/vdb1", "/"], true),
    ] {
        let growth = parsed(text).0.growth;
        assert_eq!(growth.partitions, partitions.iter().map(Path::new).collect::<Vec<_>>(), "{text}");
        assert_eq!(growth.grows_root_filesystem, grows_filesystem, "{text}");
    }
}

#[test]
fn users_may_be_a_map_and_a_snap_user_is_left_out() {
    let (boot, errors) = parsed("users: {a: {shell: /bin/sh, groups: {adm: }}, b: true, c: false, default: true}");
    assert_eq!(boot.users.iter().map(|user| &user.name).collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(boot.users[0].groups, ["adm"]);
    assert!(errors.is_empty() && !boot.omits_default_user);
    assert_eq!(warnings("users: [default, {snapuser: a@mail.example}]").len(), 1);
}

#[test]
fn every_repeated_key_is_warned_of_and_its_last_value_counts() {
    let text =
        "write_files: [{path: /a}]\nusers: [{name: a, name: b}]\nwrite_files: [{path: /b, content: x, content: z}]";
    let places: Vec<_> = warnings(text).iter().map(|warning| warning.split(':').next().unwrap().to_owned()).collect();
    assert_eq!(places, ["users[0].name", "write_files", "write_files[0].content"]);
    let (boot, _) = parsed(text);
    assert_eq!((boot.files.len(), &*boot.files[0].spec.text()), (1, "z"));
    assert_eq!(warnings("users: [&a {name: a, shell: /bin/sh}, {<<: *a, name: b}]"), [""; 0]);
}

#[test]
fn every_bare_mode_that_looks_octal_is_warned_of() {
    for (mode, count) in
        [("400", 1), ("440", 1), ("755", 1), ("0400", 0), ("'400'", 0), ("04755", 0), ("493", 0), ("0", 0)]
    {
        assert_eq!(warnings(&format!("write_files: [{{path: /a, permissions: {mode}}}]")).len(), count, "{mode}");
    }
    assert_eq!(parsed("write_files: [{path: /a, permissions: 4755}]").1, ["/a"]);
}

#[test]
fn a_key_that_is_left_out_has_its_reason_and_a_typo_its_suggestion() {
    let said = warnings("puppet: {}\nyum_repos: {}\nwrite-files: []");
    for (warning, words) in
        said.iter().zip(["configuration management", "distributions other than", "mean write_files?"])
    {
        assert!(warning.contains(words), "{warning}");
    }
    assert_eq!(said.len(), 3);
}

#[test]
fn a_password_is_clear_hashed_or_random_in_each_of_the_three_forms() {
    let passwords = |text: &str| -> Vec<String> {
        let line = |change: &NewPassword| {
            let kind = change.password.as_ref().map_or("random", |given| if given.is_hashed { "hash" } else { "text" });
            format!("{} {kind} {}", change.user.as_deref().unwrap_or("default"), change.expires)
        };
        parsed(text).0.passwords.iter().map(line).collect()
    };
    let users = "[{name: a, password: 'x:y', type: text}, {name: b, password: $6$s$h}, {name: c, type: RANDOM}]";
    let expected = ["a text true", "b hash true", "c random true"];
    assert_eq!(passwords(&format!("chpasswd: {{users: {users}}}")), expected);
    assert_eq!(passwords("chpasswd:\n  list: |\n    a:x:y\n    b:$6$s$h\n    c:R\n"), expected);
    assert_eq!(passwords("chpasswd: {list: ['a:old', 'a:$y$j$s$h']}"), ["a hash true"]);
    assert_eq!(passwords("password: 1234\nchpasswd: {expire: false}"), ["default text false"]);
}

#[test]
fn a_bad_password_or_host_key_is_refused_and_never_quoted() {
    for text in [
        "chpasswd: {list: [sesame]}",
        "chpasswd: {list: [{root: sesame}]}",
        "chpasswd: {list: ['open sesame:x']}",
        "chpasswd: {users: [{name: a, password: sesame}]}",
        r#"chpasswd: {users: [{name: a, password: "x\nroot:sesame", type: text}]}"#,
        "chpasswd: sesame",
        "ssh_keys: {rsa_private: sesame}",
    ] {
        let mut problems = Problems::default();
        let boot = read(&[text.into()], &mut problems);
        assert!(boot.passwords.is_empty() && boot.host_keys.is_empty() && problems.errors.len() == 1, "{text}");
        assert!(!format!("{problems:?}").contains("sesame"), "{text}");
    }
}

#[test]
fn a_power_state_that_is_not_understood_does_nothing() {
    for keys in ["delay: now", "mode: sleep", "mode: halt, delay: soon", "mode: halt, condition: []"] {
        let (boot, errors) = parsed(&format!("power_state: {{{keys}}}"));
        assert!(boot.ending.power.is_none() && errors == ["power_state"], "{keys}");
    }
    assert!(parsed("power_state: {mode: halt, condition: false}").0.ending.power.is_none());
    assert_eq!(parsed("power_state: {mode: halt, delay: '+5'}").0.ending.power.unwrap().delay_minutes, 5);
}

#[test]
fn the_names_in_the_hosts_file_are_chosen_as_cloud_init_chooses_them() {
    for (text, expected) in [
        ("hostname: a.x", [Some("a"), Some("a.x")]),
        ("fqdn: b.x", [Some("b"), Some("b.x")]),
        ("hostname: a\nfqdn: b.x", [Some("a"), Some("b.x")]),
        ("hostname: a", [Some("a"), None]),
    ] {
        let hosts = parsed(&format!("manage_etc_hosts: localhost\n{text}")).0.hosts_file.unwrap();
        assert_eq!([hosts.hostname.as_deref(), hosts.fqdn.as_deref()], expected, "{text}");
    }
}
