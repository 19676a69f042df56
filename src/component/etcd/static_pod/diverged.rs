//! Finds a member whose data is not that of its peers.
//!
//! A first master that restarts on an empty directory has its old cluster's id, and writes a short log of its own. Its
//! former leader may take that log for the start of the real one, and append to it. The member then answers every health
//! check, with other data than the rest.

use tokio::task::JoinSet;

use crate::component::check::TIMEOUT;
use crate::component::etcd::client::Endpoint;
use crate::error::Result;

/// The control plane's leases, which are few and are written every few seconds.
const WITNESSES: &str = "/leases/kube-system/";

/// Whether some peer answers, and every one that does has other data.
pub async fn is_diverged(endpoint: &Endpoint, name: &str, key_prefix: &str) -> Result<bool> {
    let members = endpoint.connect_for(TIMEOUT / 2)?.members().await?;
    let peers = members.iter().filter(|member| member.name != name).filter_map(|peer| peer.client_urls.first());
    let mut comparisons = JoinSet::new();
    for url in peers {
        let (own, peer, start) = (endpoint.at(&endpoint.url), endpoint.at(url), format!("{key_prefix}{WITNESSES}"));
        comparisons.spawn(async move { agree(&own, &peer, &start).await });
    }
    let mut has_witness = false;
    while let Some(Ok(comparison)) = comparisons.join_next().await {
        match comparison {
            Ok(true) => return Ok(false),
            Ok(false) => has_witness = true,
            Err(error) => log::debug!("etcd's data could not be compared with a peer's: {error}"),
        }
    }
    Ok(has_witness)
}

/// Members of one cluster hold the same at any revision that both have reached, however far one lags.
async fn agree(own: &Endpoint, peer: &Endpoint, start: &str) -> Result<bool> {
    let (own, peer) = (own.connect_for(TIMEOUT / 2)?, peer.connect_for(TIMEOUT / 2)?);
    let (ours, theirs) = tokio::try_join!(own.status(), peer.status())?;
    let revision = [ours, theirs].map(|status| status.revision.parse().unwrap_or(1)).into_iter().min().unwrap_or(1);
    Ok(own.keys_at(start, revision).await? == peer.keys_at(start, revision).await?)
}
