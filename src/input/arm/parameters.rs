//! The parameters of a deployment, in the forms that `az deployment group create --parameters` takes.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value as Json;

use super::declaration::{self, ParameterValue, Type};
use super::{json, vault};
use crate::error::{Error, Result};
use crate::input::file;
use crate::secret::Redactor;
use crate::spec::{Problems, unknown_name};

/// What is given for a template's parameters.
#[derive(Default)]
pub struct Parameters {
    /// By the parameter's name in lower case.
    values: BTreeMap<String, ParameterValue>,
    /// The certificates are not the cluster's, for some of those are in a Key Vault.
    pub has_stand_in_certificates: bool,
}

impl Parameters {
    /// Reads each source: `FILE`, `@FILE`, a JSON object, `NAME=VALUE` or `NAME=@FILE`. A later one wins.
    pub fn read(template: &Json, sources: &[String], problems: &mut Problems) -> Self {
        let mut parameters = Self::default();
        for (index, source) in sources.iter().enumerate() {
            let path = source.strip_prefix('@').unwrap_or(source);
            let is_file = source.starts_with('@') || Path::new(path).exists();
            if !is_file && is_stray_value(template, source) {
                let cause = "is neither a file nor NAME=VALUE (it is not shown because it may be a secret)";
                problems.error(format!("argument {} after the template", index + 1), cause);
            } else if !is_file && source.trim_start().starts_with('{') {
                let place = format!("the JSON in argument {} after the template", index + 1);
                parameters.add_document(template, json::parse(source), &place, problems);
            } else if let Some((name, text)) = source.split_once('=').filter(|_| !is_file) {
                let value = typed(json::field(json::field(template, "parameters"), name), text);
                if let Some(value) = problems.take(format!("parameters.{name}"), value) {
                    parameters.add(template, name, Some(ParameterValue::Given(value)), problems);
                }
            } else {
                let document = file::read_text(path.as_ref()).map_err(Error::from).and_then(|text| json::parse(&text));
                parameters.add_document(template, document, path, problems);
            }
        }
        let replaced = vault::add_stand_ins(&mut parameters.values);
        parameters.has_stand_in_certificates = problems.take("parameters", replaced).unwrap_or(false);
        parameters
    }

    /// What is given for a parameter, by its name in any case.
    pub(super) fn get(&self, name: &str) -> Option<&ParameterValue> {
        self.values.get(&name.to_lowercase())
    }

    /// The values of the template's secure parameters.
    pub fn secrets(&self, template: &Json) -> Redactor {
        let mut secrets = Redactor::default();
        for (name, declared) in json::entries(template, "parameters") {
            if declaration::is_secure(declared) {
                match self.get(name) {
                    Some(ParameterValue::Given(value)) => learn(value, &mut secrets),
                    _ => learn(json::field(declared, "defaultValue"), &mut secrets),
                }
            }
        }
        secrets
    }

    /// A parameters file, with or without the `parameters` around its entries.
    fn add_document(&mut self, template: &Json, document: Result<Json>, place: &str, problems: &mut Problems) {
        let Some(document) = problems.take(place, document) else { return };
        if json::field(&document, "resources").is_array() {
            problems
                .error(place, "is a template, not a parameters file; give one template first, and then its parameters");
            return;
        }
        let entries = json::entry(&document, "parameters").map_or(&document, |(_, entries)| entries);
        let Some(entries) = problems.take(place, entries.as_object().ok_or("must contain a JSON object of parameters"))
        else {
            return;
        };
        for (name, entry) in entries {
            let value = match (json::entry(entry, "value"), json::entry(entry, "reference")) {
                (Some((_, Json::Null)), None) => None,
                (Some((_, value)), None) => Some(ParameterValue::Given(value.clone())),
                (None, Some((_, reference))) if vault::is_reference(reference) => {
                    Some(ParameterValue::Hidden { why: "in a Key Vault", stand_in: None })
                }
                _ => {
                    let forms = "either a `value`, or a `reference` with `keyVault.id` and `secretName`";
                    problems.error(format!("parameters.{name}"), format!("needs {forms}, in {place}"));
                    continue;
                }
            };
            self.add(template, name, value, problems);
        }
    }

    /// With no `value`, the parameter gets its default.
    fn add(&mut self, template: &Json, name: &str, value: Option<ParameterValue>, problems: &mut Problems) {
        if json::entry(json::field(template, "parameters"), name).is_none() {
            let known = json::entries(template, "parameters").map(|(name, _)| name.as_str());
            problems.error(format!("parameters.{name}"), unknown_name("parameter in the template", name, known));
        } else if let Some(value) = value {
            self.values.insert(name.to_lowercase(), value);
        } else {
            self.values.remove(&name.to_lowercase());
        }
    }
}

/// Whether an argument that is no file seems to be a value that a space has parted from its name.
fn is_stray_value(template: &Json, source: &str) -> bool {
    if source.trim_start().starts_with('{') {
        return false;
    }
    let is_path = source.starts_with(['/', '.']) || source.to_lowercase().ends_with(".json");
    let Some((name, text)) = source.split_once('=') else { return !is_path };
    let is_padding = text.chars().all(|character| character == '=');
    is_padding && json::entry(json::field(template, "parameters"), name).is_none()
}

/// The value of `NAME=text`, by the type that the parameter is declared with.
fn typed(declared: &Json, text: &str) -> Result<Json> {
    let text = match text.strip_prefix('@').filter(|path| Path::new(path).exists()) {
        Some(path) => file::read_verbatim(path.as_ref())?.trim_end_matches(['\r', '\n']).to_owned(),
        None => text.to_owned(),
    };
    // A declaration that is missing or broken is reported later.
    match Type::of(declared).unwrap_or(Type::Text) {
        Type::Text => Ok(text.into()),
        Type::Integer => text.trim().parse::<i64>().map(Json::from).map_err(|_| Error::input("must be an integer")),
        Type::Boolean => {
            text.to_lowercase().parse::<bool>().map(Json::from).map_err(|_| Error::input("must be true or false"))
        }
        Type::Array | Type::Object => json::parse(&text),
    }
}

fn learn(value: &Json, secrets: &mut Redactor) {
    if let Json::String(text) = value {
        secrets.learn(text);
    }
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    for part in value.as_array().into_iter().flatten().chain(fields) {
        learn(part, secrets);
    }
}
