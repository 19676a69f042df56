//! The servers on a lab's network: scripted ones, the artifact host and the registry.

use std::net::TcpListener;
use std::path::Path;
use std::{fs, thread};

use nix::sched::{CloneFlags, setns};

use super::{Image, KUBERNETES_TARBALL, Lab, Node, SUITE, SWITCH, part, set_up};
use crate::support::archive::sha256;
use crate::support::http::{Reply, Server};
use crate::support::pki::{Identity, Pki};

impl Lab {
    /// A server on the switch with nothing scripted. Port 80 is `http://artifacts.lab.test`.
    pub fn server(&self, port: u16) -> Server {
        Server::on(self.listen(port), None)
    }

    /// The same over HTTPS, with the private CA that issued its certificate.
    pub fn tls_server(&self, port: u16) -> (Server, Identity) {
        let pki = Pki::generate(&[SWITCH.to_owned()]);
        (Server::on(self.listen(port), Some(&pki["apiserver"])), pki["ca"].clone())
    }

    /// As `artifact_host`, over HTTPS.
    pub fn tls_artifact_host(&self, identity: &Identity) -> Server {
        let server = Server::on(self.listen(443), Some(identity));
        publish(&server, &Path::new(&part("served")).join("www"), "");
        server
    }

    pub(super) fn listen(&self, port: u16) -> TcpListener {
        let namespace = fs::File::open(&self.namespace).unwrap();
        // A socket stays in the namespace where it was made, so only this thread needs to move.
        let bind = thread::spawn(move || {
            setns(namespace, CloneFlags::CLONE_NEWNET).unwrap();
            TcpListener::bind((SWITCH, port)).unwrap()
        });
        bind.join().unwrap()
    }

    /// `http://artifacts.lab.test`, with the real tarballs, their digests and the apt repository.
    pub fn artifact_host(&self) -> Server {
        let server = self.server(80);
        publish(&server, &Path::new(&part("served")).join("www"), "");
        server
    }

    /// Adds another version to the artifact host, as `/VERSION/…`, and to the registry.
    pub fn publish_kubernetes(&self, host: &Server, registry: &Node, release: &str) {
        set_up(&["release", release]);
        let tarball = fs::read(format!("{}/server.tar.gz", part(&format!("release-{release}")))).unwrap();
        let path = format!("/{release}{KUBERNETES_TARBALL}");
        host.serve(&format!("{path}.sha256"), Reply::ok(sha256(&tarball)));
        host.serve(&path, Reply::ok(tarball));
        registry.sh(&format!(
            r#"for archive in /srv/lab/{SUITE}-images-{release}/*.tar; do
                name=$(basename $archive .tar); cd $(mktemp -d); tar -xf $archive; api=http://127.0.0.1:5000/v2/$name
                for blob in blobs/sha256/*; do
                    place=$(curl -fsS -X POST -w '%header{{location}}' $api/blobs/uploads/)
                    curl -fsS -T $blob "$place&digest=sha256:${{blob##*/}}"
                done
                blob=index.json
                for _ in list manifest; do blob=blobs/$(jq -r '.manifests[0].digest | sub(":"; "/")' $blob); done
                curl -fsS -T $blob -H "Content-Type: $(jq -r .mediaType $blob)" $api/manifests/v{release}
            done"#
        ));
    }

    /// A real registry at `registry.lab.test:5000` that holds every image of the lab.
    pub fn registry(&self) -> Node {
        let node = self.boot_blank(Image::Stock, "registry", "10.240.0.2");
        let directory = format!("/srv/lab/{SUITE}-baked/registry");
        node.sh(&format!(
            "cp -a {directory} /var/lib/registry; cd /var/lib/registry
            systemd-run --unit registry --same-dir $PWD/docker-registry serve config.yml"
        ));
        node.eventually("curl -fsS http://127.0.0.1:5000/v2/");
        node
    }
}

fn publish(server: &Server, directory: &Path, prefix: &str) {
    for entry in fs::read_dir(directory).unwrap() {
        let file = entry.unwrap().path();
        let path = format!("{prefix}/{}", file.file_name().unwrap().display());
        if file.is_dir() {
            publish(server, &file, &path);
        } else {
            server.serve(&path, Reply::ok(fs::read(file).unwrap()));
        }
    }
}
