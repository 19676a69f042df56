//! The version catalogue.

use serde_json::Value;

use crate::nodeboot::Scratch;
use crate::support::shared;

fn components(flags: &str) -> Value {
    Scratch::new().run(&format!("components --output json {flags}")).exits(0).json()
}

#[test]
#[ignore = "needs ../shared"]
fn every_minor_has_the_images_that_aks_engine_resolves() {
    let path = shared("reference/components.json");
    let reference: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    for minor in (6..=35).map(|minor| format!("1.{minor}")) {
        assert_eq!(
            components(reference["resolved_at"][&minor].as_str().unwrap())["images"],
            reference["minors"][&minor]
        );
    }
}

#[test]
fn upstream_and_azure_stack_have_their_variants() {
    let upstream = components("v1.30.3 --image-base upstream");
    assert_eq!(upstream["images"]["kube-proxy"], "registry.k8s.io/kube-proxy:v1.30.3");
    assert_eq!(upstream["images"]["coredns"], "registry.k8s.io/coredns/coredns:v1.11.3");
    assert_eq!(
        upstream["images"]["cloud-node-manager"],
        "mcr.microsoft.com/oss/kubernetes/azure-cloud-node-manager:v1.30.8"
    );

    for version in ["1.14.8", "1.14.8-azs"] {
        let stack = components(&format!("{version} --azure-stack"));
        assert_eq!(stack["images"]["hyperkube"], "mcr.microsoft.com/oss/kubernetes/hyperkube:v1.14.8-azs");
        assert_eq!(stack["defaults"]["node-status-update-frequency"], "1m");
    }
    assert_eq!(components("1.21.2 --azure-stack")["images"], components("1.21.2")["images"]);
}

#[test]
fn a_minor_past_either_end_is_named() {
    let scratch = Scratch::new();
    let newer = scratch.run("components 1.40").exits(0).reports("is treated like 1.37");
    assert!(newer.stdout.contains("oss/v2/kubernetes/kube-apiserver:v1.40.0"));
    scratch.run("components 1.5.0").exits(2).reports("1.6 or a later");
}
