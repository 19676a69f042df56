//! A self-signed pair that the node makes once and then keeps.

use std::net::IpAddr;
use std::path::PathBuf;

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Late, Resource, Status};
use crate::error::Result;
use crate::sys::blocking;
use crate::sys::root::Root;
use crate::x509;
use crate::x509::{Certificate, KeyPair, KeyType};

/// The installed pair if it is usable, or else a new one. Two file steps then write it.
pub struct SelfSigned {
    pub common_name: String,
    /// The names and addresses that a new certificate covers.
    pub names: Vec<String>,
    pub key_type: KeyType,
    /// One that was made here for another address of the node is made anew.
    pub follows_address: bool,
    pub cert_path: PathBuf,
    pub key_path: PathBuf,
    /// The result.
    pub pair: Late<KeyPair>,
}

/// Whether `cert` has the first of these names and an address, but not their address. Somebody else's has other names.
fn is_for_old_address(cert: &Certificate, names: &[String]) -> bool {
    let ([name, address], [own_name, own_address]) = (names, cert.names()) else { return false };
    let is_self_signed = cert.is_signed_by(cert);
    is_self_signed && name == own_name && own_address.parse::<IpAddr>().is_ok() && address != own_address
}

#[async_trait]
impl Resource for SelfSigned {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let cert = cx.root.read(&self.cert_path)?;
        let key = cx.root.read(&self.key_path)?;
        let Some(pair) = cert.zip(key).and_then(|(cert, key)| KeyPair::usable(&cert, &key)) else {
            return Ok(Status::differs(ChangeKind::Generate, "generate"));
        };
        if self.follows_address && is_for_old_address(&pair.cert, &self.names) {
            return Ok(Status::differs(ChangeKind::Generate, "generate for the new address"));
        }
        self.pair.set(pair);
        Ok(Status::Current)
    }

    async fn apply(&self, _: &Context) -> Result<()> {
        self.pair.set(blocking(|| x509::self_signed_server(&self.common_name, self.names.clone(), self.key_type))?);
        Ok(())
    }

    fn works_on_tree(&self, _: &Root) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::testing;

    #[test]
    fn only_the_nodes_own_certificate_is_replaced_for_a_new_address() {
        let wanted = ["node".to_owned(), "192.0.2.9".to_owned()];
        let is_old = |names: &[&str]| is_for_old_address(&testing::issue(None, testing::params(names)).cert, &wanted);
        assert!(is_old(&["node", "192.0.2.1"]));
        assert!(!is_old(&["node", "192.0.2.9"]) && !is_old(&[]) && !is_old(&["node", "node.example"]));
        assert!(!is_for_old_address(&testing::server(&testing::authority("ca"), &["node", "192.0.2.1"]).cert, &wanted));
    }
}
