//! What the commands do. Each returns a typed result and prints nothing.

pub mod acr;
pub mod arm;
pub mod boot;
pub mod fetch;
pub mod init;
pub mod load;
pub mod render;
pub mod run;
pub mod status;

use crate::config::Problems;
use crate::error::Error;

pub enum Refusal {
    Problems(Problems),
    Error(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}
