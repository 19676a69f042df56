//! `certs cloud-secret`: a service principal's new secret.

use std::path::Path;

use serde_json::{Value, json};

use crate::command::etcd::resume;
use crate::command::load::{Inputs, Purpose};
use crate::command::session::Session;
use crate::command::{CommandError, load, saved};
use crate::engine::options::RunOptions;
use crate::engine::record::Record;
use crate::error::{Error, Result};
use crate::input::file::read_verbatim;
use crate::secret::Secret;
use crate::spec::{Spec, WaitFor};

/// Puts the secret in `file` into the saved config and azure.json, and restarts what reads it.
pub async fn replace(session: &mut Session, client_id: Option<String>, file: &Path) -> Result<Record, CommandError> {
    let secret = read_secret(file)?;
    resume::finish(session).await?;
    let overlay = settings(&saved::load(&session.root, None)?.given, client_id, &secret)?;
    let purpose = Purpose::Maintenance { wait: Some(WaitFor::Kubelet) };
    let loaded = load::load(&Inputs { overlay, ..Inputs::default() }, purpose)?;
    Ok(session.run_node(loaded, RunOptions { backs_up_all: true, ..RunOptions::default() }).await)
}

fn read_secret(file: &Path) -> Result<Secret> {
    let text = read_verbatim(file).map_err(|error| Error::from(error).context(file.display()))?;
    let line = text.trim_end_matches(['\r', '\n']);
    if line.is_empty() || line.contains('\n') {
        return Err(Error::input(format!("{} must contain only the secret, on one line", file.display())));
    }
    Ok(Secret::new(line))
}

/// The settings that change. The registry's login is among them if it is the service principal's.
fn settings(spec: &Spec, client_id: Option<String>, secret: &Secret) -> Result<Value> {
    let Some(azure) = spec.azure.as_ref().filter(|azure| azure.uses_secret()) else {
        return Err(Error::input("this node does not use a client secret to log in to its cloud"));
    };
    let id = client_id.unwrap_or_else(|| azure.client_id.clone());
    let mut settings = json!({"azure": {"clientId": id, "clientSecret": secret.expose()}});
    if let Some(login) = &spec.runtime.registry_login
        && azure.client_secret.as_ref() == Some(&login.password)
    {
        settings["runtime"] = json!({"registryLogin": {"username": id, "password": secret.expose()}});
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_registrys_login_changes_only_if_it_was_the_old_secret() {
        let login_after = |password: &str| {
            let azure = serde_json::from_value(json!({"clientId": "id", "clientSecret": "old"})).unwrap();
            let mut spec = Spec { azure, ..Spec::default() };
            let login = json!({"server": "registry.test", "username": "id", "password": password});
            spec.runtime.registry_login = serde_json::from_value(login).unwrap();
            settings(&spec, None, &Secret::new("new")).unwrap()["runtime"]["registryLogin"].clone()
        };
        assert_eq!(login_after("old"), json!({"username": "id", "password": "new"}));
        assert_eq!(login_after("its own"), Value::Null);
    }

    #[test]
    fn a_secret_is_one_line_with_its_spaces() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let read = |text: &str| {
            std::fs::write(&file, text).unwrap();
            read_secret(file.path()).ok()
        };
        assert_eq!(read(" a b \r\n"), Some(Secret::new(" a b ")));
        assert_eq!(read("\n"), None);
        assert_eq!(read("a\nb\n"), None);
    }
}
