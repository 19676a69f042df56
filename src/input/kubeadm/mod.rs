//! Checks of the kubeadm configs that user data writes, as Cluster API's does.
//!
//! nodeboot only writes these files. What is wrong in them would otherwise show minutes into a first boot.

mod arguments;
mod documents;
mod names;
mod ranges;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::BTreeMap;
use std::path::Path;

use self::documents::{Document, Kind};
use crate::spec::machine::Machine;
use crate::spec::{Problems, Version};

/// Reports what kubeadm, or a program that it configures, would refuse.
///
/// All is a warning in a file that the user data seems to edit, for it may hold placeholders until then.
pub fn check(machine: &Machine, problems: &mut Problems) {
    let texts = texts(machine);
    let scripts = machine.scripts.iter().map(|script| script.text.as_str());
    let scripts: Vec<_> = scripts.chain(texts.values().map(String::as_str).filter(|text| is_script(text))).collect();
    for (path, text) in &texts {
        let mut found = Problems::default();
        check_file(path, text, &mut found);
        if !found.errors.is_empty() && scripts.iter().any(|script| may_edit(script, path)) {
            for error in std::mem::take(&mut found.errors) {
                problems.warn(error.place, format!("{} (unless a script changes that first)", error.message));
            }
        }
        problems.add_all(&found);
    }
}

/// The same as warnings, for a boot, which runs whatever cloud-init would.
pub fn advise(machine: &Machine, problems: &mut Problems) {
    let mut found = Problems::default();
    check(machine, &mut found);
    for problem in found.errors.into_iter().chain(found.warnings) {
        problems.warn(problem.place, problem.message);
    }
}

/// What each file holds once all of `write_files` is done.
fn texts(machine: &Machine) -> BTreeMap<&Path, String> {
    let (deferred, early): (Vec<_>, Vec<_>) = machine.files.iter().partition(|file| file.is_deferred);
    let mut texts = BTreeMap::<&Path, String>::new();
    for file in early.into_iter().chain(deferred) {
        let text = texts.entry(&file.spec.path).or_default();
        if !file.spec.append {
            text.clear();
        }
        text.push_str(&file.spec.text());
    }
    texts
}

fn is_script(text: &str) -> bool {
    text.starts_with("#!")
}

/// Whether a script names the file other than as the value of `--config`.
fn may_edit(script: &str, path: &Path) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
    let mut previous = "";
    for word in script.split_whitespace().map(|word| word.trim_matches(['\'', '"'])).filter(|word| *word != "\\") {
        if word.contains(name) && previous != "--config" && !word.starts_with("--config=") {
            return true;
        }
        previous = word;
    }
    false
}

fn check_file(path: &Path, text: &str, problems: &mut Problems) {
    if is_script(text) {
        return;
    }
    let documents = documents::read(path, text, problems);
    let cluster = documents.iter().find(|document| document.kind == Kind::Cluster);
    let version = cluster.and_then(|cluster| named_version(cluster, problems));
    let oldest_minor = documents.iter().filter_map(|document| document.api).map(|api| api.first_minor).max();
    let release = arguments::Release { version: version.as_ref(), oldest_minor: oldest_minor.unwrap_or(0) };
    for document in &documents {
        documents::check_api(document, version.as_ref(), problems);
        arguments::check(document, release, problems);
        tokens::check(document, problems);
        names::check(document, problems);
    }
    if let Some(cluster) = cluster {
        ranges::check(cluster, problems);
    }
}

/// `None` also for a label such as `stable-1.34`, which kubeadm looks up.
fn named_version(cluster: &Document<'_>, problems: &mut Problems) -> Option<Version> {
    const FIELD: &str = "kubernetesVersion";
    let text = cluster.text(FIELD, problems)?;
    let text = text.rsplit('/').next().unwrap_or(text);
    let is_number = text.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    if is_number { problems.take(cluster.place(FIELD), Version::try_from(text.to_owned())) } else { None }
}
