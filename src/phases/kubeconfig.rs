//! The admin user's kubeconfig. The kubelet's comes with the input's files.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::Builder;
use crate::config::{Owner, paths, yaml};
use crate::error::Result;
use crate::phase::Phase;
use crate::resource::entry::Folder;
use crate::resource::file::{File, Wanted};

pub fn add(plan: &mut Builder<'_>) -> Result<()> {
    let config = plan.config;
    let (Some(user), Some(pair)) = (&config.node.admin_user, &config.pki.admin) else { return Ok(()) };
    let (name, login) = (&config.cluster.name, config.cluster.admin_login());
    let server = config.cluster.admin_server.clone().map_or_else(|| plan.server(), Ok)?;
    let data = |pem: &str| BASE64_STANDARD.encode(pem);
    let cluster =
        json!({"name": name, "cluster": {"server": server, "certificate-authority-data": data(plan.ca.pem())}});
    let credentials =
        json!({"client-certificate-data": data(pair.cert.pem()), "client-key-data": data(pair.key.expose())});
    let login_entry = json!({"name": login, "user": credentials});
    let fresh = yaml::write(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [cluster],
        "users": [login_entry],
        "contexts": [{"name": name, "context": {"cluster": name, "user": login}}],
        "current-context": name,
    }))?;

    // These two entries are ours. The admin's own contexts and clusters are kept.
    let ours = [("clusters", cluster), ("users", login_entry)];
    let path = paths::admin_kubeconfig(user, plan.facts.admin_home.as_deref());
    let file = File::composed(&path, move |_, existing| {
        let text = String::from_utf8_lossy(existing.unwrap_or_default());
        let Some(old) = yaml::parse(&text).ok().filter(|old| ours.iter().all(|(list, _)| old[list].is_array())) else {
            return Ok(Wanted::Content(fresh.clone().into()));
        };
        let mut new = old.clone();
        for (list, entry) in &ours {
            let mut entries = new[list].as_array().cloned().unwrap_or_default();
            match entries.iter_mut().find(|other| other["name"] == entry["name"]) {
                Some(other) => other.clone_from(entry),
                None => entries.insert(0, entry.clone()),
            }
            new[list] = Value::Array(entries);
        }
        Ok(Wanted::Content(if new == old { text.into_owned() } else { yaml::write(&new)? }.into()))
    });
    let folder = Folder { mode: 0o700, owner: Owner::user(user), ..Folder::new(path.parent().unwrap_or(&path)) };
    let folder = plan.place(Phase::Kubeconfig, folder).point();
    plan.place(Phase::Kubeconfig, file.private().backed_up().owner(Owner::user(user))).after(folder);
    Ok(())
}
