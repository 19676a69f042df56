//! The kubelet's configuration and start.

use super::{Builder, encode, gate, own_file, services};
use crate::config::paths;
use crate::error::Result;
use crate::exit::ExitCode;
use crate::phase::Phase;
use crate::resource::file::File;
use crate::resource::health::KUBELET;
use crate::resource::service::Service;

/// Flags that name a file which the kubelet reads only when it starts.
const FILE_FLAGS: [&str; 7] = [
    "client-ca-file",
    "cloud-config",
    "config",
    "image-credential-provider-config",
    "kubeconfig",
    "tls-cert-file",
    "tls-private-key-file",
];

pub fn add(plan: &mut Builder<'_>) -> Result<()> {
    let kubelet = &plan.config.kubelet;
    let (binary, prelude) = (plan.kubernetes_binary("kubelet"), own_file("kubelet-start.sh"));
    let unit = include_str!("../../units/kubelet.service").replace("/usr/local/bin/kubelet", &binary.to_string_lossy());
    plan.provide(Phase::Kubelet, File::new(paths::unit(KUBELET), unit));
    plan.provide(
        Phase::Kubelet,
        File::new(paths::unit("kubelet.service.d/10-nodeboot.conf"), include_str!("../../units/kubelet.conf")),
    );

    let labels: Vec<_> = kubelet.labels.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let (flags, labels) = (encode::flag_words(&kubelet.flags), labels.join(","));
    let others = kubelet.environment.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let variables =
        [("KUBELET_CONFIG", flags.as_str()), ("KUBELET_NODE_LABELS", labels.as_str())].into_iter().chain(others);
    plan.place(Phase::Kubelet, plan.text_file(paths::KUBELET_DEFAULTS, encode::environment_file(variables)));

    // A line that we did not understand may hold a secret.
    let lines = kubelet.start_script.strip_prefix("#!/bin/bash\n").unwrap_or(&kubelet.start_script);
    let script = File::new(paths::KUBELET_SCRIPT, format!("#!/bin/bash\n. {}\n{lines}", prelude.display()));
    let helpers =
        plan.place(Phase::Kubelet, File::new(&prelude, include_str!("../../assets/kubelet-start.sh"))).point();
    plan.place(Phase::Kubelet, script.confidential().mode(0o700)).after(helpers);

    let service = Service::new(KUBELET)
        .reads([binary, prelude, paths::cert("ca"), paths::cert("client"), paths::key("client")])
        .reads([paths::KUBELET_DEFAULTS, paths::KUBELET_SCRIPT])
        .reads(FILE_FLAGS.iter().filter_map(|flag| kubelet.flags.value(flag)).filter(|path| path.starts_with('/')))
        .waits_for_reboot(!plan.config.is_master());
    services::start(plan, Phase::Kubelet, service, (gate::KUBELET_MAY_START, gate::KUBELET_STARTED))
        .code(ExitCode::KubeletStart);
    Ok(())
}
