//! The one template engine, for the unit files and manifests in `units/` and `assets/`.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};

use crate::error::{Result, ResultExt};

/// Fills in a Jinja template. A name that `values` lacks is an error.
///
/// A value is written as it is, and is never read as a template itself. `{{ name | json }}` writes one as JSON,
/// which is YAML too.
pub fn render(template: &str, values: serde_json::Value) -> Result<String> {
    let failure = || "cannot render a built-in template";
    let mut engine = Environment::empty();
    engine.set_undefined_behavior(UndefinedBehavior::Strict);
    engine.set_auto_escape_callback(|_| AutoEscape::None);
    engine.set_syntax(
        SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build().with_context(failure)?,
    );
    engine.add_filter("json", json);
    engine.render_str(template, Serde(values)).with_context(failure)
}

fn json(value: &Value) -> Result<String, minijinja::Error> {
    if value.is_undefined() {
        return Err(minijinja::ErrorKind::UndefinedError.into());
    }
    serde_json::to_string(value)
        .map_err(|error| minijinja::Error::new(minijinja::ErrorKind::BadSerialization, error.to_string()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::render;

    #[test]
    fn a_missing_value_is_an_error_wherever_it_stands() {
        for template in ["{{ absent }}", "{{ absent | json }}", "{% if absent %}x{% endif %}"] {
            assert!(render(template, json!({"present": 1})).is_err(), "{template}");
        }
    }

    #[test]
    fn a_value_that_looks_like_a_template_stays_text() {
        let text = render("a: {{ a | json }}\nb={{ b }}\n", json!({"a": "\"{{ b }}\"\n", "b": "{% if <x>"})).unwrap();
        assert_eq!(text, "a: \"\\\"{{ b }}\\\"\\n\"\nb={% if <x>\n");
    }
}
