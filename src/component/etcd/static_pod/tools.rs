//! etcd's own programs, run from the image of its pod. That image has no shell.

use std::os::unix::fs::lchown;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::control::EtcdPod;
use super::manifest;
use crate::component::etcd::etcdctl::{self, API_VERSION};
use crate::component::etcd::upgrade::{data_version, require_fit};
use crate::component::pod::log;
use crate::component::pod::manifest::Manifest;
use crate::component::runtime::cri::Cri;
use crate::component::runtime::cri::one_off::OneOff;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result, ResultExt};
use crate::retry::reporter::Reporter;
use crate::spec::{Pairs, Version};
use crate::sys::process::{Command, Output};
use crate::sys::root::{Attributes, Root};
use crate::sys::system::System;

const LOG: &str = "/run/nodeboot/etcd-tool/0.log";
/// What to do about data that the image's etcd cannot read.
pub const OTHER_VERSION: &str = "Use data from the same etcd minor version or the previous one, or first \
    set the image in /etc/kubernetes/manifests/etcd.yaml to the version that wrote this data.";

/// The release that an image's tag names, as in `etcd:3.5.21-0`.
pub fn tagged_version(image: &str) -> Option<Version> {
    let (_, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
    Version::first_in(tag).filter(|version| version.major == 3)
}

/// Has the runtime hold the pod's image, which the kubelet may have cleared away.
pub async fn fetch(pod: &EtcdPod, root: &Root, system: &System) -> Result<()> {
    let (cri, image) = (pod.cri(root, system)?, pod.manifest(root)?.image);
    let held = cri.image_id(&image).await.map_err(|error| {
        error.remedy(
            "etcd runs in the container runtime. Run `nodeboot doctor` to find out what is wrong with the runtime.",
        )
    })?;
    if held.is_some() {
        return Ok(());
    }
    cri.pull(&image, None).await.map_err(|error| {
        error.context(format!("cannot pull {image}")).remedy("Pull or import etcd's image, and run this again.")
    })
}

/// Makes `directory`, the data of a cluster with these flags.
pub async fn restore(
    pod: &EtcdPod,
    root: &Root,
    system: &System,
    snapshot: &Path,
    directory: &Path,
    flags: &Pairs,
    reporter: &Reporter,
) -> Result<()> {
    let tools = Tools {
        root,
        cri: pod.cri(root, system)?,
        manifest: pod.manifest(root)?,
        reads: vec![snapshot.into()],
        writes: Vec::from_iter(directory.parent().map(Path::to_owned)),
    };
    pod.during_outage(root, system, tools.restore(snapshot, directory, flags, reporter)).await?;
    match user_of(&manifest::pod(root)?) {
        (None, None) => Ok(()),
        (uid, gid) => give_to(root, directory, uid, gid),
    }
}

/// The user and group that a pod's first container is told to run as.
fn user_of(pod: &Value) -> (Option<u32>, Option<u32>) {
    let id = |field: &str| {
        let contexts = [&pod["spec"]["containers"][0]["securityContext"], &pod["spec"]["securityContext"]];
        contexts.into_iter().find_map(|context| context[field].as_u64()?.try_into().ok())
    };
    (id("runAsUser"), id("runAsGroup"))
}

fn give_to(root: &Root, path: &Path, uid: Option<u32>, gid: Option<u32>) -> Result<()> {
    for entry in root.list(path) {
        give_to(root, &entry, uid, gid)?;
    }
    lchown(root.join(path), uid, gid).with_context(|| format!("cannot set the owner of {}", path.display()))
}

struct Tools<'a> {
    root: &'a Root,
    cri: Cri,
    manifest: Manifest,
    reads: Vec<PathBuf>,
    writes: Vec<PathBuf>,
}

impl Tools<'_> {
    async fn restore(&self, snapshot: &Path, directory: &Path, flags: &Pairs, reporter: &Reporter) -> Result<()> {
        // The tag has been asked already, but it may name no release, or another.
        if let Some(version) = Version::first_in(&self.run("etcd", &["--version"]).await?) {
            require_fit(&version, data_version(self.root, snapshot).as_ref())
                .map_err(|error| error.code(ExitCode::Input).remedy(OTHER_VERSION))?;
        }
        // Before 3.5 there is only etcdctl, and from 3.6 only etcdutl restores. Some images of 3.5 lack the second.
        let ask = ["snapshot", "restore", "--help"];
        let (tool, help) = match self.run("etcdutl", &ask).await {
            Ok(help) => ("etcdutl", help),
            Err(_) => ("etcdctl", self.run("etcdctl", &ask).await?),
        };
        let arguments = etcdctl::restore_arguments(&help, snapshot, directory, flags, reporter);
        let arguments: Option<Vec<_>> = arguments.iter().map(|argument| argument.to_str()).collect();
        let arguments = arguments.ok_or_else(|| {
            Error::input(format!("the path {} is not valid UTF-8", snapshot.display())).remedy("Rename the snapshot.")
        })?;
        self.run(tool, &arguments).await.map(drop)
    }

    /// What the program of this name prints. It is looked for where the manifest has `etcd`.
    async fn run(&self, name: &str, arguments: &[&str]) -> Result<String> {
        let program = Path::new(self.manifest.words.first().map_or("", String::as_str)).with_file_name(name);
        let mut words = vec![program.display().to_string()];
        words.extend(arguments.iter().map(|argument| argument.to_string()));
        let log = Path::new(LOG);
        self.root.write(log, Attributes::mode(0o600), b"")?;
        let (image, reads, writes) = (&self.manifest.image, self.reads.clone(), self.writes.clone());
        let code = self.cri.run_once(&OneOff { image, words, environment: &[API_VERSION], reads, writes, log }).await;
        let printed = Vec::from_iter(self.root.tail(log).lines().map(log::message)).join("\n");
        self.cri.remove_one_offs().await?;
        self.root.remove(log)?;
        let code = code.map_err(|error| error.context(format!("cannot run {name} from {image}")).permanent())?;
        if code == 0 {
            return Ok(printed);
        }
        let output = Output { code: Some(code), stdout: String::new(), stderr: etcdctl::without_go_stack(&printed) };
        Err(Command::new(program).args(arguments).failure(&output))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_tag_names_the_release() {
        for (image, release) in [
            ("registry.k8s.io/etcd:3.5.21-0", Some("3.5.21")),
            ("10.0.0.1:5000/k8s/etcd:v3.6.4@sha256:3a", Some("3.6.4")),
            ("3.5.1.example:5000/etcd", None),
            ("etcd@sha256:3a", None),
            ("etcd:1.34.3-vendor", None),
        ] {
            assert_eq!(tagged_version(image).map(|version| version.release()).as_deref(), release, "{image}");
        }
    }

    #[test]
    fn the_containers_user_wins_over_the_pods() {
        let container = json!({"securityContext": {"runAsUser": 7}});
        let pod = json!({"spec": {"securityContext": {"runAsUser": 5, "runAsGroup": 6}, "containers": [container]}});
        assert_eq!(user_of(&pod), (Some(7), Some(6)));
        assert_eq!(user_of(&json!({})), (None, None));
    }
}
