//! What a master stored: its config, the run record, `once.json`, a backup and a snapshot. Also the JSON of the
//! commands that need a node. The checks share one master, because booting it is the costly part.

use serde_json::Value;

use super::release::Release;
use super::release::keys::KEYS;
use super::release::report::{Reports, lost_values};
use super::release::tree::Tree;
use super::{files, ledger};
use crate::harness::{Disk, Image, LUN_0, Lab, Node, eventually};
use crate::support::input::Encoding::Gzip;

const STORED: &str = "stored/master.txt";
const REPORTS: &str = "reports/master.json";
/// The file that is edited by hand and then repaired.
const EDITED: &str = "/etc/sysctl.d/11-aks-engine.conf";

/// With the input of [`capture`], these cause every kind of work that `apply` does once.
const SETTINGS: &str = r#"--set etcd.version=null --set wait=kubelet \
    --set packages.upgradeOnFirstBoot=true --set packages.restartServices=true --set 'hooks=[
    {name: once, after: files, run: "echo once >>/root/ran"},
    {name: boot, after: files, when: boot, run: "echo boot >>/root/ran"},
    {name: guard, before: system, when: always, run: "echo refused; test ! -e /run/refuse"}]'"#;

/// A master before its first run, with an upgrade and one of the stock packages on offer.
fn boot(lab: &Lab) -> Node {
    let mut node = lab.boot_blank(Image::Baked, "lab-master-0", "10.240.255.5");
    node.attach(&Disk::blank(), LUN_0);
    ledger::give_instance_id(&node);
    node.sh(&format!("dpkg -i {}", node.offer("outdated", "1", &[], "")));
    node.offer("outdated", "2", &[], "");
    node.offer("htop", "1", &[], "");
    node.stand_in("unattended-upgrade", "");
    node.stand_in("needrestart", "");
    node
}

#[test]
fn its_stored_files_open_and_every_report_keeps_its_fields() {
    for release in Release::all() {
        carry_on(&release).assert_superset_of(&release, REPORTS);
    }
}

fn carry_on(release: &Release) -> Reports {
    let lab = Lab::new();
    let node = boot(&lab);
    let stored = files::restore(&node, release, STORED);
    node.bake(files::document(&stored, "/var/lib/nodeboot/config.json")["kubernetes"]["version"].as_str().unwrap());
    the_run_record_is_shown_whole(&node, release, &stored);

    let mut master = Master { node, stored, reports: Reports::default() };
    master.nothing_runs_again();
    master.the_backup_is_put_back_and_repaired();
    master.the_other_commands_report();
    master.the_snapshot_is_restored();
    master.report("reset", "reset --yes", 0);
    master.reports
}

fn the_run_record_is_shown_whole(node: &Node, release: &Release, stored: &Tree) {
    const RECORD: &str = "/var/lib/nodeboot/last-run.json";
    release.assert_unbroken(&lost_values(&files::document(stored, RECORD), &node.status(), RECORD));

    // What a run that was killed or interrupted leaves.
    for outcome in ["running", "interrupted"] {
        let mut record: Value = serde_json::from_str(stored.files[RECORD].text()).unwrap();
        record["outcome"] = outcome.into();
        record["steps"][0]["outcome"] = "cancelled".into();
        node.write(RECORD, 0o600, record.to_string());
        let status = node.status();
        assert_eq!([&status["outcome"], &status["steps"][0]["outcome"]], ["interrupted", "cancelled"]);
    }
}

struct Master {
    node: Node,
    stored: Tree,
    reports: Reports,
}

impl Master {
    #[track_caller]
    fn report(&mut self, name: &str, arguments: &str, code: i32) {
        self.reports.add(name, &self.node.run(&format!("nodeboot {arguments} --output json")).exits(code));
    }

    /// The path of the one stored file below `directory`.
    fn stored_below(&self, directory: &str) -> String {
        self.stored.files.keys().find(|path| path.starts_with(directory)).expect(directory).clone()
    }

    fn nothing_runs_again(&mut self) {
        self.report("plan", "plan", 0);
        self.report("apply", "apply --wait ready", 0);

        let node = &self.node;
        ledger::assert_same_keys(node, &self.stored);
        assert_eq!(node.calls(), [""; 0]);
        assert_eq!(["outdated", "htop"].map(|name| node.package_version(name)), ["1", ""]);
        node.sh("test ! -e /root/ran -a ! -e /var/log/runcmd-runs");
        assert_eq!(node.kubectl("get configmap first --ignore-not-found"), "");
        assert_eq!(node.kubectl("get namespace -l control-plane -o name"), "");
        node.is_healthy();
    }

    fn the_backup_is_put_back_and_repaired(&mut self) {
        let wanted = self.node.read(EDITED);
        let backup = self.stored_below("/var/lib/nodeboot/backups/");
        let name = backup.strip_suffix(EDITED).unwrap().rsplit('/').next().unwrap();
        let undo = format!("repair --yes --undo {name}");

        self.report("repair --undo", &undo, 0);

        assert!(files::take(&self.node, "/", &EDITED[1..]).files[EDITED] == self.stored.files[&backup]);
        self.report("doctor, with a fault", "doctor", 1);
        self.report("repair --dry-run", "repair --dry-run", 0);
        // A repair ends with `doctor`, which takes a service that is slow to answer for a fault.
        let repaired = eventually(|| {
            let output = self.node.run(&format!("nodeboot {undo} >&2; nodeboot repair --output json"));
            if output.code == Some(0) { Ok(output) } else { Err(output.to_string()) }
        });
        self.reports.add("repair", &repaired);
        assert_eq!(self.node.read(EDITED), wanted);
    }

    fn the_other_commands_report(&mut self) {
        self.node.sh("nodeboot internal addons; nodeboot internal front-proxy");
        self.report("status", "status", 0);
        self.report("certs list", "certs list", 0);
        self.report("logs", "logs --out /root/logs.tgz", 0);
        self.report("etcd snapshot", "etcd snapshot", 0);
        self.report("reset, not confirmed", "reset", 2);

        self.node.sh("touch /run/refuse");
        self.report("apply, failed", "apply --only preflight,system", 6);
        self.node.sh("rm /run/refuse; echo new-secret >/run/secret");
        // It takes a node with a saved config only after a run that failed.
        self.report("adopt", "adopt", 0);
        self.report("certs cloud-secret", "certs cloud-secret /run/secret", 0);
        self.report("certs renew", "certs renew", 0);
    }

    fn the_snapshot_is_restored(&mut self) {
        let snapshot = self.stored_below("/var/lib/nodeboot/snapshots/");
        self.report("etcd restore", &format!("etcd restore {snapshot} --yes"), 0);
        assert_eq!(self.node.etcdctl("get /lab/word --print-value-only"), "kept");
    }
}

#[test]
#[ignore = "writes fixtures"]
fn capture() {
    let (release, lab) = (Release::to_capture(), Lab::new());
    let node = boot(&lab);
    let mut input = KEYS.cluster.master(0);
    let map = |name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, namespace: default}}}}\n");
    input.write("/opt/azure/containers/cluster-init.yaml", 0o644, Gzip, &map("first"));
    input.write("/etc/kubernetes/addons/azure-policy-deployment.yaml", 0o644, Gzip, &map("policy"));
    node.receive(input.set("IS_VHD", "false"));

    // The snapshot comes before the front proxy's keys and the API server's data, so it is small and has no key.
    let only_etcd = "--only preflight,accounts,files,disks,artifacts,pki,etcd --set pki.frontProxy=false";
    node.apply(&format!("{SETTINGS} {only_etcd}")).exits(0);
    node.etcdctl("put /lab/word kept");
    node.eventually("nodeboot etcd snapshot");
    node.apply(&format!("{SETTINGS} --wait ready")).exits(0);
    node.sh(&format!(
        "rm -rf /var/lib/nodeboot/backups; echo '# by hand' >>{EDITED}; chmod 600 {EDITED}; nodeboot repair"
    ));
    // The record of a failed run has every field. One step of each kind is enough to keep.
    node.sh(&format!("touch /run/refuse; rm {EDITED}"));
    node.run("nodeboot apply --skip finish").exits(6);
    node.sh("cd /var/lib/nodeboot; jq '.steps |= unique_by([.outcome, .critical, .summary != null])' last-run.json >/run/short
        cp /run/short last-run.json");
    let paths = "var/lib/nodeboot/{config.json,last-run.json,once.json,backups,snapshots} run/nodeboot/done";
    files::capture(&node, paths, &release, STORED);
    drop((node, lab));

    release.write_json(REPORTS, &carry_on(&release));
}
