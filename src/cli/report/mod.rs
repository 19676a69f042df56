//! Results as text.

mod cluster;
mod history;
mod maintenance;
mod offline;
mod prometheus;
mod rescue;
mod run;
mod status;
mod template;
mod words;

pub use self::cluster::*;
pub use self::history::*;
pub use self::maintenance::*;
pub use self::offline::*;
pub use self::prometheus::*;
pub use self::rescue::*;
pub use self::run::*;
pub use self::status::*;
pub use self::template::*;
pub use self::words::*;
