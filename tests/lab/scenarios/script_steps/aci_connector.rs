//! The ACI connector's manifest, as a real API server stores it. The connector itself needs Azure, and does not run.

use crate::harness::{Image, Lab};
use crate::support::input::Encoding;

/// The generator has had two names for the file.
const FILES: [&str; 2] = ["aci-connector-deployment", "aci-connector"];

#[test]
#[ignore = "slow"]
fn the_secret_holds_the_service_principal_and_a_key_pair_that_stays() {
    const FLAGS: &str = "--wait registered";
    let lab = Lab::new();
    let master = lab.boot_with_disk(Image::Baked, &lab.master(0));
    let mut certificates = Vec::new();
    for name in FILES {
        let path = format!("/etc/kubernetes/addons/{name}.yaml");
        let manifest = format!(
            "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\n  namespace: kube-system\n  labels:\n    \
            addonmanager.kubernetes.io/mode: Reconcile\n    group: <rgName>\n\
            data:\n  credentials.json: <creds>\n  cert.pem: <cert>\n  key.pem: <key>\n"
        );
        let mut input = lab.master(0);
        master.receive(input.set("ACI_CONNECTOR_ADDON", "True").write(&path, 0o644, Encoding::Gzip, &manifest));

        master.apply(FLAGS).exits(0);
        master.is_settled(FLAGS);

        assert_eq!(master.sh(&format!("stat -c %a {path}")), "600");
        master.kubectl(&format!("apply -f {path}"));
        master.kubectl(&format!("-n kube-system get secret {name} -o json >/run/secret"));
        let field = |name: &str| format!("jq -r '.data[\"{name}\"] | @base64d' /run/secret");
        assert_eq!(master.sh("jq -r .metadata.labels.group /run/secret"), input.variables["RESOURCE_GROUP"]);
        let credentials = master.run(&field("credentials.json")).json();
        for (key, variable) in [
            ("clientId", "SERVICE_PRINCIPAL_CLIENT_ID"),
            ("clientSecret", "SERVICE_PRINCIPAL_CLIENT_SECRET"),
            ("tenantId", "TENANT_ID"),
            ("subscriptionId", "SUBSCRIPTION_ID"),
        ] {
            assert_eq!(credentials[key], input.variables[variable]);
        }
        let certificate = master.sh(&format!("{} | openssl x509 -noout -subject -pubkey", field("cert.pem")));
        let public_key = master.sh(&format!("{} | openssl pkey -pubout", field("key.pem")));
        assert_eq!(certificate, format!("subject=CN=virtualkubelet\n{public_key}"));
        certificates.push(certificate);
    }
    assert_eq!(certificates[0], certificates[1]);
}
