//! Input past a limit is refused, within 256 MiB of memory.

use std::process::Command;

use crate::nodeboot::{CLUSTER, Output, Scratch, config_of};
use crate::support::input::{Encoding, gzip};

#[test]
fn every_kind_of_input_is_refused_past_its_limits() {
    let scratch = Scratch::new();
    let aliases = (1..30).map(|n| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(",")));
    let start = "#cloud-config\napiVersion: nodeboot/v1\n";
    scratch.write("aliases", format!("{start}l0: &l0 x\n{}", aliases.collect::<String>()));
    scratch.write("copies", format!("{start}a: &a {}\nb: [{}]\n", "x".repeat(1 << 20), "*a,".repeat(1000)));
    scratch.write("deep", format!("{start}a: {}", "[".repeat(1 << 20)));
    scratch.write("wide", format!("{start}a: [{}]", "[],".repeat(2 << 20)));
    scratch.write("bomb", gzip(&vec![b' '; 1 << 20]).repeat(1000));
    scratch.write("layers", (0..9).fold(start.as_bytes().to_vec(), |inner, _| gzip(&inner)));
    scratch.write("words", format!("{start}{}", "a=b ".repeat(2_000_000)));

    for file in ["/dev/zero", "aliases", "copies", "deep", "wide", "bomb", "layers", "words"] {
        for words in ["--config", "--custom-data", "--kube-env", "--cse-command"]
            .map(|flag| format!("validate {flag} {file}"))
            .into_iter()
            .chain([format!("arm rewrite {file}"), format!("arm check {file}")])
        {
            let mut command = Command::new("prlimit");
            command.args([&format!("--data={}", 256 << 20), env!("CARGO_BIN_EXE_nodeboot")]).args(words.split(' '));
            Output::of(command.current_dir(scratch.path(""))).exits(2);
        }
    }
}

#[test]
fn custom_data_that_azure_would_refuse_is_named_with_its_largest_file() {
    let with_padding = |length| {
        let mut input = CLUSTER.agent(0);
        input.write("/etc/padding", 0o644, Encoding::Plain, &"x".repeat(length));
        input
    };
    let room = 65_535 + 1 - with_padding(1).custom_data().len();

    assert!(!Scratch::new().run_on(&with_padding(room), "validate").exits(0).stderr.contains("Azure allows"));
    Scratch::new().run_on(&with_padding(room + 1), "validate").exits(0).reports("65536 bytes").reports("/etc/padding");
}

#[test]
fn a_config_may_have_2000_files_and_no_more() {
    let scratch = Scratch::new();
    let validate = |count| {
        let files: Vec<_> = (0..count).map(|index| format!("{{\"path\":\"/srv/{index}\"}}")).collect();
        scratch.run(&format!("validate --config {} --set files=[{}]", config_of("agent"), files.join(",")))
    };
    validate(2000).exits(0);
    validate(2001).exits(2).reports("has 2001 entries, and the limit is 2000");
}
