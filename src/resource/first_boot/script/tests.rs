//! These run the real `/bin/sh`, on scripts that touch only their own temporary directory.

use std::sync::Arc;

use super::kubeadm::SENTINEL;
use super::*;
use crate::engine::fixture::Fixture;
use crate::sys::process::{Children, Command};

/// Stands in for kubeadm. It counts its runs, and fails if it is given `--bad`.
const KUBEADM: &str = r#"echo run >>runs; [ "$2" != --bad ] || { echo "error: token $3 is bad"; echo "To see the stack trace"; exit 1; }"#;

/// Runs the script that is under a fixture's root, and not this machine's.
struct Rooted(Root);

#[async_trait]
impl crate::sys::process::Processes for Rooted {
    fn find(&self, _: &std::path::Path) -> Option<PathBuf> {
        None
    }

    async fn execute(&self, command: &Command, log: Option<std::fs::File>) -> Result<crate::sys::process::Output> {
        let Some(script) = command.line().strip_prefix("/bin/sh /").map(str::to_owned) else {
            return Children.execute(command, log).await;
        };
        let within = Command::new("/bin/sh").args(["-c", r#"cd "$0" && exec /bin/sh "$1""#]);
        Children.execute(&within.arg(self.0.join("")).arg(script), log).await
    }
}

fn machine() -> Fixture {
    let mut machine = Fixture::new();
    machine.cx.system.processes = Arc::new(Rooted(machine.cx.root.clone()));
    machine.write("/proc/sys/kernel/random/boot_id", "first");
    machine.write("/bin/kubeadm", KUBEADM);
    machine
}

fn script(name: &str, lines: &[&str]) -> BootScript {
    let text = format!("#!/bin/sh\n{}\n", lines.join("\n"));
    let script = Script { name: name.into(), text, stage: Stage::Final, runs: Runs::UntilSuccess };
    BootScript::new(&script, &Machine::default(), "vm-1")
}

async fn error_of(machine: &Fixture, lines: &[&str]) -> String {
    script("runcmd", lines).apply(&machine.cx).await.unwrap_err().cause
}

#[tokio::test]
async fn a_traced_script_prints_and_ends_as_the_plain_one_does() {
    let cases: [&[&str]; 12] = [
        &["a=1", "f() { return $1; }", "f 7", "echo $? $a $#", "f 3", "# a comment", "", "echo $?"],
        &["trap 'echo left with $?' EXIT", "sh -c 'exit 4'"],
        &["trap 'exit 0' EXIT", "false"],
        &["if false", "then echo a", "else", "echo b", "fi", "for n in 1 2; do", "echo $n", "done"],
        &["cat <<END", "}", "# kept", "", "END", "cat <<-'A' <<B", "A", "b", "B", "echo end"],
        &["echo a \\", "b", "false ||", "", "echo c |", "tr c d", "echo 'one", "two'", "echo $(", "echo e)"],
        &["set -eu", "false && true", "! true", "echo $?", "false", "echo unreached"],
        &["set -x", "a=1", "false", "echo $a"],
        &["sh -c 'exit 5' &", "wait $!", "echo $?"],
        &["PATH=/nowhere IFS=1", "set -C -- x y", "printf() { :; }", "echo $2", "exec /bin/echo last", "echo no"],
        &["case a in", "a) echo a;;", "esac", "f()", "{ echo f; }", "f", "exit 9", "echo no"],
        &["echo first", "cat <<END", "never closed"],
    ];
    for lines in cases {
        let mut results = Vec::new();
        for name in ["runcmd", "plain"] {
            let machine = machine();
            let end = script(name, lines).apply(&machine.cx).await.err().map(|error| error.cause[..11].to_owned());
            results.push((end, machine.read(OUTPUT_LOG)));
            assert_eq!(machine.read(OUTPUT_LOG), machine.read(state::path(&format!("boot/{name}.log"))));
        }
        assert_eq!(results[0], results[1], "{lines:?}");
    }
}

#[tokio::test]
async fn a_line_that_fails_is_named_with_its_cause_and_only_the_last_fails_the_script() {
    let machine = machine();
    let lines = ["echo fine", "ls /absent", "[ -e /absent ] && echo a", "false", "status=$?", "echo fine"];
    script("runcmd", &lines).apply(&machine.cx).await.unwrap();
    let warnings = machine.warnings();
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert!(warnings[0].contains("exited 2 at line 2, `ls /absent`: ls: cannot access"), "{warnings:?}");

    let error = error_of(&machine, &["set -e", "if true; then", "echo why; false", "fi", "true"]).await;
    assert!(error.starts_with("it exited 1 at line 2, `if true then`: why;"), "{error}");
    let error = error_of(&machine, &["true", "echo )", "true"]).await;
    assert!(error.contains("at line 2") && error.to_lowercase().contains("syntax error"), "{error}");

    script("runcmd", &["true"]).apply(&machine.cx).await.unwrap();
    assert!(Outcomes::load(&machine.cx.root).unwrap().scripts.is_empty());
}

#[tokio::test]
async fn a_failed_kubeadm_fails_the_script_whatever_follows_and_is_run_again_only_when_asked() {
    let machine = machine();
    let lines = ["sh bin/kubeadm join --bad abcdef.0123456789abcdef && echo success", "echo later"];
    let error = error_of(&machine, &lines).await;
    assert!(error.contains("at line 1") && error.contains("error: token <redacted> is bad"), "{error}");
    assert!(
        !error.contains("0123456789") && !machine.read(state::path(Outcomes::FILE)).unwrap().contains("0123456789a")
    );

    assert!(error_of(&machine, &lines).await.contains("is bad"));
    machine.write(state::path(Outcomes::FILE), "{");
    assert!(error_of(&machine, &lines).await.contains("not run again"));
    assert_eq!(machine.read("/runs").unwrap(), "run\n");

    allow_rerun(&machine.cx.root, "vm-1", "runcmd").unwrap();
    error_of(&machine, &lines).await;
    assert_eq!(machine.read("/runs").unwrap(), "run\nrun\n");
}

#[tokio::test]
async fn a_script_runs_again_only_if_it_ended_before_kubeadm() {
    let runs_after_two_boots = async |lines: &[&str]| {
        let machine = machine();
        error_of(&machine, lines).await;
        machine.write("/mended", "");
        let second = script("runcmd", lines).apply(&machine.cx).await;
        (machine.read("/runs").unwrap_or_default().lines().count(), second.is_ok())
    };
    assert_eq!(runs_after_two_boots(&["set -e", "test -e mended", "sh bin/kubeadm init"]).await, (1, true));
    assert_eq!(runs_after_two_boots(&["sh bin/kubeadm init", "test -e mended"]).await, (1, true));
    let hidden = "echo run >>runs; mkdir -p var/lib/kubelet; touch var/lib/kubelet/kubeadm-flags.env; false";
    assert_eq!(runs_after_two_boots(&[hidden]).await, (1, false));
}

#[tokio::test]
async fn a_sentinel_that_is_promised_and_not_written_is_a_failure() {
    let line = format!("sh bin/kubeadm init --bad x && echo success >.{SENTINEL} || true");
    let error = error_of(&machine(), &[&line]).await;
    assert!(error.contains("did not write") && error.contains("is bad"), "{error}");
    assert!(error_of(&machine(), &["exit 0", &line]).await.contains("at line 1, `exit 0`"));
}

#[tokio::test]
async fn a_script_that_was_cut_short_counts_as_done_only_if_its_kubeadm_had_succeeded() {
    for (lines, is_done) in [
        (["true", "sh bin/kubeadm init; kill -9 $$", "true"], false),
        (["true", "sh bin/kubeadm init", "kill -9 $$"], true),
    ] {
        let machine = machine();
        machine.systemd.shut_down();
        error_of(&machine, &lines).await;
        machine.write("/proc/sys/kernel/random/boot_id", "second");
        let second = script("runcmd", &lines).apply(&machine.cx).await;
        assert_eq!(second.is_ok(), is_done);
        assert!(second.err().is_none_or(|error| error.cause.contains("was cut short at line 2")));
        assert_eq!(machine.read("/runs").unwrap(), "run\n");
    }
}

#[tokio::test(start_paused = true)]
async fn the_last_scripts_wait_while_containerd_is_starting_but_not_for_ever() {
    let machine = Fixture::new();
    machine.systemd.edit(RUNTIME_UNIT, |unit| unit.has_job = true);
    let started = tokio::time::Instant::now();
    script("script-1", &["true"]).apply(&machine.cx).await.unwrap();
    assert!(started.elapsed() >= Duration::from_secs(300));
    assert!(machine.warnings()[0].contains("containerd is still starting"));
}
