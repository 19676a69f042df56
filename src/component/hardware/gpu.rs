//! NVIDIA's driver and container toolkit.

use std::path::{Path, PathBuf};

use super::installer;
use crate::builder::Builder;
use crate::builder::locations::{source_or, url};
use crate::engine::plan::Point;
use crate::engine::step::StepName;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::facts::Facts;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::command::{RunCommands, SkipIf};
use crate::resource::file::File;
use crate::resource::package::{Group, Repository, SourceList};
use crate::resource::service::Service;
use crate::spec::{Spec, paths};
use crate::sys::process::Command;

/// Pods mount the driver's libraries from this one directory.
const PREFIX: &str = "/usr/local/nvidia";
const MODPROBE_UNIT: &str = "nvidia-modprobe.service";

fn driver_works() -> SkipIf {
    SkipIf::Prints(Command::new("nvidia-smi"), String::new())
}

/// The build tools, and the container toolkit from the image's package files or else NVIDIA's repository.
pub fn packages(spec: &Spec, facts: &Facts) -> Result<[Group; 2]> {
    let base = match &spec.packages.gpu_repository {
        Some(base) => base.clone(),
        None => url("https://nvidia.github.io/nvidia-docker")?,
    };
    let list = base.child(&format!("{}{}/nvidia-docker.list", facts.os.id, facts.os.version));
    let repository = Repository {
        name: "nvidia-docker",
        list: SourceList::Published(list, ExitCode::GpuInstall),
        key: base.child("gpgkey"),
        newer_key: None,
        key_codes: (ExitCode::GpuInstall, ExitCode::GpuInstall),
    };
    let mut toolkit: Vec<_> =
        facts.installed.baked_gpu_packages.iter().map(|path| path.display().to_string()).collect();
    if toolkit.is_empty() {
        toolkit = vec!["nvidia-container-toolkit=1.6.0*".into(), "nvidia-container-runtime=3.6.0*".into()];
    }
    let toolkit = Group::new(toolkit, SkipIf::Found("nvidia-container-runtime"), ExitCode::GpuInstall);
    let tools = Group::new(installer::build_tools(facts), driver_works(), ExitCode::GpuInstall);
    Ok([tools, Group { repository: Some(repository), ..toolkit }])
}

/// Downloads the driver, puts nouveau out of its way, and builds and loads it.
pub fn add(plan: &mut Builder<'_>, spec: &Spec) -> Result<()> {
    let installer = add_installer(plan, spec)?;
    plan.default_file(Phase::Packages, File::new("/etc/modprobe.d/nodeboot-nouveau.conf", "blacklist nouveau\n"));
    plan.default_file(Phase::Packages, File::new("/etc/ld.so.conf.d/nvidia.conf", format!("{PREFIX}/lib64\n")));

    let is_unloaded = SkipIf::when(|root| !root.exists("/sys/module/nouveau"));
    let unload = RunCommands::new("unload", [Command::new("rmmod").arg("nouveau")], is_unloaded);
    let update = Command::new("update-initramfs").arg("-u").slow();
    let initramfs = RunCommands::new("leave nouveau out", [update], driver_works());
    let build = RunCommands::new("build and load", build_commands(&installer, plan.facts), driver_works());
    let mut last = Point::from(Barrier::Written);
    for (name, commands, code) in [
        (StepName::task("unload-nouveau", "nouveau"), unload, ExitCode::GpuConfig),
        (StepName::task("update-initramfs", "initramfs"), initramfs, ExitCode::GpuConfig),
        (StepName::task("build-gpu-driver", "NVIDIA driver"), build, ExitCode::GpuStart),
    ] {
        last = plan.add(Phase::Packages, name, commands).between(last, Barrier::Configured).code(code).point();
    }
    // For later boots only: the driver is loaded now, and this unit restarts the kubelet.
    if spec.file(paths::unit(MODPROBE_UNIT)).is_some() {
        plan.enable(Phase::System, &Service::new(MODPROBE_UNIT));
    }
    Ok(())
}

/// Adds the installer's download, and returns its path.
fn add_installer(plan: &mut Builder<'_>, spec: &Spec) -> Result<PathBuf> {
    // The versions on aks-engine's images.
    let version = if plan.facts.os.version == "16.04" { "418.40.04" } else { "470.103.01" };
    let default =
        format!("https://us.download.nvidia.com/tesla/{version}/NVIDIA-Linux-{}-{version}.run", std::env::consts::ARCH);
    let given = &spec.artifacts.gpu_driver;
    let path = PathBuf::from(format!("{PREFIX}/nvidia-drivers-{}", if given.is_named() { "custom" } else { version }));
    let baked = path.clone();
    let is_baked = SkipIf::when(move |root| root.exists(&baked));
    let artifact = installer::artifact("gpu-driver", source_or(given, &default)?, &path, is_baked);
    plan.install(Phase::Packages, artifact, ExitCode::GpuInstall);
    Ok(path)
}

fn build_commands(installer: &Path, facts: &Facts) -> [Command; 5] {
    let mut install = Command::new("sh")
        .arg(installer)
        .args(["--silent", "--accept-license", "--no-drm", "--dkms"])
        .arg(format!("--kernel-name={}", facts.os.kernel));
    for part in ["utility", "opengl"] {
        install = install.args([format!("--{part}-prefix={PREFIX}"), format!("--{part}-libdir=lib64")]);
    }
    [
        install.slow(),
        Command::new("cp").args(["-a", &format!("{PREFIX}/bin/."), "/usr/bin/"]),
        Command::new("ldconfig"),
        Command::new("nvidia-modprobe").args(["-u", "-c0"]),
        Command::new("nvidia-smi"),
    ]
}
