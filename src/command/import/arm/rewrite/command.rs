//! Rewrites one CustomScript command, which is plain shell or an ARM expression that yields it.

use std::ops::Range;

use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::fetch::digest::Digest;
use crate::secret::Url;

const LOG: &str = "/var/log/azure/cluster-provision.log";
const OUR_CALL: &str = "nodeboot apply --cse-env";
const CONCAT: &str = "[concat('";

/// The first and last words of each part of a command that is replaced.
const SCRIPT_WAIT: (&str, &str) = ("for i in $(seq 1 1200); do grep", "done; ");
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
        if old.contains("/opt/azure/containers/provision.sh") {
            return Err(Error::input("runs provision.sh in a way that is not known"));
        }
        return Ok(None);
    }
    // nodeboot waits for cloud-init itself, and an image without it never gets a provision.sh.
    remove(&mut command, SCRIPT_WAIT);
    if let Some(binary) = binary {
        remove(&mut command, OUR_FETCH);
        if command.starts_with(CONCAT) {
            command.insert_str(CONCAT.len(), &fetch(binary).replace('\'', "''"));
        } else if command.starts_with('[') {
            return Err(Error::input("does not start with text that the download could precede"));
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

fn remove(command: &mut String, part: (&str, &str)) {
    if let Some(span) = span(command, part) {
        command.replace_range(span, "");
    }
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
    const NEW: &str = "/opt/nodeboot/nodeboot.new";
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
