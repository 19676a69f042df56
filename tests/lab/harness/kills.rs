//! Kills nodeboot at a chosen moment of its run.

use super::Node;

/// A line for a shadowed tool: it kills the run that has called it, once.
pub const KILL_CALLER: &str = "rm $0 && exec kill -KILL $PPID";

/// A wrapper for `apply_under` that kills nodeboot, and only it, once `filter` succeeds on what nodeboot reports.
pub fn killed_when(filter: &str) -> String {
    format!(r#"bash -c '"$@" 2> >({filter} && pkill -KILL -x nodeboot; cat >/dev/null)' -"#)
}

impl Node {
    /// Has the next run killed at the first call of `systemctl` for which `moment` succeeds.
    ///
    /// `moment` is bash that gets the call's arguments. It runs `$REAL "$@"` if the kill is to come after the call.
    pub fn kill_at_systemctl(&self, moment: &str) {
        self.shadow("systemctl", &format!(r#"{moment} && {KILL_CALLER}; exec $REAL "$@""#));
    }
}
