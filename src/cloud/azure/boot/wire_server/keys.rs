//! The admin's SSH keys, from the goal state's certificates.
//!
//! A real disc names a key only by the fingerprint of a certificate that wraps it, and a Stack may have no IMDS to ask.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::client::{Reply, WireServer};
use super::transport::Transport;
use crate::cloud::boot::{BootContext, Waiter};
use crate::error::{Error, Result};
use crate::input::decode;
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::spec::Problems;
use crate::spec::machine::{Instance, Stage};
use crate::sys::store::state;
use crate::sys::system::System;
use crate::x509::Certificate;

const RETRIES: Backoff = Backoff::STEADY.timeout(Duration::from_secs(300));
/// The ciphers to ask for, in order. An older host knows only the second, which FIPS mode forbids.
const CIPHERS: [&str; 2] = ["AES128_CBC", "DES_EDE3_CBC"];

/// The keys that the goal state gave, kept so that no later boot depends on it. This is a stored format.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedKeys {
    instance_id: String,
    /// Each key in OpenSSH's form, by its fingerprint.
    keys: BTreeMap<String, String>,
}

impl SavedKeys {
    const FILE: &str = "goal-state-keys.json";

    /// Keeps the keys that the disc names. The goal state also holds the certificates of extensions and of the stamp.
    fn learn(&mut self, certificates: &[Certificate], wanted: &[String]) {
        for certificate in certificates {
            let fingerprint = certificate.thumbprint();
            if wanted.contains(&fingerprint)
                && let Some(key) = certificate.ssh_key()
            {
                self.keys.insert(fingerprint, key);
            }
        }
    }

    /// Gives the instance each key that it lacks and that is known.
    fn fill(&self, instance: &mut Instance) {
        for (fingerprint, key) in &self.keys {
            if instance.missing_keys.contains(fingerprint) {
                instance.missing_keys.retain(|missing| missing != fingerprint);
                instance.keys.push(key.clone());
            }
        }
    }
}

/// Adds to `instance` the keys that it knows only by their fingerprints. One that cannot be had is a warning.
pub async fn complete(
    instance: &mut Instance,
    cx: &BootContext,
    system: &System,
    waiter: &mut Waiter,
    problems: &mut Problems,
) -> Result<()> {
    if instance.missing_keys.is_empty() {
        return Ok(());
    }
    // A captured image brings the keys of another VM.
    let mut saved = state::load_usable::<SavedKeys>(&cx.root, SavedKeys::FILE)?
        .filter(|saved| saved.instance_id == instance.id)
        .unwrap_or_else(|| SavedKeys { instance_id: instance.id.clone(), keys: BTreeMap::new() });
    saved.fill(instance);
    if cx.stage != Stage::Network || instance.missing_keys.is_empty() {
        return Ok(());
    }
    let cause = match waiter.run("SSH keys", async |reporter| certificates(cx, system, reporter).await).await {
        Ok(certificates) => {
            saved.learn(&certificates, &instance.missing_keys);
            saved.fill(instance);
            if let Err(error) = state::save(&cx.root, SavedKeys::FILE, &saved) {
                problems.warn("SSH keys", error.cause);
            }
            "the wire server's goal state has no certificate for that key".to_owned()
        }
        Err(error) if error.kind.is_stop() => return Err(error),
        Err(error) => error.cause,
    };
    for fingerprint in &instance.missing_keys {
        problems.warn("SSH keys", format!("the key with the fingerprint {fingerprint} is not installed: {cause}"));
    }
    Ok(())
}

/// Every certificate of the goal state.
async fn certificates(cx: &BootContext, system: &System, reporter: &Reporter) -> Result<Vec<Certificate>> {
    let server = WireServer::of(cx)?;
    let transport = Transport::new(&cx.root, system).await?;
    let attempt = || async { download(&server, &transport).await.map_err(|error| server.blame(error)) };
    reporter.retry(RETRIES, attempt).await
}

async fn download(server: &WireServer, transport: &Transport<'_>) -> Result<Vec<Certificate>> {
    let goal_state = server.goal_state().await?;
    goal_state.required("Incarnation")?;
    let Some(address) = goal_state.field("Certificates")? else { return Ok(Vec::new()) };
    let with_cipher =
        async |cipher| open(&server.certificates(&address, cipher, &transport.recipient()).await?, transport).await;
    let [newer, older] = CIPHERS;
    match with_cipher(newer).await {
        Ok(certificates) => Ok(certificates),
        Err(_) => with_cipher(older).await,
    }
}

async fn open(document: &Reply, transport: &Transport<'_>) -> Result<Vec<Certificate>> {
    let Some(data) = document.field("Data")? else { return Ok(Vec::new()) };
    let message =
        decode::base64(data.as_bytes()).map_err(|error| Error::new(format!("its certificate data {error}")))?;
    transport.open(message).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::{KeyType, self_signed_server};

    #[test]
    fn only_the_keys_that_the_disc_names_are_taken_and_the_others_stay_missing() {
        let [admins, extensions] =
            ["a", "b"].map(|name| self_signed_server(name, Vec::new(), KeyType::Rsa).unwrap().cert);
        let mut instance = Instance { missing_keys: vec![admins.thumbprint(), "0A1B".into()], ..Instance::default() };
        let mut saved = SavedKeys { instance_id: String::new(), keys: BTreeMap::new() };

        saved.learn(&[extensions, admins.clone()], &instance.missing_keys);
        saved.fill(&mut instance);

        assert_eq!(instance.keys, [admins.ssh_key().unwrap()]);
        assert_eq!(instance.missing_keys, ["0A1B"]);
        assert_eq!(saved.keys.len(), 1);
    }
}
