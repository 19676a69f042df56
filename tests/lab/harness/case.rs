//! What aks-engine really generated, from the cases in `../shared`, fitted to the lab.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use super::{Disk, Image, LUN_0, Lab, Node, etcd_version};
use crate::support::cluster::{fixture, version};
use crate::support::shared;

const CASE: &str = "stack-1.35-kubenet";

/// What the lab's host imposes on a kubelet, and a quicker status report.
pub const KUBELET_FLAGS: &str = "--set kubelet.flags.oom-score-adj=0 \
    --set kubelet.flags.image-gc-high-threshold=100 \
    --set 'kubelet.flags.eviction-hard=nodefs.available<10Mi' \
    --set kubelet.flags.resolv-conf=/etc/resolv.conf \
    --set kubelet.flags.node-status-update-frequency=2s";

/// A directory for each VM, with its `hostname`, `ip`, `command.sh` and `custom-data.yaml`.
pub struct Case {
    directory: PathBuf,
    _made: Option<TempDir>,
}

impl Case {
    pub fn make() -> Self {
        Self::named(CASE)
    }

    /// The case of this name, with fresh keys.
    pub fn named(name: &str) -> Self {
        let made = tempfile::tempdir().unwrap();
        assert!(Command::new(shared("cases/make-cases")).arg(made.path()).arg(name).status().unwrap().success());
        Self { directory: made.path().join(name), _made: Some(made) }
    }

    pub fn at(directory: PathBuf) -> Self {
        Self { directory, _made: None }
    }

    pub fn read(&self, vm: &str, file: &str) -> String {
        fs::read_to_string(self.directory.join(vm).join(file)).unwrap()
    }

    pub fn master(&self, lab: &Lab) -> Node {
        let mut master = self.boot(lab, "master-0");
        master.attach(&Disk::blank(), LUN_0);
        master
    }

    pub fn agent(&self, lab: &Lab) -> Node {
        self.boot(lab, "agent-0")
    }

    fn boot(&self, lab: &Lab, vm: &str) -> Node {
        let command = self.read(vm, "command.sh");
        let node = lab.boot_blank(Image::Baked, self.read(vm, "hostname").trim(), self.read(vm, "ip").trim());
        node.receive_text(&fit_command(&command), &fit_custom_data(&self.read(vm, "custom-data.yaml")));
        // The command line begins by waiting for this file, which cloud-init would write.
        node.write("/opt/azure/containers/provision.sh", 0o744, "#EOF\n");
        node.sh(&name_images(&command));
        node
    }
}

/// The value of a plain variable in a command.
pub fn variable<'a>(command: &'a str, name: &str) -> &'a str {
    command.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).expect(name)
}

/// A script that gives the lab's images the names by which this command's manifests know them.
pub fn name_images(command: &str) -> String {
    format!(
        "systemctl start containerd
        tag() {{ ctr -n k8s.io images tag registry.lab.test:5000/$1 mcr.microsoft.com/oss/$2; }}
        tag pause:v1 kubernetes/pause:3.8
        tag kube-addon-manager:v1 kubernetes/kube-addon-manager:v9.1.6
        for name in kube-apiserver kube-controller-manager kube-scheduler; do
            tag $name:v{} v2/kubernetes/$name:v{}
        done
        systemctl stop containerd",
        version("KUBERNETES_VERSION"),
        variable(command, "KUBERNETES_VERSION")
    )
}

fn fit_command(command: &str) -> String {
    let (variables, _) = command.split_once("/usr/bin/nohup").unwrap();
    let cni = format!("http://artifacts.lab.test/cni-plugins-linux-amd64-v{}.tgz", version("CNI_VERSION"));
    let mut fitted = variables.to_owned();
    for (name, value) in [
        ("KUBERNETES_VERSION", version("KUBERNETES_VERSION")),
        ("CONTAINERD_VERSION", version("CONTAINERD_VERSION")),
        ("ETCD_VERSION", etcd_version()),
        ("CNI_PLUGINS_URL", cni),
    ] {
        let (before, rest) = fitted.split_once(&format!(" {name}=")).expect(name);
        fitted = format!("{before} {name}={value} {}", rest.split_once(' ').unwrap().1);
    }
    fitted + "nodeboot apply --cse-env"
}

/// Adds the lab's own containerd switches beside the sandbox image.
fn fit_custom_data(custom_data: &str) -> String {
    let sandbox = custom_data.lines().find(|line| line.contains("sandbox_image")).unwrap();
    let mut fitted = sandbox.to_owned();
    for switch in fixture("common/containerd.toml").lines().filter(|line| line.ends_with("= true")) {
        fitted += &format!("\n        {switch}");
    }
    custom_data.replace(sandbox, &fitted)
}
