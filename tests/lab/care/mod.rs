//! `doctor`, `repair`, `adopt`, `certs`, `etcd`, `logs` and `reset`, on live clusters.

mod adopt;
mod breakages;
mod expiry;
mod kubeadm;
mod kubeadm_etcd;
mod members;
mod pool;
mod probe;
mod rescue;
mod session;

use serde_json::Value;

use crate::harness::{Node, eventually};

impl Node {
    /// The first finding, once `doctor` exits 1 and that has these parts of a subject and a problem.
    #[track_caller]
    fn doctor_finds(&self, subject: &str, problem: &str) -> Value {
        eventually(|| {
            let output = self.run("nodeboot doctor --output json");
            let first = output.json()["findings"][0].take();
            let says = |field: &str, part: &str| first[field].as_str().is_some_and(|text| text.contains(part));
            if output.code == Some(1) && says("subject", subject) && says("problem", problem) {
                Ok(first)
            } else {
                Err(output.to_string())
            }
        })
    }

    /// What changes when a service or a static pod restarts.
    fn processes(&self) -> String {
        self.sh("pgrep -lx 'containerd|etcd|kubelet|kube-apiserver|kube-controller|kube-scheduler'")
    }
}
