//! The projects' download hosts under their real names, with their paths, their redirects and their forms of checksum.

use std::fs;
use std::process::Command;

use sha2::{Digest, Sha512};

use super::nodeboot::binary_path;
use super::{KUBERNETES_TARBALL, Lab, Output, SWITCH, optional_part, part};
use crate::support::archive::sha256;
use crate::support::cluster::version;
use crate::support::http::{Reply, Server};

const STORAGE: &str = "release-assets.githubusercontent.com";
const HOSTS: [&str; 3] = ["github.com", "dl.k8s.io", STORAGE];

/// One server for all of them. It has what a new config asks for by default, which is not always of the version in its name.
pub struct Upstream {
    pub server: Server,
    /// A script that has a machine find these hosts on the lab's switch, and trust their certificate.
    pub introduction: String,
    /// The versions that the served programs really have.
    pub containerd: String,
    pub etcd: String,
}

impl Lab {
    pub fn upstream(&self) -> Upstream {
        let directory = optional_part("current");
        let read = |name: &str| fs::read(format!("{directory}/{name}")).unwrap();
        let version_of = |name: &str| String::from_utf8(read(&format!("{name}-version"))).unwrap().trim().to_owned();
        let introduction = format!(
            "echo {SWITCH} {} >>/etc/hosts; echo '{}' >>/etc/ssl/certs/ca-certificates.crt",
            HOSTS.join(" "),
            self.cluster.pki["ca"].certificate
        );
        let server = Server::on(self.listen(443), Some(&self.cluster.pki.host(&HOSTS)));
        let hosts = Upstream { server, introduction, containerd: version_of("containerd"), etcd: version_of("etcd") };

        let kubernetes = version("KUBERNETES_VERSION");
        let catalogue = ["components", &kubernetes, "--defaults", "2", "--output", "json"];
        let defaults = Output::of(Command::new(binary_path()).args(catalogue)).exits(0).json()["defaults"].take();
        let usual = |name: &str| defaults[name].as_str().unwrap();

        let tarball = fs::read(format!("{}/www{KUBERNETES_TARBALL}", part("served"))).unwrap();
        let path = format!("/v{kubernetes}{KUBERNETES_TARBALL}");
        hosts.publish(&format!("{path}.sha512"), hex::encode(Sha512::digest(&tarball)));
        hosts.publish(&path, tarball);

        let (name, tarball) =
            (format!("cni-plugins-linux-amd64-v{}.tgz", usual("cni-plugins")), read("cni-plugins.tgz"));
        let directory = release("containernetworking/plugins", usual("cni-plugins"));
        hosts.publish(
            &format!("{directory}/{name}.sha512"),
            format!("{}  {name}\n", hex::encode(Sha512::digest(&tarball))),
        );
        hosts.publish(&format!("{directory}/{name}"), tarball);

        for version in [usual("containerd"), &hosts.containerd] {
            let name = format!("containerd-{version}-linux-amd64.tar.gz");
            hosts.release(
                "containerd/containerd",
                version,
                &name,
                read("containerd.tar.gz"),
                &format!("{name}.sha256sum"),
            );
        }
        let name = format!("etcd-v{}-linux-amd64.tar.gz", hosts.etcd);
        hosts.release("etcd-io/etcd", &hosts.etcd, &name, read("etcd.tar.gz"), "SHA256SUMS");
        hosts.release("opencontainers/runc", usual("runc"), "runc.amd64", read("runc"), "runc.sha256sum");
        hosts
    }
}

fn release(repository: &str, version: &str) -> String {
    format!("/{repository}/releases/download/v{version}")
}

impl Upstream {
    /// Has `path` redirect to the storage host, where `content` is.
    pub fn publish(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.server.serve(path, Reply::status(302).header("Location", &format!("https://{STORAGE}/stored{path}")));
        self.server.serve(&format!("/stored{path}"), Reply::ok(content));
    }

    /// Publishes a file of a release on GitHub, and its SHA-256 in `list`. A list for several begins with another platform's.
    fn release(&self, repository: &str, version: &str, name: &str, content: Vec<u8>, list: &str) {
        let mut lines = format!("{}  {name}\n", sha256(&content));
        if !list.starts_with(name) {
            lines.insert_str(0, &format!("{}  {}\n", sha256(b"another"), name.replace("amd64", "arm64")));
        }
        let directory = release(repository, version);
        self.publish(&format!("{directory}/{list}"), lines);
        self.publish(&format!("{directory}/{name}"), content);
    }
}
