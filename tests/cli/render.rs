//! What `render` makes of the project's own inputs.

use serde_json::json;

use crate::nodeboot::{CLUSTER, Output, Rendering, Scratch};
use crate::support::input::{Encoding, Input, base64};

const AZURE_JSON: &str = "/etc/kubernetes/azure.json";
const KUBELET_SCRIPT: &str = "/opt/azure/containers/kubelet.sh";

#[test]
fn a_master_gets_its_own_peer_key_and_address_whatever_it_is_called() {
    let mut input = CLUSTER.master(2);
    input.hostname = "renamed-10".into();
    let node = Rendering::of(&input, "");

    assert_eq!(node.read("/etc/kubernetes/certs/etcdpeer2.key"), CLUSTER.pki["etcdpeer2"].key);
    assert!(!node.has("/etc/kubernetes/certs/etcdpeer0.key"));
    assert!(node.read("/etc/default/etcd").contains("--listen-peer-urls=https://10.240.255.7:2380"));
    let manifest = node.yaml("/etc/kubernetes/manifests/kube-apiserver.yaml");
    assert_eq!(manifest["spec"]["containers"][0]["args"][0], "--advertise-address=10.240.255.7");
}

#[test]
fn no_file_that_others_can_read_holds_a_secret() {
    let scratch = Scratch::new();
    let mut input = CLUSTER.master(0);
    input.write("/opt/mine.sh", 0o755, Encoding::Plain, &format!("login '{}'\n", CLUSTER.client_secret));
    let listing = scratch.run_on(&input, "render --out node --output json").exits(0).json();

    let (secrets, mut private) = (CLUSTER.secret_fragments(), 0);
    for file in listing["files"].as_array().unwrap() {
        let path = format!("node{}", file["path"].as_str().unwrap());
        assert_eq!(format!("{:04o}", scratch.mode(&path)), file["mode"]);
        if secrets.iter().any(|secret| scratch.read(&path).contains(secret)) {
            assert_eq!(scratch.mode(&path) & 0o077, 0, "{path}");
            private += 1;
        }
    }
    assert_eq!(private, 10, "six keys, the admin's kubeconfig, azure.json, the encryption key and the script");
    assert!(listing["leftOut"].as_array().unwrap().contains(&json!("/etc/kubernetes/certs/proxy.key")));
}

#[test]
fn the_encryption_key_moves_from_the_script_to_its_file() {
    let node = Rendering::of(&CLUSTER.master(0), "");
    let config = node.yaml("/etc/kubernetes/encryption-config.yaml");
    assert_eq!(config["resources"][0]["providers"][0]["aescbc"]["keys"][0]["secret"], CLUSTER.encryption_key);
    let script = node.read(KUBELET_SCRIPT);
    assert!(!script.contains(&CLUSTER.encryption_key) && script.contains("echo started >>/run/kubelet-script-runs"));
    assert_eq!(node.mode(KUBELET_SCRIPT), 0o700);
}

#[test]
fn azure_json_has_real_types_and_is_withheld_from_unmarked_agents() {
    let mut input = CLUSTER.agent(0);
    let fields = Rendering::of(input.set("IDENTITY_SYSTEM", "ADFS").set("CLOUDPROVIDER_RATELIMIT", "True"), "");
    let fields = fields.yaml(AZURE_JSON);
    assert_eq!(fields["tenantId"], "adfs");
    assert_eq!(fields["cloudProviderRatelimit"], true);
    assert_eq!(fields["cloudProviderRatelimitQPSWrite"], 2.5);
    assert_eq!(fields["maximumLoadBalancerRuleCount"], 250);

    input.files.remove("/opt/azure/needs_azure.json");
    assert!(!Rendering::of(&input, "").has(AZURE_JSON));
}

#[test]
fn add_ons_get_the_clouds_identity() {
    const AUTOSCALER: &str = "/etc/kubernetes/addons/cluster-autoscaler.yaml";
    const POLICY: &str = "/etc/kubernetes/addons/azure-policy-deployment.yaml";
    let mut input = CLUSTER.master(0);
    input.write(AUTOSCALER, 0o644, Encoding::Gzip, "secret: <clientSec>\ngroup: <rg>\n");
    input.write(POLICY, 0o644, Encoding::Gzip, "id: <resourceId>\n");
    let node = Rendering::of(&input, "");

    let secret = base64(format!("{}\n", CLUSTER.client_secret));
    assert_eq!(node.yaml(AUTOSCALER), json!({"secret": secret, "group": base64("lab-group\n")}));
    assert_eq!(node.mode(AUTOSCALER), 0o600);
    assert_eq!(node.yaml(POLICY)["id"], "/subscriptions/aaaaaaaa-0000-4000-8000-000000000001/resourceGroups/lab-group");
}

#[test]
fn the_environment_gives_the_same_node_as_the_saved_command() {
    let input = CLUSTER.master(1);
    let scratch = Scratch::new();
    let saved = scratch.run_on(&input, "config show").exits(0).stdout;
    let Input { hostname, ip, .. } = &input;
    let words = format!("config show --cse-env --custom-data custom-data.yaml --hostname {hostname} --node-ip {ip}");
    assert!(Output::of(scratch.command(&words).envs(&input.variables)).exits(0).stdout == saved);
}

#[test]
fn a_config_file_and_settings_are_laid_over_the_input_in_that_order() {
    let scratch = Scratch::new();
    scratch.write("secret.txt", "from a file\r\n");
    scratch.write(
        "extra.yaml",
        "apiVersion: nodeboot/v1\nazure: {clientSecret: {file: secret.txt}}\nkubelet: {flags: {max-pods: 50, v: 4}}",
    );
    scratch.run_on(&CLUSTER.agent(0), "render --out . --config extra.yaml --set kubelet.flags.max-pods=60").exits(0);

    let defaults = scratch.read("etc/default/kubelet");
    assert!(["--max-pods=60", "--v=4", "--anonymous-auth=false"].iter().all(|flag| defaults.contains(flag)));
    assert!(scratch.read("etc/kubernetes/azure.json").contains(r#""aadClientSecret": "from a file""#));
}
