//! The documents of a kubeadm config, and the versions of its API.

use std::path::Path;

use serde_json::Value;

use crate::spec::catalogue::MINORS;
use crate::spec::{Problems, Version, unknown_name, yaml};

const GROUP: &str = "kubeadm.k8s.io/";

/// A version of kubeadm's API, and the minors of Kubernetes whose kubeadm reads it.
#[derive(Clone, Copy)]
pub struct Api {
    pub name: &'static str,
    pub first_minor: u32,
    last_minor: u32,
    /// Extra arguments are a list of names and values, where they were a map.
    pub lists_arguments: bool,
}

const APIS: [Api; 4] = [
    Api { name: "v1beta1", first_minor: 13, last_minor: 21, lists_arguments: false },
    Api { name: "v1beta2", first_minor: 15, last_minor: 26, lists_arguments: false },
    Api { name: "v1beta3", first_minor: 22, last_minor: 36, lists_arguments: false },
    Api { name: "v1beta4", first_minor: 31, last_minor: u32::MAX, lists_arguments: true },
];

/// What a document configures.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Cluster,
    Init,
    Join,
    Reset,
    Upgrade,
    Kubelet,
    KubeProxy,
}

/// Each kind's name, with its `apiVersion` if that is not of kubeadm's group.
const KINDS: [(Kind, &str, Option<&str>); 7] = [
    (Kind::Cluster, "ClusterConfiguration", None),
    (Kind::Init, "InitConfiguration", None),
    (Kind::Join, "JoinConfiguration", None),
    (Kind::Reset, "ResetConfiguration", None),
    (Kind::Upgrade, "UpgradeConfiguration", None),
    (Kind::Kubelet, "KubeletConfiguration", Some("kubelet.config.k8s.io/v1beta1")),
    (Kind::KubeProxy, "KubeProxyConfiguration", Some("kubeproxy.config.k8s.io/v1alpha1")),
];

/// One document of a kind that kubeadm reads.
pub struct Document<'a> {
    pub kind: Kind,
    /// `None` for the kubelet's and kube-proxy's, and for a version that is not known.
    pub api: Option<Api>,
    file: &'a Path,
    kind_name: &'static str,
    fields: Value,
}

impl Document<'_> {
    /// The field at a path such as `etcd.local.dataDir`. It is null if there is none.
    pub fn field(&self, path: &str) -> &Value {
        path.split('.').fold(&self.fields, |value, name| &value[name])
    }

    /// A field that must be text. To kubeadm an empty one is not set.
    pub fn text(&self, path: &str, problems: &mut Problems) -> Option<&str> {
        let value = self.field(path);
        if !value.is_string() && !value.is_null() {
            problems.error(self.place(path), "must be a string; put it in quotes");
        }
        value.as_str().filter(|text| !text.is_empty())
    }

    /// What messages call a field.
    pub fn place(&self, path: &str) -> String {
        format!("{}: {}.{path}", self.file.display(), self.kind_name)
    }
}

/// The documents of a kubeadm config. Any other text has none, and nothing is reported about it.
pub fn read<'a>(file: &'a Path, text: &str, problems: &mut Problems) -> Vec<Document<'a>> {
    if !is_config(text) {
        return Vec::new();
    }
    let mut documents: Vec<Document<'_>> = Vec::new();
    for (lines_before, part) in split(text) {
        let place = format!("{}: the document at line {}", file.display(), lines_before + 1);
        // The empty lines keep the numbers in the parser's errors those of the file.
        let parsed = yaml::parse_lenient::<Value>(&format!("{}{part}", "\n".repeat(lines_before)));
        let Some(fields) = problems.take(file.display(), parsed) else { continue };
        let Some(document) = identify(file, fields, &place, problems) else { continue };
        if documents.iter().any(|earlier| earlier.kind == document.kind) {
            problems.error(place, format!("is a second {}, but kubeadm accepts only one", document.kind_name));
        } else {
            documents.push(document);
        }
    }
    documents
}

/// Whether a text begins as YAML does, and has a document of kubeadm's group. One that is nested does not count.
fn is_config(text: &str) -> bool {
    if !text.contains(GROUP) {
        return false;
    }
    let text = text.trim_start_matches('\u{feff}');
    let is_content = |line: &&str| !line.trim().is_empty() && !line.trim().starts_with('#') && !line.starts_with("---");
    let first = text.lines().find(is_content).unwrap_or_default().trim();
    let is_key = |(key, _): (&str, &str)| key.chars().all(|c| c.is_ascii_alphanumeric() || "{\"' ".contains(c));
    let is_ours = |(_, part): &(usize, String)| match yaml::parse_lenient::<Value>(part) {
        Ok(fields) => fields["apiVersion"].as_str().is_some_and(|api| api.starts_with(GROUP)),
        Err(_) => part.lines().any(|line| line.starts_with("apiVersion:") && line.contains(GROUP)),
    };
    (first == "{" || first.split_once(':').is_some_and(is_key)) && split(text).iter().any(is_ours)
}

/// The documents as kubeadm parts them, each with the number of lines before it. A mere comment is one too.
fn split(text: &str) -> Vec<(usize, String)> {
    let mut parts = Vec::new();
    let mut current: Option<(usize, String)> = None;
    for (index, line) in text.trim_start_matches('\u{feff}').split_inclusive('\n').enumerate() {
        let is_separator =
            line.strip_prefix("---").is_some_and(|rest| rest.trim().is_empty() || rest.trim().starts_with('#'));
        if is_separator && current.is_some() {
            parts.extend(current.take());
        } else {
            current.get_or_insert((index, String::new())).1.push_str(line);
        }
    }
    parts.extend(current);
    parts
}

fn identify<'a>(file: &'a Path, fields: Value, place: &str, problems: &mut Problems) -> Option<Document<'a>> {
    let (Some(api_version), Some(name)) = (fields["apiVersion"].as_str(), fields["kind"].as_str()) else {
        let fix = if fields.is_null() { "remove the spare `---`" } else { "add them" };
        problems.error(place, format!("has no apiVersion or no kind, so kubeadm will reject it; {fix}"));
        return None;
    };
    let Some((kind, kind_name, expected)) = KINDS.into_iter().find(|(_, known, _)| *known == name) else {
        let reason = unknown_name("kind", name, KINDS.map(|(_, known, _)| known));
        problems.warn(place, format!("kubeadm will ignore this document: {reason}"));
        return None;
    };
    let api = APIS.into_iter().find(|api| api_version.strip_prefix(GROUP) == Some(api.name));
    let is_wrong = expected.filter(|expected| *expected != api_version);
    let document = Document { kind, api, file, kind_name, fields };
    if let Some(expected) = is_wrong {
        problems.error(document.place("apiVersion"), format!("must be {expected}"));
    }
    Some(document)
}

/// Checks that the kubeadm of this version reads a document of kubeadm's own.
pub fn check_api(document: &Document<'_>, version: Option<&Version>, problems: &mut Problems) {
    if matches!(document.kind, Kind::Kubelet | Kind::KubeProxy) {
        return;
    }
    let place = document.place("apiVersion");
    let is_read = |api: &Api| version.is_none_or(|version| (api.first_minor..=api.last_minor).contains(&version.minor));
    let advice = APIS.into_iter().rfind(is_read).map_or(String::new(), |api| format!("; use {GROUP}{}", api.name));
    match (document.api, version) {
        (Some(api), Some(version)) if !is_read(&api) => {
            problems.error(place, format!("kubeadm {version} does not read {}{advice}", api.name));
        }
        (Some(_), _) => {}
        (None, _) => {
            let is_sure = version.is_some_and(|version| version.minor <= *MINORS.end());
            problems.report(is_sure, place, format!("is not an API version that kubeadm is known to read{advice}"));
        }
    }
    let moved = "apiServer.timeoutForControlPlane";
    if document.api.is_some_and(|api| api.lists_arguments) && !document.field(moved).is_null() {
        let fix = "set timeouts.controlPlaneComponentHealthCheck in the InitConfiguration";
        problems.warn(document.place(moved), format!("is ignored in v1beta4 and later; {fix}"));
    }
}
