//! The result of `arm check`, in which machines with the same findings are one entry.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::engine::resource::Host;
use crate::secret::Redactor;
use crate::spec::{Problem, Problems, Role};

/// What a template would come to.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// No machine would be refused, as far as can be told offline.
    pub valid: bool,
    /// What is wrong with the template as a whole.
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
    pub groups: Vec<Group>,
    pub skipped: Vec<Skipped>,
    pub hosts: Vec<NeededHost>,
    pub known_only_to_azure: Vec<Unknown>,
}

/// VMs and scale sets with the same findings.
#[derive(Serialize)]
pub struct Group {
    pub machines: Vec<String>,
    #[serde(flatten)]
    pub findings: Findings,
}

/// What nodeboot would make of a machine's input.
#[derive(Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Findings {
    pub verdict: Verdict,
    /// It and the version are known only of an input that could be planned.
    pub role: Option<Role>,
    pub kubernetes_version: Option<String>,
    /// Its command calls nodeboot. Otherwise nodeboot runs only if the image hands over to it.
    #[serde(rename = "rewritten")]
    pub is_rewritten: bool,
    pub errors: Vec<Problem>,
    /// Errors that a stand-in has caused, and that Azure's own value may not.
    pub doubts: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

/// Whether nodeboot would take a machine's input.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    Valid,
    Refused,
    /// It depends on a value that only Azure knows.
    #[default]
    Undecided,
}

/// What was found of one machine.
pub struct Examination {
    pub findings: Findings,
    pub hosts: BTreeSet<Host>,
    /// The values in its input that only Azure knows.
    pub unknowns: BTreeSet<String>,
}

/// Resources that were not checked, for one reason.
#[derive(Serialize)]
pub struct Skipped {
    pub names: Vec<String>,
    pub reason: &'static str,
}

/// A host that some machines need.
#[derive(Serialize)]
pub struct NeededHost {
    pub host: String,
    pub purposes: BTreeSet<String>,
    pub machines: Vec<String>,
}

/// A value in the input of some machines for which a stand-in was checked.
#[derive(Serialize)]
pub struct Unknown {
    pub value: String,
    pub machines: Vec<String>,
}

/// The entry of `list` that `is_wanted`, which is added if there is none.
fn entry<T>(list: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    let index = list.iter().position(is_wanted).unwrap_or(list.len());
    if index == list.len() {
        list.push(new());
    }
    &mut list[index]
}

impl Report {
    pub(super) fn skip(&mut self, name: &str, reason: &'static str) {
        let new = || Skipped { names: Vec::new(), reason };
        entry(&mut self.skipped, |known| known.reason == reason, new).names.push(name.into());
    }

    pub(super) fn add(&mut self, name: &str, Examination { findings, hosts, unknowns }: Examination) {
        match self.groups.iter_mut().find(|group| group.findings == findings) {
            Some(group) => group.machines.push(name.into()),
            None => self.groups.push(Group { machines: vec![name.into()], findings }),
        }
        for Host { host, purpose } in hosts {
            let new = || NeededHost { host: host.clone(), purposes: BTreeSet::new(), machines: Vec::new() };
            let needed = entry(&mut self.hosts, |known| known.host == host, new);
            needed.purposes.insert(purpose);
            entry(&mut needed.machines, |known| known == name, || name.into());
        }
        for value in unknowns {
            let new = || Unknown { value: value.clone(), machines: Vec::new() };
            entry(&mut self.known_only_to_azure, |known| known.value == value, new).machines.push(name.into());
        }
    }

    /// The report with the template's own `problems`, in order, and without `secrets` in any of its texts.
    pub(super) fn finished(mut self, problems: Problems, secrets: &Redactor) -> Self {
        self.errors = problems.errors;
        self.warnings = problems.warnings;
        self.valid = self.errors.is_empty() && self.count(Verdict::Refused) == 0;
        self.hosts.sort_by(|a, b| a.host.cmp(&b.host));
        self.known_only_to_azure.sort_by(|a, b| a.value.cmp(&b.value));

        let mut lists = vec![&mut self.errors, &mut self.warnings];
        let mut texts = Vec::new();
        for Group { machines, findings } in &mut self.groups {
            lists.extend([&mut findings.errors, &mut findings.doubts, &mut findings.warnings]);
            texts.extend(machines);
        }
        for list in lists {
            redact(list, secrets);
        }
        texts.extend(self.skipped.iter_mut().flat_map(|skipped| &mut skipped.names));
        for NeededHost { host, machines, .. } in &mut self.hosts {
            texts.extend(machines.iter_mut().chain([host]));
        }
        for Unknown { value, machines } in &mut self.known_only_to_azure {
            texts.extend(machines.iter_mut().chain([value]));
        }
        for text in texts {
            *text = secrets.clean(text);
        }
        self
    }

    /// How many machines have this verdict.
    pub fn count(&self, verdict: Verdict) -> usize {
        self.groups.iter().filter(|group| group.findings.verdict == verdict).map(|group| group.machines.len()).sum()
    }
}

/// A template may put a secure parameter anywhere, even into a name.
pub fn redact(problems: &mut [Problem], secrets: &Redactor) {
    for Problem { place, message, .. } in problems {
        *place = secrets.clean(place);
        *message = secrets.clean(message);
    }
}
