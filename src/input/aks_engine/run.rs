//! What a run of the provisioning scripts would reach on one VM. They are followed, and never run.

use super::scripts::{HELPER_SCRIPTS, MAIN_SCRIPT};
use crate::input::cloud_config::CloudConfig;
use crate::input::shell::Scope;
use crate::input::shell::trace::{self, Command, Functions, Source, Wrapper};
use crate::spec::{Problems, paths};

/// The scripts' commands that run another one.
const WRAPPERS: [Wrapper; 4] = [("time_metric", 1), ("retrycmd", 3), ("retrycmd_if_failure", 3), ("sudo", 0)];

/// Variables that the scripts test and that only a command sets, so that one which it lacks is empty.
/// Any other may come from a helper file of the image, and is unknown.
const EMPTY_UNLESS_GIVEN: [&str; 9] = [
    "MASTER_NODE",
    "COSMOS_URI",
    "GPU_NODE",
    "SGX_NODE",
    "KMS_PROVIDER_VAULT_NAME",
    "NETWORK_MODE",
    "NETWORK_POLICY",
    "IS_IPV6_DUALSTACK_FEATURE_ENABLED",
    "TARGET_ENVIRONMENT",
];

/// The provisioning scripts of the custom data, with the main one after the helpers that it sources.
pub struct Scripts {
    sources: Vec<Source>,
    followed: Functions,
}

impl Scripts {
    /// Parses those that are there. One that cannot be parsed is an error.
    pub fn read(data: &CloudConfig, problems: &mut Problems) -> Self {
        let mut sources = Vec::new();
        for name in HELPER_SCRIPTS.into_iter().chain([MAIN_SCRIPT]) {
            if let Some(file) = data.file(paths::script(name)) {
                sources.extend(problems.take(file.path.display(), Source::new(file.text().into_owned())));
            }
        }
        let has_main = data.file(paths::script(MAIN_SCRIPT)).is_some();
        Self { sources, followed: if has_main { Functions::Called } else { Functions::All } }
    }

    /// Follows them with the command's variables.
    pub fn follow(&self, mut variables: Scope, problems: &mut Problems) -> Run<'_> {
        // The scripts take any value for true, and nodeboot goes by the value.
        variables.retain(|name, value| name != "MASTER_NODE" || !value.eq_ignore_ascii_case("false"));
        for name in EMPTY_UNLESS_GIVEN {
            variables.entry(name.into()).or_default();
        }
        let commands = trace::reached(&self.sources, variables, &WRAPPERS, self.followed);
        Run(problems.take(paths::script(MAIN_SCRIPT).display(), commands).unwrap_or_default())
    }
}

/// The commands that the scripts may reach, in their order.
pub struct Run<'a>(Vec<Command<'a>>);

impl Run<'_> {
    /// Whether these are a generator's whole scripts, all of which start the kubelet by this name.
    pub fn is_whole(&self) -> bool {
        self.reaches(&["ensureKubelet"])
    }

    /// The last command that starts with these words.
    pub fn last(&self, start: &[&str]) -> Option<&Command<'_>> {
        self.0.iter().rfind(|command| command.starts_with(start))
    }

    /// Whether a command starts with these words.
    pub fn reaches(&self, start: &[&str]) -> bool {
        self.last(start).is_some()
    }

    /// Whether `text` is in a command's words, or on the line of an `echo`, to which older scripts give `$(jq ...)`.
    pub fn mentions(&self, text: &str) -> bool {
        self.0.iter().any(|command| {
            let is_echoed = command.starts_with(&["echo"]) && command.line.contains(text);
            is_echoed || command.words.iter().flatten().any(|word| word.contains(text))
        })
    }

    /// Whether a command is given the value of this variable.
    pub fn uses(&self, variable: &str) -> bool {
        self.0.iter().flat_map(|command| command.written).any(|word| word.uses(variable))
    }

    /// The last value that is assigned to `name`, unless it is empty.
    ///
    /// It is the rest of the line, because the generator writes a URL without the quotes that it may need.
    pub fn assigned(&self, name: &str) -> Option<String> {
        let assigns = |command: &&Command| command.written.first()?.assignment().map(|(found, _)| found == name);
        let command = self.0.iter().rfind(|command| assigns(command) == Some(true))?;
        let value = command.line.split_once('=')?.1.trim_matches(['"', '\'']);
        if value.is_empty() { None } else { Some(value.to_owned()) }
    }

    /// The MTU that eth0 is given.
    pub fn mtu(&self) -> Option<u32> {
        self.last(&["ifconfig", "eth0", "mtu"])?.words.get(3)?.as_ref()?.parse().ok()
    }
}
