//! What a load gives.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::merge;
use crate::compat::kubeadm;
use crate::component::change::leftovers::made::Earlier;
use crate::component::change::leftovers::made::Transition;
use crate::engine::claim::Claim;
use crate::engine::plan::Plan;
use crate::error::{Error, Result};
use crate::facts::Facts;
use crate::input::Reference;
use crate::plans;
use crate::secret::Redactor;
use crate::spec::node::Node;
use crate::spec::{Capability, Problem, ProblemKind, Problems, Spec, document, paths};
use crate::sys::root::Root;
use crate::x509::Certificate;

/// A node's input, checked and planned.
pub struct Loaded {
    /// The spec as it is saved: without what follows from it, and without what holds for this run alone.
    pub given: Spec,
    pub node: Node,
    /// The values that were given as `{file: ...}` or `{env: ...}`.
    pub references: Vec<Reference>,
    pub facts: Facts,
    pub secrets: Redactor,
    /// The warnings about the input. It has no errors.
    pub problems: Problems,
    /// The errors that a load for maintenance passed over.
    pub overlooked: Vec<Problem>,
    /// What the saved config has put on the node. `None` if this is that config.
    pub saved_claims: Option<BTreeSet<Claim>>,
    /// What earlier configs have put on the node.
    pub earlier: Earlier,
    pub plan: Plan,
    /// What else the user data asks for, if the config is one of its parts.
    pub user_data: Option<Value>,
}

/// What an input turned out to describe.
pub enum Planned {
    /// A master or an agent.
    Node(Box<Loaded>),
    /// User data that has no Kubernetes in it.
    UserData { hostname: String, plan: Box<Plan>, problems: Problems, listing: Value, secrets: Redactor },
}

impl Planned {
    /// The steps that the input asks for.
    pub fn plan(&self) -> &Plan {
        match self {
            Self::Node(loaded) => &loaded.plan,
            Self::UserData { plan, .. } => plan,
        }
    }

    /// What was found wrong with the input, all of it warnings.
    pub fn problems(&self) -> &Problems {
        match self {
            Self::Node(loaded) => &loaded.problems,
            Self::UserData { problems, .. } => problems,
        }
    }

    /// All that the input asks of a first boot, if it is user data.
    pub fn listing(&self) -> Option<&Value> {
        match self {
            Self::Node(loaded) => loaded.user_data.as_ref(),
            Self::UserData { listing, .. } => Some(listing),
        }
    }

    /// The warnings, each as one line.
    pub fn warnings(&self) -> Vec<String> {
        self.problems().warnings.iter().map(ToString::to_string).collect()
    }

    /// The node, or an error for a command that has no use for user data alone.
    pub fn require_node(self) -> Result<Loaded> {
        match self {
            Self::Node(loaded) => Ok(*loaded),
            Self::UserData { .. } => Err(Error::input("this custom data alone does not describe a Kubernetes node")
                .remedy("Add --cse-env or --cse-command FILE, or use `nodeboot boot`.")),
        }
    }
}

impl Loaded {
    /// The warnings, each as one line.
    pub fn warnings(&self) -> Vec<String> {
        self.problems.warnings.iter().map(ToString::to_string).collect()
    }

    /// What running this config in place of the saved one does to the node's claims. `None` if it is that config.
    pub fn transition(&self) -> Option<Transition> {
        let follows_cloud_init = self.facts.is_first_run() && self.facts.installed.has_cloud_init;
        Some(Transition { old: self.saved_claims.clone()?, new: self.plan.claims(), follows_cloud_init })
    }

    /// The paths that are the node's own: those that its plan looks after, or kubeadm's.
    pub fn own_paths(&self, root: &Root) -> BTreeSet<PathBuf> {
        if self.node.has(Capability::OwnConfig) { self.plan.paths() } else { kubeadm::own_paths(root, &self.node) }
    }

    /// A second plan of the same steps, for a plan can be run only once.
    pub fn plan_again(&self) -> Result<Plan> {
        plans::node::plan(&self.given, &self.node, &self.facts, &self.secrets, &self.earlier)
    }

    /// The mount point of a disk that the plan depends on: for the node's certificates, or for the version of etcd's
    /// data. The load saw those only if it was mounted.
    pub fn deciding_mount(&self) -> Option<&Path> {
        let unnamed = self.node.etcd_member().filter(|member| member.named_version.is_none());
        let etcd_mount = unnamed.filter(|_| self.facts.is_first_run()).and_then(|member| member.mount.as_deref());
        merge::certificate_mount(&self.node.spec).or(etcd_mount)
    }

    /// The CA files that following this config would replace by another CA's, or put the wrong certificates under.
    pub fn other_cas(&self, root: &Root) -> Vec<PathBuf> {
        let is_another = |name: &str, wanted: &Certificate| {
            let installed = root.text(paths::cert(name)).and_then(|text| Certificate::try_from(text).ok());
            installed.is_some_and(|ca| !ca.has_key_of(wanted))
        };
        let has_strays = self.overlooked.iter().any(|problem| problem.kind == ProblemKind::StrayCertificates);
        let mut files = Vec::new();
        if has_strays || is_another("ca", &self.node.ca) {
            files.push(paths::cert("ca"));
        }
        if self.node.spec.pki.etcd_ca.as_ref().is_some_and(|wanted| is_another("etcd-ca", wanted)) {
            files.push(paths::cert("etcd-ca"));
        }
        files
    }

    /// The spec without its secrets. One that was given by reference is shown so, which lets the result be read back.
    pub fn shown(&self) -> Value {
        let mut shown = document::without_secrets(&self.given);
        let whole = document::with_secrets(&self.given);
        for Reference { pointer, source, text } in &self.references {
            let is_in_force = whole.pointer(pointer).is_some_and(|value| value == text);
            if is_in_force
                && let Some(field) = shown.pointer_mut(pointer)
                && field != text
            {
                field.clone_from(source);
            }
        }
        shown
    }
}
