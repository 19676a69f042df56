//! Whether cloud-init is at work on this boot.

use super::root::Root;
use super::systemd;

const LAST_STAGE: &str = "cloud-final.service";

pub fn is_present(root: &Root) -> bool {
    ["enabled", "status.json", "result.json"].iter().any(|name| root.exists(format!("/run/cloud-init/{name}")))
}

pub async fn is_busy(root: &Root) -> bool {
    // Waiting from inside its last stage, as a runcmd line would, could never end.
    let is_our_parent = root.text("/proc/self/cgroup").is_some_and(|groups| groups.contains(LAST_STAGE));
    if !is_present(root) || root.exists("/run/cloud-init/result.json") || is_our_parent {
        return false;
    }
    // If it was killed there will be no result: its last stage is then neither running nor queued.
    !systemd::show(LAST_STAGE).await.is_ok_and(|unit| unit.loaded && !unit.has_job && unit.state != "activating")
}
