//! Units as their files have them, which is what the next boot goes by.

use std::path::{Path, PathBuf};

use crate::sys::root::Root;

/// The directories of unit files that outlast a boot. An earlier one hides a later one's file of the same name.
const DIRECTORIES: [&str; 4] =
    ["/etc/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"];

/// The file or link that systemd takes for `unit`. An instance has its template's.
pub fn find(root: &Root, unit: &str) -> Option<PathBuf> {
    let template =
        unit.split_once('@').zip(unit.rsplit_once('.')).map(|((stem, _), (_, kind))| format!("{stem}@.{kind}"));
    for name in [Some(unit), template.as_deref()].into_iter().flatten() {
        let mut paths = DIRECTORIES.iter().map(|directory| Path::new(directory).join(name));
        if let Some(path) = paths.find(|path| root.join(path).symlink_metadata().is_ok()) {
            return Some(path);
        }
    }
    None
}

/// The text of a unit file. `None` for a link that leads nowhere.
pub fn text(root: &Root, file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&root.read(file).ok()??).into_owned())
}

/// Whether the file bars its unit from starting, as a link to `/dev/null` or an empty file does.
pub fn is_mask(root: &Root, file: &Path) -> bool {
    root.join(file).read_link().is_ok_and(|target| target.ends_with("dev/null"))
        || root.metadata(file).is_ok_and(|file| file.is_some_and(|file| file.is_file() && file.len() == 0))
}

/// The values of a setting in the text of a unit file, in their order.
pub fn values<'a>(text: &'a str, setting: &'a str) -> impl Iterator<Item = &'a str> {
    let assignments = text.lines().filter_map(|line| line.split_once('='));
    assignments.filter(move |(name, _)| name.trim() == setting).map(|(_, value)| value.trim())
}

/// Every link by which one unit wants or requires another, which is named as the link is.
pub fn dependency_links(root: &Root) -> Vec<PathBuf> {
    let mut directories: Vec<_> = DIRECTORIES.iter().flat_map(|directory| root.list(directory)).collect();
    directories.retain(|directory| directory.extension().is_some_and(|kind| kind == "wants" || kind == "requires"));
    directories.iter().flat_map(|directory| root.list(directory)).collect()
}

/// The name of the unit of this kind, such as `mount`, that stands for `path`.
pub fn name_for(path: &Path, kind: &str) -> String {
    let parts: Vec<_> = path.iter().filter(|part| *part != "/").map(|part| part.as_encoded_bytes()).collect();
    let mut name = String::new();
    for byte in parts.join(&b'/') {
        match byte {
            b'/' => name.push('-'),
            b'.' if !name.is_empty() => name.push('.'),
            b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b':' | b'_' => name.push(byte.into()),
            _ => name += &format!("\\x{byte:02x}"),
        }
    }
    format!("{}.{kind}", if name.is_empty() { "-" } else { &name })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_named_as_systemd_escape_names_them() {
        assert_eq!(name_for(Path::new("/"), "mount"), "-.mount");
        assert_eq!(name_for(Path::new("/.a b//c.d/"), "mount"), r"\x2ea\x20b-c.d.mount");
        assert_eq!(name_for(Path::new("/dev/disk/by-uuid/1-2"), "device"), r"dev-disk-by\x2duuid-1\x2d2.device");
    }
}
