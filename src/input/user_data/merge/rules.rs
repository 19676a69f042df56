//! cloud-init's mergers, which `merge_how` or a `Merge-Type` header selects.

use serde_json::{Map, Value};

use crate::error::{Error, Result};

const MISSPELT: &str = "must have a form such as `list(append)+dict(no_replace,recurse_list)+str()`";

/// The settings of one merger, such as `append`.
#[derive(Default)]
struct Settings(Vec<String>);

impl Settings {
    fn has(&self, name: &str) -> bool {
        self.0.iter().any(|setting| setting == name)
    }

    /// Whether a value of the kind of `new` is merged with the old one.
    fn recurses_into(&self, new: &Value) -> bool {
        match new {
            Value::Array(_) => self.has("recurse_array") || self.has("recurse_list"),
            Value::String(_) => self.has("recurse_str"),
            Value::Object(_) => self.has("recurse_dict"),
            _ => false,
        }
    }
}

/// How a part is merged into those before it. A kind of value that has no merger keeps its old value.
#[derive(Default)]
pub struct Rules {
    dict: Option<Settings>,
    list: Option<Settings>,
    text: Option<Settings>,
}

impl Rules {
    /// Adds the mergers that `merge_how` or a header names. The first for each kind of value stands.
    pub fn add(&mut self, how: &Value) -> Result<()> {
        match how {
            Value::Null => {}
            Value::String(text) => {
                for merger in text.to_lowercase().replace('-', "_").split('+').filter(|it| !it.trim().is_empty()) {
                    let call = merger.trim().strip_suffix(')').and_then(|call| call.split_once('('));
                    let (name, settings) = call.ok_or_else(|| Error::input(MISSPELT))?;
                    self.add_merger(name, settings.split(',').map(str::trim))?;
                }
            }
            Value::Array(mergers) => {
                for merger in mergers {
                    let (name, settings) = match merger.as_array().and_then(|words| words.split_first()) {
                        Some(words) => words,
                        None => (&merger["name"], merger["settings"].as_array().map_or(&[][..], Vec::as_slice)),
                    };
                    self.add_merger(name.as_str().unwrap_or_default(), settings.iter().filter_map(Value::as_str))?;
                }
            }
            _ => return Err(Error::input(MISSPELT)),
        }
        Ok(())
    }

    fn add_merger<'a>(&mut self, name: &str, settings: impl Iterator<Item = &'a str>) -> Result<()> {
        let merger = match name.trim() {
            "dict" => &mut self.dict,
            "list" => &mut self.list,
            "str" => &mut self.text,
            _ => return Err(Error::input("names a merger other than `dict`, `list` and `str`")),
        };
        merger.get_or_insert(Settings(settings.map(str::to_owned).collect()));
        Ok(())
    }

    /// Whether no merger is named, so that a key replaces an earlier one.
    pub fn is_default(&self) -> bool {
        self.dict.is_none() && self.list.is_none() && self.text.is_none()
    }

    /// Supplies a merger for maps if only others are named, and returns whether it had to.
    pub fn complete(&mut self) -> bool {
        let is_lacking = self.dict.is_none() && !self.is_default();
        if is_lacking {
            self.dict = Some(Settings(vec!["recurse_list".into(), "recurse_str".into()]));
        }
        is_lacking
    }

    /// Merges the keys of `new` into `old`.
    pub fn merge_maps(&self, old: &mut Map<String, Value>, new: Map<String, Value>) {
        let Some(settings) = &self.dict else { return old.extend(new) };
        for (key, value) in new {
            let Some(present) = old.get_mut(&key) else {
                old.insert(key, value);
                continue;
            };
            if value.is_null() && settings.has("allow_delete") {
                old.shift_remove(&key);
            } else if settings.has("replace") {
                *present = value;
            } else if value.is_object() || settings.recurses_into(&value) {
                self.merge(present, value);
            }
        }
    }

    fn merge(&self, old: &mut Value, new: Value) {
        match (old, new, &self.list, &self.text) {
            (Value::Object(old), Value::Object(new), ..) => self.merge_maps(old, new),
            (Value::Array(old), Value::Array(new), Some(settings), _) => self.merge_lists(old, new, settings),
            (Value::String(old), Value::String(new), _, Some(settings)) if settings.has("append") => *old += &new,
            (old @ Value::Array(_), new, Some(_), _) | (old @ Value::String(_), new, _, Some(_)) => *old = new,
            _ => {}
        }
    }

    fn merge_lists(&self, old: &mut Vec<Value>, new: Vec<Value>, settings: &Settings) {
        if settings.has("append") {
            old.extend(new);
        } else if settings.has("prepend") {
            old.splice(..0, new);
        } else if settings.has("replace") || !settings.has("no_replace") {
            // Item by item, so the list keeps its length.
            for (present, value) in old.iter_mut().zip(new) {
                if settings.recurses_into(&value) {
                    self.merge(present, value);
                } else {
                    *present = value;
                }
            }
        }
    }
}
