//! The inputs that a command line names.

use std::net::IpAddr;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::command::import::kube_env;
use crate::command::import::kube_env::Place;
use crate::error::Result;
use crate::facts::Running;
use crate::input;
use crate::input::Variables;
use crate::input::kube_env::Metadata;
use crate::retry::reporter::Reporter;
use crate::secret::Secret;
use crate::spec::{Problems, Spec, document};

/// The inputs that a command line names. With none, the saved config is used.
#[derive(Clone, Default)]
pub struct Inputs {
    /// Where GCE's kube-env is.
    pub kube_env: Option<Place>,
    /// What [`Inputs::gathered`] found there.
    pub metadata: Option<Metadata>,
    /// A config in place of the saved one: one that this node has run before, or the one that its cluster publishes.
    pub earlier: Option<Value>,
    /// Settings of our own, laid over all else.
    pub overlay: Value,
    /// Where aks-engine's variables are.
    pub variables: Option<Variables>,
    /// The cloud-config that goes with the variables, or user data alone.
    pub custom_data: Option<PathBuf>,
    /// The text of that cloud-config, where a template gives it.
    pub custom_data_text: Option<Secret>,
    /// A file with what templates in user data find under `ds.meta_data`.
    pub meta_data: Option<PathBuf>,
    /// A config file: a whole node, or settings to lay over another input.
    pub config: Option<PathBuf>,
    /// Each `--set path=value`.
    pub settings: Vec<String>,
    pub hostname: Option<String>,
    pub node_ip: Option<IpAddr>,
    /// For a machine that is down, what it told when it ran. For one that a template makes, what it will tell.
    pub running: Option<Running>,
    /// See [`Facts::has_stand_in_certificates`](crate::facts::Facts::has_stand_in_certificates).
    pub has_stand_in_certificates: bool,
}

impl Inputs {
    /// The same inputs, with what has to be fetched.
    pub async fn gathered(mut self, reporter: &Reporter) -> Result<Self> {
        if let Some(place) = &self.kube_env {
            self.metadata = Some(kube_env::metadata(place, reporter).await?);
        }
        Ok(self)
    }

    /// `--config` and `--set`, as far as they can be read by themselves. The load reports what is wrong with them.
    pub fn settings_alone(&self) -> Spec {
        let mut document = json!({});
        let mut ignored = Problems::default();
        input::overlay(&mut document, self.config.as_deref(), &self.settings, &mut ignored);
        document::read(document, &mut ignored)
    }

    /// Whether `--config` or `--set` is given.
    pub(super) fn has_settings(&self) -> bool {
        self.config.is_some() || !self.settings.is_empty()
    }
}
