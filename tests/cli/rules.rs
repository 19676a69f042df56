//! Each rule of validation: what cannot work is an error, and what is merely unwise a warning.

use crate::nodeboot::{CLUSTER, Scratch, config_of, set};

const ANY_DOWNLOAD: &str = "artifacts.requireDigest=false";
const AZURE: &str = r#"azure={"tenantId":"t","subscriptionId":"s","resourceGroup":"g","location":"l","managedIdentity":true,"provider":{"routeTableName":"r","vnetName":"v","subnetName":"s","securityGroupName":"g"}}"#;
const STACK: &str = r#"azure.environment={"name":"AzureStackCloud"}"#;
const UNSIGNED: &str = "cluster.kubeletCertificates=null";

/// Settings on a valid master, and the start and a part of the one line that they bring.
#[rustfmt::skip]
const RULES: &[(&[&str], &str, &str)] = &[
    (&["kubernetes.version=1.13.12", UNSIGNED], "error: kubernetes.version", "1.14 and later"),
    (&["kubernetes.version=1.18.20"], "warning: cluster.kubeletCertificates", "before Kubernetes 1.19"),
    (&["kubernetes.version=1.40.0"], "warning: kubernetes.version", "treated like 1.37"),
    (&["runtime.name=docker"], "error: runtime.name", "use containerd"),
    (&["runtime.containerdVersion=1.5.9"], "error: runtime.containerdVersion", "1.6 or later"),
    (&["runtime.cgroupDriver=systemd", "kubelet.flags.cgroup-driver=cgroupfs"], "error: runtime.cgroupDriver", "set the driver only"),
    (&["kubernetes.images.cordns=a.test/b:1"], "error: kubernetes.images.cordns", "did you mean coredns?"),
    (&["kubelet.flags.keep-terminated-pod-volumes=false"], "error: kubelet.flags", "removed in 1.31"),
    (&["controlPlane.apiServer.flags.insecure-port=0"], "error: controlPlane.apiServer.flags", "removed in 1.24"),
    (&["controlPlane.scheduler.flags.feature-gates=PodPriority=true"], "error: controlPlane.scheduler.flags", "PodPriority"),
    (&["kubernetes.featureGates.IPv6DualStack=true"], "error: kubernetes.featureGates", "removed in 1.25"),
    (&["controlPlane.apiServer.flags.enable-admission-plugins=PodSecurityPolicy"], "error: kube-apiserver", "removed in Kubernetes 1.25"),
    (&["controlPlane.apiServer.flags.authorization-mode=Node"], "warning: kube-apiserver", "RBAC"),
    (&["kubelet.labels.group=_team"], "error: kubelet.labels", "at each end"),
    (&["kubelet.labels.Example.com/a=b"], "error: kubelet.labels", "lower-case domain"),
    (&["kubelet.labels.node-role.kubernetes.io/apps=x"], "error: kubelet.labels", "may not set"),
    (&[r#"kubelet.taints=["a=b:Never"]"#], "error: kubelet.taints", "NoSchedule"),
    (&["network.podCidr=10.96.0.0/14"], "error: network.serviceCidr", "overlaps network.podCidr"),
    (&["network.podCidr=10.240.0.0/16"], "error: network.podCidr", "a node's address"),
    (&["network.podCidr=10.244.0.0/25"], "error: network.podCidr", "larger range"),
    (&["network.podCidr=10.244.0.0"], "error: network.podCidr", "expected a range"),
    (&["network.podCidr=10.244.0.0/16,10.245.0.0/16"], "error: network.podCidr", "one IPv6"),
    (&["network.dnsServiceIp=10.1.0.10"], "error: network.dnsServiceIp", "usual address is 10.96.0.10"),
    (&["network.dnsServiceIp=10.96.0.1"], "error: network.dnsServiceIp", "API server's ClusterIP"),
    (&["network.dnsServiceIp=10.96.255.255"], "error: network.dnsServiceIp", "broadcast address of"),
    (&["kubernetes.version=1.23.6", "runtime.name=docker", "runtime.config.bip=10.96.1.1/24"], "error: Docker's bridge", "overlaps"),
    (&["network.serviceCidr=10.0.0.0/16"], "error: pki.apiServerCert", "not valid for 10.0.0.1"),
    (&["cluster.server=https://other.test"], "error: pki.apiServerCert", "not valid for other.test"),
    (&["cluster.bootstrapToken=short"], "error: cluster.bootstrapToken", "16 more"),
    (&["pki.encryptionKey=c2hvcnQ="], "error: pki.encryptionKey", "32 bytes"),
    (&[r#"pki.scheduler.key={"file":"NODE/admin.key"}"#], "error: pki.scheduler", "does not match"),
    (&[r#"pki.etcdClient={"cert":{"file":"NODE/admin.crt"},"key":{"file":"NODE/admin.key"}}"#], "error: pki.etcdClient", "pki.etcdCa"),
    (&["pki.serviceAccountKey=null"], "error: pki.serviceAccountKey", "config init"),
    (&["cluster.masters.0.name=second", "node.hostname=second"], "error: pki.client", "is for node first"),
    (&["cluster.masters.0.name=second"], "error: cluster.masters", "does not list this master"),
    (&["etcd.flags.quota-backend-bytes=9999999999"], "warning: etcd.flags", "2 to 8 GiB"),
    (&["etcd.version=3.6.5", "etcd.flags.enable-v2=true"], "error: etcd.flags", "removed in etcd 3.6"),
    (&["etcd.flags.proxy-dial-timeout=1"], "error: etcd.flags", "without etcd gets 3.6."),
    (&["etcd.version=3.7.1", "etcd.flags.experimental-any=1"], "error: etcd.flags", "removed in etcd 3.7"),
    (&["etcd.version=3.5.2"], "warning: etcd.version", "can corrupt"),
    (&["kubernetes.version=1.35.9", "kubernetes.featureGates.ComponentSLIs=true"], "error: kubernetes.featureGates", "ComponentSLIs"),
    (&["kubernetes.version=1.37.1", "kubelet.flags.containerd=/run/a.sock"], "error: kubelet.flags", "--containerd"),
    (&["kubernetes.version=1.36.6", "runtime.containerdVersion=1.7.28"], "warning: runtime.containerdVersion", "2.2 and later"),
    (&["runtime.source=upstream", "runtime.packages=[containerd.io]"], "error: runtime.source", "packages"),
    (&["system.gpu=true"], "warning: artifacts.gpuDriver.digest", "requireDigest"),
    (&["defaults=3"], "error: defaults", "1 or 2"),
    (&["network.policy=azure", r#"addons.p='{"kind":"A"}'"#], "error: network.policy", "use azure"),
    (&["network.plugin=flannel"], "warning: network", "under `addons`"),
    (&["addons.cordns=false"], "error: addons.cordns", "did you mean coredns?"),
    (&["addons.mine=mine.yaml"], "error: addons.mine", "{file: PATH}"),
    (&[r#"hooks=[{"name":"a","run":"b"}]"#], "error: hooks[0]", "`before` and `after`"),
    (&[AZURE, ANY_DOWNLOAD, "azure.provider.loadBalancerSku=Premium"], "error: azure.provider.loadBalancerSku", "Basic or Standard"),
    (&[AZURE, ANY_DOWNLOAD, "azure.provider.excludeMasterFromStandardLB=false"], "warning: azure.provider.exclude", "requires this to be true"),
    (&[AZURE, ANY_DOWNLOAD, "azure.provider.maximumLoadBalancerRuleCount=-1"], "error: azure.provider.maximum", "negative"),
    (&[AZURE, ANY_DOWNLOAD, STACK, "azure.provider.useInstanceMetadata=true"], "error: azure.provider.useInstance", "set it to false"),
    (&[AZURE, ANY_DOWNLOAD, "azure.provider.routeTableName=null"], "error: azure.provider.routeTableName", "other nodes"),
    (&["kubelet.reserved.kube.memroy=1Gi"], "error: kubelet.reserved.kube.memroy", "did you mean memory?"),
    (&["kubelet.reserved.system.memory=1GB"], "error: kubelet.reserved.system.memory", "1Gi"),
    (&["kubelet.config.maxPods=sixty"], "error: kubelet.config.maxPods", "whole number"),
    (&["kubelet.config.address=127.0.0.1"], "warning: kubelet", "only on loopback"),
    (&["kubelet.config.maxPod=60"], "warning: kubelet.config.maxPod", "did you mean maxPods?"),
    (&["network.podCidr=10.244.0.0/16,fd00::/112"], "error: network.podCidr", "/64 for each node"),
    (&[r#"files=[{"path":"/etc/kubernetes/addons/a.yaml"}]"#], "warning: /etc/kubernetes/addons/a.yaml", "not applied"),
    (&[AZURE, ANY_DOWNLOAD, "azure.location=null"], "error: azure.location", "is missing"),
];

#[test]
fn each_rule_gives_one_line_with_its_place() {
    let (scratch, config) = (Scratch::new(), config_of("first"));
    let directory = config.trim_end_matches("/node.yaml");
    for (settings, start, part) in RULES {
        let output = scratch.run(&format!("validate --config {config} {}", set(settings).replace("NODE", directory)));
        let lines: Vec<_> = output.stderr.lines().filter(|line| !line.starts_with("The input has")).collect();
        assert!(matches!(lines[..], [line] if line.starts_with(start) && line.contains(part)), "{output}");
        output.exits(if start.starts_with("error") { 2 } else { 0 });
    }
}

#[test]
fn a_masters_config_is_for_that_role_and_address_alone() {
    let validate =
        |flags: &str| Scratch::new().run(&format!("validate --config {} {flags}", config_of("first"))).exits(2);
    validate("--set role=null").reports("contains a master's keys");
    validate("--node-ip 10.240.255.9").reports("not valid for 10.240.255.9");
}

#[test]
fn what_an_older_version_still_takes_is_not_refused() {
    let settings = [
        "kubernetes.version=1.15.12",
        UNSIGNED,
        "kubelet.labels.kubernetes.io/role=agent",
        "kubelet.flags.network-plugin=cni",
    ];
    let output = Scratch::new().run(&format!("validate --config {} {}", config_of("agent"), set(&settings)));
    assert_eq!(output.exits(0).stderr, "");
}

#[test]
fn aks_engines_input_meets_the_same_rules_under_its_own_names() {
    let mut input = CLUSTER.master(0);
    input.set("LOAD_BALANCER_SKU", "Premium").edit("/etc/default/kubelet", "=lab-group", "=_team");
    input.edit("/etc/kubernetes/manifests/kube-apiserver.yaml", "--anonymous-auth=false", "--kubelet-https=true");
    input.edit("/etc/kubernetes/manifests/kube-controller-manager.yaml", "10.244.0.0/16", "10.0.128.0/17");
    Scratch::new()
        .run_on(&input, "validate --set network.podCidr=10.8.0.0/16")
        .exits(2)
        .reports("error: LOAD_BALANCER_SKU")
        .reports("error: KUBELET_NODE_LABELS")
        .reports("kube-apiserver.yaml: kube-apiserver 1.34.3 has no --kubelet-https")
        .reports("overlaps --cluster-cidr")
        .reports("warning: network.podCidr: has no effect")
        .reports("4 problems");
}
