//! The first stage: the main input, which the settings are later laid over.

use serde_json::{Value, json};

use super::inputs::Inputs;
use super::user_data;
use crate::compat::kubeadm;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::input::kube_env::Metadata;
use crate::input::{Variables, aks_engine, custom_data, file, kube_env};
use crate::spec::machine::Machine;
use crate::spec::{Problems, document};
use crate::sys::root::Root;
use crate::sys::store::state;
use crate::{facts, input};

/// What the main input turned out to be.
pub enum MainInput {
    /// A node's spec as a document. It is null if only the settings can supply one.
    Node(Value),
    /// A node's spec, and the user data that it is a part of.
    NodeInUserData(Value, Box<Machine>),
    /// User data that has no Kubernetes in it.
    UserData(Box<Machine>),
    /// Nothing that settings could be laid over. The problems say why.
    Unreadable,
}

/// Reads the one main input: kube-env, aks-engine's variables, user data, or else the saved config.
pub fn main_input(root: &Root, inputs: &Inputs, problems: &mut Problems) -> Result<MainInput> {
    if let Some(config) = &inputs.earlier {
        return Ok(MainInput::Node(config.clone()));
    }
    if let Some(metadata) = &inputs.metadata {
        return Ok(from_kube_env(inputs, metadata, problems).map_or(MainInput::Unreadable, MainInput::Node));
    }
    if let Some(variables) = &inputs.variables {
        return Ok(MainInput::Node(from_aks_engine(root, inputs, variables, problems)));
    }
    if let Some(path) = &inputs.custom_data {
        let machine = user_data::read(inputs, path, problems);
        return Ok(match &machine.node {
            Some(config) => MainInput::NodeInUserData(from_custom_data(config.expose(), problems), Box::new(machine)),
            None => MainInput::UserData(Box::new(machine)),
        });
    }
    if inputs.config.is_some() {
        return Ok(MainInput::Node(Value::Null));
    }
    Ok(MainInput::Node(saved_config(root)?))
}

/// Reads the main input of an image, which takes neither user data alone nor the saved config.
pub fn image_input(root: &Root, inputs: &Inputs, problems: &mut Problems) -> Option<Value> {
    if let Some(metadata) = &inputs.metadata {
        from_kube_env(inputs, metadata, problems)
    } else if let Some(variables) = &inputs.variables {
        Some(from_aks_engine(root, inputs, variables, problems))
    } else if inputs.custom_data.is_some() {
        // It is refused as any text is that holds no config.
        Some(from_custom_data("", problems))
    } else {
        Some(json!({}))
    }
}

/// The config that the last `apply` saved.
pub fn saved_config(root: &Root) -> Result<Value> {
    kubeadm::refuse_takeover(root)?;
    let saved = state::load(root, state::CONFIG).map_err(|error| error.code(ExitCode::Input))?;
    saved.ok_or_else(|| {
        Error::input("no input was given, and no earlier `apply` has saved a config on this machine").remedy(
            "Pass an input, such as --config FILE. To take over a node that aks-engine's scripts built, run \
             `nodeboot adopt`.",
        )
    })
}

fn hostname(inputs: &Inputs) -> String {
    inputs.hostname.clone().unwrap_or_else(facts::hostname)
}

fn from_kube_env(inputs: &Inputs, metadata: &Metadata, problems: &mut Problems) -> Option<Value> {
    let named_version = inputs.settings_alone().kubernetes.version;
    let spec = kube_env::read(metadata, named_version, &hostname(inputs), problems)?;
    Some(document::with_secrets(&spec))
}

/// Null if the variables cannot be read, so that what is wrong with the settings is still reported.
fn from_aks_engine(root: &Root, inputs: &Inputs, variables: &Variables, problems: &mut Problems) -> Value {
    let custom_data = match (&inputs.custom_data_text, &inputs.custom_data) {
        (Some(text), _) => Some(text.expose().to_owned()),
        (None, Some(path)) => problems.take(path.display(), file::read_text(path)),
        (None, None) => problems.take("custom data", custom_data::find(root)),
    };
    let spec = aks_engine::read(root, variables, custom_data.as_deref(), &hostname(inputs), problems);
    spec.map_or(Value::Null, |spec| document::with_secrets(&spec))
}

/// A config that came as the custom data. Null if it cannot be parsed.
fn from_custom_data(text: &str, problems: &mut Problems) -> Value {
    problems.take("custom data", input::parse_config(text)).unwrap_or(Value::Null)
}
