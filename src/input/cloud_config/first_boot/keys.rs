//! The top-level keys that nodeboot acts on, and why it leaves out each of cloud-init's others.

use serde_json::Value;

use crate::input::cloud_config::PLACE;
use crate::input::cloud_config::values::fields;
use crate::spec::{Problems, suggestion};

const HONOURED: &str = "apt apt_reboot_if_required apt_update apt_upgrade bootcmd ca_certs chpasswd device_aliases \
    disk_setup final_message fqdn fs_setup groups growpart hostname locale locale_configfile manage_etc_hosts \
    mount_default_fields mounts ntp package_reboot_if_required package_update package_upgrade packages password \
    power_state prefer_fqdn_over_hostname preserve_hostname resize_rootfs runcmd ssh_authorized_keys ssh_deletekeys \
    ssh_keys ssh_pwauth swap timezone users write_files";

/// Keys of cloud-init's, and what to tell somebody who uses one.
const LEFT_OUT: [(&str, &str); 13] = [
    ("ssh_genkeytypes", "it generates a host key of every type that sshd uses"),
    ("allow_public_ssh_keys create_hostname_file", "it always sets up the platform's SSH keys and /etc/hostname"),
    (
        "ansible chef mcollective puppet salt_minion",
        "it does not set up configuration management tools; use `packages` and `runcmd`",
    ),
    (
        "apk_repos rh_subscription rpi spacewalk yum_repo_dir yum_repos zypper",
        "that key is for distributions other than Debian and Ubuntu",
    ),
    (
        "autoinstall byobu_by_default drivers fan landscape lxd snap ubuntu_advantage ubuntu_pro",
        "it does not set up Ubuntu-specific services; use `runcmd`",
    ),
    (
        "apt_pipelining grub_dpkg keyboard manage_resolv_conf random_seed resolv_conf rsyslog wireguard",
        "use `write_files` and `runcmd`",
    ),
    (
        "apt_custom_sources_list apt_ftp_proxy apt_http_proxy apt_https_proxy apt_mirror apt_mirror_search \
         apt_mirror_search_dns apt_preserve_sources_list apt_proxy apt_sources",
        "that key is deprecated; move the setting under `apt`",
    ),
    ("ssh_import_id", "it does not fetch SSH keys from other sites; list them in `ssh_authorized_keys`"),
    ("disable_root disable_root_opts", "it leaves root's SSH keys as they are in the image"),
    (
        "authkey_hash no_ssh_fingerprints ssh ssh_fp_console_blacklist ssh_key_console_blacklist ssh_publish_hostkeys \
         ssh_quiet_keygen",
        "it neither prints nor publishes SSH keys",
    ),
    ("phone_home reporting", "it reports only to the platform; use `runcmd`"),
    ("system_info user", "the default user is the platform's admin; list others in `users`"),
    (
        "cloud_config_modules cloud_final_modules cloud_init_modules datasource datasource_list disable_ec2_metadata \
         launch_index migrate output updates vendor_data",
        "that is a setting of cloud-init itself",
    ),
];

/// The keys by which a part says how it is merged with those before it.
pub const MERGE_KEYS: [&str; 2] = ["merge_how", "merge_type"];

/// Whether nodeboot acts on this top-level key.
pub fn acts_on(key: &str) -> bool {
    // cloud-init knows only this one under both spellings.
    HONOURED.split_whitespace().any(|name| name == key) || key == "ca-certs"
}

/// Warns of each key of `document` that nodeboot does not act on. A dash may stand for an underscore.
pub fn warn_of_others(document: &Value, problems: &mut Problems) {
    for (key, _) in fields(document) {
        let is_among = |names: &str| names.split_whitespace().any(|name| name == key.replace('-', "_"));
        if acts_on(key) || MERGE_KEYS.contains(&key.as_str()) {
            continue;
        }
        let advice = match LEFT_OUT.iter().find(|(names, _)| is_among(names)) {
            Some((_, reason)) => Some((*reason).to_owned()),
            None => suggestion(key, HONOURED.split_whitespace()),
        };
        let advice = advice.map(|advice| format!(": {advice}")).unwrap_or_default();
        problems.warn(PLACE, format!("nodeboot does not act on `{key}`{advice}"));
    }
}
