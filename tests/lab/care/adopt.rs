//! A master as aks-engine's scripts leave it: their form of each file, and nothing of nodeboot's.

use crate::harness::azure::ovf;
use crate::harness::{Disk, Image, LUN_0, Lab, Node};
use crate::support::input::Input;

/// nodeboot does the work that the two have in common. The scripts' own files then take the place of its.
fn built_by_scripts(lab: &Lab, input: &Input) -> Node {
    let mut node = lab.boot_with_disk(Image::Baked, input);
    node.apply("").exits(0);
    for path in ["/etc/default/kubelet", "/opt/azure/containers/kubelet.sh", "/opt/azure/containers/setup-etcd.sh"] {
        node.write(path, 0o755, &input.files[path].content);
    }
    node.write("/var/lib/waagent/ovf-env.xml", 0o600, ovf(&input.hostname, None, input.custom_data()));
    node.sh(
        "cd /etc/systemd/system; systemctl disable label-nodes nodeboot-watch {etcd,docker,apiserver}-monitor
        rm -r /var/lib/nodeboot /opt/nodeboot kubelet.service.d label-nodes.* {etcd,docker,apiserver}-monitor.* \
            nodeboot-watch.service /etc/default/etcd /etc/kubernetes/etcd-has-had-data /var/lib/waagent/CustomData
        bash /opt/azure/containers/setup-etcd.sh; sed -i 's/^UUID=[^ ]*/LABEL=etcd_disk/' /etc/fstab
        sed -i 's/^ *- --secure-port=443/&\\n        - --max-requests-inflight=777/' /etc/kubernetes/manifests/kube-apiserver.yaml",
    );
    node.restart();
    node.sees_ready(&node);
    node
}

#[test]
#[ignore = "slow"]
fn scenario_one_that_has_lost_its_disk_founds_no_empty_cluster_and_can_be_restored() {
    let lab = Lab::new();
    let mut node = built_by_scripts(&lab, &lab.master(0));
    node.kubectl("create secret generic kept --from-literal a=b");
    node.etcdctl("snapshot save /root/old.db");
    node.restart_without(LUN_0);
    node.sh("systemctl stop etcd");
    node.attach(&Disk::blank(), LUN_0);

    node.run("nodeboot adopt").exits(15).reports("would create a second cluster");

    node.sh("nodeboot etcd restore /root/old.db --yes");
    node.kubectl("get secret kept");
}

#[test]
fn it_is_examined_and_adopted_with_or_without_the_extensions_settings() {
    let lab = Lab::new();
    let input = lab.master(0);
    let node = built_by_scripts(&lab, &input);
    node.is_healthy();
    node.sh("chown root /etc/kubernetes/certs/etcdserver.key");
    assert!(node.doctor_finds("etcdserver.key", "wrong owner")["fix"].as_str().unwrap().contains("nodeboot adopt"));
    node.sh("chown etcd /etc/kubernetes/certs/etcdserver.key");
    node.run("nodeboot repair").exits(2).reports("nodeboot adopt");
    let before = node.processes();

    for (has_settings, cni_host) in [(false, "github.com"), (true, "artifacts.lab.test")] {
        if has_settings {
            node.write(
                "/run/settings",
                0o600,
                serde_json::json!({"commandToExecute": input.generated_command_line()}).to_string(),
            );
            node.sh(
                r#"rm -r /var/lib/nodeboot; cd /var/lib/waagent; config=Microsoft.Azure.Extensions.CustomScript-2.1.9/config
                mkdir -p $config; openssl req -x509 -newkey rsa:2048 -noenc -keyout AB.prv -out AB.crt -subj /CN=x
                openssl cms -encrypt -binary -outform DER -in /run/settings AB.crt | base64 -w0 | jq -R \
                  '{runtimeSettings: [{handlerSettings: {protectedSettings: ., protectedSettingsCertThumbprint: "AB"}}]}' >$config/0.settings"#,
            );
        }
        node.run("nodeboot adopt").exits(0).reveals_none_of(&lab.cluster.secret_fragments());

        assert!(
            node.sh("nodeboot config show --output json | jq -r '.artifacts.cniPlugins.urls[0]'").contains(cni_host)
        );
        node.is_healthy();
        node.sh("nodeboot repair; grep inflight=777 /etc/kubernetes/manifests/kube-apiserver.yaml");
        assert_eq!(node.processes(), before);
    }
    node.stand_in("shutdown", "touch /root/rebooted");
    node.sh("rm /etc/kubernetes/certs/*.key /etc/default/{etcd,kubelet} /opt/azure/containers/provision.complete
        touch /run/reboot-required; systemctl stop etcd kubelet; nodeboot repair; test ! -e /root/rebooted");
}
