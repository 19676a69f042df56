//! A word of a shell command, and what it expands to.

use std::borrow::Cow;
use std::collections::BTreeMap;

/// The shell variables whose values are known.
pub type Scope = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Part {
    Text(String),
    Variable {
        name: String,
        is_quoted: bool,
        is_lowered: bool,
    },
    /// An expansion whose value only running the text would give.
    Opaque,
}

impl Part {
    /// The part for what stands in `${...}`: a name, which may be followed by `,,` or by an empty default.
    pub(super) fn of_expansion(text: &str, is_quoted: bool) -> Self {
        let lowered = text.strip_suffix(",,");
        let name = lowered.or(text.strip_suffix(":-")).unwrap_or(text);
        if !is_name(name) {
            return Self::Opaque;
        }
        Self::Variable { name: name.into(), is_quoted, is_lowered: lowered.is_some() }
    }

    fn expand<'a>(&'a self, scope: &'a Scope) -> Option<Cow<'a, str>> {
        match self {
            Self::Text(text) => Some(text.into()),
            Self::Variable { name, is_lowered: true, .. } => Some(scope.get(name)?.to_lowercase().into()),
            Self::Variable { name, .. } => Some(scope.get(name)?.into()),
            Self::Opaque => None,
        }
    }
}

/// One word of a command, with its quoting undone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word(pub(super) Vec<Part>);

impl Word {
    /// Its text, if nothing in it is expanded.
    pub fn literal(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    /// Its text with the variables filled in, if all of them are known.
    pub fn expand(&self, scope: &Scope) -> Option<String> {
        self.0.iter().map(|part| part.expand(scope)).collect()
    }

    /// About how many bytes it expands to, which is cheap to learn beforehand.
    pub(super) fn size(&self, scope: &Scope) -> usize {
        let size = |part: &Part| match part {
            Part::Text(text) => text.len(),
            Part::Variable { name, .. } => name.len() + scope.get(name).map_or(0, String::len),
            Part::Opaque => 1,
        };
        self.0.iter().map(size).sum()
    }

    /// The arguments that it becomes: a variable outside quotes is split at spaces.
    pub fn fields(&self, scope: &Scope) -> Option<Vec<String>> {
        // A pair of quotes with nothing in it is an argument too.
        if self.0.is_empty() {
            return Some(vec![String::new()]);
        }
        let mut fields = Vec::new();
        let mut open: Option<String> = None;
        for part in &self.0 {
            let text = part.expand(scope)?;
            let Part::Variable { is_quoted: false, .. } = part else {
                open.get_or_insert_default().push_str(&text);
                continue;
            };
            for c in text.chars() {
                if !matches!(c, ' ' | '\t' | '\n') {
                    open.get_or_insert_default().push(c);
                } else if let Some(field) = open.take() {
                    fields.push(field);
                }
            }
        }
        if let Some(field) = open {
            fields.push(field);
        }
        Some(fields)
    }

    /// Whether the variable `wanted` is part of it.
    pub fn uses(&self, wanted: &str) -> bool {
        self.0.iter().any(|part| matches!(part, Part::Variable { name, .. } if name == wanted))
    }

    /// The two sides of `NAME=value`.
    pub fn assignment(&self) -> Option<(&str, Self)> {
        let (Part::Text(first), rest) = self.0.split_first()? else { return None };
        let (name, value) = first.split_once('=').filter(|(name, _)| is_name(name))?;
        let mut parts = vec![Part::Text(value.into())];
        parts.extend_from_slice(rest);
        Some((name, Self(parts)))
    }

    pub(super) fn push(&mut self, c: char) {
        match self.0.last_mut() {
            Some(Part::Text(text)) => text.push(c),
            _ => self.0.push(Part::Text(c.into())),
        }
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
