//! The API server as this node reaches it, and what it says of this node.

use std::time::Duration;

use super::{Cure, Finding, Layer, SILENT, asked};
use crate::host::facts;
use crate::host::root::Root;
use crate::ops::load::Loaded;
use crate::phases;
use crate::resource::health::KUBELET;

const LARGEST_SKEW: Duration = Duration::from_secs(30);

pub async fn examine(root: &Root, node: Option<&Loaded>) -> Vec<Finding> {
    let Some(Loaded { config, facts, secrets, .. }) = node else { return Vec::new() };
    let Ok(api) = phases::api(config, facts, secrets) else { return Vec::new() };
    let name = config.node_name(&facts.hostname);
    let server = match api.connect(root) {
        Ok(server) => server,
        Err(error) => return vec![Finding::fault(Layer::Credentials, "this node's certificate", error.cause)],
    };
    let (health, time, own) =
        tokio::join!(asked(server.require_healthy("/healthz")), asked(server.time()), asked(server.node(&name)));
    let skew = time
        .ok()
        .map(|theirs| theirs.elapsed().unwrap_or_else(|ahead| ahead.duration()))
        .filter(|skew| *skew > LARGEST_SKEW);
    let skew = skew.map(|skew| {
        Finding::fault(Layer::Machine, "clock", format!("is {}s from the API server's", skew.as_secs()))
            .fix("chronyc makestep")
    });
    let registers = config.kubelet.setting("register-node", "registerNode").as_deref() != Some("false");
    let of_node = |problem: String| Finding::fault(Layer::Cluster, format!("node {name}"), problem);
    let finding = match (health, own) {
        (Err(error), _) => {
            let finding = Finding::fault(Layer::ControlPlane, "API server", &error.cause);
            Some(match config.is_master() {
                false => finding.fix("nodeboot doctor, on the masters"),
                true if error.cause == SILENT => finding.cure(Cure::Restart("kube-apiserver")),
                true => finding,
            })
        }
        _ if !registers => None,
        (_, Err(error)) => Some(of_node(error.cause).cure(Cure::Restart(KUBELET))),
        (_, Ok(own)) if Some(&own.boot_id) != facts::boot_id(root).as_ref() => {
            Some(of_node("still shows an earlier boot".into()))
        }
        (_, Ok(own)) => own.not_ready.map(|reason| of_node(format!("is not Ready: {reason}"))),
    };
    skew.into_iter().chain(finding).collect()
}
