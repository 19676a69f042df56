//! The goal state's certificates, in the platform's own wrapping: PKCS #12 with triple DES, within PKCS #7.

use std::fs;
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use crate::harness::Output;
use crate::support::http::{Reply, Request};

/// `admin` wraps the admin's SSH key, `extension` opens protected settings, and `stamp` is a Stack's root CA.
pub struct Certificates(TempDir);

impl Certificates {
    /// `admin_key` is a private RSA key in PEM.
    pub fn new(admin_key: &str) -> Arc<Self> {
        let certificates = Self(tempfile::tempdir().unwrap());
        fs::write(certificates.0.path().join("admin.key"), admin_key).unwrap();
        certificates.sh("leaf='-addext basicConstraints=CA:FALSE'
            openssl req -x509 -key admin.key -subj /CN=admin $leaf -out admin.crt
            openssl req -x509 -nodes -newkey rsa:2048 -keyout extension.key -subj /CN=extension $leaf -out extension.crt
            openssl req -x509 -nodes -newkey rsa:2048 -keyout stamp.key -subj /CN=stamp -out stamp.crt
            cat admin.crt stamp.crt >others
            openssl pkcs12 -export -inkey extension.key -in extension.crt -certfile others -passout pass: \
                -keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1 -out bundle");
        Arc::new(certificates)
    }

    /// Runs a script beside the files, which are `NAME.crt` and `NAME.key`.
    pub fn sh(&self, script: &str) -> String {
        let mut command = Command::new("bash");
        Output::of(command.args(["-euo", "pipefail", "-c", script]).current_dir(&self.0)).exits(0).stdout.trim().into()
    }

    pub fn fingerprint(&self, name: &str) -> String {
        self.sh(&format!("openssl x509 -in {name}.crt -noout -fingerprint -sha1 | cut -d= -f2 | tr -d :"))
    }

    /// An extension's protected settings, as the goal state carries them.
    pub fn protect(&self, settings: &str) -> String {
        fs::write(self.0.path().join("settings"), settings).unwrap();
        self.sh("openssl cms -encrypt -binary -des3 -in settings -outform DER extension.crt | base64 -w0")
    }

    /// The document, encrypted to the certificate that the request brings. As on Azure, it names that by its key's id.
    pub(super) fn reply(&self, request: &Request, ciphers: &[&str]) -> Reply {
        let cipher = request.headers.get("x-ms-cipher-name").filter(|name| ciphers.contains(&name.as_str()));
        let (Some(cipher), Some(recipient)) = (cipher, request.headers.get("x-ms-guest-agent-public-x509-cert")) else {
            return Reply::status(400);
        };
        let option = if cipher == "DES_EDE3_CBC" { "-des3" } else { "-aes128" };
        let data = self.sh(&format!(
            "recipient=$(mktemp -p .); base64 -d <<<'{recipient}' | openssl x509 -inform DER -out $recipient
            openssl cms -encrypt -binary -keyid {option} -in bundle -outform DER $recipient | base64 -w64"
        ));
        Reply::ok(format!(
            "<?xml version=\"1.0\" encoding=\"utf-8\"?><CertificateFile><Version>2012-11-30</Version>\
             <Incarnation>1</Incarnation><Format>Pkcs7BlobWithPfxContents</Format><Data>{data}\n</Data></CertificateFile>"
        ))
    }
}
