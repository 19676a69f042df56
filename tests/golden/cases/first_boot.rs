//! The plans of `boot`, stage by stage.

use super::machines::FakeMachine;
use super::snapshot::Snapshot;
use super::support::cluster::fixture;
use crate::cloud::azure::AzureCloud;
use crate::cloud::boot::{BootContext, PlatformOptions};
use crate::facts::Facts;
use crate::input::user_data;
use crate::plans::first_boot;
use crate::plans::first_boot::Boot;
use crate::spec::Problems;
use crate::spec::machine::{Instance, Stage};

fn check(name: &str) {
    let vm = FakeMachine::ubuntu().with("/usr/share/zoneinfo/Europe/Oslo", "");
    let facts = Facts::of_boot(&vm.root);
    let user_data = user_data::read(fixture(&format!("cloud-config/{name}.yaml")).as_bytes(), &mut Problems::default());
    let instance = Instance {
        id: "vm-1".into(),
        hostname: Some("golden".into()),
        admin: Some("azureuser".into()),
        keys: vec!["ssh-ed25519 AAAA admin".into()],
        ..Instance::default()
    };
    let mut snapshot = Snapshot::default();
    for (title, stage) in [("local", Stage::Local), ("network", Stage::Network), ("final", Stage::Final)] {
        let options =
            PlatformOptions { wire_server: Some("http://127.0.0.1:1".parse().unwrap()), ..Default::default() };
        let context = BootContext { root: vm.root.clone(), stage, options };
        let boot = Boot {
            context: &context,
            cloud: Some(&AzureCloud),
            instance: &instance,
            can_provision: true,
            failure: None,
        };
        snapshot.add_graph(title, &first_boot::plan_stage(&user_data, &facts, &boot).unwrap());
    }
    snapshot.add_files(&first_boot::plan_user_data(&user_data, &facts).unwrap(), &vm.root);
    snapshot.assert_matches(&format!("first-boot-{name}"));
}

#[test]
fn files_and_scripts() {
    check("files");
}

#[test]
fn disks_and_packages() {
    check("software");
}

#[test]
fn users() {
    check("users");
}
