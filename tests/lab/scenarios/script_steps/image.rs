//! What a first run changes in the image's own cloud-init and auditd.

use crate::harness::{Image, Lab};

const PHASES: &str = "--only files,packages";

/// Has cloud-init's Azure data source make the network config of a NIC with a secondary address. It asks no server.
const NETWORK_CONFIG: &str = r#"python3 - <<'PYTHON'
import json
from cloudinit.sources.DataSourceAzure import DataSourceAzure
from cloudinit.stages import Init
init = Init()
source = DataSourceAzure(init.cfg, init.distro, init.paths)
source._metadata_imds = {"network": {"interface": [{"macAddress": "02000AF00014", "ipv4": {
    "subnet": [{"prefix": "12"}],
    "ipAddress": [{"privateIpAddress": "10.240.0.20"}, {"privateIpAddress": "10.240.0.21"}],
}}]}}
print(json.dumps(source.network_config["ethernets"]["eth0"]))
PYTHON"#;

#[test]
#[ignore = "slow"]
fn cloud_init_leaves_the_pods_addresses_off_eth0_on_a_stock_image() {
    let lab = Lab::new();
    let _host = lab.artifact_host();
    let node = lab.boot(Image::CloudInit, lab.agent().set("IS_VHD", "false"));
    assert_eq!(node.run(NETWORK_CONFIG).json()["addresses"][0], "10.240.0.21/12");

    node.apply(PHASES).exits(0);
    node.is_settled(PHASES);

    let eth0 = node.run(NETWORK_CONFIG).json();
    assert!(eth0["dhcp4"] == true && eth0["addresses"].is_null(), "{eth0}");
}

#[test]
#[ignore = "slow"]
fn auditd_is_purged_only_from_ubuntu_and_only_if_the_input_does_not_want_it() {
    const HAS_CONFIG: &str = "test -e /etc/audit/auditd.conf";
    let lab = Lab::new();
    let node = lab.boot(Image::Baked, &lab.agent());
    // Nodes share the host's kernel, whose audit rules are not theirs to set.
    node.sh("systemctl mask auditd audit-rules");
    node.install_from_archive("auditd");

    node.apply(PHASES).exits(0);
    node.sh("sed -i --follow-symlinks 's/^ID=.*/ID=ubuntu/' /etc/os-release");
    node.apply(&format!("{PHASES} --set system.auditd=true")).exits(0);
    assert!(node.succeeds(HAS_CONFIG) && !node.package_version("auditd").is_empty());

    node.apply(PHASES).exits(0);
    node.is_settled(PHASES);
    assert!(!node.succeeds(HAS_CONFIG) && node.package_version("auditd").is_empty());
}
