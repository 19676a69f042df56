//! The CRI's calls that run one program from an image, and that end a pod.
//!
//! The kubelet ends every sandbox that it does not know and starts those that it misses, so it must be stopped meanwhile.

use std::path::{Path, PathBuf};
use std::time::Duration;

use prost::Message;

use super::messages::{ById, CONTAINER_EXITED, ContainerReply, ImageName};
use super::{Cri, Refusal};
use crate::component::runtime::container::{ContainerName, State};
use crate::error::Result;

/// The name of the sandbox, of its namespace and of its container.
const NAME: &str = "nodeboot-tool";
/// Under systemd's cgroup driver a runtime needs a slice. containerd takes one under the other driver too.
const CGROUP: &str = "system.slice";
/// The namespace mode that shares the host's, with which a sandbox needs no network plugin.
const HOSTS: i32 = 2;
/// The namespace mode in which a container has its own.
const OWN: i32 = 1;
const PAUSE: Duration = Duration::from_millis(50);

/// A program that runs once from an image, as root.
pub struct OneOff<'a> {
    pub image: &'a str,
    pub words: Vec<String>,
    pub environment: &'a [(&'a str, &'a str)],
    /// Paths of the host that it may read, under the same names.
    pub reads: Vec<PathBuf>,
    /// Those that it may also change.
    pub writes: Vec<PathBuf>,
    /// The file that gets what it prints, as a container's log.
    pub log: &'a Path,
}

#[derive(Clone, Message)]
struct RunSandbox {
    #[prost(message, optional, tag = "1")]
    config: Option<SandboxConfig>,
}

#[derive(Clone, Message)]
struct SandboxConfig {
    #[prost(message, optional, tag = "1")]
    metadata: Option<SandboxName>,
    #[prost(string, tag = "3")]
    log_directory: String,
    #[prost(message, optional, tag = "8")]
    linux: Option<LinuxSandbox>,
}

#[derive(Clone, Message)]
struct SandboxName {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    uid: String,
    #[prost(string, tag = "3")]
    namespace: String,
}

#[derive(Clone, Message)]
struct LinuxSandbox {
    #[prost(string, tag = "1")]
    cgroup_parent: String,
    #[prost(message, optional, tag = "2")]
    security: Option<SandboxSecurity>,
}

#[derive(Clone, Message)]
struct SandboxSecurity {
    #[prost(message, optional, tag = "1")]
    namespaces: Option<Namespaces>,
}

#[derive(Clone, Message)]
struct Namespaces {
    #[prost(int32, tag = "1")]
    network: i32,
    #[prost(int32, tag = "2")]
    pid: i32,
}

#[derive(Clone, Message)]
struct CreateContainer {
    #[prost(string, tag = "1")]
    sandbox: String,
    #[prost(message, optional, tag = "2")]
    config: Option<ContainerConfig>,
    #[prost(message, optional, tag = "3")]
    sandbox_config: Option<SandboxConfig>,
}

#[derive(Clone, Message)]
struct ContainerConfig {
    #[prost(message, optional, tag = "1")]
    metadata: Option<Named>,
    #[prost(message, optional, tag = "2")]
    image: Option<ImageName>,
    #[prost(string, repeated, tag = "3")]
    command: Vec<String>,
    #[prost(message, repeated, tag = "6")]
    environment: Vec<Variable>,
    #[prost(message, repeated, tag = "7")]
    mounts: Vec<Mount>,
    #[prost(string, tag = "11")]
    log_name: String,
    #[prost(message, optional, tag = "15")]
    linux: Option<LinuxContainer>,
}

#[derive(Clone, Message)]
struct Named {
    #[prost(string, tag = "1")]
    name: String,
}

#[derive(Clone, Message)]
struct Variable {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Clone, Message)]
struct Mount {
    #[prost(string, tag = "1")]
    container_path: String,
    #[prost(string, tag = "2")]
    host_path: String,
    #[prost(bool, tag = "3")]
    is_read_only: bool,
}

#[derive(Clone, Message)]
struct LinuxContainer {
    #[prost(message, optional, tag = "2")]
    security: Option<ContainerSecurity>,
}

#[derive(Clone, Message)]
struct ContainerSecurity {
    #[prost(message, optional, tag = "3")]
    namespaces: Option<Namespaces>,
    #[prost(message, optional, tag = "5")]
    user: Option<UserId>,
}

#[derive(Clone, Message)]
struct UserId {
    #[prost(int64, tag = "1")]
    value: i64,
}

#[derive(Clone, Message)]
struct StopContainer {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(int64, tag = "2")]
    grace_seconds: i64,
}

fn namespaces() -> Option<Namespaces> {
    Some(Namespaces { network: HOSTS, pid: OWN })
}

impl OneOff<'_> {
    fn sandbox(&self) -> SandboxConfig {
        // A new uid each time, for the runtime keeps a name reserved while a call that was cut short winds up.
        let uid = format!("{:032x}", fastrand::u128(..));
        let security = Some(SandboxSecurity { namespaces: namespaces() });
        SandboxConfig {
            metadata: Some(SandboxName { name: NAME.into(), uid, namespace: NAME.into() }),
            log_directory: self.log.parent().unwrap_or(self.log).display().to_string(),
            linux: Some(LinuxSandbox { cgroup_parent: CGROUP.into(), security }),
        }
    }

    fn container(&self) -> ContainerConfig {
        let mut mounts = Vec::new();
        for (paths, is_read_only) in [(&self.writes, false), (&self.reads, true)] {
            for path in paths.iter().map(|path| path.display().to_string()) {
                mounts.push(Mount { container_path: path.clone(), host_path: path, is_read_only });
            }
        }
        let variable = |&(name, value): &(&str, &str)| Variable { name: name.into(), value: value.into() };
        let security = Some(ContainerSecurity { namespaces: namespaces(), user: Some(UserId { value: 0 }) });
        ContainerConfig {
            metadata: Some(Named { name: NAME.into() }),
            image: Some(ImageName { name: self.image.into() }),
            command: self.words.clone(),
            environment: self.environment.iter().map(variable).collect(),
            mounts,
            log_name: self.log.file_name().unwrap_or_default().display().to_string(),
            linux: Some(LinuxContainer { security }),
        }
    }
}

impl Cri {
    /// Runs a program to its end, and returns its exit status. Its sandbox stays until [`Self::remove_one_offs`].
    pub async fn run_once(&self, program: &OneOff<'_>) -> Result<i32> {
        let config = Some(program.sandbox());
        let sandbox: ById = self.call("RuntimeService/RunPodSandbox", &RunSandbox { config: config.clone() }).await?;
        let create =
            CreateContainer { sandbox: sandbox.id.clone(), config: Some(program.container()), sandbox_config: config };
        let container: ById = self.call("RuntimeService/CreateContainer", &create).await?;
        self.call::<()>("RuntimeService/StartContainer", &container).await?;
        loop {
            let reply: ContainerReply = self.call("RuntimeService/ContainerStatus", &container).await?;
            if let Some(status) = reply.status.filter(|status| status.state == CONTAINER_EXITED) {
                self.stop_sandbox(&sandbox.id).await?;
                return Ok(status.exit_code);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Ends and removes what [`Self::run_once`] has started, in this run or in one that was killed.
    pub async fn remove_one_offs(&self) -> Result<()> {
        let own = format!("{NAME}/{NAME}");
        for sandbox in self.all_sandboxes().await?.iter().filter(|sandbox| sandbox.pod == own) {
            unless_gone(self.stop_sandbox(&sandbox.id).await)?;
            unless_gone(self.remove_sandbox(&sandbox.id).await)?;
        }
        Ok(())
    }

    /// Gives the container of this name `grace` to end by itself, and then stops its pod.
    pub async fn end_pod(&self, name: &ContainerName, grace: Duration) -> Result<()> {
        for container in self.containers(name).await?.into_iter().filter(|each| each.state == State::Running) {
            let request = StopContainer { id: container.id, grace_seconds: grace.as_secs().cast_signed() };
            unless_gone(self.call("RuntimeService/StopContainer", &request).await)?;
        }
        let pod = format!("{}/{}", name.namespace, name.pod);
        for sandbox in self.all_sandboxes().await?.iter().filter(|sandbox| sandbox.pod == pod) {
            unless_gone(self.stop_sandbox(&sandbox.id).await)?;
        }
        Ok(())
    }
}

fn unless_gone(result: Result<()>) -> Result<()> {
    match result {
        Err(error) if Refusal::of(&error) == Some(Refusal::NotFound) => Ok(()),
        result => result,
    }
}
