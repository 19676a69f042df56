//! A container runtime to load an image's container images into.

use serde_json::json;

use crate::error::exit::ExitCode;
use crate::error::{Error, Result, ResultExt};
use crate::spec::{RuntimeName, Spec};
use crate::sys::process::Command;
use crate::sys::root::{Attributes, Root};
use crate::sys::system::System;

/// The config of a containerd that we start. It is not the image's own, whose CRI plugin would look for a network.
const CONTAINERD_CONFIG: &str = "/run/nodeboot/containerd.toml";

/// Does `work` while the runtime answers: the builder's own, or a containerd that lasts just as long.
pub async fn while_running(
    root: &Root,
    system: &System,
    spec: &Spec,
    work: impl Future<Output = Result<()>>,
) -> Result<()> {
    let is_live = root.exists("/run/systemd/system");
    if spec.runtime.name == RuntimeName::Docker {
        if !is_live {
            return Err(Error::input("Docker cannot load images into a mounted image (--root)")
                .remedy("Run the bake on a running builder VM instead."));
        }
        system.systemd.start("docker.service").await.map_err(Error::permanent)?;
        return work.await;
    }
    if is_live && system.systemd.show("containerd.service").await?.is_active() {
        return work.await;
    }
    root.write(CONTAINERD_CONFIG.as_ref(), Attributes::mode(0o600), containerd_config(spec)?.as_bytes())?;
    let daemon = Command::new("containerd").args(["--config", CONTAINERD_CONFIG]).slow();
    tokio::select! {
        result = work => result,
        ended = system.run(&daemon) => {
            let error = ended.err().unwrap_or_else(|| Error::new("containerd exited unexpectedly"));
            Err(error.code(ExitCode::UnitStart))
        }
    }
}

/// A config that has only the store, in the place where the image's own containerd will look for it.
fn containerd_config(spec: &Spec) -> Result<String> {
    let store = spec.runtime.config.get("root").cloned().unwrap_or_else(|| "/var/lib/containerd".into());
    let settings = json!({"version": 2, "disabled_plugins": ["io.containerd.grpc.v1.cri"], "root": store});
    toml::to_string(&settings).with_context(|| "cannot encode containerd's config")
}
