//! GCE's metadata server, and the host of a release.

use std::fs;

use super::{Image, Lab, Node, part, set_up};
use crate::support::cluster::{fixture, version};
use crate::support::http::{Reply, Server};
use crate::support::kube_env::KubeEnv;

pub const MASTER_DISK: &str = "/dev/disk/by-id/google-master-pd";

/// Serves a server tarball in `directory`, with its `.sha1` beside it. Returns its URL and that hash.
pub fn publish_release(host: &Server, directory: &str, release: &str) -> (String, String) {
    set_up(&["release", release]);
    let read =
        |suffix: &str| fs::read(format!("{}/server.tar.gz{suffix}", part(&format!("release-{release}")))).unwrap();
    let path = format!("/{directory}/kubernetes-server-linux-amd64.tar.gz");
    host.serve(&format!("{path}.sha1"), Reply::ok(read(".sha1")));
    (host.serve(&path, Reply::ok(read(""))), String::from_utf8(read(".sha1")).unwrap().trim().into())
}

pub struct Instance {
    pub node: Node,
    metadata: Server,
}

impl Lab {
    /// The image has containerd, etcd, the CNI plugins, and no Kubernetes.
    pub fn gce_instance(&self, hostname: &str, ip: &str, env: &KubeEnv) -> Instance {
        let (node, metadata) = (self.boot_blank(Image::Baked, hostname, ip), self.server(0));
        node.write(
            "/root/lab.yaml",
            0o600,
            fixture("lab.yaml").replace("  imageRepository: registry.lab.test:5000\n", ""),
        );
        node.unpack_cni_plugins();
        node.sh(&format!(
            "rm /usr/local/bin/kube*-{}
            echo 10.240.255.5 lab-master-0 >>/etc/hosts",
            version("KUBERNETES_VERSION")
        ));
        node.use_config(&format!("/root/lab.yaml --gce-metadata {}", metadata.url("")));
        let instance = Instance { node, metadata };
        instance.set("kube-env", &env.text());
        instance
    }
}

impl Instance {
    pub fn set(&self, attribute: &str, value: &str) {
        self.answer(&format!("attributes/{attribute}"), value);
    }

    /// Sets a value below `instance/`.
    pub fn answer(&self, path: &str, value: &str) {
        let reply = Reply::ok(value).header("Metadata-Flavor", "Google");
        self.metadata.serve(&format!("/computeMetadata/v1/instance/{path}"), reply);
    }
}
