//! Settings that the kubelet checks only when it starts, or not at all.

use std::net::IpAddr;

use crate::spec::problems::unknown_name;
use crate::spec::{Kubelet, Problems, Spec};

const RESOURCES: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pid"];
const UNITS: [&str; 14] = ["", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const WHOLE_NUMBERS: [&str; 7] = [
    "containerLogMaxFiles",
    "healthzPort",
    "imageGCHighThresholdPercent",
    "imageGCLowThresholdPercent",
    "maxPods",
    "podPidsLimit",
    "port",
];

fn is_quantity(text: &str) -> bool {
    let number = text.trim_end_matches(char::is_alphabetic);
    number.parse::<f64>().is_ok_and(|number| number >= 0.0) && UNITS.contains(&&text[number.len()..])
}

/// Checks the reserved amounts, the config's fields that must be whole numbers, and the address.
pub fn check(spec: &Spec, problems: &mut Problems) {
    let Kubelet { reserved, config: fields, .. } = &spec.kubelet;
    for (place, amounts) in [("kubelet.reserved.kube", &reserved.kube), ("kubelet.reserved.system", &reserved.system)] {
        for (name, amount) in amounts.iter() {
            if !RESOURCES.contains(&name.as_str()) {
                problems.error(format!("{place}.{name}"), unknown_name("resource", name, RESOURCES));
            } else if !is_quantity(amount) {
                problems.error(format!("{place}.{name}"), "expected a quantity such as 100m or 1Gi");
            }
        }
    }
    for name in WHOLE_NUMBERS.into_iter().filter(|name| fields.get(*name).is_some_and(|value| !value.is_i64())) {
        problems.error(format!("kubelet.config.{name}"), "expected a whole number");
    }
    let address = spec.kubelet.setting("address", "address").and_then(|address| address.parse::<IpAddr>().ok());
    if address.is_some_and(|address| address.is_loopback()) {
        problems.warn("kubelet", "it listens only on loopback, so `kubectl logs` and `kubectl exec` will not reach it");
    }
    for name in WHOLE_NUMBERS {
        for typed in fields.keys().filter(|typed| strsim::damerau_levenshtein(typed, name) == 1) {
            problems
                .warn(format!("kubelet.config.{typed}"), format!("the kubelet will ignore it; did you mean {name}?"));
        }
    }
}
