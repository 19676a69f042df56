//! The plans of `bake`.

use std::sync::Arc;

use super::machines::FakeMachine;
use super::snapshot::Snapshot;
use crate::command::bake;
use crate::facts::Facts;
use crate::plans::image;
use crate::plans::image::{Extras, Preset};
use crate::secret::Redactor;
use crate::spec::Spec;

fn check(name: &str, extras: &Extras) {
    let machine = FakeMachine::ubuntu();
    let facts = Facts::gather(&machine.root);
    let versions = ["1.34.3".to_owned().try_into().unwrap()];
    let configs =
        bake::configs(&versions, &Spec::default(), extras.preset, &facts).unwrap_or_else(|error| panic!("{error}"));
    let plans = image::plan(&configs[0], &facts, &Redactor::default(), extras, &Arc::default()).unwrap();
    let mut snapshot = Snapshot::default();
    snapshot.add_graph("software", &plans.software);
    snapshot.add_graph("images", &plans.images);
    snapshot.add_files(&plans.software, &machine.root);
    snapshot.assert_matches(name);
}

#[test]
fn image_for_azure() {
    check("bake", &Extras { keeps_cloud_init: false, is_generic: false, preset: None, images: Vec::new() });
}

#[test]
fn image_for_aks_engine() {
    let preset = Some(Preset::AksEngine);
    check("bake-aks-engine", &Extras { keeps_cloud_init: false, is_generic: false, preset, images: Vec::new() });
}

#[test]
fn generic_image_that_keeps_cloud_init() {
    check(
        "bake-generic",
        &Extras { keeps_cloud_init: true, is_generic: true, preset: None, images: vec!["extra.test/a:1".into()] },
    );
}
