//! Disposable machines, disks and servers on a private network.

mod apt;
pub mod azure;
pub mod gce;
mod init;
mod kubeadm;
mod kubernetes;
mod masters;
mod node;
mod nodeboot;
mod supervisor;
mod upstream;
pub mod vm;

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use nix::sched::{CloneFlags, setns};

pub use self::init::NewCluster;
pub use self::kubeadm::{KubeadmCluster, KubeadmConfig};
pub use self::masters::{apply_at_once, assert_one_cluster};
pub use self::node::{Node, stand_in};
pub use self::nodeboot::{Memory, binary};
use self::supervisor::Supervisor;
use crate::support::archive::sha256;
use crate::support::cluster::Cluster;
use crate::support::http::{Reply, Server};
use crate::support::input::Input;
pub use crate::support::output::Output;
use crate::support::pki::{Identity, Pki};

/// How long the lab waits for anything. It is there to end a hang, so it is far more than a busy machine needs.
pub const TIMEOUT: Duration = Duration::from_secs(360);

const SWITCH: &str = "10.240.0.1";
pub const SUITE: &str = "trixie";
pub const LUN_0: &str = "/dev/disk/azure/scsi1/lun0";
pub const KUBERNETES_TARBALL: &str = "/kubernetes-node-linux-amd64.tar.gz";

/// The lab's directory. The first use runs `setup`, which does nothing when all is there.
static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = env::var_os("NODEBOOT_LAB_DIR").unwrap_or("/var/tmp/nodeboot-lab".into());
    set_up(&[]);
    fs::canonicalize(home).unwrap()
});

#[derive(Clone, Copy)]
pub enum Image {
    /// Debian with no runtime and nothing of Kubernetes.
    Stock,
    /// What aks-engine's VM image holds: binaries, the CNI tarball, containerd and images.
    Baked,
    /// An image of 2019, with Docker and nothing of Kubernetes. It is built on first use.
    Docker,
    /// The stock system with cloud-init, turned off. It is built on first use.
    CloudInit,
}

/// A network of its own, and a cluster's secrets to go with it.
pub struct Lab {
    pub cluster: Cluster,
    pub namespace: String,
    _switch: Supervisor,
}

impl Lab {
    pub fn new() -> Self {
        Self::with_masters(1)
    }

    pub fn with_masters(masters: usize) -> Self {
        LazyLock::force(&HOME);
        let mut switch = Supervisor::start("switch", &[]);
        Self { cluster: secrets(masters), namespace: switch.answer(), _switch: switch }
    }

    pub fn master(&self, index: usize) -> Input {
        let mut input = self.cluster.master(index);
        input.set("ETCD_VERSION", etcd_version());
        input
    }

    pub fn agent(&self) -> Input {
        self.cluster.agent(0)
    }

    /// Boots a machine with the binary under test, and hands it its input as Azure would.
    pub fn boot(&self, image: Image, input: &Input) -> Node {
        let node = self.boot_blank(image, &input.hostname, &input.ip);
        node.receive(input);
        node
    }

    /// As `boot`, with a blank disk at LUN 0.
    pub fn boot_with_disk(&self, image: Image, input: &Input) -> Node {
        let mut node = self.boot(image, input);
        node.attach(&Disk::blank(), LUN_0);
        node
    }

    /// As `boot`, with no input.
    pub fn boot_blank(&self, image: Image, hostname: &str, ip: &str) -> Node {
        let image = match image {
            Image::Stock => part("stock"),
            Image::Baked => part("baked"),
            Image::Docker => part_of_2019("docker"),
            Image::CloudInit => optional_part("cloud-init"),
        };
        let arguments = [&run_directory(), &image, &self.namespace, hostname, ip];
        let node = Node::boot(hostname, Supervisor::start("node", &arguments));
        node.install_nodeboot();
        node
    }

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

    fn listen(&self, port: u16) -> TcpListener {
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

/// A loop disk. It lasts as long as any handle, or any node that it was attached to.
#[derive(Clone)]
pub struct Disk {
    /// Its name, in a node as on the host.
    pub device: String,
    _supervisor: Arc<Supervisor>,
}

impl Disk {
    pub fn blank() -> Self {
        let mut supervisor = Supervisor::start("disk", &[&run_directory()]);
        Self { device: supervisor.answer(), _supervisor: Arc::new(supervisor) }
    }
}

/// The version of the lab's etcd, which depends on where `setup` could get it.
pub fn etcd_version() -> String {
    let version = fs::read_to_string(HOME.join("parts/upstream/etcd-version")).unwrap();
    version.trim().to_owned()
}

/// Debian's etcd 3.4 and 3.5, each as its version and a release tarball.
pub fn later_etcds() -> [(String, Vec<u8>); 2] {
    [etcd_of(&part_of_2019("stock")), etcd_3_5()]
}

/// The second of those, which needs no image of 2019.
pub fn etcd_3_5() -> (String, Vec<u8>) {
    etcd_of(&part("stock"))
}

/// The version and content of the release tarball that `NODEBOOT_LAB_ETCD_3_6` names. The lab's sources have none.
pub fn etcd_3_6() -> (String, Vec<u8>) {
    let path = env::var("NODEBOOT_LAB_ETCD_3_6").expect("NODEBOOT_LAB_ETCD_3_6 must name a release tarball");
    let version = path.rsplit("etcd-v").next().and_then(|name| name.strip_suffix("-linux-amd64.tar.gz"));
    (version.expect("a name like etcd-v3.6.5-linux-amd64.tar.gz").into(), fs::read(&path).unwrap())
}

fn etcd_of(stock: &str) -> (String, Vec<u8>) {
    let directory = tempfile::tempdir().unwrap();
    let script = format!(
        "for deb in {stock}/debs/etcd-*.deb; do dpkg-deb -x $deb .; done
        tar -c usr/bin | gzip -1 >etcd.tgz; dpkg-deb -f $deb Version | cut -d- -f1"
    );
    let version = Output::of(Command::new("sh").args(["-ec", &script]).current_dir(&directory)).exits(0).stdout;
    (version.trim().into(), fs::read(directory.path().join("etcd.tgz")).unwrap())
}

/// Polls until `attempt` succeeds, and panics with its last error when it never does.
#[track_caller]
pub fn eventually<T>(attempt: impl FnMut() -> Result<T, String>) -> T {
    // Whoever expects a failure need not wait as long for it.
    let asked = env::var("LAB_TIMEOUT").ok().map(|seconds| Duration::from_secs(seconds.parse().unwrap()));
    eventually_within(asked.unwrap_or(TIMEOUT), attempt)
}

/// As `eventually`, for what takes longer than anything in a lab node.
#[track_caller]
pub fn eventually_within<T>(timeout: Duration, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + timeout;
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) if Instant::now() > deadline => panic!("gave up waiting: {error}"),
            Err(_) => thread::sleep(Duration::from_millis(400)),
        }
    }
}

/// The secrets of a cluster with so many masters. Labs share them, because their RSA keys cost a third of a short test.
fn secrets(masters: usize) -> Cluster {
    static MADE: Mutex<BTreeMap<usize, Cluster>> = Mutex::new(BTreeMap::new());
    MADE.lock().unwrap().entry(masters).or_insert_with(|| Cluster::new(masters)).clone()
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

fn script(name: &str) -> String {
    format!("{}/tests/lab/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn part(name: &str) -> String {
    format!("{}/parts/{SUITE}-{name}", HOME.display())
}

pub fn optional_part(name: &str) -> String {
    set_up(&[name]);
    part(name)
}

/// Runs `tests/lab/setup`.
pub fn set_up(arguments: &[&str]) {
    assert!(Command::new(script("setup")).args(arguments).status().unwrap().success(), "tests/lab/setup failed");
}

fn part_of_2019(name: &str) -> String {
    set_up(&["docker"]);
    format!("{}/parts-2019/bookworm-{name}", HOME.display())
}

fn run_directory() -> String {
    format!("{}/run", HOME.display())
}
