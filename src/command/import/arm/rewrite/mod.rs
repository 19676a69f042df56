//! `arm rewrite`: points the CustomScript commands of an aks-engine template at nodeboot.
//!
//! The commands are replaced in the template's own text, so that every other byte stays as it was.

mod command;
pub(super) mod frame;
mod size;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::Path;

use serde_json::Value;

pub use self::command::Binary;
use super::extension::{OUR_CALL, SCRIPT};
use crate::error::{Error, Result};
use crate::input::arm::json;
use crate::input::file;

const KEY: &str = "commandToExecute";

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
    let document = json::parse(text)?;
    let mut result = Rewritten { template: String::new(), commands: 0, warnings: Vec::new() };
    let mut rest = text;
    while let Some((span, old)) = next_command(rest) {
        result.template += &rest[..span.start];
        let line = 1 + text[..text.len() - rest.len() + span.start].matches('\n').count();
        let at_line = |cause: &str| format!("the command at line {line} {cause}");
        let mut literal = rest[span.clone()].to_owned();
        let rewritten = rewrite_command(&old, &document, binary);
        if let Some((new, warnings)) = rewritten.map_err(|error| Error { cause: at_line(&error.cause), ..error })? {
            result.warnings.extend(warnings.iter().map(|warning| at_line(warning)));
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
            .remedy("Pass the azuredeploy.json that `aks-engine generate` wrote."));
    }
    Ok(result)
}

/// The new command with its warnings, or `None` for a command that provisions no Linux node.
fn rewrite_command(old: &str, template: &Value, binary: Option<&Binary>) -> Result<Option<(String, Vec<String>)>> {
    let shell = frame::shell_text(old, template);
    let Some(new) = command::rewrite(old, binary)? else {
        if shell.is_ok_and(|shell| shell.contains(SCRIPT)) {
            return Err(Error::input("has the call to provision.sh in a variable; move it into the command"));
        }
        return Ok(None);
    };
    let mut warnings = Vec::from_iter(size::check_command(&new, template)?);
    // What an operator has added to a command of ours was written for nodeboot.
    let is_ours = old.contains(OUR_CALL) && !old.contains(SCRIPT);
    if !is_ours && frame::check(&shell?)? {
        warnings.push("runs in the background, so the extension will report success whatever happens".into());
    }
    Ok(Some((new, warnings)))
}

/// Where in `text` the next command's JSON string is, and the command that it holds.
fn next_command(text: &str) -> Option<(Range<usize>, String)> {
    let mut tokens = json::tokens(text).peekable();
    while let Some(key) = tokens.next() {
        if text[key].trim_matches(['"', '\'']).eq_ignore_ascii_case(KEY)
            && tokens.next_if(|colon| &text[colon.clone()] == ":").is_some()
            && let Some(span) = tokens.next()
            && let Ok(Value::String(command)) = json::parse(&text[span.clone()])
        {
            return Some((span, command));
        }
    }
    None
}
