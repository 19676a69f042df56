//! The certificates that a master's config needs and lacks.

use std::collections::BTreeSet;

use super::node_directory::{NodeDirectory, spec_of};
use crate::command::init::directory::Slot;
use crate::command::init::keys::{Authorities, OwnPair};
use crate::error::{Error, Result};
use crate::spec::Master;
use crate::x509::{self, Authority, Certificate, KeyPair};

/// Whether the certificate in a slot is that of `authority`.
fn is_authority(node: &NodeDirectory, pointer: &str, authority: &Authority) -> bool {
    let bundle = node.get(&Slot::new(pointer, "")).unwrap_or_default();
    Certificate::all_in(&bundle).iter().any(|ca| ca.has_key_of(&authority.pair.cert))
}

/// Issues what a master lacks, and returns the usual names of the new certificates' files.
///
/// A new master gets pairs of its own. One in service keeps its keys, and any name that was added to a certificate by hand.
pub fn issue(node: &mut NodeDirectory, authorities: &Authorities) -> Result<Vec<String>> {
    if !is_authority(node, "/cluster/ca", &authorities.ca) {
        let error = Error::input(format!("the CA of {} is not the one in keys/", node.name));
        return Err(error.remedy("Nothing was changed. Put the cluster's current CA certificate and key in keys/."));
    }
    // That of an etcd which runs elsewhere is not ours.
    let has_own_etcd = is_authority(node, "/pki/etcdCa", &authorities.etcd_ca);
    let etcd_key = Slot::new("/pki/etcdCaKey", "etcd-ca.key");
    if has_own_etcd
        && node.config["cluster"]["externalEtcd"].is_null()
        && node.config.pointer(&etcd_key.pointer).is_none()
    {
        node.put(&etcd_key, authorities.etcd_ca.pair.key.expose());
    }

    let (master, spec) = (node.master()?, spec_of(&node.config));
    let was = Master {
        ip: node.before["node"]["ip"].as_str().and_then(|ip| ip.parse().ok()).unwrap_or(master.ip),
        ..master.clone()
    };
    let mut issued = Vec::new();
    for own in OwnPair::ALL.into_iter().filter(|own| has_own_etcd || !own.is_etcds()) {
        let [cert, key] = own.slots();
        let Some(old) = pair_in(node, &cert, &key).filter(|_| !node.is_new) else {
            let pair = authorities.issue(own, &master, &spec)?;
            node.put(&cert, pair.cert.pem());
            node.put(&key, pair.key.expose());
            issued.push(cert.file);
            continue;
        };
        let names = names_after(&old.cert, &own.names(&was, &spec_of(&node.before)), own.names(&master, &spec));
        if let Some(new) = successor(&old, names, authorities.of(own))? {
            node.put(&cert, new.pem());
            issued.push(cert.file);
        }
    }
    Ok(issued)
}

/// Gives the admin's certificate, which all masters share, new dates if it needs them. Returns it, old and new.
pub fn renew_admin(masters: &mut [&mut NodeDirectory], ca: &Authority) -> Result<Option<(Certificate, Certificate)>> {
    let (cert, key) = (Slot::new("/pki/admin/cert", "admin.crt"), Slot::new("/pki/admin/key", "admin.key"));
    let Some(old) = masters.first().and_then(|first| pair_in(first, &cert, &key)) else { return Ok(None) };
    let Some(new) = successor(&old, None, ca)? else { return Ok(None) };
    for master in masters {
        if pair_in(master, &cert, &key).is_some_and(|own| own.cert.has_key_of(&new)) {
            master.put(&cert, new.pem());
        }
    }
    Ok(Some((old.cert, new)))
}

fn pair_in(node: &NodeDirectory, cert: &Slot, key: &Slot) -> Option<KeyPair> {
    KeyPair::matching(node.get(cert)?.as_bytes(), node.get(key)?.as_bytes())
}

/// The names that a certificate is to have, unless it has just those: the `needed`, and its own but for those that
/// only the old config needed.
fn names_after(cert: &Certificate, needed_before: &BTreeSet<String>, needed: BTreeSet<String>) -> Option<Vec<String>> {
    let own: BTreeSet<_> = cert.names().iter().cloned().collect();
    let names = &(&own - needed_before) | &needed;
    if names == own { None } else { Some(Vec::from_iter(names)) }
}

/// The certificate that takes the place of one which lacks `names`, or has expired or is about to.
fn successor(old: &KeyPair, names: Option<Vec<String>>, ca: &Authority) -> Result<Option<Certificate>> {
    match names {
        Some(names) => ca.with_names(old, names).map(Some),
        None if old.cert.expires_soon() && old.cert.is_issued_by(&ca.pair.cert) => {
            x509::with_new_dates(&old.cert, &ca.pair.key).map(Some)
        }
        None => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::testing;

    #[test]
    fn a_name_that_was_added_by_hand_stays_and_one_that_has_left_the_config_goes() {
        let cert = testing::server(&testing::authority("ca"), &["old", "same", "by-hand"]).cert;
        let set = |names: [&str; 2]| BTreeSet::from(names.map(String::from));
        assert_eq!(
            names_after(&cert, &set(["old", "same"]), set(["new", "same"])).unwrap(),
            ["by-hand", "new", "same"]
        );
        assert_eq!(names_after(&cert, &set(["old", "same"]), set(["old", "same"])), None);
    }
}
