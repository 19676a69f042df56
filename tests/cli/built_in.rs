//! What the built-in manifests hold where the lab cannot run them, and overrides on any input.

use serde_json::{Value, json};

use crate::nodeboot::{CLUSTER, Rendering, set};

const AZURE: &str = r#"azure={"tenantId":"t","subscriptionId":"s","resourceGroup":"g","location":"l","clientId":"c","clientSecret":"hunter2x"}"#;
const CONTAINERD: &str = "/etc/containerd/config.toml";

fn has(words: &[String], word: &str) -> bool {
    words.iter().any(|other| other == word)
}

fn toml(node: &Rendering, path: &str) -> Value {
    toml::from_str(&node.read(path)).unwrap()
}

/// Validation refuses removed flags in manifests that it is given, so ours are handed back to it as such.
#[test]
fn no_minor_gets_a_flag_that_it_has_dropped() {
    for minor in 14..=36 {
        let version = format!("kubernetes.version=1.{minor}.0");
        let node = Rendering::built_in("first", &[&version, AZURE]);
        let files = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"].map(|pod| {
            let path = format!("/etc/kubernetes/manifests/{pod}.yaml");
            json!({"path": path, "content": {"file": node.0.path(&format!("node{path}"))}})
        });
        Rendering::built_in("first", &[&version, AZURE, &format!("files={}", json!(files))]);
    }
}

#[test]
fn the_cloud_moves_out_of_the_tree_at_1_21() {
    let old = Rendering::built_in("first", &[AZURE, "kubernetes.version=1.16.15"]);
    let controllers = old.command("kube-controller-manager");
    assert_eq!(controllers[..2], ["/hyperkube", "kube-controller-manager"]);
    assert!(has(&controllers, "--cloud-provider=azure") && has(&controllers, "--configure-cloud-routes=true"));
    assert!(
        !old.has("/etc/kubernetes/manifests/cloud-controller-manager.yaml") && !old.has("/opt/nodeboot/node-routes.sh")
    );

    let stack = r#"azure.environment={"name":"AzureStackCloud","tokenAudience":"x"}"#;
    let new = Rendering::built_in("first", &[AZURE, stack]);
    assert!(has(&new.command("cloud-controller-manager"), "--configure-cloud-routes=true"));
    assert!(new.read("/etc/default/kubelet").contains("--cloud-provider=external"));
    assert!(new.read("/etc/kubernetes/addons/cloud-node-manager.yaml").contains("--use-instance-metadata=false"));
    assert_eq!(new.yaml("/etc/kubernetes/azurestackcloud.json")["tokenAudience"], "x");
    let azure = new.yaml("/etc/kubernetes/azure.json");
    assert_eq!(
        [&azure["cloud"], &azure["vmType"], &azure["loadBalancerSku"]],
        ["AzureStackCloud", "standard", "Basic"]
    );
}

#[test]
fn containerd_2_gets_version_3_and_docker_its_own_file() {
    let settings =
        ["runtime.containerdVersion=2.1.5", r#"runtime.registryMirrors.docker.io=["https://me:p%40ss@m.test"]"#];
    let node = Rendering::built_in("agent", &settings);
    let config = toml(&node, CONTAINERD);
    let [images, runtime] =
        ["images", "runtime"].map(|half| &config["plugins"][format!("io.containerd.cri.v1.{half}")]);
    assert_eq!(
        (&config["version"], &images["pinned_images"]["sandbox"]),
        (&json!(3), &json!("registry.k8s.io/pause:3.10.1"))
    );
    assert_eq!(runtime["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"], true);
    assert_eq!(node.yaml("/var/lib/kubelet/config.yaml")["cgroupDriver"], "systemd");
    let hosts = format!("{}/docker.io/hosts.toml", images["registry"]["config_path"].as_str().unwrap());
    assert_eq!(toml(&node, &hosts)["host"]["https://m.test/"]["header"]["Authorization"], "Basic bWU6cEBzcw==");
    assert_eq!(node.mode(&hosts), 0o600);

    let node = Rendering::built_in(
        "agent",
        &["kubernetes.version=1.23.6", "runtime.name=docker", "kubelet.flags.cgroup-driver=cgroupfs"],
    );
    let daemon = node.yaml("/etc/docker/daemon.json");
    assert_eq!([&daemon["exec-opts"][0], &daemon["log-opts"]["max-size"]], ["native.cgroupdriver=cgroupfs", "50m"]);
    assert!(node.read("/etc/default/kubelet").contains("--network-plugin=kubenet") && !node.has(CONTAINERD));
}

#[test]
fn a_pod_sees_only_the_files_that_its_flags_name_and_restarts_when_they_change() {
    const SCHEDULER: &str = "/etc/kubernetes/manifests/kube-scheduler.yaml";
    let node = Rendering::built_in("first", &["controlPlane.scheduler.flags.config=/etc/mine.yaml"]);
    let pod = node.yaml(SCHEDULER);
    let paths: Vec<_> =
        pod["spec"]["volumes"].as_array().unwrap().iter().map(|volume| &volume["hostPath"]["path"]).collect();
    assert_eq!(paths, ["/etc/kubernetes/certs/ca.crt", "/etc/kubernetes/scheduler.conf", "/etc/mine.yaml"]);

    let other = Rendering::built_in("first", &["pki.encryptionKey=null"]);
    assert_ne!(other.yaml(SCHEDULER)["metadata"], pod["metadata"]);
    assert!(!other.command("kube-apiserver").iter().any(|word| word.contains("encryption")));
}

#[test]
fn azure_ad_log_in_gets_its_flags_and_admins() {
    let node = Rendering::built_in(
        "first",
        &[r#"controlPlane.azureAd={"tenantId":"t","serverAppId":"a","adminGroupId":"g"}"#],
    );
    let words = node.command("kube-apiserver");
    assert!(has(&words, "--oidc-issuer-url=https://sts.windows.net/t/") && has(&words, "--oidc-client-id=spn:a"));
    assert_eq!(node.yaml("/etc/kubernetes/addons/azure-ad-admins.yaml")["subjects"][0]["name"], "g");
}

#[test]
fn overrides_reach_aks_engines_own_files_too() {
    let settings = set(&[
        "controlPlane.apiServer.flags.authorization-mode=RBAC",
        "kubernetes.featureGates.Novel=true",
        "kubelet.reserved.kube.memory=1Gi",
        r#"kubelet.taints=["pool=blue:NoSchedule"]"#,
        "runtime.cgroupDriver=systemd",
        "runtime.config.oom_score=-5",
        "proxy.https=http://proxy.test:3128",
    ]);
    let node = Rendering::of(&CLUSTER.master(0), &settings);

    let words = node.command("kube-apiserver");
    assert_eq!(
        words.iter().filter(|word| word.contains("authorization-mode")).collect::<Vec<_>>(),
        ["--authorization-mode=RBAC"]
    );
    assert!(has(&words, "--feature-gates=Novel=true") && has(&words, "--advertise-address=10.240.255.5"));
    let defaults = node.read("/etc/default/kubelet");
    for flag in
        ["--kube-reserved=memory=1Gi", "--register-with-taints=pool=blue:NoSchedule", "--feature-gates=Novel=true"]
    {
        assert!(defaults.contains(flag), "{defaults}");
    }
    let config = toml(&node, CONTAINERD);
    let cri = &config["plugins"]["io.containerd.grpc.v1.cri"];
    assert_eq!((&config["oom_score"], &cri["disable_apparmor"]), (&json!(-5), &json!(true)));
    assert_eq!(cri["containerd"]["runtimes"]["runc"]["options"]["SystemdCgroup"], true);
    assert_eq!(node.yaml("/var/lib/kubelet/config.yaml")["cgroupDriver"], "systemd");
    let proxy = node.read("/etc/default/nodeboot-proxy");
    assert!(["169.254.169.254", "10.240.255.5", "10.244.0.0/16", "10.0.0.0/16"].iter().all(|own| proxy.contains(own)));
}
