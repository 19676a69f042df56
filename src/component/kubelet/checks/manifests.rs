//! `doctor`'s check for a second manifest of one of our static pods.
//!
//! The kubelet reads every file of the directory that is not hidden, and of two for one pod it runs either.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::Value;

use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Needs, NotRun, Outcome, SetAside};
use crate::component::kubelet::effective;
use crate::component::kubelet::unit::KUBELET;
use crate::spec::node::Node;
use crate::spec::{paths, yaml};

/// The kubelet reads no larger manifest.
const MAX_BYTES: u64 = 10 << 20;

/// Check `kubelet.manifests`: A duplicate manifest for one of the config's static pods.
pub struct StrayManifests;

#[async_trait]
impl Check for StrayManifests {
    fn id(&self) -> &'static str {
        "kubelet.manifests"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let directory = effective::setting(&cx.root, node, "pod-manifest-path", "staticPodPath");
        if directory.as_deref().map(Path::new) != Some(Path::new(paths::MANIFESTS)) {
            return Err(NotRun::DoesNotApply);
        }
        let ours = our_pods(cx, node);
        let mut findings = Vec::new();
        for path in cx.root.list(paths::MANIFESTS) {
            let is_file = cx.root.join(&path).metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES);
            if !is_file || is_hidden(&path) || cx.planned_paths.contains(&path) {
                continue;
            }
            let Some(text) = cx.root.text(&path) else { continue };
            let Some(pod) = pod_in(&text) else {
                let warning = Finding::warning(
                    Layer::Files,
                    path.display(),
                    "is in the static pod directory, but is not a valid Pod manifest",
                );
                findings.push(warning.fix(format!("correct it, or move it out of {}", paths::MANIFESTS)));
                continue;
            };
            if let Some(manifest) = ours.get(&pod) {
                let problem =
                    format!("defines the pod {pod}, and the kubelet may run it in place of {}", manifest.display());
                // A kubelet that sees the copy go ends the pod, and starts ours only when it next lists the directory.
                let cure = SetAside { files: vec![path.clone()], stops: Some(KUBELET) };
                findings.push(Finding::fault_at(Layer::Files, &path, problem).cure(Cure::treat(cure)));
            }
        }
        Ok(findings)
    }
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// The pod of a manifest, as `namespace/name`. The kubelet reads only the first document.
fn pod_in(text: &str) -> Option<String> {
    let first = yaml::documents(text).ok().and_then(|documents| documents.into_iter().find(Value::is_object));
    let pod = first.or_else(|| yaml::parse_lenient(text).ok()).filter(|pod| pod["kind"] == "Pod")?;
    let namespace = pod["metadata"]["namespace"].as_str().filter(|name| !name.is_empty()).unwrap_or("default");
    Some(format!("{namespace}/{}", pod["metadata"]["name"].as_str()?))
}

/// The manifest of each pod that the config has, whether or not it has been written yet.
pub fn our_pods(cx: &CheckContext, node: &Node) -> BTreeMap<String, PathBuf> {
    let mut pods = BTreeMap::new();
    for path in &cx.planned_paths {
        if path.parent() != Some(Path::new(paths::MANIFESTS)) || is_hidden(path) {
            continue;
        }
        let given = node.spec.file(path).and_then(|file| pod_in(&file.text()));
        // Built-in manifests, and aks-engine's, which are no YAML until they are filled in, are named after their pods.
        let by_name = || format!("kube-system/{}", path.file_stem().unwrap_or_default().display());
        pods.insert(given.unwrap_or_else(by_name), path.clone());
    }
    pods
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::TestNode;

    fn pod(namespace: &str, name: &str) -> String {
        json!({"kind": "Pod", "metadata": {"namespace": namespace, "name": name}}).to_string()
    }

    /// Whether each finding is a fault, on a node that is to have the scheduler's manifest and has this file.
    async fn faults(file: &str, content: &str) -> Vec<bool> {
        let mut node = TestNode::agent(json!({"kubelet": {"config": {"staticPodPath": paths::MANIFESTS}}}));
        node.cx.planned_paths.insert(paths::manifest("kube-scheduler"));
        node.write(Path::new(paths::MANIFESTS).join(file), content);
        node.findings(StrayManifests).await.iter().map(Finding::is_fault).collect()
    }

    #[tokio::test]
    async fn a_copy_is_a_fault_under_any_name_that_the_kubelet_reads() {
        let copy = pod("kube-system", "kube-scheduler");
        for read in ["kube-scheduler.yaml.bak", "kube-scheduler.yaml~", "old.json", "a"] {
            assert_eq!(faults(read, &copy).await, [true], "{read}");
        }
        for other in ["kube-scheduler.yaml", ".kube-scheduler.yaml.swp", "backup/kube-scheduler.yaml"] {
            assert!(faults(other, &copy).await.is_empty(), "{other}");
        }
    }

    #[tokio::test]
    async fn a_users_own_pod_is_no_fault_even_if_it_is_broken() {
        assert!(faults("mine.yaml", &pod("kube-system", "mine")).await.is_empty());
        assert!(faults("mine.yaml", &pod("mine", "kube-scheduler")).await.is_empty());
        assert_eq!(faults("mine.yaml", "kind: [Pod").await, [false]);
    }
}
