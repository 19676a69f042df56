//! The unit of `nodeboot watch`, the monitors' units, and the way from release 1's scripts to them.
//!
//! None of these steps is drift on a node that still has the scripts, for such a node works.

use async_trait::async_trait;

use super::unit::{API_SERVER_MONITOR, KUBELET_MONITOR, RUNTIME_MONITOR, WATCH};
use crate::builder::Builder;
use crate::builder::locations::{kubernetes_binary, own_file};
use crate::component::etcd::unit::ETCD_MONITOR;
use crate::component::kubelet::steps::waits_for_reboot;
use crate::component::network::routes::steps::ROUTES_UNIT;
use crate::component::network::routes::table::ScriptRoutes;
use crate::engine::claim::Claim;
use crate::engine::context::Context;
use crate::engine::plan::Point;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::engine::step::StepName;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::facts::MONITOR_SCRIPT;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::entry::{Absent, Link, Unowned};
use crate::resource::file::File;
use crate::resource::service::{Disabled, Service};
use crate::spec::node::Node;
use crate::spec::{Capability, paths};
use crate::sys::process::Command;

/// Starts `nodeboot watch`, and each monitor: the input's own, or else a unit of that name that stands for `watch`.
pub fn add(plan: &mut Builder<'_>, node: &Node) {
    let mut last = Point::from(Barrier::KubeletStarted);
    if plan.facts.installed.has_shell_monitors && !plan.owns(paths::unit(ROUTES_UNIT)) {
        last = remove_route_script(plan, node, last);
    }
    install(plan, WATCH, include_str!("../../../units/nodeboot-watch.service"));
    let watch = start(plan, WATCH, Service::new(WATCH).may_exit(), last);
    let mut started = vec![watch];
    for (unit, phase, is_wanted) in [
        (RUNTIME_MONITOR, Phase::Runtime, true),
        (KUBELET_MONITOR, Phase::Kubelet, true),
        (ETCD_MONITOR, Phase::Etcd, node.etcd_member().is_some() || node.spec.pki.etcd_server.is_some()),
        (API_SERVER_MONITOR, Phase::ControlPlane, node.is_master() && node.has(Capability::ApiServerMonitor)),
    ] {
        if node.spec.file(paths::unit(unit)).is_some() {
            let script = kubernetes_binary(plan.facts, "health-monitor.sh");
            // It would start a kubelet that is being held.
            let service = Service::new(unit).reads([script]).may_exit().waits_for_reboot(waits_for_reboot(node));
            plan.start(phase, service).between(Barrier::KubeletStarted, Barrier::Proven);
        } else if is_wanted {
            install(plan, unit, include_str!("../../../units/monitor.service"));
            started.push(start(plan, unit, StandIn(Service::new(unit)), watch));
        }
    }
    if plan.facts.installed.has_shell_monitors && !plan.owns(MONITOR_SCRIPT) {
        // Last, for it tells the next run that there is more to do.
        let mut step = plan.add_path(Phase::Kubelet, Absent(MONITOR_SCRIPT.into())).before(Barrier::Proven);
        for unit in started {
            step = step.after(unit);
        }
        step.housekeeping();
    }
}

/// Writes a unit, and has it start at boot.
fn install(plan: &mut Builder<'_>, unit: &str, text: &str) {
    let is_taking_over = plan.facts.installed.has_shell_monitors;
    let path = paths::unit(unit);
    if !plan.owns(&path) {
        let step = plan.file(Phase::Kubelet, File::new(&path, text));
        if is_taking_over {
            step.housekeeping();
        }
    }
    if is_taking_over {
        // The step that enables all the other units would report this one as drift.
        let link = Link { path: paths::unit("multi-user.target.wants").join(unit), target: path };
        plan.add(Phase::Kubelet, StepName::task_for("enable", unit, format!("{unit} at boot")), Unowned(link))
            .between(Barrier::Packaged, Barrier::Written)
            .housekeeping();
    } else {
        plan.enable(Phase::Kubelet, &Service::new(unit));
    }
}

/// `doctor` has a check of its own for these units.
fn start(plan: &mut Builder<'_>, unit: &str, service: impl Resource + 'static, after: Point) -> Point {
    plan.add(Phase::Kubelet, StepName::unit(unit), service)
        .between(after, Barrier::Proven)
        .claims(Claim::Unit { name: unit.into() })
        .housekeeping()
        .code(ExitCode::UnitStart)
        .point()
}

/// Stops the script that has kept the routes, and hands them to `watch`. Returns the last of these steps.
fn remove_route_script(plan: &mut Builder<'_>, node: &Node, after: Point) -> Point {
    let name = StepName::task("route-script", ROUTES_UNIT);
    let mut last = plan.add(Phase::Kubelet, name, Disabled(&[ROUTES_UNIT])).after(after).housekeeping().point();
    let name = StepName::task("script-routes", "routes of node-routes.sh");
    let routes = ScriptRoutes::of(node);
    last = plan.add(Phase::Kubelet, name, routes).after(last).housekeeping().point();
    for path in [paths::unit(ROUTES_UNIT), own_file("node-routes.sh")] {
        if !plan.owns(&path) {
            last = plan.add_path(Phase::Kubelet, Absent(path)).after(last).housekeeping().point();
        }
    }
    last
}

/// A monitor's unit, which is active and runs nothing.
///
/// A change of its file never restarts it, for systemd would also restart every unit that requires it, such as an
/// input's kubelet. What still runs in it is ended, which leaves it active.
struct StandIn(Service);

#[async_trait]
impl Resource for StandIn {
    async fn check(&self, cx: &Context) -> Result<Status> {
        match self.0.check(cx).await? {
            Status::Differs(change) if matches!(change.kind, ChangeKind::Restart(_)) => {
                let is_idle = cx.unit(&self.0.unit).await?.main_pid.is_none();
                Ok(Status::current_if(is_idle, ChangeKind::Other, "stop its old script"))
            }
            status => Ok(status),
        }
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if !cx.system.systemd.show(&self.0.unit).await?.is_active() {
            return self.0.apply(cx).await;
        }
        // It fails if the script has just ended.
        let _ = cx.system.run(&Command::new("systemctl").args(["kill", &self.0.unit])).await;
        Ok(())
    }
}
