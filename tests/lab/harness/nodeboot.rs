//! Runs the binary under test in a node, the way the CustomScript extension does.

use std::{env, fs};

use serde_json::Value;

use super::{Node, Output, TIMEOUT};
use crate::support::deadline::until_stuck_on;
use crate::support::input::{Input, base64};

const COMMAND: &str = "/var/lib/waagent/custom-script/command";

/// The binary under test.
pub fn binary_path() -> String {
    env::var("NODEBOOT_BIN").unwrap_or(env!("CARGO_BIN_EXE_nodeboot").to_owned())
}

pub fn binary() -> Vec<u8> {
    fs::read(binary_path()).unwrap()
}

/// The resident size of a process, in KiB.
pub struct Memory {
    pub peak: u64,
    /// The part of the peak that is pages of the binary.
    pub code: u64,
}

impl Node {
    pub(super) fn install_nodeboot(&self) {
        self.write("/usr/local/bin/nodeboot", 0o755, binary());
    }

    /// Replaces the machine's input.
    pub fn receive(&self, input: &Input) {
        self.receive_text(&input.command_line(), &input.custom_data());
    }

    /// Has `apply` take this config file in the place of aks-engine's input.
    pub fn use_config(&self, path: &str) {
        self.write(COMMAND, 0o600, format!("nodeboot apply --config {path} \"$@\"\n"));
    }

    /// Has `apply` take the config that the node has saved.
    pub fn use_saved_config(&self) {
        self.write(COMMAND, 0o600, "nodeboot apply \"$@\"\n");
    }

    pub fn receive_text(&self, command_line: &str, custom_data: &str) {
        self.write(COMMAND, 0o600, format!("{command_line} \"$@\"\n"));
        self.write("/var/lib/waagent/CustomData", 0o600, base64(custom_data));
    }

    /// Runs the input's command line with these flags, which are shell words, appended.
    pub fn apply(&self, flags: &str) -> Output {
        self.run(&command(flags))
    }

    /// As `apply`, for a run that keeps retrying `cause` until its deadline.
    #[track_caller]
    pub fn apply_until_stuck(&self, flags: &str, cause: &str) -> Output {
        until_stuck_on(cause, |deadline| self.apply(&format!("{flags} {deadline}")))
    }

    /// As `apply`, through a command such as `prlimit` that runs its arguments.
    pub fn apply_under(&self, wrapper: &str, flags: &str) -> Output {
        self.run(&format!("{wrapper} {}", command(flags)))
    }

    /// As `apply`, and also returns the memory that nodeboot took.
    pub fn apply_measuring_memory(&self, flags: &str) -> (Output, Memory) {
        // Read from /proc, because the figure that `wait` reports would include apt and other children.
        let output = self.run(&format!(
            "{} & shell=$!
            until pid=$(pgrep -x -P $shell nodeboot); do kill -0 $shell || break; done
            while grep -E '^(VmHWM|RssFile)' /proc/$pid/status 2>/dev/null >>/run/memory; do sleep 0.1; done
            wait $shell",
            command(flags)
        ));
        let samples = self.run("cat /run/memory; rm /run/memory").stdout;
        let most = |field: &str| {
            let values = samples.lines().filter_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
            let most = values.map(|kib| kib.trim().parse::<u64>().unwrap()).max();
            most.unwrap_or_else(|| panic!("never saw nodeboot running in {output}"))
        };
        let memory = Memory { peak: most("VmHWM:"), code: most("RssFile:") };
        (output, memory)
    }

    /// Runs the command line again, and asserts that it finds nothing to change.
    #[track_caller]
    pub fn is_settled(&self, flags: &str) {
        self.apply(flags).exits(0);
        let mut steps = self.status()["steps"].take();
        steps.as_array_mut().unwrap().retain(|step| step["outcome"] == "changed");
        assert_eq!(steps, Value::Array(Vec::new()), "changed on {}", self.name);
    }

    /// Waits until `doctor` finds no fault, and returns what it says. It gives a service only seconds to answer.
    #[track_caller]
    pub fn is_healthy(&self) -> String {
        self.eventually("nodeboot doctor")
    }

    /// The last run's record.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.run("nodeboot status --output json").json()
    }
}

fn command(flags: &str) -> String {
    if flags.contains("--deadline") {
        return format!("sh {COMMAND} {flags}");
    }
    format!("sh {COMMAND} --deadline {}s {flags}", TIMEOUT.as_secs())
}
