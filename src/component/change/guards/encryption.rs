//! The refusal of etcd data that the API server could not decrypt. It would start on it, and never become ready.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::Value;

use super::installed::PodChange;
use super::keyring::{Keyring, Unreadable};
use crate::component::etcd::data;
use crate::engine::context::Context;
use crate::error::{Error, Result};
use crate::resource::wait::Probe;
use crate::secret::Secret;
use crate::spec::{Pairs, Spec, manifest, paths};
use crate::sys::abandonable;
use crate::sys::root::Root;

/// The API server's flag that names its encryption config, and that flag's name before 1.13.
const FLAGS: [&str; 2] = ["encryption-provider-config", "experimental-encryption-provider-config"];

/// The encryption config that a spec gives the API server.
struct Config {
    /// With none, the API server decrypts nothing.
    path: Option<PathBuf>,
    /// Its text, unless the file is somebody else's.
    text: Option<String>,
}

fn named_config(flags: &Pairs) -> Option<PathBuf> {
    FLAGS.into_iter().find_map(|flag| flags.value(flag)).filter(|path| !path.is_empty()).map(PathBuf::from)
}

impl Config {
    fn of(spec: &Spec) -> Self {
        let is_rendered = manifest::container(spec, "kube-apiserver").is_none();
        let mut flags = manifest::flags(spec, "kube-apiserver");
        if is_rendered && spec.file(paths::ENCRYPTION_CONFIG).is_some() {
            flags.set_default(FLAGS[0], paths::ENCRYPTION_CONFIG);
        }
        let path = named_config(&flags);
        let key = Value::from(spec.pki.encryption_key.as_ref().map_or("", Secret::expose)).to_string();
        let file = path.as_ref().and_then(|path| spec.file(path));
        Self { text: file.map(|file| file.text().replace(paths::ENCRYPTION_KEY_PLACEHOLDER, &key)), path }
    }

    /// `None` if the keys cannot be known, as when a hook is yet to write them.
    fn keyring(&self, root: &Root) -> Option<Keyring> {
        let Some(path) = &self.path else { return Some(Keyring::default()) };
        Keyring::parse(&self.text.clone().or_else(|| root.text(path))?)
    }

    /// Fails if `database` holds a value that this config cannot read. `what` is the database in words.
    async fn require_readable(&self, root: &Root, database: &Path, what: &str) -> Result<()> {
        let Some(keyring) = self.keyring(root) else { return Ok(()) };
        let database = root.join(database);
        let note = move |first: &mut Option<(String, Unreadable)>, path: &str, value: &[u8]| {
            if first.is_none() {
                *first = keyring.read(path, value).err().map(|reason| (path.into(), reason));
            }
        };
        // A database that cannot be read is etcd's to report.
        let Some((path, reason)) = abandonable(move || Ok(data::gather(&database, note).flatten())).await? else {
            return Ok(());
        };
        Err(Error::input(match reason {
            Unreadable::OtherKey { provider, name } => format!(
                "{what} is encrypted with another encryption key: this config's {provider} key `{name}` \
                 (pki.encryptionKey) does not decrypt {path}"
            ),
            Unreadable::UnknownKey { provider, name } => format!(
                "{what} is encrypted with another encryption key: {path} needs the {provider} key `{name}`, which \
                 this config does not have (pki.encryptionKey)"
            ),
            Unreadable::Plain => {
                format!(
                    "{what} contains {path} unencrypted, and the encryption config has no `identity` provider to \
                     read it"
                )
            }
        }))
    }
}

/// Fails if a master of this spec could not decrypt what `snapshot` holds.
pub async fn require_readable_snapshot(root: &Root, spec: &Spec, snapshot: &Path) -> Result<()> {
    let config = Config::of(spec);
    let read = config.require_readable(root, snapshot, &snapshot.display().to_string()).await;
    read.map_err(|error| {
        error.remedy(format!(
            "Restore a snapshot of this cluster, or first update {} with the encryption providers that were in use \
             when this snapshot was taken.",
            config.path.as_deref().unwrap_or(paths::ENCRYPTION_CONFIG.as_ref()).display()
        ))
    })
}

/// A probe that fails if the API server could not decrypt the member's data.
pub struct DataDecrypts {
    config: Config,
    database: PathBuf,
    api_server: PodChange,
}

impl DataDecrypts {
    /// The probe of a master of this spec.
    pub fn of(spec: &Spec, database: PathBuf, api_server: PodChange) -> Self {
        Self { config: Config::of(spec), database, api_server }
    }

    /// Whether the API server has this config already. The data, which may be large, is then not read.
    fn is_installed(&self, root: &Root) -> bool {
        let Config { path, text } = &self.config;
        let is_named = self.api_server.is_installed(root)
            || self.api_server.installed(root).is_some_and(|pod| named_config(&pod.flags) == *path);
        match (path, text) {
            (Some(path), Some(text)) => is_named && root.text(path).as_deref() == Some(text.trim()),
            _ => is_named,
        }
    }
}

#[async_trait]
impl Probe for DataDecrypts {
    async fn look(&self, cx: &Context) -> Result<()> {
        if self.is_installed(&cx.root) {
            return Ok(());
        }
        let member = self.database.ancestors().nth(2).unwrap_or(&self.database).display();
        self.config.require_readable(&cx.root, &self.database, "etcd's data").await.map_err(|error| {
            error.remedy(format!(
                "Apply the config that the data was written with; `nodeboot reset` saves the old keys in \
                 /var/lib/nodeboot/backups. To discard the data instead, stop etcd, move {member} aside and delete \
                 {}.",
                paths::ETCD_HAS_HAD_DATA
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::prelude::BASE64_STANDARD;

    use super::*;
    use crate::component::change::guards::installed::testing::{change, manifest_of};
    use crate::component::change::guards::keyring::testing::{PATH, stored};
    use crate::component::etcd::testing::database;
    use crate::engine::fixture::Fixture;
    use crate::spec::defaults;
    use crate::spec::testing::{facts, master};

    const DATABASE: &str = "/data/member/snap/db";

    fn master_with_key(byte: u8, settings: &[&str]) -> Spec {
        let key = format!("pki.encryptionKey={}", BASE64_STANDARD.encode([byte; 32]));
        defaults::complete(&master(&[&[key.as_str()], settings].concat()), &facts())
    }

    fn with_a_secret() -> Fixture {
        let machine = Fixture::new();
        machine.write(DATABASE, database("3.5.0", &[(PATH, &stored("secretbox"))]));
        machine
    }

    async fn guard(machine: &Fixture, spec: &Spec, installed: Option<String>) -> Result<()> {
        let pod = change(machine, "kube-apiserver", installed, manifest_of("new", ""));
        DataDecrypts::of(spec, DATABASE.into(), pod).look(&machine.cx).await
    }

    #[tokio::test]
    async fn kept_data_needs_its_own_key_which_the_refusal_names_and_does_not_show() {
        let machine = with_a_secret();
        guard(&machine, &master_with_key(7, &[]), None).await.unwrap();
        let error = guard(&machine, &master_with_key(8, &[]), None).await.unwrap_err();
        assert!(error.cause.contains("`first`") && error.cause.contains(PATH), "{error}");
        assert!(!error.cause.contains(&BASE64_STANDARD.encode([8; 32])));
        assert!(guard(&machine, &master_with_key(7, &["pki.encryptionKey=null"]), None).await.is_err());
    }

    #[tokio::test]
    async fn a_flag_that_takes_the_installed_config_away_is_refused() {
        let machine = with_a_secret();
        let installed = manifest_of("old", &format!("--encryption-provider-config={}", paths::ENCRYPTION_CONFIG));
        let spec = master_with_key(7, &["controlPlane.apiServer.flags={encryption-provider-config: ''}"]);
        assert!(guard(&machine, &spec, Some(installed)).await.is_err());
    }

    #[tokio::test]
    async fn any_key_will_do_for_no_data_and_for_a_secret_that_has_been_deleted() {
        let machine = Fixture::new();
        guard(&machine, &master_with_key(8, &[]), None).await.unwrap();
        machine.write(DATABASE, database("3.5.0", &[(PATH, &stored("secretbox")), (PATH, b"")]));
        guard(&machine, &master_with_key(8, &[]), None).await.unwrap();
    }

    #[tokio::test]
    async fn a_snapshot_is_judged_in_the_same_way() {
        let root = &with_a_secret();
        let restore =
            async |byte| require_readable_snapshot(&root.cx.root, &master_with_key(byte, &[]), DATABASE.as_ref()).await;
        restore(7).await.unwrap();
        assert!(restore(8).await.unwrap_err().cause.starts_with(DATABASE));
    }
}
