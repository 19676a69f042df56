//! Tokens, `join`, signed kubelets and people's logins.

use crate::harness::{Image, Lab, Node};
use crate::support::cluster::{fixture, version};

/// Asks, as the node that runs it, for a serving certificate of the master. It prints why that is denied.
const ASK_FOR_THE_MASTERS_NAME: &str = r#"cd /run; export KUBECONFIG=/var/lib/kubelet/kubeconfig
    openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout k -out csr \
        -subj /O=system:nodes/CN=system:node:$HOSTNAME -addext subjectAltName=DNS:lab-master-0
    jq -n --arg request $(base64 -w0 csr) '{apiVersion: "certificates.k8s.io/v1", kind: "CertificateSigningRequest",
        metadata: {name: "forged"}, spec: {$request, signerName: "kubernetes.io/kubelet-serving", usages: ["digital signature", "server auth"]}}' |
        kubectl create --validate=false -f -"#;

/// A baked machine that has none of the cluster's files, but the settings which the lab's kernel asks for.
fn stranger(lab: &Lab, name: &str, ip: &str) -> Node {
    let node = lab.boot_blank(Image::Baked, name, ip);
    node.unpack_cni_plugins();
    node.write("/root/lab.yaml", 0o644, "apiVersion: nodeboot/v1\n".to_owned() + kubelet_section(&fixture("lab.yaml")));
    node
}

fn kubelet_section(config: &str) -> &str {
    &config[config.find("kubelet:").unwrap()..config.find("kubeProxy:").unwrap()]
}

#[test]
fn an_agent_joins_by_the_printed_command_and_whatever_is_wrong_is_refused_with_its_cause() {
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &["network.serviceCidr=10.96.0.0/16"]);
    let master = cluster.master(Image::Baked, 0);
    master.apply("--wait ready").exits(0);
    let agent = stranger(&lab, "lab-agent-0", "10.240.0.20");
    let command = master.sh("nodeboot token create --print-join-command --description 'for the pool'");
    let words: Vec<_> = command.split(' ').collect();
    let [.., token, _, hash] = words[..] else { panic!("{command}") };

    let short_lived = master.sh("nodeboot token create --ttl 1s");
    master.eventually(&format!("! nodeboot token list | grep {}", &short_lived[..6]));
    for (wrong, cause) in [
        (command.replace(token, &short_lived), "it has expired"),
        (command.replace(&token[7..], &"0".repeat(16)), "is not the one that the cluster has"),
        (command.replace(hash, &format!("sha256:{}", "0".repeat(64))), "which is not the one given"),
        (format!("{command} --node-name lab-master-0"), "lab-master-0 already, and it is Ready"),
    ] {
        agent.run(&format!("{wrong} --verbose")).exits(2).reports(cause).reveals_none_of(&[token[7..].to_owned()]);
        agent.sh("test ! -e /var/lib/nodeboot -a ! -e /etc/kubernetes/certs");
    }
    assert_eq!(agent.sh("curl -sk -o /dev/null -w '%{http_code}' https://10.240.255.5/version"), "401");

    let join = format!("{command} --config /root/lab.yaml --wait ready");
    agent.run(&join).exits(0).reveals_none_of(&[token[7..].to_owned()]);
    agent.sh("grep 10.96.0.10 /var/lib/kubelet/config.yaml");
    master.serves_a_pod_on_the_agent();
    agent.sh(&format!("curl -s --cacert /etc/kubernetes/certs/ca.crt https://10.240.0.20:10250; {join}"));
    assert!(master.sh("nodeboot token list").contains("for the pool"));
    master.sh(&format!("nodeboot token delete {token}; ! nodeboot token list | grep {}", &token[..6]));
    agent.is_healthy();

    agent.sh(ASK_FOR_THE_MASTERS_NAME);
    master.kubectl_eventually("get csr forged -o json | jq -e '.status.conditions[0] | .type == \"Denied\" and .message == \"lab-master-0 is not a name of the node lab-agent-0\"'");

    master.sh("nodeboot certs kubeconfig --user ann --group dev --group ops --valid 1h >/root/ann");
    master.run("kubectl --kubeconfig /root/ann get pods").exits(1).reports(r#"User "ann" cannot list"#);
    master.kubectl("create rolebinding ops --clusterrole view --group ops");
    master.eventually("kubectl --kubeconfig /root/ann get pods");
    master.run("nodeboot certs kubeconfig --user ann --group system:masters").exits(2);
}

#[test]
#[ignore = "slow"]
fn scenario_an_agent_of_a_plain_config_follows_its_cluster_and_a_token_that_leaves_the_config_is_revoked() {
    let lab = Lab::new();
    let cluster = lab.init(&version("KUBERNETES_VERSION"), &[]);
    let (master, agent) = (cluster.master(Image::Baked, 0), cluster.agent(Image::Baked));
    agent.sh("sed -i /kubeletCertificates/d /root/node/node.yaml");
    std::thread::scope(|scope| {
        // It starts first, and so cannot ask the cluster until it has joined.
        scope.spawn(|| agent.apply("--wait ready").exits(0));
        agent.eventually("systemctl is-active kubelet");
        master.apply("--wait ready").exits(0);
    });
    master.kubectl("get --raw /api/v1/nodes/lab-agent-0/proxy/healthz");
    agent.is_settled("");

    let ids = || master.sh("nodeboot token list --output json | jq -r '[.[].id] | sort | join(\" \")'");
    let first = ids();
    cluster.update("--set cluster.bootstrapToken=second.0123456789abcdef");
    cluster.give(&master, "lab-master-0");
    master.apply("").exits(0);
    assert_eq!(ids(), "second");
    master.sh("nodeboot rollback --yes");
    assert_eq!(ids(), first);
    master.apply("--set cluster.bootstrapToken=null").exits(0);
    assert_eq!(ids(), "");
    agent.is_healthy();
}
