//! X.509 certificates and keys: reading, checking and making them.

mod certificate;
mod issue;
mod key;
mod names;
mod pair;
mod random;
mod renew;
mod request;
mod ssh;
#[cfg(test)]
pub mod testing;

pub use self::certificate::Certificate;
pub use self::issue::{Authority, KeyType, client_request, front_proxy, self_signed_server, signing_key};
pub use self::key::{KeyError, check_key, key_der, sign_rs256};
pub use self::pair::{FrontProxy, KeyPair};
pub use self::random::{random_bytes, seed_randomness};
pub use self::renew::with_new_dates;
pub use self::request::SigningRequest;
