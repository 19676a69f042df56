//! Groups a script's statements into its conditions, loops and functions.
//!
//! It does not check the grammar: a block that is never closed ends with the text, and a stray keyword is skipped.

use std::collections::VecDeque;

use super::{MAX_DEPTH, Statement, Word};
use crate::error::{Error, Result};

const OPENERS: [&str; 4] = ["if", "while", "{", "!"];
/// Keywords that start a block whose first words are not a command.
const HEADERS: [&str; 4] = ["for", "select", "case", "function"];
const CLOSERS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];

/// Commands that run one after another.
pub type Block<'a> = Vec<Chain<'a>>;

/// Commands that are joined by `&&`, `||` or `|`, each with the operator before it.
pub type Chain<'a> = Vec<(&'static str, Node<'a>)>;

/// One command, simple or compound.
pub enum Node<'a> {
    /// A simple command, with the text from the start of its statement to the end of the script.
    Simple(&'a [Word], &'a str),
    /// The terms of `[[ ... ]]`, each with the operator before it.
    Test(Vec<(&'static str, &'a [Word])>),
    Not(Box<Self>),
    Group(Block<'a>),
    /// Each condition with its block, and the block of `else`. A `while` loop is read as an `if`.
    If(Vec<(Block<'a>, Block<'a>)>, Block<'a>),
    /// A block that may not run: a `case`, or a loop with the variable that it sets.
    Perhaps(Option<&'a str>, Block<'a>),
    Function(&'a str, Block<'a>),
    /// Something that runs no command of the script, and whose exit status is not known.
    Unknown,
}

#[derive(Clone, Copy)]
enum Token<'a> {
    /// A keyword, a bracket or an operator.
    Mark(&'static str),
    Words(&'a [Word], &'a Statement),
}

/// The tree of the `statements` of `text`.
pub fn tree<'a>(text: &'a str, statements: &'a [Statement]) -> Result<Block<'a>> {
    let mut parser = Parser { text, tokens: tokens(statements), depth: 0 };
    let mut block = parser.block()?;
    while parser.tokens.pop_front().is_some() {
        block.extend(parser.block()?);
    }
    Ok(block)
}

fn tokens(statements: &[Statement]) -> VecDeque<Token<'_>> {
    let mut tokens = VecDeque::new();
    // Inside `[[ ... ]]`, `!` is no keyword.
    let mut is_in_test = false;
    for statement in statements {
        let mut words = &statement.words[..];
        while !is_in_test && let Some((first, rest)) = words.split_first() {
            let mut keywords = OPENERS.into_iter().chain(HEADERS).chain(CLOSERS).chain(["until"]);
            let Some(keyword) = keywords.find(|keyword| first.literal() == Some(keyword)) else { break };
            tokens.push_back(Token::Mark(keyword));
            words = rest;
            if HEADERS.contains(&keyword) {
                // The block may open on the same line: `function name {`.
                let (name, rest) = words.split_at(if keyword == "function" { words.len().min(1) } else { words.len() });
                tokens.push_back(Token::Words(name, statement));
                words = rest;
            }
        }
        is_in_test |= words.first().and_then(Word::literal) == Some("[[");
        is_in_test &= !statement.ends_plainly() && words.last().and_then(Word::literal) != Some("]]");
        if !words.is_empty() {
            tokens.push_back(Token::Words(words, statement));
        }
        tokens.push_back(Token::Mark(if matches!(statement.end, "\n" | "&") { ";" } else { statement.end }));
    }
    tokens
}

struct Parser<'a> {
    text: &'a str,
    tokens: VecDeque<Token<'a>>,
    depth: usize,
}

impl<'a> Parser<'a> {
    /// The next token, if it is one of these marks.
    fn next_among(&self, marks: &[&str]) -> Option<&'static str> {
        match self.tokens.front() {
            Some(Token::Mark(mark)) if marks.contains(mark) => Some(mark),
            _ => None,
        }
    }

    fn take(&mut self, marks: &[&str]) -> Option<&'static str> {
        let mark = self.next_among(marks)?;
        self.tokens.pop_front();
        Some(mark)
    }

    /// Whether a command can start here.
    fn has_command(&mut self) -> bool {
        while self.take(&[";"]).is_some() {}
        !self.tokens.is_empty() && self.next_among(&CLOSERS).or(self.next_among(&[")"])).is_none()
    }

    /// The commands up to the next keyword or bracket that closes something.
    fn block(&mut self) -> Result<Block<'a>> {
        let mut block = Vec::new();
        while self.has_command() {
            let mut chain = vec![("", self.node()?)];
            while let Some(operator) = self.take(&["&&", "||", "|"]) {
                chain.push((operator, self.node()?));
            }
            block.push(chain);
        }
        Ok(block)
    }

    fn block_until(&mut self, closer: &str) -> Result<Block<'a>> {
        let block = self.block()?;
        self.take(&[closer]);
        Ok(block)
    }

    fn node(&mut self) -> Result<Node<'a>> {
        if self.depth >= MAX_DEPTH {
            return Err(Error::input(format!("blocks are nested more than {MAX_DEPTH} levels deep")));
        }
        if !self.has_command() {
            return Ok(Node::Unknown);
        }
        self.depth += 1;
        let node = match self.tokens.pop_front() {
            Some(Token::Words(words, statement)) => self.command(words, statement)?,
            Some(Token::Mark("!")) => Node::Not(self.node()?.into()),
            Some(Token::Mark("{")) => Node::Group(self.block_until("}")?),
            Some(Token::Mark("(")) => Node::Group(self.block_until(")")?),
            Some(Token::Mark("if")) => self.branches()?,
            Some(Token::Mark("while")) => Node::If(vec![(self.block_until("do")?, self.block_until("done")?)], vec![]),
            Some(Token::Mark("until")) => Node::If(vec![(self.block_until("do")?, vec![])], self.block_until("done")?),
            Some(Token::Mark("for" | "select")) => {
                let variable = self.header();
                self.block_until("do")?;
                Node::Perhaps(variable, self.block_until("done")?)
            }
            Some(Token::Mark("case")) => self.case()?,
            Some(Token::Mark("function")) => {
                let name = self.header();
                self.take(&["("]);
                self.take(&[")"]);
                self.function(name)?
            }
            _ => Node::Unknown,
        };
        self.depth -= 1;
        Ok(node)
    }

    /// Takes the words after one of [`HEADERS`], and returns the first.
    fn header(&mut self) -> Option<&'a str> {
        let Token::Words(words, _) = self.tokens.pop_front()? else { return None };
        words.first()?.literal()
    }

    fn branches(&mut self) -> Result<Node<'a>> {
        let mut branches = vec![(self.block_until("then")?, self.block()?)];
        while self.take(&["elif"]).is_some() {
            branches.push((self.block_until("then")?, self.block()?));
        }
        self.take(&["else"]);
        Ok(Node::If(branches, self.block_until("fi")?))
    }

    fn case(&mut self) -> Result<Node<'a>> {
        self.header();
        let mut arms = Vec::new();
        loop {
            let mut arm = self.block()?;
            let has_next_pattern = self.take(&[")"]).is_some();
            if has_next_pattern {
                arm.pop();
            }
            arms.push(vec![("", Node::Perhaps(None, arm))]);
            if !has_next_pattern {
                self.take(&["esac"]);
                return Ok(Node::Perhaps(None, arms));
            }
        }
    }

    fn function(&mut self, name: Option<&'a str>) -> Result<Node<'a>> {
        Ok(Node::Function(name.unwrap_or_default(), vec![vec![("", self.node()?)]]))
    }

    fn command(&mut self, words: &'a [Word], statement: &Statement) -> Result<Node<'a>> {
        let name = words.first().and_then(Word::literal);
        if name == Some("[[") {
            return Ok(self.test(&words[1..], statement));
        }
        if self.take(&["("]).is_none() {
            return Ok(Node::Simple(words, &self.text[statement.span.start..]));
        }
        if words.len() == 1 && words[0].assignment().is_none() && self.take(&[")"]).is_some() {
            return self.function(name);
        }
        // An array, or a process substitution.
        self.block_until(")")?;
        Ok(Node::Unknown)
    }

    /// Joins the pieces of `[[ ... ]]`, which has been split at its operators as if they stood between commands.
    fn test(&mut self, first: &'a [Word], statement: &Statement) -> Node<'a> {
        // `<` and `>` have been taken for redirections.
        let mut is_understood = !statement.is_redirected;
        let mut terms = Vec::new();
        let (mut operator, mut words) = ("", first);
        loop {
            if let Some((last, inside)) = words.split_last()
                && last.literal() == Some("]]")
            {
                terms.push((operator, inside));
                return if is_understood { Node::Test(terms) } else { Node::Unknown };
            }
            if !words.is_empty() {
                terms.push((operator, std::mem::take(&mut words)));
            }
            match self.tokens.pop_front() {
                Some(Token::Mark(mark @ ("&&" | "||"))) => operator = mark,
                Some(Token::Words(next, statement)) => {
                    is_understood &= !statement.is_redirected;
                    words = next;
                }
                Some(Token::Mark(";")) | None => return Node::Unknown,
                Some(Token::Mark(_)) => is_understood = false,
            }
        }
    }
}
