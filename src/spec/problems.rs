//! Everything that is wrong with an input, gathered so that it can be reported at once.

use std::fmt;

use serde::Serialize;

/// The least Jaro-Winkler similarity at which a known name is offered for a mistyped one.
const MIN_SIMILARITY: f64 = 0.8;

/// One thing that is wrong with an input.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Problem {
    /// What code decides by. The place and the message are for people.
    #[serde(skip)]
    pub kind: ProblemKind,
    /// A variable, a file or a config field.
    pub place: String,
    pub message: String,
}

/// The sort of a [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProblemKind {
    /// A value that cannot work. It is the kind of every error that has no other.
    Invalid,
    /// A required setting or file that the input lacks.
    Missing,
    /// A certificate that is past its last day.
    ExpiredCertificate,
    /// The node holds certificates of another CA than the input's, and they do not make a whole set.
    StrayCertificates,
    /// Something that works, but is worth knowing. It is the kind of every warning.
    Advice,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.message)
    }
}

/// The errors and warnings about one input, each once and in the order found.
#[derive(Clone, Debug, Default)]
pub struct Problems {
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// What the input calls each config field.
    origins: Vec<(String, String)>,
}

impl Problems {
    /// A list of these errors and no warnings.
    pub fn from_errors(errors: Vec<Problem>) -> Self {
        Self { errors, ..Self::default() }
    }

    /// Notes a value that cannot work.
    pub fn error(&mut self, place: impl fmt::Display, message: impl Into<String>) {
        self.error_of_kind(ProblemKind::Invalid, place, message);
    }

    /// Notes an error that a command may want to tell from the others.
    pub fn error_of_kind(&mut self, kind: ProblemKind, place: impl fmt::Display, message: impl Into<String>) {
        let problem = self.problem(kind, &place.to_string(), message.into());
        if !self.errors.contains(&problem) {
            self.errors.push(problem);
        }
    }

    /// Notes something that does not stop a run.
    pub fn warn(&mut self, place: impl fmt::Display, message: impl Into<String>) {
        let problem = self.problem(ProblemKind::Advice, &place.to_string(), message.into());
        if !self.warnings.contains(&problem) {
            self.warnings.push(problem);
        }
    }

    /// Notes an error if the node cannot work so, and otherwise a warning.
    pub fn report(&mut self, cannot_work: bool, place: impl fmt::Display, message: impl Into<String>) {
        if cannot_work { self.error(place, message) } else { self.warn(place, message) }
    }

    /// The value of `result`, or `None` with its failure noted as an error.
    pub fn take<T>(&mut self, place: impl fmt::Display, result: Result<T, impl fmt::Display>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(reason) => {
                self.error(place, reason.to_string());
                None
            }
        }
    }

    /// Notes those of `other`'s errors and warnings that are new.
    pub fn add_all(&mut self, other: &Self) {
        for error in &other.errors {
            self.error_of_kind(error.kind, &error.place, &error.message);
        }
        for warning in &other.warnings {
            self.warn(&warning.place, &warning.message);
        }
    }

    /// Records what the input calls a config field, so that later problems with it give both names.
    pub fn set_origin(&mut self, field: impl Into<String>, origin: impl Into<String>) {
        self.origins.push((field.into(), origin.into()));
    }

    fn problem(&self, kind: ProblemKind, place: &str, message: String) -> Problem {
        let place = match self.origins.iter().find(|(field, _)| field == place) {
            Some((_, origin)) => format!("{origin} ({place})"),
            None => place.to_owned(),
        };
        Problem { kind, place, message }
    }
}

/// `did you mean X?`, if one of `known` is close to `word`.
pub fn suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let word = word.to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    let (score, best) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (score > MIN_SIMILARITY).then(|| format!("did you mean {best}?"))
}

/// The message for a `name` that is no known `kind` of thing.
pub fn unknown_name<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    format!("no such {kind}; {}", suggestion(name, known).unwrap_or("check its spelling".into()))
}

/// Why a text is not in the format that it should have. It never quotes the text, which may hold secrets.
#[derive(Clone, Debug, PartialEq)]
pub struct FormatError(String);

impl FormatError {
    pub(super) fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}

impl fmt::Display for FormatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for FormatError {}

impl From<&str> for FormatError {
    fn from(reason: &str) -> Self {
        Self::new(reason)
    }
}

impl From<FormatError> for String {
    fn from(error: FormatError) -> Self {
        error.0
    }
}
