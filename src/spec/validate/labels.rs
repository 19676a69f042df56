//! The node's name, labels and taints. The kubelet exits, or never registers, with a bad one.

use crate::facts::Facts;
use crate::spec::{Problems, Spec};

/// What [`is_word`] accepts, for messages.
pub const WORD: &str = "at most 63 letters, digits, `-`, `_` or `.`, with a letter or digit at each end";
const MAX_WORD_LENGTH: usize = 63;
/// The label in which a kubelet repeats its name.
const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
/// The labels in Kubernetes' own domains that a kubelet may set, beside those under the two below.
const OWN_LABELS: [&str; 10] = [
    HOSTNAME_LABEL,
    "kubernetes.io/os",
    "kubernetes.io/arch",
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region",
];
const OWN_DOMAINS: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];

fn is_bounded(text: &str, is_end: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(is_end) && text.ends_with(is_end) && text.chars().all(|c| is_end(c) || inner.contains(c))
}

/// Whether `text` can be a label's value, or the name in its key.
pub fn is_word(text: &str) -> bool {
    text.len() <= MAX_WORD_LENGTH && is_bounded(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_domain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_bounded(part, |c| matches!(c, 'a'..='z' | '0'..='9'), "-"))
}

/// Checks the key and value of a label or a taint.
fn check_syntax(place: &str, key: &str, value: &str, problems: &mut Problems) {
    let (domain, name) = match key.split_once('/') {
        Some((domain, name)) => (Some(domain), name),
        None => (None, key),
    };
    if domain.is_some_and(|domain| !is_domain(domain)) {
        problems.error(place, format!("{key:?} must have a lower-case domain before its `/`"));
    } else if !is_word(name) {
        problems.error(place, format!("the key {key:?} must be {WORD}"));
    } else if !value.is_empty() && !is_word(value) {
        problems.error(place, format!("the value {value:?} of {key} must be {WORD}"));
    }
}

/// Whether a label is in Kubernetes' own domains, and is not one that a kubelet may set.
pub fn is_reserved(key: &str) -> bool {
    let Some((domain, _)) = key.split_once('/') else { return false };
    let is_under = |parent: &&str| domain == *parent || domain.ends_with(&format!(".{parent}"));
    ["kubernetes.io", "k8s.io"].iter().any(is_under) && !OWN_DOMAINS.iter().any(is_under) && !OWN_LABELS.contains(&key)
}

/// Checks the labels, the taints and the node's name.
pub fn check(spec: &Spec, facts: &Facts, problems: &mut Problems) {
    let is_strict = spec.kubernetes.version.as_ref().is_some_and(|version| version.is_at_least(1, 16));
    for (key, value) in spec.kubelet.labels.iter() {
        check_syntax("kubelet.labels", key, value, problems);
        if is_strict && is_reserved(key) {
            let fix = "use a domain of your own, or set it with `kubectl label`";
            problems
                .error("kubelet.labels", format!("in Kubernetes 1.16 and later, a kubelet may not set {key}; {fix}"));
        }
    }
    if let Some(taints) = spec.kubelet.flags.value("register-with-taints") {
        for taint in taints.split(',').filter(|taint| !taint.is_empty()) {
            check_taint(taint, problems);
        }
    }

    // The name of the machine that merely checks a config is of no account.
    let name = spec.node_name(&facts.network.hostname);
    if (facts.is_the_node || spec.node.hostname.is_some()) && (!is_domain(&name) || name == "localhost") {
        let fix = "use letters, digits, `-` and `.`, in the host name or with --hostname";
        problems.error("node.hostname", format!("{name:?} is not a valid node name; {fix}"));
    }
    let is_known = facts.is_the_node || spec.node.hostname.is_some() || name != facts.network.hostname.to_lowercase();
    if is_known && name.len() > MAX_WORD_LENGTH && !spec.kubelet.labels.contains_key(HOSTNAME_LABEL) {
        let cause = format!("is too long: the label {HOSTNAME_LABEL} allows at most {MAX_WORD_LENGTH} characters");
        let fix = "use a shorter host name, or --hostname";
        problems.error("node.hostname", format!("{name:?} {cause}, and the name has {}; {fix}", name.len()));
    }
}

fn check_taint(taint: &str, problems: &mut Problems) {
    const PLACE: &str = "kubelet.taints";
    match taint.rsplit_once(':') {
        Some((pair, effect)) if EFFECTS.contains(&effect) => {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            check_syntax(PLACE, key, value, problems);
        }
        _ => problems.error(PLACE, format!("{taint:?} must end in a colon and one of {}", EFFECTS.join(", "))),
    }
}
