use super::maintenance::Maintenance;
use super::transaction::{Download, Install};
use super::{Group, Hold, steps};
use crate::engine::fixture::Fixture;
use crate::engine::resource::ChangeKind;
use crate::error::Result;
use crate::error::exit::ExitCode;
use crate::fetch::http::HttpConfig;
use crate::resource::artifact::Downloads;
use crate::resource::command::SkipIf;
use crate::spec::Artifacts;
use crate::sys::packages::{Operation, Selection};

fn required(packages: &[&str]) -> Group {
    Group::new(packages.iter().copied(), SkipIf::Never, ExitCode::AptInstall)
}

fn optional(packages: &[&str]) -> Group {
    Group { is_optional: true, ..required(packages) }
}

fn transaction(groups: Vec<Group>) -> (Download, Install) {
    steps(groups, &Downloads::anonymous(Artifacts::default(), HttpConfig::system()))
}

/// Runs both steps, and returns the packages that were then installed.
async fn install(machine: &Fixture, groups: Vec<Group>) -> Result<Vec<String>> {
    let (download, install) = transaction(groups);
    machine.converge(&download).await?;
    machine.converge(&install).await?;
    match machine.packages.operations().pop() {
        Some(Operation::Install(selection)) => Ok(selection.packages),
        _ => Ok(Vec::new()),
    }
}

#[tokio::test(start_paused = true)]
async fn what_all_groups_lack_is_downloaded_and_then_installed_at_once_when_the_lock_is_free() {
    let machine = Fixture::new();
    machine.packages.add_installed("curl", "8");
    machine.packages.offer("jq", "1");
    machine.packages.offer("socat", "1");
    machine.packages.lock_for(20);
    let spared = Group { unless: SkipIf::when(|_| true), ..required(&["iptables"]) };
    install(&machine, vec![required(&["curl", "jq"]), spared, required(&["socat"])]).await.unwrap();
    let selection = Selection { packages: vec!["jq".into(), "socat".into()], with_recommends: false };
    assert_eq!(machine.packages.operations(), [Operation::Download(selection.clone()), Operation::Install(selection)]);
    assert_eq!(machine.pending(&transaction(vec![required(&["curl", "jq", "socat"])]).0).await, None);
}

#[tokio::test]
async fn a_version_pattern_does_not_take_a_longer_number() {
    let machine = Fixture::new();
    machine.packages.add_installed("containerd", "1.6.36-1");
    machine.packages.offer("containerd", "1.6.36-1");
    machine.packages.offer("containerd", "1.6.3+azure-2");
    assert!(install(&machine, vec![required(&["containerd=1.6.*"])]).await.unwrap().is_empty());
    assert_eq!(install(&machine, vec![required(&["containerd=1.6.3*"])]).await.unwrap(), ["containerd=1.6.3+azure-2"]);
}

#[tokio::test]
async fn a_package_file_is_installed_unless_its_very_version_is() {
    let machine = Fixture::new();
    machine.packages.add_installed("runc", "2");
    machine.packages.add_file("/same.deb", "runc", "2");
    machine.packages.add_file("/older.deb", "runc", "1");
    assert_eq!(install(&machine, vec![required(&["/same.deb", "/older.deb"])]).await.unwrap(), ["/older.deb"]);
}

#[tokio::test]
async fn a_package_that_nobody_offers_is_a_warning_only_if_it_is_optional() {
    let machine = Fixture::new();
    machine.packages.offer("jq", "1");
    let error = install(&machine, vec![required(&["jq", "gone"])]).await.unwrap_err();
    assert_eq!((error.cause.as_str(), error.code), ("no apt source offers gone", Some(ExitCode::AptInstall)));
    assert_eq!(install(&machine, vec![optional(&["jq", "gone"])]).await.unwrap(), ["jq"]);
    assert_eq!(machine.warnings(), ["no apt source offers gone; continuing, because that is optional"]);
}

#[tokio::test(start_paused = true)]
async fn a_broken_source_matters_only_if_a_package_is_then_missing() {
    let machine = Fixture::new();
    machine.packages.break_source("E: 404");
    machine.packages.offer("jq", "1");
    for group in [required(&["jq", "gone"]), optional(&["gone"])] {
        assert_eq!(install(&machine, vec![group]).await.unwrap_err().code, Some(ExitCode::AptUpdate));
    }
    assert_eq!(install(&machine, vec![required(&["jq"])]).await.unwrap(), ["jq"]);
    assert_eq!(machine.warnings(), ["an apt source is broken, but no required package comes from it: E: 404"]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_takes_the_exit_code_of_the_group_that_it_names() {
    let machine = Fixture::new();
    machine.packages.offer("apt", "1");
    machine.packages.offer("jq", "1");
    machine.packages.offer("sssd", "1");
    // Our own message names `apt-get`, which must not count as naming the package `apt`.
    for (complaint, code) in [("sssd: its script exited 1", ExitCode::SearchDomain), ("no space", ExitCode::AptInstall)]
    {
        machine.packages.fail_with(complaint);
        let groups = vec![
            required(&["jq"]),
            Group { code: ExitCode::DebInstall, ..required(&["apt"]) },
            Group { code: ExitCode::SearchDomain, ..required(&["sssd"]) },
        ];
        assert_eq!(install(&machine, groups).await.unwrap_err().code, Some(code));
    }
}

#[tokio::test]
async fn nothing_is_installed_after_a_failed_download() {
    let machine = Fixture::new();
    let (download, install) = transaction(vec![required(&["gone"])]);
    assert!(machine.converge(&download).await.is_err());
    assert!(machine.converge(&install).await.is_err());
    assert!(machine.packages.operations().is_empty());
}

#[tokio::test]
async fn with_no_package_manager_only_a_required_package_is_an_error() {
    let machine = Fixture::new();
    machine.packages.be_absent();
    assert!(install(&machine, vec![required(&["jq"])]).await.is_err());
    assert!(install(&machine, vec![optional(&["jq"])]).await.unwrap().is_empty());
    assert_eq!(machine.pending(&Maintenance::new(Operation::DistUpgrade, SkipIf::Never)).await, None);
}

#[tokio::test]
async fn only_an_installed_package_is_held() {
    let machine = Fixture::new();
    let hold = Hold { package: "agent", is_held: true };
    assert_eq!(machine.pending(&hold).await, None);
    machine.packages.add_installed("agent", "1");
    assert_eq!(machine.converge(&hold).await.unwrap(), Some(ChangeKind::Other));
    assert_eq!(machine.pending(&hold).await, None);
    assert!(machine.pending(&Hold { is_held: false, ..hold }).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn failed_maintenance_stays_due_unless_the_node_can_do_without_it() {
    let machine = Fixture::new();
    machine.packages.fail_with("no space");
    let security = Maintenance::new(Operation::UnattendedUpgrade, SkipIf::Once("security".into()));
    machine.converge(&security).await.unwrap();
    assert_eq!(machine.warnings().len(), 1);
    assert_eq!(machine.pending(&security).await, None);

    let upgrade = Maintenance::new(Operation::DistUpgrade, SkipIf::Once("upgrade".into()));
    assert!(machine.converge(&upgrade).await.is_err());
    assert!(machine.pending(&upgrade).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn no_pin_outlasts_an_upgrade_that_fails() {
    let machine = Fixture::new();
    machine.packages.add_installed("containerd", "1");
    machine.packages.fail_with("no space");
    machine.write("/etc/pins", "left by a run that was killed");
    let upgrade = Maintenance::new(Operation::DistUpgrade, SkipIf::Never).pinning(vec!["containerd".into()]);
    assert!(machine.converge(&upgrade).await.is_err());
    assert_eq!(machine.read("/etc/pins"), None);
}
