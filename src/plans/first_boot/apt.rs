//! apt's settings, keys and sources.

use std::path::{Path, PathBuf};

use crate::builder::encode;
use crate::builder::first_boot::BootBuilder;
use crate::error::{Error, Result};
use crate::facts::Facts;
use crate::resource::file::{File, Wanted};
use crate::resource::first_boot::{FetchedKey, SourceList};
use crate::resource::once::FileTopic;
use crate::spec::machine::{Apt, AptList, SystemSources, variables};

const MAIN_LIST: &str = "/etc/apt/sources.list";

/// What a distribution's usual sources are made of.
struct Distribution {
    id: &'static str,
    primary: &'static str,
    security: &'static str,
    types: &'static str,
    components: &'static str,
}

const DISTRIBUTIONS: [Distribution; 2] = [
    Distribution {
        id: "debian",
        primary: "https://deb.debian.org/debian",
        security: "https://deb.debian.org/debian-security",
        types: "deb deb-src",
        components: "main",
    },
    Distribution {
        id: "ubuntu",
        primary: "http://archive.ubuntu.com/ubuntu",
        security: "http://security.ubuntu.com/ubuntu",
        types: "deb",
        components: "main universe restricted multiverse",
    },
];

impl Distribution {
    fn of(facts: &Facts) -> Option<&'static Self> {
        DISTRIBUTIONS.iter().find(|known| known.id == facts.os.id)
    }

    /// Its usual sources, with variables for the mirrors and the release.
    fn template(&self, sources: &SystemSources) -> String {
        let own_key = PathBuf::from(format!("/usr/share/keyrings/{}-archive-keyring.gpg", self.id));
        let primary_key = sources.primary_key.as_ref().unwrap_or(&own_key);
        let security_key = sources.security_key.as_ref().unwrap_or(primary_key);
        let Self { types, components, .. } = self;
        let stanza = |mirror: &str, suites: &str, key: &Path| {
            let key = key.display();
            format!("Types: {types}\nURIs: {mirror}\nSuites: {suites}\nComponents: {components}\nSigned-By: {key}\n")
        };
        let primary = stanza("$PRIMARY", "$RELEASE $RELEASE-updates $RELEASE-backports", primary_key);
        format!("{primary}\n{}", stanza("$SECURITY", "$RELEASE-security", security_key))
    }
}

/// Adds apt's settings and keys, and then its sources.
pub fn add(plan: &mut BootBuilder<'_>, apt: &Apt) {
    for spec in &apt.files {
        plan.default_file(FileTopic::Packages, File::from_spec(spec.clone(), plan.base().secrets));
    }
    for key in &apt.keys {
        plan.default_file(FileTopic::Packages, FetchedKey(key.clone()));
    }
    if !apt.keys.is_empty() || apt.system_sources.is_some() {
        plan.next_turn();
    }
    if let Some(sources) = &apt.system_sources {
        add_system_sources(plan, apt, sources);
        // An entry of `sources` may add to the same file.
        plan.next_turn();
    }
    for AptList { path, lines, appends, keys } in apt.lists.iter().cloned() {
        let facts = plan.base().facts;
        let file = list_file(path, filled(&lines.join("\n"), apt, facts), appends, facts);
        plan.default_file(FileTopic::Packages, SourceList { file, keys });
    }
}

fn add_system_sources(plan: &mut BootBuilder<'_>, apt: &Apt, sources: &SystemSources) {
    let facts = plan.base().facts;
    let keys: Vec<_> = sources.primary_key.iter().chain(&sources.security_key).cloned().collect();
    let template = sources.template.clone().or_else(|| Some(Distribution::of(facts)?.template(sources)));
    let has_stanzas = template.as_ref().is_none_or(|text| text.lines().any(|line| line.starts_with("Types:")));
    let id = if facts.os.id.is_empty() { "DISTRIBUTION" } else { &facts.os.id };
    let path = if has_stanzas { format!("/etc/apt/sources.list.d/{id}.sources") } else { MAIN_LIST.into() };
    let text = match template {
        Some(_) if has_stanzas && facts.os.id.is_empty() => {
            Err(Error::new("/etc/os-release does not identify the distribution"))
        }
        Some(template) => filled(&template, apt, facts),
        None => {
            Err(Error::new("nodeboot knows the default apt sources of Debian and Ubuntu only; set `apt.sources_list`"))
        }
    };
    if has_stanzas && text.is_ok() {
        let note = format!("# The distribution's sources are in {path}.\n");
        let file = File::edited(MAIN_LIST, move |old| old.map(|_| note.clone())).backed_up();
        plan.default_file(FileTopic::System, SourceList { file, keys: keys.clone() });
    }
    let file = list_file(path.into(), text, false, facts).backed_up();
    plan.default_file(FileTopic::System, SourceList { file, keys });
}

/// `text` with the release and the mirrors. It fails if one that it needs is not known.
fn filled(text: &str, apt: &Apt, facts: &Facts) -> Result<String> {
    let distribution = Distribution::of(facts);
    let primary = apt.primary.as_deref().or(distribution.map(|known| known.primary));
    let security = apt.security.as_deref().or(distribution.map(|known| known.security));
    let release = Some(facts.os.codename.as_str()).filter(|name| !name.is_empty());
    let mut text = text.to_owned();
    for (name, value) in [("RELEASE", release), ("MIRROR", primary), ("PRIMARY", primary), ("SECURITY", security)] {
        if variables::mentions(&text, name) {
            let value = value.ok_or_else(|| Error::new(format!("${name} has no value on this distribution")))?;
            text = variables::fill(&text, name, value);
        }
    }
    Ok(text)
}

/// A file of sources. A `text` that could not be made fails the step on the node, and is left out elsewhere.
fn list_file(path: PathBuf, text: Result<String>, appends: bool, facts: &Facts) -> File {
    let is_the_node = facts.is_the_node;
    File::composed(path, move |_, old| {
        let text = match &text {
            Ok(text) => text,
            Err(error) if is_the_node => return Err(error.clone()),
            Err(_) => return Ok(Wanted::Unknown),
        };
        let kept = String::from_utf8_lossy(old.filter(|_| appends).unwrap_or_default());
        let lines: Vec<_> = text.lines().map(str::to_owned).collect();
        Ok(Wanted::Content(encode::with_added_lines(&kept, &lines).into()))
    })
}
