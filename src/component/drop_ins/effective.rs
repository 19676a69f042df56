//! A unit as systemd puts it together, with where each setting comes from.

use std::path::{Path, PathBuf};

use crate::component::check::CheckContext;
use crate::component::etcd::joining::drop_in;
use crate::spec::Capability;
use crate::spec::node::Node;
use crate::sys::systemd::files::{UnitFiles, settings};

/// Who has put a file there.
#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// nodeboot, or the input.
    Config,
    /// The package or the image whose unit the config relies on.
    Vendor,
    Other,
}

/// One line of one of a unit's files.
pub struct Setting {
    pub file: PathBuf,
    pub author: Author,
    pub key: String,
    pub value: String,
}

/// The settings of one service.
pub struct EffectiveUnit {
    pub name: &'static str,
    /// The config has the unit's own file, which need not have been written yet.
    pub is_configured: bool,
    /// A whole unit of somebody else's, and the one that it hides.
    pub shadow: Option<(PathBuf, PathBuf)>,
    /// In the order in which systemd reads them.
    pub settings: Vec<Setting>,
}

impl EffectiveUnit {
    /// Reads the unit's files, with those that the config gives as they are to be.
    pub fn read(cx: &CheckContext, node: &Node, name: &'static str) -> Self {
        let planned: Vec<_> = cx.planned_paths.iter().map(PathBuf::as_path).collect();
        let UnitFiles { whole, drop_ins } = UnitFiles::find(&cx.root, name, &planned);
        let configured = whole.iter().find(|path| cx.planned_paths.contains(*path));
        let shadow = whole.first().zip(configured.or(whole.last())).filter(|(first, base)| first != base);
        let mut unit = Self {
            name,
            is_configured: configured.is_some(),
            shadow: shadow.map(|(first, base)| (first.clone(), base.clone())),
            settings: Vec::new(),
        };
        for file in whole.first().into_iter().chain(&drop_ins) {
            let author = if cx.planned_paths.contains(file) || is_made_by_config(node, file) {
                Author::Config
            } else if (shadow.is_none() || !node.has(Capability::OwnConfig)) && Some(file) == whole.first() {
                Author::Vendor
            } else {
                Author::Other
            };
            for (key, value) in settings(&text_of(cx, node, file)) {
                unit.settings.push(Setting { file: file.clone(), author, key, value });
            }
        }
        unit
    }

    /// The entries of a list, such as `ExecStartPre`, that no later empty one has cleared.
    pub fn list(&self, key: &str) -> Vec<&Setting> {
        list(self.settings.iter(), key)
    }

    /// The same list as it would be without the files of others.
    pub fn own_list(&self, key: &str) -> Vec<&Setting> {
        list(self.settings.iter().filter(|setting| setting.author != Author::Other), key)
    }

    /// The settings of others that no later one has replaced or cleared.
    pub fn foreign(&self) -> Vec<&Setting> {
        let mut foreign = Vec::new();
        for (index, setting) in self.settings.iter().enumerate() {
            let is_list =
                ["Exec", "Environment", "Condition", "Assert"].iter().any(|start| setting.key.starts_with(start))
                    || ["Requires", "Requisite", "BindsTo", "UnsetEnvironment"].contains(&setting.key.as_str());
            let mut later = self.settings[index + 1..].iter().filter(|later| later.key == setting.key);
            if setting.author == Author::Other && !later.any(|later| !is_list || later.value.is_empty()) {
                foreign.push(setting);
            }
        }
        foreign
    }
}

fn list<'a>(settings: impl Iterator<Item = &'a Setting>, key: &str) -> Vec<&'a Setting> {
    let mut entries = Vec::new();
    for setting in settings.filter(|setting| setting.key == key) {
        if setting.value.is_empty() {
            entries.clear();
        } else {
            entries.push(setting);
        }
    }
    entries
}

/// The text of a file, as the config gives it or else as it is. One that is missing or masked has none.
pub fn text_of(cx: &CheckContext, node: &Node, file: &Path) -> String {
    if let Some(given) = node.spec.file(file) {
        return given.text().into_owned();
    }
    if cx.root.join(file).is_file() { cx.root.text(file).unwrap_or_default() } else { String::new() }
}

/// Whether a drop-in that no step owns is written all the same by nodeboot, or by a script of the input's.
fn is_made_by_config(node: &Node, file: &Path) -> bool {
    let spec = &node.spec;
    let mut scripts = spec.hooks.iter().map(|hook| &hook.run).chain(&spec.runcmd);
    let names = |script: &String| file.iter().rev().take(2).all(|part| script.contains(&*part.to_string_lossy()));
    file == Path::new(drop_in::PATH) || (file.extension().is_some_and(|end| end == "conf") && scripts.any(names))
}
