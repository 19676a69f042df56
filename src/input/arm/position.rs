//! Where in a template the evaluation is, and what went wrong there.

/// Why something cannot be evaluated. It never quotes a value, which may be a secret.
#[derive(Clone, Debug)]
pub struct Fault {
    pub place: String,
    pub cause: String,
}

/// The part of a template that is being evaluated. Each allows other functions.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// A parameter's default.
    Default,
    /// What ARM needs before it makes anything: variables, and a resource's name, count and condition.
    Early,
    /// The rest, which may ask for the state of a resource.
    Late,
}

/// One pass of a `copy` loop.
#[derive(Clone)]
pub struct Pass {
    pub name: String,
    pub index: i64,
    /// Only a resource's or an output's loop need not be named in `copyIndex()`.
    pub is_default: bool,
}

/// Where the evaluation is.
#[derive(Clone)]
pub struct Position {
    /// A path in the template, such as `resources[2].name`.
    pub place: String,
    pub stage: Stage,
    pub passes: Vec<Pass>,
}

impl Position {
    /// The start of an entry of one of the template's sections.
    pub fn new(place: String, stage: Stage) -> Self {
        Self { place, stage, passes: Vec::new() }
    }

    /// The position further in by `step`, such as `.name` or `[2]`.
    pub fn within(&self, step: impl std::fmt::Display) -> Self {
        Self { place: format!("{}{step}", self.place), ..self.clone() }
    }

    /// A fault at this place.
    pub fn fault(&self, cause: impl Into<String>) -> Fault {
        Fault { place: self.place.clone(), cause: cause.into() }
    }
}
