//! What nodeboot stores on a node: JSON documents that name their format version.
//!
//! A document that cannot be parsed is damaged, and is kept beside its successor. One of a newer format is neither
//! read nor replaced, for only the release that wrote it knows what it means.

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Error, ErrorKind, Result, ResultExt};
use crate::sys::root::{Attributes, Root};

/// The state directory.
pub const DIRECTORY: &str = "/var/lib/nodeboot";
/// The name of the saved config.
pub const CONFIG: &str = "config.json";
const FORMAT_VERSION: u64 = 1;

/// The path of a file in the state directory.
pub fn path(name: &str) -> PathBuf {
    Path::new(DIRECTORY).join(name)
}

/// The document called `name`; `None` if there is none.
pub fn load<T: DeserializeOwned>(root: &Root, name: &str) -> Result<Option<T>> {
    load_at(root, &path(name))
}

/// As [`load`], but a damaged document counts as none. It is left where it is.
pub fn load_usable<T: DeserializeOwned>(root: &Root, name: &str) -> Result<Option<T>> {
    match load(root, name) {
        Err(error) if error.kind == ErrorKind::Damaged => Ok(None),
        loaded => loaded,
    }
}

/// The document at `path`; `None` if there is none. It fails with [`ErrorKind::Damaged`] or [`ErrorKind::NewerFormat`].
pub fn load_at<T: DeserializeOwned>(root: &Root, path: &Path) -> Result<Option<T>> {
    root.read(path)?.map(|bytes| decode(path, &bytes)).transpose()
}

fn decode<T: DeserializeOwned>(path: &Path, bytes: &[u8]) -> Result<T> {
    if bytes.is_empty() {
        return Err(damaged(path, "it is empty"));
    }
    let mut document: Value = serde_json::from_slice(bytes).map_err(|error| damaged(path, error))?;
    match document.as_object_mut().and_then(|fields| fields.shift_remove("formatVersion")?.as_u64()) {
        // serde would quote the value, which may be a secret.
        Some(FORMAT_VERSION) => {
            serde_json::from_value(document).map_err(|_| damaged(path, "a field is missing or has the wrong type"))
        }
        Some(version) if version > FORMAT_VERSION => Err(newer(path, version)),
        _ => Err(damaged(path, "it has no format version")),
    }
}

fn damaged(path: &Path, reason: impl Display) -> Error {
    let remedy = if path == self::path(CONFIG) {
        "Run `nodeboot apply` with the node's input. That moves this file aside and saves the config again."
    } else {
        "Run `nodeboot repair` or `nodeboot apply` to move the damaged file aside."
    };
    Error::new(format!("{} is damaged: {reason}", path.display())).kind(ErrorKind::Damaged).remedy(remedy)
}

fn newer(path: &Path, version: u64) -> Error {
    let cause = format!(
        "{} has format version {version}, which is newer than this nodeboot's {FORMAT_VERSION}",
        path.display()
    );
    Error::input(cause).kind(ErrorKind::NewerFormat).remedy("Use the nodeboot release that wrote it, or a later one.")
}

/// Where the document called `name` is kept once it is found damaged. Only the latest such copy is.
pub fn damaged_path(name: &str) -> PathBuf {
    path(&format!("{name}.damaged"))
}

/// Moves a damaged document out of the way.
pub fn set_aside(root: &Root, name: &str) -> Result<()> {
    root.rename(&path(name), &damaged_path(name))
}

/// Sets a damaged document aside and stores `value` for it, in such a way that a kill never leaves neither.
pub fn replace_damaged(root: &Root, name: &str, value: &impl Serialize) -> Result<()> {
    root.stage_from(&path(name), &damaged_path(name), Attributes::mode(0o600))?.commit()?;
    root.write(&path(name), Attributes::mode(0o600), &encode(value)?)
}

/// A document as it is stored, with its format version.
pub fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Versioned<T> {
        format_version: u64,
        #[serde(flatten)]
        value: T,
    }
    serde_json::to_vec_pretty(&Versioned { format_version: FORMAT_VERSION, value })
        .with_context(|| "cannot encode a document")
}

/// Stores a document, unless the same one is there. A damaged one is set aside, and one of a newer format is an error.
pub fn save(root: &Root, name: &str, value: &impl Serialize) -> Result<()> {
    let path = path(name);
    let bytes = encode(value)?;
    if let Some(stored) = root.read(&path)? {
        if stored == bytes {
            return Ok(());
        }
        match decode::<Value>(&path, &stored) {
            Ok(_) => {}
            Err(error) if error.kind == ErrorKind::Damaged => return replace_damaged(root, name, value),
            Err(error) => return Err(error),
        }
    }
    prepare(root)?;
    root.write(&path, Attributes::mode(0o600), &bytes)
}

/// Makes the directory, which only root may enter.
pub fn prepare(root: &Root) -> Result<()> {
    match root.metadata(Path::new(DIRECTORY))? {
        Some(directory) if directory.mode() & 0o777 == 0o700 => Ok(()),
        _ => root.make_directory(Path::new(DIRECTORY), Attributes::mode(0o700)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn load_text(text: &str) -> Result<Option<Value>> {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        root.write(&path("a.json"), Attributes::mode(0o600), text.as_bytes()).unwrap();
        load(&root, "a.json")
    }

    #[test]
    fn a_document_is_read_without_its_format_version() {
        assert_eq!(load_text(r#"{"formatVersion": 1, "a": 2}"#).unwrap(), Some(json!({"a": 2})));
    }

    #[test]
    fn a_later_format_is_refused_with_a_remedy_and_is_not_called_damaged() {
        let error = load_text(r#"{"formatVersion": 2}"#).unwrap_err();
        assert!(error.cause.starts_with("/var/lib/nodeboot/a.json has format version 2"), "{error}");
        assert!(error.kind == ErrorKind::NewerFormat && error.remedy.is_some());
    }

    #[test]
    fn a_document_with_no_usable_version_is_damaged() {
        for text in ["", "\0\0", "[]", "{}", r#"{"formatVersion": "1"}"#, r#"{"formatVersion": 0}"#] {
            let error = load_text(text).unwrap_err();
            assert!(error.kind == ErrorKind::Damaged && error.remedy.is_some(), "{text}");
        }
    }

    #[test]
    fn saving_keeps_a_damaged_document_and_refuses_to_replace_a_newer_one() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        root.write(&path("a.json"), Attributes::mode(0o600), b"{").unwrap();
        assert_eq!(load_usable::<Value>(&root, "a.json").unwrap(), None);
        save(&root, "a.json", &json!({"a": 1})).unwrap();
        assert_eq!(root.text(damaged_path("a.json")).unwrap(), "{");
        assert_eq!(load(&root, "a.json").unwrap(), Some(json!({"a": 1})));

        let later = r#"{"formatVersion": 2}"#;
        root.write(&path("a.json"), Attributes::mode(0o600), later.as_bytes()).unwrap();
        assert!(load_usable::<Value>(&root, "a.json").is_err());
        assert_eq!(save(&root, "a.json", &json!({})).unwrap_err().kind, ErrorKind::NewerFormat);
        assert_eq!(root.text(path("a.json")).unwrap(), later);
    }

    #[test]
    fn saving_closes_the_directory_and_leaves_an_equal_document_alone() {
        let directory = tempfile::tempdir().unwrap();
        let root = Root::new(directory.path());
        let metadata = |path: &Path| root.metadata(path).unwrap().unwrap();
        root.make_directory(DIRECTORY.as_ref(), Attributes::mode(0o755)).unwrap();
        save(&root, "a.json", &json!({"a": 1})).unwrap();
        assert_eq!(metadata(DIRECTORY.as_ref()).mode() & 0o777, 0o700);

        let first = metadata(&path("a.json")).ino();
        save(&root, "a.json", &json!({"a": 1})).unwrap();
        assert_eq!(metadata(&path("a.json")).ino(), first);
    }
}
