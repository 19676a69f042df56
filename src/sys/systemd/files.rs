//! The files of a service, as systemd finds and reads them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::sys::root::Root;

/// Where systemd looks for units. What is in one directory hides anything of its name in a later one.
const DIRECTORIES: [&str; 12] = [
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

/// The files of one service.
pub struct UnitFiles {
    /// Each file that has the unit's name. systemd reads only the first.
    pub whole: Vec<PathBuf>,
    /// The drop-ins that count, in the order in which they are read.
    pub drop_ins: Vec<PathBuf>,
}

impl UnitFiles {
    /// Those that are there, and those of `coming` that will be.
    pub fn find(root: &Root, unit: &str, coming: &[&Path]) -> Self {
        // Where /lib is a link, its files would be found twice.
        let directories =
            DIRECTORIES.iter().filter(|path| !path.starts_with("/lib") || !root.join("/lib").is_symlink());
        let mut whole: Vec<_> = directories.clone().map(|directory| Path::new(directory).join(unit)).collect();
        whole.retain(|path| root.join(path).symlink_metadata().is_ok() || coming.contains(&path.as_path()));

        let mut by_name = BTreeMap::new();
        for names in [names_of(unit), vec!["service".into()]] {
            for directory in directories.clone() {
                for name in &names {
                    let directory = Path::new(directory).join(format!("{name}.d"));
                    let planned = coming.iter().filter(|path| path.parent() == Some(&directory));
                    for path in root.list(&directory).into_iter().chain(planned.map(PathBuf::from)) {
                        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                        if name.ends_with(".conf") && !name.starts_with('.') {
                            by_name.entry(name).or_insert(path);
                        }
                    }
                }
            }
        }
        Self { whole, drop_ins: by_name.into_values().collect() }
    }
}

/// A service's own name, and each prefix of it that ends in a dash, the longest first.
fn names_of(unit: &str) -> Vec<String> {
    let prefixes = unit.rmatch_indices('-').map(|(at, _)| format!("{}.service", &unit[..=at]));
    [unit.to_owned()].into_iter().chain(prefixes).collect()
}

/// The keys and values in a unit file or drop-in, in their order. What only `systemctl enable` reads is left out.
pub fn settings(text: &str) -> Vec<(String, String)> {
    settings_in(text, &["[Unit]", "[Service]"])
}

/// The keys and values in these sections of any of systemd's files, in their order.
pub fn settings_in(text: &str, sections: &[&str]) -> Vec<(String, String)> {
    let mut settings = Vec::new();
    let (mut whole, mut counts) = (String::new(), false);
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with(['#', ';'])).chain([""]) {
        if let Some(start) = line.strip_suffix('\\') {
            whole += &format!("{start} ");
            continue;
        }
        let line = std::mem::take(&mut whole) + line;
        if line.starts_with('[') {
            counts = sections.contains(&line.as_str());
        } else if counts && let Some((key, value)) = line.split_once('=') {
            settings.push((key.trim().into(), value.split_whitespace().collect::<Vec<_>>().join(" ")));
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::root::Attributes;

    #[test]
    fn drop_ins_of_every_directory_are_read_by_name_and_an_earlier_directory_hides_a_later() {
        let tree = tempfile::tempdir().unwrap();
        let root = Root::new(tree.path());
        let read = [
            "/usr/lib/systemd/system/service.d/1.conf",
            "/etc/systemd/system/a-b.service.d/2.conf",
            "/run/systemd/system/a-.service.d/3.conf",
        ];
        let unread = ["/usr/lib/systemd/system/a-b.service.d/2.conf", "/etc/systemd/system/a-b.service.d/4.conf.bak"];
        for path in read.iter().chain(&unread) {
            root.write(path.as_ref(), Attributes::mode(0o644), b"").unwrap();
        }
        assert_eq!(UnitFiles::find(&root, "a-b.service", &[]).drop_ins, read.map(PathBuf::from));
    }

    #[test]
    fn lines_are_joined_and_comments_and_other_sections_are_passed_over() {
        let text = "Early=1\n[Service]\n# A=1\nExecStart = /a \\\n; note\n  --b\n[Install]\nAlias=x";
        assert_eq!(settings(text), [("ExecStart".into(), "/a --b".into())]);
    }
}
