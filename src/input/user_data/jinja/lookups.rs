//! The variables as the engine sees them: maps that note what a template asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::value::{Enumerator, Object, ObjectRepr, Serde};
use minijinja::{Error, State, Value};
use serde_json::Value as Json;

use super::variables::{IMDS, STAND_IN, Variables};
use crate::spec::suggestion;

/// A name that a template asked for in vain.
#[derive(Clone, Debug)]
pub struct Miss {
    /// With dots, such as `v1.regoin`.
    pub path: String,
    pub suggestion: Option<String>,
}

/// What a template has asked for so far.
#[derive(Debug, Default)]
pub struct Lookups {
    /// The paths for which it got a stand-in.
    pub stand_ins: BTreeSet<String>,
    /// Set if the latest lookup found nothing.
    pub last_miss: Option<Miss>,
}

/// What the maps of one rendering share.
#[derive(Debug)]
pub struct Tracker {
    lookups: Mutex<Lookups>,
    known_of_imds: BTreeMap<String, String>,
    is_offline: bool,
}

impl Tracker {
    /// The context to render with, and the tracker that hears of its use.
    pub fn context(variables: &Variables) -> (Value, Arc<Self>) {
        let tracker = Arc::new(Self {
            lookups: Mutex::default(),
            known_of_imds: variables.known_of_imds.clone(),
            is_offline: variables.is_offline,
        });
        (tracker.value(String::new(), &Json::Object(variables.root.clone())), tracker)
    }

    /// What has been asked for.
    pub fn lookups(&self) -> MutexGuard<'_, Lookups> {
        self.lookups.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn value(self: &Arc<Self>, path: String, json: &Json) -> Value {
        if let Json::Object(fields) = json {
            return Value::from_object(Scope { path, fields: fields.clone(), tracker: self.clone() });
        }
        if self.is_offline && (json == STAND_IN || json[0] == STAND_IN) {
            if path == IMDS {
                return self.unknown(path);
            }
            self.lookups().stand_ins.insert(path);
        }
        Value::from(Serde(json))
    }

    /// A place in Azure's instance document. Of those that lie on the way to it, none stays listed.
    fn unknown(self: &Arc<Self>, path: String) -> Value {
        let stand_ins = &mut self.lookups().stand_ins;
        stand_ins.retain(|other| !path.starts_with(&format!("{other}.")));
        if let Some(known) = self.known_of_imds.get(&path) {
            return known.as_str().into();
        }
        stand_ins.insert(path.clone());
        Value::from_object(Unknown { path, tracker: self.clone() })
    }
}

/// A map of variables.
#[derive(Debug)]
struct Scope {
    path: String,
    fields: serde_json::Map<String, Json>,
    tracker: Arc<Tracker>,
}

impl Object for Scope {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        let path = if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) };
        let Some(found) = self.fields.get(name) else {
            let spellable = self.fields.keys().map(String::as_str).filter(|known| !known.contains('-'));
            self.tracker.lookups().last_miss = Some(Miss { path, suggestion: suggestion(name, spellable) });
            return None;
        };
        self.tracker.lookups().last_miss = None;
        Some(self.tracker.value(path, found))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.fields.keys().map(|key| key.as_str().into()).collect())
    }
}

/// A value whose very shape is not known. It has every field, item and method, and prints as the stand-in.
#[derive(Debug)]
struct Unknown {
    path: String,
    tracker: Arc<Tracker>,
}

impl Object for Unknown {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(self.tracker.unknown(format!("{}.{key}", self.path)))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(1)
    }

    fn call_method(self: &Arc<Self>, _: &mut State<'_, '_>, _: &str, _: &[Value]) -> Result<Value, Error> {
        Ok(Value::from_dyn_object(self.clone()))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(STAND_IN)
    }
}
