//! Clusters that `config init` makes.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::nodeboot::binary_path;
use super::{Image, Lab, Node, Output, SUITE, set_up};
use crate::support::cluster::{fixture, version};

pub struct NewCluster<'a> {
    lab: &'a Lab,
    version: String,
    directory: TempDir,
}

impl Lab {
    /// Runs `config init` for this lab's masters, with the lab's own settings and then these.
    pub fn init(&self, version: &str, settings: &[&str]) -> NewCluster<'_> {
        self.init_with_flags(version, &Vec::from_iter(settings.iter().flat_map(|setting| ["--set", setting])))
    }

    /// The same, with any further arguments.
    pub fn init_with_flags(&self, version: &str, flags: &[&str]) -> NewCluster<'_> {
        self.init_from(&fixture("lab.yaml"), version, flags)
    }

    /// The same, with this config in the place of the lab's own settings.
    pub fn init_from(&self, config: &str, version: &str, flags: &[&str]) -> NewCluster<'_> {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join("lab.yaml"), config).unwrap();
        let mut command = Command::new(binary_path());
        command.current_dir(&directory).args([
            "config",
            "init",
            "--config",
            "lab.yaml",
            "--kubernetes-version",
            version,
        ]);
        for (index, ip) in self.cluster.master_ips.iter().enumerate() {
            command.args(["--master", &format!("lab-master-{index}={ip}")]);
        }
        Output::of(command.args(flags)).exits(0);
        NewCluster { lab: self, version: version.into(), directory }
    }
}

impl NewCluster<'_> {
    pub fn master(&self, image: Image, index: usize) -> Node {
        let name = format!("lab-master-{index}");
        self.boot(image, &name, &self.lab.cluster.master_ips[index], &name)
    }

    /// Its host name has capitals, as in a scale set.
    pub fn agent(&self, image: Image) -> Node {
        let mut node = self.boot(image, "Lab-Agent-0", "10.240.0.20", "agent");
        node.name.make_ascii_lowercase();
        node
    }

    /// Runs `config update` with these words.
    #[track_caller]
    pub fn update(&self, words: &str) {
        let mut command = Command::new(binary_path());
        Output::of(command.current_dir(&self.directory).args(["config", "update"]).args(words.split(' '))).exits(0);
    }

    /// Where a directory of the cluster's is on the host.
    pub fn path(&self, directory: &str) -> PathBuf {
        self.directory.path().join("cluster").join(directory)
    }

    /// Copies a directory of the cluster's to a node, as its input.
    pub fn give(&self, node: &Node, directory: &str) {
        node.sh("install -d -m 700 /root/node");
        for file in fs::read_dir(self.path(directory)).unwrap().map(Result::unwrap) {
            node.write(&format!("/root/node/{}", file.file_name().display()), 0o600, fs::read(file.path()).unwrap());
        }
        node.use_config("/root/node/node.yaml");
    }

    /// Boots a machine, and gives it a directory of the cluster's.
    pub fn boot(&self, image: Image, hostname: &str, ip: &str, directory: &str) -> Node {
        let node = self.lab.boot_blank(image, hostname, ip);
        self.give(&node, directory);
        if matches!(image, Image::Baked) {
            node.unpack_cni_plugins();
            node.bake(&self.version);
        }
        node
    }
}

impl Node {
    /// Adds another version of Kubernetes to a baked node.
    pub fn bake(&self, other: &str) {
        if other == version("KUBERNETES_VERSION") {
            return;
        }
        set_up(&["kubernetes", other]);
        self.sh(&format!(
            "for name in kubelet kubectl; do cp /srv/lab/upstream-{other}/bin/$name /usr/local/bin/$name-{other}; done
            systemctl start containerd
            for image in /srv/lab/{SUITE}-images-{other}/*.tar; do
                [[ $image == *proxy* || $HOSTNAME == *master* ]] && ctr -n k8s.io images import $image
            done; true"
        ));
    }

    /// On a master: a pod on the agent reaches one here, by a Service's name.
    #[track_caller]
    pub fn serves_a_pod_on_the_agent(&self) {
        self.write("/run/service.yaml", 0o644, fixture("service.yaml"));
        self.kubectl_eventually("apply --validate=false -f /run/service.yaml");
        self.kubectl_eventually("logs client | grep 'hello from the master'");
        let client = self.kubectl("get pod client -o jsonpath={.status.podIP}");
        assert!(self.kubectl("logs server").contains(&format!("{client}]")), "the client's address was not kept");
    }
}
