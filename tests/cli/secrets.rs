//! A secret of any length or form is in no output, and in no file that every user can read.

use crate::nodeboot::{CLUSTER, Rendering, Scratch, config_of};

/// Too short for any search, and with a sign that no certificate has.
const SECRET: &str = "Z~9";
const API_SERVER: &str = "/etc/kubernetes/manifests/kube-apiserver.yaml";

#[test]
fn each_file_that_a_secret_goes_into_is_closed_and_no_other() {
    const OIDC: &str = "controlPlane.apiServer.flags.oidc-issuer-url=https://login.test";
    const APT: &str = "/etc/apt/apt.conf.d/90nodeboot-proxy";
    let closed = |settings: &[&str]| {
        let scratch = Scratch::new();
        let flags = format!("--config {} --set defaults=1 {}", config_of("first"), crate::nodeboot::set(settings));
        scratch.run(&format!("config show {flags}")).exits(0).reveals_none_of(&[SECRET.into()]);
        let report = scratch.run(&format!("render --out node --output json {flags}")).exits(0).json();
        let files = report["files"].as_array().unwrap().iter().filter(|file| file["mode"] == "0600");
        files.map(|file| file["path"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let always = closed(&[OIDC, "proxy.http=http://proxy.test"]);
    for (setting, files) in [
        ("kubelet.environment.ANY=Z~9", &["/etc/default/kubelet"][..]),
        ("kubelet.flags.manifest-url-header=Authorization:Z~9", &["/etc/default/kubelet"]),
        (r#"kubelet.config.staticPodURLHeader={"a":["Z~9"]}"#, &["/var/lib/kubelet/config.yaml"]),
        ("etcd.flags.auth-token=Z~9", &["/etc/default/etcd"]),
        ("proxy.http=http://me:Z~9@proxy.test", &[APT, API_SERVER]),
        ("proxy.https=http://Z~9@proxy.test", &[APT, API_SERVER]),
        ("runtime.config.registry.password=Z~9", &["/etc/containerd/config.toml"]),
        (r#"runtime.registryMirrors.a=["https://Z~9@m.test"]"#, &["/etc/containerd/certs.d/a/hosts.toml"]),
        ("controlPlane.apiServer.flags.etcd-servers=https://me:Z~9@etcd.test", &[API_SERVER]),
        ("kubeProxy.flags.master=https://Z~9@api.test", &["/etc/kubernetes/addons/kube-proxy.yaml"]),
        ("etcd.downloadBase=https://a.test/etcd?sig=Z~9", &[]),
    ] {
        let mut closed = closed(&[OIDC, "proxy.http=http://proxy.test", setting]);
        closed.retain(|path| !always.contains(path));
        assert_eq!(closed, files, "{setting}");
    }
}

#[test]
fn a_secret_flag_closes_a_manifest_that_the_input_brings() {
    let node = Rendering::of(&CLUSTER.master(0), "--set controlPlane.apiServer.flags.a-token=Z~9");
    assert_eq!(node.mode(API_SERVER), 0o600);
}

#[test]
fn a_url_that_is_refused_is_not_quoted() {
    for setting in [
        "proxy.https=http://user:12/Z~9@proxy:3128",
        "proxy.https=http://user:a/Z~9@proxy:3128",
        "proxy.http=user:Z~9@proxy:3128",
        "cluster.server=http://me:Z~9@10.240.255.5",
        "etcd.downloadBase=me:Z~9@registry.test/oss",
        "etcd.downloadBase=ftp://a.test/?Z~9",
        "kubernetes.images.pause=https://me:Z~9@registry.test/pause",
    ] {
        let output =
            Scratch::new().run(&format!("config show --config {} --set {setting}", config_of("first"))).exits(2);
        output.reveals_none_of(&[SECRET.into()]);
    }
}

#[test]
fn the_api_server_mounts_its_own_keys_and_no_other() {
    let node = Rendering::built_in("first", &["controlPlane.apiServer.flags.tls-sni-cert-key=/a.crt,/a.key:api.test"]);
    let pod = node.yaml(API_SERVER);
    let volumes = pod["spec"]["volumes"].as_array().unwrap();
    let paths = volumes.iter().map(|volume| volume["hostPath"]["path"].as_str().unwrap());
    let keys: Vec<_> =
        paths.filter(|path| path.contains(".key") || "/etc/kubernetes/certs".starts_with(path)).collect();
    let own = ["apiserver-client", "apiserver", "etcdclient", "proxy", "service-account"];
    assert_eq!(keys[0], "/a.key");
    assert_eq!(keys[1..], own.map(|name| format!("/etc/kubernetes/certs/{name}.key")));
}
