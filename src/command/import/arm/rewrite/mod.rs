//! `arm rewrite`: points the CustomScript commands of an aks-engine template at nodeboot.
//!
//! The commands are replaced in the template's own text, so that every other byte stays as it was.

mod command;
mod size;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::Path;

use serde_json::Value;

pub use self::command::Binary;
use crate::error::{Error, Result};
use crate::input::file;

const KEY: &str = "\"commandToExecute\"";

/// A template whose commands run nodeboot.
pub struct Rewritten {
    pub template: String,
    /// How many commands run nodeboot, including those that did already.
    pub commands: usize,
    pub warnings: Vec<String>,
}

/// Rewrites the template in the file `path`, which is left as it is. With a `binary`, each command first fetches it.
pub fn rewrite(path: &Path, binary: Option<&Binary>) -> Result<Rewritten> {
    let text = file::read_verbatim(path).map_err(|error| Error::from(error).context(path.display()))?;
    rewrite_text(&text, binary).map_err(|error| error.context(path.display()))
}

fn rewrite_text(text: &str, binary: Option<&Binary>) -> Result<Rewritten> {
    let document: Value =
        serde_json::from_str(text).map_err(|error| Error::input(format!("not valid JSON: {error}")))?;
    let mut result = Rewritten { template: String::new(), commands: 0, warnings: Vec::new() };
    let mut rest = text;
    while let Some((span, old)) = next_command(rest) {
        result.template += &rest[..span.start];
        let line = 1 + result.template.matches('\n').count();
        let at_line = |cause: &str| format!("the command at line {line} {cause}");
        let refusal = |error: Error| Error::input(at_line(&error.cause));
        let mut literal = rest[span.clone()].to_owned();
        if let Some(new) = command::rewrite(&old, binary).map_err(refusal)? {
            if let Some(warning) = size::check_command(&new, &document).map_err(refusal)? {
                result.warnings.push(at_line(&warning));
            }
            if new != old {
                literal = Value::from(new).to_string();
            }
            result.commands += 1;
        }
        result.template += &literal;
        rest = &rest[span.end..];
    }
    result.template += rest;
    size::check_template(&result.template)?;
    if result.commands == 0 {
        return Err(Error::input("no CustomScript command in it runs provision.sh")
            .remedy("Give the azuredeploy.json that `aks-engine generate` wrote."));
    }
    Ok(result)
}

/// Where in `text` the next command's JSON string is, and the command that it holds.
fn next_command(text: &str) -> Option<(Range<usize>, String)> {
    text.match_indices(KEY).find_map(|(at, _)| {
        let value = text[at + KEY.len()..].trim_start().strip_prefix(':')?.trim_start();
        let mut strings = serde_json::Deserializer::from_str(value).into_iter::<String>();
        let command = strings.next()?.ok()?;
        let start = text.len() - value.len();
        Some((start..start + strings.byte_offset(), command))
    })
}
