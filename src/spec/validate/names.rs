//! Names, URLs and tokens, which end up in commands' arguments, files' names and lines of config files.

use crate::secret::{REDACTED, Url};
use crate::spec::{Problems, Spec, document};

/// Whether `text` is safe as a command's argument, a file's name and a word of a config file.
///
/// `extra` holds the characters that are allowed beside letters, digits and `._-`.
pub fn is_name(text: &str, extra: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c) || extra.contains(c);
    text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(is_allowed)
        && !text.contains("..")
}

/// A DNS name or an address in the form in which a certificate has it.
pub fn certificate_name(text: &str) -> String {
    text.parse::<std::net::IpAddr>().map_or(text.to_lowercase(), |address| address.to_string())
}

/// Reports each text that would break the place where it is used.
pub fn check(spec: &Spec, problems: &mut Problems) {
    check_names(spec, problems);
    for (name, value) in spec.system.sysctls.iter() {
        if value.contains('\n') {
            problems.error("system.sysctls", format!("the value of {name} must be one line"));
        }
    }
    check_servers(spec, problems);
    check_tokens(spec, problems);
    for (field, proxy) in [("proxy.http", &spec.proxy.http), ("proxy.https", &spec.proxy.https)] {
        if proxy.as_ref().is_some_and(Url::has_stray_login) {
            let fix = "in a user name or password, write `/` as %2F, `?` as %3F and `#` as %23";
            problems.error(field, format!("has an `@` after the part that is parsed as the host; {fix}"));
        }
    }
    for place in document::redacted_places(spec) {
        problems.error(place, "this is a redacted copy; give the real value");
    }
    for entry in &spec.proxy.no_proxy {
        if entry.contains([',', ' ', '"', '\n', ';']) {
            let message = format!("{entry:?} is not a single host, domain or CIDR; list each one as a separate entry");
            problems.error("proxy.noProxy", message);
        }
    }
}

fn require<'a>(problems: &mut Problems, field: &str, extra: &str, names: impl IntoIterator<Item = &'a String>) {
    for name in names {
        if !is_name(name, extra) {
            let fix = format!("start with a letter or digit, and use only letters, digits and ._-{extra}");
            problems.error(field, format!("{name:?} is not a valid name; {fix}"));
        }
    }
}

fn check_names(spec: &Spec, problems: &mut Problems) {
    require(problems, "node.hostname", "", spec.node.hostname.as_slice());
    require(problems, "node.adminUser", "", spec.node.admin_user.as_slice());
    require(problems, "kubelet.flags", "", spec.kubelet.flags.keys());
    if !spec.cluster.name.is_empty() {
        require(problems, "cluster.name", "", [&spec.cluster.name]);
    }
    require(problems, "cluster.masters", "", spec.cluster.masters.iter().map(|master| &master.name));
    for name in &spec.cluster.api_server_names {
        if name.parse::<std::net::IpAddr>().is_err() && !is_name(name.strip_prefix("*.").unwrap_or(name), "") {
            problems.error(
                "cluster.apiServerNames",
                format!("{name:?} is not a DNS name or an IP address; leave out any scheme and port"),
            );
        }
    }
    require(problems, "network.dnsDomain", "", spec.network.dns_domain.as_slice());
    require(problems, "kubeProxy.flags", "", spec.kube_proxy.flags.keys());
    for (_, field, overrides) in spec.control_plane.pods() {
        require(problems, &format!("controlPlane.{field}.flags"), "", overrides.flags.keys());
    }
    require(problems, "runtime.registryMirrors", ":", spec.runtime.registry_mirrors.keys());
    require(problems, "hooks", "", spec.hooks.iter().map(|hook| &hook.name));
    require(problems, "kubelet.environment", "", spec.kubelet.environment.keys());
    if let Some(etcd) = &spec.etcd {
        require(problems, "etcd.flags", "", etcd.flags.keys());
    }
    require(problems, "system.sysctls", "/", spec.system.sysctls.keys());
    require(problems, "system.modules", "", &spec.system.modules);
    require(problems, "runtime.packages", "=*+~:", &spec.runtime.packages);
    require(problems, "units", "@\\", spec.units.iter().map(|unit| &unit.name));
    require(problems, "disks", "", spec.disks.iter().map(|disk| &disk.filesystem));
    if let Some(domain) = &spec.network.search_domain {
        require(problems, "network.searchDomain", "", [&domain.name]);
    }
}

fn check_servers(spec: &Spec, problems: &mut Problems) {
    for (field, text) in [
        ("cluster.server", &spec.cluster.server),
        ("cluster.adminServer", &spec.cluster.admin_server),
        ("cluster.externalEtcd", &spec.cluster.external_etcd),
    ] {
        if let Some(text) = text
            && !text.contains(REDACTED)
            && let Some(url) = problems.take(field, text.parse::<Url>())
            && url.expose().scheme() != "https"
        {
            problems.error(field, "must start with https://");
        }
    }
}

fn check_tokens(spec: &Spec, problems: &mut Problems) {
    for entry in &spec.cluster.tokens {
        if entry.token.expose().contains(|c: char| !c.is_ascii_graphic() || ",\"".contains(c)) {
            let message = format!("the token of {} must be one word, with no comma or quote", entry.user);
            problems.error("cluster.tokens", message);
        }
    }
    if spec.cluster.bootstrap_token.is_some() && spec.cluster.token_parts().is_none() {
        problems.error("cluster.bootstrapToken", "must be 6 lower-case letters or digits, a dot, and 16 more");
    }
}
