//! The keys for the machine's names, `/etc/hosts` and the locale.

use std::path::PathBuf;

use serde_json::Value;

use super::checks::valid_name;
use crate::input::cloud_config::values::{is_false, is_true, scalar};
use crate::spec::Problems;
use crate::spec::machine::{HostsFile, Locale, Machine};
use crate::spec::validate::is_below_root;

/// Reads these keys into `boot`.
pub fn read(document: &Value, boot: &mut Machine, problems: &mut Problems) {
    boot.hostname = hostname(document, problems);
    boot.keeps_hostname = is_true(&document["preserve_hostname"]);
    boot.hosts_file = hosts_file(document, problems);
    boot.locale = locale(document, problems);
}

fn hostname(document: &Value, problems: &mut Problems) -> Option<String> {
    let first_label = |name: String| name.split('.').next().unwrap_or("").to_owned();
    let prefers_fqdn = is_true(&document["prefer_fqdn_over_hostname"]);
    let chosen = match (scalar(&document["hostname"]), scalar(&document["fqdn"])) {
        (hostname, fqdn) if prefers_fqdn => fqdn.or(hostname)?,
        (Some(hostname), Some(_)) => hostname,
        (hostname, fqdn) => first_label(hostname.or(fqdn)?),
    };
    problems.take("hostname", valid_name(chosen, ""))
}

fn hosts_file(document: &Value, problems: &mut Problems) -> Option<HostsFile> {
    let setting = &document["manage_etc_hosts"];
    if setting.is_null() || is_false(setting) {
        return None;
    }
    let is_whole = is_true(setting) || setting == "template";
    if !is_whole && setting != "localhost" {
        problems.error("manage_etc_hosts", "must be true, false or localhost");
        return None;
    }
    let mut name = |key: &str| problems.take(key, scalar(&document[key]).map(|name| valid_name(name, "")).transpose());
    let (hostname, fqdn) = match (name("hostname")?, name("fqdn")?) {
        (Some(hostname), Some(fqdn)) => (Some(hostname), Some(fqdn)),
        (Some(hostname), None) if !hostname.contains('.') => (Some(hostname), None),
        (Some(fqdn), None) | (None, Some(fqdn)) => (fqdn.split('.').next().map(str::to_owned), Some(fqdn)),
        (None, None) => (None, None),
    };
    Some(HostsFile { is_whole, hostname, fqdn })
}

fn locale(document: &Value, problems: &mut Problems) -> Option<Locale> {
    let setting = &document["locale"];
    // Either switch leaves the image's locale.
    if setting.is_null() || is_false(setting) || is_true(setting) {
        return None;
    }
    let name = problems.take("locale", valid_name(scalar(setting).unwrap_or_default(), "@"))?;
    let file = PathBuf::from(scalar(&document["locale_configfile"]).unwrap_or("/etc/default/locale".into()));
    if !is_below_root(&file) {
        problems.error("locale_configfile", "must be an absolute path below /");
        return None;
    }
    Some(Locale { name, file })
}
