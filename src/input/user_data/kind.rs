//! What one part of user data is, going by its MIME type and its first line.

use serde_json::Value;

use crate::spec::yaml;

/// The first line of a boot hook.
pub const BOOT_HOOK: &str = "#cloud-boothook";
/// The MIME type of a part whose first line says what it is.
pub const PLAIN: &str = "text/plain";
const SCRIPT: &str = "text/x-shellscript";
/// A longer first word is not quoted, for it is no header and may be a secret.
const MAX_HEADER: usize = 30;

/// What one part of the user data is.
#[derive(Debug, PartialEq)]
pub enum PartKind {
    NodeConfig,
    CloudConfig,
    BootHook,
    Script,
    PerBootScript,
    Template,
    Archive,
    /// A list of URLs, which are fetched once for each instance or else at every boot.
    Include {
        is_once: bool,
    },
    Blank,
    /// nodeboot cannot honour it, for this reason.
    Unsupported(String),
}

impl PartKind {
    /// The kind of a part of this type and text.
    pub fn of(mime_type: &str, text: &str) -> Self {
        let by_header = Self::by_header(text);
        if !matches!(by_header, Some(Self::Script | Self::Template)) && is_node_config(text) {
            return Self::NodeConfig;
        }
        match mime_type {
            _ if text.trim().is_empty() && !has_script_type(mime_type) => Self::Blank,
            "text/cloud-config" => Self::CloudConfig,
            "text/cloud-boothook" => Self::BootHook,
            "text/x-shellscript-per-boot" => Self::PerBootScript,
            // Tools put this type on anything, so cloud-init goes by the first line.
            SCRIPT => by_header.unwrap_or(Self::Script),
            other if other.starts_with(SCRIPT) => Self::Script,
            "text/jinja2" if by_header == Some(Self::Template) => Self::Template,
            "text/jinja2" => Self::Unsupported("has the type text/jinja2, but no `## template: jinja` line".into()),
            "text/cloud-config-archive" => Self::Archive,
            "text/x-include-url" => Self::Include { is_once: false },
            "text/x-include-once-url" => Self::Include { is_once: true },
            PLAIN | "text/x-not-multipart" => by_header.unwrap_or_else(|| Self::unknown(text)),
            other if other.contains("gzip") => by_header.unwrap_or_else(|| Self::unknown(text)),
            other => Self::Unsupported(format!("has the type {other}, which nodeboot does not support")),
        }
    }

    /// The kind that the first line names, if it is one of cloud-init's headers.
    pub fn by_header(text: &str) -> Option<Self> {
        let line = text.trim_start().lines().next()?.trim().to_lowercase();
        if let Some(engine) = line.strip_prefix("##").and_then(|rest| rest.trim_start().strip_prefix("template:")) {
            return Some(match engine.trim() {
                "jinja" => Self::Template,
                _ => Self::Unsupported(
                    "is an unsupported kind of template; only `## template: jinja` is supported".into(),
                ),
            });
        }
        let unsupported = |what: &str| Self::Unsupported(format!("is {what}, which nodeboot does not support"));
        Some(match line.split_whitespace().next()? {
            "#cloud-config" => Self::CloudConfig,
            "#cloud-config-archive" => Self::Archive,
            BOOT_HOOK => Self::BootHook,
            "#include" => Self::Include { is_once: false },
            "#include-once" => Self::Include { is_once: true },
            "#part-handler" => unsupported("a `#part-handler` (Python code for cloud-init)"),
            "#cloud-config-jsonp" => unsupported("a `#cloud-config-jsonp` patch"),
            word if word.starts_with("#!") => Self::Script,
            _ => return None,
        })
    }

    /// Says what a part with no known header seems to be.
    fn unknown(text: &str) -> Self {
        if serde_json::from_str::<Value>(text).is_ok_and(|document| document.get("ignition").is_some()) {
            let reason = "is an Ignition config, which nodeboot does not support; generate it in the `cloud-config` \
                 format instead";
            return Self::Unsupported(reason.into());
        }
        let word = text.split_whitespace().next().unwrap_or_default();
        let is_header = word.strip_prefix('#').is_some_and(|name| {
            (1..MAX_HEADER).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphabetic() || "-_".contains(c))
        });
        let start = if is_header { format!("has the unknown header `{word}`") } else { "has no header".into() };
        Self::Unsupported(format!("{start}, so it would be ignored; start it with `#cloud-config` or `#!`"))
    }
}

/// Whether a MIME type is that of a script or a boot hook.
pub fn has_script_type(mime_type: &str) -> bool {
    mime_type.starts_with(SCRIPT) || mime_type == "text/cloud-boothook"
}

/// One that is not valid YAML counts too, so that its error is reported.
fn is_node_config(text: &str) -> bool {
    if !text.contains("nodeboot/v") {
        return false;
    }
    let has_key = yaml::parse_lenient::<Value>(text).is_ok_and(|document| document.get("apiVersion").is_some());
    has_key || text.lines().any(|line| line.starts_with("apiVersion: nodeboot/"))
}
