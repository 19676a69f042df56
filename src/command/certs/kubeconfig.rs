//! `certs kubeconfig`: a person's login, which ends by itself and has only the rights that are bound to it.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use crate::command::session::require_root;
use crate::command::{CommandError, load};
use crate::error::{Error, Result, ResultExt};
use crate::facts;
use crate::spec::node::Node;
use crate::spec::{kubeconfig, yaml};
use crate::sys::root::{Attributes, Root};
use crate::x509::{Authority, KeyPair};

/// Whom a login is for.
pub struct Request {
    pub user: String,
    pub groups: Vec<String>,
    pub lifetime: Duration,
    /// A new file for it.
    pub out: Option<PathBuf>,
}

/// A login that has been made.
#[derive(Serialize)]
pub struct Login {
    pub user: String,
    pub groups: Vec<String>,
    /// RFC 3339, in UTC.
    pub expires: String,
    /// The file that has it, if one was asked for.
    pub path: Option<PathBuf>,
    /// Otherwise its text.
    pub kubeconfig: Option<String>,
    pub warnings: Vec<String>,
}

/// Makes a login with this master's CA.
pub fn issue(request: Request) -> Result<Login, CommandError> {
    require_root()?;
    let root = Root::system();
    let node =
        if facts::is_kubeadms(&root) { load::installed_node(None)?.node } else { load::saved_node_alone(&root)?.0 };
    let mut login = login_for(&node, &request)?;
    if let Some(out) = request.out {
        let path = std::path::absolute(out).with_context(|| "--out")?;
        if root.exists(&path) {
            return Err(Error::input(format!("{} already exists", path.display()))
                .remedy("Pass --out a file name that does not exist yet.")
                .into());
        }
        root.write(&path, Attributes::mode(0o600), login.kubeconfig.take().unwrap_or_default().as_bytes())?;
        login.path = Some(path);
    }
    Ok(login)
}

fn login_for(node: &Node, Request { user, groups, lifetime, .. }: &Request) -> Result<Login> {
    for name in groups.iter().chain([user]) {
        require_personal(name)?;
    }
    let key = node.spec.pki.ca_key.clone();
    let key = key
        .ok_or_else(|| Error::input("this node does not hold the CA's private key").remedy("Run this on a master."))?;
    let ca = Authority { lifetime: *lifetime, ..Authority::existing(KeyPair { cert: node.ca.clone(), key })? };
    let pair = ca.person(user, groups)?;

    let cluster = &node.spec.cluster;
    let server = cluster.admin_server.as_deref().or(cluster.server.as_deref()).unwrap_or(&node.server);
    let mut document = kubeconfig::document(cluster, server, &node.ca, kubeconfig::by_pair(&pair));
    document["users"][0]["name"] = json!(user);
    document["contexts"][0]["context"]["user"] = json!(user);
    let mut warnings = Vec::new();
    if node.etcd_member().is_some() && node.spec.pki.etcd_ca.is_none() {
        warnings.push(
            "etcd shares the cluster's CA, so anyone who has this kubeconfig and can reach etcd's port can \
             also log in to etcd"
                .into(),
        );
    }
    Ok(Login {
        user: user.clone(),
        groups: groups.clone(),
        expires: humantime::format_rfc3339_seconds(pair.cert.not_after).to_string(),
        path: None,
        kubeconfig: Some(yaml::write(&document)?),
        warnings,
    })
}

/// Refuses Kubernetes' own users and groups. No binding limits `system:masters`, and a certificate cannot be revoked.
fn require_personal(name: &str) -> Result<()> {
    if name.starts_with("system:") {
        return Err(Error::input(format!(
            "{name} is reserved for Kubernetes, and cannot be used in a personal kubeconfig"
        ))
        .remedy("Use a group of your own, and grant it a role with `kubectl create clusterrolebinding`."));
    }
    if name.is_empty() || name.trim() != name || name.contains(char::is_control) {
        return Err(Error::input(format!("{name:?} is not a name that a user or group can have")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::defaults::complete;
    use crate::spec::testing::{CA, facts, master};

    fn login(user: &str, group: &str) -> Result<Login> {
        let node = Node::resolve(complete(&master(&[]), &facts()), &facts()).unwrap();
        login_for(
            &node,
            &Request { user: user.into(), groups: vec![group.into()], lifetime: Duration::from_secs(60), out: None },
        )
    }

    #[test]
    fn a_login_is_the_clusters_and_never_one_of_kubernetes_own() {
        let pair = kubeconfig::pair_in(&login("ann: #1", "ops").unwrap().kubeconfig.unwrap(), "ann: #1").unwrap();
        assert!(pair.cert.is_issued_by(&CA.pair.cert) && pair.cert.common_name == "ann: #1");
        for (user, group) in
            [("ann", "system:masters"), ("system:kube-controller-manager", "ops"), ("", "ops"), ("ann", " ops")]
        {
            assert!(login(user, group).is_err(), "{user} {group}");
        }
    }
}
