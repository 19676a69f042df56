//! The syntax of ARM's expressions, such as `[concat('a', variables('b')[0].c)]`.

/// The length at which ARM refuses an expression. Its manual advises 24,576, which real templates exceed.
const MAX_CHARACTERS: usize = 81_920;
const MAX_DEPTH: usize = 64;

/// What a string in a template stands for.
#[derive(Debug, PartialEq)]
pub enum Expression {
    Text(String),
    Integer(i64),
    Call(Call),
}

/// A call of a function, and the properties and items that are then taken from its result.
#[derive(Debug, PartialEq)]
pub struct Call {
    /// As it is written. ARM ignores its case.
    pub name: String,
    pub arguments: Vec<Expression>,
    pub path: Vec<Expression>,
}

/// Parses a string of a template, which is plain text unless it is in brackets. The error never quotes it.
pub fn parse(text: &str) -> Result<Expression, String> {
    let Some(source) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
        return Ok(Expression::Text(text.into()));
    };
    if source.starts_with('[') {
        return Ok(Expression::Text(text[1..].into()));
    }
    let length = source.chars().count();
    if length > MAX_CHARACTERS {
        return Err(format!("the expression has {length} characters, but ARM allows at most {MAX_CHARACTERS}"));
    }
    let mut parser = Parser { source, rest: source };
    let expression = parser.expression(0)?;
    if parser.rest.trim().is_empty() { Ok(expression) } else { Err(parser.expected("the end")) }
}

struct Parser<'a> {
    source: &'a str,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> String {
        let read = &self.source[..self.source.len() - self.rest.trim_start().len()];
        // It counts from 1, and from the opening bracket.
        format!("syntax error in the expression: expected {what} at character {}", read.chars().count() + 2)
    }

    fn accept(&mut self, token: char) -> bool {
        let Some(rest) = self.rest.trim_start().strip_prefix(token) else { return false };
        self.rest = rest;
        true
    }

    fn expect(&mut self, token: char) -> Result<(), String> {
        if self.accept(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn word(&mut self, what: &str) -> Result<&'a str, String> {
        let text = self.rest.trim_start();
        let rest = text.trim_start_matches(|c: char| c.is_alphanumeric() || "_$-".contains(c));
        if rest.len() == text.len() {
            return Err(self.expected(what));
        }
        self.rest = rest;
        Ok(&text[..text.len() - rest.len()])
    }

    fn expression(&mut self, depth: usize) -> Result<Expression, String> {
        if depth > MAX_DEPTH {
            return Err(format!("the expression is nested more than {MAX_DEPTH} levels deep"));
        }
        if self.accept('\'') {
            return self.text();
        }
        let mut name = self.word("a value")?.to_owned();
        if let Ok(number) = name.parse() {
            return Ok(Expression::Integer(number));
        }
        // A template's own functions have a namespace.
        if self.accept('.') {
            name = format!("{name}.{}", self.word("a function's name")?);
        }
        self.expect('(')?;
        let mut arguments = Vec::new();
        while !self.accept(')') {
            if !arguments.is_empty() && !self.accept(',') {
                return Err(self.expected("`,` or `)`"));
            }
            arguments.push(self.expression(depth + 1)?);
        }
        Ok(Expression::Call(Call { name, arguments, path: self.path(depth)? }))
    }

    /// What follows an opening quote. Two quotes stand for one.
    fn text(&mut self) -> Result<Expression, String> {
        let mut text = String::new();
        loop {
            let Some((piece, rest)) = self.rest.split_once('\'') else {
                return Err(self.expected("the closing quote of the string"));
            };
            text += piece;
            self.rest = rest;
            let Some(rest) = rest.strip_prefix('\'') else { return Ok(Expression::Text(text)) };
            text.push('\'');
            self.rest = rest;
        }
    }

    fn path(&mut self, depth: usize) -> Result<Vec<Expression>, String> {
        let mut path = Vec::new();
        loop {
            if self.accept('.') {
                path.push(Expression::Text(self.word("a property's name")?.into()));
            } else if self.accept('[') {
                path.push(self.expression(depth + 1)?);
                self.expect(']')?;
            } else {
                return Ok(path);
            }
        }
    }
}
