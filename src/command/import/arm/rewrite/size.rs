//! The limits on a template and its commands. Past them a deployment fails late, or does nothing.

use serde_json::Value;

use crate::command::import::arm::extension::MAX_COMMAND;
use crate::error::{Error, Result};
use crate::input::arm::json::MAX_BYTES as MAX_TEMPLATE;

const MAX_EXPRESSION: usize = 24_576;
/// The size of base64 of a PEM file for RSA-4096, which aks-engine makes.
const RSA_4096_KEY_BYTES: usize = 4400;
const RSA_4096_CERTIFICATE_BYTES: usize = 2900;
const MAX_DEPTH: usize = 16;
const MAX_LOOKUPS: usize = 10_000;

/// Refuses a template that is too large for ARM.
pub fn check_template(text: &str) -> Result<()> {
    if text.len() > MAX_TEMPLATE {
        return Err(Error::input(format!(
            "the template is {} bytes, but ARM takes at most {MAX_TEMPLATE}",
            text.len()
        )));
    }
    Ok(())
}

/// Refuses a command that is surely too long, and returns a warning for one that will be with keys of the usual size.
pub fn check_command(command: &str, template: &Value) -> Result<Option<String>> {
    let length = command.len();
    if command.starts_with('[') && length > MAX_EXPRESSION {
        return Err(Error::input(format!(
            "is an expression of {length} characters, but ARM takes at most {MAX_EXPRESSION}"
        )));
    }
    let mut size = Size { template, known: 0, guessed: 0, lookups: 0 };
    size.add_text(command, 0);
    let likely = size.known + size.guessed;
    let verdict =
        |length: usize| format!("expands to about {length} bytes, but the extension can run at most {MAX_COMMAND}");
    if size.known >= MAX_COMMAND {
        Err(Error::input(verdict(size.known)))
    } else if likely >= MAX_COMMAND {
        Ok(Some(format!("with RSA-4096 keys {}", verdict(likely))))
    } else {
        Ok(None)
    }
}

/// Adds up an expression's literals, and those of the variables and parameters that it names.
struct Size<'a> {
    template: &'a Value,
    /// The bytes that the template itself has.
    known: usize,
    /// The bytes of keys and certificates, which only the parameters file has.
    guessed: usize,
    lookups: usize,
}

impl Size<'_> {
    fn add_text(&mut self, text: &str, depth: usize) {
        if !text.starts_with('[') {
            self.known += text.len();
            return;
        }
        let mut pieces = text.split('\'');
        while let (Some(code), Some(literal)) = (pieces.next(), pieces.next()) {
            if code.ends_with("variables(") {
                self.add_value(&self.template["variables"][literal], depth + 1);
            } else if !code.ends_with("parameters(") {
                self.known += literal.len();
            } else if literal.contains("PrivateKey") {
                self.guessed += RSA_4096_KEY_BYTES;
            } else if literal.contains("Certificate") {
                self.guessed += RSA_4096_CERTIFICATE_BYTES;
            } else {
                self.add_value(&self.template["parameters"][literal]["defaultValue"], depth + 1);
            }
        }
    }

    fn add_value(&mut self, value: &Value, depth: usize) {
        self.lookups += 1;
        // Variables that name each other must not keep us here.
        if depth > MAX_DEPTH || self.lookups > MAX_LOOKUPS {
            return;
        }
        match value {
            Value::String(text) => self.add_text(text, depth),
            Value::Array(items) => {
                for item in items {
                    self.add_value(item, depth);
                }
            }
            _ => {}
        }
    }
}
