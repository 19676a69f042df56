//! The 2019 generation: real Docker, and Kubernetes from the hyperkube image in a private registry.

use crate::harness::{Image, Lab, Node, apply_at_once};
use crate::support::cluster::fixture;
use crate::support::input::{Encoding::Plain, Input};

const REGISTRY: &str = "registry.lab.test:5000";

#[test]
#[ignore = "slow"]
fn a_cluster_of_2019_boots_on_docker() {
    let lab = Lab::new();
    let host = lab.artifact_host();
    let [master_input, agent_input] = [("master", lab.master(0)), ("agent", lab.agent())].map(|(role, mut input)| {
        as_of_2019(&mut input, role);
        input.set("ETCD_DOWNLOAD_URL", host.url(""));
        input
    });
    let _registry = private_registry(&lab, &agent_input);
    let master = lab.boot_with_disk(Image::Docker, &master_input);
    let agent = lab.boot(Image::Docker, &agent_input);
    let flags = format!("--set 'artifacts.insecureRegistries=[\"{REGISTRY}\"]'");

    agent
        .apply(&format!("{flags} --only artifacts --set runtime.registryLogin.password=wrong"))
        .exits(35)
        .reports("401");
    apply_at_once([&master, &agent], &format!("{flags} --wait ready"));

    master.runs_a_pod_on(&agent);
    assert!(agent.sh("sudo -u labadmin docker ps").contains("k8s_hello_hello_default"));
    assert!(master.sh("kubelet --version; etcd --version").contains("v1.17.5"));
    for node in [&master, &agent] {
        node.is_settled(&flags);
    }

    agent.apply(&format!("{flags} --only runtime --set runtime.name=containerd")).exits(0);
    assert_eq!(agent.sh("docker ps --quiet"), "");
}

fn as_of_2019(input: &mut Input, role: &str) {
    for line in fixture("2019/versions.env").lines() {
        let (name, value) = line.split_once('=').unwrap();
        input.set(name, value);
    }
    let hyperkube = format!("{REGISTRY}/hyperkube-amd64:v{}", input.variables["KUBERNETES_VERSION"]);
    input.set("TARGET_ENVIRONMENT", "AzurePublicCloud").set("CONTAINER_RUNTIME", "docker");
    input.set("HYPERKUBE_URL", &hyperkube).set("PRIVATE_AZURE_REGISTRY_SERVER", REGISTRY);

    input.sections.clear();
    input.files.retain(|path, _| ["/certs/", "kubeconfig", "setup-etcd.sh"].iter().any(|kept| path.contains(kept)));
    input.write("/etc/default/kubelet", 0o644, Plain, &fixture("2019/kubelet.default").replace("@ROLE@", role));
    let daemon = format!(r#"{{"insecure-registries": ["{REGISTRY}"], "oom-score-adjust": 0}}"#);
    input.write("/etc/docker/daemon.json", 0o644, Plain, &daemon);
    if role == "master" {
        let script = fixture("2019/kubelet.sh").replace("@HYPERKUBE@", &hyperkube);
        input.write("/opt/azure/containers/kubelet.sh", 0o755, Plain, &script);
        for name in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
            let manifest = fixture("2019/control-plane.yaml").replace("@NAME@", name);
            input.write(&format!("/etc/kubernetes/manifests/{name}.yaml"), 0o644, Plain, &manifest);
        }
    }
}

/// It admits the service principal alone.
fn private_registry(lab: &Lab, input: &Input) -> Node {
    let [user, password] = ["ID", "SECRET"].map(|part| &input.variables[&format!("SERVICE_PRINCIPAL_CLIENT_{part}")]);
    let node = lab.boot_blank(Image::Docker, "registry", "10.240.0.2");
    node.sh(&format!(
        r#"perl -e 'print "{user}:", crypt("{password}", q($2b$04$) . "." x 22), "\n"' >/run/htpasswd
        cd /srv/lab/bookworm-hyperkube
        systemd-run --same-dir -E REGISTRY_AUTH=htpasswd -E REGISTRY_AUTH_HTPASSWD_REALM=lab \
            -E REGISTRY_AUTH_HTPASSWD_PATH=/run/htpasswd ./docker-registry serve config.yml"#
    ));
    node.eventually(&format!("curl -fsS -u {user}:{password} http://127.0.0.1:5000/v2/"));
    node
}
