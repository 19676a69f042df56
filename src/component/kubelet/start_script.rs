//! The script that runs before each start of the kubelet, with the input's own lines.

use std::path::PathBuf;

use async_trait::async_trait;

use crate::builder::Builder;
use crate::builder::locations::own_file;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::engine::step::StepName;
use crate::error::{Result, ResultExt};
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::File;
use crate::spec::{Spec, paths};
use crate::sys::root::{Attributes, Root};

const SHEBANG: &str = "#!/bin/bash\n";

/// Writes the script, and returns the path of the helpers that it reads.
pub fn add(plan: &mut Builder<'_>, spec: &Spec) -> PathBuf {
    let written =
        plan.file(Phase::Kubelet, File::new(helpers(), include_str!("../../../assets/kubelet-start.sh"))).point();
    let script = Script::of(spec);
    let wanted = script.clone();
    let file = File::new(paths::KUBELET_SCRIPT, script.text()).or_earlier_if(move |old| wanted.is_earlier_form(old));
    // A line of the input's that we did not understand may hold a secret.
    let file = file.confidential().mode(0o700);
    let written = plan.file(Phase::Kubelet, file).after(written).point();
    if plan.facts.installed.has_shell_monitors {
        let name = StepName::task("rules-out-of-script", format!("firewall rules in {}", paths::KUBELET_SCRIPT));
        plan.add(Phase::Kubelet, name, WithoutRules(script)).between(written, Barrier::Written).housekeeping();
    }
    helpers()
}

fn helpers() -> PathBuf {
    own_file("kubelet-start.sh")
}

/// What the script is made of.
#[derive(Clone)]
struct Script {
    own_lines: String,
    /// The commands that add the node's firewall rules. Release 1 put them before the input's lines.
    rules: Vec<String>,
}

impl Script {
    fn of(spec: &Spec) -> Self {
        let rules = spec.network.firewall_rules.iter().map(ToString::to_string).collect();
        Self { own_lines: spec.kubelet.start_script.clone(), rules }
    }

    fn head() -> String {
        format!("{SHEBANG}. {}\n", helpers().display())
    }

    fn text(&self) -> String {
        Self::head() + self.own_lines.strip_prefix(SHEBANG).unwrap_or(&self.own_lines)
    }

    /// Whether `existing` is what release 1 wrote for the same input.
    fn is_earlier_form(&self, existing: &[u8]) -> bool {
        let existing = String::from_utf8_lossy(existing);
        let between = existing.strip_prefix(&Self::head()).and_then(|rest| rest.strip_suffix(&self.own_lines));
        // It turned a rule off with bash's null command.
        let is_rule = |line: &str| line.starts_with(": ip") || self.rules.iter().any(|rule| rule == line);
        between.is_some_and(|lines| lines.ends_with('\n') && lines.lines().all(is_rule))
    }
}

/// Takes the firewall rules out of a script of release 1. The file keeps its time, so the kubelet does not restart.
struct WithoutRules(Script);

impl WithoutRules {
    fn rewrite(&self, root: &Root) -> Result<()> {
        let path = paths::KUBELET_SCRIPT.as_ref();
        let Some(old) = root.metadata(path)? else { return Ok(()) };
        let mut staged = root.stage(path, Attributes::of(&old))?;
        staged.write(self.0.text().as_bytes())?;
        staged.set_modified(old.modified().with_context(|| paths::KUBELET_SCRIPT)?)?;
        staged.commit()
    }
}

#[async_trait]
impl Resource for WithoutRules {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let has_rules = cx.root.read(paths::KUBELET_SCRIPT.as_ref())?.is_some_and(|old| self.0.is_earlier_form(&old));
        Ok(Status::current_if(
            !has_rules,
            ChangeKind::Other,
            "remove them, because `nodeboot watch` now maintains them",
        ))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        cx.write(|| self.rewrite(&cx.root)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RULE: &str = "iptables -A FORWARD -s 10.244.0.0/16 -j ACCEPT";

    #[test]
    fn only_our_own_rules_before_the_same_lines_make_the_earlier_form() {
        let script = Script { own_lines: "#!/bin/bash\niptables -A INPUT -j LOG\n".into(), rules: vec![RULE.into()] };
        let is_earlier = |body: String| script.is_earlier_form((Script::head() + &body).as_bytes());

        assert!(is_earlier(format!("{RULE}\n{}", script.own_lines)));
        assert!(is_earlier(format!(": iptables -t nat -A POSTROUTING\n{RULE}\n{}", script.own_lines)));
        assert!(!is_earlier(format!("{RULE}\niptables -F\n{}", script.own_lines)));
        assert!(!is_earlier(format!("{RULE}\nother lines\n")));
        assert!(!script.is_earlier_form(script.text().as_bytes()));
    }
}
