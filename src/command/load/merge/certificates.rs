//! Which certificates and keys a node gets: the input's, or those that are installed.

use std::path::PathBuf;

use super::files::{HOW_TO_REPLACE, bytes, parse_certificate};
use crate::facts::Facts;
use crate::secret::{Secret, Url};
use crate::spec::{Pki, ProblemKind, Problems, Spec, etcd, kubeconfig, paths, validate};
use crate::sys::root::Root;
use crate::x509;
use crate::x509::{Certificate, KeyPair};

/// Puts into `spec` each installed pair that is valid and no older than the input's.
///
/// Another CA that is in use wins whatever its date, for replacing it would cut the node off from its cluster.
pub fn keep(root: &Root, facts: &Facts, spec: &mut Spec, problems: &mut Problems) {
    // With no member there is no peer certificate to choose, so the default name will do.
    let member = etcd::defaults::completed(spec, facts).unwrap_or_default();
    let admin_kubeconfig = admin_kubeconfig(spec, facts);
    let login = spec.cluster.admin_login();
    let names = needed_names(spec);
    let Some(ca) = &mut spec.cluster.ca else { return };
    let pki = &mut spec.pki;

    let mut cluster = CertificateSet::choose_ca(root, "ca", ca, &names);
    cluster.choose_ca_key("ca", &mut pki.ca_key);
    cluster.choose_file("client", &mut pki.client);
    cluster.choose_file("apiserver-client", &mut pki.api_server_client);
    cluster.choose_api_server(pki);
    for (name, given, path) in [
        ("admin", &mut pki.admin, admin_kubeconfig),
        ("controller-manager", &mut pki.controller_manager, Some(paths::kubeconfig("controller-manager"))),
        ("scheduler", &mut pki.scheduler, Some(paths::kubeconfig("scheduler"))),
    ] {
        if let Some(given) = given {
            let installed = path.and_then(|path| kubeconfig::pair_in(&root.text(path)?, &login));
            cluster.choose(&format!("{name}'s kubeconfig"), given, installed);
        }
    }
    cluster.choose_signing_key(&mut pki.service_account_key);

    let mut etcds_own = pki.etcd_ca.as_mut().map(|ca| CertificateSet::choose_ca(root, "etcd-ca", ca, &names));
    let etcds = etcds_own.as_mut().unwrap_or(&mut cluster);
    etcds.choose_ca_key("etcd-ca", &mut pki.etcd_ca_key);
    etcds.choose_file("etcdserver", &mut pki.etcd_server);
    etcds.choose_file("etcdclient", &mut pki.etcd_client);
    etcds.choose_file(member.peer_name(), &mut pki.etcd_peer);

    cluster.report(problems);
    if let Some(set) = etcds_own {
        set.report(problems);
    }
}

/// The names and addresses that the config asks of a server's certificate.
fn needed_names(spec: &Spec) -> Vec<String> {
    let servers = [&spec.cluster.server, &spec.cluster.admin_server].into_iter().flatten();
    let mut names: Vec<_> = servers.filter_map(|url| Some(url.parse::<Url>().ok()?.hostname().to_owned())).collect();
    names.extend(spec.node.ip.map(|address| address.to_string()));
    names.extend(spec.cluster.api_server_names.iter().map(|name| validate::certificate_name(name)));
    names
}

fn admin_kubeconfig(spec: &Spec, facts: &Facts) -> Option<PathBuf> {
    if spec.is_built_in() {
        return Some(paths::ADMIN_KUBECONFIG.into());
    }
    Some(paths::admin_kubeconfig(spec.node.admin_user.as_ref()?, facts.installed.admin_home.as_deref()))
}

/// A CA, and what was found of the certificates under it.
struct CertificateSet<'a> {
    root: &'a Root,
    ca: Certificate,
    /// An installed certificate that lacks one of these gives way to the input's, if that has it.
    needed_names: &'a [String],
    /// The CA is the installed one, and not the input's.
    has_other_ca: bool,
    /// The CA's file, if it is missing or damaged.
    lost: Option<PathBuf>,
    /// Valid pairs under some other CA.
    strays: Vec<String>,
    /// What is installed, and wins.
    kept: Vec<String>,
    /// What is usable neither on the node nor in the input.
    broken: Vec<String>,
}

impl<'a> CertificateSet<'a> {
    /// Starts a set under the `given` CA, or under the installed one, which then takes its place.
    fn choose_ca(root: &'a Root, name: &str, given: &mut Certificate, needed_names: &'a [String]) -> Self {
        let installed = bytes(root, paths::cert(name)).and_then(parse_certificate);
        let lost = installed.is_none().then(|| paths::cert(name));
        let mut kept = Vec::new();
        if let Some(installed) = installed
            && !installed.has_expired()
            && installed.der() != given.der()
            && is_in_use(root, &installed)
        {
            *given = installed;
            kept.push(name.to_owned());
        }
        let has_other_ca = !kept.is_empty();
        Self { root, ca: given.clone(), needed_names, has_other_ca, lost, strays: Vec::new(), kept, broken: Vec::new() }
    }

    fn choose_ca_key(&mut self, name: &str, given: &mut Option<Secret>) {
        if self.has_other_ca
            && let Some(given) = given
        {
            match installed_pair(self.root, name) {
                Some(installed) => *given = installed.key,
                None => self.broken.push(format!("{name}.key")),
            }
        }
    }

    fn choose_api_server(&mut self, pki: &mut Pki) {
        let Some(cert) = &mut pki.api_server_cert else { return };
        if let Some(key) = &mut pki.api_server_key {
            let mut pair = KeyPair { cert: cert.clone(), key: key.clone() };
            self.choose("apiserver", &mut pair, installed_pair(self.root, "apiserver"));
            *cert = pair.cert;
            *key = pair.key;
        } else if cert.has_expired() || (self.has_other_ca && !cert.is_issued_by(&self.ca)) {
            // Nothing on an agent reads it, so a rotation leaves it behind.
            pki.api_server_cert = None;
        }
    }

    /// The key of service account tokens has no date, so any sound one that is installed wins.
    fn choose_signing_key(&mut self, given: &mut Option<Secret>) {
        let Some(given) = given else { return };
        let Some(installed) = bytes(self.root, paths::key("service-account")) else { return };
        let installed = Secret::new(String::from_utf8_lossy(&installed));
        if *given != installed && x509::check_key(&installed).is_ok() {
            *given = installed;
            self.kept.push("service-account".into());
        }
    }

    /// Chooses between the input's pair, if it has one, and that in the files of this stem.
    fn choose_file(&mut self, name: &str, given: &mut Option<KeyPair>) {
        if let Some(given) = given {
            self.choose(name, given, installed_pair(self.root, name));
        }
    }

    /// `installed` has not expired.
    fn choose(&mut self, name: &str, given: &mut KeyPair, installed: Option<KeyPair>) {
        let is_given_usable = given.cert.is_issued_by(&self.ca) && !given.cert.has_expired();
        if let Some(installed) = installed {
            if installed.cert.is_issued_by(&self.ca) {
                let lacks_name =
                    self.needed_names.iter().any(|name| given.cert.covers(name) && !installed.cert.covers(name));
                let wins = !is_given_usable || (installed.cert.not_before >= given.cert.not_before && !lacks_name);
                if wins && installed.cert.der() != given.cert.der() {
                    *given = installed;
                    self.kept.push(name.into());
                }
                return;
            }
            self.strays.push(name.into());
        }
        if !is_given_usable {
            self.broken.push(name.into());
        }
    }

    fn report(self, problems: &mut Problems) {
        if let Some(lost) = &self.lost
            && !self.strays.is_empty()
        {
            let strays = self.strays.join(", ");
            let fix = format!("restore {}, or {HOW_TO_REPLACE}", lost.display());
            let message = format!("holds {strays} under another CA than the one in the input; {fix}");
            problems.error_of_kind(ProblemKind::StrayCertificates, paths::CERTS, message);
        } else if self.has_other_ca && !self.broken.is_empty() {
            let broken = self.broken.join(", ");
            let message = format!(
                "uses another CA than the input, but has no usable {broken} for that CA; restore what is \
                 missing, or {HOW_TO_REPLACE}"
            );
            problems.error_of_kind(ProblemKind::StrayCertificates, paths::CERTS, message);
        } else if !self.kept.is_empty() {
            problems.warn(paths::CERTS, format!("keeping the installed {}; {HOW_TO_REPLACE}", self.kept.join(", ")));
        }
    }
}

/// Whether `ca` has signed anything on this node. One that has not is a leftover in the image.
pub fn is_in_use(root: &Root, ca: &Certificate) -> bool {
    let mut files = root.list(paths::CERTS);
    files.push(paths::KUBELET_OWN_PAIR.into());
    let mut certs = files.iter().filter_map(|path| root.text(path)).flat_map(|text| Certificate::all_in(&text));
    certs.any(|cert| cert.der() != ca.der() && cert.is_issued_by(ca))
}

/// The pair in the files of this stem, unless it is damaged or has expired.
fn installed_pair(root: &Root, name: &str) -> Option<KeyPair> {
    KeyPair::usable(&bytes(root, paths::cert(name))?, &bytes(root, paths::key(name))?)
}
