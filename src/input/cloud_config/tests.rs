use super::*;
use crate::spec::DiskAddress;

fn parsed(text: &str) -> (CloudConfig, Problems) {
    let mut problems = Problems::default();
    (read(text, &mut problems).unwrap(), problems)
}

#[test]
fn a_later_entry_replaces_a_file_or_adds_to_it() {
    let (config, _) = parsed(
        "write_files:
        - {path: /a, content: lost}
        - {path: /a, content: !!binary b25l}
        - {path: /a, content: IHR3bw==, encoding: B64, append: yes}",
    );
    let [file] = &config.files[..] else { panic!("{:?}", config.files) };
    assert_eq!(file.text(), "one two");
    assert!(!file.append);
}

#[test]
fn an_end_marker_within_a_binary_value_is_not_part_of_it() {
    let (config, _) = parsed("write_files:\n- path: /a\n  content: !!binary |\n    b25l\n\n    #EOF\n");
    assert_eq!(config.files[0].text(), "one");
}

#[test]
fn a_mode_without_its_leading_zero_is_decimal_and_is_warned_of() {
    let (config, problems) = parsed(
        "write_files: [{path: /a, permissions: 0644}, {path: /b, permissions: '644'}, {path: /c, permissions: 644}]",
    );
    let modes: Vec<_> = config.files.iter().map(|file| file.mode.0).collect();
    assert_eq!(modes, [0o644, 0o644, 644]);
    assert_eq!(problems.warnings.len(), 1);
}

#[test]
fn a_broken_file_is_not_reported_again_as_missing() {
    let (config, mut problems) = parsed("write_files: [{path: /a, content: '%', encoding: base64}]");
    config.report_missing("/a", &mut problems);
    config.report_missing("/b", &mut problems);
    let places: Vec<_> = problems.errors.iter().map(|error| &error.place).collect();
    assert_eq!(places, ["/a", "/b"]);
}

#[test]
fn a_mount_joins_the_disk_that_it_names_and_the_resource_disk_is_left_alone() {
    let (config, _) = parsed(
        "fs_setup:
- {device: /dev/disk/azure/scsi1/lun0, filesystem: ext4, label: data}
- {device: /dev/disk/azure/scsi1/lun1-part1, filesystem: ext4}
- {device: ephemeral0, filesystem: ext4}
mounts: [[LABEL=data, /a], [/dev/disk/azure/data/by-lun/1, /b], [ephemeral0, /mnt], ['server:/share', /c, nfs]]",
    );
    let disks: Vec<_> = config.disks.into_iter().map(|disk| (disk.device, disk.mount_point.unwrap())).collect();
    assert_eq!(disks, [(DiskAddress::Lun(0), "/a".into()), (DiskAddress::Lun(1), "/b".into())]);
    let others: Vec<_> = config.mounts.iter().map(|mount| &mount.source).collect();
    assert_eq!(others, ["server:/share"]);
}

#[test]
fn a_disk_with_several_partitions_is_not_formatted_whole() {
    let (config, _) =
        parsed("disk_setup: {/dev/sdc: {layout: [50, 50]}}\nfs_setup: [{device: /dev/sdc.1, filesystem: ext4}]");
    assert!(config.disks.is_empty());
}

#[test]
fn each_word_of_a_command_in_a_list_is_quoted() {
    let (config, _) = parsed("runcmd: [echo $HOME, null, [echo, \"it's $HOME\", 1]]");
    assert_eq!(config.runcmd, ["echo $HOME", r"'echo' 'it'\''s $HOME' '1'"]);
}
