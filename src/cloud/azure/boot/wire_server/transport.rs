//! The throw-away key to which the wire server encrypts the VM's certificates.
//!
//! They come as PKCS #12 within PKCS #7, in ciphers as old as triple DES. `openssl` opens them, as it does for
//! waagent, and so every image for Azure has it.

use std::path::PathBuf;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use tempfile::TempDir;

use crate::error::{Error, Result, ResultExt};
use crate::sys::process::Command;
use crate::sys::root::Root;
use crate::sys::system::System;
use crate::x509::Certificate;

/// A key and its certificate, in a private directory in memory that goes when this is dropped.
pub struct Transport<'a> {
    system: &'a System,
    directory: TempDir,
    certificate: Certificate,
}

impl<'a> Transport<'a> {
    /// Makes a new key.
    pub async fn new(root: &Root, system: &'a System) -> Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("nodeboot-transport-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let directory = builder.tempdir_in(root.join("/run")).with_context(|| "cannot create a directory in /run")?;
        let request = ["req", "-x509", "-nodes", "-newkey", "rsa:2048", "-subj", "/CN=LinuxTransport", "-keyout"];
        let pem = system.run(&Command::new("openssl").args(request).arg(directory.path().join("key"))).await?;
        let certificate =
            Certificate::try_from(pem).map_err(|error| Error::new(format!("openssl's output {error}")))?;
        Ok(Self { system, directory, certificate })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The certificate as the wire server takes it.
    pub fn recipient(&self) -> String {
        BASE64_STANDARD.encode(self.certificate.der())
    }

    /// The certificates in a message that was encrypted to this key. The private keys beside them are not read out.
    pub async fn open(&self, message: Vec<u8>) -> Result<Vec<Certificate>> {
        let decrypt =
            Command::new("openssl").args(["cms", "-decrypt", "-inform", "DER", "-inkey"]).arg(self.path("key"));
        self.system.run(&decrypt.arg("-out").arg(self.path("bundle")).stdin(message)).await?;
        let unpack = Command::new("openssl").args(["pkcs12", "-nokeys", "-passin", "pass:", "-in"]);
        Ok(Certificate::all_in(&self.system.run(&unpack.arg(self.path("bundle"))).await?))
    }
}
