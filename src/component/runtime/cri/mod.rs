//! containerd, through the Container Runtime Interface that the kubelet uses.

mod grpc;
mod messages;
pub mod one_off;
pub mod sandboxes;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use prost::Message;
use serde_json::Value;

use self::grpc::CallError;
use self::messages::{ById, ContainerReply, ImageName, ImageRequest, ListedContainer};
use super::container::{Container, ContainerName, Exit, POD_NAME, State};
use crate::error::{Error, ErrorKind, Result, ResultExt};
use crate::secret::Secret;

/// containerd before 1.6 has only the second.
const VERSIONS: [&str; 2] = ["v1", "v1alpha2"];
const TIMEOUT: Duration = Duration::from_secs(5);

/// A client of the runtime at this socket. Its failures are transient, for the runtime may be starting.
pub struct Cri(pub PathBuf);

/// Why a call failed, as far as a caller acts on it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// Nothing listens on the socket.
    NotListening,
    /// What listens there does not serve the CRI, as a containerd whose plugin has not loaded.
    NoCri,
    /// There is no such container or image.
    NotFound,
}

impl Refusal {
    /// The refusal behind an error of a [`Cri`], if there is one.
    pub fn of(error: &Error) -> Option<Self> {
        match error.source.as_ref()?.downcast_ref()? {
            CallError::NotListening(_) => Some(Self::NotListening),
            CallError::Refused(grpc::UNIMPLEMENTED, _) => Some(Self::NoCri),
            CallError::Refused(grpc::NOT_FOUND, _) => Some(Self::NotFound),
            CallError::Refused(..) | CallError::Broken(_) => None,
        }
    }
}

impl Cri {
    /// Calls a method in the newest version that the runtime has, however long that takes.
    async fn call<R: Message + Default>(&self, method: &str, request: &impl Message) -> Result<R> {
        let [newest, older] = VERSIONS.map(|version| format!("runtime.{version}.{method}"));
        let mut reply = grpc::call(&self.0, &newest, request).await;
        if matches!(reply, Err(CallError::Refused(grpc::UNIMPLEMENTED, _))) {
            reply = grpc::call(&self.0, &older, request).await;
        }
        reply.with_context(|| self.0.display()).map_err(Error::transient)
    }

    /// Calls a method that a healthy runtime answers at once.
    async fn ask<R: Message + Default>(&self, method: &str, request: &impl Message) -> Result<R> {
        let silence = || Error::new(format!("{} does not answer", self.0.display())).kind(ErrorKind::TimedOut);
        tokio::time::timeout(TIMEOUT, self.call(method, request)).await.map_err(|_| silence().transient())?
    }

    /// Fails unless the runtime is ready. It returns what is wrong with the pod network, if anything is.
    pub async fn status(&self) -> Result<Option<String>> {
        let reply: messages::StatusReply = self.ask("RuntimeService/Status", &()).await?;
        let conditions = reply.status.map(|status| status.conditions).unwrap_or_default();
        let trouble = |name: &str| match conditions.iter().find(|condition| condition.name == name) {
            Some(condition) if condition.holds => None,
            Some(condition) => Some(condition.message.clone()),
            None => Some(format!("it does not report {name}")),
        };
        match trouble("RuntimeReady") {
            Some(reason) => Err(Error::new(format!("the runtime is not ready: {reason}")).transient()),
            None => Ok(trouble("NetworkReady")),
        }
    }

    /// Where the runtime looks for CNI plugins. It is empty if the runtime does not say.
    pub async fn plugin_directories(&self) -> Result<Vec<PathBuf>> {
        let request = messages::StatusRequest { is_verbose: true };
        let reply: messages::StatusReply = self.ask("RuntimeService/Status", &request).await?;
        let cni = reply.info.get("cniconfig").and_then(|text| serde_json::from_str::<serde_json::Value>(text).ok());
        Ok(cni.and_then(|mut cni| serde_json::from_value(cni.get_mut("PluginDirs")?.take()).ok()).unwrap_or_default())
    }

    /// The names of the pods whose sandboxes run.
    pub async fn running_pods(&self) -> Result<Vec<String>> {
        let reply: messages::Sandboxes = self.ask("RuntimeService/ListPodSandbox", &()).await?;
        let running = reply.items.into_iter().filter(|sandbox| sandbox.state == messages::SANDBOX_READY);
        Ok(running.filter_map(|mut sandbox| sandbox.labels.remove(POD_NAME)).collect())
    }

    /// The containers of this name, running or not.
    pub async fn containers(&self, name: &ContainerName) -> Result<Vec<Container>> {
        let labels = name.labels().map(|(label, value)| (label.into(), value.into())).into();
        let request = messages::ListContainers { filter: Some(messages::ContainerFilter { labels }) };
        let listed: messages::Containers = self.ask("RuntimeService/ListContainers", &request).await?;
        let mut containers = Vec::new();
        for item in listed.items {
            match self.ask("RuntimeService/ContainerStatus", &ById { id: item.id.clone(), verbose: true }).await {
                Ok(reply) => containers.extend(container(item, reply)),
                // The kubelet has just removed it.
                Err(error) if Refusal::of(&error) == Some(Refusal::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(containers)
    }

    /// Removes a container that has ended, and stops its sandbox.
    pub async fn discard(&self, container: &Container) -> Result<()> {
        let by_id = |id: &str| ById { id: id.into(), verbose: false };
        self.ask::<()>("RuntimeService/RemoveContainer", &by_id(&container.id)).await?;
        self.ask("RuntimeService/StopPodSandbox", &by_id(&container.sandbox)).await
    }

    /// The id of an image, or `None` if the runtime lacks it.
    pub async fn image_id(&self, image: &str) -> Result<Option<String>> {
        Ok(self.image(image).await?.map(|image| image.id))
    }

    /// Whether the runtime has this image, and tells the kubelet never to collect it.
    pub async fn is_pinned(&self, image: &str) -> Result<bool> {
        Ok(self.image(image).await?.is_some_and(|image| image.is_pinned))
    }

    async fn image(&self, image: &str) -> Result<Option<messages::StoredImage>> {
        let request = ImageRequest { image: Some(ImageName { name: image.into() }), login: None };
        let reply: messages::ImageReply = self.ask("ImageService/ImageStatus", &request).await?;
        Ok(reply.image)
    }

    /// Pulls an image as the kubelet would. `login` is a user and password as Docker's config holds them.
    pub async fn pull(&self, image: &str, login: Option<&Secret>) -> Result<()> {
        let login = login.map(|login| messages::Login { encoded: login.expose().into() });
        self.call("ImageService/PullImage", &ImageRequest { image: Some(ImageName { name: image.into() }), login })
            .await
    }
}

fn container(listed: ListedContainer, reply: ContainerReply) -> Option<Container> {
    let time = |nanoseconds: i64| SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds.max(0).unsigned_abs());
    let status = reply.status?;
    let state = match status.state {
        messages::CONTAINER_RUNNING => State::Running,
        messages::CONTAINER_EXITED => {
            let reason = if status.reason == "OOMKilled" { status.reason } else { status.message };
            State::Exited(Exit { at: time(status.finished_at), code: status.exit_code, reason })
        }
        _ => State::Starting,
    };
    Some(Container {
        id: listed.id,
        sandbox: listed.sandbox,
        image_id: listed.image.map(|image| image.name).filter(|name| name.starts_with("sha256:")),
        words: reply.info.get("info").and_then(|info| command_line(info)),
        restarts: status.metadata.map_or(0, |metadata| metadata.attempt.unsigned_abs()),
        started: time(status.started_at.max(status.created_at)),
        state,
        log: status.log_path.into(),
    })
}

/// The command line in containerd's own account of a container.
fn command_line(info: &str) -> Option<Vec<String>> {
    let mut info: Value = serde_json::from_str(info).ok()?;
    serde_json::from_value(info.pointer_mut("/runtimeSpec/process/args")?.take()).ok()
}
