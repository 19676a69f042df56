use super::*;
use crate::component::check::fixture::{TestNode, told};
use crate::sys::root::Attributes;

const OWN: &str = "kubelet.service";
const VENDORS: &str = "/usr/lib/systemd/system/kubelet.service";
const WANTED: &str = "/etc/systemd/system/multi-user.target.wants/kubelet.service";

fn link(machine: &TestNode, path: &str, target: &str) {
    machine.cx.root.symlink(Path::new(path), Path::new(target)).unwrap();
}

/// A tree with a default target, and one unit of its own that is enabled.
fn healthy() -> TestNode {
    let mut machine = TestNode::unknown();
    machine.cx.tree = Some(Tree { units: [OWN.into()].into(), ..Tree::default() });
    for program in [INITS[0], "/bin/kubelet"] {
        machine.cx.root.write(Path::new(program), Attributes::mode(0o755), b"program").unwrap();
    }
    for target in ["multi-user", "rescue"] {
        machine.write(format!("/usr/lib/systemd/system/{target}.target"), "[Unit]");
    }
    link(&machine, "/usr/lib/systemd/system/default.target", "multi-user.target");
    machine.write(VENDORS, "[Service]\nExecStart=/bin/kubelet --v=2\n[Install]\nWantedBy=multi-user.target\n");
    link(&machine, WANTED, VENDORS);
    machine
}

#[tokio::test]
async fn each_link_that_is_in_the_way_is_found_and_cured() {
    for (path, target, problem) in [
        ("/etc/systemd/system/default.target", "/usr/lib/systemd/system/rescue.target", "is rescue.target"),
        ("/etc/systemd/system/default.target", "/nowhere/own.target", "is a broken link"),
        ("/etc/systemd/system/default.target", "/dev/null", "is masked"),
        ("/etc/systemd/system/multi-user.target", "/dev/null", "is masked"),
        ("/etc/systemd/system/sysinit.target.requires/gone.service", "../gone.service", "requires gone.service"),
        ("/etc/systemd/system/kubelet.service", "/dev/null", "is masked"),
        ("/etc/systemd/system/kubelet.service", "/nowhere", "is a broken link"),
        (WANTED, "/nowhere", "is enabled only by"),
    ] {
        let machine = healthy();
        link(&machine, path, target);
        let findings = machine.findings(UnitFiles).await;
        assert!(findings.len() == 1 && findings[0].problem.contains(problem), "{path}: {findings:?}");
        machine.treat(&findings).await;
        assert!(machine.findings(UnitFiles).await.is_empty(), "{path}");
    }
}

#[tokio::test]
async fn a_disabled_unit_is_enabled_as_its_file_says() {
    let machine = healthy();
    machine.cx.root.remove(Path::new(WANTED)).unwrap();
    let findings = machine.findings(UnitFiles).await;
    assert_eq!(told(&findings), ["kubelet.service: is disabled, and will not start at boot"]);
    machine.treat(&findings).await;
    assert_eq!(machine.cx.root.join(WANTED).read_link().unwrap(), Path::new(VENDORS));
}

#[tokio::test]
async fn a_program_counts_as_the_last_drop_in_names_it() {
    let machine = healthy();
    machine.write("/etc/systemd/system/kubelet.service.d/a.conf", "ExecStart=\nExecStart=/opt/other");
    let findings = machine.findings(UnitFiles).await;
    assert_eq!((findings[0].subject.as_str(), findings[0].needs_operator()), ("/opt/other", true));
}

#[tokio::test]
async fn what_is_masked_or_broken_and_needed_by_no_boot_is_no_fault() {
    let machine = healthy();
    link(&machine, "/etc/systemd/system/swap.target", "/dev/null");
    link(&machine, "/etc/systemd/system/ssh.service", "/dev/null");
    link(&machine, "/etc/systemd/system/multi-user.target.wants/removed.service", "/nowhere");
    link(&machine, "/etc/systemd/system/default.target", "/old/place/multi-user.target");
    assert_eq!(told(&machine.findings(UnitFiles).await), [""; 0]);
}
