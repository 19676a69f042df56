//! User data: cloud-config, scripts or a nodeboot config, alone or as the parts of a MIME message.

use mailparse::{MailHeaderMap, ParsedMail};
use serde_json::Value;

use super::cloud_config::{PLACE, first_boot};
use super::{aks_engine, decode};
use crate::error::{Error, Result};
use crate::secret::Secret;
use crate::spec::machine::{Machine, Runs, Script, Stage};
use crate::spec::{Problems, yaml};

const MAX_PARTS: usize = 200;
const BOOT_HOOK: &str = "#cloud-boothook";
/// The first words of parts that only cloud-init acts on.
const UNSUPPORTED: [&str; 4] = ["#include", "#cloud-config-", "#part-handler", "## template"];

/// Reads what user data asks of a first boot. Entries with a problem are left out, and the rest stands.
pub fn read(bytes: &[u8], problems: &mut Problems) -> Machine {
    let mut parts = Parts::default();
    if !bytes.trim_ascii().is_empty()
        && let Some(text) = problems.take(PLACE, decode::text(bytes.into()))
    {
        if is_mime(&text) {
            parts.add_message(text.trim_start(), problems);
        } else {
            parts.add("text/plain", text, problems);
        }
    }
    let mut machine = first_boot::read(&parts.cloud_configs, problems);
    aks_engine::first_boot::adapt(&mut machine);
    // As cloud-init has it, boot hooks go before `bootcmd`, and scripts before `runcmd`.
    machine.scripts.splice(..0, parts.scripts);
    machine.node = parts.node;
    machine
}

fn is_mime(text: &str) -> bool {
    let head = text[..text.floor_char_boundary(4096)].to_lowercase();
    head.contains("mime-version:") && !head.trim_start().starts_with('#')
}

/// What one part of the user data is.
enum PartKind {
    NodeConfig,
    CloudConfig,
    BootHook,
    Script,
    PerBootScript,
    Blank,
    /// nodeboot does not act on it, and gives this warning.
    Unsupported(String),
}

impl PartKind {
    fn of(mime_type: &str, text: &str) -> Self {
        let first_line = text.trim_start().lines().next().unwrap_or("").trim().to_lowercase();
        if !first_line.starts_with("#!") && is_node_config(text) {
            return Self::NodeConfig;
        }
        match mime_type {
            "text/cloud-config" => Self::CloudConfig,
            "text/cloud-boothook" => Self::BootHook,
            "text/x-shellscript-per-boot" => Self::PerBootScript,
            other if other.starts_with("text/x-shellscript") => Self::Script,
            _ if text.trim().is_empty() => Self::Blank,
            "text/plain" | "text/x-not-multipart" => Self::by_first_line(&first_line),
            other if other.contains("gzip") => Self::by_first_line(&first_line),
            other => Self::Unsupported(format!("nodeboot does not act on a part of type {other}")),
        }
    }

    fn by_first_line(line: &str) -> Self {
        if line.split_whitespace().next() == Some("#cloud-config") {
            Self::CloudConfig
        } else if line == BOOT_HOOK {
            Self::BootHook
        } else if line.starts_with("#!") {
            Self::Script
        } else if let Some(prefix) = UNSUPPORTED.iter().find(|prefix| line.starts_with(*prefix)) {
            Self::Unsupported(format!("nodeboot does not act on a `{prefix}` part"))
        } else {
            Self::Unsupported("starts with neither `#cloud-config` nor `#!`, so nothing is done with it".into())
        }
    }
}

/// One that is not valid YAML counts too, so that its error is reported.
fn is_node_config(text: &str) -> bool {
    if !text.contains("nodeboot/v") {
        return false;
    }
    let has_key = yaml::parse_lenient::<Value>(text).is_ok_and(|document| document.get("apiVersion").is_some());
    has_key || text.lines().any(|line| line.starts_with("apiVersion: nodeboot/"))
}

/// The parts found so far, by kind.
#[derive(Default)]
struct Parts {
    cloud_configs: Vec<String>,
    scripts: Vec<Script>,
    node: Option<Secret>,
}

impl Parts {
    fn add_message(&mut self, text: &str, problems: &mut Problems) {
        let Some(message) = problems.take(PLACE, parse_message(text)) else { return };
        let leaves = message.parts().filter(|part| !part.ctype.mimetype.starts_with("multipart/"));
        for (part, number) in leaves.zip(1..) {
            if ["Merge-Type", "X-Merge-Type"].iter().any(|name| part.headers.get_first_value(name).is_some()) {
                problems.warn(PLACE, "`Merge-Type` is ignored: a later part's key replaces an earlier one's");
            }
            if let Some(text) = problems.take(format!("{PLACE}, part {number}"), body(part)) {
                self.add(&part.ctype.mimetype, text, problems);
            }
        }
    }

    fn add(&mut self, mime_type: &str, text: String, problems: &mut Problems) {
        match PartKind::of(mime_type, &text) {
            PartKind::NodeConfig => self.node = Some(Secret::new(text)),
            PartKind::CloudConfig => self.cloud_configs.push(text),
            PartKind::BootHook => self.add_script(&text, Stage::Network, Runs::AtEveryBoot),
            PartKind::Script => self.add_script(&text, Stage::Final, Runs::UntilSuccess),
            PartKind::PerBootScript => self.add_script(&text, Stage::Final, Runs::AtEveryBoot),
            PartKind::Blank => {}
            PartKind::Unsupported(warning) => problems.warn(PLACE, warning),
        }
    }

    fn add_script(&mut self, text: &str, stage: Stage, runs: Runs) {
        let name = format!("script-{}", self.scripts.len() + 1);
        let text = text.trim_start().trim_start_matches(BOOT_HOOK).trim_start();
        let text = if text.starts_with("#!") { text.into() } else { format!("#!/bin/sh\n{text}") };
        self.scripts.push(Script { name, text, stage, runs });
    }
}

fn parse_message(text: &str) -> Result<ParsedMail<'_>> {
    // The parser recurses into each nested part.
    if text.to_lowercase().matches("content-type:").count() > MAX_PARTS {
        return Err(Error::input(format!("has more than {MAX_PARTS} MIME parts")));
    }
    let message = mailparse::parse_mail(text.as_bytes()).map_err(|_| Error::input("is not a valid MIME message"))?;
    if let Some(boundary) = message.ctype.params.get("boundary")
        && !text.contains(&format!("--{boundary}--"))
    {
        return Err(Error::input("lacks its closing MIME boundary, so it is cut off"));
    }
    Ok(message)
}

fn body(part: &ParsedMail<'_>) -> Result<String> {
    let bytes = part.get_body_raw().map_err(|_| Error::input("its transfer encoding is broken"))?;
    if bytes.trim_ascii().is_empty() {
        return Ok(String::new());
    }
    Ok(decode::text(bytes)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(parts: &[(&str, &str)]) -> String {
        let mut text = "Content-Type: multipart/mixed; boundary=b\nMIME-Version: 1.0\n\n".to_owned();
        for (mime_type, body) in parts {
            text += &format!("--b\nContent-Type: {mime_type}\n\n{body}\n");
        }
        text + "--b--\n"
    }

    fn read_text(text: &str) -> (Machine, Problems) {
        let mut problems = Problems::default();
        (read(text.as_bytes(), &mut problems), problems)
    }

    #[test]
    fn scripts_come_before_runcmd_and_each_has_its_stage() {
        let (machine, _) = read_text(&message(&[
            ("text/cloud-config", "runcmd: [a]"),
            ("text/plain", "#cloud-boothook\necho hook"),
            ("text/x-shellscript-per-boot", "#!/bin/bash\necho again"),
            ("text/x-shellscript", "echo once"),
        ]));
        let scripts: Vec<_> =
            machine.scripts.iter().map(|script| (script.name.as_str(), script.stage, script.runs)).collect();
        let expected = [
            ("script-1", Stage::Network, Runs::AtEveryBoot),
            ("script-2", Stage::Final, Runs::AtEveryBoot),
            ("script-3", Stage::Final, Runs::UntilSuccess),
            ("runcmd", Stage::Final, Runs::UntilSuccess),
        ];
        assert_eq!(scripts, expected);
        assert_eq!(machine.scripts[0].text.trim_end(), "#!/bin/sh\necho hook");
    }

    #[test]
    fn a_later_part_replaces_only_the_keys_that_it_has() {
        let parts = [("text/cloud-config", "hostname: a\npackages: [x]"), ("text/plain", "#cloud-config\nhostname: b")];
        let (machine, _) = read_text(&message(&parts));
        assert_eq!(machine.hostname.as_deref(), Some("b"));
        assert_eq!(machine.packages, ["x"]);
    }

    #[test]
    fn nothing_runs_from_a_message_that_is_cut_off() {
        let whole = message(&[("text/x-shellscript", "#!/bin/sh\necho a")]);
        let (machine, problems) = read_text(whole.trim_end_matches("--b--\n"));
        assert!(machine.scripts.is_empty());
        assert_eq!(problems.errors.len(), 1);
    }

    #[test]
    fn a_node_config_is_told_from_a_script_that_writes_one() {
        let (config, _) = read_text("{\"apiVersion\": \"nodeboot/v1\"}");
        assert!(config.node.is_some());
        let (script, _) = read_text("#!/bin/sh\ncat >node.yaml <<END\napiVersion: nodeboot/v1\nEND\n");
        assert!(script.node.is_none());
        assert_eq!(script.scripts.len(), 1);
    }

    #[test]
    fn a_part_of_another_type_is_not_run_whatever_it_starts_with() {
        let (machine, problems) = read_text(&message(&[("text/part-handler", "#!/bin/sh\necho a")]));
        assert!(machine.scripts.is_empty());
        assert!(problems.warnings[0].message.contains("text/part-handler"));
    }

    #[test]
    fn any_user_data_that_is_passed_over_is_reported() {
        let pieces: [&[u8]; 18] = [
            b"#cloud-config\n",
            b"#!",
            b"#cloud-boothook\n",
            b"#include\n",
            b"apiVersion: nodeboot/v1\n",
            b"runcmd: [a]\n",
            b"MIME-Version: 1.0\n",
            b"Content-Type: multipart/mixed; boundary=b\n",
            b"Content-Transfer-Encoding: base64\n",
            b"--b\n",
            b"--b--\n",
            b"\n",
            b"\r\n",
            b"\xef\xbb\xbf",
            b"\xff\xfe",
            b"\x1f\x8b",
            b"H4sI",
            b"\0",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut understood = 0;
        for _ in 0..20_000 {
            let bytes: Vec<u8> =
                (0..random.usize(..9)).flat_map(|_| pieces[random.usize(..pieces.len())]).copied().collect();
            let mut problems = Problems::default();
            let text = String::from_utf8_lossy(&bytes);
            let machine = read(&bytes, &mut problems);
            let has_effect = !machine.scripts.is_empty() || machine.node.is_some();
            understood += usize::from(has_effect);
            // In a MIME message it may be a header, or stand outside the parts.
            if text.contains("\nruncmd") && !text.contains("MIME") {
                assert!(has_effect || !problems.errors.is_empty() || !problems.warnings.is_empty(), "{text:?}");
            }
        }
        assert!(understood > 500);
    }
}
