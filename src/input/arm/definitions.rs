//! Evaluates a template's parameters and variables, each once and when it is first named.

use serde_json::Value as Json;

use super::declaration::{self, ParameterValue};
use super::evaluator::Evaluator;
use super::json;
use super::position::{Fault, Position, Stage};
use super::value::Value;
use crate::spec::unknown_name;

impl<'a> Evaluator<'a> {
    /// Evaluates every parameter and variable, for ARM refuses a broken one even if nothing uses it.
    pub fn definitions(&mut self) {
        let at = Position::new("template".into(), Stage::Early);
        for (name, _) in json::entries(self.template, "parameters") {
            let value = self.parameter(name, &at);
            self.noted(value);
        }
        for name in self.variable_names() {
            let value = self.variable(name, &at);
            self.noted(value);
        }
    }

    /// The value of a parameter or variable, which is computed only once.
    fn define(
        &mut self,
        at: &Position,
        compute: impl FnOnce(&mut Self) -> Result<Value, Fault>,
    ) -> Result<Value, Fault> {
        if let Some(known) = self.defined.get(&at.place) {
            return known
                .clone()
                .unwrap_or_else(|| Err(at.fault("has a circular definition that refers back to itself")));
        }
        self.defined.insert(at.place.clone(), None);
        let result = compute(self);
        self.defined.insert(at.place.clone(), Some(result.clone()));
        result
    }

    /// The value of a parameter: what is given for it, or else its default.
    pub fn parameter(&mut self, name: &str, caller: &Position) -> Result<Value, Fault> {
        let Some((name, declared)) = json::entry(json::field(self.template, "parameters"), name) else {
            let known = json::entries(self.template, "parameters").map(|(name, _)| name.as_str());
            return Err(caller.fault(format!("{name}: {}", unknown_name("parameter", name, known))));
        };
        let at = Position::new(format!("parameters.{name}"), Stage::Default);
        self.define(&at, |this| {
            let value = match (this.parameters.get(name), json::entry(declared, "defaultValue")) {
                (Some(ParameterValue::Given(json)), _) => Value::from(json.clone()),
                (Some(ParameterValue::Hidden { why, stand_in }), _) => {
                    let stand_in = stand_in.as_deref().unwrap_or(this.assumptions.guess.text());
                    Value::unknown(format!("parameters('{name}'), {why}"), stand_in.into())
                }
                (None, Some((_, default))) => this.value(default, &at.within(".defaultValue"))?,
                (None, None) => return Err(at.fault("is not given, and has no default")),
            };
            if value.outer_unknowns().is_empty() {
                declaration::check(declared, &value.json).map_err(|cause| at.fault(cause))?;
            }
            Ok(value)
        })
    }

    /// The loops in the section itself, each of which defines a variable.
    fn variable_loops(&self) -> &'a [Json] {
        json::field(json::field(self.template, "variables"), "copy").as_array().map_or(&[], Vec::as_slice)
    }

    fn variable_names(&self) -> Vec<&'a str> {
        let plain = json::entries(self.template, "variables").filter(|(name, value)| !json::is_loops(name, value));
        let looped = self.variable_loops().iter().filter_map(|copy| json::field(copy, "name").as_str());
        plain.map(|(name, _)| name.as_str()).chain(looped).collect()
    }

    /// The value of a variable.
    pub fn variable(&mut self, name: &str, caller: &Position) -> Result<Value, Fault> {
        let position = |name: &str| Position::new(format!("variables.{name}"), Stage::Early);
        if caller.stage == Stage::Default {
            return Err(caller.fault("a parameter's default cannot use variables()"));
        }
        if let Some((name, definition)) = json::entry(json::field(self.template, "variables"), name) {
            let at = position(name);
            return self.define(&at, |this| this.value(definition, &at));
        }
        for copy in self.variable_loops() {
            if let Some(own) = json::field(copy, "name").as_str().filter(|own| own.eq_ignore_ascii_case(name)) {
                let at = position(own);
                return self.define(&at, |this| this.repeated(copy, false, &at));
            }
        }
        Err(caller.fault(format!("{name}: {}", unknown_name("variable", name, self.variable_names()))))
    }
}
