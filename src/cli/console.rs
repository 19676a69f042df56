//! Standard error and the journal, which the progress display and the `log` macros share.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use indicatif::{ProgressBar, WeakProgressBar};
use log::{Level, LevelFilter, Log, Metadata, Record};
use systemd_journal_logger::JournalLog;

use super::output::print_error;
use crate::secret::Redactor;

/// The process's logger.
///
/// Debug records are the lines of `--verbose`, and go to standard error. Records of a higher level repeat what has
/// been printed already, and go to the journal.
#[derive(Default)]
pub struct Console {
    is_verbose: bool,
    journal: OnceLock<JournalLog>,
    /// The live display, which has to make room for each line.
    bar: Mutex<Option<WeakProgressBar>>,
    /// The secrets of each config that has been loaded.
    secrets: Mutex<Vec<Redactor>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Console {
    /// Makes a console, and has the `log` macros write to it.
    pub fn install(is_verbose: bool) -> Arc<Self> {
        let console = Arc::new(Self { is_verbose, ..Self::default() });
        if log::set_boxed_logger(Box::new(console.clone())).is_ok() {
            log::set_max_level(if is_verbose { LevelFilter::Debug } else { LevelFilter::Info });
        }
        console
    }

    /// Whether `--verbose` was given.
    pub fn is_verbose(&self) -> bool {
        self.is_verbose
    }

    /// Copies later records to the journal, if the machine has one.
    pub fn open_journal(&self) {
        // Under a unit, standard error is the journal already.
        if !systemd_journal_logger::connected_to_journal()
            && let Ok(journal) = JournalLog::new()
        {
            self.journal.get_or_init(|| journal);
        }
    }

    /// Keeps later lines clear of `bar`, for as long as it lives.
    pub fn share_with(&self, bar: &ProgressBar) {
        *lock(&self.bar) = Some(bar.downgrade());
    }

    /// Blanks these secrets in every later line of `--verbose`.
    pub fn learn(&self, secrets: &Redactor) {
        if self.is_verbose {
            lock(&self.secrets).push(secrets.clone());
        }
    }

    /// Prints a line on standard error, above the live display if there is one.
    pub fn line(&self, text: &str) {
        self.without_display(|| print_error(text));
    }

    /// Hides the live display, if there is one, while `work` uses the terminal.
    pub fn without_display<T>(&self, work: impl FnOnce() -> T) -> T {
        let bar = lock(&self.bar).as_ref().and_then(WeakProgressBar::upgrade);
        match bar {
            Some(bar) => bar.suspend(work),
            None => work(),
        }
    }

    /// Other crates' records are left out: they may quote headers and whole URLs.
    fn is_verbose_record(&self, metadata: &Metadata<'_>) -> bool {
        let is_own = metadata.target().split("::").next() == Some(env!("CARGO_CRATE_NAME"));
        self.is_verbose && is_own && metadata.level() == Level::Debug
    }

    /// A message as one line, without the known secrets and without what merely looks like one.
    fn verbose_line(&self, message: &str) -> String {
        let mut text = message.to_owned();
        for secrets in lock(&self.secrets).iter() {
            text = secrets.clean(&text);
        }
        let text = Redactor::default().scrub(&text);
        format!("debug: {}", text.replace(char::is_control, " "))
    }
}

impl Log for Console {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.level() <= Level::Info || self.is_verbose_record(metadata)
    }

    fn log(&self, record: &Record<'_>) {
        if self.is_verbose_record(record.metadata()) {
            self.line(&self.verbose_line(&record.args().to_string()));
        } else if record.level() <= Level::Info
            && let Some(journal) = self.journal.get()
        {
            journal.log(record);
        }
    }

    fn flush(&self) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verbose() -> Console {
        Console { is_verbose: true, ..Console::default() }
    }

    fn shows(console: &Console, target: &str, level: Level) -> bool {
        console.is_verbose_record(&Metadata::builder().target(target).level(level).build())
    }

    #[test]
    fn only_nodeboots_own_debug_records_are_shown_and_only_when_asked_for() {
        assert!(shows(&verbose(), "nodeboot::sys::process", Level::Debug));
        assert!(!shows(&verbose(), "reqwest::connect", Level::Debug));
        assert!(!shows(&verbose(), "nodeboot_lookalike", Level::Debug));
        assert!(!shows(&verbose(), "nodeboot::cli::progress", Level::Info), "it has been printed already");
        assert!(!shows(&Console::default(), "nodeboot::sys::process", Level::Debug));
    }

    #[test]
    fn a_line_holds_no_secret_of_any_config_that_was_loaded() {
        let console = verbose();
        for secret in ["the-old-secret", "the-new-secret"] {
            let mut secrets = Redactor::default();
            secrets.learn(secret);
            console.learn(&secrets);
        }
        let line = console.verbose_line("tool the-old-secret the-new-secret");
        assert_eq!(line, "debug: tool <redacted> <redacted>");
    }

    #[test]
    fn what_looks_secret_is_blanked_before_any_config_is_loaded() {
        let line = verbose().verbose_line("tool --token=abcdef\n\u{1b}[2J");
        assert_eq!(line, "debug: tool --token=<redacted>  [2J");
    }
}
