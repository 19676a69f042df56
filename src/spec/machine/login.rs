//! The passwords and host keys that user data gives.

use crate::secret::Secret;

/// A user's password, in the clear or hashed.
#[derive(Clone)]
pub struct Password {
    pub text: Secret,
    pub is_hashed: bool,
    pub is_for_new_user_only: bool,
}

/// A password for a user who exists by then.
#[derive(Clone)]
pub struct NewPassword {
    /// With none, it is the default user's.
    pub user: Option<String>,
    /// With none, a random one is made.
    pub password: Option<Password>,
    /// The user must change it at the first log-in.
    pub expires: bool,
}

/// One of sshd's host keys.
#[derive(Clone)]
pub struct HostKey {
    /// As it stands in the names of its files, such as `ed25519`.
    pub algorithm: &'static str,
    pub private: Secret,
    pub public: Option<String>,
    pub certificate: Option<String>,
}
