//! The host keys that user data gives.

use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::resource::file::File;
use crate::spec::machine::HostKey;
use crate::sys::process::Command;
use crate::sys::root::Attributes;

const DIRECTORY: &str = "/etc/ssh";
/// Where a key is tried. `ssh-keygen` reads one only from a file.
const TRIAL: &str = "/run/nodeboot/host-key";

/// Host keys in the place of the machine's own. If one of them cannot be used, sshd keeps all that it has.
pub struct GivenHostKeys {
    pub keys: Vec<HostKey>,
    /// Keys of other algorithms stay.
    pub keeps_others: bool,
}

fn path(key: &HostKey, suffix: &str) -> PathBuf {
    format!("{DIRECTORY}/ssh_host_{}_key{suffix}", key.algorithm).into()
}

/// The public key, once `ssh-keygen` has shown that the private one works and goes with it.
async fn public_key(cx: &Context, key: &HostKey) -> Result<String> {
    cx.root.write(Path::new(TRIAL), Attributes::mode(0o600), key.private.expose().as_bytes())?;
    let derived = cx.system.run(&Command::new("ssh-keygen").args(["-y", "-P", "", "-f", TRIAL])).await;
    cx.root.remove(Path::new(TRIAL))?;
    let derived = derived.map_err(|error| error.context(format!("{}_private cannot be used", key.algorithm)))?;
    let Some(given) = &key.public else { return Ok(format!("{}\n", derived.trim_end())) };
    if !given.split_whitespace().take(2).eq(derived.split_whitespace().take(2)) {
        return Err(Error::new(format!("{0}_public does not match {0}_private", key.algorithm)));
    }
    Ok(given.clone())
}

/// sshd's settings with a line for each certificate. They go to the top, ahead of any `Match` section.
fn naming_certificates(certificates: Vec<PathBuf>) -> File {
    File::edited(format!("{DIRECTORY}/sshd_config"), move |text| {
        let text = text?;
        let lines = certificates.iter().map(|path| format!("HostCertificate {}\n", path.display()));
        Some(lines.filter(|line| !text.split_inclusive('\n').any(|old| old == line)).collect::<String>() + text)
    })
}

#[async_trait]
impl Resource for GivenHostKeys {
    async fn check(&self, _: &Context) -> Result<Status> {
        let algorithms: Vec<_> = self.keys.iter().map(|key| key.algorithm).collect();
        Ok(Status::differs(ChangeKind::Other, format!("install {}", algorithms.join(", "))))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let mut files = Vec::new();
        let mut certificates = Vec::new();
        for key in &self.keys {
            files.push((path(key, ".pub"), 0o644, public_key(cx, key).await?));
            files.push((path(key, ""), 0o600, key.private.expose().to_owned()));
            if let Some(certificate) = &key.certificate {
                certificates.push(path(key, "-cert.pub"));
                files.push((path(key, "-cert.pub"), 0o644, certificate.clone()));
            }
        }
        for (path, mode, text) in &files {
            cx.write(|| cx.root.write(path, Attributes::mode(*mode), text.as_bytes())).await?;
        }
        for other in cx.root.list(DIRECTORY) {
            let is_key = other.to_string_lossy().contains("/ssh_host_");
            if is_key && !self.keeps_others && files.iter().all(|(path, ..)| *path != other) {
                cx.root.remove(&other)?;
            }
        }
        if certificates.is_empty() { Ok(()) } else { naming_certificates(certificates).apply(cx).await }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::secret::Secret;

    #[tokio::test]
    async fn sshd_keeps_its_keys_if_a_given_one_is_unreadable_or_not_a_pair() {
        let public = Some("ssh-ed25519 AAAA\n".into());
        let key = HostKey { algorithm: "ed25519", private: Secret::new("given"), public, certificate: None };
        let given = GivenHostKeys { keys: vec![key], keeps_others: false };
        let machine = Fixture::new();
        machine.write("/etc/ssh/ssh_host_rsa_key", "own");

        machine.programs.fails("ssh-keygen", 255, "invalid format");
        assert!(machine.converge(&given).await.is_err());
        machine.programs.prints("ssh-keygen", "ssh-ed25519 BBBB");
        assert!(machine.converge(&given).await.is_err());
        assert_eq!(machine.cx.root.list(DIRECTORY), [Path::new("/etc/ssh/ssh_host_rsa_key")]);
        assert_eq!(machine.read(TRIAL), None);

        machine.programs.prints("ssh-keygen", "ssh-ed25519 AAAA comment");
        machine.converge(&given).await.unwrap();
        assert_eq!(machine.read("/etc/ssh/ssh_host_ed25519_key").unwrap(), "given");
        assert_eq!(machine.read("/etc/ssh/ssh_host_rsa_key"), None);
    }
}
