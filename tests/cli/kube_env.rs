//! GCE's kube-env, rendered.

use std::sync::LazyLock;

use crate::nodeboot::{Rendering, Scratch};
use crate::support::http::{Reply, Server};
use crate::support::input::{base64, gzip};
use crate::support::kube_env::KubeEnv;
use crate::support::pki::Pki;

static PKI: LazyLock<Pki> = LazyLock::new(KubeEnv::pki);
const MACHINE: &str = "--hostname lab-master-0 --node-ip 10.240.255.5";

/// With its warnings.
fn render(env: &KubeEnv, version: &str) -> (Rendering, String) {
    let scratch = Scratch::new();
    let url = format!("https://a.test/release/v{version}/server.tar.gz,https://b.test/server.tar.gz");
    scratch.write("env", env.clone().with("SERVER_BINARY_TAR_URL", &url).text());
    let warnings = scratch.run(&format!("render --kube-env env --out node {MACHINE}")).exits(0).stderr;
    (Rendering(scratch), warnings)
}

#[track_caller]
fn assert_holds(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part} in {text}");
    }
}

fn with_google(env: KubeEnv) -> KubeEnv {
    env.with("TOKEN_URL", "https://token.test")
        .with("TOKEN_BODY", r#"{"a":"b;c"}"#)
        .with("PROJECT_ID", "project")
        .with("NODE_NETWORK", "default")
        .with("GCP_AUTHN_URL", "https://authn.test/")
        .with("GCP_AUTHZ_URL", "https://authz.test/")
        .with("GCP_IMAGE_VERIFICATION_URL", "https://images.test/")
        .with("NUM_NODES", "3")
        .with("EXTRA_DOCKER_OPTS", "--insecure-registry 10.0.0.0/8 --log-level=warn --frobnicate")
}

#[test]
fn an_old_release_gets_what_the_salt_states_gave_it() {
    let (node, warnings) = render(&with_google(KubeEnv::master(&PKI)), "1.17.5");

    let flags = [
        "--cloud-provider=gce",
        "--cloud-config=/etc/gce.conf",
        "--target-ram-mb=180",
        "--basic-auth-file=",
        "RBAC,Webhook",
        "PersistentVolumeLabel",
    ];
    assert_holds(&node.command("kube-apiserver").join(" "), &flags);
    assert_holds(
        &node.read("/etc/gce.conf"),
        &["[global]\n", "node-tags = lab-agent\n", r#"token-body = "{\"a\":\"b;c\"}""#],
    );
    assert_eq!(node.read("/srv/kubernetes/basic_auth.csv"), "\"pass,word\",admin,admin\n");
    assert!(node.read("/srv/kubernetes/known_tokens.csv").starts_with("token-of-the-admin,admin,admin\n"));
    assert_eq!(node.yaml("/etc/gcp_authn.config")["users"][0]["user"]["auth-provider"]["name"], "gcp");
    assert_holds(&node.read("/etc/kubernetes/manifests/kube-apiserver.yaml"), &["path: /etc/gcp_image_review.config"]);
    let docker = node.yaml("/etc/docker/daemon.json");
    assert_eq!(
        [&docker["bridge"], &docker["insecure-registries"][0], &docker["registry-mirrors"][0]],
        ["none", "10.0.0.0/8", "http://registry.lab.test:5000/"]
    );
    assert_holds(
        &warnings,
        &["--frobnicate", "no effect", "FEDERATION", "OPENCONTRAIL_TAG", "ENABLE_CLUSTER_MONITORING"],
    );
    assert!(!warnings.contains("ENABLE_CLUSTER_LOGGING") && !warnings.contains("KUBE_PASSWORD"), "{warnings}");
}

#[test]
fn a_new_release_gets_none_of_what_it_has_dropped_and_each_is_named() {
    let (node, warnings) = render(&with_google(KubeEnv::master(&PKI)), "1.34.3");

    let all = node.command("kube-apiserver").join(" ") + &node.read("/etc/default/kubelet");
    for gone in [
        "target-ram-mb",
        "basic-auth",
        "PersistentVolumeLabel",
        "network-plugin",
        "ExperimentalCriticalPodAnnotation",
        "fluentd-ds-ready",
    ] {
        assert!(
            !all.contains(gone) && warnings.replace("basic auth", "basic-auth").contains(gone),
            "{gone}: {all}\n{warnings}"
        );
    }
    assert_holds(&warnings, &["cloud controller manager", "auth plugin", "does not support etcd 2.2.1"]);
    assert!(all.contains("--max-pods=55") && !all.contains("cloud-provider"), "{all}");
    assert!(!node.has("/etc/docker/daemon.json") && node.has("/etc/containerd/certs.d/docker.io/hosts.toml"));
}

#[test]
fn todays_master_gets_what_its_keys_mean_to_googles_own_scripts() {
    let taint = "node-role.kubernetes.io/control-plane=:NoSchedule";
    let env = with_google(KubeEnv::master(&PKI))
        .with("CA_KEY", &base64(&PKI["ca"].key))
        .with("KUBELET_ARGS", &format!("--register-with-taints={taint} --node-labels=a=b"))
        .with("KUBELET_TEST_ARGS", "--node-labels=c=d --feature-gates=DynamicKubeletConfig=true,MemoryQoS=true")
        .with("NON_MASQUERADE_CIDR", "0.0.0.0/0")
        .with("KUBE_DOCKER_REGISTRY", "own.test")
        .with("NODE_TAGS", "one,two")
        .with("ENABLE_MANIFEST_URL", "true")
        .with("MANIFEST_URL", "https://pods.test/")
        .with("MANIFEST_URL_HEADER", "Authorization: Bearer word-of-the-pods");

    let (node, warnings) = render(&env, "1.34.3");

    let kubelet = node.read("/etc/default/kubelet");
    assert_holds(&kubelet, &[&format!("taints={taint}\n"), "a=b,c=d", "--feature-gates=MemoryQoS=true "]);
    assert!(warnings.contains("DynamicKubeletConfig is left out") && !kubelet.contains("word-of"), "{kubelet}");
    assert_holds(&node.read("/var/lib/kubelet/config.yaml"), &["Bearer word-of-the-pods"]);
    assert_eq!(node.0.mode("node/var/lib/kubelet/config.yaml"), 0o600);
    assert_holds(&node.read("/etc/gce.conf"), &["node-tags = one\nnode-tags = two\n"]);
    assert_holds(&node.read("/etc/kubernetes/manifests/kube-apiserver.yaml"), &["own.test/kube-apiserver:v1.34.3"]);
    assert!(!node.read("/etc/kubernetes/addons/coredns.yaml").contains("own.test"));
    let access = node.yaml("/etc/kubernetes/addons/gce-access.yaml");
    let holders = |role: &str| {
        let binding = access["items"].as_array().unwrap().iter().find(|item| item["roleRef"]["name"] == role).unwrap();
        binding["subjects"].as_array().unwrap().iter().map(|subject| subject["name"].clone()).collect::<Vec<_>>()
    };
    assert_eq!([holders("system:node"), holders("system:node-bootstrapper")], [["nodeboot:kubelet"], ["kubelet"]]);
    assert!(node.yaml("/var/lib/kubelet/kubeconfig")["users"][0]["user"]["token"].is_string());
}

#[test]
fn a_node_holds_no_secret_of_the_master() {
    let (node, _) = render(&KubeEnv::node(&PKI), "1.34.3");
    assert_eq!(node.yaml("/var/lib/kube-proxy/kubeconfig")["users"][0]["user"]["token"], "token-of-kube-proxy");
    assert_eq!(node.yaml("/var/lib/kubelet/kubeconfig")["clusters"][0]["cluster"]["server"], "https://lab-master-0");
    assert!(
        node.has("/etc/kubernetes/manifests/kube-proxy.yaml") && !node.has("/srv") && !node.has("/etc/default/etcd")
    );
}

#[test]
fn the_services_may_have_a_part_of_the_pods_range_but_not_all_of_it() {
    let with_services = |range: &str| {
        let env = KubeEnv::master(&PKI).with("CLUSTER_IP_RANGE", "10.0.0.0/14");
        env.with("SERVICE_CLUSTER_IP_RANGE", range)
    };
    // By this flag the controller manager spares that part.
    let flags = render(&with_services("10.0.0.0/20"), "1.34.3").0.command("kube-controller-manager").join(" ");
    assert_holds(&flags, &["--cluster-cidr=10.0.0.0/14", "--service-cluster-ip-range=10.0.0.0/20"]);

    for range in ["10.0.0.0/14", "10.0.0.0/13"] {
        let scratch = Scratch::new();
        scratch.write("env", with_services(range).text());
        scratch.run(&format!("validate --kube-env env {MACHINE}")).exits(2).reports("overlaps");
    }
}

#[test]
fn a_node_that_cannot_join_is_told_the_keys_that_it_lacks_and_a_setting_stands_in_for_them() {
    let scratch = Scratch::new();
    let mut env = KubeEnv::node(&PKI).with("TPM_BOOTSTRAP_CERT", "YQ==");
    for key in ["KUBELET_CERT", "KUBELET_KEY", "KUBELET_TOKEN"] {
        env = env.with(key, "");
    }
    scratch.write("env", env.text());
    let validate = |flags: &str| scratch.run(&format!("validate --kube-env env {MACHINE} {flags}"));

    validate("").exits(2).reports("error: KUBELET_CERT with KUBELET_KEY, or KUBELET_TOKEN").reports("with its TPM");
    validate("--set cluster.bootstrapToken=abcdef.0123456789abcdef").exits(0);
}

#[test]
fn the_taint_of_an_external_provider_is_explained_and_the_advice_takes_the_flag_away() {
    let scratch = Scratch::new();
    scratch.write("env", KubeEnv::node(&PKI).with("CLOUD_PROVIDER_FLAG", "external").text());
    let advice = "--set kubelet.flags.cloud-provider=null";
    scratch.run(&format!("validate --kube-env env {MACHINE}")).exits(0).reports("stay Pending").reports(advice);

    scratch.run(&format!("render --kube-env env --out node {MACHINE} {advice}")).exits(0);
    assert!(!Rendering(scratch).read("/etc/default/kubelet").contains("external"));
}

#[test]
fn replicas_get_each_others_addresses_and_the_gzipped_peer_certificates() {
    let packed = |pem: &str| base64(gzip(pem.as_bytes()));
    let env = KubeEnv::master(&PKI)
        .with("INITIAL_ETCD_CLUSTER", "first,lab-master-0")
        .with("ETCD_CA_CERT", &packed(&PKI["ca"].certificate))
        .with("ETCD_PEER_CERT", &packed(&PKI["etcdpeer0"].certificate))
        .with("ETCD_PEER_KEY", &base64(&PKI["etcdpeer0"].key));
    let flags = render(&env, "1.34.3").0.read("/etc/default/etcd");
    assert_holds(
        &flags,
        &[
            "etcd-first=https://first:2380",
            "state=existing",
            "--peer-client-cert-auth",
            "client-urls=http://127.0.0.1:2379",
        ],
    );
}

#[test]
fn todays_attributes_come_from_the_metadata_server_through_its_faults() {
    let (scratch, server) = (Scratch::new(), Server::start());
    let attribute = |name: &str| format!("/computeMetadata/v1/instance/attributes/{name}");
    let good = |text: String| Reply::ok(text).header("Metadata-Flavor", "Google");
    let args =
        "--v=2 --config=/home/kubernetes/kubelet-config.yaml --bootstrap-kubeconfig=/b --cert-dir=/c --node-labels=a=b";
    let env = KubeEnv::node(&PKI).with("KUBELET_ARGS", args).with("CLOUD_PROVIDER_FLAG", "external");
    server.script(&attribute("kube-env"), [Reply::status(503), Reply::ok("a proxy's page"), good(env.text())]);
    server.serve(
        &attribute("kubelet-config"),
        good("podPidsLimit: 77\nvolumePluginDir: /home/kubernetes/flexvolume\nfeatureGates: {DynamicKubeletConfig: true}".into()),
    );

    scratch
        .run(&format!("render --gce-metadata {} --out node {MACHINE}", server.url("")))
        .exits(0)
        .reports("--cert-dir")
        .reports("volumePluginDir is left out");

    let node = Rendering(scratch);
    assert_eq!(node.yaml("/var/lib/kubelet/config.yaml")["podPidsLimit"], 77);
    assert_holds(
        &node.read("/etc/default/kubelet"),
        &["--cloud-provider=external", "--config=/var/lib/kubelet/config.yaml", "LABELS=a=b"],
    );
    assert!(node.has("/var/lib/kubelet/bootstrap-kubeconfig") && !node.has("/var/lib/kubelet/kubeconfig"));
    assert!(server.requests().iter().all(|request| request.headers["metadata-flavor"] == "Google"));
}

#[test]
fn a_broken_kube_env_is_refused_with_its_keys_and_never_evaluated() {
    let scratch = Scratch::new();
    let validate = |text: String| {
        scratch.write("env", text);
        scratch.run(&format!("validate --kube-env env {MACHINE}")).exits(2)
    };
    let env = KubeEnv::node(&PKI)
        .with("SERVER_BINARY_TAR_HASH", "12")
        .with("CA_CERT", "%")
        .with("CLUSTER_IP_RANGE", "$(touch ran)");
    validate(env.text()).reports("SERVER_BINARY_TAR_HASH").reports("CA_CERT").reports("CLUSTER_IP_RANGE");
    assert!(!scratch.path("ran").exists());
    validate(KubeEnv::node(&PKI).with("SERVER_BINARY_TAR_URL", "https://a.test/x.tgz").text())
        .reports("does not contain the Kubernetes version");
    validate("A=b\nC=d\n".into()).reports("KEY: 'value'");
}

#[test]
#[ignore = "needs ../shared"]
fn the_manual_names_every_key_and_function_of_the_script() {
    let script = crate::support::shared("seeds/gce-configure-vm.ast.txt");
    let (script, manual) = (std::fs::read_to_string(script).unwrap(), include_str!("../../docs/gce.md"));
    let after = |mark: &'static str| script.split(mark).skip(1).map(|rest| rest.split([' ', ']']).next().unwrap());
    let is_key =
        |name: &&str| name.len() > 4 && *name == name.to_uppercase() && !script.contains(&format!("('{name}',"));
    let missing: Vec<_> = after("FunctionDef ")
        .chain(after("VarSub ").filter(is_key))
        .filter(|name| !manual.contains(&format!("`{name}`")))
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
}
