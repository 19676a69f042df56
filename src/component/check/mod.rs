//! What `doctor` asks of a component: a [`Check`], the [`Finding`]s that it returns, and their [`Cure`]s.
//!
//! A check lives with its component, and is listed in `command/doctor/checks.rs`.

mod context;
mod cure;
mod finding;
#[cfg(test)]
pub mod fixture;
mod interface;
pub mod preflight;
mod set_aside;
mod shared;
mod treating;
mod tree;
pub mod unit;

pub use self::context::{CheckContext, NotRun};
pub use self::cure::{Cure, Treatment};
pub use self::finding::{Finding, Layer, Observation, REPAIR, Severity};
pub use self::interface::{Check, FOLLOW_UP, Needs, Outcome, TIMEOUT, ask};
pub use self::set_aside::SetAside;
pub use self::treating::Treating;
pub use self::tree::{REPAIR_WHEN_UP, Tree};
