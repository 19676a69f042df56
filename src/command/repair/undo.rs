//! `repair --undo`: puts back the files of one backup.

use std::path::PathBuf;

use serde::Serialize;

use crate::command::Confirm;
use crate::command::change::pending;
use crate::command::inspect::history::store::{History, Verdict};
use crate::command::session::{Session, require_root};
use crate::error::{Error, ErrorKind, Result};
use crate::sys::root::Root;
use crate::sys::store::backups;

/// What `--undo` puts back.
#[derive(Serialize)]
pub struct Undone {
    /// The name of the backup.
    pub backup: String,
    pub files: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// The backup of this name, or with none the newest.
///
/// Files from before the last change of config may not fit the config. Such a backup comes with a warning, and one that
/// is older than that change's own is taken only by name.
fn choose(root: &Root, name: Option<&str>) -> Result<Undone> {
    let mut runs = backups::runs(root);
    runs.retain(|run| name.is_none_or(|name| run == name));
    let backup = runs.pop().ok_or_else(|| {
        Error::input("there is no such backup")
            .remedy(format!("Run `ls {}` to list the backups.", backups::path("").display()))
    })?;
    let history = History::load(root)?;
    let mut warnings = Vec::new();
    // Both are times in RFC 3339, which sort as text.
    if let Some(change) = history.entries().iter().rfind(|entry| entry.outcome != Verdict::NotApplied)
        && backup <= change.started
    {
        let problem = format!("backup {backup} is from before the last change of config, at {}", change.started);
        if name.is_none() && backup != change.started && history.is_stored(change) {
            let remedy = format!(
                "To undo a config change, run `nodeboot rollback`. To restore that backup's files anyway, run \
                 `nodeboot repair --undo {backup}`."
            );
            return Err(Error::input(problem).remedy(remedy));
        }
        warnings.push(format!(
            "{problem}; the saved config is not changed, so use `nodeboot rollback` to undo a config change"
        ));
    }
    Ok(Undone { files: backups::files(root, &backup), backup, warnings })
}

/// What [`undo`] would put back.
pub fn preview(name: Option<&str>) -> Result<Undone> {
    require_root()?;
    choose(&Root::system(), name)
}

/// Puts back the files of one backup, by default the newest. No service is restarted.
pub async fn undo(session: &mut Session, name: Option<&str>, confirm: Confirm<'_>) -> Result<Undone> {
    pending::require_none(&session.root)?;
    let undone = choose(&session.root, name)?;
    for warning in &undone.warnings {
        session.observer.warned(warning);
    }
    let backup = undone.backup.clone();
    let list: String = undone.files.iter().map(|file| format!("\n  {}", file.display())).collect();
    confirm(&format!("These files will be restored to their state before {backup}:{list}"))?;

    session.write_state(move |root| backups::put_back(root, &backup)).await.map_err(|error| match error.kind {
        // Without the name, the next undo would take the backup that this one has begun.
        ErrorKind::TimedOut => {
            error.remedy(format!("Run `nodeboot repair --undo {}` to finish restoring the files.", undone.backup))
        }
        _ => error,
    })?;
    session.system.systemd.reload().await?;
    Ok(undone)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::command::inspect::history::store::Entry;
    use crate::engine::fixture::Fixture;

    #[test]
    fn it_takes_the_newest_backup_or_one_that_exists() {
        let machine = Fixture::new();
        let chosen = |name| choose(&machine.cx.root, name).ok().map(|undone| undone.backup);
        assert_eq!(chosen(None), None);
        for run in ["2025", "2026"] {
            machine.write(backups::path(run).join("etc/a"), "");
        }
        assert_eq!(chosen(None).unwrap(), "2026");
        assert_eq!(chosen(Some("2025")).unwrap(), "2025");
        assert_eq!(chosen(Some("..")), None);
    }

    #[test]
    fn a_backup_from_before_the_last_change_is_never_taken_in_silence() {
        let machine = Fixture::new();
        let root = &machine.cx.root;
        let entry = Entry { started: "2026".into(), ..Entry::begin(1, std::time::UNIX_EPOCH, json!({})) };
        entry.save(root).unwrap();
        let warnings_with = |run: &str, name| {
            machine.write(backups::path(run).join("etc/a"), "");
            choose(root, name).map(|undone| undone.warnings.len())
        };
        assert!(warnings_with("2025", None).unwrap_err().remedy.unwrap().contains("--undo 2025"));
        assert_eq!(warnings_with("2025", Some("2025")).unwrap(), 1);
        assert_eq!(warnings_with("2026", None).unwrap(), 1);
        assert_eq!(warnings_with("2027", None).unwrap(), 0);
    }
}
