//! The page of every setting, from the config's JSON Schema.

use serde_json::Value;

use super::{head, row};
use crate::spec::schema::schema;

const OPENING: &str = "# Every setting

`make golden` generates this page from the code, and `nodeboot config schema` prints the same facts for an editor.
[Settings](../settings.md) explains the file's format. A default that depends on other settings stands under \"Effect\".
";

/// An object of the schema, with each place in a config where it stands.
struct Section<'a> {
    object: &'a Value,
    paths: Vec<String>,
}

/// The whole page.
pub fn page() -> String {
    let schema = schema();
    let mut sections = Vec::new();
    collect(&schema, &schema, "", &mut sections);
    let mut page = OPENING.to_owned();
    for Section { object, paths } in &sections {
        let prefix = match paths.as_slice() {
            [path] if path.is_empty() => {
                page += "\n## The top level\n";
                String::new()
            }
            [path] => {
                page += &format!("\n## `{path}`\n");
                format!("{path}.")
            }
            _ => {
                page += &format!(
                    "\n## `{}` and its like\n\nEach of `{}` has these fields.\n",
                    paths[0],
                    paths.join("`, `")
                );
                String::new()
            }
        };
        page += &head(&["Setting", "Type", "Default", "Effect"]);
        for (name, field) in object["properties"].as_object().unwrap() {
            let effect = field["description"].as_str().unwrap_or_else(|| panic!("{prefix}{name} has no doc comment"));
            let effect = format!("{effect}{}", meanings(resolve(&schema, field)));
            page += &row(&[&format!("`{prefix}{name}`"), &kind(&schema, field), &default_of(object, name), &effect]);
        }
    }
    page
}

fn collect<'a>(schema: &'a Value, field: &'a Value, path: &str, sections: &mut Vec<Section<'a>>) {
    let object = resolve(schema, field);
    if object["items"].is_object() {
        collect(schema, &object["items"], &format!("{path}[]"), sections);
    }
    let Some(fields) = object["properties"].as_object() else { return };
    match sections.iter_mut().find(|section| section.object == object) {
        Some(section) => section.paths.push(path.into()),
        None => sections.push(Section { object, paths: vec![path.into()] }),
    }
    for (name, field) in fields {
        collect(schema, field, format!("{path}.{name}").trim_start_matches('.'), sections);
    }
}

/// The definition behind a field. Its first form stands for it: the others are null, or text from a file.
fn resolve<'a>(schema: &'a Value, field: &'a Value) -> &'a Value {
    if let Some(pointer) = field["$ref"].as_str() {
        return resolve(schema, schema.pointer(pointer.trim_start_matches('#')).unwrap());
    }
    match field["allOf"].get(0).or(field["anyOf"].get(0)) {
        Some(form) if field["anyOf"][1]["anyOf"].is_null() => resolve(schema, form),
        _ => field,
    }
}

fn kind(schema: &Value, field: &Value) -> String {
    let field = resolve(schema, field);
    let values = values(field);
    if !values.is_empty() {
        return values.join(", ");
    }
    if let Some(forms) = field["anyOf"].as_array() {
        return forms.iter().map(|form| kind(schema, form)).collect::<Vec<_>>().join(" or ");
    }
    match field["type"].as_str().or(field["type"][0].as_str()).unwrap() {
        "array" => format!("list of {}", kind(schema, &field["items"])),
        "object" if field["properties"].is_null() => "map".into(),
        other => other.into(),
    }
}

/// The values of an enumeration.
fn values(field: &Value) -> Vec<String> {
    let mut found: Vec<_> =
        field["enum"].as_array().into_iter().flatten().chain(field.get("const")).map(code).collect();
    found.extend(field["oneOf"].as_array().into_iter().flatten().flat_map(values));
    found
}

/// What each value of an enumeration means, as far as the schema says.
fn meanings(field: &Value) -> String {
    let mut text = String::new();
    for value in field["oneOf"].as_array().into_iter().flatten() {
        if let Some(meaning) = value["description"].as_str() {
            text += &format!("<br>{}: {}.", code(&value["const"]), meaning.trim_end_matches('.'));
        }
    }
    text
}

fn default_of(object: &Value, name: &str) -> String {
    if object["required"].as_array().is_some_and(|required| required.contains(&name.into())) {
        return "required".into();
    }
    match &object["properties"][name]["default"] {
        Value::Null | Value::Array(_) | Value::Object(_) => String::new(),
        value if value == "" => String::new(),
        value => code(value),
    }
}

fn code(value: &Value) -> String {
    format!("`{}`", value.as_str().map_or(value.to_string(), str::to_owned))
}
