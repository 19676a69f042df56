//! The operator's own scripts, around phases.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalars::Span;
use crate::order::phase::Phase;

/// A script that runs before or after a phase.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Hook {
    /// The hook's name in reports.
    pub name: String,
    /// The phase that the hook runs before. Give this or `after`.
    pub before: Option<Phase>,
    /// The phase that the hook runs after.
    pub after: Option<Phase>,
    /// The script. Without a `#!` line, `sh -e` runs it. It gets `NODEBOOT_ROLE` and `NODEBOOT_NODE`, and no other
    /// variable of nodeboot's.
    pub run: String,
    /// How long the script may run before it and its children are killed. By default 10m.
    pub timeout: Option<Span>,
    /// Whether a failure ends the run with exit code 6, or is a warning. Either way the next run tries again.
    #[serde(default)]
    pub on_failure: OnFailure,
    /// How often the hook runs.
    #[serde(default)]
    pub when: When,
}

/// What a hook's failure does to the run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    #[default]
    Fail,
    Warn,
}

/// How often a hook runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum When {
    /// Until this script has succeeded on this VM.
    #[default]
    Once,
    /// Until it has succeeded since the machine started.
    Boot,
    /// In every run.
    Always,
}
