//! Ties a piece of the lab to the life of the test process.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

/// A script from `rig/`, which removes what it made when its standard input closes.
/// The kernel closes that pipe however the test process ends.
pub struct Supervisor {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Supervisor {
    pub fn start(name: &str, arguments: &[&str]) -> Self {
        let mut process = Command::new(super::script(&format!("rig/{name}")))
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Out of reach of Ctrl-C, which would otherwise interrupt the clean-up.
            .process_group(0)
            .spawn()
            .unwrap();
        let answers = BufReader::new(process.stdout.take().unwrap());
        Self { process, answers }
    }

    pub fn ask(&mut self, command: &str) -> String {
        let commands = self.process.stdin.as_mut().unwrap();
        commands.write_all(format!("{command}\n").as_bytes()).unwrap();
        self.answer()
    }

    pub fn answer(&mut self) -> String {
        let mut line = String::new();
        let length = self.answers.read_line(&mut line).unwrap();
        assert!(length > 0, "a rig script ended early; its error is above");
        line.trim_end().to_owned()
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        // `wait` closes standard input first.
        let _ = self.process.wait();
    }
}
