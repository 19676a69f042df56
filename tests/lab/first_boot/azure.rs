//! A first boot as Azure really gives it: a disc with only a fingerprint, and an IMDS that may be late or absent.

use std::thread;

use super::provisioning::{KEY, SAVED, boot, on_azure};
use crate::harness::azure::{CERTIFICATES, Certificates, INSTANCE, instance, ovf, ovf_naming};
use crate::harness::{Image, Lab};
use crate::support::cluster::version;
use crate::support::http::Reply;
use crate::support::input::Encoding::Plain;

const KEYS: &str = "/home/labadmin/.ssh/authorized_keys";
const USER_DATA: &str = "#cloud-config\nwrite_files: [{path: /root/written}]\nruncmd: [touch /root/ran]";

#[test]
fn a_stack_with_no_imds_is_provisioned_whole_and_is_ready_once_the_goal_state_has_the_key() {
    let lab = Lab::new();
    let platform = lab.platform();
    let certificates = Certificates::new(&lab.cluster.pki["client"].key);
    let fingerprint = certificates.fingerprint("admin");
    let node = on_azure(&lab, &ovf_naming("stacked", &fingerprint.to_lowercase(), USER_DATA));
    let boot_without_imds = format!("nodeboot boot {}", platform.flags_without_imds());

    assert!(node.run(&boot_without_imds).exits(6).stdout.contains(&fingerprint));
    node.sh("id labadmin; test -e /root/written -a -e /root/ran");
    let report = platform.reports().pop().unwrap();
    assert!(report.contains("<SubStatus>ProvisioningFailed<") && report.contains("nobody can log in"), "{report}");

    platform.hold(&certificates, &["DES_EDE3_CBC"]);
    node.run(&boot_without_imds).exits(0);
    assert!(platform.reports().pop().unwrap().contains("<State>Ready<"));
    node.run("nodeboot status --wait").exits(2).prints("going on with the disc alone");
    let modulus = certificates.sh("openssl rsa -in admin.key -noout -modulus | cut -d= -f2");
    let blob = node.sh(&format!("cut -d' ' -f2 {KEYS} | base64 -d | basenc --base16 -w0"));
    assert_eq!(blob, format!("000000077373682D727361000000030100010000010100{modulus}"));
    node.sh("! ls -d /run/nodeboot-transport-*");

    let asked = platform.wire_server.requests_for(CERTIFICATES).len();
    boot(&node, &platform).exits(0);
    assert!(!platform.imds.requests().is_empty(), "a silence was taken for good");
    assert_eq!(platform.wire_server.requests_for(CERTIFICATES).len(), asked, "the key was not kept");
}

#[test]
#[ignore = "slow"]
fn scenario_an_imds_that_dhcp_promises_is_waited_for_and_one_that_drops_requests_is_not() {
    let lab = Lab::new();
    let platform = lab.platform();
    let late = || vec![Reply::silence(); 6].into_iter().chain([Reply::json(&instance(&[KEY]))]);
    let node = on_azure(&lab, &ovf("late", None, ""));
    platform.imds.script(INSTANCE, late());
    boot(&node, &platform).exits(6).prints("going on with the disc alone");

    node.write("/run/systemd/netif/leases/2", 0o644, "CLASSLESS_ROUTES=169.254.169.254/32,10.240.0.1\n");
    platform.imds.script(INSTANCE, late());
    boot(&node, &platform).exits(0);
    assert_eq!(node.sh(&format!("cat {KEYS}")), KEY);
}

#[test]
fn with_no_disc_and_no_key_both_are_warned_of_and_waagent_gets_its_file() {
    let lab = Lab::new();
    let platform = lab.platform();
    let node = lab.boot_blank(Image::Stock, "image", "10.240.0.20");

    let said = boot(&node, &platform).exits(0).stdout;

    assert!(
        said.contains("no provisioning disc could be read") && said.contains("no SSH key and no password"),
        "{said}"
    );
    assert!(node.read(SAVED).contains("UserName>labadmin<"));
}

#[test]
fn another_interfaces_file_costs_neither_interface_its_address() {
    const FALLBACK: &str = "/run/systemd/network/90-nodeboot-dhcp.network";
    let lab = Lab::new();
    let node = on_azure(&lab, &ovf("two-nics", Some(KEY), ""));
    node.write("/etc/systemd/network/99-storage.network", 0o644, "[Match]\nName=ens9\n[Network]\nAddress=192.0.2.2/24");

    node.sh(&format!("nodeboot boot --stage local {}", lab.platform().flags()));

    assert_eq!(node.sh(&format!("grep -e ^Name= -e ^DHCP= {FALLBACK}")), "Name=eth0\nDHCP=yes");
}

#[test]
fn aks_engines_runcmd_fails_no_boot_and_a_failing_extension_runs_once() {
    let lab = Lab::new();
    let platform = lab.platform();
    let mut input = lab.agent();
    input.write("/root/extension", 0o700, Plain, "#!/bin/sh\necho ran >>/root/runs; exit 3");
    input.runcmd.truncate(3);
    input.runcmd.push("/root/extension".into());
    let node = on_azure(&lab, &ovf("pool-0", Some(KEY), input.custom_data()));

    boot(&node, &platform).exits(0).reports("it exited 3 at line 1, `/root/extension`");
    boot(&node, &platform).exits(0);

    assert_eq!(node.sh("cat /var/lib/nodeboot/boot/runcmd.log /root/runs"), "ran");
    node.run("nodeboot status --wait").exits(0);
}

#[test]
#[ignore = "slow"]
fn scenario_a_config_as_user_data_on_a_stack_waits_for_the_stamps_ca() {
    let lab = Lab::new();
    let platform = lab.platform();
    let node = lab.init(&version("KUBERNETES_VERSION"), &["wait=kubelet"]).agent(Image::Baked);
    let config = node.sh(r#"cd /root/node; nodeboot config show --config node.yaml --output json |
        jq --rawfile token bootstrap-token '.cluster.bootstrapToken = ($token | rtrimstr("\n"))
            | .azure = {tenantId: "t", subscriptionId: "s", resourceGroup: "g", location: "l", clientId: "the-client",
                clientSecret: "the-client-secret", environment: {name: "AzureStackCloud"}}'; rm -r /root/node"#);
    node.write(SAVED, 0o600, ovf("pool-0", Some(KEY), config));
    let stamp = &lab.cluster.pki["ca"].certificate;

    thread::scope(|scope| {
        let run = scope.spawn(|| node.run(&format!("nodeboot boot {} 2> >(tee /run/progress >&2)", platform.flags())));
        node.eventually("grep 'has not written .*Certificates.pem' /run/progress");
        node.write("/var/lib/waagent/Certificates.pem", 0o600, stamp);
        run.join().unwrap().exits(0);
    });

    assert_eq!(node.read("/usr/local/share/ca-certificates/azsCertificate.crt").trim(), stamp.trim());
}
