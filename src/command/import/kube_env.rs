//! What a kube-env needs before it can be planned: itself, and its release's version.

use std::path::{Path, PathBuf};

use crate::cloud::gce::metadata as gce;
use crate::component::os::trust;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::facts::Facts;
use crate::fetch::archive::{Member, Selection};
use crate::fetch::digest::Digest;
use crate::fetch::download::{Download, Downloaded};
use crate::fetch::{archive, cache};
use crate::input::kube_env;
use crate::input::kube_env::{ATTRIBUTES, KUBE_ENV, Metadata};
use crate::resource::command::program_version;
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::secret::Url;
use crate::spec::{Source, Spec};
use crate::sys::root::Root;
use crate::sys::store::state;
use crate::sys::system::System;
use crate::sys::{blocking, in_own_task};

/// Where the release's kubelet is unpacked in order to ask it for its version.
const PROBE_DIRECTORY: &str = "/opt/nodeboot/release";

/// Where a kube-env is.
#[derive(Clone, Debug)]
pub enum Place {
    /// In a file, or a directory with a file for each attribute.
    File(PathBuf),
    /// On a metadata server. With no address, the usual one, if this is GCE.
    Server(Option<Url>),
}

fn usual_server(root: &Root) -> Result<Url> {
    let dmi_starts_with = |name: &str, start: &str| {
        root.text(format!("/sys/class/dmi/id/{name}")).is_some_and(|text| text.starts_with(start))
    };
    let address = if let Ok(host) = std::env::var("GCE_METADATA_HOST") {
        format!("http://{host}")
    } else if dmi_starts_with("product_name", "Google") || dmi_starts_with("product_serial", "GoogleCloud-") {
        gce::ADDRESS.into()
    } else {
        return Err(Error::input("this machine is not on GCE").remedy("Pass --kube-env FILE or --gce-metadata URL."));
    };
    address.parse::<Url>().map_err(|reason| Error::input(format!("GCE_METADATA_HOST: {reason}")))
}

/// Reads kube-env and the attributes that go with it.
pub async fn metadata(place: &Place, reporter: &Reporter) -> Result<Metadata> {
    match place {
        Place::File(path) => Metadata::read(path).map_err(|error| Error::input(format!("{error}"))),
        Place::Server(Some(server)) => ask_server(server.clone(), reporter).await,
        Place::Server(None) => ask_server(usual_server(&Root::system())?, reporter).await,
    }
}

async fn ask_server(server: Url, reporter: &Reporter) -> Result<Metadata> {
    let mut metadata = Metadata::default();
    for name in ATTRIBUTES {
        let path = format!("attributes/{name}");
        let attempt = || async {
            match gce::instance(&server, &path, reporter).await? {
                // It may be added just after the instance is made.
                None if name == KUBE_ENV => {
                    Err(Error::input("this instance has no kube-env metadata attribute").transient())
                }
                value => Ok(value),
            }
        };
        if let Some(text) = reporter.retry(Backoff::STEADY, attempt).await? {
            metadata.attributes.insert(name, text);
        }
    }
    let address = gce::instance(&server, "network-interfaces/0/access-configs/0/external-ip", reporter).await?;
    let external_ip = address.and_then(|address| address.trim().parse().ok());
    Ok(Metadata { external_ip, server: Some(server), ..metadata })
}

/// Asks the tarball's kubelet for its version, if nothing else tells it. The tarball stays in the cache.
pub async fn learn_release(
    metadata: &mut Metadata,
    settings: &Spec,
    system: &System,
    reporter: &Reporter,
) -> Result<()> {
    let root = Root::system();
    let Some(source) = metadata.release_source() else { return Ok(()) };
    if settings.kubernetes.version.is_some() || kube_env::version_in(&source).is_some() {
        return Ok(());
    }
    // An earlier run may have learnt it from the same tarball.
    if let Ok(Some(saved)) = state::load::<Spec>(&root, state::CONFIG)
        && source.digest.is_some()
        && saved.artifacts.kubernetes.digest == source.digest
    {
        metadata.release = saved.kubernetes.version.zip(source.digest);
        return Ok(());
    }
    let account = metadata.server.clone().map(gce::ServiceAccount);
    let digest = in_own_task(unpack_kubelet(source, settings.clone(), account, reporter.clone())).await?;
    let kubelet = Path::new(PROBE_DIRECTORY).join("kubelet");
    let version = program_version(system, &kubelet).await;
    // A copy that is left behind does no harm.
    let _ = std::fs::remove_file(kubelet);
    let version =
        version.ok_or_else(|| Error::input("the kubelet in the release tarball did not report its version"))?;
    metadata.release = Some((version, digest));
    Ok(())
}

/// Downloads a release, puts its kubelet in [`PROBE_DIRECTORY`], and returns the tarball's digest.
async fn unpack_kubelet(
    source: Source,
    settings: Spec,
    account: Option<gce::ServiceAccount>,
    reporter: Reporter,
) -> Result<Digest> {
    let root = Root::system();
    let http = trust::outside(&settings, &Facts::default());
    let download = Download {
        client: &http.client(settings.artifacts.stall_timeout.0)?,
        reporter: &reporter,
        mirrors: &source.urls,
        digest: source.digest.as_ref(),
        require_digest: settings.artifacts.require_digest,
        credentials: account.as_ref().map(|account| account as _),
        streaming: None,
    };
    let selection = Selection { members: vec![Member::named("kubelet", PROBE_DIRECTORY)], rest: None };
    let unpacked = cache::get(&root, &download, None, |file| archive::unpack(&root, &selection, file)).await;
    let Downloaded { digest, accepted } = unpacked.map_err(|error| error.code(ExitCode::KubernetesDownload))?;
    for file in accepted {
        blocking(|| file.staged.commit())?;
    }
    Ok(digest)
}
