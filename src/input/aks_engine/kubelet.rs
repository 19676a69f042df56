//! The kubelet's defaults file, which holds its flags, labels and environment.

use super::Import;
use crate::input::flags;
use crate::spec::paths;

/// The variables that the kubelet's unit, of any generator, passes as flags.
const FLAG_VARIABLES: [&str; 4] =
    ["KUBELET_CONFIG", "KUBELET_OPTS", "KUBELET_REGISTER_NODE", "KUBELET_REGISTER_WITH_TAINTS"];
/// The flags that the unit on the 2019 image added.
const IMAGE_UNIT_FLAGS: [(&str, &str); 2] = [("v", "2"), ("volume-plugin-dir", "/etc/kubernetes/volumeplugins")];

impl Import<'_> {
    /// Reads /etc/default/kubelet as systemd reads an environment file.
    pub(super) fn kubelet_defaults(&mut self) {
        let Some(text) = self.take_required(paths::KUBELET_DEFAULTS) else { return };
        for line in text.replace("\\\n", "").lines().map(str::trim) {
            if line.is_empty() || line.starts_with(['#', ';']) {
                continue;
            }
            if let Some((name, value)) = line.split_once('=') {
                self.kubelet_variable(name.trim(), unquoted(value.trim()));
            } else {
                self.problems()
                    .error(paths::KUBELET_DEFAULTS, "has a line that is not NAME=value; the file may be truncated");
            }
        }
        if self.spec.kubelet.flags.is_empty() {
            self.problems()
                .error(paths::KUBELET_DEFAULTS, "sets no flags in KUBELET_CONFIG; the file may be truncated");
        }
        if self.data.file(paths::unit("kubelet.service")).is_none() {
            for (name, value) in IMAGE_UNIT_FLAGS {
                self.spec.kubelet.flags.set_default(name, value);
            }
        }
    }

    fn kubelet_variable(&mut self, name: &str, value: &str) {
        let kubelet = &mut self.spec.kubelet;
        if FLAG_VARIABLES.contains(&name) {
            if let Some(flags) = self.variables.problems.take(paths::KUBELET_DEFAULTS, flags::read(value)) {
                kubelet.flags.extend(flags.0);
            }
        } else if name == "KUBELET_NODE_LABELS" {
            for label in value.split(',').filter(|label| !label.is_empty()) {
                let (name, value) = flags::name_and_value(label);
                kubelet.labels.insert(name.into(), value.into());
            }
        } else {
            kubelet.environment.insert(name.into(), value.into());
        }
    }
}

fn unquoted(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(value)
}
