//! The flags of `kubeadm join` that `join` has no equal of. Each is refused by its name, and no value is quoted.

use clap::Args;

use crate::error::{Error, Result};

const FOR_MASTERS: &str =
    "it makes only agents. Add a master with `kubeadm join`, or with `nodeboot config update --add-master`";

#[derive(Args)]
pub struct Unsupported {
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    control_plane: Option<bool>,
    #[arg(long, hide = true)]
    certificate_key: Option<String>,
    #[arg(long, hide = true)]
    apiserver_advertise_address: Option<String>,
    #[arg(long, hide = true)]
    apiserver_bind_port: Option<String>,
    #[arg(long, hide = true)]
    discovery_file: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    discovery_token_unsafe_skip_ca_verification: Option<bool>,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    dry_run: Option<bool>,
    #[arg(long, hide = true)]
    patches: Option<String>,
    #[arg(long, hide = true)]
    skip_phases: Vec<String>,
    #[arg(long, hide = true)]
    rootfs: Option<String>,
    #[arg(long, hide = true)]
    vmodule: Option<String>,
}

impl Unsupported {
    /// Fails if any of them is given.
    pub fn refuse(&self) -> Result<()> {
        let by_hash = "it needs the server, --token and --discovery-token-ca-cert-hash";
        let flags = [
            ("control-plane", self.control_plane == Some(true), FOR_MASTERS),
            ("certificate-key", self.certificate_key.is_some(), FOR_MASTERS),
            ("apiserver-advertise-address", self.apiserver_advertise_address.is_some(), FOR_MASTERS),
            ("apiserver-bind-port", self.apiserver_bind_port.is_some(), FOR_MASTERS),
            ("discovery-file", self.discovery_file.is_some(), by_hash),
            (
                "discovery-token-unsafe-skip-ca-verification",
                self.discovery_token_unsafe_skip_ca_verification == Some(true),
                by_hash,
            ),
            ("dry-run", self.dry_run == Some(true), "`nodeboot plan` previews a config file"),
            ("patches", self.patches.is_some(), "change the kubelet's config with --set kubelet.config.FIELD=VALUE"),
            ("skip-phases", !self.skip_phases.is_empty(), "it does not have kubeadm's phases"),
            ("rootfs", self.rootfs.is_some(), "run it on the machine itself"),
            ("vmodule", self.vmodule.is_some(), "use --verbose"),
        ];
        match flags.into_iter().find(|(_, is_given, _)| *is_given) {
            Some((flag, _, reason)) => Err(Error::input(format!("`nodeboot join` does not take --{flag}: {reason}"))
                .remedy("Nothing was changed.")),
            None => Ok(()),
        }
    }
}
