//! The keys for packages, CAs and time.

use serde_json::Value;

use super::checks::{valid_name, valid_names, warn_of_other_keys};
use crate::input::cloud_config::values::{is_true, list, scalar, texts};
use crate::spec::Problems;
use crate::spec::machine::{Machine, Ntp};
use crate::x509::Certificate;

/// Reads these keys into `boot`.
pub fn read(document: &Value, boot: &mut Machine, problems: &mut Problems) {
    // Each has an older name that starts with `apt`.
    let switch = |key: &str| ["package", "apt"].iter().any(|start| is_true(&document[format!("{start}_{key}")]));
    boot.updates_packages = switch("update");
    boot.upgrades_packages = switch("upgrade");
    boot.reboots_if_required = switch("reboot_if_required");
    boot.packages = packages(document, problems);

    let cas = document.get("ca_certs").unwrap_or(&document["ca-certs"]);
    warn_of_other_keys(cas, "trusted remove_defaults", "ca_certs", problems);
    boot.removes_default_cas = is_true(&cas["remove_defaults"]) || is_true(&cas["remove-defaults"]);
    for pem in texts(&cas["trusted"]) {
        if let Some(certificate) = problems.take("ca_certs.trusted", Certificate::try_from(pem)) {
            boot.trusted_cas.push(certificate);
        }
    }
    if let Some(zone) = scalar(&document["timezone"]) {
        boot.timezone = problems.take("timezone", valid_name(zone, "/+"));
    }
    if let Some(settings) = document.get("ntp") {
        boot.ntp = ntp(settings, problems);
    }
}

/// An entry is a name, a name and a version in a list, or a list of those under `apt`.
fn packages(document: &Value, problems: &mut Problems) -> Vec<String> {
    let mut packages = Vec::new();
    for entry in list(document, "packages", problems) {
        warn_of_other_keys(entry, "apt", "packages", problems);
        let items = entry["apt"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice);
        let named = items.iter().filter(|item| !item.is_object()).map(|item| texts(item).join("="));
        packages.extend(valid_names(named.collect(), "=*+~:/^", "packages", problems));
    }
    packages
}

fn ntp(settings: &Value, problems: &mut Problems) -> Option<Ntp> {
    warn_of_other_keys(settings, "enabled ntp_client pools servers", "ntp", problems);
    let wants_chrony = match settings["ntp_client"].as_str() {
        None | Some("auto") => None,
        Some("chrony") => Some(true),
        Some("systemd-timesyncd") => Some(false),
        Some(_) => {
            problems.warn(
                "ntp.ntp_client",
                "nodeboot supports only chrony and systemd-timesyncd, and configures whichever is installed",
            );
            None
        }
    };
    let servers = valid_names(texts(&settings["servers"]), ":", "ntp", problems);
    let pools = valid_names(texts(&settings["pools"]), ":", "ntp", problems);
    let is_enabled = settings["enabled"].is_null() || is_true(&settings["enabled"]);
    is_enabled.then_some(Ntp { wants_chrony, servers, pools })
}
