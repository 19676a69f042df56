//! The files that hold the kubelet's settings.

use serde_json::json;

use crate::builder::{Builder, encode};
use crate::engine::step::StepName;
use crate::error::Result;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::File;
use crate::resource::held::Hold;
use crate::spec::document::overlay;
use crate::spec::{Spec, paths, sensitivity, yaml};

/// Writes the config file, and the environment file that holds the flags and labels.
pub fn add(plan: &mut Builder<'_>, spec: &Spec, hold: Option<&Hold>) -> Result<()> {
    let kubelet = &spec.kubelet;
    if !kubelet.config.is_empty() {
        let mut document = json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"});
        overlay(&mut document, kubelet.config.clone().into());
        let file = File::new(paths::KUBELET_CONFIG, yaml::write(&document)?).mode(spec.mode_of_settings());
        let file = file.holding(sensitivity::of_fields(&kubelet.config, plan.secrets));
        add_file(plan, paths::KUBELET_CONFIG, file, hold);
    }
    let flags = encode::flag_words(&kubelet.flags);
    let labels = kubelet.labels.joined();
    let mut variables = vec![("KUBELET_CONFIG", flags.as_str()), ("KUBELET_NODE_LABELS", labels.as_str())];
    variables.extend(kubelet.environment.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    let file = File::new(paths::KUBELET_DEFAULTS, encode::environment_file(variables))
        .holding(sensitivity::of_flags(&kubelet.flags, plan.secrets))
        .holding(sensitivity::of_variables(&kubelet.environment, plan.secrets));
    add_file(plan, paths::KUBELET_DEFAULTS, file, hold);
    Ok(())
}

/// Adds a file that moves together with the binary, for the old kubelet may not understand the new one's settings.
fn add_file(plan: &mut Builder<'_>, path: &str, file: File, hold: Option<&Hold>) {
    let Some(hold) = hold else {
        plan.file(Phase::Kubelet, file);
        return;
    };
    let (usual, late) = hold.split(file);
    plan.file(Phase::Kubelet, usual);
    let name = StepName::task_for("after-api-server", path, format!("{path} after the API server"));
    plan.add(Phase::Kubelet, name, late).between(Barrier::ApiServerMoved, Barrier::KubeletWritten);
}
