//! Tells the command that aks-engine generates from one that holds anything else.
//!
//! nodeboot takes the script's place and writes none of the scripts. So an argument would be lost, and a further command
//! may no longer do what it did.

use serde_json::Value;

use crate::command::import::arm::extension::SCRIPT;
use crate::error::{Error, Result};
use crate::input::aks_engine::RETRY;
use crate::input::arm::expression::{self, Call, Expression};
use crate::input::arm::json;
use crate::input::shell::{self, Statement, Word};

/// Where the script's output goes.
pub const LOG: &str = "/var/log/azure/cluster-provision.log";
/// The wait for cloud-init to write the script.
pub const SCRIPT_WAIT: &str = "for i in $(seq 1 1200); do grep -Fq \"EOF\" /opt/azure/containers/provision.sh && break; \
    if [ $i -eq 1200 ]; then exit 100; else sleep 1; fi; done; ";
const GREETING: &str = "echo $(date),$(hostname);";
/// What stands for a value that the template alone does not give. It will do as a value and as a whole assignment.
const PLACEHOLDER: &str = "X=x";
const MAX_DEPTH: usize = 16;
/// How much of the variables is read, so that those which name each other do not keep us here.
const MAX_BYTES: usize = 1 << 20;
const EXTRA_REMEDY: &str = "Remove the addition and rewrite the template. Add it back afterwards only if it \
    works without aks-engine's scripts, which nodeboot does not install.";

/// The shell that a command comes to, as far as the template's own text and variables tell.
pub fn shell_text(command: &str, template: &Value) -> Result<String> {
    let parsed = expression::parse(command).map_err(|cause| Error::input(format!("cannot be read: {cause}")))?;
    let mut sketch = Sketch { variables: json::field(template, "variables"), text: String::new(), bytes_read: 0 };
    sketch.add(&parsed, 0);
    Ok(sketch.text)
}

struct Sketch<'a> {
    variables: &'a Value,
    text: String,
    bytes_read: usize,
}

impl Sketch<'_> {
    fn add(&mut self, expression: &Expression, depth: usize) {
        match expression {
            Expression::Text(text) => self.text += text,
            Expression::Integer(number) => self.text += &number.to_string(),
            Expression::Call(call) if call.name.eq_ignore_ascii_case("concat") && call.path.is_empty() => {
                for argument in &call.arguments {
                    self.add(argument, depth);
                }
            }
            Expression::Call(call) => match self.definition(call).filter(|_| depth < MAX_DEPTH) {
                Some(definition) => self.add(&definition, depth + 1),
                None => self.text += PLACEHOLDER,
            },
        }
    }

    /// What a call of `variables()` stands for, if that is a string.
    fn definition(&mut self, call: &Call) -> Option<Expression> {
        let [Expression::Text(name)] = &call.arguments[..] else { return None };
        if !call.name.eq_ignore_ascii_case("variables") || !call.path.is_empty() || self.bytes_read > MAX_BYTES {
            return None;
        }
        let definition = json::field(self.variables, name).as_str()?;
        self.bytes_read += 1 + definition.len();
        expression::parse(definition).ok()
    }
}

/// Refuses shell that is not a generator's. For one that is, it returns whether the script runs in the background.
///
/// The error never quotes the shell, which may hold secrets.
pub fn check(text: &str) -> Result<bool> {
    let statements = parse(without_preamble(text)?)?;
    let runs_script = |statement: &Statement| script_line(statement).is_some();
    let Some(index) = statements.iter().position(runs_script) else { return Err(unknown_call()) };
    let run = &statements[index];
    let line = script_line(run).unwrap_or_default();
    let inner = parse(line)?;
    if inner.first().is_some_and(|call| call.words.len() > 2) {
        let remedy = "nodeboot reads only the NAME=value settings of aks-engine 0.43 and later. Regenerate the \
            template with one of those versions.";
        return Err(Error::input("passes provision.sh positional arguments, which would be lost").remedy(remedy));
    }
    if index > 0 {
        return Err(added("runs something before provision.sh that aks-engine did not put there"));
    }
    if statements.len() > 1 || inner.len() > 1 {
        return Err(added("runs something after provision.sh that aks-engine did not put there"));
    }
    let ending = line.strip_prefix(&format!("/bin/bash {SCRIPT} >> {LOG} 2>&1")).map(str::trim);
    if !matches!(ending, Some("" | "&")) || run.is_redirected || !run.ends_plainly() {
        return Err(added(
            "redirects the output of provision.sh or detaches it differently from the command that aks-engine \
             generates",
        ));
    }
    Ok(ending == Some("&"))
}

/// The error for a call of the script that has not the generator's form.
pub fn unknown_call() -> Error {
    Error::input("runs provision.sh in a way that is not known")
}

/// The error for something that an operator has put into a command.
pub fn added(cause: &str) -> Error {
    Error::input(cause).remedy(EXTRA_REMEDY)
}

fn parse(text: &str) -> Result<Vec<Statement>> {
    shell::parse(text).map_err(|error| Error::input(format!("cannot be read as shell: {error}")))
}

/// What follows the greeting, the test of the network and the wait for the script, as far as each is the generator's.
fn without_preamble(text: &str) -> Result<&str> {
    let mut rest = text.trim_start();
    rest = rest.strip_prefix(GREETING).unwrap_or(rest).trim_start();
    if let Some((test, _)) = rest.strip_prefix(RETRY).and_then(|after| after.split_once(SCRIPT_WAIT))
        && parse(test)?.iter().all(is_part_of_network_test)
    {
        rest = &rest[RETRY.len() + test.len()..];
    }
    Ok(rest.strip_prefix(SCRIPT_WAIT).unwrap_or(rest))
}

fn is_part_of_network_test(statement: &Statement) -> bool {
    let words: Vec<_> = statement.words.iter().map(|word| word.literal().unwrap_or_default()).collect();
    match words[..] {
        ["retrycmd_if_failure", _, _, _, "nc" | "ncat", "-vz", _, _] | ["exit", _] => true,
        [word] => word.starts_with("ERR_"),
        _ => false,
    }
}

/// The `LINE` of `NAME=value... /usr/bin/nohup /bin/bash -c LINE`, if that line starts with the script.
fn script_line(statement: &Statement) -> Option<&str> {
    let program = statement.words.iter().skip_while(|word| word.assignment().is_some());
    match program.map(Word::literal).collect::<Vec<_>>()[..] {
        [Some("/usr/bin/nohup"), Some("/bin/bash"), Some("-c"), Some(line)] => {
            line.starts_with(&format!("/bin/bash {SCRIPT} ")).then_some(line)
        }
        _ => None,
    }
}
