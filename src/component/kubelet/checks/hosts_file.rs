//! `doctor`'s check of `/etc/hosts`, which the runtime copies into every new sandbox.

use std::path::Path;

use async_trait::async_trait;

use crate::component::check::{Check, CheckContext, Finding, Layer, Outcome};

const HOSTS: &str = "/etc/hosts";

/// Check `kubelet.hosts-file`: A missing `/etc/hosts`, without which no pod starts.
///
/// Only the operator knows which names it held, so this has no cure.
pub struct HostsFile;

#[async_trait]
impl Check for HostsFile {
    fn id(&self) -> &'static str {
        "kubelet.hosts-file"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        if cx.root.read(Path::new(HOSTS))?.is_some() {
            return Ok(Vec::new());
        }
        let fix = format!("create {HOSTS} with the line `127.0.0.1 localhost`");
        Ok(vec![
            Finding::fault_at(Layer::Machine, Path::new(HOSTS), "is missing, and no pod starts without it").fix(fix),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::TestNode;

    #[tokio::test]
    async fn an_empty_file_is_enough() {
        let machine = TestNode::unknown();
        assert!(machine.findings(HostsFile).await[0].needs_operator());
        machine.write(HOSTS, "");
        assert!(machine.findings(HostsFile).await.is_empty());
    }
}
