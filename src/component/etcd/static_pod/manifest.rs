//! kubeadm's `etcd.yaml`, which is moved aside while the member must not start, and is never edited.
//!
//! The first master's lists only itself, so it would found a new cluster on an empty directory. It moves to a hidden name
//! beside its own: a rename cannot lose it, the kubelet passes over it, and `kubeadm reset` takes it away with the rest.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

use crate::error::{Error, Result};
use crate::spec::node::{EtcdLocation, Node};
use crate::spec::{Capability, Pairs, manifest, paths, yaml};
use crate::sys::root::{Attributes, Root};
use crate::sys::store::set_aside;

/// Where the kubelet reads it.
pub const PATH: &str = "/etc/kubernetes/manifests/etcd.yaml";
/// Where it is while the member must not start from it.
pub const HELD: &str = "/etc/kubernetes/manifests/.etcd.yaml";
/// How to get it again once it is lost. With no data, the one that this command writes would found a new cluster.
pub const HOW_TO_REPLACE: &str = "restore the manifest from a copy; or, if etcd's data is still there, run \
    kubeadm init phase etcd local --config FILE with the config that the cluster was created with";
/// The annotation of the manifest that stands in for it while the member joins its cluster.
const JOINING: &str = "nodeboot/etcd-joining";

fn pod_at(root: &Root, path: &Path) -> Result<Value> {
    let text = root.text(path).ok_or_else(|| Error::new(format!("{} is missing", path.display())))?;
    yaml::parse_lenient(&text).map_err(|error| Error::new(format!("{} is not valid: {error}", path.display())))
}

/// Whether the kubelet has the stand-in.
pub fn is_joining(root: &Root) -> bool {
    pod_at(root, PATH.as_ref()).is_ok_and(|pod| pod["metadata"]["annotations"].get(JOINING).is_some())
}

/// Whether the kubelet has kubeadm's own.
pub fn is_in_place(root: &Root) -> bool {
    root.exists(PATH) && !is_joining(root)
}

/// Whether kubeadm's own is moved aside.
pub fn is_held(root: &Root) -> bool {
    root.exists(HELD) && !is_in_place(root)
}

/// Whether a master of kubeadm's has a stacked etcd, but no manifest of it that can be read.
pub fn is_lost(root: &Root, node: &Node) -> bool {
    let Some(EtcdLocation::External(url)) = node.master().map(|master| &master.etcd) else { return false };
    let is_local = ["https://127.0.0.1:", "https://[::1]:"].iter().any(|start| url.starts_with(start));
    let was_stacked = is_local && root.exists(Path::new(paths::KUBEADM_PKI).join("etcd/peer.crt"));
    !node.has(Capability::EtcdUnit) && (root.exists(original(root)) || was_stacked)
}

/// Where kubeadm's own is now.
pub fn original(root: &Root) -> PathBuf {
    if is_held(root) { HELD.into() } else { PATH.into() }
}

/// The pod that kubeadm's own describes.
pub fn pod(root: &Root) -> Result<Value> {
    pod_at(root, &original(root))
}

/// Leaves the kubelet no manifest of etcd.
pub fn hold(root: &Root) -> Result<()> {
    if is_held(root) {
        return root.remove(PATH.as_ref());
    }
    set_outdated_aside(root)?;
    root.rename(PATH.as_ref(), HELD.as_ref())
}

/// Gives the kubelet kubeadm's own again, in the place of any stand-in.
pub fn release(root: &Root) -> Result<()> {
    if is_held(root) { root.rename(HELD.as_ref(), PATH.as_ref()) } else { set_outdated_aside(root) }
}

/// If kubeadm has written a new manifest while the old one was held, the new one counts.
fn set_outdated_aside(root: &Root) -> Result<()> {
    set_aside::file(root, SystemTime::now(), HELD.as_ref())
}

/// The text of a stand-in that has these flags in the place of its own.
pub fn stand_in(root: &Root, flags: &Pairs) -> Result<String> {
    let mut pod = pod(root)?;
    let Some(metadata) = pod.get_mut("metadata").and_then(Value::as_object_mut) else {
        return Err(Error::new(format!("{PATH} does not describe a pod")));
    };
    let mut annotations = metadata.get("annotations").and_then(Value::as_object).cloned().unwrap_or_default();
    annotations.insert(JOINING.into(), format!("kubeadm's own manifest is {HELD}").into());
    metadata.insert("annotations".into(), annotations.into());
    manifest::with_flags(&yaml::write(&pod)?, flags).map_err(|error| Error::new(format!("{PATH} {error}")))
}

/// Gives the kubelet this stand-in.
pub fn put_stand_in(root: &Root, text: &str) -> Result<()> {
    hold(root)?;
    root.write(PATH.as_ref(), Attributes::mode(0o600), text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    const OWN: &str = "# theirs\nmetadata: {name: etcd}\nspec: {containers: [{command: [etcd, --a=1, --b=2]}]}\n";

    fn join(root: &Root) {
        put_stand_in(root, &stand_in(root, &Pairs::from_iter([("b", "3")])).unwrap()).unwrap();
    }

    fn files(root: &Root) -> Vec<PathBuf> {
        root.list("/etc/kubernetes/manifests")
    }

    #[test]
    fn after_any_steps_the_original_can_be_read_and_is_put_back_alone() {
        let steps: [fn(&Root); 3] = [|root| hold(root).unwrap(), join, |root| release(root).unwrap()];
        for order in 0..27 {
            let machine = Fixture::new();
            let root = &machine.cx.root;
            machine.write(PATH, OWN);
            for index in [order % 3, order / 3 % 3, order / 9] {
                steps[index](root);
                assert_eq!(root.read(&original(root)).unwrap().unwrap(), OWN.as_bytes());
                assert_eq!([!root.exists(PATH), is_joining(root), is_in_place(root)], [0, 1, 2].map(|at| at == index));
            }
            release(root).unwrap();
            assert_eq!(files(root), [Path::new(PATH)]);
            assert_eq!(root.read(PATH.as_ref()).unwrap().unwrap(), OWN.as_bytes());
        }
    }

    #[test]
    fn the_stand_in_differs_in_the_given_flags() {
        let machine = Fixture::new();
        machine.write(PATH, OWN);
        join(&machine.cx.root);
        let container = manifest::container_in(&machine.cx.root.text(PATH).unwrap()).unwrap();
        assert_eq!(manifest::flags_of(&container), Pairs::from_iter([("a", "1"), ("b", "3")]));
    }

    #[test]
    fn a_manifest_that_kubeadm_writes_meanwhile_wins_and_the_old_one_is_kept() {
        for step in [hold, release] {
            let machine = Fixture::new();
            let root = &machine.cx.root;
            machine.write(HELD, OWN);
            machine.write(PATH, "newer: true");
            step(root).unwrap();
            assert_eq!((files(root).len(), root.text(original(root)).unwrap().as_str()), (1, "newer: true"));
            let kept = root.files_below("/var/lib/nodeboot/set-aside".as_ref());
            assert_eq!(root.read(&kept[0]).unwrap().unwrap(), OWN.as_bytes());
        }
    }
}
