//! Notes what the old config had set, and later brings the Node object to the new one.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde_json::Value;

use super::edit::Edit;
use super::mark::{self, Marks};
use super::record::Record;
use crate::component::control_plane::client::Api;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::spec::Kubelet;
use crate::sys::root::Root;
use crate::sys::store::state;

/// Enough to get past the kubelet's own writes to the object.
const RETRIES: Backoff = Backoff::STEADY.timeout(Duration::from_secs(10));

/// Begins the record with the saved config's labels and taints, before a config with these others replaces it.
pub struct RememberOld(pub Marks);

/// The record, or else one of what the saved config names.
fn record_or_saved(root: &Root) -> Option<Record> {
    Record::load(root).or_else(|| {
        let mut saved: Value = state::load(root, state::CONFIG).ok()??;
        let kubelet: Option<Kubelet> =
            serde_json::from_value(saved.get_mut("kubelet").map(Value::take).unwrap_or_default()).ok()?;
        Some(Record::settled_on(&mark::all_of(&kubelet.unwrap_or_default())))
    })
}

#[async_trait]
impl Resource for RememberOld {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_due =
            Record::load(&cx.root).is_none() && record_or_saved(&cx.root).is_some_and(|old| old.settled != self.0);
        Ok(Status::current_if(!is_due, ChangeKind::Prepare, "record them"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Some(record) = record_or_saved(&cx.root) else { return Ok(()) };
        cx.write(|| record.save(&cx.root)).await
    }
}

/// The labels and taints of the Node object, as far as this node may write them. It warns of the rest, and never fails
/// for want of the API server: what is left stays in the record for the next run.
pub struct FollowConfig {
    pub api: Api,
    pub node: String,
    pub wanted: Marks,
    /// The run waits for the API server. One that does not asks it only if the config has changed something.
    pub waits: bool,
}

/// The edits that a node needs, by what the API server has said to each.
#[derive(Default)]
struct Answers {
    accepted: Vec<Edit>,
    refused: Vec<Edit>,
}

impl Answers {
    /// The record once the accepted ones are made.
    fn record(&self, wanted: &Marks) -> Record {
        Record::arrived_at(wanted, &self.refused.iter().flat_map(Edit::marks).collect())
    }
}

impl FollowConfig {
    fn record(&self, root: &Root) -> Record {
        record_or_saved(root).unwrap_or_else(|| Record::settled_on(&self.wanted))
    }

    /// Sends each edit that is due. In a dry run the server judges them, admission included, and stores nothing.
    async fn send(&self, root: &Root, record: &Record, is_dry_run: bool) -> Result<Answers> {
        let server = self.api.connect(root)?;
        let Some(mut node) = server.node_object(&self.node).await? else {
            return Err(Error::new(format!("node {} has not registered", self.node)));
        };
        let path = format!("/api/v1/nodes/{}{}", self.node, if is_dry_run { "?dryRun=All" } else { "" });
        let mut answers = Answers::default();
        for edit in Edit::all(&node, record, &self.wanted) {
            let reply = server.request(Method::PATCH, &path, Some(&edit.patch(&node))).await?;
            if reply.is_refusal() {
                answers.refused.push(edit);
            } else {
                node = reply.object()?;
                answers.accepted.push(edit);
            }
        }
        Ok(answers)
    }

    /// As [`Self::send`], with retries and warnings. `None` if the API server could not be asked.
    async fn try_to_send(&self, cx: &Context, record: &Record, is_dry_run: bool) -> Option<Answers> {
        let is_config_changed = *record != Record::settled_on(&self.wanted);
        let backoff = if is_config_changed && !cx.shared.options.is_preview { RETRIES } else { RETRIES.attempts(1) };
        match cx.reporter.retry(backoff, || self.send(&cx.root, record, is_dry_run)).await {
            Ok(answers) => {
                for edit in &answers.refused {
                    let command = edit.command(&self.node);
                    cx.reporter.warn(format!(
                        "this node is not allowed to make this change itself; as an admin, run `{command}`"
                    ));
                }
                Some(answers)
            }
            Err(error) if is_config_changed => {
                cx.reporter
                    .warn(format!("could not be updated to match the config ({error}); the next run will try again"));
                None
            }
            // Whether the API server answers is another step's concern.
            Err(_) => None,
        }
    }
}

#[async_trait]
impl Resource for FollowConfig {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let record = self.record(&cx.root);
        let looks_after_labels = self.waits && self.wanted.iter().any(|mark| !mark.is_taint());
        if record == Record::settled_on(&self.wanted) && !looks_after_labels {
            return Ok(Status::Current);
        }
        let Some(answers) = self.try_to_send(cx, &record, true).await else { return Ok(Status::Current) };
        if answers.accepted.is_empty() {
            return Ok(Status::current_if(answers.record(&self.wanted) == record, ChangeKind::Prepare, "record them"));
        }
        let summaries: Vec<_> = answers.accepted.iter().map(Edit::summary).collect();
        Ok(Status::differs(ChangeKind::Other, summaries.join("; ")))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let record = self.record(&cx.root).on_the_way_to(&self.wanted);
        cx.write(|| record.save(&cx.root)).await?;
        match self.try_to_send(cx, &record, false).await {
            Some(answers) => cx.write(|| answers.record(&self.wanted).save(&cx.root)).await,
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::change::labels::mark::Mark;
    use crate::engine::fixture::Fixture;

    #[tokio::test]
    async fn the_saved_configs_labels_are_noted_once_and_only_when_they_change() {
        let machine = Fixture::new();
        machine.write(state::path(state::CONFIG), r#"{"formatVersion": 1, "kubelet": {"labels": {"pool": "blue"}}}"#);
        let to = |word| RememberOld([Mark::parse(word)].into());
        assert_eq!(machine.converge(&to("pool=blue")).await.unwrap(), None);
        assert!(machine.converge(&to("pool=green")).await.unwrap().is_some());
        machine.write(state::path(state::CONFIG), r#"{"formatVersion": 1}"#);
        assert_eq!(machine.converge(&to("pool=red")).await.unwrap(), None);
        assert_eq!(Record::load(&machine.cx.root).unwrap().ours(), to("pool=blue").0);
    }
}
