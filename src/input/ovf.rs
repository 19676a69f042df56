//! `ovf-env.xml`, from Azure's provisioning disc.

use roxmltree::{Document, Node};

use super::decode;
use crate::error::{Error, Result};
use crate::secret::Secret;
use crate::spec::machine::Instance;

/// The saved copy's path. waagent looks for it there, and it is found there again once the disc is gone.
pub const SAVED: &str = "/var/lib/waagent/ovf-env.xml";
const HIDDEN_PASSWORD: &str = "REDACTED";

/// A parsed `ovf-env.xml`.
pub struct Ovf {
    /// What it says of the VM. That has no id.
    pub instance: Instance,
    /// The document without its password.
    pub redacted: String,
}

/// Parses the document. An error's message is written to follow the file's name.
pub fn read(bytes: &[u8]) -> Result<Ovf> {
    let source = decode::characters(bytes)?;
    let document =
        Document::parse(&source).map_err(|error| Error::input(format!("is not valid XML at {}", error.pos())))?;
    let root = document.root();
    if flag(root, "PreprovisionedVm") == Some(true) {
        return Err(Error::input("is for a pre-provisioned VM, which nodeboot cannot provision"));
    }
    let mut keys = Vec::new();
    let mut missing_keys = Vec::new();
    for key in root.descendants().filter(|node| node.tag_name().name() == "PublicKey") {
        if let Some(value) = text(key, "Value") {
            keys.push(value.trim().into());
        } else if let Some(fingerprint) = text(key, "Fingerprint") {
            missing_keys.push(fingerprint.trim().to_uppercase());
        }
    }
    let password = text(root, "UserPassword").filter(|password| *password != HIDDEN_PASSWORD);
    let allows_passwords = match flag(root, "DisableSshPasswordAuthentication") {
        Some(is_disabled) => Some(!is_disabled),
        None if password.is_some() => Some(true),
        None => None,
    };
    let user_data = decode::base64(text(root, "CustomData").unwrap_or("").as_bytes())
        .map_err(|error| Error::input(format!("its CustomData {error}")))?;
    let instance = Instance {
        id: String::new(),
        hostname: text(root, "HostName").map(|name| name.trim().into()),
        admin: text(root, "UserName").map(|name| name.trim().into()),
        password: password.map(Secret::new),
        allows_passwords,
        keys,
        missing_keys,
        user_data,
        meta_data: serde_json::Map::new(),
    };
    let redacted = match find(root, "UserPassword") {
        Some(element) if password.is_some() => hide_password(&source, element)?,
        _ => source.clone(),
    };
    Ok(Ovf { instance, redacted })
}

/// Edits the text and not the tree, so that every other byte stays as it was.
fn hide_password(source: &str, element: Node<'_, '_>) -> Result<String> {
    let start = element.range().start;
    let whole = &source[element.range()];
    let (Some(opening_tag_end), Some(closing_tag)) = (whole.find('>'), whole.rfind('<')) else {
        return Err(Error::input("has a malformed UserPassword element"));
    };
    let mut redacted = source.to_owned();
    redacted.replace_range(start + opening_tag_end + 1..start + closing_tag, HIDDEN_PASSWORD);
    Ok(redacted)
}

/// Prefixes vary, so elements go by their local names.
fn find<'a>(within: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    within.descendants().find(|node| node.tag_name().name() == name)
}

fn text<'a>(within: Node<'a, 'a>, name: &str) -> Option<&'a str> {
    find(within, name)?.text().filter(|text| !text.trim().is_empty())
}

fn flag<'a>(within: Node<'a, 'a>, name: &str) -> Option<bool> {
    text(within, name).map(|value| value.trim().eq_ignore_ascii_case("true"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_redacted_copy_reads_as_having_no_password() {
        let ovf = read(b"<E><UserName> me </UserName><UserPassword>a&amp;b</UserPassword></E>").unwrap();
        assert_eq!(ovf.instance.password.unwrap().expose(), "a&b");
        assert_eq!(ovf.instance.allows_passwords, Some(true));
        assert_eq!(ovf.redacted, "<E><UserName> me </UserName><UserPassword>REDACTED</UserPassword></E>");
        let again = read(ovf.redacted.as_bytes()).unwrap().instance;
        assert!(again.password.is_none() && again.allows_passwords.is_none());
    }

    #[test]
    fn a_key_that_is_named_only_by_its_fingerprint_is_noticed() {
        let keys =
            "<PublicKey><Fingerprint> 0a </Fingerprint></PublicKey><PublicKey><Value>ssh-rsa B </Value></PublicKey>";
        let instance = read(format!("<E>{keys}</E>").as_bytes()).unwrap().instance;
        assert_eq!(instance.missing_keys, ["0A"]);
        assert_eq!(instance.keys, ["ssh-rsa B"]);
    }
}
