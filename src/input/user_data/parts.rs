//! The walk through messages, archives, templates and includes, down to the parts that do something.

use std::collections::BTreeSet;

use super::include::{self, Include};
use super::jinja::{self, Rendering};
use super::kind::{BOOT_HOOK, PLAIN, PartKind, has_script_type};
use super::merge::CloudConfig;
use super::mime::{self, MAX_PARTS, Part};
use super::{Setting, archive};
use crate::error::Result;
use crate::input::cloud_config::PLACE;
use crate::input::decode;
use crate::secret::Secret;
use crate::spec::Problems;
use crate::spec::machine::{Runs, Script, Stage};

/// How deep parts may lie within each other. It also ends an include that leads back to itself.
const MAX_DEPTH: usize = 10;
/// The limit for the text of all parts, at all levels together.
const MAX_TOTAL_BYTES: usize = 4 * decode::MAX_BYTES;

/// Where in the user data a part is.
#[derive(Clone, Default)]
struct Origin {
    /// Its number in each list that it lies within, from the outermost.
    numbers: Vec<usize>,
    depth: usize,
    is_rendered: bool,
    /// The name that was counted out for it, if it is a script at the top level.
    script_name: Option<String>,
}

impl Origin {
    fn child(&self, number: usize) -> Self {
        Self { numbers: [&self.numbers[..], &[number]].concat(), depth: self.depth + 1, ..Self::default() }
    }

    fn number(&self) -> String {
        Vec::from_iter(self.numbers.iter().map(ToString::to_string)).join(".")
    }

    /// What its problems are noted under.
    fn place(&self) -> String {
        let part = if self.numbers.is_empty() { String::new() } else { format!(", part {}", self.number()) };
        format!("{PLACE}{part}{}", if self.is_rendered { ", as rendered" } else { "" })
    }

    /// The name is its key in `once.json`, so it must not depend on what other parts turn out to hold.
    fn script_name(&self) -> String {
        match &self.script_name {
            Some(counted) => counted.clone(),
            None if self.numbers.is_empty() => "part-1".into(),
            None => format!("part-{}", self.number()),
        }
    }
}

/// The parts of user data, by kind.
pub struct Parts<'a> {
    setting: Setting<'a>,
    pub cloud_configs: Vec<CloudConfig>,
    pub scripts: Vec<Script>,
    pub node: Option<Secret>,
    pub missing: Vec<Include>,
    pub has_template: bool,
    pub unknown: BTreeSet<String>,
    top_level_scripts: usize,
    count: usize,
    bytes: usize,
}

impl<'a> Parts<'a> {
    /// Finds the parts of `bytes`. One that cannot be honoured is an error, and is left out.
    pub fn of(setting: Setting<'a>, bytes: &[u8], problems: &mut Problems) -> Self {
        let mut parts = Self {
            setting,
            cloud_configs: Vec::new(),
            scripts: Vec::new(),
            node: None,
            missing: Vec::new(),
            has_template: false,
            unknown: BTreeSet::new(),
            top_level_scripts: 0,
            count: 0,
            bytes: 0,
        };
        for (origin, part) in document(bytes, &Origin::default(), problems) {
            let origin = Origin { script_name: parts.count_script(&part), ..origin };
            parts.add(&origin, part, problems);
        }
        parts
    }

    /// The next of `script-1`, `script-2` and so on, for a part that is a script on the face of it.
    fn count_script(&mut self, part: &Part) -> Option<String> {
        let is_script = match PartKind::of(&part.mime_type, &part.text) {
            PartKind::Script | PartKind::BootHook => true,
            PartKind::NodeConfig => false,
            _ => has_script_type(&part.mime_type),
        };
        self.top_level_scripts += usize::from(is_script);
        is_script.then(|| format!("script-{}", self.top_level_scripts))
    }

    /// Counts a part against the limits, and returns whether it is within them.
    fn admit(&mut self, origin: &Origin, bytes: usize, problems: &mut Problems) -> bool {
        self.count += 1;
        self.bytes += bytes;
        let excess = if origin.depth > MAX_DEPTH {
            format!("has parts nested more than {MAX_DEPTH} levels deep; check whether an `#include` includes itself")
        } else if self.count > MAX_PARTS {
            format!("has more than {MAX_PARTS} parts")
        } else if self.bytes > MAX_TOTAL_BYTES {
            format!("is larger than {} MiB with all its parts", MAX_TOTAL_BYTES >> 20)
        } else {
            return true;
        };
        problems.error(PLACE, excess);
        false
    }

    fn add(&mut self, origin: &Origin, part: Part, problems: &mut Problems) {
        if !self.admit(origin, part.text.len(), problems) {
            return;
        }
        let place = origin.place();
        let kind = PartKind::of(&part.mime_type, &part.text);
        if kind != PartKind::Template && PartKind::by_header(&part.text) == Some(PartKind::Template) {
            problems
                .warn(&place, format!("is not rendered because its type is {} and not text/jinja2", part.mime_type));
        }
        match kind {
            PartKind::NodeConfig => {
                if self.node.replace(Secret::new(part.text)).is_some() {
                    problems.warn(place, "replaces the nodeboot config of an earlier part");
                }
            }
            PartKind::CloudConfig => {
                self.cloud_configs.push(CloudConfig { place, text: part.text, merge_type: part.merge_type });
            }
            PartKind::BootHook => self.add_script(origin, &part.text, Stage::Network, Runs::AtEveryBoot),
            PartKind::Script => self.add_script(origin, &part.text, Stage::Final, Runs::UntilSuccess),
            PartKind::PerBootScript => self.add_script(origin, &part.text, Stage::Final, Runs::AtEveryBoot),
            PartKind::Template => self.add_template(origin, part, problems),
            PartKind::Archive => {
                for (origin, part) in numbered(archive::parts(&part.text), origin, problems) {
                    self.add(&origin, part, problems);
                }
            }
            PartKind::Include { is_once } => {
                for (origin, include) in numbered(Ok(include::entries(&part.text, is_once)), origin, problems) {
                    self.add_include(&origin, include, problems);
                }
            }
            PartKind::Blank => {}
            PartKind::Unsupported(reason) => problems.error(place, reason),
        }
    }

    fn add_script(&mut self, origin: &Origin, text: &str, stage: Stage, runs: Runs) {
        let text = text.trim_start().trim_start_matches(BOOT_HOOK).trim_start();
        let text = if text.starts_with("#!") { text.into() } else { format!("#!/bin/sh\n{text}") };
        self.scripts.push(Script { name: origin.script_name(), text, stage, runs });
    }

    fn add_template(&mut self, origin: &Origin, part: Part, problems: &mut Problems) {
        let (Setting::Offline(variables) | Setting::Online { variables, .. }) = self.setting else { return };
        self.has_template = true;
        match jinja::render(&part.text, variables, &mut self.unknown) {
            Rendering::Text(text) => {
                let origin = Origin { is_rendered: true, depth: origin.depth + 1, ..origin.clone() };
                self.add(&origin, Part { mime_type: PLAIN.into(), text, ..part }, problems);
            }
            Rendering::Failed(reason) => problems.error(origin.place(), reason),
            Rendering::Undecided(reason) => {
                problems
                    .warn(origin.place(), format!("is left out because it can be rendered only on the node: {reason}"));
            }
        }
    }

    fn add_include(&mut self, origin: &Origin, include: Include, problems: &mut Problems) {
        let content = match self.setting {
            Setting::Online { included, .. } => included.get(&include.key()),
            Setting::Offline(_) | Setting::BeforeNetwork => None,
        };
        if !self.admit(origin, content.map_or(0, Vec::len), problems) {
            return;
        }
        let Some(content) = content else { return self.missing.push(include) };
        for (origin, part) in document(content, origin, problems) {
            self.add(&origin, part, problems);
        }
    }
}

/// The parts of a whole document, which is a message or else one part.
fn document(bytes: &[u8], origin: &Origin, problems: &mut Problems) -> Vec<(Origin, Part)> {
    if bytes.trim_ascii().is_empty() {
        return Vec::new();
    }
    match problems.take(origin.place(), decode::text(bytes.into())) {
        Some(text) if mime::is_message(&text) => numbered(mime::parts(&text), origin, problems),
        Some(text) => vec![(origin.clone(), Part { mime_type: PLAIN.into(), text, merge_type: None })],
        None => Vec::new(),
    }
}

/// The readable entries of the list at `origin`, each with its own origin. The others are noted as errors.
fn numbered<T>(list: Result<Vec<Result<T>>>, origin: &Origin, problems: &mut Problems) -> Vec<(Origin, T)> {
    let list = problems.take(origin.place(), list).unwrap_or_default();
    if list.len() > MAX_PARTS {
        problems.error(origin.place(), format!("has more than {MAX_PARTS} parts"));
        return Vec::new();
    }
    let mut entries = Vec::new();
    for (entry, number) in list.into_iter().zip(1..) {
        let origin = origin.child(number);
        if let Some(entry) = problems.take(origin.place(), entry) {
            entries.push((origin, entry));
        }
    }
    entries
}
