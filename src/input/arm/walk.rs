//! Evaluates the JSON of a template: the expressions in its strings and keys, and its `copy` loops.

use serde_json::{Map, Value as Json};

use super::evaluator::Evaluator;
use super::position::{Fault, Pass, Position, Stage};
use super::value::{Unknowns, Value};
use super::{expression, json};

/// The most passes that ARM makes of a loop, and the most resources that it deploys.
pub const MAX_COPIES: i64 = 800;

impl Evaluator<'_> {
    /// Evaluates all that is within `json`.
    pub fn value(&mut self, json: &Json, at: &Position) -> Result<Value, Fault> {
        self.nested(at, |this| match json {
            Json::String(text) => this.text(text, at),
            Json::Array(items) => {
                let items = items.iter().enumerate();
                let values = items.map(|(index, item)| this.value(item, &at.within(format_args!("[{index}]"))));
                Ok(Value::array(values.collect::<Result<_, _>>()?))
            }
            Json::Object(fields) => this.object(fields, at),
            _ => Ok(json.clone().into()),
        })
    }

    fn text(&mut self, text: &str, at: &Position) -> Result<Value, Fault> {
        self.spend(text.len())?;
        let expression = expression::parse(text).map_err(|cause| at.fault(cause))?;
        self.expression(&expression, at)
    }

    fn object(&mut self, fields: &Map<String, Json>, at: &Position) -> Result<Value, Fault> {
        let mut values = Vec::new();
        for (key, json) in fields {
            let within = at.within(format_args!(".{key}"));
            if !json::is_loops(key, json) {
                let name = self.text(key, &within)?;
                values.push((name.text().to_owned(), self.value(json, &within)?.resting_on(name.unknowns())));
                continue;
            }
            for (index, copy) in json.as_array().into_iter().flatten().enumerate() {
                let within = within.within(format_args!("[{index}]"));
                let name = json::field(copy, "name").as_str().ok_or_else(|| within.fault("has no name"))?;
                values.push((name.to_owned(), self.repeated(copy, false, &within)?));
            }
        }
        Ok(Value::object(values))
    }

    /// The position in each pass of a loop, and what their number rests on.
    pub fn passes(&mut self, copy: &Json, is_default: bool, at: &Position) -> Result<(Vec<Position>, Unknowns), Fault> {
        let at_count = Position { stage: Stage::Early, ..at.within(".count") };
        let value = self.value(json::field(copy, "count"), &at_count)?;
        let unknowns = value.unknowns();
        let count = value.json.as_i64().or_else(|| value.text().parse().ok());
        let count = match count.filter(|count| (0..=MAX_COPIES).contains(count)) {
            Some(count) => count,
            None if !unknowns.is_empty() => 1,
            None => return Err(at_count.fault(format!("must be an integer from 0 to {MAX_COPIES}"))),
        };
        if !unknowns.is_empty() {
            self.warn_of_doubt(&at_count.place, &unknowns, &format!("it is assumed to be {count}"));
        }
        let name = json::field(copy, "name").as_str().unwrap_or_default();
        let mut positions = Vec::new();
        for index in 0..count {
            self.spend(at.place.len() + name.len())?;
            let mut position = at.clone();
            position.passes.push(Pass { name: name.into(), index, is_default });
            positions.push(position);
        }
        Ok((positions, unknowns))
    }

    /// The array that the loop of a variable, a property or an output makes.
    pub fn repeated(&mut self, copy: &Json, is_default: bool, at: &Position) -> Result<Value, Fault> {
        let (_, input) = json::entry(copy, "input").ok_or_else(|| at.fault("has no input"))?;
        let (passes, unknowns) = self.passes(copy, is_default, at)?;
        let mut items = Vec::new();
        let mut bytes = 0;
        for pass in passes {
            let item = self.value(input, &pass.within(".input"))?;
            bytes += item.measure().0;
            items.push(item);
            if bytes > json::MAX_BYTES {
                return Err(at.fault("produces a value that is larger than ARM allows"));
            }
        }
        Ok(Value::array(items).resting_on(unknowns))
    }
}
