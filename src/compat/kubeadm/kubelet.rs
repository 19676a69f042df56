//! The kubelet as systemd starts it. kubeadm spreads its settings over a drop-in, two environment files and a config.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use super::paths::{BOOTSTRAP_KUBECONFIG, KUBELET_KUBECONFIG};
use crate::component::kubelet::unit::KUBELET;
use crate::input::flags;
use crate::spec::{Kubelet, Pairs, document, paths, yaml};
use crate::sys::root::Root;
use crate::sys::systemd::files::{UnitFiles, settings};

/// The command line that the kubelet's unit comes to.
pub struct CommandLine {
    pub program: PathBuf,
    pub flags: Pairs,
}

impl CommandLine {
    /// `None` if the unit has no command, or one that is more than a program with flags.
    pub fn read(root: &Root) -> Option<Self> {
        let UnitFiles { whole, drop_ins } = UnitFiles::find(root, KUBELET, &[]);
        // A mask hides the unit only until it is lifted.
        let unit = whole.iter().find(|path| root.join(path).is_file());
        let (mut command, mut variables, mut files) = (String::new(), Pairs::default(), Vec::new());
        for file in unit.into_iter().chain(&drop_ins) {
            for (key, value) in settings(&root.text(file).unwrap_or_default()) {
                match key.as_str() {
                    "ExecStart" => command = value,
                    "Environment" => variables.extend(assignments(&value)),
                    "EnvironmentFile" if value.is_empty() => files.clear(),
                    "EnvironmentFile" => files.push(value),
                    _ => {}
                }
            }
        }
        for file in files {
            variables.extend(environment_file(&root.text(file.trim_start_matches('-')).unwrap_or_default()));
        }
        let (program, arguments) = command.split_once(' ').unwrap_or((&command, ""));
        let program = Path::new(program.trim_start_matches(['-', '+', '!']));
        let flags = flags::read(&expanded(arguments, &variables)).ok()?;
        program.is_absolute().then(|| Self { program: program.into(), flags })
    }
}

/// The variables that one `Environment=` sets.
fn assignments(text: &str) -> Vec<(String, String)> {
    let words = flags::split(text).unwrap_or_default();
    words.iter().filter_map(|word| word.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect()
}

fn environment_file(text: &str) -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for line in text.replace("\\\n", " ").lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])) {
        let Some((name, value)) = line.split_once('=') else { continue };
        let unquoted = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
        variables.push((name.trim().into(), unquoted.unwrap_or(value).into()));
    }
    variables
}

/// `arguments` with each word that is a variable replaced by its value.
fn expanded(arguments: &str, variables: &Pairs) -> String {
    let mut words = Vec::new();
    for word in arguments.split(' ') {
        words.push(match word.strip_prefix('$') {
            Some(name) => variables.value(name.trim_matches(['{', '}'])).unwrap_or_default(),
            None => word,
        });
    }
    words.join(" ")
}

/// The kubelet's flags and config. Where the unit is damaged, they are those that kubeadm would have given it.
pub fn settings_of(root: &Root) -> Kubelet {
    let mut flags = CommandLine::read(root).map(|line| line.flags).unwrap_or_default();
    flags.set_default("kubeconfig", KUBELET_KUBECONFIG);
    flags.set_default("bootstrap-kubeconfig", BOOTSTRAP_KUBECONFIG);
    flags.set_default("config", paths::KUBELET_CONFIG);

    let mut files = Vec::from_iter(flags.value("config").map(PathBuf::from));
    if let Some(directory) = flags.value("config-dir") {
        let mut drop_ins = root.files_below(directory.as_ref());
        drop_ins.retain(|path| path.extension().is_some_and(|kind| kind == "conf"));
        drop_ins.sort();
        files.extend(drop_ins);
    }
    let mut config = Value::Object(Map::new());
    for fields in files.iter().filter_map(|path| config_in(root, path)) {
        document::overlay(&mut config, fields.into());
    }
    Kubelet { flags, config: config.as_object().cloned().unwrap_or_default(), ..Kubelet::default() }
}

/// The fields of a KubeletConfiguration, if the file holds one.
pub fn config_in(root: &Root, path: &Path) -> Option<Map<String, Value>> {
    let fields: Map<String, Value> = yaml::parse_lenient(&root.text(path)?).ok()?;
    (fields.get("kind")? == "KubeletConfiguration").then_some(fields)
}

#[cfg(test)]
mod tests {
    use super::super::testing::TestCluster;
    use super::*;

    #[test]
    fn the_operators_file_wins_over_kubeadms_and_both_over_the_drop_in() {
        let machine = TestCluster::new().worker();
        machine.write("/var/lib/kubelet/kubeadm-flags.env", "KUBELET_KUBEADM_ARGS=\"--v=2 --node-ip=192.0.2.1\"\n");
        machine
            .write("/etc/default/kubelet", "# KUBELET_EXTRA_ARGS=--v=9\r\nKUBELET_EXTRA_ARGS=--node-ip 192.0.2.2\r\n");
        let CommandLine { program, flags } = CommandLine::read(&machine.cx.root).unwrap();
        assert_eq!(program, Path::new("/usr/bin/kubelet"));
        let values = ["v", "node-ip", "kubeconfig"].map(|name| flags.value(name).unwrap());
        assert_eq!(values, ["2", "192.0.2.2", KUBELET_KUBECONFIG]);
    }

    #[test]
    fn a_directory_of_configs_is_laid_over_the_main_one() {
        let machine = TestCluster::new().worker();
        machine.write("/etc/default/kubelet", "KUBELET_EXTRA_ARGS='--config-dir=/etc/k.d'");
        machine.write("/etc/k.d/1.conf", "{kind: KubeletConfiguration, maxPods: 7}");
        let config = settings_of(&machine.cx.root).config;
        assert_eq!((&config["maxPods"], &config["rotateCertificates"]), (&7.into(), &true.into()));
    }
}
