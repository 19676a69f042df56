//! containerd or Docker: where it comes from, and its start.

use serde_json::{Value, json};

use super::artifacts::has_version;
use super::{Builder, gate, services, trust, url};
use crate::config::{Source, Version, paths};
use crate::error::Result;
use crate::exit::ExitCode;
use crate::host::facts::architecture;
use crate::host::process::Command;
use crate::phase::Phase;
use crate::plan::Added;
use crate::resource::account::Account;
use crate::resource::command::{Done, Run};
use crate::resource::file::{File, Wanted};
use crate::resource::package::{Group, Repository, SourceList};
use crate::resource::service::{Disabled, Service};

/// A node in service keeps a runtime that has been patched since.
fn has_runtime(plan: &Builder<'_>, program: &'static str, version: Option<&Version>) -> Done {
    match version {
        Some(version) if plan.facts.provisioned => Done::AtLeast(program, version.clone()),
        _ => has_version(program, version.map(Version::release).unwrap_or_default()),
    }
}

pub fn has_containerd(plan: &Builder<'_>) -> Done {
    has_runtime(plan, "containerd", plan.config.runtime.containerd_version.as_ref())
}

/// Where containerd comes from, if not from packages.
pub fn tarball(plan: &Builder<'_>) -> Result<Option<Source>> {
    let (runtime, source) = (&plan.config.runtime, &plan.config.artifacts.containerd);
    Ok(match (&runtime.containerd_download_base, &runtime.containerd_version) {
        _ if plan.uses_docker() => None,
        _ if source.is_named() => Some(source.clone()),
        (Some(base), Some(version)) if runtime.packages.is_empty() && !plan.facts.os.is_immutable() => {
            let urls = vec![base.child(&format!("cri-containerd-{version}.linux-{}.tar.gz", architecture()))];
            Some(Source { urls, ..source.clone() })
        }
        _ => None,
    })
}

pub fn packages(plan: &Builder<'_>) -> Result<Vec<Group>> {
    let (runtime, os) = (&plan.config.runtime, &plan.facts.os);
    let pinned =
        |name: &str, version: Option<&Version>| version.map_or(name.into(), |version| format!("{name}={version}*"));
    let is_custom = |word: &str| runtime.package_urls.iter().any(|url| url.file_name().contains(word));
    let mut wanted: Vec<(Vec<String>, Done)> = Vec::new();
    if plan.uses_docker() {
        let version = runtime.docker_version.as_ref();
        // 3.0.4 was released without a client.
        let client = pinned("moby-cli", version).replace("=3.0.4*", "=3.0.3*");
        let has_docker = has_runtime(plan, "dockerd", version);
        wanted.extend((!is_custom("engine")).then(|| (vec![pinned("moby-engine", version), client], has_docker)));
    } else if tarball(plan)?.is_none() {
        let containerd = pinned("moby-containerd", runtime.containerd_version.as_ref());
        wanted.extend((!is_custom("containerd")).then(|| (vec![containerd], has_containerd(plan))));
        wanted.extend((!is_custom("runc")).then(|| (vec!["moby-runc".into()], Done::Found("runc"))));
    }
    if !runtime.packages.is_empty() {
        wanted = vec![(
            runtime.packages.clone(),
            if wanted.is_empty() { Done::Never } else { Done::All(wanted.into_iter().map(|(_, done)| done).collect()) },
        )];
    }
    let vendor = || {
        plan.config.packages.vendor_repository.as_ref().filter(|_| runtime.packages.is_empty()).map(|base| Repository {
            name: "microsoft-prod",
            list: SourceList::Published(
                base.child(&format!("config/{}/{}/prod.list", os.id, os.version)),
                ExitCode::VendorAptList,
            ),
            key: base.child("keys/microsoft.asc"),
            key_codes: (ExitCode::VendorAptKey, ExitCode::VendorAptKey),
        })
    };
    let group = |(packages, done)| Group {
        repository: vendor(),
        ..Group::new::<String>(packages, done, ExitCode::RuntimeInstall)
    };
    let mut groups: Vec<_> = wanted.into_iter().map(group).collect();
    if runtime.kata && plan.facts.has_virtualization {
        groups.push(kata(plan)?);
    }
    Ok(groups)
}

fn kata(plan: &Builder<'_>) -> Result<Group> {
    let (arch, release) = (std::env::consts::ARCH, &plan.facts.os.version);
    let default = format!(
        "https://download.opensuse.org/repositories/home:/katacontainers:/releases:/{arch}:/stable-1.7/xUbuntu_{release}/"
    );
    let base = plan.config.packages.kata_repository.clone().map_or_else(|| url(&default), Ok)?;
    let repository = Repository {
        name: "kata-containers",
        list: SourceList::Line(format!("deb {} /", base.expose())),
        key: base.child("Release.key"),
        key_codes: (ExitCode::KataKey, ExitCode::KataAptKey),
    };
    Ok(Group {
        repository: Some(repository),
        ..Group::new(["kata-runtime"], Done::Found("kata-runtime"), ExitCode::KataInstall)
    })
}

pub fn add(plan: &mut Builder<'_>) -> Result<()> {
    // The kubelet pulls the control plane's images, and does not look in root's home.
    registry_login(plan, "/var/lib/kubelet/config.json");
    if plan.uses_docker() {
        docker_access(plan);
        let service = Service::new("docker.service").reads(["/etc/docker/daemon.json"]).reads(trust::files(plan));
        start(plan, service).code(ExitCode::DockerStart);
        return Ok(());
    }
    let mut service =
        Service::new("containerd.service").reads(["/etc/containerd/config.toml"]).reads(trust::files(plan));
    if tarball(plan)?.is_some() {
        plan.provide(
            Phase::Runtime,
            File::new(paths::unit("containerd.service"), include_str!("../../units/containerd.service")),
        );
        service = service.reads([plan.bin_folder("/usr/local/bin").join("containerd")]);
    }
    start(plan, service);

    if !plan.facts.provisioned {
        // aks-engine's image runs Docker too, whose bridge would hide a range of addresses.
        let docker = Disabled(&["docker.socket", "docker.service"]);
        let stopped = plan
            .draft
            .add(Phase::Runtime, "unused Docker", docker)
            .code(ExitCode::UnitStop)
            .after(gate::PACKAGED)
            .point();
        let delete = Command::new("ip").args(["link", "delete", "docker0", "type", "bridge"]);
        let bridge = Run::new("remove", [delete], Done::when(|root| !root.exists("/sys/class/net/docker0")));
        plan.step(Phase::Network, "docker0", bridge, (stopped, gate::CONFIGURED)).code(ExitCode::DockerBridge);
    }
    Ok(())
}

fn start<'a>(plan: &'a mut Builder<'_>, service: Service) -> Added<'a> {
    // An image starts it at boot, perhaps before systemd has read the drop-ins that cloud-init wrote.
    let service = if plan.facts.provisioned { service } else { service.restarted_once() };
    services::start(plan, Phase::Runtime, service, (gate::ENABLED, gate::KUBELET_MAY_START))
}

fn docker_access(plan: &mut Builder<'_>) {
    if let Some(name) = plan.config.node.admin_user.clone() {
        let account = Account { name: name.clone(), is_system: false, group: Some("docker") };
        plan.step(Phase::Accounts, format!("{name} in the docker group"), account, (gate::PACKAGED, gate::WRITTEN));
    }
    registry_login(plan, "/root/.docker/config.json");
}

/// What `docker login` would write, without the password on a command line.
fn registry_login(plan: &mut Builder<'_>, path: &str) {
    let Some(login) = plan.config.runtime.registry_login.clone() else { return };
    let file = File::composed(path, move |_, existing| {
        let old: Value = serde_json::from_slice(existing.unwrap_or_default()).unwrap_or_default();
        let mut new = old.clone();
        crate::config::document::overlay(
            &mut new,
            json!({"auths": {&login.server: {"auth": login.encoded().expose()}}}),
        );
        Ok(Wanted::Content(existing.filter(|_| new == old).map_or_else(|| format!("{new:#}\n").into(), Vec::from)))
    });
    plan.provide(Phase::Runtime, file.private());
}
