//! The default flags of the built-in API server, controller manager, scheduler and cloud controller.

use std::path::Path;

use serde_json::json;

use super::client::CLUSTER_INFO;
use crate::cloud::integration::Integration;
use crate::component::pki::tokens;
use crate::spec::Capability;
use crate::spec::node::{Master, Node};
use crate::spec::{KubeletCertificates, NetworkPlugin, Pairs, paths};

/// The path of the API server's audit policy.
pub const AUDIT_POLICY: &str = "/etc/kubernetes/audit-policy.yaml";
/// The path of the API server's [`authentication_config`].
pub const AUTHENTICATION_CONFIG: &str = "/etc/kubernetes/authentication.json";

fn cert(name: &str) -> String {
    paths::cert(name).display().to_string()
}

fn key(name: &str) -> String {
    paths::key(name).display().to_string()
}

/// The API server's flags.
pub fn api_server(node: &Node, master: &Master, cloud: &Integration) -> Pairs {
    let spec = &node.spec;
    let issuer = format!("https://kubernetes.default.svc.{}", spec.network.domain());
    let mut flags = Pairs::from_iter([
        ("advertise-address", master.address.to_string()),
        ("allow-privileged", "true".into()),
        ("anonymous-auth", "false".into()),
        ("audit-log-maxage", "30".into()),
        ("audit-log-maxbackup", "5".into()),
        ("audit-log-maxsize", "100".into()),
        ("audit-log-path", "/var/log/kubeaudit/audit.log".into()),
        ("audit-policy-file", AUDIT_POLICY.into()),
        ("authorization-mode", "Node,RBAC".into()),
        ("client-ca-file", cert("ca")),
        ("enable-bootstrap-token-auth", "true".into()),
        ("etcd-servers", master.etcd.client_url().into()),
        ("kubelet-preferred-address-types", "InternalIP,Hostname".into()),
        ("profiling", "false".into()),
        ("proxy-client-cert-file", cert("proxy")),
        ("proxy-client-key-file", key("proxy")),
        ("requestheader-allowed-names", "aggregator".into()),
        ("requestheader-client-ca-file", cert("proxy-ca")),
        ("requestheader-extra-headers-prefix", "X-Remote-Extra-".into()),
        ("requestheader-group-headers", "X-Remote-Group".into()),
        ("requestheader-username-headers", "X-Remote-User".into()),
        ("secure-port", master.api_port.to_string()),
        ("service-account-issuer", issuer),
        ("service-account-key-file", key("service-account")),
        ("service-account-signing-key-file", key("service-account")),
        ("service-cluster-ip-range", spec.network.services().to_string()),
        ("tls-cert-file", cert("apiserver")),
        ("tls-min-version", "VersionTLS12".into()),
        ("tls-private-key-file", key("apiserver")),
    ]);
    if spec.pki.etcd_client.is_some() {
        flags.set_default("etcd-certfile", cert("etcdclient"));
        flags.set_default("etcd-keyfile", key("etcdclient"));
        // An external etcd with no CA given has a certificate from a public one.
        if node.etcd_member().is_some() || spec.pki.etcd_ca.is_some() {
            flags.set_default("etcd-cafile", cert(spec.pki.etcd_ca_name()));
        }
    }
    if spec.pki.api_server_client.is_some() {
        flags.set_default("kubelet-client-certificate", cert("apiserver-client"));
        flags.set_default("kubelet-client-key", key("apiserver-client"));
    }
    if !spec.cluster.tokens.is_empty() {
        flags.set_default("token-auth-file", tokens::path(cloud).display());
    }
    if !node.version.is_at_least(1, 20) {
        // The default is a port that asks for no credentials.
        flags.set_default("insecure-port", 0);
    }
    if spec.file(paths::ENCRYPTION_CONFIG).is_some() {
        flags.set_default("encryption-provider-config", paths::ENCRYPTION_CONFIG);
    }
    if let Some(directory) = &spec.control_plane.azure_ad {
        let host = cloud.directory_host.unwrap_or("sts.windows.net");
        flags.set_default("oidc-issuer-url", format!("https://{host}/{}/", directory.tenant_id));
        flags.set_default("oidc-client-id", format!("spn:{}", directory.server_app_id));
        flags.set_default("oidc-username-claim", "oid");
        flags.set_default("oidc-groups-claim", "groups");
    }
    if spec.kubelet_certificates() == KubeletCertificates::Verified {
        flags.set_default("kubelet-certificate-authority", cert("ca"));
    }
    if node.has(Capability::Hardening) {
        flags.insert("audit-log-maxbackup".into(), "10".into());
        if node.version.is_at_least(1, 20) {
            flags.set_default("service-account-extend-token-expiration", false);
        }
    }
    if authentication_config(node).is_some() {
        flags.remove("anonymous-auth");
        flags.set_default("authentication-config", AUTHENTICATION_CONFIG);
    } else if spec.cluster.discovery {
        flags.insert("anonymous-auth".into(), "true".into());
    }
    flags.extend(cloud.api_server_flags.0.clone());
    if cloud.has_in_tree_provider {
        flags.extend(cloud.provider_flags.0.clone());
    }
    flags
}

/// The text of the file that lets a client with no credentials ask for `cluster-info` and the health, and for nothing else.
///
/// `None` if nobody is to, or if the API server cannot be told so: before 1.32, or beside flags that exclude the file.
pub fn authentication_config(node: &Node) -> Option<String> {
    let settings = &node.spec.control_plane;
    let excludes =
        |flag: &String| flag.starts_with("oidc-") || ["anonymous-auth", "authentication-config"].contains(&&**flag);
    let is_excluded = settings.azure_ad.is_some() || settings.api_server.flags.keys().any(excludes);
    let mut open_paths = Vec::from_iter(node.spec.cluster.discovery.then_some(CLUSTER_INFO));
    if node.has(Capability::Probes) {
        open_paths.extend(["/livez", "/readyz"]);
    }
    if open_paths.is_empty() || !node.version.is_at_least(1, 32) || is_excluded {
        return None;
    }
    let version = if node.version.is_at_least(1, 34) { "v1" } else { "v1beta1" };
    let config = json!({
        "apiVersion": format!("apiserver.config.k8s.io/{version}"),
        "kind": "AuthenticationConfiguration",
        "anonymous": {"enabled": true, "conditions": Vec::from_iter(open_paths.iter().map(|path| json!({"path": path})))},
    });
    Some(format!("{config:#}\n"))
}

/// Keeps the API server's own flags from clashing with the operator's, and theirs from dropping a protection by accident.
pub fn reconcile_api_server(flags: &mut Pairs, overrides: &Pairs) {
    const GUARD: &str = "NodeRestriction";
    if overrides.contains_key("authorization-config") && !overrides.contains_key("authorization-mode") {
        flags.remove("authorization-mode");
    }
    let enabled = flags.value("enable-admission-plugins").unwrap_or_default().split(',');
    let mut plugins: Vec<_> = enabled.filter(|plugin| !plugin.is_empty() && *plugin != GUARD).collect();
    if !flags.value("disable-admission-plugins").is_some_and(|disabled| disabled.contains(GUARD)) {
        plugins.push(GUARD);
    }
    let plugins = plugins.join(",");
    flags.insert("enable-admission-plugins".into(), plugins);
}

/// The flags of a program that serves on loopback and is a client of the API server.
fn client(kubeconfig: &Path) -> Pairs {
    let kubeconfig = kubeconfig.display().to_string();
    Pairs::from_iter([
        ("kubeconfig", kubeconfig.as_str()),
        ("authentication-kubeconfig", &kubeconfig),
        ("authorization-kubeconfig", &kubeconfig),
        // The look-up fails until the API server is up, and each exit costs a back-off.
        ("authentication-skip-lookup", "true"),
        ("client-ca-file", &cert("ca")),
        ("bind-address", "127.0.0.1"),
        ("leader-elect", "true"),
        ("profiling", "false"),
    ])
}

/// Adds the flags that share the pod range out among the nodes, and have a cloud `provider` route it.
fn add_routing(flags: &mut Pairs, node: &Node, provider: Option<&Pairs>) {
    let network = &node.spec.network;
    flags.set_default("cluster-name", node.spec.cluster.name());
    flags.set_default("allocate-node-cidrs", network.plugin != NetworkPlugin::Azure);
    flags.set_default("cluster-cidr", network.pods());
    flags.set_default("configure-cloud-routes", provider.is_some() && network.plugin == NetworkPlugin::Kubenet);
    if let Some(provider) = provider {
        flags.extend(provider.0.clone());
        flags.set_default("route-reconciliation-period", node.components.default("route-reconciliation-period"));
    }
}

/// The controller manager's flags.
pub fn controller_manager(node: &Node, cloud: &Integration) -> Pairs {
    let mut flags = client(&paths::kubeconfig("controller-manager"));
    add_routing(&mut flags, node, cloud.has_in_tree_provider.then_some(&cloud.provider_flags));
    let controllers = if node.spec.cluster.discovery { "*,bootstrapsigner,tokencleaner" } else { "*,tokencleaner" };
    if node.spec.pki.ca_key.is_some() {
        flags.set_default("cluster-signing-cert-file", cert("ca"));
        flags.set_default("cluster-signing-key-file", key("ca"));
        flags.set_default("controllers", controllers);
    } else {
        // The signer's defaults name files, and before 1.22 it fails without them.
        flags.set_default("controllers", format!("{controllers},-csrsigning"));
    }
    // At the default of 20, making each controller's account holds up a new cluster for five seconds.
    flags.set_default("kube-api-burst", 150);
    flags.set_default("kube-api-qps", 100);
    flags.set_default("root-ca-file", cert("ca"));
    flags.set_default("service-account-private-key-file", key("service-account"));
    flags.set_default("service-cluster-ip-range", node.spec.network.services());
    flags.set_default("use-service-account-credentials", true);
    for flag in ["node-monitor-grace-period", "pod-eviction-timeout"] {
        if let Some(value) = node.components.defaults.get(flag) {
            flags.set_default(flag, value);
        }
    }
    flags
}

/// The scheduler's flags.
pub fn scheduler() -> Pairs {
    client(&paths::kubeconfig("scheduler"))
}

/// The cloud controller manager's flags.
pub fn cloud_controller(node: &Node, cloud: &Integration) -> Pairs {
    let mut flags = Pairs::from_iter([("kubeconfig", paths::ADMIN_KUBECONFIG), ("leader-elect", "true")]);
    // The node manager on each node does that controller's work.
    flags.set_default("controllers", "*,-cloud-node");
    add_routing(&mut flags, node, Some(&cloud.provider_flags));
    flags
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::defaults::complete;
    use crate::spec::testing::{facts, master};

    fn reconciled(overrides: &[(&str, &str)]) -> Pairs {
        let overrides: Pairs = overrides.iter().copied().collect();
        let mut flags = Pairs::from_iter([("authorization-mode", "Node,RBAC")]);
        flags.extend(overrides.0.clone());
        reconcile_api_server(&mut flags, &overrides);
        flags
    }

    #[test]
    fn node_restriction_stays_on_unless_it_is_disabled_by_name() {
        let plugins = |overrides| reconciled(overrides)["enable-admission-plugins"].clone();
        assert_eq!(plugins(&[("enable-admission-plugins", "AlwaysPullImages")]), "AlwaysPullImages,NodeRestriction");
        assert_eq!(plugins(&[("enable-admission-plugins", "NodeRestriction")]), "NodeRestriction");
        assert_eq!(plugins(&[("disable-admission-plugins", "NodeRestriction")]), "");
    }

    #[test]
    fn anonymous_clients_are_let_in_only_for_discovery_and_only_as_far_as_the_version_needs() {
        let anonymous = |settings: &[&str]| {
            let node = Node::resolve(complete(&master(settings), &facts()), &facts()).unwrap();
            let flags = api_server(&node, node.master().unwrap(), &Integration::default());
            (flags.value("anonymous-auth").map(String::from), flags.contains_key("authentication-config"))
        };
        const ON: &str = "cluster.discovery=true";
        assert_eq!(anonymous(&[]), (Some("false".into()), false));
        assert_eq!(anonymous(&[ON]), (None, true));
        assert_eq!(anonymous(&[ON, "kubernetes.version=1.31.0"]), (Some("true".into()), false));
        assert_eq!(anonymous(&[ON, "controlPlane.apiServer.flags.oidc-client-id=a"]), (Some("true".into()), false));
    }

    #[test]
    fn an_authorization_config_takes_the_place_of_the_default_mode() {
        assert!(!reconciled(&[("authorization-config", "/a.yaml")]).contains_key("authorization-mode"));
        assert!(reconciled(&[]).contains_key("authorization-mode"));
    }
}
