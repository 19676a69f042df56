//! The local etcd member.

use super::{Builder, encode, gate, services};
use crate::api::etcd::Endpoint;
use crate::config::{Etcd, Owner, paths};
use crate::error::{Error, Result};
use crate::exit::ExitCode;
use crate::fetch::http::Tls;
use crate::host::root::Root;
use crate::phase::Phase;
use crate::resource::entry::Folder;
use crate::resource::file::File;
use crate::resource::health::{ETCD, Watchdog};
use crate::resource::service::Service;
use crate::resource::wait::Wait;

const DEFAULTS: &str = "/etc/default/etcd";

pub fn watchdog() -> Watchdog {
    Watchdog::new(ETCD, ExitCode::EtcdStart)
}

/// This master's own member, or the etcd that runs elsewhere.
pub fn endpoint(plan: &Builder<'_>) -> Result<Endpoint> {
    let config = plan.config;
    let url = config.etcd.as_ref().and_then(Etcd::client_url).or(config.cluster.external_etcd.as_deref());
    let (url, identity) =
        url.zip(config.pki.etcd_client.as_ref()).ok_or_else(|| Error::input("this node has no access to etcd"))?;
    Ok(Endpoint {
        url: url.into(),
        tls: Tls { system_roots: config.etcd.is_none(), ..Tls::cluster(plan.ca, identity) },
    })
}

pub fn add(plan: &mut Builder<'_>) -> Result<()> {
    let Some(etcd) = &plan.config.etcd else { return Ok(()) };
    let binary = plan.bin_folder("/usr/bin").join("etcd");
    let unit = include_str!("../../units/etcd.service").replace("/usr/bin/etcd", &binary.to_string_lossy());
    plan.provide(Phase::Etcd, File::new(paths::unit(ETCD), unit));
    plan.provide(
        Phase::Etcd,
        File::new(DEFAULTS, encode::environment_file([("DAEMON_ARGS", &*encode::flag_words(&etcd.flags))])),
    );
    etcdctl_defaults(plan, etcd);

    let data = Folder { mode: 0o700, owner: Owner::user("etcd"), owns_content: true, ..Folder::new(etcd.data_dir()) };
    plan.place_between(Phase::Etcd, data, (gate::MOUNTED, gate::CONFIGURED))
        .after(gate::PACKAGED)
        .code(ExitCode::EtcdConfig);
    refuse_second_cluster(plan, etcd);

    let certificates = ["ca", "etcdserver", etcd.peer_name()].map(paths::cert);
    let keys = ["etcdserver", etcd.peer_name()].map(paths::key);
    let service = Service::new(ETCD).reads([binary, DEFAULTS.into()]).reads(certificates).reads(keys);
    services::start(plan, Phase::Etcd, service, (gate::ENABLED, gate::ETCD_STARTED)).code(ExitCode::EtcdStart);
    plan.draft.order(gate::ETCD_STARTED, gate::KUBELET_MAY_START);
    Ok(())
}

/// Lets an operator's `etcdctl` work without flags. Its v2 and v3 commands use different names.
fn etcdctl_defaults(plan: &mut Builder<'_>, etcd: &Etcd) {
    let [ca, cert, key] =
        [paths::cert("ca"), paths::cert("etcdclient"), paths::key("etcdclient")].map(|path| path.display().to_string());
    let has_v2_default = etcd.version.as_ref().is_some_and(|version| !version.is_at_least(3, 4));
    let names = match has_v2_default {
        true => ["ETCDCTL_ENDPOINTS", "ETCDCTL_CA_FILE", "ETCDCTL_CERT_FILE", "ETCDCTL_KEY_FILE"],
        false => ["ETCDCTL_ENDPOINTS", "ETCDCTL_CACERT", "ETCDCTL_CERT", "ETCDCTL_KEY"],
    };
    let values = [etcd.client_url().unwrap_or_default().to_owned(), ca, cert, key];
    let lines: Vec<_> = names.into_iter().zip(values).map(|(name, value)| (name, format!("{name}={value}"))).collect();
    plan.provide(
        Phase::Etcd,
        File::edited("/etc/environment", move |text| Some(encode::with_lines(text.unwrap_or_default(), &lines))),
    );
}

/// `aks-engine upgrade` tells master 0 that it is alone, and relies on the old disk to say otherwise.
fn refuse_second_cluster(plan: &mut Builder<'_>, etcd: &Etcd) {
    let (listed, size) = (etcd.members().len(), etcd.cluster_size);
    if listed >= size || etcd.flags.value("initial-cluster-state") == Some("existing") {
        return;
    }
    let log = etcd.data_dir().join("member/wal");
    let probe = move |root: &Root| {
        match root.list(&log).is_empty() {
        false => Ok(()),
        true => Err(Error::new(format!(
            "the etcd disk holds no data, and the input lists {listed} of the cluster's {size} members; starting would found a second cluster"
        ))
        .remedy("Attach this master's old etcd disk, or remove and add its member on another master and set etcd.flags to match.")),
    }
    };
    let guard = Wait::until("the disk holds this member's data", probe);
    plan.step(Phase::Etcd, "etcd membership", guard, (gate::MOUNTED, gate::CONFIGURED)).code(ExitCode::EtcdConfig);
}
