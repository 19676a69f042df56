//! `doctor`'s checks of the runtime's plugins and helper programs. It answers without them, and starts nothing.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::Value;

use super::disk_store::layout;
use super::source;
use crate::component::check::{Check, CheckContext, Cure, FOLLOW_UP, Finding, Layer, NotRun, Outcome, Treatment, ask};
use crate::engine::context::Context;
use crate::error::{ErrorKind, Result};
use crate::facts::Facts;
use crate::spec::RuntimeName;
use crate::spec::node::Node;
use crate::sys::process::Command;
use crate::sys::root::Attributes;
use crate::sys::systemd::Watch;

/// The kinds of plugin of which every one is needed. Of the snapshotters, most fail on any machine.
const VITAL_PLUGINS: [&str; 4] =
    ["io.containerd.content.v1", "io.containerd.metadata.v1", "io.containerd.runtime.v2", "io.containerd.cri.v1"];
/// Where a runtime finds its programs.
const DIRECTORIES: [&str; 7] =
    ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/opt/bin"];

/// The `containerd` table of the CRI plugin's settings, in whichever version the config has them.
fn cri_settings(config: &Value) -> &Value {
    let tables = ["io.containerd.cri.v1.runtime", "io.containerd.grpc.v1.cri", "cri"];
    tables
        .iter()
        .map(|table| &config["plugins"][table]["containerd"])
        .find(|table| table.is_object())
        .unwrap_or(&Value::Null)
}

/// Check `runtime.plugins`: A plugin that pods need and that containerd has not loaded.
pub struct Plugins;

#[async_trait]
impl Check for Plugins {
    fn id(&self) -> &'static str {
        "runtime.plugins"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let runtime = &cx.node()?.spec.runtime;
        if !runtime.is_containerd() {
            return Err(NotRun::DoesNotApply);
        }
        let listed = ask(cx.system.run(&Command::new("ctr").args(["plugins", "list"]))).await?;
        let config = layout::config(&cx.root);
        let chosen =
            [&cri_settings(&config)["snapshotter"], &config["plugins"]["io.containerd.cri.v1.images"]["snapshotter"]];
        let snapshotter = chosen.iter().find_map(|name| name.as_str()).unwrap_or("overlayfs");
        // They are listed as they are loaded, so the first to fail is the cause of the rest.
        let Some(plugin) = listed.lines().find_map(|line| failed_plugin(line, snapshotter)) else {
            return Ok(Vec::new());
        };
        let log = tokio::time::timeout(FOLLOW_UP, Watch::recent(runtime.unit()).log(&*cx.system.systemd)).await;
        let is_reason = |line: &&str| line.contains("failed to load plugin") && line.contains(&plugin);
        let evidence = log.unwrap_or_default().lines().rfind(is_reason).map(str::to_owned);
        let fault =
            Finding::fault(Layer::Runtime, runtime.unit(), format!("runs, but its plugin {plugin} has not loaded"));
        let finding = fault
            .symptom("fix the error that `ctr plugins list --detailed` shows, then run systemctl restart containerd");
        Ok(vec![finding.tries(Cure::Restart(runtime.unit())).about(runtime.unit()).evidence(evidence)])
    }
}

/// The full name of the plugin in a row of `ctr plugins list`, if it is needed and has not loaded.
fn failed_plugin(row: &str, snapshotter: &str) -> Option<String> {
    let [kind, id, .., status] = row.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let is_vital =
        VITAL_PLUGINS.contains(&kind) || id == "cri" || (kind == "io.containerd.snapshotter.v1" && id == snapshotter);
    (is_vital && status == "error").then(|| format!("{kind}.{id}"))
}

/// Check `runtime.programs`: A runc or shim that is missing or does not run.
pub struct Programs;

#[async_trait]
impl Check for Programs {
    fn id(&self) -> &'static str {
        "runtime.programs"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        if node.spec.runtime.other_unit.is_some() {
            return Err(NotRun::DoesNotApply);
        }
        let mut findings = Vec::new();
        for (program, flag) in programs(cx, node) {
            findings.extend(examine(cx, node, &program, flag).await?);
        }
        Ok(findings)
    }
}

/// The programs that start a container, each with the flag that has it print its version.
fn programs(cx: &CheckContext, node: &Node) -> Vec<(String, &'static str)> {
    let runtime = &node.spec.runtime;
    if runtime.name == RuntimeName::Docker {
        let name = if cx.system.find("docker-runc").is_some() { "docker-runc" } else { "runc" };
        return vec![(name.into(), "--version")];
    }
    let config = layout::config(&cx.root);
    let cri = cri_settings(&config);
    let default = &cri["runtimes"][cri["default_runtime_name"].as_str().unwrap_or("runc")];
    let is_recent = runtime.containerd_version.as_ref().is_none_or(|version| version.is_at_least(1, 4));
    let kind = default["runtime_type"].as_str().unwrap_or(if is_recent { "io.containerd.runc.v2" } else { "" });
    let runc = default["options"]["BinaryName"].as_str().filter(|name| !name.is_empty()).unwrap_or("runc");
    match kind.strip_prefix("io.containerd.runc.") {
        Some(version) if default["runtime_path"].is_null() => {
            vec![(runc.into(), "--version"), (format!("containerd-shim-runc-{version}"), "-v")]
        }
        _ if kind.is_empty() => vec![(runc.into(), "--version")],
        _ => Vec::new(),
    }
}

async fn examine(cx: &CheckContext, node: &Node, program: &str, flag: &str) -> Result<Option<Finding>> {
    let files = DIRECTORIES.iter().map(|directory| Path::new(directory).join(program));
    let files: Vec<_> = files.filter_map(|path| Some((cx.root.join(&path).metadata().ok()?, path))).collect();
    let reinstall = |subject: &Path, problem: &str| {
        let fault = Finding::fault_at(Layer::Runtime, subject, format!("{problem}, so no container can start"));
        // What a tarball has brought, the plan reports and puts back.
        if source::tarball(&node.spec, &Facts::default()).is_some() {
            return fault.symptom(format!("install {program} again"));
        }
        fault
            .fix(format!("find its package with `dpkg -S bin/{program}`, then run apt-get install --reinstall PACKAGE"))
    };
    let Some((_, path)) = files.iter().find(|(file, _)| file.mode() & 0o111 != 0) else {
        return Ok(Some(match files.first() {
            Some((_, path)) => Finding::fault_at(Layer::Runtime, path, "is not executable")
                .cure(Cure::treat(MakeExecutable(path.clone()))),
            None => reinstall(program.as_ref(), "is missing"),
        }));
    };
    let evidence = match ask(cx.system.output(&Command::new(path).arg(flag))).await {
        Ok(output) if output.success() && !output.stdout.is_empty() => return Ok(None),
        // An old shim has no such flag.
        Ok(output) if flag == "-v" && output.code == Some(2) && output.stderr.contains("-namespace") => {
            return Ok(None);
        }
        Ok(output) => output.last_words(),
        Err(error) if error.kind == ErrorKind::TimedOut => return Err(error),
        Err(error) => error.cause,
    };
    Ok(Some(reinstall(path, "does not run").evidence(Some(evidence).filter(|line| !line.is_empty()))))
}

#[derive(Debug)]
struct MakeExecutable(PathBuf);

#[async_trait]
impl Treatment for MakeExecutable {
    fn summary(&self) -> String {
        "give it mode 0755".into()
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.root.set_attributes(&self.0, Attributes::mode(0o755))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::check::REPAIR;
    use crate::component::check::fixture::{TestNode, told};

    #[tokio::test]
    async fn only_a_plugin_that_pods_need_is_a_fault() {
        let node = TestNode::agent(json!({}));
        let usual = "TYPE ID PLATFORMS STATUS\nio.containerd.snapshotter.v1 zfs linux/amd64 error\n";
        node.fakes.programs.prints("ctr plugins", usual);
        assert!(node.findings(Plugins).await.is_empty());
        let failed = "io.containerd.snapshotter.v1 overlayfs linux/amd64 error\nio.containerd.grpc.v1 cri - error";
        node.fakes.programs.prints("ctr plugins", &format!("{usual}{failed}"));
        assert!(told(&node.findings(Plugins).await)[0].contains("snapshotter.v1.overlayfs has not loaded"));
    }

    #[tokio::test]
    async fn a_program_must_be_there_be_executable_and_tell_its_version() {
        let node = TestNode::agent(json!({}));
        let (runc, shim) = ("/usr/sbin/runc", "/usr/bin/containerd-shim-runc-v2");
        node.write(runc, "");
        let findings = node.findings(Programs).await;
        assert_eq!((&*findings[0].subject, &*findings[0].fix), (runc, REPAIR));
        assert!(told(&findings)[1].starts_with("containerd-shim-runc-v2: is missing"));

        node.write(shim, "");
        for program in [runc, shim] {
            node.cx.root.set_attributes(program.as_ref(), Attributes::mode(0o755)).unwrap();
            node.fakes.programs.prints(program, "version 1");
        }
        assert!(node.findings(Programs).await.is_empty());
        node.fakes.programs.fails(runc, 127, "no libseccomp");
        assert_eq!(node.findings(Programs).await[0].evidence.as_deref(), Some("no libseccomp"));
    }
}
