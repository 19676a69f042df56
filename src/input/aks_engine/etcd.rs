//! etcd's flags, which exist only as a line of `setup-etcd.sh`.

use std::net::Ipv4Addr;

use super::Import;
use crate::error::{Error, Result};
use crate::input::flags;
use crate::input::shell::{self, Scope, Statement};
use crate::spec::{Etcd, Pairs, paths};

/// The script that holds the flags.
pub const SCRIPT: &str = "setup-etcd.sh";
/// What the line of flags starts with, in the script and in the defaults file that it writes.
pub const ARGUMENTS: &str = "DAEMON_ARGS=";
/// The script numbers masters by one digit of their names.
const MAX_MASTERS: u32 = 9;

impl Import<'_> {
    /// Reads a master's etcd member, or the address of the Cosmos DB that takes its place.
    pub(super) fn etcd(&mut self, hostname: &str) {
        let script = paths::script(SCRIPT);
        let cosmos_host = self.variables.optional("COSMOS_URI");
        if self.spec.is_master() {
            self.spec.cluster.external_etcd = cosmos_host.map(|host| format!("https://{host}:2379").into());
        }
        if !self.spec.is_master() || self.spec.cluster.external_etcd.is_some() {
            self.data.take(script);
            self.variables.ignore(&["ETCD_VERSION", "ETCD_DOWNLOAD_URL"]);
            return;
        }
        self.problems().set_origin("etcd.flags", script.display().to_string());
        let text = self.take_required(&script);
        let flags = text.and_then(|text| self.problems().take("etcd.flags", read_flags(&text, hostname)));
        // After an error, empty values let the rest be checked.
        self.spec.etcd = Some(Etcd {
            version: self.variables.required_as("ETCD_VERSION"),
            download_base: self.variables.required("ETCD_DOWNLOAD_URL").unwrap_or_default().into(),
            flags: flags.unwrap_or_default(),
            ..Etcd::default()
        });
    }
}

fn read_flags(script: &str, hostname: &str) -> Result<Pairs> {
    let statements = shell::parse(script)?;
    let mut scope = Scope::new();
    for (name, value) in statements.iter().filter_map(|statement| statement.words.first()?.assignment()) {
        if let Some(value) = value.literal() {
            scope.insert(name.into(), value.into());
        }
    }
    if scope.contains_key("MASTER_FIRSTADDR") {
        let Some(computed) = scale_set_variables(&scope, hostname) else {
            return Err(Error::input(format!("cannot work out which master {hostname} is; set --hostname")));
        };
        scope.extend(computed);
    }
    let Some(line) = statements.iter().rfind(|statement| echoes_arguments(statement, &scope)) else {
        return Err(Error::input("has no `echo DAEMON_ARGS=` line"));
    };
    if line.end != "|" && !line.is_redirected {
        return Err(Error::input("the DAEMON_ARGS line is truncated"));
    }
    let words: Option<Vec<_>> = line.words[1..].iter().map(|word| word.expand(&scope)).collect();
    let Some(words) = words else {
        return Err(Error::input(
            "the DAEMON_ARGS line uses a value that nodeboot cannot determine without running the script",
        ));
    };
    flags::read(&words.join(" ")[ARGUMENTS.len()..])
}

fn echoes_arguments(statement: &Statement, scope: &Scope) -> bool {
    let first_argument = statement.words.get(1).and_then(|word| word.expand(scope));
    matches!(statement.name(), Some("echo" | "/bin/echo"))
        && first_argument.is_some_and(|text| text.starts_with(ARGUMENTS))
}

/// What the script of a master in a scale set computes: consecutive blocks of addresses, numbered like the hosts.
fn scale_set_variables(scope: &Scope, hostname: &str) -> Option<Scope> {
    let number = |name: &str| scope.get(name)?.parse::<u32>().ok();
    let count = number("MASTER_COUNT")?.min(MAX_MASTERS);
    let block_size = number("IPADDRESS_COUNT")?;
    let port = number("ETCD_SERVER_PORT")?;
    let first: Ipv4Addr = scope.get("MASTER_FIRSTADDR")?.parse().ok()?;
    let address = |index: u32| Some(Ipv4Addr::from(u32::from(first).checked_add(block_size.checked_mul(index)?)?));

    let own_index = hostname.chars().last()?.to_digit(10).filter(|index| *index < count)?;
    let stem = &hostname[..hostname.len() - 1];
    let mut members = Vec::new();
    for index in 0..count {
        members.push(format!("{stem}{index}=https://{}:{port}", address(index)?));
    }
    Some(Scope::from([
        ("MASTER_VM_NAME".into(), hostname.into()),
        ("MASTER_INDEX".into(), own_index.to_string()),
        ("PRIVATE_IP".into(), address(own_index)?.to_string()),
        ("MASTER_URLS".into(), members.join(",")),
    ]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_line_of_flags_counts_with_its_variables_filled_in() {
        let script =
            "PORT=2379\necho DAEMON_ARGS=--name old >f\necho DAEMON_ARGS=--name \"m0\" --url x:${PORT} | tee f";
        assert_eq!(read_flags(script, "m0").unwrap(), Pairs::from_iter([("name", "m0"), ("url", "x:2379")]));
    }

    #[test]
    fn flags_that_are_cut_off_or_computed_are_never_guessed() {
        for (script, cause) in [
            ("echo DAEMON_ARGS=--name m0 --initial-clu", "truncated"),
            ("NAME=$(hostname)\necho DAEMON_ARGS=--name $NAME | tee f", "without running the script"),
            ("echo hello | tee f", "has no"),
        ] {
            assert!(read_flags(script, "m0").unwrap_err().to_string().contains(cause), "{script}");
        }
    }

    #[test]
    fn a_scale_set_master_gets_the_members_that_its_script_would_compute() {
        let script = "MASTER_VM_NAME=$(hostname)\nMASTER_FIRSTADDR=10.0.0.250\nMASTER_COUNT=3\nIPADDRESS_COUNT=31\n\
            ETCD_SERVER_PORT=2380\nMASTER_URLS=\"\"\n/bin/echo DAEMON_ARGS=--name $MASTER_VM_NAME --auto-tls \
            --listen-peer-urls \"https://$PRIVATE_IP:$ETCD_SERVER_PORT\" --initial-cluster $MASTER_URLS | tee x";
        let flags = read_flags(script, "m001").unwrap();
        assert_eq!(flags["listen-peer-urls"], "https://10.0.1.25:2380");
        assert_eq!(flags["auto-tls"], "true");
        let members = "m000=https://10.0.0.250:2380,m001=https://10.0.1.25:2380,m002=https://10.0.1.56:2380";
        assert_eq!(flags["initial-cluster"], members);
        assert!(read_flags(script, "m003").unwrap_err().to_string().contains("--hostname"));
    }
}
