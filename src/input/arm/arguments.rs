//! The arguments of a call, read by type.

use serde_json::{Map, Value as Json};

use super::json;

/// The values that a function gets. Their number has been checked, so an index is always within them.
pub struct Arguments<'a>(pub Vec<&'a Json>);

impl<'a> Arguments<'a> {
    /// The error for an argument that is not `wanted`.
    pub fn mismatch(&self, index: usize, wanted: &str) -> String {
        format!("needs {wanted} as argument {}, but got {}", index + 1, json::kind(self.0[index]))
    }

    /// An argument that must be a string.
    pub fn text(&self, index: usize) -> Result<&'a str, String> {
        self.0[index].as_str().ok_or_else(|| self.mismatch(index, "a string"))
    }

    /// The same in lower case, for a comparison that ignores case.
    pub fn folded(&self, index: usize) -> Result<String, String> {
        Ok(self.text(index)?.to_lowercase())
    }

    /// All the arguments, which must be strings.
    pub fn texts(&self) -> Result<Vec<&'a str>, String> {
        (0..self.0.len()).map(|index| self.text(index)).collect()
    }

    /// An argument that must be an integer.
    pub fn integer(&self, index: usize) -> Result<i64, String> {
        self.0[index].as_i64().ok_or_else(|| self.mismatch(index, "an integer"))
    }

    /// An argument that must be an integer, and not a negative one.
    pub fn count(&self, index: usize) -> Result<usize, String> {
        usize::try_from(self.integer(index)?)
            .map_err(|_| format!("does not accept a negative number as argument {}", index + 1))
    }

    /// An argument that must be a boolean.
    pub fn boolean(&self, index: usize) -> Result<bool, String> {
        self.0[index].as_bool().ok_or_else(|| self.mismatch(index, "a boolean"))
    }

    /// An argument that must be an array.
    pub fn array(&self, index: usize) -> Result<&'a [Json], String> {
        self.0[index].as_array().map(Vec::as_slice).ok_or_else(|| self.mismatch(index, "an array"))
    }

    /// An argument that must be an object.
    pub fn object(&self, index: usize) -> Result<&'a Map<String, Json>, String> {
        self.0[index].as_object().ok_or_else(|| self.mismatch(index, "an object"))
    }
}
