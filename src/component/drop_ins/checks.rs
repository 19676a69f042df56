//! `doctor`'s checks of the files that others have added to our units.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::effective::{EffectiveUnit, Setting};
use super::last_start::LastStart;
use super::rules::{Effect, effect};
use crate::component::check::NotRun;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Needs, Outcome, SetAside, Treatment, ask};
use crate::component::etcd::unit::ETCD;
use crate::component::kubelet::unit::KUBELET;
use crate::engine::context::Context;
use crate::error::Result;
use crate::spec::Capability;
use crate::spec::node::Node;
use crate::spec::paths;
use crate::sys::systemd::Unit;

/// The node's services, each with its layer.
fn services(node: &Node) -> Vec<(&'static str, Layer)> {
    let etcd = node.etcd_member().filter(|_| node.has(Capability::EtcdUnit)).map(|_| (ETCD, Layer::Etcd));
    [(node.spec.runtime.unit(), Layer::Runtime)].into_iter().chain(etcd).chain([(KUBELET, Layer::Kubelet)]).collect()
}

/// Check `units.foreign-settings`: A systemd drop-in or unit that overrides the config of the kubelet, the runtime or
/// etcd.
pub struct ForeignSettings;

#[async_trait]
impl Check for ForeignSettings {
    fn id(&self) -> &'static str {
        "units.foreign-settings"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        if !node.has(Capability::OwnConfig) {
            return Err(NotRun::DoesNotApply);
        }
        let mut findings = Vec::new();
        for (name, _) in services(node) {
            for (file, problem) in conflicts(cx, node, &EffectiveUnit::read(cx, node, name)) {
                findings.push(fault(&file, name, problem));
            }
        }
        Ok(findings)
    }
}

/// The first conflict in each file that has one.
fn conflicts(cx: &CheckContext, node: &Node, unit: &EffectiveUnit) -> BTreeMap<PathBuf, String> {
    let mut conflicts = BTreeMap::new();
    if let Some((file, hidden)) = &unit.shadow {
        // A mask in /etc is the unit's own state, which the plan undoes.
        let is_mask_elsewhere = *file != paths::unit(unit.name) && !cx.root.join(file).is_file();
        if unit.is_configured || is_mask_elsewhere {
            conflicts.insert(file.clone(), format!("overrides {}", hidden.display()));
        }
    }
    let mut settings = unit.foreign();
    settings.sort_by_key(|setting| setting.key != "ExecStart");
    for setting in settings {
        if let Effect::Conflict(problem) = effect(cx, node, unit, setting) {
            conflicts.entry(setting.file.clone()).or_insert(problem);
        }
    }
    conflicts
}

fn fault(file: &Path, unit: &'static str, problem: String) -> Finding {
    let fault = Finding::fault_at(Layer::Files, file, format!("is not part of the node's config, and {problem}"));
    fault.cure(Cure::treat(TakeOut { file: file.into(), unit }))
}

/// Check `units.failing-settings`: Any other drop-in that keeps, or may keep, the kubelet, the runtime or etcd from
/// running.
pub struct FailingSettings;

#[async_trait]
impl Check for FailingSettings {
    fn id(&self) -> &'static str {
        "units.failing-settings"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let services = services(node);
        let names: Vec<_> = services.iter().map(|(name, _)| *name).collect();
        let states = ask(cx.system.systemd.show_all(&names)).await?;
        let mut findings = Vec::new();
        for ((name, layer), state) in services.into_iter().zip(states) {
            let unit = EffectiveUnit::read(cx, node, name);
            // One of those is cause enough.
            if !node.has(Capability::OwnConfig) || conflicts(cx, node, &unit).is_empty() {
                findings.extend(suspects(cx, node, &unit, &state, layer).await);
            }
        }
        Ok(findings)
    }
}

async fn suspects(cx: &CheckContext, node: &Node, unit: &EffectiveUnit, state: &Unit, layer: Layer) -> Vec<Finding> {
    let (name, foreign) = (unit.name, unit.foreign());
    let is_failing = state.is_failing() || state.state == "activating";
    let mut causes = BTreeMap::new();
    if !foreign.is_empty() && (is_failing || !state.is_active()) {
        let last_start = LastStart::of(&cx.system, name).await;
        // Where the command is the operator's to choose, that it fails is no fault of the file which has it.
        for setting in foreign.iter().filter(|setting| node.has(Capability::OwnConfig) || setting.key != "ExecStart") {
            let is_starved = state.is_failing() && effect(cx, node, unit, setting) == Effect::Tight;
            let starved = is_starved.then(|| format!("its {}={} is too little", setting.key, setting.value));
            if let Some(how) = starved.or(last_start.blames(unit, setting)).or(missing_unit(cx, node, setting).await) {
                causes.entry(&setting.file).or_insert(format!("keeps {name} from running: {how}"));
            }
        }
    }
    if !causes.is_empty() {
        return causes.into_iter().map(|(file, problem)| fault(file, name, problem)).collect();
    }
    let mut findings = BTreeMap::new();
    let is_suspect = |setting| matches!(effect(cx, node, unit, setting), Effect::Unknown | Effect::Conflict(_));
    for Setting { file, key, .. } in foreign.iter().filter(|setting| is_failing && is_suspect(setting)) {
        let problem = format!("is not part of the node's config, and its {key} may be why {name} does not run");
        let advice = format!(
            "move it out of the way, then run systemctl daemon-reload; journalctl -u {name} may show another cause"
        );
        findings.entry(file).or_insert(Finding::fault(layer, file.display(), problem).symptom(advice));
    }
    for Setting { file, key, value, .. } in
        foreign.iter().filter(|setting| effect(cx, node, unit, setting) == Effect::Tight)
    {
        let warning =
            Finding::warning(layer, file.display(), format!("sets a very low limit for {name}: {key}={value}"));
        findings.entry(file).or_insert(warning.fix("raise the limit, then run systemctl daemon-reload"));
    }
    findings.into_values().collect()
}

/// The unit that a setting requires, if that is missing or has failed and is none of ours.
async fn missing_unit(cx: &CheckContext, node: &Node, setting: &Setting) -> Option<String> {
    if !["Requires", "Requisite", "BindsTo"].contains(&setting.key.as_str()) {
        return None;
    }
    let is_foreign = |name: &&str| !services(node).iter().any(|(ours, _)| ours == name) && name.ends_with(".service");
    let names: Vec<_> = setting.value.split(' ').filter(is_foreign).collect();
    if names.is_empty() {
        return None;
    }
    let states = ask(cx.system.systemd.show_all(&names)).await.ok()?;
    let (name, _) =
        names.iter().zip(states).find(|(_, state)| !state.loaded || state.has_failed() || state.is_masked())?;
    Some(format!("it requires {name}, which is missing or has failed"))
}

/// Sets a unit's file aside, and stops the unit so that it starts without it.
#[derive(Debug)]
struct TakeOut {
    file: PathBuf,
    unit: &'static str,
}

#[async_trait]
impl Treatment for TakeOut {
    fn summary(&self) -> String {
        format!("set it aside, and restart {}", self.unit)
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        SetAside { files: vec![self.file.clone()], stops: None }.apply(cx).await?;
        // The file may have had a say in how the unit stops, too.
        cx.system.systemd.reload().await?;
        cx.system.systemd.stop(self.unit).await
    }
}
