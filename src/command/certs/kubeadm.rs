//! `certs renew` on a node of kubeadm's. No config can put back what is lost there, so that is issued again too.

use std::path::PathBuf;
use std::time::Duration;

use super::renew::{NO_QUORUM, Renewal, gets_quorum, read_key, rewrite};
use crate::command::etcd::resume;
use crate::command::load::Loaded;
use crate::command::session::Session;
use crate::command::{CommandError, saved};
use crate::compat::kubeadm::credentials::{self, Means};
use crate::component::check::{Cure, Treating};
use crate::component::etcd::access;
use crate::component::kubelet::unit::KUBELET;
use crate::component::pki::renewal::{Due, Rewritten};
use crate::engine::options::RunOptions;
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::secret::Secret;
use crate::spec::{WaitFor, token_parts};

/// The wait for etcd's quorum: long enough for the kubelet to start its pod, and for an election.
const QUORUM: Backoff = Backoff::POLL.timeout(Duration::from_secs(60));
/// How long a component then has to serve.
const PROOF_TIMEOUT: Duration = Duration::from_secs(300);

/// Renews the certificates that expire `within` this time, or all, and restarts what reads them.
pub async fn renew(
    session: &mut Session,
    within: Option<Duration>,
    ca_keys: &[PathBuf],
    token: Option<Secret>,
) -> Result<Renewal, CommandError> {
    if token.as_ref().is_some_and(|token| token_parts(token).is_none()) {
        return Err(Error::input(
            "--token must be a bootstrap token: 6 letters or digits, a dot, and 16 letters or digits",
        )
        .remedy("Run `kubeadm token create` on a master to get one.")
        .into());
    }
    resume::finish(session).await?;
    let mut options = RunOptions { backs_up_all: true, proof_timeout: Some(PROOF_TIMEOUT), ..RunOptions::default() };
    let mut done = rewrite(session, Due { within, includes_cas: true }, ca_keys, options.started).await?;
    if !done.renewed.is_empty() {
        options.restarts.insert(KUBELET.into());
    }
    let means = Means { keys: ca_keys.iter().map(|path| read_key(path)).collect::<Result<_>>()?, token };
    issue_what_is_lost(session, &means, &options, &mut done).await?;

    let Loaded { node, secrets, plan, .. } = saved::load(&session.root, Some(WaitFor::None))?;
    session.run_part(plan, &secrets, options.clone()).await?;
    options.restarts.clear();
    // What has not been renewed may well keep the node down, and has been told.
    let mut wait = if done.not_renewed.is_empty() { None } else { Some(WaitFor::None) };
    if let (None, Some(master)) = (wait, node.master())
        && node.etcd_member().is_some()
        && !gets_quorum(session, &access::endpoint(&node, master), QUORUM).await?
    {
        session.observer.warned(NO_QUORUM);
        wait = Some(WaitFor::None);
    }
    let run = saved::follow(session, options, wait).await?;
    Ok(Renewal { renewed: done.renewed, not_renewed: done.not_renewed, run })
}

async fn issue_what_is_lost(
    session: &mut Session,
    means: &Means,
    options: &RunOptions,
    done: &mut Rewritten,
) -> Result<(), CommandError> {
    let Loaded { node, mut secrets, .. } = saved::load(&session.root, None)?;
    let mut treatments = Vec::new();
    for finding in credentials::findings(&session.root, &node, means) {
        if let Some(Cure::Treat(treatment)) = &finding.cure {
            done.renewed.insert(finding.subject.clone().into());
            treatments.push(Treating { subject: finding.subject, treatment: treatment.clone() });
        } else {
            session.observer.warned(&format!("{} {}; fix: {}", finding.subject, finding.problem, finding.fix));
            if finding.is_fault() {
                done.not_renewed.insert(finding.subject.into());
            }
        }
    }
    if let Some(token) = &means.token {
        secrets.learn(token.expose());
    }
    Ok(session.run_part(Treating::plan(&treatments)?, &secrets, options.clone()).await?)
}
