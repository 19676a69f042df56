//! Work of a first boot that is due whenever it is in a plan. The plan decides how often that is.

mod host_keys;
mod hostname;
mod remote_file;
pub mod script;

pub use self::host_keys::HostKeys;
pub use self::hostname::Hostname;
pub use self::remote_file::RemoteFile;
pub use self::script::BootScript;
