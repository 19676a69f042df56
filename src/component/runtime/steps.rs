//! The start of containerd or Docker.

use super::client::RuntimeAccess;
use super::disk_store::image_list::KeepImageList;
use super::docker_pods::DockerPods;
use super::pause::PauseImage;
use super::{config, health, saved_images, source};
use crate::builder::Builder;
use crate::cloud::integration::Integration;
use crate::component::os::trust;
use crate::engine::plan::Point;
use crate::engine::step::StepName;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::facts::PROXY_ENVIRONMENT;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::account::UserAccount;
use crate::resource::command::{RunCommands, SkipIf};
use crate::resource::service::{Disabled, Service};
use crate::spec::node::Node;
use crate::spec::{Capability, RuntimeName};
use crate::sys::process::Command;

/// Adds the runtime's files and its start. It returns the step that starts it.
pub fn add(plan: &mut Builder<'_>, node: &Node, cloud: &Integration) -> Result<Point> {
    let runtime = node.spec.runtime.name;
    // The kubelet pulls the control plane's images, and does not look in root's home.
    config::add_registry_login(plan, &node.spec, "/var/lib/kubelet/config.json");
    config::add_config(plan, node.software())?;
    let mut service = Service::new(runtime.unit())
        .reads([runtime.config_path(), PROXY_ENVIRONMENT])
        .reads(trust::files(&node.spec, cloud, plan.facts))
        .tested_later(!plan.facts.is_first_run());
    // An image starts it at boot, perhaps before systemd has read the drop-ins that cloud-init wrote.
    if plan.facts.is_first_run() {
        service = service.restarted_once();
    }
    match runtime {
        RuntimeName::Docker => Ok(add_docker(plan, node, service)),
        RuntimeName::Containerd => add_containerd(plan, node, service),
    }
}

/// Starts the runtime and imports the saved images. It returns the step that starts it.
fn start(plan: &mut Builder<'_>, node: &Node, service: Service) -> Point {
    let code = health::exit_code(node.spec.runtime.name);
    let started =
        plan.start(Phase::Runtime, service).between(Barrier::Enabled, Barrier::KubeletMayStart).code(code).point();
    saved_images::add(plan, node, started);
    started
}

fn add_docker(plan: &mut Builder<'_>, node: &Node, service: Service) -> Point {
    if let Some(admin) = &node.spec.node.admin_user {
        let account = UserAccount::admin_in(admin, "docker");
        plan.add(Phase::Accounts, StepName::task("docker-group", format!("{admin} in the docker group")), account)
            .between(Barrier::Packaged, Barrier::Written);
    }
    config::add_registry_login(plan, &node.spec, "/root/.docker/config.json");
    let started = start(plan, node, service);
    if node.has(Capability::RemoveDockerBridge) {
        remove_docker_bridge(plan, started, Barrier::KubeletMayStart);
    }
    started
}

fn add_containerd(plan: &mut Builder<'_>, node: &Node, mut service: Service) -> Result<Point> {
    let is_first_run = plan.facts.is_first_run();
    config::add_mirrors(plan, &node.spec)?;
    if source::tarball(&node.spec, plan.facts).is_some() {
        source::add_unit(plan);
        service = service.reads([plan.facts.os.binary_directory("/usr/local/bin").join("containerd")]);
    }
    let started = start(plan, node, service);
    if let Some(name) = config::pause_image(node.software()) {
        // A first run has nothing to put back, and leaves the processors to the kubelet until the node has registered.
        let (earlier, later) =
            if is_first_run { (Barrier::Proven.into(), Barrier::Tidied) } else { (started, Barrier::Proven) };
        let image = PauseImage { name, runtime: RuntimeAccess::of(node), is_first_run };
        plan.add(Phase::Runtime, StepName::task("pause-image", "pause image"), image)
            .between(earlier, later)
            .asks_services()
            .code(ExitCode::ImagePull);
    }
    plan.add(Phase::Runtime, StepName::task("image-list", "names of the images"), KeepImageList::AfterChange)
        .between(Barrier::Proven, Barrier::Tidied)
        .housekeeping();
    if is_first_run && node.has(Capability::DisableDocker) {
        disable_docker(plan);
    }
    if !is_first_run && plan.facts.installed.runs_docker {
        plan.add(Phase::Runtime, StepName::task("stop-docker-pods", "Docker's pods"), DockerPods)
            .between(started, Barrier::KubeletMayStart)
            .code(ExitCode::UnitStop);
    }
    Ok(started)
}

/// Stops the Docker that a cloud's image runs beside containerd, whose bridge would hide a range of addresses.
fn disable_docker(plan: &mut Builder<'_>) {
    let docker = Disabled(&["docker.socket", "docker.service"]);
    let stopped = plan
        .add(Phase::Runtime, StepName::task("disable-docker", "unused Docker"), docker)
        .after(Barrier::Packaged)
        .code(ExitCode::UnitStop)
        .point();
    remove_docker_bridge(plan, stopped, Barrier::Configured);
}

fn remove_docker_bridge(plan: &mut Builder<'_>, earlier: Point, later: Barrier) {
    let delete = Command::new("ip").args(["link", "delete", "docker0", "type", "bridge"]);
    let remove = RunCommands::new("remove", [delete], SkipIf::when(|root| !root.exists("/sys/class/net/docker0")));
    plan.add(Phase::Network, StepName::task("remove-docker-bridge", "docker0"), remove)
        .between(earlier, later)
        .code(ExitCode::DockerBridge);
}
