//! Splits shell text into commands and words. It runs nothing.
//!
//! It knows quoting, comments, here-documents and plain variables. Any other expansion stays
//! opaque, so that a word is either known exactly or known to be unknown.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::ops::Range;
use std::str::CharIndices;

pub type Variables = BTreeMap<String, String>;

const DEEPEST: usize = 32;

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Variable { name: String, is_quoted: bool },
    Opaque,
}

impl Part {
    fn expand<'a>(&'a self, variables: &'a Variables) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Variable { name, .. } => variables.get(name).map(String::as_str),
            Self::Opaque => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word(Vec<Part>);

impl Word {
    pub fn literal(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub fn expand(&self, variables: &Variables) -> Option<String> {
        self.0.iter().map(|part| part.expand(variables)).collect()
    }

    /// The arguments that it becomes: a variable outside quotes is split at spaces.
    pub fn fields(&self, variables: &Variables) -> Option<Vec<String>> {
        let (mut fields, mut open) = (Vec::new(), self.0.is_empty().then(String::new));
        for part in &self.0 {
            let text = part.expand(variables)?;
            let Part::Variable { is_quoted: false, .. } = part else {
                open.get_or_insert_default().push_str(text);
                continue;
            };
            for c in text.chars() {
                match c {
                    ' ' | '\t' | '\n' => fields.extend(open.take()),
                    c => open.get_or_insert_default().push(c),
                }
            }
        }
        fields.extend(open);
        Some(fields)
    }

    /// The two sides of `NAME=value`.
    pub fn assignment(&self) -> Option<(&str, Self)> {
        let (Part::Text(first), rest) = self.0.split_first()? else { return None };
        let (name, value) = first.split_once('=').filter(|(name, _)| is_name(name))?;
        Some((name, Self([Part::Text(value.into())].into_iter().chain(rest.iter().cloned()).collect())))
    }

    fn push(&mut self, c: char) {
        match self.0.last_mut() {
            Some(Part::Text(text)) => text.push(c),
            _ => self.0.push(Part::Text(c.into())),
        }
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

#[derive(Clone, Debug, Default)]
pub struct Command {
    pub words: Vec<Word>,
    /// Its bytes in the text.
    pub span: Range<usize>,
    /// What follows it: a line end, `;`, `|`, `&`, `&&`, `||` or a bracket.
    pub end: &'static str,
    pub is_redirected: bool,
}

impl Command {
    pub fn name(&self) -> Option<&str> {
        self.words.first()?.literal()
    }

    /// Whether nothing hangs on its output or its exit status.
    pub fn ends_plainly(&self) -> bool {
        matches!(self.end, "\n" | ";")
    }
}

pub fn parse(text: &str) -> Result<Vec<Command>, String> {
    // Parsed, it can take a few hundred times its size.
    if text.len() > 512 << 10 {
        return Err("it is more than 512 KiB of shell".into());
    }
    let mut lexer = Lexer { text, chars: text.char_indices().peekable() };
    let (mut commands, mut current) = (Vec::new(), Command::default());
    let (mut here_documents, mut redirection) = (Vec::new(), None);
    while let Some(&(at, c)) = lexer.chars.peek() {
        let rest = &text[at..];
        if let Some(blank) = [" ", "\t", "\\\n"].into_iter().find(|blank| rest.starts_with(blank)) {
            lexer.skip(blank);
        } else if c == '#' {
            while lexer.chars.next_if(|&(_, c)| c != '\n').is_some() {}
        } else if let Some(op) =
            ["<<<", "<<-", "<<", ">>", ">&", "<&", "&>", "<", ">"].into_iter().find(|op| rest.starts_with(op))
        {
            lexer.skip(op);
            (current.is_redirected, redirection) = (true, Some(op));
        } else if let Some(op) = ["&&", "||", "\n", ";", "|", "&", "(", ")"].into_iter().find(|op| rest.starts_with(op))
        {
            lexer.skip(op);
            if !current.words.is_empty() || matches!(op, "(" | ")") {
                commands.push(Command { end: op, ..current });
            }
            (current, redirection) = (Command::default(), None);
            if op == "\n" {
                here_documents.drain(..).for_each(|end: String| lexer.skip_here_document(&end));
            }
        } else {
            let word = lexer.word()?;
            match redirection.take() {
                Some("<<" | "<<-") => here_documents.push(word.literal().unwrap_or_default().to_owned()),
                Some(_) => {}
                None => {
                    let start = if current.words.is_empty() { at } else { current.span.start };
                    current.span = start..lexer.position();
                    current.words.push(word);
                }
            }
        }
    }
    commands.extend((!current.words.is_empty()).then_some(Command { end: "\n", ..current }));
    Ok(commands)
}

struct Lexer<'a> {
    text: &'a str,
    chars: Peekable<CharIndices<'a>>,
}

impl Lexer<'_> {
    fn position(&mut self) -> usize {
        self.chars.peek().map_or(self.text.len(), |&(at, _)| at)
    }

    fn skip(&mut self, ascii: &str) {
        self.chars.nth(ascii.len() - 1);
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
    fn inside(&mut self, start: usize) -> Result<char, String> {
        self.chars.next().map(|(_, c)| c).ok_or_else(|| {
            let before = &self.text[..start];
            let (line, column) = (1 + before.matches('\n').count(), before.rsplit('\n').next().map_or(0, str::len) + 1);
            format!("the quote or bracket at line {line}, column {column} is never closed; the text may be cut off")
        })
    }

    fn word(&mut self) -> Result<Word, String> {
        let mut word = Word::default();
        while let Some((at, c)) = self.chars.next_if(|(_, c)| !" \t\n;|&()<>".contains(*c)) {
            match c {
                '\\' => self.chars.next().filter(|&(_, c)| c != '\n').into_iter().for_each(|(_, c)| word.push(c)),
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

    fn double_quoted(&mut self, start: usize, word: &mut Word, depth: usize) -> Result<(), String> {
        loop {
            match self.inside(start)? {
                '"' => return Ok(()),
                '\\' => match self.inside(start)? {
                    '\n' => {}
                    c @ ('"' | '\\' | '$' | '`') => word.push(c),
                    c => ['\\', c].into_iter().for_each(|c| word.push(c)),
                },
                c @ ('$' | '`') => self.expansion(start, c, word, depth + 1)?,
                c => word.push(c),
            }
        }
    }

    /// Reads what follows `$` or a backquote. A `depth` above 0 means inside double quotes.
    fn expansion(&mut self, start: usize, sign: char, word: &mut Word, depth: usize) -> Result<(), String> {
        let variable = |name: &str| match is_name(name) {
            true => Part::Variable { name: name.into(), is_quoted: depth > 0 },
            false => Part::Opaque,
        };
        let from = self.position();
        let part = match self.chars.peek().map(|&(_, c)| c) {
            _ if sign == '`' => self.skip_to('`', start, depth).map(|()| Part::Opaque)?,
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

    fn skip_to(&mut self, close: char, start: usize, depth: usize) -> Result<(), String> {
        if depth > DEEPEST {
            return Err(format!("brackets are nested more than {DEEPEST} deep"));
        }
        loop {
            match self.inside(start)? {
                c if c == close => return Ok(()),
                '\\' => drop(self.inside(start)?),
                '\'' if close == ')' => while self.inside(start)? != '\'' {},
                '"' if close != '`' => self.double_quoted(start, &mut Word::default(), depth + 1)?,
                '(' if close == ')' => self.skip_to(')', start, depth + 1)?,
                '{' if close == '}' => self.skip_to('}', start, depth + 1)?,
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<Vec<Option<String>>> {
        let variables = Variables::from([("a".into(), "1 2".into())]);
        let expand = |command: &Command| command.words.iter().map(|word| word.expand(&variables)).collect();
        parse(text).unwrap().iter().map(expand).collect()
    }

    #[test]
    fn quoting_is_undone_as_a_shell_undoes_it() {
        let parsed = words(r#"x 'a"b\c'\''d' "\"\n\$${a}" ["p","q"] $b "$(echo ")")" # no"#);
        let text = |text: &str| Some(text.to_owned());
        assert_eq!(parsed, [[text("x"), text(r#"a"b\c'd"#), text("\"\\n$1 2"), text("[p,q]"), None, None]]);
    }

    #[test]
    fn a_here_document_is_not_taken_for_commands() {
        assert_eq!(words("cat <<'END' >f\nit's sed\nEND\nls").len(), 2);
    }

    #[test]
    fn any_words_that_it_expands_are_the_same_to_sh() {
        let pieces = ["'", "\"", "\\", "$a", "${a}", "$", "\\\n", " ", "\t", "#", "é", "_", "=", "!", "{", ",", "}"];
        let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..3000 {
            let words: String = (0..random.usize(1..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let line = format!("printf '<%s>' x {words} x");
            let Ok([command]) = parse(&line).map_err(drop).and_then(|all| <[_; 1]>::try_from(all).map_err(drop)) else {
                continue;
            };
            let variables = Variables::from([("a".into(), "1 2".into())]);
            let fields: Option<Vec<_>> = command.words[2..].iter().map(|word| word.fields(&variables)).collect();
            let Some(fields) = fields else { continue };
            let ours: String = fields.iter().flatten().map(|field| format!("<{field}>")).collect();
            let real = std::process::Command::new("sh").env("a", "1 2").args(["-c", &line]).output().unwrap();
            assert_eq!(ours, String::from_utf8(real.stdout).unwrap(), "{words:?}");
            compared += 1;
        }
        assert!(compared > 500);
    }

    #[test]
    fn no_text_makes_it_panic() {
        let pieces = ["$", "{", "}", "(", ")", "'", "\"", "\\", "`", "\n", "é", "a", "=", " ", "<<", "#", "&", ";"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut refused = 0;
        for _ in 0..20_000 {
            let text: String = (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            match parse(&text) {
                Ok(commands) => assert!(commands.iter().all(|command| text.get(command.span.clone()).is_some())),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 0);
        assert!(parse(&"$(\"".repeat(100_000)).unwrap_err().contains("nested"));
    }
}
