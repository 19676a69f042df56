//! Writing files against cloud-init, and memory and time at ten times the usual load.

use super::{Table, rounds, seconds};
use crate::harness::{Image, Lab};
use crate::support::archive::{noise, sha256, tarball};
use crate::support::http::Reply;
use crate::support::input::{Encoding, base64, gzip};

#[test]
#[ignore = "benchmark"]
fn write_files() {
    let (mut table, lab) = (Table::default(), Lab::new());
    let file = |index| {
        let content = base64(gzip(base64(noise(1500)).as_bytes()));
        format!("- {{path: /srv/files/{}/{index}, encoding: gz+b64, content: {content}}}\n", index % 4)
    };
    let user_data = format!("#cloud-config\nusers: []\nwrite_files:\n{}", (0..32).map(file).collect::<String>());
    for _ in 0..rounds() {
        for (tool, prepare, write) in [
            ("nodeboot", "nodeboot boot --stage local", "nodeboot boot --stage network"),
            (
                "cloud-init",
                "rm /etc/cloud/cloud-init.disabled; echo 'datasource_list: [NoCloud]
network: {config: disabled}
cloud_init_modules: [write_files]' >/etc/cloud/cloud.cfg.d/99-lab.cfg; cloud-init init --local",
                "cloud-init init",
            ),
        ] {
            let node = lab.boot_blank(Image::CloudInit, "image", "10.240.0.20");
            node.write("/var/lib/cloud/seed/nocloud/meta-data", 0o644, "instance-id: one\n");
            node.write("/var/lib/cloud/seed/nocloud/user-data", 0o600, &user_data);
            // Host keys are no part of the comparison.
            node.sh(&format!("rm /usr/bin/ssh-keygen; {prepare}; test ! -e /srv/files; sync"));
            table.add(format!("32 files: {tool}, s"), seconds(&node, write));
            assert_eq!(node.sh("find /srv/files -type f | wc -l"), "32");
        }
    }
}

#[test]
#[ignore = "benchmark"]
fn load() {
    let (mut table, lab) = (Table::default(), Lab::new());
    let (host, program) = (lab.server(80), b"#!/bin/sh\necho Kubernetes v1.34.4\nexit\n");
    for times in [1, 10] {
        // It packs to a quarter, as Go's binaries roughly do.
        let mebibyte = [noise(1 << 18), vec![0; 3 << 18]].concat();
        let archive =
            tarball(&[("kubelet", &[program, &mebibyte.repeat(120 * times)[..]].concat()), ("kubectl", program)]);
        let mut input = lab.agent();
        input.set("KUBERNETES_VERSION", "1.34.4");
        for index in 0..32 * times {
            input.write(&format!("/srv/files/{index}"), 0o644, Encoding::Gzip, &base64(noise(1500)));
        }
        let digest = sha256(&archive);
        let mut mirrors: Vec<_> = (1..2 * times).map(|index| host.url(&format!("/gone/{index}.tgz"))).collect();
        mirrors.push(host.serve("/node.tgz", Reply::ok(archive)));
        let flags = format!(
            "--skip runtime,kubelet,ready,finish --set 'artifacts.kubernetes={{urls: {mirrors:?}, digest: {digest}}}'"
        );
        for _ in 0..rounds() {
            let node = lab.boot(Image::Baked, &input);
            let (output, memory) = node.apply_measuring_memory(&flags);
            output.exits(0);
            table.add(format!("Load × {times}: peak memory, MiB"), memory.peak as f64 / 1024.0);
            table.add(format!("Load × {times}: of that the binary's pages, MiB"), memory.code as f64 / 1024.0);
            table.add(format!("Load × {times}: time, s"), node.status()["durationMs"].as_f64().unwrap() / 1000.0);
        }
    }
}
