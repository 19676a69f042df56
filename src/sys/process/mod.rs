//! Programs: commands as plain data, and the trait that runs them.

mod children;
mod command;
pub mod program_file;
mod versions;

pub use self::children::Children;
pub use self::command::{Command, Complaint, Output, Processes};
