//! The report that the VM is provisioned, or that it could not be.

use std::time::Duration;

use async_trait::async_trait;

use super::client::WireServer;
use crate::builder::encode::xml_text;
use crate::builder::first_boot::BootBuilder;
use crate::cloud::boot::BootContext;
use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::engine::step::StepName;
use crate::error::Result;
use crate::order::phase::Phase;
use crate::resource::once::OnceKey;
use crate::retry::backoff::Backoff;

const RETRIES: Backoff = Backoff::STEADY.timeout(Duration::from_secs(20 * 60));
const MAX_DESCRIPTION: usize = 512;
/// The key in `once.json` of a report of success. It is stored on VMs, and must never change.
const READY_KEY: OnceKey<'_> = OnceKey::Platform("wire server");

/// Adds the step that reports. Success is reported once, and a failure at every boot until it is fixed.
pub fn add(plan: &mut BootBuilder<'_>, cx: &BootContext, failure: Option<&str>) {
    let Ok(server) = WireServer::of(cx) else { return };
    let name = StepName::task("report", "wire server");
    let report = Report { server, failure: failure.map(str::to_owned) };
    if failure.is_some() {
        plan.every_boot(Phase::Cloud, name, report);
    } else {
        plan.once(Phase::Cloud, name, READY_KEY, report);
    }
}

/// The report that the VM is ready, or that it has failed for this cause.
struct Report {
    server: WireServer,
    failure: Option<String>,
}

#[async_trait]
impl Resource for Report {
    async fn check(&self, _: &Context) -> Result<Status> {
        let summary = if self.failure.is_some() { "report the failure" } else { "report ready" };
        Ok(Status::differs(ChangeKind::Other, summary))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let health = health_element(self.failure.as_deref());
        let post = || async { post_health(&self.server, &health).await.map_err(|error| self.server.blame(error)) };
        cx.reporter.retry(RETRIES, post).await
    }
}

/// The content of the report's `Health` element.
fn health_element(failure: Option<&str>) -> String {
    let Some(cause) = failure else { return "<State>Ready</State>".into() };
    let description = xml_text(&cause[..cause.floor_char_boundary(MAX_DESCRIPTION)]);
    format!(
        "<State>NotReady</State><Details><SubStatus>ProvisioningFailed</SubStatus>\
         <Description>{description}</Description></Details>"
    )
}

/// Reads the current goal state, and answers it with `health`.
async fn post_health(server: &WireServer, health: &str) -> Result<()> {
    let goal_state = server.goal_state().await?;
    let incarnation = xml_text(&goal_state.required("Incarnation")?);
    let container = xml_text(&goal_state.required("ContainerId")?);
    let instance = xml_text(&goal_state.required("InstanceId")?);
    let report = format!(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?><Health><GoalStateIncarnation>{incarnation}</GoalStateIncarnation>\
         <Container><ContainerId>{container}</ContainerId><RoleInstanceList><Role><InstanceId>{instance}</InstanceId>\
         <Health>{health}</Health></Role></RoleInstanceList></Container></Health>"
    );
    server.post_health(report).await
}

#[cfg(test)]
mod tests {
    use roxmltree::Document;

    use super::*;

    #[test]
    fn the_key_of_a_report_is_the_one_that_the_first_release_stored() {
        assert_eq!(READY_KEY.entry("vm-1"), "boot vm-1 wire server");
    }

    #[test]
    fn any_cause_makes_a_short_and_well_formed_report() {
        let cause = format!("<a> & b\n{}", "€".repeat(MAX_DESCRIPTION));
        let report = format!("<Health>{}</Health>", health_element(Some(&cause)));
        let document = Document::parse(&report).unwrap();
        let description = document.descendants().find(|node| node.has_tag_name("Description")).unwrap().text().unwrap();
        assert!(description.starts_with("<a> & b €") && description.len() <= MAX_DESCRIPTION, "{description}");
    }
}
