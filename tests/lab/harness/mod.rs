//! Disposable machines, disks and servers on a private network.

mod addresses;
mod apt;
pub mod azure;
pub mod case;
mod etcd;
pub mod gce;
mod init;
mod kills;
mod kubeadm;
mod kubernetes;
mod masters;
mod node;
mod nodeboot;
mod servers;
mod supervisor;
mod upstream;
pub mod vm;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub use self::addresses::{RESTORE_ROUTES, move_to};
pub use self::etcd::{etcd_3_5, etcd_3_6, etcd_version, later_etcds};
pub use self::init::NewCluster;
pub use self::kills::{KILL_CALLER, killed_when};
pub use self::kubeadm::{KubeadmCluster, KubeadmConfig};
pub use self::masters::{UP_TO_ETCD, apply_at_once, assert_one_cluster};
pub use self::node::{Node, stand_in};
pub use self::nodeboot::{Memory, binary};
use self::supervisor::Supervisor;
use crate::support::cluster::Cluster;
use crate::support::input::Input;
pub use crate::support::output::Output;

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
