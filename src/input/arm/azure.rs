//! The functions whose values only Azure knows, and the stand-ins for those values.

use serde_json::Value as Json;

use super::arguments::Arguments;
use super::position::Stage;
use super::value::{Unknowns, Value};
use crate::fetch::digest::Algorithm;

const SUBSCRIPTION_ID: &str = "subscription().subscriptionId";
const GROUP_NAME: &str = "resourceGroup().name";
const ANY_GUID: &str = "00000000-0000-4000-8000-000000000000";

/// Which stand-ins are used. A problem that all of them lead to is not their fault.
#[derive(Clone, Copy, Default)]
pub enum Guess {
    #[default]
    Word,
    Number,
    Nothing,
}

impl Guess {
    /// The stand-in for a value of which not even the shape is known.
    pub(super) fn text(self) -> &'static str {
        match self {
            Self::Word => "known-only-to-azure",
            Self::Number => "1",
            Self::Nothing => "",
        }
    }

    /// They are of one length, so that the size of what holds them stays.
    fn location(self) -> &'static str {
        match self {
            Self::Word => "westus2",
            Self::Number => "eastus2",
            Self::Nothing => "uksouth",
        }
    }
}

/// What is known of where a template is deployed, and what stands in for the rest.
#[derive(Clone, Default)]
pub struct Assumptions {
    pub resource_group: Option<String>,
    /// That of the resource group.
    pub location: Option<String>,
    pub guess: Guess,
}

/// Whether a function, by its name in lower case, asks for the state of a resource.
pub fn is_late(function: &str) -> bool {
    function == "reference" || function.starts_with("list")
}

/// Refuses a function in a part of the template where ARM does not allow it.
pub fn check_stage(function: &str, stage: Stage) -> Result<(), String> {
    if is_late(function) && stage != Stage::Late {
        return Err("is allowed only in a resource's properties and in outputs".into());
    }
    if matches!(function, "newguid" | "utcnow") && stage != Stage::Default {
        return Err("is allowed only in a parameter's default".into());
    }
    Ok(())
}

impl Assumptions {
    /// The value of an expression such as `resourceGroup().name`.
    pub(super) fn value(&self, expression: String) -> Value {
        let stand_in = match expression.to_lowercase().as_str() {
            "resourcegroup().name" => match &self.resource_group {
                Some(name) => return Json::from(name.as_str()).into(),
                None => "resource-group".into(),
            },
            "resourcegroup().location" => match &self.location {
                Some(name) => return Json::from(name.as_str()).into(),
                None => self.guess.location().into(),
            },
            "resourcegroup().id" => {
                format!("/subscriptions/{ANY_GUID}/resourceGroups/{}", self.value(GROUP_NAME.into()).text())
            }
            "subscription().id" => format!("/subscriptions/{ANY_GUID}"),
            "newguid()" => ANY_GUID.into(),
            other => match other.rsplit('.').next() {
                Some("subscriptionid" | "tenantid" | "clientid" | "principalid") => ANY_GUID.into(),
                _ => self.guess.text().into(),
            },
        };
        Value::unknown(expression, stand_in)
    }

    /// A property or an item of the unknown called `owner`.
    pub(super) fn property(&self, owner: &str, key: &Json) -> Value {
        self.value(match key {
            Json::String(name) => format!("{owner}.{name}"),
            _ => format!("{owner}[{key}]"),
        })
    }

    /// `reference()`, `listKeys()` and the like, named by the last part of the resource's id.
    pub(super) fn state(&self, function: &str, arguments: &Arguments<'_>) -> Result<Value, String> {
        let resource = arguments.text(0)?.rsplit('/').next().unwrap_or_default();
        Ok(self.value(format!("{function}('{resource}')")))
    }

    /// `resourceId([SUBSCRIPTION], [GROUP], TYPE, NAME...)`, or its like with only the first `levels` of those scopes.
    pub(super) fn resource_id(&self, levels: usize, arguments: &Arguments<'_>) -> Result<Value, String> {
        let texts = arguments.texts()?;
        let given = texts.iter().position(|text| text.contains('/')).filter(|given| *given <= levels);
        let given = given.ok_or("needs a type such as Microsoft.Compute/virtualMachines")?;
        let mut id = String::new();
        let mut unknowns = Unknowns::new();
        let scopes = [("subscriptions", SUBSCRIPTION_ID), ("resourceGroups", GROUP_NAME)];
        for (level, (scope, default)) in scopes.into_iter().take(levels).enumerate() {
            // It is the outer scopes that are left out.
            let value = match (level + given).checked_sub(levels) {
                Some(index) => Json::from(texts[index]).into(),
                None => self.value(default.into()),
            };
            id += &format!("/{scope}/{}", value.text());
            unknowns.extend(value.unknowns());
        }
        id += &provider_path(texts[given], &texts[given + 1..])?;
        Ok(Value::from(Json::from(id)).resting_on(unknowns))
    }
}

/// The end of a resource's id, in which each part of its type is followed by a name.
pub fn provider_path(kind: &str, names: &[&str]) -> Result<String, String> {
    let mut parts = kind.split('/').filter(|part| !part.is_empty());
    let mut path = format!("/providers/{}", parts.next().unwrap_or_default());
    let parts: Vec<_> = parts.collect();
    if parts.len() != names.len() {
        return Err(format!("needs one name for each of the {} parts of its type", parts.len()));
    }
    for (part, name) in parts.iter().zip(names) {
        path += &format!("/{part}/{name}");
    }
    Ok(path)
}

/// `uniqueString()` or `guid()`, whose hashes are not published. The stand-in has their shape, and differs as they do.
pub fn hash(is_guid: bool, arguments: &Arguments<'_>) -> Result<Value, String> {
    let hex = Algorithm::Sha256.of(arguments.texts()?.join("-").as_bytes()).hex;
    let (name, stand_in) = if is_guid {
        ("guid()", [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-"))
    } else {
        ("uniqueString()", hex[..13].to_owned())
    };
    Ok(Value::from(Json::from(stand_in)).resting_on([name.to_owned()].into()))
}
