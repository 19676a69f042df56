//! What a script's failure has to do with kubeadm, which must never run twice unasked.

use crate::spec::machine::MachineFile;

/// The file by which Cluster API's kubeadm line says that it has succeeded.
pub const SENTINEL: &str = "/run/cluster-api/bootstrap-success.complete";
/// Files that `kubeadm init` or `kubeadm join` makes early. They show a kubeadm that some other script has started.
pub const EARLY_FILES: [&str; 2] = ["/etc/kubernetes/pki/apiserver.crt", "/var/lib/kubelet/kubeadm-flags.env"];
/// What an operator is to do about a kubeadm that has not succeeded.
pub const ADVICE: &str = "With Cluster API, delete the Machine so that it is replaced. Otherwise fix the cause, and \
     run `kubeadm reset` and then `nodeboot boot --failed-scripts retry`. If you have finished setting up the node by \
     hand, run `nodeboot boot --failed-scripts accept`";
/// The words that may stand before the path of a script that is run.
const LAUNCHERS: [&str; 6] = ["sh", "bash", "sudo", "exec", "source", "."];
/// How many of kubeadm's failed preflight checks are quoted.
const MAX_CHECKS: usize = 3;

/// Tells which shell text runs a whole `kubeadm init` or `kubeadm join`, and not just one of their phases.
#[derive(Clone, Default)]
pub struct Finder {
    /// The paths of the user data's files that are scripts with kubeadm in them.
    wrappers: Vec<String>,
}

impl Finder {
    /// One that also knows a call of any of `files` for a run of kubeadm, if that file has one in it.
    pub fn knowing(files: &[MachineFile]) -> Self {
        let wrappers = files.iter().filter(|file| Self::default().is_in(&file.spec.text()));
        Self { wrappers: wrappers.map(|file| file.spec.path.to_string_lossy().into_owned()).collect() }
    }

    /// Whether `text` runs kubeadm.
    pub fn is_in(&self, text: &str) -> bool {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let joined = Vec::from_iter(lines).join("\n").replace("\\\n", " ").replace(['\'', '"'], " ");
        joined
            .split(['\n', ';', '&', '|', '(', ')', '`'])
            .any(|command| is_kubeadm(command) || self.is_wrapper(command))
    }

    fn is_wrapper(&self, command: &str) -> bool {
        let is_launcher = |word: &&str| word.starts_with('-') || LAUNCHERS.contains(&file_name(word));
        let program = command.split_whitespace().find(|word| !is_launcher(word));
        self.wrappers.iter().any(|path| Some(path.as_str()) == program)
    }
}

fn is_kubeadm(command: &str) -> bool {
    let arguments = command.split_whitespace().skip_while(|word| file_name(word) != "kubeadm").skip(1);
    let mut words = arguments.skip_while(|word| word.starts_with('-') || word.parse::<u8>().is_ok());
    matches!(words.next(), Some("init" | "join")) && words.next() != Some("phase")
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// kubeadm's own account of its failure, out of all that it has printed.
pub fn error_in(output: &str) -> Option<String> {
    let lines = Vec::from_iter(output.lines());
    let mut checks = Vec::from_iter(lines.iter().map(|line| line.trim()).filter(|line| line.starts_with("[ERROR ")));
    checks.truncate(MAX_CHECKS);
    if !checks.is_empty() {
        return Some(checks.join("; "));
    }
    // From `--v 5` on, each wrapping of the error has a line, innermost first, and then frames of two lines each.
    let is_frame = |at: usize| lines.get(at).is_some_and(|line| line.starts_with('\t') && line.contains(':'));
    if let Some(first_frame) = lines.iter().position(|line| line.starts_with('\t') && line.contains(".go:")) {
        let messages = (first_frame.saturating_sub(2)..lines.len()).filter(|&at| !is_frame(at) && !is_frame(at + 1));
        let mut messages = Vec::from_iter(messages.map(|at| lines[at].trim()).filter(|line| !line.is_empty()));
        messages.reverse();
        return Some(messages.join(": "));
    }
    let messages = lines.iter().map(|line| line.trim()).filter(|line| !line.is_empty());
    let mut messages = messages.filter(|line| !line.starts_with("To see the stack trace"));
    messages.clone().rfind(|line| line.starts_with("error")).or(messages.next_back()).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_init_or_join_counts() {
        for text in [
            "kubeadm init --config /a  && echo success > /b",
            "'/usr/bin/kubeadm' 'join' 'host'",
            "if true; then sudo kubeadm --v 5 \\\n join; fi",
            "bash -c \"kubeadm --v=2 init\"",
        ] {
            assert!(Finder::default().is_in(text), "{text}");
        }
        for text in ["kubeadm config images pull", "kubeadm init phase certs all", "# kubeadm join", "kubeadm; init"] {
            assert!(!Finder::default().is_in(text), "{text}");
        }
    }

    #[test]
    fn a_script_with_kubeadm_in_it_counts_where_it_is_run() {
        let finder = Finder { wrappers: vec!["/opt/join.sh".into()] };
        let texts = ["/opt/join.sh a", "sudo /bin/bash -x /opt/join.sh", "chmod +x /opt/join.sh"];
        assert_eq!(texts.map(|text| finder.is_in(text)), [true, true, false]);
    }

    #[test]
    fn the_error_is_found_at_any_verbosity() {
        let quiet =
            "[preflight] Running\nerror: error execution phase preflight: no token\nTo see the stack trace of it\n";
        assert_eq!(error_in(quiet).unwrap(), "error: error execution phase preflight: no token");
        let frames = "k8s.io/a.Run\n\tk8s.io/a/run.go:12\nruntime.goexit\n\truntime/asm_amd64.s:1700\n";
        let verbose = format!("I0101 1 a.go:1] trying\nno token\n{frames}error execution phase preflight\n{frames}");
        assert_eq!(error_in(&verbose).unwrap(), "error execution phase preflight: no token");
        let checks =
            format!("error: Some fatal errors occurred:\n\t[ERROR Port-10250]: in use\n\t[ERROR Swap]: on\n{frames}");
        assert_eq!(error_in(&checks).unwrap(), "[ERROR Port-10250]: in use; [ERROR Swap]: on");
    }
}
