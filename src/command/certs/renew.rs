//! `certs renew`: new dates for the node's certificates, and a restart of what reads them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::Serialize;

use crate::command::etcd::resume;
use crate::command::load::Loaded;
use crate::command::session::Session;
use crate::command::{CommandError, saved};
use crate::component::etcd::access;
use crate::component::etcd::client::Endpoint;
use crate::component::pki::front_proxy::AgreementMode;
use crate::component::pki::renewal::{Due, Renewer, Rewritten, front_proxy_certificates};
use crate::engine::options::RunOptions;
use crate::engine::record::Record;
use crate::error::{Error, Result};
use crate::input::file::read_verbatim;
use crate::order::phase::{Phase, Selection};
use crate::plans::node::{SubPlan, sub_plan};
use crate::retry::backoff::Backoff;
use crate::secret::Secret;
use crate::spec::WaitFor;
use crate::sys::abandonable;
use crate::x509;

/// The wait for etcd's quorum: long enough for a member to start and hold an election.
const QUORUM: Backoff = Backoff::POLL.timeout(Duration::from_secs(15));

/// The warning on a master whose fellows still have their expired certificates.
pub(super) const NO_QUORUM: &str =
    "etcd has no quorum yet; renew the certificates on the other masters, then run `nodeboot repair` here";

/// What a renewal did and left.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Renewal {
    pub renewed: BTreeSet<PathBuf>,
    /// The files that are due, but whose CA's key is not at hand.
    pub not_renewed: BTreeSet<PathBuf>,
    /// The run that restarted what reads them.
    pub run: Record,
}

/// The key in a file that the operator names.
pub(super) fn read_key(path: &Path) -> Result<Secret> {
    let unusable = |reason: String| Error::input(reason).context(path.display());
    let key = Secret::new(read_verbatim(path).map_err(|error| unusable(error.to_string()))?);
    x509::check_key(&key).map_err(|error| unusable(error.to_string()))?;
    Ok(key)
}

/// Changes the saved config and the files, tells the operator of each, and restarts nothing.
///
/// `ca_keys` are the files of keys that the node does not hold, and `started` names the backup.
pub async fn rewrite(
    session: &mut Session,
    due: Due,
    ca_keys: &[PathBuf],
    started: SystemTime,
) -> Result<Rewritten, CommandError> {
    let loaded = saved::load(&session.root, None)?;
    let renewer = Renewer {
        root: session.root.clone(),
        planned_paths: loaded.own_paths(&session.root),
        spec: loaded.node.spec,
        due,
        given_keys: ca_keys.iter().map(|path| read_key(path)).collect::<Result<_>>()?,
        started,
    };
    let rewritten = session.run_with_grace(abandonable(move || renewer.rewrite())).await?;
    for path in &rewritten.renewed {
        session.did(Phase::Pki, &path.to_string_lossy(), "renew");
    }
    for path in &rewritten.not_renewed {
        let warning = format!(
            "{} was not renewed because its CA's key is not on this node; pass the key with `certs renew \
             --ca-key FILE`",
            path.display()
        );
        session.observer.warned(&warning);
    }
    Ok(rewritten)
}

/// Renews the certificates that expire `within` this time, or all, and restarts what reads them.
///
/// `selection` is the part of the saved config that is followed for that.
pub async fn renew(
    session: &mut Session,
    within: Option<Duration>,
    ca_keys: &[PathBuf],
    selection: Selection,
) -> Result<Renewal, CommandError> {
    resume::finish(session).await?;
    let mut options = RunOptions { selection, backs_up_all: true, ..RunOptions::default() };
    let Rewritten { mut renewed, not_renewed, is_front_proxy_due } =
        rewrite(session, Due { within, includes_cas: true }, ca_keys, options.started).await?;

    let Loaded { node, facts, secrets, plan, .. } = saved::load(&session.root, Some(WaitFor::None))?;
    let mut wait = Some(WaitFor::Kubelet);
    if let Some(master) = node.master() {
        let etcd_alone = RunOptions { selection: RunOptions::only(&[Phase::Etcd]).selection, ..options.clone() };
        session.run_part(plan, &secrets, etcd_alone).await?;
        if gets_quorum(session, &access::endpoint(&node, master), QUORUM).await? {
            wait = None;
            if is_front_proxy_due && node.spec.pki.front_proxy {
                let plan = sub_plan(SubPlan::FrontProxy(AgreementMode::Renew), &node, &facts, &secrets)?;
                session.run_part(plan, &secrets, options.clone()).await?;
                renewed.extend(front_proxy_certificates());
            }
        } else {
            session.observer.warned(NO_QUORUM);
            wait = Some(WaitFor::None);
            options.selection.skip = vec![Phase::Pki];
        }
    }
    Ok(Renewal { renewed, not_renewed, run: saved::follow(session, options, wait).await? })
}

/// Whether etcd has a quorum within the `wait`. It is an error if the command is stopped first.
pub(super) async fn gets_quorum(session: &mut Session, endpoint: &Endpoint, wait: Backoff) -> Result<bool> {
    let client = endpoint.connect()?;
    let waited =
        session.run_with_deadline("etcd", async |reporter| reporter.retry(wait, || client.require_quorum()).await);
    match waited.await {
        Ok(()) => Ok(true),
        Err(error) if error.kind.is_stop() => Err(error
            .remedy("The certificates were renewed. Run this command again to restart the services that use them.")),
        Err(_) => Ok(false),
    }
}
