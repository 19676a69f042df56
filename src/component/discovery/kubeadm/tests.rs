use super::*;
use crate::fetch::http::HttpConfig;
use crate::golden::support::http::{Reply, Server as Mock};
use crate::spec::{CgroupDriver, NetworkPlugin, Problems, ProxyMode, Spec};

fn cluster() -> Value {
    json!({
        "kubernetesVersion": "v1.23.4",
        "clusterName": "shop",
        "imageRepository": "mirror.test/k8s",
        "networking": {"serviceSubnet": "10.96.0.0/12", "podSubnet": "", "dnsDomain": "cluster.local"},
    })
}

fn agent(cluster: Value, kubelet: &Value) -> (Spec, Vec<String>) {
    let empty = tempfile::tempdir().unwrap();
    let kubelet = kubelet.as_object().unwrap().clone();
    let configs = KubeadmConfigs { cluster, kubelet, kube_proxy: json!({"mode": "ipvs"}) };
    let AgentSettings { settings, warnings } = configs.for_agent(&Root::new(empty.path()));
    let mut problems = Problems::default();
    let spec = document::read(settings, &mut problems);
    assert_eq!(problems.errors, []);
    (spec, warnings)
}

#[test]
fn each_of_the_kubelets_fields_stays_or_moves_to_its_setting() {
    let kubelet = json!({
        "kind": "KubeletConfiguration",
        "authentication": {"webhook": {"enabled": true}, "x509": {"clientCAFile": CA_FILE}},
        "cgroupDriver": "systemd",
        "clusterDNS": ["10.96.0.53"],
        "clusterDomain": "shop.test",
        "containerRuntimeEndpoint": "unix:///var/run/containerd/containerd.sock",
        "aFieldOfTomorrow": {"size": 3},
    });
    let (spec, warnings) = agent(cluster(), &kubelet);
    assert_eq!(warnings, [""; 0]);
    let kept = json!({"authentication": {"webhook": {"enabled": true}, "x509": {}}, "aFieldOfTomorrow": {"size": 3}});
    assert_eq!(Value::from(spec.kubelet.config), kept);
    assert_eq!(spec.runtime.cgroup_driver, Some(CgroupDriver::Systemd));
    assert_eq!((spec.network.dns_ip(), spec.network.domain()), ("10.96.0.53".parse().ok(), "shop.test"));
    assert_eq!((spec.network.plugin, spec.network.pod_cidr), (NetworkPlugin::Other, None));
    assert_eq!(spec.kubernetes.version.unwrap().to_string(), "1.23.4");
    assert_eq!(spec.kubernetes.image_repository.unwrap(), "mirror.test/k8s");
    assert_eq!(spec.kube_proxy.mode, ProxyMode::Ipvs);
}

#[test]
fn a_dns_cache_on_each_node_or_a_second_server_stays_the_kubelets() {
    for servers in [json!(["169.254.20.10"]), json!(["10.96.0.10", "10.96.0.11"])] {
        let (spec, _) = agent(cluster(), &json!({"clusterDNS": servers}));
        assert_eq!((&spec.kubelet.config["clusterDNS"], spec.network.dns_service_ip), (&servers, None));
    }
}

#[test]
fn what_this_machine_cannot_follow_is_named() {
    for (field, value, named, stays) in [
        ("resolvConf", json!(RESOLVED_UPSTREAM), "systemd-resolved", false),
        ("resolvConf", json!("/etc/pods.conf"), "/etc/pods.conf", true),
        ("authentication", json!({"x509": {"clientCAFile": "/etc/other.crt"}}), "/etc/other.crt", true),
        ("containerRuntimeEndpoint", json!("unix:///run/crio/crio.sock"), "crio.sock", false),
        ("serverTLSBootstrap", json!(true), "kubectl get csr", true),
    ] {
        let (spec, warnings) = agent(cluster(), &json!({field: value}));
        assert!(matches!(&warnings[..], [only] if only.contains(named)), "{warnings:?}");
        assert_eq!(spec.kubelet.config.get(field), stays.then_some(&value));
    }
    for arguments in [json!({"cloud-provider": "external"}), json!([{"name": "cloud-provider", "value": "external"}])] {
        let mut cluster = cluster();
        cluster["controllerManager"] = json!({"extraArgs": arguments});
        assert!(agent(cluster, &json!({})).1[0].contains("cloud-provider=external"));
    }
}

#[tokio::test]
async fn the_kubelets_config_is_waited_for_and_found_under_its_old_name() {
    let mock = Mock::start();
    let server = Server::new(&mock.url(""), &HttpConfig::default()).unwrap();
    let publish =
        |name: &str, data: Value| mock.serve(&format!("{CONFIG_MAPS}/{name}"), Reply::json(&json!({"data": data})));
    assert!(KubeadmConfigs::ask(&server).await.unwrap().is_none());
    publish("kubeadm-config", json!({"ClusterConfiguration": cluster().to_string()}));
    assert!(KubeadmConfigs::ask(&server).await.is_err_and(|error| error.is_transient()));
    publish("kubelet-config-1.23", json!({"kubelet": "maxPods: 7"}));
    assert_eq!(KubeadmConfigs::ask(&server).await.unwrap().unwrap().kubelet["maxPods"], 7);
}
