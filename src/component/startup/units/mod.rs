//! Finds what in the unit files keeps the machine from coming up, or the node's services from starting with it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use crate::component::check::{Check, CheckContext, Cure, Finding, Layer, Needs, Outcome, SetAside, Treatment, Tree};
use crate::engine::context::Context;
use crate::error::Result;
use crate::spec::paths;
use crate::sys::root::Root;
use crate::sys::systemd::files;
use crate::sys::systemd::unit_files;

/// Default targets with which no service of a node starts.
const DEAD_ENDS: [&str; 14] = [
    "basic",
    "ctrl-alt-del",
    "emergency",
    "exit",
    "halt",
    "kexec",
    "poweroff",
    "reboot",
    "rescue",
    "runlevel0",
    "runlevel1",
    "runlevel6",
    "shutdown",
    "sysinit",
];
/// Units that every boot needs.
const ESSENTIAL: [&str; 5] =
    ["basic.target", "local-fs.target", "multi-user.target", "sysinit.target", "systemd-journald.socket"];
/// Units of which a machine needs some in order to be reached. Which ones is the image's business.
const WAYS_IN: [&str; 7] = [
    "NetworkManager.service",
    "networking.service",
    "ssh.service",
    "sshd.service",
    "systemd-networkd.service",
    "waagent.service",
    "walinuxagent.service",
];
const INITS: [&str; 3] = ["/sbin/init", "/usr/sbin/init", "/usr/lib/systemd/systemd"];

/// Check `startup.units`: A default systemd target that starts no service, or an unreachable target that every boot
/// needs.
pub struct UnitFiles;

/// Has a unit start at boot, as `systemctl enable` would.
#[derive(Debug)]
struct Enable {
    file: PathBuf,
    links: Vec<PathBuf>,
}

#[async_trait]
impl Treatment for Enable {
    fn summary(&self) -> String {
        format!("enable {}", self.file.file_name().unwrap_or_default().display())
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        for link in &self.links {
            cx.back_up(link, false).await?;
            cx.write(|| cx.root.symlink(link, &self.file)).await?;
        }
        Ok(())
    }
}

/// The fault of a file that hides or adds to the distribution's own, and so can be done without.
fn in_the_way(cx: &CheckContext, subject: &str, problem: String, file: &Path) -> Finding {
    let fault = Finding::fault(Layer::Files, subject, problem);
    let finding = if cx.planned_paths.contains(file) {
        fault.cure(Cure::FollowConfig)
    } else if file.starts_with(paths::UNITS) {
        fault.cure(Cure::treat(SetAside { files: vec![file.into()], stops: None }))
    } else {
        fault.fix(format!("restore {} from its package", cx.path_for_operator(file).display()))
    };
    finding.about(file.display())
}

/// The fault of a unit whose file is a mask, or a link that leads nowhere.
fn judge_file(cx: &CheckContext, unit: &str, file: &Path) -> Option<Finding> {
    if unit_files::is_mask(&cx.root, file) {
        Some(in_the_way(cx, unit, format!("is masked by {}", file.display()), file))
    } else if unit_files::text(&cx.root, file).is_none() {
        Some(in_the_way(cx, unit, format!("cannot be loaded because {} is a broken link", file.display()), file))
    } else {
        None
    }
}

fn judge_default_target(cx: &CheckContext) -> Option<Finding> {
    const UNIT: &str = "default.target";
    let file = unit_files::find(&cx.root, UNIT)?;
    let link = cx.root.join(&file).read_link().unwrap_or(file.clone());
    let name = link.file_name()?.to_str()?;
    if name.strip_suffix(".target").is_some_and(|stem| DEAD_ENDS.contains(&stem)) {
        return Some(in_the_way(cx, UNIT, format!("is {name}, so no services start at boot"), &file));
    }
    // systemd goes by the name that the link ends in, wherever that unit's file is.
    match unit_files::find(&cx.root, name) {
        Some(_) if ESSENTIAL.contains(&name) => None,
        Some(target) => judge_file(cx, name, &target),
        None => judge_file(cx, UNIT, &file),
    }
}

/// A target cannot be reached if it requires a unit that does not exist.
fn judge_requirement(cx: &CheckContext, link: &Path) -> Option<Finding> {
    let target = link.parent()?.file_name()?.to_str()?.strip_suffix(".requires")?;
    let unit = link.file_name()?.to_str()?;
    // Others, such as mounts, may be made at boot.
    let is_file = unit.ends_with(".service") || unit.ends_with(".socket");
    let is_lost = unit_files::find(&cx.root, unit).is_none_or(|file| unit_files::is_mask(&cx.root, &file))
        && unit_files::text(&cx.root, link).is_none_or(|text| text.is_empty());
    if !ESSENTIAL.contains(&target) || !is_file || !is_lost || unit_files::is_mask(&cx.root, link) {
        return None;
    }
    Some(in_the_way(cx, target, format!("requires {unit}, which is missing or masked"), link))
}

fn judge_way_in(cx: &CheckContext, unit: &str, links: &[PathBuf]) -> Option<Finding> {
    let file = unit_files::find(&cx.root, unit)?;
    if !unit_files::is_mask(&cx.root, &file) || !links.iter().any(|link| link.ends_with(unit)) {
        return None;
    }
    let fix = format!("if that is not intended, remove {}", cx.path_for_operator(&file).display());
    Some(Finding::warning(Layer::Files, unit, "is enabled, but masked").fix(fix))
}

fn is_program(root: &Root, path: &Path) -> bool {
    root.join(path).metadata().is_ok_and(|file| file.len() > 0 && file.mode() & 0o111 != 0)
}

/// The program that a unit runs, if it names one by its path.
fn program(root: &Root, unit: &str, text: &str) -> Option<PathBuf> {
    let mut drop_ins = files::UnitFiles::find(root, unit, &[]).drop_ins;
    drop_ins.retain(|file| !file.starts_with("/run"));
    let whole = drop_ins
        .iter()
        .filter_map(|file| unit_files::text(root, file))
        .fold(text.to_owned(), |all, more| all + "\n" + &more);
    let word = unit_files::values(&whole, "ExecStart").last()?.split_whitespace().next()?;
    (word.starts_with('/') && !word.contains('%')).then(|| word.into())
}

/// The links that enable a unit with this text.
fn wanted_links(unit: &str, text: &str) -> Vec<PathBuf> {
    let mut links = Vec::new();
    for (setting, kind) in [("WantedBy", "wants"), ("RequiredBy", "requires")] {
        let targets = unit_files::values(text, setting).flat_map(str::split_whitespace);
        links.extend(targets.map(|target| paths::unit(&format!("{target}.{kind}")).join(unit)));
    }
    links
}

/// What keeps one of the node's own units from starting at boot. On a live node, systemd itself is asked.
fn judge_own(cx: &CheckContext, tree: &Tree, unit: &str, links: &[PathBuf]) -> Vec<Finding> {
    let root = &cx.root;
    let Some(file) = unit_files::find(root, unit) else {
        // One that the config writes shows as drift, and one of another kind may be made at boot.
        if cx.planned_paths.contains(&paths::unit(unit)) || !unit.ends_with(".service") {
            return Vec::new();
        }
        return vec![
            Finding::fault(Layer::Files, unit, "is not installed").fix("boot the node, and reinstall its package"),
        ];
    };
    if let Some(finding) = judge_file(cx, unit, &file) {
        return vec![finding];
    }
    let text = unit_files::text(root, &file).unwrap_or_default();
    let mut findings = Vec::new();
    if let Some(program) = program(root, unit, &text)
        && !is_program(root, &program)
        && !tree.lacks(&program)
        && !tree.compared_paths.contains(&program)
    {
        let fault =
            Finding::fault_at(Layer::Files, &program, format!("is missing or cannot be run, and {unit} needs it"));
        findings.push(fault.fix("boot the node, and run nodeboot repair there or reinstall its package"));
    }
    let wanted = wanted_links(unit, &text);
    let is_sound =
        |link: &PathBuf| link.ends_with(unit) && unit_files::text(root, link).is_some_and(|text| !text.is_empty());
    if !wanted.is_empty() && !links.iter().any(is_sound) {
        let problem = match links.iter().find(|link| link.ends_with(unit)) {
            Some(link) => format!("is enabled only by {}, which is a broken link", link.display()),
            None => "is disabled, and will not start at boot".into(),
        };
        findings.push(Finding::fault(Layer::Files, unit, problem).cure(Cure::treat(Enable { file, links: wanted })));
    }
    findings
}

#[async_trait]
impl Check for UnitFiles {
    fn id(&self) -> &'static str {
        "startup.units"
    }

    fn needs(&self) -> Needs {
        Needs::Files
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let links = unit_files::dependency_links(&cx.root);
        let mut findings = Vec::from_iter(judge_default_target(cx));
        for unit in ESSENTIAL {
            findings.extend(unit_files::find(&cx.root, unit).and_then(|file| judge_file(cx, unit, &file)));
        }
        findings.extend(links.iter().filter_map(|link| judge_requirement(cx, link)));
        let Some(tree) = &cx.tree else { return Ok(findings) };

        if !INITS.iter().any(|init| is_program(&cx.root, Path::new(init))) {
            let fault = Finding::fault_at(Layer::Machine, Path::new(INITS[0]), "is missing or cannot be run");
            findings.push(fault.fix("reinstall the systemd package in a chroot, or restore the disk"));
        }
        findings.extend(WAYS_IN.iter().filter_map(|unit| judge_way_in(cx, unit, &links)));
        for unit in &tree.units {
            findings.extend(judge_own(cx, tree, unit, &links));
        }
        Ok(findings)
    }
}

#[cfg(test)]
mod tests;
