//! What a first boot stored: `once.json`, the boot record and what IMDS said.
//!
//! Between them, the two VMs' user data has every kind of work that a first boot does once.

use super::release::Release;
use super::release::keys::KEYS;
use super::release::report::{Reports, lost_values};
use super::release::tree::Tree;
use super::{files, ledger};
use crate::harness::azure::{INSTANCE, Platform, instance, ovf};
use crate::harness::{Disk, Image, Lab, Node, Output};
use crate::support::http::{Reply, Server};

const AZURE: &str = "stored/first-boot-azure.txt";
const NOCLOUD: &str = "stored/first-boot-nocloud.txt";
const CUT_SHORT: &str = "stored/script-cut-short.txt";
const REPORTS: &str = "reports/first-boot.json";
const SCRIPTS: &str = "/var/lib/nodeboot/boot";

/// All that the user data's work would change, and the programs that it would call.
const SURVEY: &str = "hostname; cat /run/calls 2>/dev/null || true; blkid -p /dev/data /dev/whole || true
    find /etc /home /root /srv /usr/local /var/lib/{apt,dpkg} -path /srv/lab -prune -o -printf '%p %C@\\n' | sort";

/// An Azure VM before its first boot.
pub struct AzureVm {
    pub node: Node,
    pub platform: Platform,
    host: Server,
}

impl AzureVm {
    pub fn new(lab: &Lab, release: &Release) -> Self {
        let mut node = lab.boot_blank(Image::Baked, "image", "10.240.0.20");
        let (platform, host) = (lab.platform(), lab.server(80));
        host.serve("/note", Reply::ok("from afar"));
        platform.imds.serve(INSTANCE, Reply::json(&instance(&["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExhYg admin"])));
        let user_data = KEYS.fill(&release.read("user-data/azure.txt"));
        node.write("/var/lib/waagent/ovf-env.xml", 0o600, ovf("lab-agent-0", None, user_data));
        ledger::give_instance_id(&node);

        for link in ["/dev/data", "/dev/whole", "/dev/os"] {
            node.attach(&Disk::blank(), link);
        }
        // The source of a node's root mount is the word `overlay`. The link makes that a disk which can be grown.
        // Its key in the ledger holds the size of the lab's disks.
        node.sh("mkfs.ext4 -q /dev/os; ln -s /dev/os /overlay
            mkdir -p /etc/ssh /usr/share/zoneinfo/Europe; touch /etc/{waagent.conf,ssh/sshd_config} /usr/share/zoneinfo/Europe/Oslo");
        for program in ["resize2fs", "ssh-keygen", "swapon", "shutdown", "update-ca-certificates"] {
            node.stand_in(program, "");
        }
        node.offer("hello", "1", &[], "");
        offer_time_client(&node, "chrony", "mkdir /etc/chrony; echo pool old.lab.test >/etc/chrony/chrony.conf");
        Self { node, platform, host }
    }

    pub fn boot(&self) -> Output {
        self.node.run(&format!("nodeboot boot --output json {}", self.platform.flags())).exits(0)
    }

    /// Boots with no ledger, and returns what the commands print before and after.
    fn first_boot(&self) -> Reports {
        let mut reports = Reports::default();
        self.node.sh("rm -f /var/lib/nodeboot/{once,last-boot}.json");
        reports.add("status, before any run", &self.node.run("nodeboot status --output json"));
        reports.add("boot", &self.boot());
        reports.add("status --wait, after boot", &self.node.run("nodeboot status --wait --output json"));
        reports
    }
}

/// Its service does nothing, because a node shares its host's clock.
fn offer_time_client(node: &Node, name: &str, postinst: &str) {
    let unit = "[Service]\\nExecStart=sleep infinity\\n[Install]\\nWantedBy=multi-user.target\\n";
    node.offer(name, "999", &[], &format!("printf '{unit}' >/usr/lib/systemd/system/{name}.service; {postinst}"));
}

/// A VM whose seed has a nodeboot config.
fn nocloud_vm(lab: &Lab, release: &Release) -> Node {
    let node = lab.boot_blank(Image::Baked, "image", "10.240.0.22");
    node.write("/var/lib/cloud/seed/nocloud/meta-data", 0o644, "instance-id: one\nlocal-hostname: seeded\n");
    node.write("/var/lib/cloud/seed/nocloud/user-data", 0o600, KEYS.fill(&release.read("user-data/nocloud.txt")));
    node.unpack_cni_plugins();
    ledger::give_instance_id(&node);
    offer_time_client(&node, "systemd-timesyncd", "");
    node
}

/// Lays the stored files on the node, and asserts that `boot` then does only what it does at every boot.
fn assert_nothing_runs_again(node: &Node, release: &Release, fixture: &str, boot: impl Fn() -> Output) -> Tree {
    let stored = files::restore(node, release, fixture);
    let record = files::document(&stored, "/var/lib/nodeboot/last-boot.json");
    release.assert_unbroken(&lost_values(&record, &node.status()["boot"], "the boot record"));
    let before = node.sh(SURVEY);

    boot().exits(0);

    ledger::assert_same_keys(node, &stored);
    let after = node.sh(SURVEY);
    assert!(before == after, "{}", similar::TextDiff::from_lines(&before, &after).unified_diff().context_radius(0));
    node.sh("test -e /run/every-boot");
    stored
}

#[test]
fn nothing_runs_again_on_azure() {
    for release in Release::all() {
        let lab = Lab::new();
        let vm = AzureVm::new(&lab, &release);

        let stored = assert_nothing_runs_again(&vm.node, &release, AZURE, || vm.boot());
        for server in [&vm.platform.imds, &vm.platform.wire_server, &vm.host] {
            assert_eq!(server.requests().len(), 0, "{} was asked again", server.url(""));
        }

        // Without the ledger it all runs, under the same keys, but for the script that a restart had cut short.
        files::lay(&vm.node, SCRIPTS, &Tree::load(&release, CUT_SHORT));
        vm.first_boot().assert_superset_of(&release, REPORTS);
        ledger::assert_same_keys(&vm.node, &stored);
        assert_eq!(vm.node.read("/root/ran"), "script\nruncmd\n");
        assert!(vm.node.read("~labadmin/.ssh/authorized_keys").contains("admin"), "the key from IMDS is lost");
    }
}

#[test]
fn a_seeded_vm_does_not_become_a_node_again() {
    for release in Release::all() {
        let lab = Lab::new();
        let node = nocloud_vm(&lab, &release);

        assert_nothing_runs_again(&node, &release, NOCLOUD, || node.run("nodeboot boot"));
    }
}

#[test]
#[ignore = "writes fixtures"]
fn capture() {
    let (release, lab) = (Release::to_capture(), Lab::new());
    let vm = AzureVm::new(&lab, &release);
    vm.boot();
    files::capture(&vm.node, "var/lib/nodeboot/{once,last-boot,imds}.json", &release, AZURE);
    files::take(&vm.node, "/run/cut-short", ".").save(&release, CUT_SHORT, &[]);
    drop(vm);

    let lab = Lab::new();
    let vm = AzureVm::new(&lab, &release);
    files::lay(&vm.node, SCRIPTS, &Tree::load(&release, CUT_SHORT));
    release.write_json(REPORTS, &vm.first_boot());

    let node = nocloud_vm(&lab, &release);
    node.sh("nodeboot boot");
    files::capture(&node, "var/lib/nodeboot/{once,last-boot}.json", &release, NOCLOUD);
}
