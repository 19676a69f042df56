//! `host-local`'s leases, against the sandboxes that the runtime has.

use std::time::Duration;

use async_trait::async_trait;

use super::range::ranges_of_node;
use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, NotRun, Outcome, ask};
use crate::component::network::cni::config::Range;
use crate::component::network::cni::cures::ReleaseLeases;
use crate::component::network::cni::records::{self, Lease};
use crate::component::network::cni::setup;
use crate::component::runtime::client::RuntimeAccess;

/// The time between two looks. A lease is taken a moment before the runtime notes anything of its sandbox.
const SECOND_LOOK: Duration = Duration::from_millis(500);

/// Check `network.leases`: Leaked IP address leases, which belong to no pod sandbox. This is a fault once at most 10%
/// of the range is free and leaked leases outnumber free addresses.
///
/// They are a fault once they leave little room for new pods.
pub struct Leases;

/// What is wrong if leaked leases take more of `range` than is left, and that is at most a tenth.
fn shortage(range: &Range, all: &[Lease], leaked: &[Lease]) -> Option<String> {
    let count = |leases: &[Lease]| leases.iter().filter(|lease| range.subnet.contains(&lease.address)).count() as u128;
    let (free, lost) = (range.size.saturating_sub(count(all)), count(leaked));
    (lost > free && free <= range.size / 10).then(|| {
        format!(
            "{lost} addresses of {} are leased to pod sandboxes that no longer exist, and only {free} are free",
            range.subnet
        )
    })
}

#[async_trait]
impl Check for Leases {
    fn id(&self) -> &'static str {
        "network.leases"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let node = cx.node()?;
        let config = setup::config_in_use(&cx.root, node).ok_or(NotRun::DoesNotApply)?;
        let directory = config.lease_directory();
        let mut ranges = config.ranges();
        if ranges.is_empty() && !cx.root.exists(&directory) {
            return Err(NotRun::DoesNotApply);
        }
        let access = RuntimeAccess::of(node);
        let runtime = access.client(&cx.root, &cx.system);
        // The leases are read first, so that a pod which starts meanwhile is not among them.
        let all = Lease::all(&cx.root, &directory);
        let mut leaked = records::leaked(&cx.root, all.clone(), &ask(runtime.all_sandboxes()).await?);
        if leaked.is_empty() {
            return Ok(Vec::new());
        }
        tokio::time::sleep(SECOND_LOOK).await;
        let sandboxes = ask(runtime.all_sandboxes()).await?;
        let now = Lease::all(&cx.root, &directory);
        leaked.retain(|lease| now.contains(lease));
        let leaked = records::leaked(&cx.root, leaked, &sandboxes);

        if ranges.is_empty() {
            ranges = ranges_of_node(cx, node).await.iter().filter_map(Range::whole).collect();
        }
        let cure = Cure::treat(ReleaseLeases { directory: directory.clone(), runtime: access });
        if let Some(problem) = ranges.iter().find_map(|range| shortage(range, &now, &leaked)) {
            return Ok(vec![Finding::fault(Layer::Runtime, directory.display(), problem).cure(cure)]);
        }
        Ok(match leaked.iter().filter(|lease| lease.is_old(&cx.root)).count() {
            0 => Vec::new(),
            count => {
                let problem = format!("{count} of its addresses are leased to pod sandboxes that no longer exist");
                vec![Finding::warning(Layer::Runtime, directory.display(), problem).cure(cure)]
            }
        })
    }
}
