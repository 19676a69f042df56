//! Evaluates expressions, within limits on their depth and work.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::arguments::Arguments;
use super::azure::Assumptions;
use super::expression::{Call, Expression};
use super::parameters::Parameters;
use super::position::{Fault, Pass, Position};
use super::value::{Unknowns, Value};
use super::{azure, functions, json};
use crate::spec::{Problems, unknown_name};

/// How deep calls and the variables that they name may be nested, together.
const MAX_DEPTH: usize = 200;
const MAX_VALUE_DEPTH: usize = 128;
/// The bytes of all the values that are computed.
const MAX_WORK: usize = 512 << 20;

/// One evaluation of one template.
pub struct Evaluator<'a> {
    pub template: &'a Json,
    pub parameters: &'a Parameters,
    pub assumptions: &'a Assumptions,
    pub problems: &'a mut Problems,
    /// Each parameter and variable by its place. It is `None` while it is being evaluated.
    pub defined: BTreeMap<String, Option<Result<Value, Fault>>>,
    depth: usize,
    work: usize,
}

impl<'a> Evaluator<'a> {
    /// An evaluator that has evaluated nothing yet.
    pub fn new(
        template: &'a Json,
        parameters: &'a Parameters,
        assumptions: &'a Assumptions,
        problems: &'a mut Problems,
    ) -> Self {
        Self { template, parameters, assumptions, problems, defined: BTreeMap::new(), depth: 0, work: 0 }
    }

    /// The value of `result`, or `None` with its fault noted as an error.
    pub fn noted<T>(&mut self, result: Result<T, Fault>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(Fault { place, cause }) => {
                self.problems.error(place, cause);
                None
            }
        }
    }

    /// Counts `bytes` of work. The fault has one place, so that it is reported once.
    pub fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.work = self.work.saturating_add(bytes);
        if self.work > MAX_WORK {
            return Err(Fault { place: "template".into(), cause: "is too complex for nodeboot to evaluate".into() });
        }
        Ok(())
    }

    /// Runs `work` one level deeper, and holds its value to the limits.
    pub fn nested(
        &mut self,
        at: &Position,
        work: impl FnOnce(&mut Self) -> Result<Value, Fault>,
    ) -> Result<Value, Fault> {
        self.spend(at.place.len())?;
        if self.depth >= MAX_DEPTH {
            return Err(at.fault(format!("is reached through more than {MAX_DEPTH} levels of calls and variables")));
        }
        self.depth += 1;
        let value = work(self);
        self.depth -= 1;
        let value = value?;
        let (bytes, depth) = value.measure();
        self.spend(bytes)?;
        if bytes > json::MAX_BYTES || depth > MAX_VALUE_DEPTH {
            return Err(at.fault("produces a value that is larger or more deeply nested than ARM allows"));
        }
        Ok(value)
    }

    /// The value of an expression.
    pub fn expression(&mut self, expression: &Expression, at: &Position) -> Result<Value, Fault> {
        let call = match expression {
            Expression::Text(text) => return Ok(Json::from(text.as_str()).into()),
            Expression::Integer(number) => return Ok(Json::from(*number).into()),
            Expression::Call(call) => call,
        };
        self.nested(at, |this| {
            let mut value = this.call(call, at)?;
            for key in &call.path {
                let key = this.expression(key, at)?;
                value = this.child(&value, &key, at)?;
                this.spend(value.measure().0)?;
            }
            Ok(value)
        })
    }

    /// `result`, as it follows from `unknowns`. A fault may then be the stand-ins' own, so it is only a warning.
    pub fn resting_on(&mut self, result: Result<Value, Fault>, unknowns: Unknowns) -> Result<Value, Fault> {
        match result {
            Ok(value) => Ok(value.resting_on(unknowns)),
            Err(fault) if unknowns.is_empty() => Err(fault),
            Err(Fault { place, cause }) => {
                self.warn_of_doubt(&place, &unknowns, &format!("with a placeholder value, {cause}"));
                Ok(Value::from(Json::from(self.assumptions.guess.text())).resting_on(unknowns))
            }
        }
    }

    /// Warns that what is at `place` cannot be told offline.
    pub fn warn_of_doubt(&mut self, place: &str, unknowns: &Unknowns, outcome: &str) {
        let names: Vec<_> = unknowns.iter().map(String::as_str).collect();
        self.problems.warn(place, format!("depends on {}, which only Azure knows; {outcome}", names.join(" and ")));
    }

    fn child(&mut self, owner: &Value, key: &Value, at: &Position) -> Result<Value, Fault> {
        if let Some(name) = owner.as_unknown() {
            let mut others = owner.unknowns();
            others.remove(name);
            return Ok(self.assumptions.property(name, &key.json).resting_on(others).resting_on(key.unknowns()));
        }
        let child = owner.child(&key.json).ok_or_else(|| {
            at.fault(match (&*owner.json, &*key.json) {
                (Json::Object(fields), Json::String(name)) => {
                    format!("{name}: {}", unknown_name("property", name, fields.keys().map(String::as_str)))
                }
                (Json::Array(items), Json::Number(index)) => {
                    format!("an array of length {} has no item {index}", items.len())
                }
                (owner, key) => format!("{} cannot be indexed by {}", json::kind(owner), json::kind(key)),
            })
        });
        self.resting_on(child, &owner.outer_unknowns() | &key.unknowns())
    }

    fn call(&mut self, call: &Call, at: &Position) -> Result<Value, Fault> {
        let name = call.name.to_lowercase();
        let in_call = |cause: String| at.fault(format!("{}() {cause}", call.name));
        functions::check_call(&name, call.arguments.len()).map_err(in_call)?;
        azure::check_stage(&name, at.stage).map_err(in_call)?;
        if matches!(name.as_str(), "if" | "and" | "or") {
            return self.lazy(&name, &call.arguments, at);
        }
        let mut values = Vec::new();
        let mut bytes = 0;
        for argument in &call.arguments {
            let value = self.expression(argument, at)?;
            bytes += value.measure().0;
            values.push(value);
            if bytes > json::MAX_BYTES {
                return Err(in_call("has arguments that are larger than ARM allows".into()));
            }
        }
        let arguments = Arguments(values.iter().map(|value| &*value.json).collect());
        let result = match name.as_str() {
            "parameters" => arguments.text(0).map_err(in_call).and_then(|name| self.parameter(name, at)),
            "variables" => arguments.text(0).map_err(in_call).and_then(|name| self.variable(name, at)),
            "copyindex" => copy_index(&arguments, &at.passes).map(Value::from).map_err(in_call),
            _ => functions::call(&call.name, &arguments, self.assumptions).map_err(in_call),
        };
        // What `reference()` gives is unknown whatever it is asked for.
        if result.as_ref().is_ok_and(|value| value.as_unknown().is_some()) && azure::is_late(&name) {
            return result;
        }
        self.resting_on(result, values.iter().flat_map(Value::unknowns).collect())
    }

    /// `if`, `and` and `or`, which evaluate no more of their arguments than they need.
    fn lazy(&mut self, name: &str, arguments: &[Expression], at: &Position) -> Result<Value, Fault> {
        let mut unknowns = Unknowns::new();
        let mut decide = || {
            for argument in arguments {
                let value = self.expression(argument, at)?;
                unknowns.extend(value.unknowns());
                let Json::Bool(holds) = *value.json else {
                    return Err(at.fault(format!("{name}() needs a boolean, but got {}", json::kind(&value.json))));
                };
                if name == "if" {
                    return self.expression(&arguments[if holds { 1 } else { 2 }], at);
                }
                if holds == (name == "or") {
                    return Ok(value);
                }
            }
            Ok(Json::from(name == "and").into())
        };
        let result = decide();
        self.resting_on(result, unknowns)
    }
}

/// `copyIndex([LOOP], [OFFSET])`.
fn copy_index(arguments: &Arguments<'_>, passes: &[Pass]) -> Result<Json, String> {
    let name = arguments.0.first().and_then(|first| first.as_str());
    let offset_at = usize::from(name.is_some());
    let offset = if arguments.0.len() > offset_at { arguments.integer(offset_at)? } else { 0 };
    let is_meant = |pass: &&Pass| name.map_or(pass.is_default, |name| pass.name.eq_ignore_ascii_case(name));
    let Some(pass) = passes.iter().rfind(is_meant) else {
        return Err(match name {
            Some(name) => format!("is not inside a loop called {name}"),
            None => "is not inside a resource's copy loop; in any other loop it needs the loop's name".into(),
        });
    };
    Ok(pass.index.checked_add(offset).ok_or("overflows")?.into())
}
