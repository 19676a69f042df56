//! Splits shell text into commands and words. It runs nothing.
//!
//! It knows quoting, comments, here-documents and plain variables. Any other expansion stays
//! opaque, so that a word is either known exactly or known to be unknown.

mod condition;
pub mod flow;
mod syntax;
#[cfg(test)]
mod tests;
pub mod trace;
mod word;

use std::iter::Peekable;
use std::ops::Range;
use std::str::CharIndices;

use self::word::Part;
pub use self::word::{Scope, Word};
use crate::error::{Error, Result};

const MAX_DEPTH: usize = 32;
/// Parsed, a text can take a few hundred times its size.
const MAX_BYTES: usize = 512 << 10;
/// In each of these lists, a token comes before any that it starts with.
const BLANKS: [&str; 3] = [" ", "\t", "\\\n"];
const REDIRECTIONS: [&str; 9] = ["<<<", "<<-", "<<", ">>", ">&", "<&", "&>", "<", ">"];
const SEPARATORS: [&str; 8] = ["&&", "||", "\n", ";", "|", "&", "(", ")"];

/// A simple command. Keywords such as `if` are words like any other.
#[derive(Clone, Debug, Default)]
pub struct Statement {
    /// Its words, without those of redirections.
    pub words: Vec<Word>,
    /// Its bytes in the text.
    pub span: Range<usize>,
    /// What follows it: a line end, `;`, `|`, `&`, `&&`, `||` or a bracket.
    pub end: &'static str,
    pub is_redirected: bool,
}

impl Statement {
    /// Its first word, if that is literal.
    pub fn name(&self) -> Option<&str> {
        self.words.first()?.literal()
    }

    /// Whether nothing hangs on its output or its exit status.
    pub fn ends_plainly(&self) -> bool {
        matches!(self.end, "\n" | ";")
    }
}

/// Splits `text` into its statements, in the order in which they stand.
pub fn parse(text: &str) -> Result<Vec<Statement>> {
    if text.len() > MAX_BYTES {
        return Err(Error::input(format!("the shell script is larger than the limit of {} KiB", MAX_BYTES >> 10)));
    }
    let mut lexer = Lexer { text, chars: text.char_indices().peekable() };
    let mut statements = Vec::new();
    let mut current = Statement::default();
    // The words that end the here-documents opened on this line.
    let mut here_documents: Vec<String> = Vec::new();
    // The operator that the next word belongs to.
    let mut redirection = None;
    while let Some(&(at, c)) = lexer.chars.peek() {
        if lexer.take_any(&BLANKS).is_some() {
            continue;
        }
        if c == '#' {
            while lexer.chars.next_if(|&(_, c)| c != '\n').is_some() {}
        } else if let Some(operator) = lexer.take_any(&REDIRECTIONS) {
            current.is_redirected = true;
            redirection = Some(operator);
        } else if let Some(end) = lexer.take_any(&SEPARATORS) {
            let finished = std::mem::take(&mut current);
            if !finished.words.is_empty() || matches!(end, "(" | ")" | "&&" | "||") {
                statements.push(Statement { end, ..finished });
            }
            redirection = None;
            if end == "\n" {
                for last_line in here_documents.drain(..) {
                    lexer.skip_here_document(&last_line);
                }
            }
        } else {
            let word = lexer.word()?;
            match redirection.take() {
                Some("<<" | "<<-") => here_documents.push(word.literal().unwrap_or("").to_owned()),
                Some(_) => {}
                None if lexer.is_descriptor(at) => {}
                None => {
                    let start = if current.words.is_empty() { at } else { current.span.start };
                    current.span = start..lexer.position();
                    current.words.push(word);
                }
            }
        }
    }
    if !current.words.is_empty() {
        statements.push(Statement { end: "\n", ..current });
    }
    Ok(statements)
}

struct Lexer<'a> {
    text: &'a str,
    chars: Peekable<CharIndices<'a>>,
}

impl Lexer<'_> {
    fn position(&mut self) -> usize {
        self.chars.peek().map_or(self.text.len(), |&(at, _)| at)
    }

    /// Consumes the first of these ASCII tokens that the rest of the text starts with.
    fn take_any(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        let rest = &self.text[self.position()..];
        let token = tokens.iter().find(|token| rest.starts_with(**token))?;
        self.chars.nth(token.len() - 1);
        Some(token)
    }

    /// Whether the word just read from `start` is the number of a redirected file, as in `2>&1`.
    fn is_descriptor(&mut self, start: usize) -> bool {
        let (word, rest) = self.text[start..].split_at(self.position() - start);
        word.bytes().all(|byte| byte.is_ascii_digit()) && rest.starts_with(['<', '>'])
    }

    fn skip_here_document(&mut self, end: &str) {
        while self.chars.peek().is_some() {
            let line: String = self.chars.by_ref().map(|(_, c)| c).take_while(|&c| c != '\n').collect();
            if line.trim() == end {
                break;
            }
        }
    }

    /// The next character inside something that was opened at `start`.
    fn inside(&mut self, start: usize) -> Result<char> {
        self.chars.next().map(|(_, c)| c).ok_or_else(|| {
            let before = &self.text[..start];
            let line = 1 + before.matches('\n').count();
            let column = 1 + before.rsplit('\n').next().map_or(0, str::len);
            let place = format!("line {line}, column {column}");
            Error::input(format!("the quote or bracket at {place} is never closed; the text may be truncated"))
        })
    }

    fn word(&mut self) -> Result<Word> {
        let mut word = Word::default();
        while let Some((at, c)) = self.chars.next_if(|(_, c)| !" \t\n;|&()<>".contains(*c)) {
            match c {
                '\\' => match self.chars.next() {
                    Some((_, '\n')) | None => {}
                    Some((_, escaped)) => word.push(escaped),
                },
                '\'' => loop {
                    match self.inside(at)? {
                        '\'' => break,
                        c => word.push(c),
                    }
                },
                '"' => self.double_quoted(at, &mut word, 0)?,
                '$' | '`' => self.expansion(at, c, &mut word, 0)?,
                c => word.push(c),
            }
        }
        Ok(word)
    }

    fn double_quoted(&mut self, start: usize, word: &mut Word, depth: usize) -> Result<()> {
        loop {
            match self.inside(start)? {
                '"' => return Ok(()),
                '\\' => match self.inside(start)? {
                    '\n' => {}
                    c @ ('"' | '\\' | '$' | '`') => word.push(c),
                    c => {
                        word.push('\\');
                        word.push(c);
                    }
                },
                c @ ('$' | '`') => self.expansion(start, c, word, depth + 1)?,
                c => word.push(c),
            }
        }
    }

    /// Reads what follows `$` or a backquote. A `depth` above 0 means inside double quotes.
    fn expansion(&mut self, start: usize, sign: char, word: &mut Word, depth: usize) -> Result<()> {
        let variable = |text: &str| Part::of_expansion(text, depth > 0);
        let from = self.position();
        let part = match self.chars.peek().map(|&(_, c)| c) {
            _ if sign == '`' => {
                self.skip_to('`', start, depth)?;
                Part::Opaque
            }
            Some(open @ ('(' | '{')) => {
                self.chars.next();
                self.skip_to(if open == '(' { ')' } else { '}' }, start, depth)?;
                if open == '(' { Part::Opaque } else { variable(&self.text[from + 1..self.position() - 1]) }
            }
            Some(c) if c.is_ascii_alphanumeric() || c == '_' => {
                while self.chars.next_if(|(_, c)| c.is_ascii_alphanumeric() || *c == '_').is_some() {}
                let (name, rest) = self.text[from..].split_at(self.position() - from);
                // The name may go on in the next line.
                let goes_on = |next: &str| next.starts_with(|c: char| c.is_ascii_alphanumeric() || "_\\".contains(c));
                if rest.strip_prefix("\\\n").is_some_and(goes_on) { Part::Opaque } else { variable(name) }
            }
            Some('\\') if self.text[from..].starts_with("\\\n") => Part::Opaque,
            Some(c) if "@*#?$!-".contains(c) || (depth == 0 && "'\"".contains(c)) => Part::Opaque,
            _ => {
                word.push('$');
                return Ok(());
            }
        };
        word.0.push(part);
        Ok(())
    }

    fn skip_to(&mut self, close: char, start: usize, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Error::input(format!("brackets are nested more than {MAX_DEPTH} levels deep")));
        }
        loop {
            match self.inside(start)? {
                c if c == close => return Ok(()),
                '\\' => {
                    self.inside(start)?;
                }
                '\'' if close == ')' || (close == '}' && depth == 0) => while self.inside(start)? != '\'' {},
                '"' if close != '`' => self.double_quoted(start, &mut Word::default(), depth + 1)?,
                '(' if close == ')' => self.skip_to(')', start, depth + 1)?,
                '{' if close == '}' => self.skip_to('}', start, depth + 1)?,
                _ => {}
            }
        }
    }
}
