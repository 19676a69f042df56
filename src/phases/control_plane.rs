//! The built-in static pods. Those that an input brings come with its files.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Builder, etcd, hosts, proxy};
use crate::config::{NetworkPlugin, Pairs, paths, yaml};
use crate::error::Result;
use crate::fetch::digest::Algorithm;
use crate::phase::Phase;
use crate::resource::file::File;

const AUDIT_POLICY: &str = "/etc/kubernetes/audit-policy.yaml";
/// The last two hold what the links in the first point to.
const TRUST_STORE: [&str; 3] = ["/etc/ssl/certs", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"];

fn cert(name: &str) -> String {
    paths::cert(name).display().to_string()
}

fn key(name: &str) -> String {
    paths::key(name).display().to_string()
}

pub fn add(plan: &mut Builder<'_>) -> Result<()> {
    let config = plan.config;
    if !config.is_built_in() || !config.is_master() {
        return Ok(());
    }
    let policy = config.control_plane.audit_policy.as_deref().unwrap_or(include_str!("../../assets/audit-policy.yaml"));
    plan.provide(Phase::ControlPlane, File::new(AUDIT_POLICY, policy));
    // A static pod restarts only when its manifest changes, so each names a digest of what it reads.
    let encryption = config.file(paths::ENCRYPTION_CONFIG).map(|file| file.text());
    let keys = crate::config::document::with_secrets(config);
    let inputs = json!([keys["pki"], keys["cluster"]["ca"], keys["azure"], policy, encryption]);
    let inputs = Algorithm::Sha256.of(inputs.to_string().as_bytes()).hex;

    let defaults = [api_server(plan)?, controller_manager(plan), scheduler(), cloud_controller(plan)];
    for ((name, _, overrides), mut flags) in config.control_plane.pods().into_iter().zip(defaults) {
        let is_cloud = name == "cloud-controller-manager";
        if is_cloud && !config.has_external_cloud() {
            continue;
        }
        flags.extend(overrides.0.clone());
        let gates = config.kubernetes.gates_over(&flags).filter(|_| !is_cloud);
        flags.extend(gates.map(|gates| ("feature-gates".into(), gates)));
        let (image, command) = command(plan, name, &flags);
        let file =
            plan.text_file(paths::manifest(name), yaml::write(&pod(plan, name, &image, command, &flags, &inputs))?);
        if !plan.draft.owns(&paths::manifest(name)) {
            let hosts = hosts::for_image(plan, &image);
            plan.place(Phase::ControlPlane, file).needs(hosts);
        }
    }
    Ok(())
}

/// The image and the command line. Microsoft's builds before 1.17 are all in one image.
pub fn command(plan: &Builder<'_>, name: &str, flags: &Pairs) -> (String, Vec<String>) {
    let image = plan.components.images.value(name).unwrap_or(plan.components.image("hyperkube"));
    let is_hyperkube = image.rsplit('/').next().is_some_and(|last| last.starts_with("hyperkube"));
    let words = is_hyperkube.then_some("/hyperkube").into_iter().chain([name]).map(String::from);
    (image.into(), words.chain(flags.as_flags()).collect())
}

fn api_server(plan: &Builder<'_>) -> Result<Pairs> {
    let config = plan.config;
    let issuer = format!("https://kubernetes.default.svc.{}", config.network.domain());
    let mut flags = Pairs::from_iter([
        ("advertise-address", plan.address()?.to_string()),
        ("allow-privileged", "true".into()),
        ("anonymous-auth", "false".into()),
        ("audit-log-maxage", "30".into()),
        ("audit-log-maxbackup", "5".into()),
        ("audit-log-maxsize", "100".into()),
        ("audit-log-path", "/var/log/kubeaudit/audit.log".into()),
        ("audit-policy-file", AUDIT_POLICY.into()),
        ("authorization-mode", "Node,RBAC".into()),
        ("client-ca-file", cert("ca")),
        ("enable-admission-plugins", "NodeRestriction".into()),
        ("enable-bootstrap-token-auth", "true".into()),
        ("etcd-certfile", cert("etcdclient")),
        ("etcd-keyfile", key("etcdclient")),
        ("etcd-servers", etcd::endpoint(plan)?.url),
        ("kubelet-client-certificate", cert("apiserver-client")),
        ("kubelet-client-key", key("apiserver-client")),
        ("kubelet-preferred-address-types", "InternalIP,Hostname".into()),
        ("profiling", "false".into()),
        ("proxy-client-cert-file", cert("proxy")),
        ("proxy-client-key-file", key("proxy")),
        ("requestheader-allowed-names", "aggregator".into()),
        ("requestheader-client-ca-file", cert("proxy-ca")),
        ("requestheader-extra-headers-prefix", "X-Remote-Extra-".into()),
        ("requestheader-group-headers", "X-Remote-Group".into()),
        ("requestheader-username-headers", "X-Remote-User".into()),
        ("secure-port", plan.api_port().to_string()),
        ("service-account-issuer", issuer),
        ("service-account-key-file", key("service-account")),
        ("service-account-signing-key-file", key("service-account")),
        ("service-cluster-ip-range", config.network.services().to_string()),
        ("tls-cert-file", cert("apiserver")),
        ("tls-min-version", "VersionTLS12".into()),
        ("tls-private-key-file", key("apiserver")),
    ]);
    // An external etcd with no CA given has a certificate from a public one.
    if config.etcd.is_some() || config.pki.etcd_ca.is_some() {
        flags.suggest("etcd-cafile", cert(config.pki.etcd_ca_name()));
    }
    if !plan.version.is_at_least(1, 20) {
        // The default is a port that asks for no credentials.
        flags.suggest("insecure-port", 0);
    }
    if config.file(paths::ENCRYPTION_CONFIG).is_some() {
        flags.suggest("encryption-provider-config", paths::ENCRYPTION_CONFIG);
    }
    if let Some(directory) = &config.control_plane.azure_ad {
        let is_china = config.azure.as_ref().is_some_and(|azure| azure.cloud == "AzureChinaCloud");
        let host = if is_china { "sts.chinacloudapi.cn" } else { "sts.windows.net" };
        flags.suggest("oidc-issuer-url", format!("https://{host}/{}/", directory.tenant_id));
        flags.suggest("oidc-client-id", format!("spn:{}", directory.server_app_id));
        flags.suggest("oidc-username-claim", "oid");
        flags.suggest("oidc-groups-claim", "groups");
    }
    if config.azure.is_some() && !config.has_external_cloud() {
        flags.extend(cloud_flags().0);
    }
    Ok(flags)
}

fn cloud_flags() -> Pairs {
    Pairs::from_iter([("cloud-provider", "azure"), ("cloud-config", paths::AZURE_JSON)])
}

fn client_flags(kubeconfig: PathBuf) -> Pairs {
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

/// Who shares the pod range out among the nodes, and has the cloud route it.
fn routing(plan: &Builder<'_>, flags: &mut Pairs, has_cloud: bool) {
    let network = &plan.config.network;
    flags.suggest("cluster-name", plan.config.cluster.name());
    flags.suggest("allocate-node-cidrs", network.plugin != NetworkPlugin::Azure);
    flags.suggest("cluster-cidr", network.pods());
    flags.suggest("configure-cloud-routes", has_cloud && network.plugin == NetworkPlugin::Kubenet);
    if has_cloud {
        flags.extend(cloud_flags().0);
        flags.suggest("route-reconciliation-period", plan.components.default("route-reconciliation-period"));
    }
}

fn controller_manager(plan: &Builder<'_>) -> Pairs {
    let config = plan.config;
    let mut flags = client_flags(paths::kubeconfig("controller-manager"));
    routing(plan, &mut flags, config.azure.is_some() && !config.has_external_cloud());
    for (flag, value) in [
        ("cluster-signing-cert-file", cert("ca")),
        ("cluster-signing-key-file", key("ca")),
        ("controllers", "*,tokencleaner".into()),
        ("root-ca-file", cert("ca")),
        ("service-account-private-key-file", key("service-account")),
        ("service-cluster-ip-range", config.network.services().to_string()),
        ("use-service-account-credentials", "true".into()),
    ] {
        flags.suggest(flag, value);
    }
    for flag in ["node-monitor-grace-period", "pod-eviction-timeout"] {
        flags.extend(plan.components.defaults.get(flag).map(|value| (flag.into(), value.clone())));
    }
    flags
}

fn scheduler() -> Pairs {
    client_flags(paths::kubeconfig("scheduler"))
}

fn cloud_controller(plan: &Builder<'_>) -> Pairs {
    let mut flags = Pairs::from_iter([("kubeconfig", paths::ADMIN_KUBECONFIG), ("leader-elect", "true")]);
    // The node manager on each node does that controller's work.
    flags.suggest("controllers", "*,-cloud-node");
    routing(plan, &mut flags, true);
    flags
}

/// What a program that talks to the cloud must see on the node, and the variables that point it there.
pub fn cloud_access(plan: &Builder<'_>) -> (Vec<&'static str>, Pairs) {
    let (mut files, mut environment) = (Vec::from(TRUST_STORE), Pairs::default());
    files.retain(|folder| !plan.facts.os.is_immutable() || !folder.starts_with("/usr/local"));
    if let Some(azure) = &plan.config.azure {
        files.extend(azure.client_certificate.is_some().then_some(paths::CLIENT_PFX));
        if azure.environment.is_some() {
            files.push(paths::CLOUD_ENVIRONMENT);
            environment.suggest("AZURE_ENVIRONMENT_FILEPATH", paths::CLOUD_ENVIRONMENT);
        }
    }
    (files, environment)
}

/// A pod's `volumeMounts` and `volumes` for paths of the node, each with whether it may write there.
pub fn host_paths(paths: &BTreeMap<PathBuf, bool>) -> (Vec<Value>, Vec<Value>) {
    let entry = |(index, (path, is_writable)): (usize, (&PathBuf, &bool))| {
        let name = format!("host-{index}");
        (
            json!({"name": name, "mountPath": path, "readOnly": !is_writable}),
            json!({"name": name, "hostPath": {"path": path}}),
        )
    };
    paths.iter().enumerate().map(entry).unzip()
}

pub fn variables(environment: &Pairs) -> Vec<Value> {
    environment.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
}

/// A pod sees the files that its flags name, and no others.
fn pod(plan: &Builder<'_>, name: &str, image: &str, command: Vec<String>, flags: &Pairs, inputs: &str) -> Value {
    let is_api_server = name == "kube-apiserver";
    let mount = |(flag, value): (&String, &String)| match Path::new(value) {
        path if flag.ends_with("-path") || flag == "log-file" => (path.parent().unwrap_or(path).to_owned(), true),
        // As a folder, so that it sees rotated front-proxy certificates.
        path if is_api_server && path.starts_with(paths::CERTS) => (paths::CERTS.into(), false),
        path => (path.to_owned(), flag.ends_with("-dir")),
    };
    let names_file = |(flag, value): &(&String, &String)| {
        value.starts_with('/') && !flag.ends_with("prefix") && !flag.ends_with("paths")
    };
    let mut mounts: BTreeMap<_, _> = flags.iter().filter(names_file).map(mount).collect();
    let mut environment = Pairs::default();
    if is_api_server || flags.contains_key("cloud-config") {
        let (files, variables) = cloud_access(plan);
        mounts.extend(files.into_iter().map(|path| (path.into(), false)));
        environment = variables;
    }
    if flags.contains_key("cloud-config") || flags.contains_key("oidc-issuer-url") {
        environment.extend(proxy::variables(plan.config).0);
    }
    let (mounts, volumes) = host_paths(&mounts);
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "namespace": "kube-system",
            "labels": {"component": name, "tier": "control-plane"},
            "annotations": {"nodeboot/inputs": inputs},
        },
        "spec": {
            "hostNetwork": true,
            "priorityClassName": "system-node-critical",
            // A kubelet does not look the class up for a static pod.
            "priority": 2_000_001_000,
            "securityContext": {"runAsUser": 0},
            "containers": [{
                "name": name,
                "image": image,
                "command": command,
                "env": variables(&environment),
                "resources": {"requests": {"cpu": if is_api_server { "250m" } else { "100m" }}},
                "volumeMounts": mounts,
            }],
            "volumes": volumes,
        },
    })
}
