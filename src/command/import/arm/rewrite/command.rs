//! Rewrites one CustomScript command, which is plain shell or an ARM expression that yields it.

use std::ops::Range;

use super::frame::{self, LOG, SCRIPT_WAIT};
use crate::command::import::arm::extension::{OUR_CALL, SCRIPT};
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::fetch::digest::Digest;
use crate::secret::Url;

const CONCAT: &str = "[concat('";
/// Where the download goes until it is verified.
const NEW: &str = "/opt/nodeboot/nodeboot.new";

/// The first and last words of each part of a command that is replaced.
const SCRIPT_RUN: (&str, &str) = ("/usr/bin/nohup /bin/bash -c \"/bin/bash /opt/azure/containers/provision.sh", "2>&1");
const OUR_FETCH: (&str, &str) = ("mkdir -p /opt/nodeboot; ", "/usr/local/bin/ 2>/dev/null; ");

/// Where a VM whose image lacks nodeboot is to get it.
pub struct Binary {
    pub url: Url,
    pub digest: Digest,
}

/// The command with nodeboot in the script's place. A command that has been rewritten may be rewritten again.
///
/// `None` for a command that is not the provisioning one, such as a Windows node's.
pub fn rewrite(old: &str, binary: Option<&Binary>) -> Result<Option<String>> {
    let mut command = old.to_owned();
    if let Some(run) = span(old, SCRIPT_RUN) {
        command.replace_range(run, &our_run());
    } else if !old.contains(OUR_CALL) {
        if old.contains(SCRIPT) {
            return Err(frame::unknown_call());
        }
        return Ok(None);
    }
    // nodeboot waits for cloud-init itself, and an image without it never gets a provision.sh.
    command = command.replacen(SCRIPT_WAIT, "", 1);
    if let Some(binary) = binary {
        remove_fetch(&mut command)?;
        if command.starts_with(CONCAT) {
            command.insert_str(CONCAT.len(), &fetch(binary).replace('\'', "''"));
        } else if command.starts_with('[') {
            return Err(Error::input(
                "does not start with literal text, so the download of nodeboot cannot be inserted before it",
            ));
        } else {
            command.insert_str(0, &fetch(binary));
        }
    }
    Ok(Some(command))
}

fn span(command: &str, (first, last): (&str, &str)) -> Option<Range<usize>> {
    let start = command.find(first)?;
    Some(start..start + command[start..].find(last)? + last.len())
}

/// Takes out the download that an earlier rewrite put in, unless it has been edited since.
fn remove_fetch(command: &mut String) -> Result<()> {
    let Some(span) = span(command, OUR_FETCH) else { return Ok(()) };
    let shell = command[span.clone()].replace("''", "'");
    if fetched_by(&shell).is_none_or(|binary| fetch(&binary) != shell) {
        return Err(frame::added(
            "contains a download of nodeboot that was edited by hand, and rewriting would lose the edit",
        ));
    }
    command.replace_range(span, "");
    Ok(())
}

/// The binary that the shell of [`fetch`] names, in its first two quoted words.
fn fetched_by(shell: &str) -> Option<Binary> {
    let mut quoted = shell.split('\'').skip(1).step_by(2);
    let url = quoted.next()?.parse().ok()?;
    let digest = quoted.next()?.strip_suffix(NEW)?.trim().parse().ok()?;
    Some(Binary { url, digest })
}

/// What takes the place of [`SCRIPT_RUN`], whose closing quote stays.
///
/// The output goes to the log, and to the extension, whose last 4 KiB Azure shows. tee needs no secrets.
fn our_run() -> String {
    format!(
        "/usr/bin/nohup /bin/bash -c \"set -o pipefail; \
         PATH=/usr/local/bin:/opt/bin:$PATH:/opt/nodeboot {OUR_CALL} 2>&1 | env -i tee -a {LOG}"
    )
}

/// Shell that fetches and verifies the binary. Until it has, there is no nodeboot to do so.
fn fetch(Binary { url, digest }: &Binary) -> String {
    let (first, last) = OUR_FETCH;
    let address = url.expose().as_str().replace('\'', "%27");
    let code = ExitCode::KubernetesDownload as u8;
    let get = format!(
        "curl -fsSL --connect-timeout 20 --speed-limit 1024 --speed-time 30 --max-time 600 -o {NEW} '{address}'"
    );
    let verify = format!("echo '{}  {NEW}' | {}sum --check --quiet", digest.hex, digest.algorithm.name());
    let give_up = format!("echo 'nodeboot could not be fetched and verified' >&2; exit {code}");
    format!(
        "{first}for pause in 1 2 4 8 15 30 60 60 0; do {get} && {verify} && break; \
         [ $pause = 0 ] && {{ rm -f {NEW}; {give_up}; }}; sleep $pause; done; \
         chmod 755 {NEW} && mv -f {NEW} /opt/nodeboot/nodeboot || exit {code}; ln -sf /opt/nodeboot/nodeboot {last}"
    )
}
