//! Lines that no known generator wrote, in the scripts that nodeboot does not run.
//!
//! Such a line is an operator's patch, or comes from a newer generator. What it does would be lost in silence.
//! `packaging/known-lines.py` makes the table of digests, and has to normalise a line as this module does.

use std::collections::BTreeSet;
use std::path::PathBuf;

use sha2::{Digest as _, Sha256};

use super::Import;
use super::etcd::{self, ARGUMENTS};
use super::scripts::{STIG_SCRIPTS, superseded_files};
use crate::spec::paths;

/// One digest to a line. That of a line with values in it is followed by the two lengths of its [`Frame`].
const TABLE: &str = include_str!("../../../assets/known-lines.txt");
const DIGEST_BYTES: usize = 6;
/// How many patches of one file a warning lists.
const MAX_LISTED: usize = 20;

/// How many bytes of a line stand before the first value that the generator fills in, and after the last.
type Frame = (usize, usize);

/// The lines that generators are known to write.
struct KnownLines<'a> {
    digests: BTreeSet<&'a str>,
    frames: BTreeSet<Frame>,
}

impl<'a> KnownLines<'a> {
    fn new(table: &'a str) -> Self {
        let mut known = Self { digests: BTreeSet::new(), frames: BTreeSet::new() };
        for entry in table.lines() {
            let mut fields = entry.split(' ');
            known.digests.extend(fields.next());
            let mut length = || fields.next()?.parse().ok();
            known.frames.extend(length().zip(length()));
        }
        known
    }

    fn contains(&self, line: &str) -> bool {
        if self.has_digest_of(line) {
            return true;
        }
        // A command that is added in the place of a value changes this count.
        let operators: usize = line.split('"').step_by(2).map(|text| text.matches([';', '&', '|']).count()).sum();
        for &(before, after) in &self.frames {
            if let Some((start, rest)) = line.split_at_checked(before)
                && let Some(end) = rest.len().checked_sub(after).and_then(|at| rest.get(at..))
                && self.has_digest_of(&format!("{start}\n{operators}\n{end}"))
            {
                return true;
            }
        }
        false
    }

    fn has_digest_of(&self, text: &str) -> bool {
        self.digests.contains(hex::encode(&Sha256::digest(text)[..DIGEST_BYTES]).as_str())
    }
}

/// Unknown lines with no known one between them.
struct Patch<'a> {
    first: usize,
    last: usize,
    function: Option<&'a str>,
}

impl Patch<'_> {
    /// Where it is. Its text is not shown, for it may hold a secret.
    fn place(&self) -> String {
        let Self { first, last, function } = self;
        let lines = if first == last { format!("line {first}") } else { format!("lines {first} to {last}") };
        match function {
            Some(name) => format!("{lines} (in {name})"),
            None => lines,
        }
    }
}

impl Import<'_> {
    /// Warns of each file whose work nodeboot does itself, if it has lines that no known generator writes.
    pub(super) fn warn_of_patches(&mut self) {
        let known = KnownLines::new(TABLE);
        let mut paths: Vec<PathBuf> = superseded_files();
        paths.extend(STIG_SCRIPTS.into_iter().chain([etcd::SCRIPT]).map(paths::script));
        for file in self.data.files.iter().filter(|file| paths.contains(&file.path)) {
            let has_flags = file.path == paths::script(etcd::SCRIPT);
            let text = file.text();
            // etcd's flags are taken as they are.
            let patches = find(&text, |line| (has_flags && line.contains(ARGUMENTS)) || known.contains(line));
            if !patches.is_empty() {
                self.variables.problems.warn(file.path.display(), message(&patches));
            }
        }
    }
}

/// The patches of a script. It stops at one more than can be listed.
fn find(script: &str, is_known: impl Fn(&str) -> bool) -> Vec<Patch<'_>> {
    let mut patches: Vec<Patch> = Vec::new();
    let mut function = None;
    let mut follows_unknown = false;
    for (number, written) in (1..).zip(script.lines()) {
        let line = written.split_whitespace().collect::<Vec<_>>().join(" ");
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let defined = defined_function(written);
        function = defined.or(function);
        let is_unknown = !is_known(&line);
        match patches.last_mut() {
            Some(patch) if is_unknown && follows_unknown && patch.function == function => patch.last = number,
            _ if is_unknown => patches.push(Patch { first: number, last: number, function }),
            _ => {}
        }
        if patches.len() > MAX_LISTED {
            break;
        }
        follows_unknown = is_unknown;
        if written.trim_end() == "}" || (defined.is_some() && line.ends_with('}')) {
            function = None;
        }
    }
    patches
}

/// The name of the function whose definition starts on this line.
fn defined_function(line: &str) -> Option<&str> {
    let name = match line.strip_prefix("function ") {
        Some(rest) => rest.split(['(', '{']).next()?,
        None => line.split_once("()")?.0,
    };
    Some(name.trim()).filter(|name| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

fn message(patches: &[Patch]) -> String {
    let mut places: Vec<_> = patches.iter().take(MAX_LISTED).map(Patch::place).collect();
    if patches.len() > MAX_LISTED {
        places.push("and more".into());
    }
    format!(
        "nodeboot replaces this file with its own logic, so it will not run these lines, which no known \
         aks-engine release writes: {}; move your own commands to `runcmd` or a hook",
        places.join(", ")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_may_vary_but_may_not_bring_a_command() {
        let known = KnownLines::new(TABLE);
        for line in ["disableSshd", "serviceCidrs=10.9.0.0/16", "LINUX_RUNC_URL=https://files.test/é.deb", "exit 6"] {
            assert!(known.contains(line), "{line}");
        }
        for line in ["disableSshd; mine", "serviceCidrs=10.9.0.0/16 && mine", "source /opt/mine.sh", "é", "mine"] {
            assert!(!known.contains(line), "{line}");
        }
    }

    #[test]
    fn patches_are_named_by_their_lines_and_function() {
        let script = "known\nnew\n\n# note\nnew\nknown() {\n  new\n  known\n}\nnew() { x; }\nnew\nfunction mine {\n}\n";
        let patches = find(script, |line| line.starts_with("known") || line == "}");
        let places: Vec<_> = patches.iter().map(Patch::place).collect();
        assert_eq!(places, ["lines 2 to 5", "line 7 (in known)", "line 10 (in new)", "line 11", "line 12 (in mine)"]);
    }

    #[test]
    fn a_long_list_is_cut_and_says_so() {
        let script = "known\nnew\n".repeat(100);
        assert!(message(&find(&script, |line| line == "known")).contains("line 40, and more;"));
    }
}
