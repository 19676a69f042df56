//! Paths that need encoding, and secrets in free-form settings.

use crate::harness::{Image, Lab};
use crate::support::cluster::version;

#[test]
fn a_master_runs_with_odd_paths_and_keeps_its_secrets_and_other_keys_to_itself() {
    const SECRET: &str = "Z~9";
    const IN_POD: &str = "cd /proc/$(pgrep -x kube-apiserver)/root";
    let lab = Lab::new();
    let node = lab.init(&version("KUBERNETES_VERSION"), &[]).master(Image::Baked, 0);
    node.sh("mkdir '/etc/my sni' /srv/etcd; cp /root/node/apiserver.{crt,key} '/etc/my sni'");
    let flags = r#"--set 'etcd.flags.data-dir=/var/lib/etcddisk/my 5% $data/it'\''s "here"' \
        --set 'mounts=[{source: /srv/etcd, mountPoint: "/var/lib/etcddisk/my 5% $data", options: bind}]' \
        --set 'controlPlane.apiServer.flags.tls-sni-cert-key=/etc/my sni/apiserver.crt,/etc/my sni/apiserver.key:a.test' \
        --set kubelet.environment.PIN=Z~9"#;
    node.apply(flags).exits(0);

    // The unit's own tests of the mount and the data run only now that the member has had data.
    node.sh("test -e /etc/kubernetes/etcd-has-had-data; systemctl stop etcd; umount /var/lib/etcddisk/my*");
    node.sh("systemctl start etcd; test -d /var/lib/etcddisk/my*/it*/member");
    let keys = node.sh(&format!("{IN_POD}; echo etc/kubernetes/certs/*.key | sed 's,[a-z/]*/,,g'"));
    assert_eq!(keys, "apiserver-client.key apiserver.key etcdclient.key proxy.key service-account.key");

    node.sh("cd /etc/kubernetes/certs; cp apiserver.crt new; mv new apiserver.crt");
    node.apply(flags).exits(0);
    node.eventually(&format!(
        "{IN_POD}; test etc/kubernetes/certs/apiserver.crt -ef /etc/kubernetes/certs/apiserver.crt"
    ));

    // As an earlier release left it.
    node.sh("chmod 644 /etc/default/kubelet");
    let outputs = node.sh("nodeboot logs --out /root/logs.tgz; tar -xOf /root/logs.tgz; nodeboot config show
        nodeboot plan --set kubelet.environment=null");
    assert!(outputs.contains("-PIN=<redacted>") && !outputs.contains(SECRET));
}
