//! Work of a first boot that is due whenever it is in a plan. The plan decides how often that is.

mod apt;
mod given_host_keys;
mod host_keys;
mod hostname;
mod locale;
mod password;
mod remote_file;
pub mod script;

pub use self::apt::{FetchedKey, SourceList};
pub use self::given_host_keys::GivenHostKeys;
pub use self::host_keys::HostKeys;
pub use self::hostname::Hostname;
pub use self::locale::SystemLocale;
pub use self::password::SetPassword;
pub use self::remote_file::RemoteFile;
pub use self::script::BootScript;
