//! This machine's names in `/etc/hosts`.

use crate::builder::first_boot::BootBuilder;
use crate::engine::step::StepName;
use crate::order::phase::Phase;
use crate::resource::entry::Unowned;
use crate::resource::file::{File, Wanted};
use crate::spec::machine::{HostsFile, Instance};

const PATH: &str = "/etc/hosts";
/// The address that Debian gives a machine's own name.
const OWN_ADDRESS: &str = "127.0.1.1";
const NOTICE: &str = "# Written at every boot, as the user data's `manage_etc_hosts` asks. Changes to it are lost.";
const STANDARD_LINES: &str = "127.0.0.1 localhost

::1 localhost ip6-localhost ip6-loopback
ff02::1 ip6-allnodes
ff02::2 ip6-allrouters
";

/// Adds the step that keeps the file, at every boot.
pub fn add(plan: &mut BootBuilder<'_>, hosts: &HostsFile, instance: Option<&Instance>) {
    let running = Some(plan.base().facts.network.hostname.clone()).filter(|name| !name.is_empty());
    let own = instance.and_then(|instance| instance.hostname.clone()).or(running);
    let short = own.as_ref().and_then(|name| name.split('.').next()).map(str::to_owned);
    let file = match (hosts.fqdn.clone().or(own), hosts.hostname.clone().or(short)) {
        (Some(fqdn), Some(hostname)) if hosts.is_whole => {
            File::new(PATH, format!("{NOTICE}\n{OWN_ADDRESS} {fqdn} {hostname}\n{STANDARD_LINES}"))
        }
        (Some(fqdn), Some(hostname)) => {
            File::edited(PATH, move |text| with_own_line(text.unwrap_or_default(), &fqdn, &hostname))
        }
        _ => File::composed(PATH, |_, _| Ok(Wanted::Unknown)),
    };
    plan.next_turn();
    plan.every_boot(Phase::Network, StepName::task("hosts-file", "names in /etc/hosts"), Unowned(file));
}

/// `text` with a line for these names at its end. `None` if it has one.
fn with_own_line(text: &str, fqdn: &str, hostname: &str) -> Option<String> {
    let has_names = |line: &str| {
        let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
        words.next() == Some(OWN_ADDRESS) && words.next() == Some(fqdn) && words.any(|alias| alias == hostname)
    };
    if text.lines().any(has_names) {
        return None;
    }
    let own = format!("{OWN_ADDRESS} {fqdn} {hostname}");
    Some(text.lines().chain([own.as_str()]).map(|line| format!("{line}\n")).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_line_is_added_once_and_every_other_stays() {
        let added = with_own_line("10.0.0.1 db\n#127.0.1.1 a.x a", "a.x", "a").unwrap();
        assert_eq!(added, "10.0.0.1 db\n#127.0.1.1 a.x a\n127.0.1.1 a.x a\n");
        assert_eq!(with_own_line(&added, "a.x", "a"), None);
    }
}
