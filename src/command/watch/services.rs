//! Asks each service in turn, and restarts one that hangs. While all answer, no program is run.

use std::convert::Infallible;
use std::time::Duration;

use humantime::format_duration;
use tokio::time::MissedTickBehavior;

use super::post::{Post, Trouble};
use crate::component::watch::probe::Failure;
use crate::component::watch::tally::{Sighting, Tally};
use crate::component::watch::watched::Watched;
use crate::error::Result;
use crate::sys::systemd::monotonic;

/// Goes round `services` for good.
pub async fn keep(post: &Post<'_>, services: &mut [Watched]) -> Infallible {
    let patience = post.interval.clamp(Duration::from_secs(1), Duration::from_secs(5));
    let mut records: Vec<_> = services.iter().map(|_| (Tally::new(post.interval), Trouble::default())).collect();
    let mut rounds = tokio::time::interval(post.interval);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        rounds.tick().await;
        let mut failing = Vec::new();
        for (service, (tally, trouble)) in services.iter_mut().zip(&mut records) {
            let Some(failure) = service.ask(&post.root, patience).await else {
                tally.answered(monotonic());
                continue;
            };
            let is_waiting = service.needs.iter().any(|needed| failing.contains(needed));
            failing.push(service.name);
            trouble.note(post, service.name, judge(post, service, tally, failure, is_waiting).await);
        }
    }
}

/// Counts a round without an answer against a service, and restarts it if that was one too many.
async fn judge(
    post: &Post<'_>,
    service: &Watched,
    tally: &mut Tally,
    failure: Failure,
    is_waiting: bool,
) -> Result<()> {
    let process = service.process(&post.system).await?;
    let Some((process, activity)) = process.and_then(|process| Some((process, process.activity(&post.root)?))) else {
        tally.excuse();
        return Ok(());
    };
    if !tally.missed(Sighting { failure, process, activity, is_waiting }, monotonic()) {
        return Ok(());
    }
    let monitor = post.system.systemd.show(service.monitor).await?;
    if (monitor.loaded && monitor.state == "inactive") || !post.may_act() {
        tally.excuse();
        return Ok(());
    }
    let pause = format_duration(tally.restarted(monotonic()));
    post.tell(&format!(
        "{}: restarting because process {} does not answer; it will not be restarted again for {pause}",
        service.name, process.pid
    ));
    service.restart(&post.root, &post.system, process).await
}
