//! Finds the custom data that Azure gave this VM.

use std::cmp::Reverse;
use std::path::Path;

use super::{decode, file, ovf};
use crate::error::{Error, Result};
use crate::spec::{FileSpec, Problems};
use crate::sys::root::Root;

/// waagent writes the second only if it provisions the VM itself. The third is cloud-init's copy.
const PLACES: [&str; 3] = [ovf::SAVED, "/var/lib/waagent/CustomData", "/var/lib/cloud/instance/user-data.txt"];
/// The most custom data that Azure takes.
pub const MAX_AZURE_BYTES: usize = 65_535;

/// Whether the machine has a file in which custom data is kept.
pub fn is_present(root: &Root) -> bool {
    PLACES.iter().any(|place| root.exists(place))
}

/// The text of the custom data, from the first place that has a readable copy.
pub fn find(root: &Root) -> Result<String> {
    let mut failures = Vec::new();
    for place in PLACES.into_iter().filter(|place| root.exists(place)) {
        match read(root, place) {
            Ok(text) => return Ok(text),
            Err(reason) => failures.push(format!("{place} {reason}")),
        }
    }
    if failures.is_empty() {
        failures.push(format!("not found in {}", PLACES.join(", ")));
    }
    Err(Error::input(format!("{}; pass it with --custom-data FILE", failures.join("; "))))
}

fn read(root: &Root, place: &str) -> Result<String> {
    let mut bytes = file::read_bytes(&root.join(place))?;
    if place == ovf::SAVED {
        bytes = ovf::read(&bytes)?.instance.user_data;
        if bytes.is_empty() {
            return Err(Error::input("contains no CustomData"));
        }
    }
    Ok(decode::text(bytes)?)
}

/// Warns of a plain cloud-config that Azure would refuse for its size, and names the largest of its `files`.
pub fn check_size(path: &Path, files: &[FileSpec], problems: &mut Problems) {
    // A pipe has been read already.
    if !path.is_file() {
        return;
    }
    let Ok(bytes) = std::fs::read(path) else { return };
    let size = bytes.len();
    if size <= MAX_AZURE_BYTES || !bytes.starts_with(b"#cloud-config") {
        return;
    }
    let mut files: Vec<_> = files.iter().collect();
    files.sort_by_cached_key(|file| Reverse(file.text().len()));
    let largest: Vec<_> = files.iter().take(3).map(|file| file.path.to_string_lossy()).collect();
    let fix = format!("gzip it, or shorten {}", largest.join(", "));
    problems.warn(path.display(), format!("has {size} bytes, but Azure allows at most {MAX_AZURE_BYTES}; {fix}"));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::root::Attributes;

    #[test]
    fn each_place_is_read_in_its_own_encoding() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        let put =
            |place: &str, text: &str| root.write(place.as_ref(), Attributes::mode(0o600), text.as_bytes()).unwrap();
        assert!(find(&root).unwrap_err().to_string().contains("--custom-data"));
        put(PLACES[2], "a: 3");
        put(ovf::SAVED, "<Environment/>");
        assert_eq!(find(&root).unwrap(), "a: 3");
        put(PLACES[1], "YTogMg==");
        assert_eq!(find(&root).unwrap(), "a: 2");
        put(ovf::SAVED, "\u{feff}<Environment xmlns:w='urn:w'><w:CustomData>YTog\n MQ==</w:CustomData></Environment>");
        assert_eq!(find(&root).unwrap(), "a: 1");
    }
}
