//! Keeps a first run's upgrades away from Azure's guest agent and network setup.
//!
//! Every plan has these steps, for a VM on Azure need not have the `azure` section. Elsewhere they find no agent.

use crate::builder::Builder;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::file::File;
use crate::resource::package::Hold;
use crate::spec::Packages;

/// Upgrading this package would restart the agent that runs the extension, and so end our run.
const PACKAGE: &str = "walinuxagent";

/// Holds the agent's package during upgrades, and releases it however the run ends.
pub fn add(plan: &mut Builder<'_>, packages: &Packages) {
    if plan.facts.os.is_immutable() || !plan.facts.is_first_run() {
        return;
    }
    if packages.stock_image {
        let network = include_str!("../../../assets/cloud-init-network.cfg");
        plan.default_file(Phase::Packages, File::new("/etc/cloud/cloud.cfg.d/80_azure_net_config.cfg", network));
    }
    if packages.is_stock(plan.facts) || packages.upgrade_on_first_boot {
        let name = StepName::task("hold-guest-agent", format!("hold {PACKAGE}"));
        plan.add(Phase::Packages, name, Hold { package: PACKAGE, is_held: true })
            .between(Barrier::Trusted, Barrier::PackageFilesPlaced)
            .code(ExitCode::HoldAgent);
    }
    // cloud-init may have held it too, through the custom data.
    let release = Hold { package: PACKAGE, is_held: false };
    plan.add(Phase::Packages, StepName::task("release-guest-agent", format!("release {PACKAGE}")), release)
        .between(Barrier::Proven, Barrier::Tidied)
        .code(ExitCode::ReleaseAgent);
    let name = StepName::task("release-guest-agent-anyway", format!("release {PACKAGE} after a failure"));
    plan.add(Phase::Packages, name, release).code(ExitCode::ReleaseAgent).cleanup();
}
