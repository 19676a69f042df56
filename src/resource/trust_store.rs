//! The system's bundle of trusted CAs, which is built from files that other steps write.

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::Result;
use crate::retry::backoff::Backoff;
use crate::sys::process::Command;
use crate::sys::root::Root;
use crate::x509::Certificate;

/// The file that `update-ca-certificates` builds.
pub const BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";

/// A rebuild of the system's bundle. It must come after the steps that write the CAs' own files.
pub enum TrustStore {
    /// Rebuild it if it lacks one of these.
    Holding(Vec<Certificate>),
    /// Rebuild it whenever this is in a plan, as when CAs were also taken away.
    Rebuilt,
}

fn holds_all(root: &Root, cas: &[Certificate]) -> bool {
    // A bundle that cannot be read trusts nobody.
    let trusted = Certificate::all_in(&root.text(BUNDLE).unwrap_or_default());
    cas.iter().all(|ca| trusted.iter().any(|other| other.der() == ca.der()))
}

#[async_trait]
impl Resource for TrustStore {
    async fn check(&self, cx: &Context) -> Result<Status> {
        Ok(match self {
            Self::Holding(cas) => {
                Status::current_if(holds_all(&cx.root, cas), ChangeKind::Run, "add to the system's trust store")
            }
            Self::Rebuilt => Status::differs(ChangeKind::Update, "update"),
        })
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let update = Command::new("update-ca-certificates");
        cx.reporter.retry(Backoff::GENTLE.attempts(3), || cx.system.attempt(&update)).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::x509::testing::authority;

    #[tokio::test]
    async fn the_bundle_is_rebuilt_until_it_holds_each_ca_and_not_just_its_name() {
        let [one, other, namesake] = ["one", "other", "other"].map(|name| authority(name).cert);
        let store = TrustStore::Holding(vec![one.clone(), other.clone()]);
        let fixture = Fixture::new();
        fixture.write(BUNDLE, [one.pem(), namesake.pem()].concat());
        assert_eq!(fixture.pending(&store).await, Some(ChangeKind::Run));
        fixture.write(BUNDLE, [other.pem(), one.pem()].concat());
        assert_eq!(fixture.pending(&store).await, None);
    }
}
