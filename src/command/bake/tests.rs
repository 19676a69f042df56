//! What an image for aks-engine holds, against what its inputs ask for.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use super::configs;
use crate::command::load::{self, Inputs};
use crate::component::runtime::store::Need;
use crate::component::runtime::{registries, source};
use crate::facts::Facts;
use crate::golden::support::cluster::Cluster;
use crate::golden::support::input::{Encoding, Input};
use crate::golden::support::shared;
use crate::input::Variables;
use crate::plans::image::{Extras, Preset, container_images};
use crate::spec::catalogue::Components;
use crate::spec::node::Software;
use crate::spec::{Spec, Version};

/// The spec that an image is baked for, and its container images.
fn image_for(given: &Spec, version: &Version, preset: Option<Preset>) -> (Spec, BTreeMap<String, Need>) {
    let versions = [version.clone()];
    let spec = configs(&versions, given, preset, &Facts::default()).unwrap_or_else(|error| panic!("{error}")).remove(0);
    let extras = Extras { keeps_cloud_init: false, is_generic: false, preset, images: Vec::new() };
    let images =
        container_images(Software { spec: &spec, version, components: &Components::of(&spec, version) }, &extras);
    (spec, images)
}

/// Reads the `command.sh` and `custom-data.yaml` in a directory.
fn read(directory: &Path, hostname: &str) -> Spec {
    let inputs = Inputs {
        variables: Some(Variables::Command(directory.join("command.sh"))),
        custom_data: Some(directory.join("custom-data.yaml")),
        hostname: Some(hostname.trim().into()),
        settings: vec!["runtime.name=containerd".into()],
        ..Inputs::default()
    };
    load::for_image(&inputs).unwrap_or_else(|error| panic!("{}: {error}", directory.display()))
}

fn spec_of(input: &Input) -> Spec {
    let directory = tempfile::tempdir().unwrap();
    input.save(directory.path());
    read(directory.path(), &input.hostname)
}

fn has(images: &BTreeMap<String, Need>, part: &str) -> bool {
    images.keys().any(|name| name.contains(part))
}

#[test]
fn a_masters_input_names_all_the_images_of_its_own_version_and_the_catalogue_the_rest() {
    let cluster = Cluster::new(1);
    let addon = "spec: {template: {spec: {containers: [{image: own.test/addon:1}]}}}";
    let master = spec_of(cluster.master(0).write("/etc/kubernetes/addons/own.yaml", 0o644, Encoding::Plain, addon));
    let version = master.kubernetes.version.clone().unwrap();

    let (spec, images) = image_for(&master, &version, None);
    assert!(has(&images, "own.test/addon:1") && has(&images, "/pause") && !has(&images, "microsoft"), "{images:?}");
    assert_eq!(spec.etcd.unwrap().version, master.etcd.as_ref().unwrap().version);

    let (_, images) = image_for(&master, &version, Some(Preset::AksEngine));
    assert!(has(&images, "own.test/addon:1") && has(&images, "azuredisk-csi"), "{images:?}");

    let (_, images) = image_for(&master, &Version::first_in("1.33.10").unwrap(), None);
    assert!(has(&images, "kube-apiserver:v1.33.10") && !has(&images, &format!("kube-apiserver:v{version}")));

    let (spec, images) = image_for(&spec_of(&cluster.agent(0)), &version, None);
    assert!(has(&images, "kube-apiserver") && has(&images, "metrics-server"), "{images:?}");
    assert_eq!(spec.etcd.unwrap().version.unwrap().to_string(), "3.3.25");
}

#[test]
fn the_preset_pins_the_runtime_and_needs_only_the_default_add_ons() {
    let (spec, images) = image_for(&Spec::default(), &Version::first_in("1.34.4").unwrap(), Some(Preset::AksEngine));
    let packages: Vec<_> =
        source::packages(&spec, &Facts::default()).unwrap().into_iter().flat_map(|group| group.packages).collect();
    assert_eq!(packages, ["moby-containerd=1.6.36*", "moby-runc=1.1.14*"]);
    let need = |part: &str| images.iter().find(|(name, _)| name.contains(part)).map(|(_, need)| *need);
    assert_eq!([need("metrics-server"), need("calico/node")], [Some(Need::Required), Some(Need::Optional)]);
}

/// All that decides whether a node finds its programs on the image.
fn programs(spec: &Spec) -> String {
    let (etcd, artifacts) = (spec.etcd.as_ref().unwrap(), &spec.artifacts);
    let addresses = [&artifacts.cni_plugins, &artifacts.azure_cni].map(|source| source.urls[0].to_string());
    format!("{:?} {} {:?} {addresses:?}", etcd.version, etcd.download_base.expose(), spec.runtime.containerd_version)
}

#[test]
#[ignore = "needs ../shared"]
fn the_preset_holds_every_image_and_version_that_todays_generator_asks_for() {
    let cases = tempfile::tempdir().unwrap();
    assert!(Command::new(shared("cases").join("make-cases")).arg(cases.path()).output().unwrap().status.success());
    let mut checked = 0;
    for case in std::fs::read_dir(cases.path()).unwrap() {
        let vm = case.unwrap().path().join("master-0");
        let given = read(&vm, &std::fs::read_to_string(vm.join("hostname")).unwrap());
        let version = given.kubernetes.version.clone().unwrap();
        if !version.is_at_least(1, 33) {
            continue;
        }
        let (preset, held) = image_for(&Spec::default(), &version, Some(Preset::AksEngine));
        assert_eq!(programs(&preset), programs(&given), "{}", vm.display());

        let (_, asked_for) = image_for(&given, &version, None);
        // A search of the text shows that reading the manifests has missed none.
        let in_text = given.files.iter().flat_map(|file| registries::images_in(&file.text()));
        for name in in_text.filter(|name| name.contains('/') && !name.contains("windows")) {
            assert!(asked_for.contains_key(&name), "{name} is not baked from {}", vm.display());
        }
        for name in asked_for.keys() {
            assert!(held.contains_key(name), "the preset lacks {name} of {}", vm.display());
        }
        checked += 1;
    }
    assert!(checked >= 8, "only {checked} cases were checked");
}
