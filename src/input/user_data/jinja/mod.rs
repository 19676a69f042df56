//! `## template: jinja`, rendered with cloud-init's settings and variables, and with bounded work.

mod lookups;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value};

use self::lookups::{Miss, Tracker};
pub use self::variables::{STAND_IN, Variables};
use crate::input::decode::MAX_BYTES;

/// The engine's unit of work is one instruction, or 64 bytes of a value that it makes.
const MAX_FUEL: u64 = 500_000;
const MAX_RECURSION: usize = 100;
/// How many `{#` are tried as the cause of a syntax error. Each costs a parse.
const MAX_OPENERS: usize = 50;
const RAW: &str = "put `{% raw %}` and `{% endraw %}` around text that is not Jinja";

/// What came of a template.
#[derive(Debug, PartialEq)]
pub enum Rendering {
    /// The header is an empty line in it, so that lines keep their numbers as far as they can.
    Text(String),
    /// It is wrong, at the line and for the reason given.
    Failed(String),
    /// It failed offline, but may work with the values that the VM has.
    Undecided(String),
}

/// Renders a template that starts with its header. The variables for which it got a stand-in are added to `unknown`.
pub fn render(text: &str, variables: &Variables, unknown: &mut BTreeSet<String>) -> Rendering {
    let (blank_lines, rest) = text.split_at(text.len() - text.trim_start().len());
    let source = format!("{blank_lines}{}", &rest[rest.find('\n').unwrap_or(rest.len())..]);
    let (context, tracker) = Tracker::context(variables);
    let mut output = Bounded(Vec::new());
    let result = evaluate(&source, context, variables.seed, &mut output);
    let lookups = std::mem::take(&mut *tracker.lookups());
    let has_stand_ins = !lookups.stand_ins.is_empty();
    unknown.extend(lookups.stand_ins);
    let Err(error) = result else {
        // The engine drops the last newline, and cloud-init puts one back.
        let end = if source.ends_with('\n') { "\n" } else { "" };
        return Rendering::Text(format!("{}{end}", String::from_utf8_lossy(&output.0)));
    };

    let miss = lookups.last_miss.filter(|_| error.kind() == ErrorKind::UndefinedError);
    let may_be_in_seed =
        variables.lacks_meta_data && miss.as_ref().is_some_and(|miss| miss.path.starts_with("ds.meta_data."));
    let line = unclosed_comment(&source, &error).or(error.line()).unwrap_or(1);
    let mut reason = format!("line {line}: {}", describe(&error, miss.as_ref(), &source, line));
    if may_be_in_seed {
        reason += " (if it comes from a NoCloud seed, pass the seed's meta-data with --meta-data FILE)";
    }
    let may_come_from_values = match error.kind() {
        // A stand-in may have led into a branch that is meant for another platform.
        ErrorKind::UndefinedError => miss.is_none() || may_be_in_seed,
        ErrorKind::InvalidOperation | ErrorKind::CannotUnpack | ErrorKind::BadSerialization => true,
        _ => false,
    };
    if has_stand_ins && may_come_from_values { Rendering::Undecided(reason) } else { Rendering::Failed(reason) }
}

fn evaluate(source: &str, context: Value, seed: u64, output: &mut Bounded) -> Result<(), Error> {
    let mut engine = Environment::new();
    engine.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
    // `{% if name %}` may test for a name, as it may in cloud-init. Any other use of an unknown one is an error.
    engine.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    engine.set_auto_escape_callback(|_| AutoEscape::None);
    engine.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    engine.set_fuel(Some(MAX_FUEL));
    engine.set_recursion_limit(MAX_RECURSION);
    let draws = AtomicU64::new(seed);
    engine.add_filter("random", move |items: &Value| {
        let mut random = fastrand::Rng::with_seed(draws.fetch_add(1, Ordering::Relaxed));
        match items.len() {
            Some(length @ 1..) => items.get_item_by_index(random.usize(..length)),
            _ => Err(ErrorKind::InvalidOperation.into()),
        }
    });
    engine.template_from_str(source)?.render_captured_to(context, output).map(drop)
}

/// The line of the `{#` that is never closed, if that is the error. The engine gives only the end of the text.
fn unclosed_comment(source: &str, error: &Error) -> Option<usize> {
    let last_close = source.rfind("#}").unwrap_or(0);
    // One within `{% raw %}` opens nothing, so the text up to it fails in another way.
    let fails_alike = |at: usize| {
        let cut_short = Environment::empty().template_from_str(&source[..at + 2]).err();
        cut_short.is_some_and(|other| other.detail() == error.detail())
    };
    let openers = source.match_indices("{#").map(|(at, _)| at).filter(|&at| at >= last_close);
    let opener = openers.take(MAX_OPENERS).find(|&at| fails_alike(at))?;
    Some(source[..opener].matches('\n').count() + 1)
}

/// Why a template failed. The engine's own words are used only where they hold names, for values may be secrets.
fn describe(error: &Error, miss: Option<&Miss>, source: &str, line: usize) -> String {
    let detail = error.detail().unwrap_or("no detail is known");
    match (error.kind(), miss) {
        (_, Some(Miss { path, suggestion })) => {
            format!("`{path}` is not a known variable; {}", suggestion.as_deref().unwrap_or(RAW))
        }
        (ErrorKind::UndefinedError, None) => "a field or item that the template uses does not exist".into(),
        (ErrorKind::SyntaxError, _) => {
            let text = source.lines().nth(line.saturating_sub(1)).unwrap_or_default();
            let hint = if text.contains("${#") {
                "the `{#` in the shell's `${#name}` starts a Jinja comment, so "
            } else if text.contains("{{.") || text.contains("{{ .") {
                "`{{ .Name }}` is Go's template language, so "
            } else {
                ""
            };
            format!("not valid Jinja: {detail}; {hint}{RAW}")
        }
        (
            ErrorKind::UnknownFilter | ErrorKind::UnknownTest | ErrorKind::UnknownFunction | ErrorKind::UnknownMethod,
            _,
        ) => {
            format!("{}: {detail}", error.kind())
        }
        (ErrorKind::OutOfFuel, _) => format!("the template exceeds the limit of {MAX_FUEL} steps"),
        (ErrorKind::WriteFailure, _) => format!("the template's output exceeds the limit of {} MiB", MAX_BYTES >> 20),
        (ErrorKind::InvalidOperation, _) => {
            format!(
                "an operation is not valid for its values, or calls are nested more than {MAX_RECURSION} levels deep"
            )
        }
        (other, _) => other.to_string(),
    }
}

/// Output that fails once it would be larger than any input may be.
struct Bounded(Vec<u8>);

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
