//! Docker, through its command-line client.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::container::{Container, ContainerName, Exit, POD_NAME, POD_NAMESPACE, State};
use super::sandbox::Sandbox;
use crate::error::{Error, ErrorKind, Result, ResultExt};
use crate::fetch::registry::Image;
use crate::secret::Secret;
use crate::sys::process::Command;
use crate::sys::system::System;

const TIMEOUT: Duration = Duration::from_secs(10);
/// The name under which Docker's config holds the login for Docker Hub.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

/// A client of the Docker that the kubelet drives itself. Its failures are transient, for Docker may be starting.
pub struct Docker<'a>(pub &'a System);

fn docker<const N: usize>(words: [&str; N]) -> Command {
    Command::new("docker").args(words)
}

impl Docker<'_> {
    /// Runs a command that a healthy Docker answers at once.
    async fn ask(&self, command: Command) -> Result<String> {
        let silence = |_| Error::new("Docker does not answer").kind(ErrorKind::TimedOut).transient();
        tokio::time::timeout(TIMEOUT, self.0.attempt(&command)).await.map_err(silence)?
    }

    /// The names of the pods whose sandboxes run.
    pub async fn running_pods(&self) -> Result<Vec<String>> {
        let format = format!("{{{{.Label \"{POD_NAME}\"}}}}");
        let list = docker(["ps", "--filter", "label=io.kubernetes.docker.type=podsandbox", "--format", &format]);
        Ok(self.ask(list).await?.lines().map(str::to_owned).collect())
    }

    /// The containers of this name, running or not.
    pub async fn containers(&self, name: &ContainerName) -> Result<Vec<Container>> {
        let filters = name.labels().map(|(label, value)| format!("--filter=label={label}={value}"));
        let ids = self.ask(docker(["ps", "--all", "--quiet"]).args(filters)).await?;
        if ids.trim().is_empty() {
            return Ok(Vec::new());
        }
        let inspected = self.ask(docker(["inspect"]).args(ids.split_whitespace())).await?;
        let inspected: Vec<Value> = serde_json::from_str(&inspected).with_context(|| "cannot read Docker's answer")?;
        Ok(inspected.iter().filter_map(container).collect())
    }

    /// Removes a container that has ended, and stops its sandbox.
    pub async fn discard(&self, container: &Container) -> Result<()> {
        self.ask(docker(["rm", &container.id])).await?;
        self.stop_sandbox(&container.sandbox).await
    }

    /// Every sandbox, running or not, each with the name of its network in Docker.
    pub async fn sandboxes(&self) -> Result<Vec<(Sandbox, String)>> {
        let label = |name: &str| format!("{{{{.Label \"{name}\"}}}}");
        let format =
            format!("{{{{.ID}}}}|{}/{}|{{{{.Networks}}}}|{{{{.Status}}}}", label(POD_NAMESPACE), label(POD_NAME));
        let list = docker(["ps", "--all", "--no-trunc", "--filter=label=io.kubernetes.docker.type=podsandbox"]);
        let mut sandboxes = Vec::new();
        for line in self.ask(list.args(["--format", &format])).await?.lines() {
            if let [id, pod, network, status] = line.split('|').collect::<Vec<_>>()[..] {
                // Before 20.10 there is no field with the bare state.
                let is_running = status.starts_with("Up");
                sandboxes.push((
                    Sandbox { id: id.into(), pod: pod.into(), is_running, addresses: Vec::new() },
                    network.into(),
                ));
            }
        }
        Ok(sandboxes)
    }

    /// The file of a sandbox's network namespace.
    pub async fn network_namespace(&self, sandbox: &str) -> Result<PathBuf> {
        let pid = self.ask(docker(["inspect", "--format", "{{.State.Pid}}", sandbox])).await?;
        Ok(format!("/proc/{}/ns/net", pid.trim()).into())
    }

    /// Stops a sandbox. The kubelet ends its other containers, and takes its network down.
    pub async fn stop_sandbox(&self, sandbox: &str) -> Result<()> {
        self.ask(docker(["stop", "--time", "1", sandbox])).await.map(drop)
    }

    /// The id of an image, or `None` if Docker lacks it.
    pub async fn image_id(&self, image: &str) -> Result<Option<String>> {
        // `inspect` fails alike for an image that is missing and for a Docker that is down.
        self.running_pods().await?;
        let inspected = self.ask(docker(["image", "inspect", "--format", "{{.Id}}", image])).await;
        Ok(inspected.ok().map(|id| id.trim().to_owned()))
    }

    /// Pulls an image. `login` is a user and password as Docker's config holds them.
    pub async fn pull(&self, image: &Image, login: Option<&Secret>) -> Result<()> {
        let Some(login) = login else { return self.0.attempt(&docker(["pull", &image.name()]).slow()).await.map(drop) };
        // The client takes a login only from a file, and the node's own must not change yet.
        let failure = || "cannot pass the registry credentials to Docker";
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let directory = tempfile::Builder::new().permissions(private).tempdir_in("/run").with_context(failure)?;
        let server = if image.is_on_docker_hub() { DOCKER_HUB } else { &image.registry };
        let config = json!({"auths": {server: {"auth": login.expose()}}});
        std::fs::write(directory.path().join("config.json"), config.to_string()).with_context(failure)?;
        let pull = docker(["--config"]).arg(directory.path()).args(["pull", &image.name()]);
        self.0.attempt(&pull.slow()).await.map(drop)
    }
}

fn container(inspected: &Value) -> Option<Container> {
    let time = |value: &Value| humantime::parse_rfc3339(value.as_str()?).ok();
    let label = |name: &str| inspected["Config"]["Labels"][name].as_str();
    let status = &inspected["State"];
    let state = match status["Status"].as_str()? {
        "running" => State::Running,
        // One whose program cannot be run stays "created".
        "created" if status["ExitCode"] == 0 => State::Starting,
        _ => State::Exited(Exit {
            at: time(&status["FinishedAt"]).or(time(&inspected["Created"])).unwrap_or(SystemTime::UNIX_EPOCH),
            code: status["ExitCode"].as_i64()? as i32,
            reason: status["Error"].as_str()?.into(),
        }),
    };
    let arguments = inspected["Args"].as_array().into_iter().flatten();
    let words = [&inspected["Path"]].into_iter().chain(arguments).filter_map(Value::as_str);
    let restarts = label("annotation.io.kubernetes.container.restartCount").and_then(|count| count.parse().ok());
    Some(Container {
        id: inspected["Id"].as_str()?.into(),
        sandbox: label("io.kubernetes.sandbox.id")?.into(),
        image_id: inspected["Image"].as_str().map(str::to_owned),
        words: Some(words.map(str::to_owned).collect()),
        restarts: restarts.unwrap_or(0),
        started: time(&status["StartedAt"]).or(time(&inspected["Created"]))?,
        state,
        log: inspected["LogPath"].as_str()?.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_whose_program_cannot_be_run_has_exited() {
        let never = "0001-01-01T00:00:00Z";
        let mut inspected = json!({
            "Id": "abc", "Created": "2026-01-02T03:04:05.123456789Z", "Path": "sh", "Args": ["-c"], "LogPath": "",
            "Config": {"Labels": {"io.kubernetes.sandbox.id": "def"}},
            "State": {"Status": "created", "ExitCode": 0, "Error": "", "StartedAt": never, "FinishedAt": never},
        });
        let made = container(&inspected).unwrap();
        assert_eq!((made.state, made.words.unwrap()), (State::Starting, vec!["sh".into(), "-c".into()]));
        inspected["State"]["ExitCode"] = 127.into();
        inspected["State"]["Error"] = "not found".into();
        let exit = Exit { at: made.started, code: 127, reason: "not found".into() };
        assert_eq!(container(&inspected).unwrap().state, State::Exited(exit));
    }
}
