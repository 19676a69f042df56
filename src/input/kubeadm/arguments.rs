//! The extra arguments and feature gates that a kubeadm config gives to Kubernetes' programs.

use serde_json::Value;

use super::documents::{Api, Document, Kind};
use crate::spec::catalogue::removed_in;
use crate::spec::{Pairs, Problems, Version, validate};

/// The field of the controller manager's arguments.
pub const CONTROLLER_MANAGER: &str = "controllerManager.extraArgs";

/// Each field of arguments, with its document and its program.
const FIELDS: [(Kind, &str, &str); 6] = [
    (Kind::Cluster, "apiServer.extraArgs", "kube-apiserver"),
    (Kind::Cluster, CONTROLLER_MANAGER, "kube-controller-manager"),
    (Kind::Cluster, "scheduler.extraArgs", "kube-scheduler"),
    (Kind::Cluster, "etcd.local.extraArgs", "etcd"),
    (Kind::Init, "nodeRegistration.kubeletExtraArgs", "kubelet"),
    (Kind::Join, "nodeRegistration.kubeletExtraArgs", "kubelet"),
];

/// What a config tells of the version of Kubernetes. One for `kubeadm join` names none.
#[derive(Clone, Copy)]
pub struct Release<'a> {
    pub version: Option<&'a Version>,
    /// The first minor whose kubeadm reads the config's `apiVersion`.
    pub oldest_minor: u32,
}

/// Checks the shape of a document's arguments, and that this version still has their flags and gates.
pub fn check(document: &Document<'_>, release: Release<'_>, problems: &mut Problems) {
    for (_, field, program) in FIELDS.into_iter().filter(|(kind, ..)| *kind == document.kind) {
        let place = document.place(field);
        for (name, value) in read(document, field, problems) {
            // etcd has versions and gates of its own.
            if program != "etcd" {
                check_flag(program, &place, name, value, release, problems);
            }
        }
    }
    if matches!(document.kind, Kind::Kubelet | Kind::KubeProxy) {
        for gate in document.field("featureGates").as_object().into_iter().flat_map(|gates| gates.keys()) {
            check_gate(&document.place("featureGates"), gate, release, problems);
        }
    }
}

/// The names and values in a field of arguments, in either shape. A name may come more than once.
pub fn read<'a>(document: &'a Document<'_>, field: &str, problems: &mut Problems) -> Vec<(&'a str, &'a str)> {
    let place = document.place(field);
    let given = document.field(field);
    if let Some(api) = document.api {
        check_shape(given, api, &place, problems);
    }
    let mut entries = Vec::new();
    for (name, value) in given.as_object().into_iter().flatten() {
        entries.push((format!("{place}.{name}"), name.as_str(), value));
    }
    for (index, entry) in given.as_array().into_iter().flatten().enumerate() {
        entries.push((format!("{place}[{index}]"), entry["name"].as_str().unwrap_or_default(), &entry["value"]));
    }
    let mut arguments = Vec::new();
    for (place, name, value) in entries {
        if name.is_empty() {
            problems.error(place, "has no name; write it as {name: FLAG, value: TEXT}");
        } else if name.starts_with('-') {
            problems.error(place, "kubeadm adds the dashes itself, and the component rejects extra ones; remove them");
        } else {
            if !value.is_string() && !value.is_null() {
                problems.error(place, "kubeadm accepts only a string as a value; put it in quotes");
            }
            arguments.push((name, value.as_str().unwrap_or_default()));
        }
    }
    arguments
}

fn check_shape(given: &Value, api: Api, place: &str, problems: &mut Problems) {
    let (fits, shape) = if api.lists_arguments {
        (given.is_array(), "a list of {name: FLAG, value: TEXT}")
    } else {
        (given.is_object(), "a map of FLAG: TEXT")
    };
    if !fits && !given.is_null() {
        problems.error(place, format!("in {} it must be {shape}", api.name));
    }
}

fn check_flag(program: &str, place: &str, name: &str, value: &str, release: Release<'_>, problems: &mut Problems) {
    // Kubernetes takes either.
    let name = name.replace('_', "-");
    let flags = Pairs::from_iter([(name.as_str(), value)]);
    if let Some(version) = release.version {
        validate::check_flags(program, place, &flags, version, problems);
    } else if let Some(minor) = removed_in(program, &name) {
        report_removal(place, &format!("{program} has no --{name}"), minor, release, problems);
    }
    for gate in validate::gate_names(&flags) {
        check_gate(place, gate, release, problems);
    }
    for item in value.split(',') {
        let label = item.split('=').next().unwrap_or_default();
        if name == "node-labels" && validate::is_reserved_label(label) {
            problems.error(
                place,
                format!("the kubelet does not start with the label {label}; set it with `kubectl label`"),
            );
        }
        let minor = release.version.map_or(release.oldest_minor, |version| version.minor);
        if name == "enable-admission-plugins" && item == "PodSecurityPolicy" && minor >= 25 {
            problems.error(place, "PodSecurityPolicy was removed in Kubernetes 1.25; remove it from the list");
        }
    }
}

fn check_gate(place: &str, gate: &str, release: Release<'_>, problems: &mut Problems) {
    if let Some(version) = release.version {
        validate::check_gate(place, gate, version, problems);
    } else if let Some(minor) = removed_in("feature-gates", gate) {
        report_removal(place, &format!("Kubernetes has no feature gate {gate}"), minor, release, problems);
    }
}

/// With no version named, it is an error only if no kubeadm that reads the config is old enough.
fn report_removal(place: &str, lack: &str, minor: u32, release: Release<'_>, problems: &mut Problems) {
    if minor <= release.oldest_minor {
        problems.error(
            place,
            format!("{lack} from 1.{minor} on, which includes every version that reads this apiVersion; remove it"),
        );
    } else {
        problems.warn(place, format!("{lack} from 1.{minor} on; remove it, unless the machine runs an older version"));
    }
}
