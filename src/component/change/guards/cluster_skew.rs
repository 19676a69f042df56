//! The warnings of a node whose version does not fit that of the cluster's API servers.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::installed;
use super::skew::is_older;
use crate::component::control_plane::access;
use crate::component::control_plane::client::Api;
use crate::engine::context::Context;
use crate::error::Result;
use crate::resource::wait::Probe;
use crate::spec::Version;
use crate::spec::node::Node;
use crate::sys::root::Root;

/// A probe that warns if an agent's kubelet is to move past the API server.
///
/// It refuses nothing, for the server that answers may be the last one of an upgrade that is under way.
pub struct AgentSkew {
    pub kubelet: PathBuf,
    pub wanted: Version,
    pub api: Api,
}

async fn server_version(api: &Api, root: &Root) -> Option<Version> {
    let answer = api.connect(root).ok()?.object("/version").await.ok()?;
    Version::first_in(answer["gitVersion"].as_str()?)
}

#[async_trait]
impl Probe for AgentSkew {
    async fn look(&self, cx: &Context) -> Result<()> {
        let wanted = &self.wanted;
        let installed = installed::version(cx, "kubernetes", &self.kubelet, wanted).await;
        if installed.is_some_and(|installed| is_older(&installed, wanted))
            && let Some(server) = server_version(&self.api, &cx.root).await
            && is_older(&server, wanted)
        {
            cx.reporter.warn(format!(
                "the API server runs {server}, which does not support a {wanted} kubelet; upgrade the masters first"
            ));
        }
        Ok(())
    }
}

/// A probe that warns if a new master is older than every other master that answers, as one from an outdated
/// directory is. It would take kube-proxy back to its own version.
pub struct NewMasterSkew {
    pub wanted: Version,
    pub others: Vec<Api>,
}

impl NewMasterSkew {
    /// How long the others have to answer. They may not exist yet.
    const TIMEOUT: Duration = Duration::from_secs(2);

    /// The probe for a master, unless it is the only one. The others' API servers are at their members' addresses.
    pub fn of(node: &Node) -> Option<Self> {
        let member = node.etcd_member()?;
        let mut others = Vec::new();
        for peer in member.initial_cluster.iter().filter(|peer| peer.name != member.name) {
            let mut server = url::Url::parse(&node.server).ok()?;
            server.set_host(url::Url::parse(&peer.url).ok()?.host_str()).ok()?;
            others.push(Api { url: server.into(), ..access::api(node) });
        }
        if others.is_empty() { None } else { Some(Self { wanted: node.version.clone(), others }) }
    }
}

#[async_trait]
impl Probe for NewMasterSkew {
    async fn look(&self, cx: &Context) -> Result<()> {
        let mut questions = JoinSet::new();
        for api in &self.others {
            let (api, root) = (api.clone(), cx.root.clone());
            questions.spawn(async move { timeout(Self::TIMEOUT, server_version(&api, &root)).await.ok()? });
        }
        let versions: Vec<_> = questions.join_all().await.into_iter().flatten().collect();
        if let Some(oldest) = versions.iter().min_by_key(|version| version.numbers())
            && is_older(&self.wanted, oldest)
        {
            cx.reporter.warn(format!(
                "the other masters run {oldest}, but this one and the add-ons that it applies will run {}; if its \
                 input is outdated, upgrade it with `nodeboot apply --set kubernetes.version={oldest}`",
                self.wanted
            ));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::fetch::http::HttpConfig;
    use crate::golden::support::http::{Reply, Server};

    #[tokio::test]
    async fn a_new_master_is_warned_only_if_all_the_others_that_answer_are_newer() {
        for (others, is_warned) in [
            (["v1.34.3", "v1.34.1"], true),
            (["v1.34.3", ""], true),
            (["v1.34.3", "v1.33.9"], false),
            (["", ""], false),
        ] {
            let server = Server::start();
            let mut apis = Vec::new();
            for (index, version) in others.iter().enumerate() {
                server.serve(&format!("/{index}/version"), Reply::json(&json!({"gitVersion": version})));
                apis.push(Api {
                    url: server.url(&format!("/{index}")),
                    tls: HttpConfig::default(),
                    yields_to_reboot: false,
                });
            }
            let machine = Fixture::new();
            let probe = NewMasterSkew { wanted: Version::first_in("1.33.4").unwrap(), others: apis };
            probe.look(&machine.cx).await.unwrap();
            assert_eq!(machine.warnings().len(), usize::from(is_warned), "{others:?}");
        }
    }

    #[tokio::test]
    async fn a_master_that_says_nothing_does_not_hide_one_that_answers() {
        let (silent, server) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), Server::start());
        server.serve("/version", Reply::json(&json!({"gitVersion": "v1.34.3"})));
        let api = |url| Api { url, tls: HttpConfig::default(), yields_to_reboot: false };
        let others = vec![api(format!("http://{}", silent.local_addr().unwrap())), api(server.url(""))];
        let machine = Fixture::new();
        NewMasterSkew { wanted: Version::first_in("1.33.4").unwrap(), others }.look(&machine.cx).await.unwrap();
        assert_eq!(machine.warnings().len(), 1);
    }
}
