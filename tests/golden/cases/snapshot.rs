//! A plan as text, and its comparison with a golden file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;

use serde_json::Value;

use super::support::input::base64;
use crate::engine::plan::Plan;
use crate::engine::resource::Rendered;
use crate::spec::{Spec, document};
use crate::sys::root::Root;

/// The text that one golden file should hold.
#[derive(Default)]
pub struct Snapshot(String);

impl Snapshot {
    /// Adds each step, with its exit code and the steps and barriers that it directly follows and precedes.
    pub fn add_graph(&mut self, title: &str, plan: &Plan) {
        let edges = plan.edges();
        let mut lines = Vec::new();
        for (index, step) in plan.steps.iter().enumerate() {
            let mut line = format!("{}: {} | exit {}", step.phase, step.label, step.code as u8);
            let mut after = BTreeSet::new();
            let mut before = BTreeSet::new();
            for (earlier, later) in &edges {
                if *later == index {
                    after.insert(plan.name_of(*earlier));
                }
                if *earlier == index && *later >= plan.steps.len() {
                    before.insert(plan.name_of(*later));
                }
            }
            let hosts = step.hosts.iter().map(|host| host.host.clone()).collect();
            let serves = step.serves.iter().map(ToString::to_string).collect();
            for (name, values) in [("after", after), ("before", before), ("serves", serves), ("needs", hosts)] {
                if !values.is_empty() {
                    write!(line, " | {name} {}", Vec::from_iter(values).join(", ")).unwrap();
                }
            }
            if step.is_cleanup {
                line += " | cleanup";
            }
            if step.asks_services {
                line += " | asks services";
            }
            lines.push((step.phase, line));
        }
        lines.sort();
        writeln!(self.0, "======== {title}").unwrap();
        for (_, line) in lines {
            writeln!(self.0, "{line}").unwrap();
        }
    }

    /// Renders the plan over `root`, and adds each file with its mode, owner and content.
    pub fn add_files(&mut self, plan: &Plan, root: &Root) {
        let mut files = BTreeMap::new();
        for step in &plan.steps {
            match step.resource.render(root).unwrap() {
                Rendered::Nothing => {}
                Rendered::LeftOut(path) => {
                    files.insert(path, "(known only on the node)\n".to_owned());
                }
                Rendered::Written { path, mode, owner } => {
                    let content = std::fs::read(root.join(&path)).unwrap();
                    files.insert(path, format!("{mode:04o} {owner}\n{}", String::from_utf8_lossy(&content)));
                }
            }
        }
        for (path, text) in files {
            write!(self.0, "-------- {} {text}", path.display()).unwrap();
            if !text.ends_with('\n') {
                self.0 += "\n(no line end)\n";
            }
        }
    }

    /// Puts the name of its setting in the place of each certificate, key and token, which are new in every run.
    pub fn mask_keys(&mut self, config: &Spec) {
        self.mask("", &document::with_secrets(config));
        for token in &config.cluster.tokens {
            self.0 = self.0.replace(token.token.expose(), &format!("<token of {}>", token.user));
        }
    }

    fn mask(&mut self, setting: &str, value: &Value) {
        match value {
            Value::String(pem) if pem.starts_with("-----BEGIN") => {
                self.0 = self.0.replace(pem.trim(), &format!("<{setting}>"));
                self.0 = self.0.replace(&base64(pem), &format!("<{setting} in base64>"));
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    self.mask(format!("{setting}.{name}").trim_start_matches('.'), field);
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.mask(setting, item);
                }
            }
            _ => {}
        }
    }

    /// Fails with a diff unless `tests/golden/NAME.txt` holds this text.
    pub fn assert_matches(&self, name: &str) {
        assert!(!self.0.contains("-----BEGIN"), "{name} would hold a key or certificate");
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{name}.txt"));
        if std::env::var_os("NODEBOOT_UPDATE_GOLDEN").is_some() {
            std::fs::write(&path, &self.0).unwrap();
        }
        let golden = std::fs::read_to_string(&path).unwrap_or_default();
        let diff = similar::TextDiff::from_lines(&golden, &self.0).unified_diff().context_radius(1).to_string();
        assert!(golden == self.0, "{} differs. If that is meant, run `make golden`.\n{diff}", path.display());
    }
}
