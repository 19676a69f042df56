//! The new pod by which a row shows that a node works, or does not.

use serde_json::{Value, json};

use crate::care::pool::LiveCluster;
use crate::harness::Node;

/// A pod that only the scheduler can put on `node`.
fn pod(name: &str, node: &Node, script: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default", "labels": {"app": name}},
        "spec": {
            "nodeSelector": {"kubernetes.io/hostname": node.name},
            "tolerations": [{"key": "node-role.kubernetes.io/control-plane", "operator": "Exists"}],
            "automountServiceAccountToken": false,
            "terminationGracePeriodSeconds": 0,
            "containers": [{"name": "main", "image": "registry.lab.test:5000/busybox:v1", "command": ["sh", "-c", script]}],
        },
    })
}

fn create(cluster: &LiveCluster, objects: &[Value]) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    cluster.master.write("/root/objects.json", 0o644, list.to_string());
    cluster.master.kubectl_eventually("apply --validate=false -f /root/objects.json");
}

fn new_name() -> String {
    format!("new-{:08x}", fastrand::u32(..))
}

/// Shows that a new pod on `node` gets a warning event with this text.
pub fn fails_to_start(cluster: &LiveCluster, node: &Node, event: &str) {
    let name = new_name();
    create(cluster, &[pod(&name, node, "sleep inf")]);
    let events = format!("get events --field-selector involvedObject.name={name},type=Warning --no-headers");
    cluster.master.kubectl_eventually(&format!("{events} | grep -F '{event}'"));
    assert_ne!(cluster.master.kubectl(&format!("get pod {name} -o jsonpath={{.status.phase}}")), "Running");
    cluster.master.kubectl(&format!("delete pod {name} --force"));
}

/// Shows that a new pod is scheduled on `node`, gets an address, and reaches a Service of a pod on the other node.
pub fn reaches_a_service(cluster: &LiveCluster, node: &Node) {
    let master = &cluster.master;
    let other = if node.name == master.name { &cluster.agent } else { master };
    let service = format!("on-{}", other.name);
    let mut server = pod(&service, other, "echo hello >/tmp/index.html; httpd -f -p 8080 -h /tmp");
    // On Azure the cloud routes between the nodes' pods, and the lab is none.
    server["spec"]["hostNetwork"] = cluster.kind.is_aks_engines().into();
    let spec = json!({"selector": {"app": service}, "ports": [{"port": 80, "targetPort": 8080}]});
    let metadata = json!({"name": service, "namespace": "default"});
    create(cluster, &[server, json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})]);
    let host = if cluster.kind.is_aks_engines() {
        master.kubectl(&format!("get service {service} -o jsonpath={{.spec.clusterIP}}"))
    } else {
        service
    };

    let name = new_name();
    let mut client = pod(&name, node, &format!("until wget -q -T 2 -O /dev/null http://{host}; do sleep 1; done"));
    client["spec"]["restartPolicy"] = "OnFailure".into();
    create(cluster, &[client]);
    master.kubectl_eventually(&format!(
        r#"get pod {name} -o json | jq -e '.status | (.podIP // "" | startswith("10.244.")) and
            .containerStatuses[0].state.terminated.exitCode == 0'"#
    ));
    master.kubectl(&format!("delete pod {name} --force"));
}
