//! The wait for a file that the cloud's guest agent has yet to write.
//!
//! A config that came as user data is applied while the agent is only starting. An extension's command never is.

use std::time::Duration;

use crate::cloud;
use crate::cloud::integration::LateFile;
use crate::command::load::Loaded;
use crate::command::session::Session;
use crate::error::{Error, Result};
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::sys::root::Root;

const PATIENCE: Backoff = Backoff::STEADY.timeout(Duration::from_secs(300));
/// The agent writes the file in place, so it counts as whole only once it has been left alone for this long.
const REST: Duration = Duration::from_secs(1);

/// Waits for the file, if this is a first run and it is still to come. Returns whether the plan must be made anew.
///
/// A file that never comes is a warning, for not every stamp has one to give.
pub async fn wait(session: &mut Session, loaded: &Loaded, is_within_boot: bool) -> Result<bool> {
    let Loaded { node, facts, .. } = loaded;
    if !facts.is_first_run() {
        return Ok(false);
    }
    let root = session.root.clone();
    let file = cloud::node::integration(&node.spec, facts).late_file;
    let Some(file) = file.filter(|file| is_within_boot || root.exists(file.agent_config)) else { return Ok(false) };
    if is_written(&root, file) {
        // It may have come since the facts were gathered.
        return Ok(facts.installed.platform_cas.is_empty());
    }
    session.run_with_deadline("guest agent", async |reporter| poll(&root, file, reporter).await).await?;
    Ok(true)
}

async fn poll(root: &Root, file: LateFile, reporter: &Reporter) -> Result<()> {
    let missing = format!("the guest agent has not written {}, which contains {}", file.path, file.holds);
    let look = || async { if is_written(root, file) { Ok(()) } else { Err(Error::new(&missing).transient()) } };
    if reporter.retry(PATIENCE, look).await.is_err() {
        reporter.warn(format!("{missing}; once it has, run `nodeboot apply`"));
    }
    Ok(())
}

fn is_written(root: &Root, file: LateFile) -> bool {
    let Ok(metadata) = root.join(file.path).metadata() else { return false };
    // A time in the future means that the clock has been set back since.
    let is_at_rest = metadata.modified().is_ok_and(|time| time.elapsed().map_or(true, |age| age >= REST));
    metadata.len() > 0 && is_at_rest
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};
    use std::time::SystemTime;

    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::retry::reporter::Event;

    const FILE: LateFile = LateFile { path: "/bundle", agent_config: "", holds: "a CA" };

    #[test]
    fn a_file_that_is_empty_is_not_written_however_old() {
        let machine = Fixture::new();
        let with_content = |content: &str| {
            machine.write(FILE.path, content);
            let file = std::fs::File::open(machine.cx.root.join(FILE.path)).unwrap();
            file.set_modified(SystemTime::now() - REST).unwrap();
            is_written(&machine.cx.root, FILE)
        };
        assert_eq!(["", "PEM"].map(with_content), [false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn one_that_never_comes_is_a_warning_that_says_what_is_lacking() {
        let last = Arc::new(Mutex::new(None));
        let heard = last.clone();
        let reporter = Reporter::new(move |event| *heard.lock().unwrap() = Some(event));
        poll(&Fixture::new().cx.root, FILE, &reporter).await.unwrap();
        assert!(matches!(&*last.lock().unwrap(), Some(Event::Warning(text)) if text.contains("which contains a CA")));
    }
}
