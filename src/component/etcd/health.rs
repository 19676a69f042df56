//! The probe of etcd's health.

use async_trait::async_trait;

use super::client::Endpoint;
use super::runner::MemberWatchdog;
use crate::engine::context::Context;
use crate::error::Result;
use crate::resource::wait::Probe;

/// A probe that passes once etcd answers a linearizable read, which takes a quorum.
pub struct EtcdAnswers {
    pub endpoint: Endpoint,
    pub watchdog: MemberWatchdog,
}

#[async_trait]
impl Probe for EtcdAnswers {
    async fn look(&self, cx: &Context) -> Result<()> {
        let answer = self.endpoint.connect()?.require_quorum().await;
        self.watchdog.screen(&cx.root, &cx.system, answer).await
    }
}
