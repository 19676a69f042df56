//! How an operator changes a setting of a kubelet that another tool has set up.

use crate::spec::paths::{KUBELET_CONFIG, KUBELET_DEFAULTS};

/// The advice to give the kubelet this flag, which wins over its config.
pub fn set_flag(flag: &str, value: impl std::fmt::Display) -> String {
    format!("put --{flag}={value} in KUBELET_EXTRA_ARGS in {KUBELET_DEFAULTS}, then systemctl restart kubelet")
}

/// The advice to set this field of its config.
pub fn set_field(field: &str, value: impl std::fmt::Display) -> String {
    format!("set {field}: {value} in {KUBELET_CONFIG}, then systemctl restart kubelet")
}
