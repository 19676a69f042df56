//! What `make package` builds, and what `cargo install` does: `make test-packages`.

use std::fs;
use std::process::Command;

use crate::harness::{Image, Lab, Node, Output, binary};

const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

fn on_host(script: &str) -> String {
    Output::of(Command::new("bash").args(["-euo", "pipefail", "-c", script]).current_dir(CHECKOUT))
        .exits(0)
        .stdout
        .trim()
        .into()
}

fn master_without_nodeboot(lab: &Lab) -> Node {
    let node = lab.boot_with_disk(Image::Baked, &lab.master(0));
    node.sh("rm /usr/local/bin/nodeboot");
    node
}

#[test]
#[ignore = "needs make package"]
fn the_deb_changes_nothing_boots_a_node_and_leaves_it_running() {
    const STATE: &str =
        "find /etc -type f,l ! -name ld.so.cache | sort | xargs ls -l; systemctl list-units --no-legend -t service";
    let lab = Lab::new();
    let node = master_without_nodeboot(&lab);
    node.write("/run/nodeboot.deb", 0o644, fs::read(on_host("realpath target/package/*.deb")).unwrap());
    let before = node.eventually(&format!("systemctl is-system-running --wait >/dev/null || true; {STATE}"));

    node.sh("dpkg --install /run/nodeboot.deb");
    assert_eq!(node.sh(STATE), before);
    node.sh("bash -n /usr/share/bash-completion/completions/nodeboot; zgrep -c 'GNU C Library' /usr/share/doc/nodeboot/NOTICES.gz");
    node.apply("--wait ready").exits(0);

    assert_eq!(node.sh("systemd-analyze verify --man=no /usr/lib/systemd/system/nodeboot-* $(find /etc/systemd/system -maxdepth 1 -type f) 2>&1"), "");

    node.sh("dpkg --purge nodeboot; /opt/nodeboot/nodeboot doctor");
}

#[test]
#[ignore = "needs make package"]
fn the_rpm_holds_the_same_files_and_neither_has_a_script() {
    let files = on_host("dpkg-deb -c target/package/*.deb | grep -o '/usr/.*[^/]$' | sort");
    assert_eq!(on_host("rpm -qlp target/package/*.rpm | grep -vE '/doc/nodeboot(/docs)?$' | sort"), files);
    assert!(files.contains("/man1/nodeboot-etcd-restore.1.gz"), "{files}");
    assert_eq!(
        on_host("rpm -qp --scripts target/package/*.rpm; dpkg-deb --ctrl-tarfile target/package/*.deb | tar -t"),
        "./\n./control"
    );
    on_host("cd target/package; sha256sum --check *.sha256");
}

#[test]
#[ignore = "slow"]
fn the_readmes_cargo_install_gives_a_static_binary_that_boots_a_node() {
    let (lab, home) = (Lab::new(), tempfile::tempdir().unwrap());
    let line = include_str!("../../README.md").split("```").find(|block| block.contains("cargo install")).unwrap();
    let line = line.trim_start_matches("sh").replace("URL", &format!("file://{CHECKOUT}"));
    on_host(&format!(
        "cd {0}; export CARGO_INSTALL_ROOT={0}; {line}\n{CHECKOUT}/packaging/check-binary bin/nodeboot",
        home.path().display()
    ));
    let node = master_without_nodeboot(&lab);
    node.write("/usr/local/bin/nodeboot", 0o755, fs::read(home.path().join("bin/nodeboot")).unwrap());

    assert!(
        node.sh("nodeboot --version")
            .ends_with(&format!("(commit {}, static)", on_host("git rev-parse --short=12 HEAD")))
    );
    node.apply("--wait ready").exits(0);
}

#[test]
#[ignore = "slow"]
fn the_binary_runs_in_an_empty_root_and_on_bookworm_and_trixie() {
    let lab = Lab::new();
    let url = lab.server(80);
    url.serve("/empty", crate::support::http::Reply::ok(""));
    for image in [Image::Stock, Image::Docker] {
        let node = lab.boot_blank(image, "plain", "10.240.0.20");
        node.write("/run/empty/nodeboot", 0o755, binary());
        node.sh("chroot /run/empty /nodeboot config init; chroot /run/empty /nodeboot validate --config cluster/agent/node.yaml
            nodeboot fetch http://artifacts.lab.test/empty --digest $(sha1sum </dev/null | cut -c -40) --out /run/fetched");
    }
}
