//! Reading the keys that are installed. A file that cannot be read counts as missing, so that the input can replace it.

use std::path::Path;

use crate::sys::root::Root;
use crate::x509::Certificate;

/// How each message about something that is kept ends.
pub const HOW_TO_REPLACE: &str = "pass --replace-pki to install the input's credentials instead";

/// A file's content.
pub fn bytes(root: &Root, path: impl AsRef<Path>) -> Option<Vec<u8>> {
    root.read(path.as_ref()).ok().flatten()
}

/// The certificate in a file's content, if it is whole.
pub fn parse_certificate(pem: Vec<u8>) -> Option<Certificate> {
    String::from_utf8(pem).ok()?.try_into().ok()
}
