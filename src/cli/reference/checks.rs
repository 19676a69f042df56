//! The page of `doctor`'s checks. A check's doc comment begins with its id and with what it finds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::{head, row};
use crate::command::doctor::{checks, drift, saved_config};

const OPENING: &str = "/// Check `";

/// Adds the first paragraph of each check's doc comment in `path`, by the check's id.
fn collect(path: &Path, descriptions: &mut BTreeMap<String, String>) {
    if path.is_dir() {
        for entry in path.read_dir().unwrap() {
            collect(&entry.unwrap().path(), descriptions);
        }
        return;
    }
    let source = std::fs::read_to_string(path).unwrap();
    for comment in source.split(&format!("\n{OPENING}")).skip(1) {
        let (id, text) = comment.split_once("`: ").unwrap();
        let mut lines = text.lines();
        let paragraph: Vec<_> =
            lines.next().into_iter().chain(lines.map_while(|line| line.strip_prefix("/// "))).collect();
        descriptions.insert(id.into(), paragraph.join(" "));
    }
}

pub fn page() -> String {
    let mut descriptions = BTreeMap::new();
    collect(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &mut descriptions);
    let mut ids = BTreeSet::from([saved_config::ID, drift::ON_NODE, drift::IN_SERVICES]);
    ids.extend(checks::ALL.iter().chain(checks::PROBES).map(|check| check.id()));
    assert_eq!(ids, descriptions.keys().map(String::as_str).collect(), "a check's comment must begin {OPENING}ID`: ");

    let mut page = String::from(
        "# The checks of `doctor`\n\nThis page is generated from the code by `make golden`. \
         [What `doctor` checks](../checks.md) explains the output,\nand [the runbook](../repair.md) what to do about a finding.\n",
    );
    page += &head(&["ID", "What it finds"]);
    for (id, description) in &descriptions {
        page += &row(&[&format!("`{id}`"), description]);
    }
    page
}
