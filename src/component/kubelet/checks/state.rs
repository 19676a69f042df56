//! `doctor`'s check of the files in which the kubelet keeps its state. It makes any of them anew once it is gone.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;

use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Needs, Outcome, SetAside, ask};
use crate::component::kubelet::checkpoint::{CPU, MEMORY};
use crate::component::kubelet::unit::KUBELET;
use crate::component::kubelet::{checkpoint, effective, login};
use crate::spec::paths;
use crate::sys::systemd::fatal_line;

/// The directories beside the kubelet's own that hold checkpoints under names such as [`SUFFIXES`].
const DEVICE_PLUGINS: &str = "/var/lib/kubelet/device-plugins";
const SUFFIXES: [&str; 2] = ["_state", "_checkpoint"];
/// The directories in which every file is a record of an image.
const IMAGE_RECORDS: [&str; 2] = ["image_manager/pulled", "image_manager/pulling"];
/// What belongs to pods, to their drivers or to the operator, whatever the kubelet says of it.
const NOT_ITS_STATE: [&str; 6] = ["pods", "plugins", "plugins_registry", "checkpoints", "seccomp", "volumeplugins"];
/// The checkpoint of each manager that has a policy, with that policy's flag, field and default.
const POLICIES: [(&str, &str, &str, &str); 2] = [
    (CPU, "cpu-manager-policy", "cpuManagerPolicy", "none"),
    (MEMORY, "memory-manager-policy", "memoryManagerPolicy", "None"),
];
/// How the kubelet names a checkpoint that is whole but no longer fits the machine, as after a VM is resized.
const MANAGERS: [(&str, &str); 2] = [("start cpu manager", CPU), ("start memory manager", MEMORY)];
/// A kubelet that keeps exiting has done so within this time.
const RECENT: Duration = Duration::from_secs(120);

/// Check `kubelet.state`: A kubelet checkpoint file that is corrupt, has a wrong checksum, records a different manager
/// policy, or is named in the kubelet's fatal log line.
pub struct KubeletState;

#[async_trait]
impl Check for KubeletState {
    fn id(&self) -> &'static str {
        "kubelet.state"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let mut found = Vec::new();
        for path in checkpoints(cx) {
            if let Some(problem) = problem_of(cx, &path) {
                found.push((path, problem, None));
            }
        }
        if let Some((path, line)) = blamed_file(cx).await {
            match found.iter_mut().find(|(known, ..)| *known == path) {
                Some((.., evidence)) => *evidence = Some(line),
                None => found.push((path, "is refused by the kubelet".into(), Some(line))),
            }
        }
        let finding = |(path, problem, evidence): (PathBuf, String, _)| {
            let cure = Cure::treat(SetAside { files: vec![path.clone()], stops: Some(KUBELET) });
            Finding::fault_at(Layer::Files, &path, problem).cure(cure).evidence(evidence)
        };
        Ok(found.into_iter().map(finding).collect())
    }
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// The files that hold JSON which the kubelet reads back. It writes them under a hidden name first.
fn checkpoints(cx: &CheckContext) -> Vec<PathBuf> {
    let directory = effective::directory(cx.node.as_ref());
    let mut files = [cx.root.list(&directory), cx.root.list(DEVICE_PLUGINS)].concat();
    files.retain(|path| SUFFIXES.iter().any(|suffix| name_of(path).ends_with(suffix)));
    for records in IMAGE_RECORDS {
        files.extend(cx.root.list(directory.join(records)).into_iter().filter(|path| path.extension().is_none()));
    }
    files.retain(|path| !name_of(path).starts_with('.') && !cx.planned_paths.contains(path));
    files
}

fn problem_of(cx: &CheckContext, path: &Path) -> Option<String> {
    let name = name_of(path);
    let entry = cx.root.metadata(path).ok()??;
    if !entry.is_file() {
        // A later kubelet may keep a directory under such a name.
        return POLICIES.iter().any(|(file, ..)| *file == name).then(|| "is not a file".into());
    }
    let content = match cx.root.read(path) {
        Ok(content) => content?,
        Err(error) => return Some(format!("is damaged: {error}")),
    };
    if let Some(damage) = checkpoint::damage(name, &content, cx.node.as_ref().map(|node| &node.version)) {
        return Some(damage.into());
    }
    let (_, flag, field, default) = POLICIES.iter().find(|(file, ..)| *file == name)?;
    // Files that the config does not know may set the policy too.
    let node = cx.node.as_ref().filter(|node| !node.spec.kubelet.flags.contains_key("config-dir"))?;
    let wanted = effective::setting(&cx.root, node, flag, field).filter(|policy| !policy.is_empty());
    let (written, wanted) = (checkpoint::policy(&content)?, wanted.as_deref().unwrap_or(default));
    (!written.eq_ignore_ascii_case(wanted))
        .then(|| format!("was written under the policy {written:?}, but the config has {wanted:?}"))
}

/// The file of its own that a kubelet which keeps exiting names in its fatal line, with that line.
async fn blamed_file(cx: &CheckContext) -> Option<(PathBuf, String)> {
    let unit = ask(cx.system.systemd.show(KUBELET)).await.ok()?;
    if !unit.is_failing() {
        return None;
    }
    let line_since = async |time| fatal_line(&ask(cx.system.systemd.journal(KUBELET, time)).await.ok()?, KUBELET);
    let since = if unit.has_failed() { SystemTime::UNIX_EPOCH } else { SystemTime::now() - RECENT };
    let path = file_named_in(cx, &line_since(since).await?)?;
    // The line must be about the file as it is now.
    let written = cx.root.metadata(&path).ok()??.modified().ok()?;
    let line = line_since(written.min(SystemTime::now() - Duration::from_secs(5)).max(since)).await?;
    (file_named_in(cx, &line)? == path).then_some((path, line))
}

fn file_named_in(cx: &CheckContext, line: &str) -> Option<PathBuf> {
    let directory = effective::directory(cx.node.as_ref());
    let words = line.split(|c: char| c.is_whitespace() || "\"\\:,'()=".contains(c));
    // Some are named without their directory.
    let words = words.filter(|word| word.starts_with('/') || word.contains('_'));
    let managers = MANAGERS.iter().filter(|(sign, _)| line.contains(sign)).map(|(_, file)| *file);
    words.chain(managers).map(|word| directory.join(word)).find(|path| is_its_state(cx, &directory, path))
}

fn is_its_state(cx: &CheckContext, directory: &Path, path: &Path) -> bool {
    let (Some(node), Ok(inner)) = (&cx.node, path.strip_prefix(directory)) else { return false };
    let kubelet = &node.spec.kubelet;
    let is_setting = kubelet.flags.values().any(|value| Path::new(value) == path)
        || kubelet.config.values().any(|value| value.as_str().is_some_and(|value| Path::new(value) == path));
    // That has a check of its own, for it can be replaced only while the token holds.
    let is_login = path == Path::new(paths::KUBELET_OWN_PAIR) && login::makes_own_login(&node.spec);
    let is_foreign = NOT_ITS_STATE.iter().any(|name| inner.starts_with(name)) || inner.iter().any(|part| part == "..");
    !(is_setting || is_login || is_foreign || cx.planned_paths.contains(path)) && cx.root.join(path).is_file()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::fixture::{TestNode, told};
    use crate::component::kubelet::checkpoint::tests::WRITTEN;

    fn node(kubelet: serde_json::Value) -> TestNode {
        let node = TestNode::agent(json!({"kubelet": kubelet}));
        for (name, content) in WRITTEN {
            node.write(format!("/var/lib/kubelet/{name}"), content);
        }
        node
    }

    async fn blamed(line: &str, file: &str) -> Vec<String> {
        let node = node(json!({"flags": {"config": "/var/lib/kubelet/mine.yaml"}}));
        node.write(file, "{}");
        node.fakes.systemd.edit(KUBELET, |unit| unit.sub_state = "auto-restart".into());
        node.fakes.systemd.logs(KUBELET, &format!("\"command failed\" err=\"{line}\""));
        node.findings(KubeletState).await.into_iter().map(|finding| finding.subject).collect()
    }

    #[tokio::test]
    async fn every_torn_checkpoint_is_found_while_the_kubelet_runs_and_nothing_else() {
        let node = node(json!({}));
        node.fakes.systemd.add_running(KUBELET);
        for other in ["pods/1/volumes/a_state", ".1234_state", "cpu_manager_state.bak", "device-plugins/gpu.sock"] {
            node.write(format!("/var/lib/kubelet/{other}"), "{torn");
        }
        assert!(node.findings(KubeletState).await.is_empty());
        for torn in ["future_state", "device-plugins/kubelet_internal_checkpoint", "image_manager/pulled/sha256-1"] {
            node.write(format!("/var/lib/kubelet/{torn}"), "{torn");
        }
        assert_eq!(node.findings(KubeletState).await.len(), 3);
    }

    #[tokio::test]
    async fn a_checkpoint_of_another_policy_is_found_wherever_the_policy_is_set() {
        let problem =
            r#"/var/lib/kubelet/cpu_manager_state: was written under the policy "none", but the config has "static""#;
        let by_field = node(json!({"config": {"cpuManagerPolicy": "static"}}));
        assert_eq!(told(&by_field.findings(KubeletState).await), [problem]);
        let by_file = node(json!({"flags": {"config": "/etc/kubelet.yaml"}}));
        by_file.write("/etc/kubelet.yaml", "cpuManagerPolicy: static");
        assert_eq!(told(&by_file.findings(KubeletState).await), [problem]);
    }

    #[tokio::test]
    async fn the_file_that_the_fatal_line_names_is_blamed_unless_it_is_a_pods_or_a_setting() {
        for (line, file) in [
            (r#"delete the file \"/var/lib/kubelet/new/kind.json\" first"#, "/var/lib/kubelet/new/kind.json"),
            ("failed to get checkpoint new_state: it is corrupted", "/var/lib/kubelet/new_state"),
            ("start cpu manager error: the CPUs have changed", "/var/lib/kubelet/cpu_manager_state"),
        ] {
            assert_eq!(blamed(line, file).await, [file]);
        }
        for file in ["/var/lib/kubelet/pods/1/volumes/data", "/var/lib/kubelet/mine.yaml", "/etc/passwd"] {
            assert!(blamed(&format!("cannot read {file}: bad"), file).await.is_empty(), "{file}");
        }
    }
}
