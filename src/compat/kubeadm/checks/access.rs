//! Whole credentials that lead nowhere: a kubeconfig with a dead address, and an admin with no rights.

use std::collections::BTreeMap;
use std::path::PathBuf;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde_json::json;

use crate::compat::kubeadm::kubeconfig::Kubeconfig;
use crate::compat::kubeadm::node;
use crate::compat::kubeadm::paths::SUPER_ADMIN_KUBECONFIG;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, Treatment, ask};
use crate::component::control_plane::access;
use crate::component::control_plane::client::Api;
use crate::engine::context::Context;
use crate::error::Result;
use crate::spec::paths;

/// kubeadm's name for the admin's group, and for the binding that gives it its rights.
const ADMINS: &str = "kubeadm:cluster-admins";
const BINDINGS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";

/// Check `kubeadm.servers`: On a kubeadm master: a kubeconfig whose server is unreachable, although the master's own
/// API server answers. For `admin.conf` this is a warning.
pub struct Servers;

#[async_trait]
impl Check for Servers {
    fn id(&self) -> &'static str {
        "kubeadm.servers"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = node::of(cx)?;
        if !node.is_master() {
            return Err(NotRun::DoesNotApply);
        }
        let own = access::api(node);
        ask(own.connect(&cx.root)?.time()).await?;

        let mut files = Vec::from(["admin", "controller-manager", "scheduler"].map(paths::kubeconfig));
        files.push(node::kubelet_kubeconfig(&node.spec));
        let mut users = BTreeMap::<String, Vec<PathBuf>>::new();
        for path in files {
            if let Some(server) = Kubeconfig::read(&cx.root, &path).as_ref().and_then(Kubeconfig::server) {
                users.entry(server.to_owned()).or_default().push(path);
            }
        }
        users.remove(&own.url);

        let mut findings = Vec::new();
        for (url, files) in users {
            let server = Api { url, ..own.clone() }.connect(&cx.root)?;
            let Err(error) = ask(server.time()).await else { continue };
            for path in files {
                // Azure's internal load balancer does not carry a master's own requests back to it.
                let is_admins = path == paths::kubeconfig("admin");
                let observe = if is_admins { Finding::warning } else { Finding::fault };
                let problem = format!(
                    "points to a server that cannot be reached, although this master's own API server answers: \
                     {error}"
                );
                let fix = "correct its `server` and restart the program that reads it, or fix the load balancer";
                findings.push(observe(Layer::Files, path.display().to_string(), problem).fix(fix));
            }
        }
        Ok(findings)
    }
}

/// Check `kubeadm.admin-rights`: On a kubeadm node: an `admin.conf` with no permissions, because the ClusterRoleBinding
/// `kubeadm:cluster-admins` is gone.
///
/// From 1.29 on its rights rest on one binding.
pub struct AdminRights;

#[async_trait]
impl Check for AdminRights {
    fn id(&self) -> &'static str {
        "kubeadm.admin-rights"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = node::of(cx)?;
        if node.spec.pki.admin.is_none() {
            return Err(NotRun::DoesNotApply);
        }
        let mut api = access::api(node);
        let reply = ask(api.connect(&cx.root)?.request(Method::GET, &format!("{BINDINGS}/{ADMINS}"), None)).await?;
        if reply.status != StatusCode::FORBIDDEN {
            return Ok(Vec::new());
        }
        let problem = format!("has no rights in the cluster; the ClusterRoleBinding {ADMINS} should grant them");
        let fault = Finding::fault(Layer::Credentials, paths::ADMIN_KUBECONFIG, problem);
        let super_admin = Kubeconfig::read(&cx.root, SUPER_ADMIN_KUBECONFIG.as_ref());
        api.tls.identity = super_admin.and_then(|config| config.pair(&cx.root));
        Ok(vec![if api.tls.identity.is_some() {
            fault.cure(Cure::treat(Bind(api)))
        } else {
            fault.fix("run `kubeadm init phase kubeconfig super-admin` on a master, and then `nodeboot repair` there")
        }])
    }
}

/// Makes the binding, as a user who needs none.
struct Bind(Api);

impl std::fmt::Debug for Bind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Bind").field(&self.0.url).finish()
    }
}

#[async_trait]
impl Treatment for Bind {
    fn summary(&self) -> String {
        "recreate the ClusterRoleBinding, using super-admin.conf".into()
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let group = "rbac.authorization.k8s.io";
        let binding = json!({
            "metadata": {"name": ADMINS},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"apiGroup": group, "kind": "Group", "name": ADMINS}],
        });
        self.0.connect(&cx.root)?.request(Method::POST, BINDINGS, Some(&binding)).await?.object().map(drop)
    }
}
