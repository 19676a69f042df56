//! The resources that a template deploys, with their loops, conditions and children, and its outputs.

use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::evaluator::Evaluator;
use super::json;
use super::position::{Fault, Position, Stage};
use super::value::Value;
use super::walk::MAX_COPIES;

/// The type of a nested or linked template, in lower case.
pub const DEPLOYMENT: &str = "microsoft.resources/deployments";
/// The fields of a resource that are evaluated by themselves, or not at all.
const OWN_FIELDS: [&str; 7] = ["type", "name", "copy", "condition", "resources", "comments", "metadata"];

/// One resource that would be deployed.
pub struct Resource {
    /// Its whole type in lower case, such as `microsoft.compute/virtualmachines/extensions`.
    pub kind: String,
    /// Its whole name, such as `vm-0/cse`.
    pub name: String,
    /// Its other fields.
    pub body: Value,
}

/// The resources so far.
#[derive(Default)]
struct Found {
    resources: Vec<Resource>,
    /// ARM counts those whose condition is false too.
    count: i64,
    /// The type, name and scope of each, which no two may share.
    identities: BTreeSet<(String, String, String)>,
}

impl Evaluator<'_> {
    /// Evaluates the resources, and notes the first fault of each.
    pub fn resources(&mut self) -> Vec<Resource> {
        let mut found = Found::default();
        let at = Position::new("resources".into(), Stage::Late);
        match json::field(self.template, "resources") {
            Json::Array(list) => self.resource_list(list, None, &at, &mut found),
            Json::Object(_) => {
                self.problems.error(at.place, "symbolic resource names (languageVersion 2) are not supported")
            }
            _ => self.problems.error(at.place, "must be an array"),
        }
        found.resources
    }

    /// `parent` is the type and name of the resource that the list is in.
    fn resource_list(&mut self, list: &[Json], parent: Option<(&str, &str)>, at: &Position, found: &mut Found) {
        for (index, resource) in list.iter().enumerate() {
            let result = self.copies(resource, parent, &at.within(format_args!("[{index}]")), found);
            self.noted(result);
            if found.count > MAX_COPIES {
                self.problems.error("resources", format!("there are more than the {MAX_COPIES} that ARM allows"));
                return;
            }
        }
    }

    fn copies(
        &mut self,
        resource: &Json,
        parent: Option<(&str, &str)>,
        at: &Position,
        found: &mut Found,
    ) -> Result<(), Fault> {
        let copy = json::field(resource, "copy");
        if copy.is_null() {
            return self.resource(resource, parent, at, found);
        }
        if parent.is_some() {
            return Err(at.fault("has a copy loop, which ARM does not allow on a nested child resource"));
        }
        for pass in self.passes(copy, true, &at.within(".copy"))?.0 {
            self.resource(resource, parent, &Position { place: at.place.clone(), ..pass }, found)?;
        }
        Ok(())
    }

    fn resource(
        &mut self,
        resource: &Json,
        parent: Option<(&str, &str)>,
        at: &Position,
        found: &mut Found,
    ) -> Result<(), Fault> {
        found.count += 1;
        if found.count > MAX_COPIES {
            return Ok(());
        }
        let mut kind = self.early_text(resource, "type", at)?.to_lowercase();
        let mut name = self.early_text(resource, "name", at)?;
        // A child's type may be whole, and then starts with a namespace such as Microsoft.Compute.
        if let Some((parent_kind, parent_name)) = parent.filter(|_| !kind.contains('.')) {
            kind = format!("{parent_kind}/{kind}");
            name = format!("{parent_name}/{name}");
        }
        if self.is_wanted(resource, at)? {
            let body = self.body(resource, &kind, at)?;
            let scope = ["scope", "resourceGroup"].map(|field| body.at(field).text().to_lowercase()).concat();
            if !found.identities.insert((kind.clone(), name.to_lowercase(), scope)) {
                return Err(at.fault(format!("defines {name} a second time")));
            }
            found.resources.push(Resource { kind: kind.clone(), name: name.clone(), body });
        }
        // A condition does not reach a resource's children.
        if let Json::Array(children) = json::field(resource, "resources") {
            self.resource_list(children, Some((&kind, &name)), &at.within(".resources"), found);
        }
        Ok(())
    }

    fn early(&mut self, owner: &Json, field: &str, at: &Position) -> Result<Value, Fault> {
        let at = Position { stage: Stage::Early, ..at.within(format_args!(".{field}")) };
        self.value(json::field(owner, field), &at)
    }

    fn early_text(&mut self, resource: &Json, field: &str, at: &Position) -> Result<String, Fault> {
        match self.early(resource, field, at)?.text() {
            "" => Err(at.fault(format!("needs a {field} that is a string"))),
            text => Ok(text.to_owned()),
        }
    }

    /// Whether the condition of a resource or an output holds.
    fn is_wanted(&mut self, owner: &Json, at: &Position) -> Result<bool, Fault> {
        let condition = self.early(owner, "condition", at)?;
        let at = at.within(".condition");
        let unknowns = condition.unknowns();
        let holds = match *condition.json {
            Json::Bool(holds) => holds,
            Json::Null => true,
            _ if !unknowns.is_empty() => true,
            _ => return Err(at.fault(format!("must be a boolean, but is {}", json::kind(&condition.json)))),
        };
        if !unknowns.is_empty() {
            self.warn_of_doubt(&at.place, &unknowns, &format!("it is assumed to be {holds}"));
        }
        Ok(holds)
    }

    fn body(&mut self, resource: &Json, kind: &str, at: &Position) -> Result<Value, Fault> {
        let mut fields = Vec::new();
        for (key, json) in resource.as_object().into_iter().flatten() {
            let field = key.to_lowercase();
            // A nested template may have parameters and variables of its own.
            let is_template = kind == DEPLOYMENT && field == "properties";
            if !is_template && !OWN_FIELDS.contains(&field.as_str()) {
                fields.push((key.clone(), self.value(json, &at.within(format_args!(".{key}")))?));
            }
        }
        Ok(Value::object(fields))
    }

    /// Evaluates the outputs, for a broken one fails the deployment.
    pub fn outputs(&mut self) {
        for (name, output) in json::entries(self.template, "outputs") {
            let result = self.output(output, &Position::new(format!("outputs.{name}"), Stage::Late));
            self.noted(result);
        }
    }

    fn output(&mut self, output: &Json, at: &Position) -> Result<(), Fault> {
        if !self.is_wanted(output, at)? {
            return Ok(());
        }
        match json::entry(output, "copy") {
            Some((_, copy)) => self.repeated(copy, true, &at.within(".copy"))?,
            None => self.value(json::field(output, "value"), &at.within(".value"))?,
        };
        Ok(())
    }
}
