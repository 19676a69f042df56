//! Learns how each command of `runcmd` ends, while it stays one script for one shell.
//!
//! The shell itself says where its top-level commands end. A call between each two of them notes the status and how
//! long the log is by then, and hands the status on.

use std::path::Path;

use crate::error::Result;
use crate::sys::process::Command;
use crate::sys::system::System;

/// Each line costs a run of the shell. Those past this many count as one command.
const MAX_LINES: usize = 2000;

/// A top-level command, which has several lines if it is a loop, a here-document or the like.
#[derive(Debug, PartialEq)]
pub struct Statement {
    /// The number of its first line, counted from 1 after the `#!` line.
    pub line: usize,
    /// With the blank lines and comments that follow it.
    pub text: String,
}

/// What the shell noted after one statement.
#[derive(Debug, PartialEq)]
pub struct Mark {
    pub code: i32,
    /// The length of the log at that time, unless the script had removed it.
    pub log_length: Option<u64>,
}

/// The statements of a script for `/bin/sh`. One that is never closed takes the rest with it.
pub async fn statements(system: &System, script: &str) -> Result<Vec<Statement>> {
    let mut statements: Vec<Statement> = Vec::new();
    let mut is_open = false;
    for (text, line) in script.split_inclusive('\n').skip(1).zip(1..) {
        let is_blank = text.trim().is_empty() || text.trim_start().starts_with('#');
        match statements.last_mut() {
            Some(last) if is_open || is_blank => last.text += text,
            None if is_blank => {}
            _ => statements.push(Statement { line, text: text.into() }),
        }
        if let Some(last) = statements.last().filter(|_| is_open || !is_blank) {
            is_open = line >= MAX_LINES || !is_complete(system, &last.text).await?;
        }
    }
    Ok(statements)
}

/// Whether the shell can parse `text` within braces. Whatever is left open swallows the closing one, or trips over it.
async fn is_complete(system: &System, text: &str) -> Result<bool> {
    let parse_only = Command::new("/bin/sh").arg("-n").stdin(format!("{{ :\n{text}}}\n"));
    Ok(system.output(&parse_only).await?.success())
}

/// The script with its calls, which append to the file `marks`. Neither path may have a `'` in it.
///
/// `set -x` does not show them and `set -e` does not heed them. Each is on a line of its own, which the shell runs before
/// it parses the next. None follows the last statement, which may be unclosed and whose status is the script's.
pub fn with_marks(statements: &[Statement], marks: &Path, log: &Path) -> String {
    let (marks, log) = (marks.display(), log.display());
    let note = format!(r#"command printf '%s %s\n' "$1" "$(command -p wc -c <'{log}' || :)" >>'{marks}'"#);
    let call = "{ nodeboot_mark \"$?\"; } 2>/dev/null && { :; } 2>/dev/null\n";
    let texts = Vec::from_iter(statements.iter().map(|statement| statement.text.as_str()));
    format!("#!/bin/sh\nnodeboot_mark() {{ {note}; return \"$1\"; }}\n{}", texts.join(call))
}

/// The marks in the text of their file, as far as it is whole.
pub fn marks(text: &str) -> Vec<Mark> {
    let mark = |line: &str| {
        let mut words = line.split_whitespace();
        Some(Mark { code: words.next()?.parse().ok()?, log_length: words.next().and_then(|word| word.parse().ok()) })
    };
    text.lines().map_while(mark).collect()
}
