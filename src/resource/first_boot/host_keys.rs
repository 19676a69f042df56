//! sshd's host keys.

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Result, ResultExt};
use crate::sys::process::Command;

const DIRECTORY: &str = "/etc/ssh";

/// New host keys in the place of the image's, which every VM made from that image shares.
pub struct HostKeys {
    /// Only those that are missing are made.
    pub keeps_old: bool,
}

#[async_trait]
impl Resource for HostKeys {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Other, "generate new keys"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if cx.system.find("ssh-keygen").is_none() {
            return Ok(());
        }
        for path in cx.root.list(DIRECTORY) {
            if path.to_string_lossy().contains("/ssh_host_") && !self.keeps_old {
                std::fs::remove_file(cx.root.join(&path))
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        cx.system.run(&Command::new("ssh-keygen").arg("-A")).await?;
        cx.system.run(&Command::new("sync").args(["--file-system", DIRECTORY])).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    #[tokio::test]
    async fn the_images_keys_go_only_if_new_ones_can_be_made() {
        let machine = Fixture::new();
        machine.write("/etc/ssh/ssh_host_rsa_key", "shared");
        machine.write("/etc/ssh/sshd_config", "");
        machine.converge(&HostKeys { keeps_old: false }).await.unwrap();
        assert_eq!(machine.cx.root.list(DIRECTORY).len(), 2);

        machine.programs.install("ssh-keygen");
        machine.converge(&HostKeys { keeps_old: false }).await.unwrap();
        assert_eq!(machine.cx.root.list(DIRECTORY), [std::path::Path::new("/etc/ssh/sshd_config")]);
        assert_eq!(machine.programs.calls()[0], "ssh-keygen -A");
    }
}
