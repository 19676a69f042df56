//! Finds the commands that scripts may reach, given their variables.
//!
//! A condition on known text is decided, and a function counts only where it is called. A condition that only the
//! machine could decide, such as a test of a file, may go either way, so both of its branches are reached.
//! `exit` is not followed, for the question is what a run that succeeds does.

use std::collections::BTreeMap;

use super::syntax::{self, Block, Chain, Node};
use super::{Scope, Statement, Word, condition};
use crate::error::{Error, Result};

/// The most work for one trace, in bytes of expanded words. Real scripts take a few hundred thousand.
const MAX_WORK: usize = 32 << 20;
/// What a command costs beyond its words.
const COMMAND_COST: usize = 128;
const MAX_NESTING: usize = 128;

/// A script that has been split into statements.
pub struct Source {
    text: String,
    statements: Vec<Statement>,
}

impl Source {
    /// Splits `text`, and checks that its blocks can be followed.
    pub fn new(text: String) -> Result<Self> {
        let statements = super::parse(&text)?;
        syntax::tree(&text, &statements)?;
        Ok(Self { text, statements })
    }
}

/// A command that runs another one, and how many arguments of its own it takes first.
pub type Wrapper = (&'static str, usize);

/// A command that may be reached.
pub struct Command<'a> {
    /// Its words, without a [`Wrapper`]. One whose value is not known is `None`.
    pub words: Vec<Option<String>>,
    /// Its words before they are expanded.
    pub written: &'a [Word],
    /// Its text as it is written, up to the end of its line.
    pub line: &'a str,
}

impl Command<'_> {
    /// Whether these are its first words.
    pub fn starts_with(&self, start: &[&str]) -> bool {
        start.len() <= self.words.len() && start.iter().zip(&self.words).all(|(a, b)| Some(*a) == b.as_deref())
    }
}

/// Which functions are followed.
#[derive(Clone, Copy, PartialEq)]
pub enum Functions {
    Called,
    /// Each one where it is defined, because the script that calls them is not at hand.
    All,
}

/// The commands that `sources` may reach if they run in one shell, one after another, that starts with `scope`.
pub fn reached<'a>(
    sources: &'a [Source],
    scope: Scope,
    wrappers: &[Wrapper],
    followed: Functions,
) -> Result<Vec<Command<'a>>> {
    let mut scripts = Vec::new();
    for source in sources {
        scripts.push(syntax::tree(&source.text, &source.statements)?);
    }
    let mut shell = Shell {
        scope,
        wrappers,
        followed,
        functions: BTreeMap::new(),
        assigned: Vec::new(),
        running: Vec::new(),
        has_returned: false,
        work: 0,
        nesting: 0,
        reached: Vec::new(),
    };
    for script in &scripts {
        shell.block(script)?;
        shell.has_returned = false;
    }
    Ok(shell.reached)
}

/// Whether a command succeeds, if that is known.
type Status = Option<bool>;

struct Shell<'a, 'tree> {
    scope: Scope,
    wrappers: &'tree [Wrapper],
    followed: Functions,
    functions: BTreeMap<&'a str, &'tree Block<'a>>,
    /// The variables that have been set, so that a block which may not run can make its own unknown.
    assigned: Vec<String>,
    /// The functions that are being followed.
    running: Vec<&'a str>,
    has_returned: bool,
    work: usize,
    nesting: usize,
    reached: Vec<Command<'a>>,
}

impl<'a, 'tree> Shell<'a, 'tree> {
    fn block(&mut self, block: &'tree Block<'a>) -> Result<Status> {
        let mut status = None;
        for chain in block {
            if self.has_returned {
                break;
            }
            status = self.chain(chain)?;
        }
        Ok(status)
    }

    fn chain(&mut self, chain: &'tree Chain<'a>) -> Result<Status> {
        let mut status = None;
        // Whether the pipeline in hand runs, and the status of all that stands before it.
        let (mut runs, mut before, mut joint) = (Some(true), None, "");
        for (operator, node) in chain {
            if matches!(*operator, "&&" | "||") {
                (before, joint) = (status, *operator);
                runs = status.map(|succeeded| succeeded == (joint == "&&"));
            }
            let own = self.when(runs, |shell| shell.node(node))?;
            status = match joint {
                "&&" => condition::and(before, own),
                "||" => condition::or(before, own),
                _ => own,
            };
        }
        Ok(status)
    }

    /// Follows `part` unless it is sure not to run. If that is open, so is what it sets and whether it returns.
    fn when(&mut self, runs: Option<bool>, part: impl FnOnce(&mut Self) -> Result<Status>) -> Result<Status> {
        if runs == Some(false) || self.has_returned {
            return Ok(None);
        }
        let first = self.assigned.len();
        let status = part(self)?;
        if runs.is_none() {
            for name in self.assigned.drain(first..) {
                self.scope.remove(&name);
            }
            self.has_returned = false;
        }
        Ok(status)
    }

    fn node(&mut self, node: &'tree Node<'a>) -> Result<Status> {
        self.nesting += 1;
        self.charge(&[])?;
        let status = match node {
            Node::Simple(words, text) => self.simple(words, text)?,
            Node::Test(terms) => {
                for (_, words) in terms {
                    self.charge(words)?;
                }
                condition::double_brackets(terms, &self.scope)
            }
            Node::Not(inner) => self.node(inner)?.map(|succeeded| !succeeded),
            Node::Group(block) => self.block(block)?,
            Node::If(branches, otherwise) => self.branches(branches, otherwise)?,
            Node::Perhaps(variable, block) => {
                self.scope.remove(variable.unwrap_or_default());
                self.when(None, |shell| shell.block(block))?;
                None
            }
            Node::Function(name, body) => {
                self.functions.insert(name, body);
                if self.followed == Functions::All {
                    self.when(None, |shell| shell.call(name))?;
                }
                Some(true)
            }
            Node::Unknown => None,
        };
        self.nesting -= 1;
        Ok(status)
    }

    fn branches(&mut self, branches: &'tree [(Block<'a>, Block<'a>)], otherwise: &'tree Block<'a>) -> Result<Status> {
        let mut none_taken = Some(true);
        for (test, body) in branches {
            let holds = self.when(none_taken, |shell| shell.block(test))?;
            self.when(condition::and(none_taken, holds), |shell| shell.block(body))?;
            none_taken = condition::and(none_taken, holds.map(|holds| !holds));
        }
        self.when(none_taken, |shell| shell.block(otherwise))?;
        Ok(None)
    }

    fn simple(&mut self, words: &'a [Word], text: &'a str) -> Result<Status> {
        self.charge(words)?;
        let written = self.unwrapped(words);
        let expanded: Vec<_> = written.iter().map(|word| word.expand(&self.scope)).collect();
        let name = expanded.first().cloned().flatten().unwrap_or_default();
        let line = text.lines().next().unwrap_or_default().trim_end();
        self.work += line.len();
        self.reached.push(Command { words: expanded, written, line });
        match (name.as_str(), written) {
            ("true" | ":", _) => return Ok(Some(true)),
            ("false", _) => return Ok(Some(false)),
            ("[", [_, inside @ .., _]) => return Ok(condition::single_brackets(inside, &self.scope)),
            ("return", _) => self.has_returned = true,
            ("local" | "export" | "readonly", _) => self.assign(written),
            _ if written.iter().all(|word| word.assignment().is_some()) => self.assign(written),
            _ => return self.call(&name),
        }
        Ok(None)
    }

    fn unwrapped(&self, words: &'a [Word]) -> &'a [Word] {
        let name = words.first().and_then(Word::literal);
        match self.wrappers.iter().find(|(wrapper, _)| name == Some(wrapper)) {
            Some((_, own_arguments)) => words.get(1 + own_arguments..).unwrap_or(words),
            None => words,
        }
    }

    fn assign(&mut self, words: &[Word]) {
        // Every value is worked out first, so that none can grow beyond the work that has been charged.
        let assignments = words.iter().filter_map(Word::assignment);
        let values: Vec<_> = assignments.map(|(name, value)| (name, value.expand(&self.scope))).collect();
        for (name, value) in values {
            match value {
                Some(value) => self.scope.insert(name.into(), value),
                None => self.scope.remove(name),
            };
            self.assigned.push(name.into());
        }
    }

    /// Follows the function `name`, if there is one and this is not a call of itself.
    fn call(&mut self, name: &str) -> Result<Status> {
        if let Some((&name, &body)) = self.functions.get_key_value(name)
            && !self.running.contains(&name)
        {
            self.running.push(name);
            self.block(body)?;
            self.running.pop();
            self.has_returned = false;
        }
        Ok(None)
    }

    /// Counts the work of expanding `words`, and refuses a script that would take too much.
    fn charge(&mut self, words: &[Word]) -> Result<()> {
        self.work += COMMAND_COST + words.iter().map(|word| size_of::<Word>() + word.size(&self.scope)).sum::<usize>();
        if self.work > MAX_WORK || self.nesting > MAX_NESTING {
            return Err(Error::input(
                "is too complex to analyze: its function calls and variables expand beyond nodeboot's limit",
            ));
        }
        Ok(())
    }
}
