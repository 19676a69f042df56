//! The refusal of another cluster's config on a node that belongs to one.
//!
//! Such a config has another CA than the node, but so has the node's own after a rotation by another tool. The
//! secrets that no rotation of certificates touches tell the two apart.

use std::path::PathBuf;

use super::certificates::is_in_use;
use super::encryption_key;
use super::files::{bytes, parse_certificate};
use crate::secret::{Address, Secret};
use crate::spec::{Problems, Spec, gce, paths};
use crate::sys::root::Root;
use crate::x509::Certificate;
use crate::{facts, x509};

/// Notes an error if `given` is another cluster's config, and returns whether it is. `saved` is the node's own.
pub fn refuse(root: &Root, saved: Option<&Spec>, given: &Spec, problems: &mut Problems) -> bool {
    let Some(sign) = sign_of_another_cluster(root, saved, given) else { return false };
    let message = format!(
        "is not this node's CA, and {sign}, so this is another cluster's config; apply this node's own config \
         instead. To move the node to that cluster, run `nodeboot reset` first. To rotate the keys of its current \
         cluster, pass --replace-pki"
    );
    problems.error("cluster.ca", message);
    true
}

/// What shows `given` to be another cluster's, in words.
fn sign_of_another_cluster(root: &Root, saved: Option<&Spec>, given: &Spec) -> Option<&'static str> {
    let ca = given.cluster.ca.as_ref()?;
    let has_served = facts::has_served(root);
    let own_cas = own_cas(root, if has_served { saved } else { None });
    let given_cas = Certificate::all_in(ca.pem());
    let is_given = |own: &Certificate| given_cas.iter().any(|given| given.has_key_of(own));
    if own_cas.is_empty() || own_cas.iter().any(is_given) || has_signing_key(root, given) {
        return None;
    }

    let tokens = tokens(given);
    let are_tokens_known = tokens.iter().all(|token| is_known_token(root, saved, token));
    // Until a node has served, the installed keys simply win. But they cannot keep a token out.
    if !has_served {
        let was_saved = saved.and_then(|saved| saved.cluster.ca.as_ref()).is_some_and(|saved| saved.has_key_of(ca));
        return (!are_tokens_known && !was_saved).then_some("the tokens differ too");
    }
    let is_key_known = encryption_key::is_known(root, saved, given);
    if is_key_known == Some(false) {
        Some("the encryption key differs too")
    } else if !are_tokens_known {
        Some("the tokens differ too")
    } else if is_key_known == Some(true) || !tokens.is_empty() {
        None
    } else if saved.is_some_and(|saved| place(saved) != place(given)) {
        Some("the API server or resource group differs too")
    } else if own_cas.iter().all(|own| own.not_before < ca.not_before) {
        // A rotation leaves the input with the older CA.
        Some("is not a CA that the node had before")
    } else {
        None
    }
}

/// The valid CAs that are this node's: the installed ones if they have signed anything here, and the saved config's.
fn own_cas(root: &Root, saved: Option<&Spec>) -> Vec<Certificate> {
    let installed = bytes(root, paths::cert("ca")).and_then(parse_certificate).filter(|ca| is_in_use(root, ca));
    let bundles = installed.iter().chain(saved.and_then(|saved| saved.cluster.ca.as_ref()));
    bundles.flat_map(|bundle| Certificate::all_in(bundle.pem())).filter(|ca| !ca.has_expired()).collect()
}

/// Whether the config has this master's key for service account tokens. Whoever has that can log in as anybody.
fn has_signing_key(root: &Root, given: &Spec) -> bool {
    let der = |key: &Secret| x509::key_der(key).ok();
    let installed = root.text(paths::key("service-account")).and_then(|key| der(&Secret::new(key)));
    installed.is_some() && installed == given.pki.service_account_key.as_ref().and_then(der)
}

fn tokens(spec: &Spec) -> Vec<&Secret> {
    spec.cluster.tokens.iter().map(|entry| &entry.token).chain(&spec.cluster.bootstrap_token).collect()
}

/// Whether this node logs in with a token, or accepts it, already.
fn is_known_token(root: &Root, saved: Option<&Spec>, token: &Secret) -> bool {
    let files: [PathBuf; 5] = [
        paths::BOOTSTRAP_KUBECONFIG.into(),
        paths::KUBELET_KUBECONFIG.into(),
        paths::KUBE_PROXY_KUBECONFIG.into(),
        "/etc/kubernetes/known_tokens.csv".into(),
        PathBuf::from(gce::KEPT).join("known_tokens.csv"),
    ];
    saved.is_some_and(|saved| tokens(saved).contains(&token))
        || files.iter().filter_map(|file| root.text(file)).any(|text| text.contains(token.expose()))
}

/// Where a cluster is. It is all that tells the agents of two of aks-engine's clusters apart.
fn place(spec: &Spec) -> (Option<&Address>, Option<[&String; 2]>) {
    (spec.cluster.server.as_ref(), spec.azure.as_ref().map(|azure| [&azure.subscription_id, &azure.resource_group]))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::command::load::testing::Machine;
    use crate::spec::testing::{CA, PAIR, TestCa, agent, master};

    const OWN_KEY: &str = "pki.encryptionKey=own";
    const OWN_TOKEN: &str = "cluster.bootstrapToken=abcdef.0123456789abcdef";
    const OTHER_TOKEN: &str = "cluster.bootstrapToken=uvwxyz.0123456789abcdef";
    const NO_TOKEN: &str = "cluster.bootstrapToken=null";

    /// A node in service whose certificates are under `ca`.
    fn node_under(ca: &TestCa) -> Machine {
        let machine = Machine::new();
        machine.write(facts::PROVISIONED_MARKER, "");
        machine.install("ca", &ca.pair);
        machine.install("client", &ca.issue("client", -1..99));
        machine
    }

    fn under(ca: &TestCa, mut spec: Spec) -> Spec {
        spec.cluster.ca = Some(ca.pair.cert.clone());
        spec
    }

    fn is_refused(machine: &Machine, saved: Option<&Spec>, given: &Spec) -> bool {
        let mut problems = Problems::default();
        let is_refused = refuse(&machine.root, saved, given, &mut problems);
        assert_eq!(problems.errors.len(), usize::from(is_refused));
        is_refused
    }

    #[test]
    fn under_another_ca_a_masters_config_must_have_its_signing_key_or_its_other_secrets() {
        let own = TestCa::new("own");
        let saved = under(&own, master(&[OWN_KEY, OWN_TOKEN]));
        for (has_signing_key, settings, expected) in [
            (false, ["pki.encryptionKey=other", OTHER_TOKEN], true),
            (false, ["pki.encryptionKey=other", OWN_TOKEN], true),
            (false, [OWN_KEY, OTHER_TOKEN], true),
            (false, [OWN_KEY, "cluster.tokens=[{user: admin, token: other}]"], true),
            (false, [OWN_KEY, OWN_TOKEN], false),
            (true, [OWN_KEY, OTHER_TOKEN], false),
        ] {
            let machine = node_under(&own);
            let signing_key = if has_signing_key { &PAIR.key } else { &own.pair.key };
            machine.write(paths::key("service-account"), signing_key.expose());
            assert_eq!(is_refused(&machine, Some(&saved), &master(&settings)), expected, "{settings:?}");
        }
    }

    #[test]
    fn an_agents_config_from_before_a_rotation_is_known_by_its_ca_and_later_by_its_token() {
        let rotated = TestCa::new("rotated");
        let machine = node_under(&rotated);
        assert!(!is_refused(&machine, Some(&agent(&[])), &agent(&[OTHER_TOKEN])));
        let saved = under(&rotated, agent(&[]));
        assert!(!is_refused(&machine, Some(&saved), &agent(&[])));
        assert!(is_refused(&machine, Some(&saved), &agent(&[OTHER_TOKEN])));
    }

    #[test]
    fn the_installed_files_tell_when_the_saved_config_is_lost() {
        let machine = node_under(&TestCa::new("rotated"));
        machine.write(paths::BOOTSTRAP_KUBECONFIG, "token: abcdef.0123456789abcdef");
        assert!(!is_refused(&machine, None, &agent(&[])));
        assert!(is_refused(&machine, None, &agent(&[OTHER_TOKEN])));
    }

    #[test]
    fn a_config_with_no_lasting_secret_must_be_for_the_same_server_and_under_no_newer_ca() {
        let own = TestCa::new("own");
        let machine = node_under(&own);
        let saved = under(&own, agent(&[NO_TOKEN]));
        let is_refused = |not_before, settings: &[&str]| {
            let mut given = agent(settings);
            given.cluster.ca.as_mut().unwrap().not_before = not_before;
            is_refused(&machine, Some(&saved), &given)
        };
        let day = Duration::from_secs(24 * 3600);
        assert!(!is_refused(own.pair.cert.not_before - day, &[NO_TOKEN]));
        assert!(is_refused(own.pair.cert.not_before - day, &[NO_TOKEN, "cluster.server=https://other.test"]));
        assert!(is_refused(own.pair.cert.not_before + day, &[NO_TOKEN]));
    }

    #[test]
    fn a_bundle_that_holds_the_nodes_ca_is_its_own() {
        let own = TestCa::new("own");
        let mut given = agent(&[OTHER_TOKEN]);
        given.cluster.ca = Some(format!("{}{}", CA.pair.cert.pem(), own.pair.cert.pem()).try_into().unwrap());
        assert!(!is_refused(&node_under(&own), None, &given));
    }

    #[test]
    fn a_node_that_logs_in_by_token_alone_is_bound_by_its_saved_ca() {
        let machine = Machine::new();
        let saved = under(&TestCa::new("own"), agent(&[]));
        assert!(!is_refused(&machine, Some(&saved), &agent(&[OTHER_TOKEN])), "it has not served yet");
        machine.write(facts::PROVISIONED_MARKER, "");
        machine.write(paths::key("kubeletserver"), "");
        assert!(is_refused(&machine, Some(&saved), &agent(&[OTHER_TOKEN])));
    }
}
