//! aks-engine's custom data as `nodeboot boot` runs it, before the extension's command comes.

use super::scripts::is_generators_command;
use crate::spec::machine::{Machine, Runs, Script};
use crate::spec::paths;

/// Leaves of `runcmd` only what the operator put there, if this is aks-engine's custom data.
///
/// The generator's own lines need bash and do work that `apply` does. The others are its pre-provision extensions,
/// which are written to run once.
pub fn adapt(machine: &mut Machine) {
    if !machine.files.iter().any(|file| file.spec.path == paths::script("provision.sh")) {
        return;
    }
    let Some(index) = machine.scripts.iter().position(Script::is_runcmd) else { return };
    let script = &mut machine.scripts[index];
    script.text = script.text.split_inclusive('\n').filter(|line| !is_generators_command(line.trim_end())).collect();
    script.runs = Runs::Once;
    // Only the interpreter's line is left.
    if script.text.lines().count() == 1 {
        machine.scripts.remove(index);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::cloud_config::first_boot;
    use crate::spec::Problems;

    const OWN_LINES: &str = "set -x, source /opt/azure/containers/provision_source.sh, aptmarkWALinuxAgent hold";

    fn scripts(file: &str, commands: &str) -> Vec<(String, Runs)> {
        let text = format!("write_files: [{{path: /opt/azure/containers/{file}}}]\nruncmd: [{commands}]");
        let mut machine = first_boot::read(&[text], &mut Problems::default());
        adapt(&mut machine);
        machine.scripts.into_iter().map(|script| (script.text, script.runs)).collect()
    }

    #[test]
    fn only_the_operators_lines_run_and_only_once() {
        assert_eq!(scripts("provision.sh", OWN_LINES), []);
        let with_extension = scripts("provision.sh", &format!("{OWN_LINES}, sudo /opt/hello.sh"));
        assert_eq!(with_extension, [("#!/bin/sh\nsudo /opt/hello.sh\n".into(), Runs::Once)]);
    }

    #[test]
    fn other_user_data_keeps_every_line() {
        assert_eq!(scripts("other.sh", "set -x"), [("#!/bin/sh\nset -x\n".into(), Runs::UntilSuccess)]);
    }
}
