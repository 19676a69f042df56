//! Scripts that succeed only on a broken node, which many rows share.

pub const KUBELET_IS_DOWN: &str = "! curl -fsS -m 5 http://127.0.0.1:10248/healthz";
pub const KUBELET_EXITS: &str = "systemctl show -P SubState kubelet | grep auto-restart";
pub const RUNTIME_IS_DOWN: &str = "! timeout 10 ctr version";
pub const ETCD_IS_DOWN: &str = "cd /etc/kubernetes/certs; ! curl -fsSk -m 10 --cert etcdclient.crt --key etcdclient.key https://127.0.0.1:2379/version";
pub const API_IS_DOWN: &str = "! kubectl --request-timeout 10s get namespaces";
