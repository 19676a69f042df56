//! The work that a master does by itself, at intervals.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::scalars::Span;

/// The work that a master does by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Timers {
    /// Turns both timers on or off. By default they are on with built-in manifests.
    pub enabled: Option<bool>,
    /// Scheduled snapshots of etcd.
    pub snapshots: Snapshots,
    /// The renewal of certificates before they expire.
    pub renewal: Renewal,
}

/// Scheduled snapshots of etcd.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Snapshots {
    /// Turns the snapshots on or off. By default as `timers.enabled`.
    pub enabled: Option<bool>,
    /// The time between snapshots. By default 6h.
    pub every: Option<Span>,
    /// How many snapshots stay on the node. By default 8.
    pub keep: Option<usize>,
    /// A script that copies the file in `$NODEBOOT_SNAPSHOT` off the node. Without a `#!` line, `sh -e` runs it.
    pub hook: Option<String>,
}

impl Snapshots {
    /// The time between two snapshots.
    pub fn interval(&self) -> Duration {
        self.every.map_or(Duration::from_secs(6 * 3600), |span| span.0)
    }

    /// How many stay on the node.
    pub fn count(&self) -> usize {
        self.keep.unwrap_or(8)
    }
}

/// The renewal of certificates before they expire.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Renewal {
    /// Turns the renewal on or off. By default as `timers.enabled`.
    pub enabled: Option<bool>,
    /// How often a master looks at the dates, and for another master's new front-proxy certificates. By default 2m.
    pub every: Option<Span>,
    /// A certificate is renewed once it expires within this time. By default 90d, and at most 180d.
    pub within: Option<Span>,
}

impl Renewal {
    /// The time between two looks.
    pub fn interval(&self) -> Duration {
        self.every.map_or(Duration::from_secs(120), |span| span.0)
    }

    /// How long before its end a certificate is renewed.
    pub fn window(&self) -> Duration {
        self.within.map_or(Duration::from_secs(90 * 24 * 3600), |span| span.0)
    }
}
