//! The two steps of an artifact.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;

use super::definition::Artifact;
use super::downloads::Downloads;
use super::obtain::{self, Obtained};
use super::receipt::{Receipt, image_to_pull};
use super::replaced::{self, Replaced};
use crate::engine::context::Context;
use crate::engine::options::Direction;
use crate::engine::resource::{Change, ChangeKind, Host, Resource, Status};
use crate::error::exit::ExitCode;
use crate::error::{ErrorKind, Result};
use crate::facts::is_provisioned;
use crate::fetch::cache;
use crate::resource::held::Hold;
use crate::sys::root::{Root, Staged};

impl Artifact {
    /// Its two steps, which a plan must run in this order.
    pub fn into_steps(self, downloads: &Arc<Downloads>) -> (Fetch, Install) {
        let job = Arc::new(Job {
            artifact: self,
            is_due: OnceLock::new(),
            obtained: Mutex::default(),
            hold: OnceLock::new(),
            held_file: Mutex::default(),
        });
        let fetch = Fetch {
            job: job.clone(),
            downloads: downloads.clone(),
            wrong_content_code: None,
            unwanted: Vec::new(),
            is_among_replaced: OnceLock::new(),
        };
        (fetch, Install(job))
    }
}

/// What the fetch hands on to the install.
struct Job {
    artifact: Artifact,
    is_due: OnceLock<bool>,
    obtained: Mutex<Option<Obtained>>,
    /// A file that the install leaves to a later step while the hold is engaged.
    hold: OnceLock<(PathBuf, Hold)>,
    held_file: Mutex<Option<Staged>>,
}

impl Job {
    /// Whether this very artifact was installed, or begun. Its files can then be judged without running them.
    fn has_receipt(&self, root: &Root) -> bool {
        Receipt::load(root, &self.artifact.name).is_some_and(|receipt| self.artifact.is_described_by(&receipt))
    }

    fn held_path(&self) -> Option<&PathBuf> {
        self.hold.get().filter(|(_, hold)| hold.is_engaged()).map(|(path, _)| path)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn installing(files: Vec<PathBuf>) -> Status {
    let names: Vec<_> = files.iter().map(|path| path.display().to_string()).collect();
    let summary = format!("install {}", names.join(", "));
    Status::Differs(Change { rewrites: files, ..Change::new(ChangeKind::Install(names), summary) })
}

/// The step that gets an artifact's files, verifies them and stages them beside their places.
pub struct Fetch {
    job: Arc<Job>,
    downloads: Arc<Downloads>,
    wrong_content_code: Option<ExitCode>,
    unwanted: Vec<PathBuf>,
    is_among_replaced: OnceLock<bool>,
}

impl Fetch {
    /// The same, leaving out the files at these paths, which are another step's.
    pub fn leaving_out(self, unwanted: Vec<PathBuf>) -> Self {
        Self { unwanted, ..self }
    }

    /// The same, with an exit code of its own for a download that is not what it should be.
    pub fn wrong_content_code(self, code: ExitCode) -> Self {
        Self { wrong_content_code: Some(code), ..self }
    }
}

#[async_trait]
impl Resource for Fetch {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let artifact = &self.job.artifact;
        let is_installed = artifact.is_installed(cx).await?;
        let is_out_of_reach = !is_installed && cx.shared.options.is_on_tree && !obtain::is_at_hand(artifact, cx);
        self.job.is_due.get_or_init(|| !is_installed && !is_out_of_reach);
        if is_out_of_reach {
            return Err(obtain::no_copy(artifact));
        }
        if is_installed {
            return Ok(Status::Current);
        }
        self.is_among_replaced.get_or_init(|| Replaced::find(artifact, cx).is_some());
        Ok(Status::differs(ChangeKind::Download, format!("fetch from {}", obtain::describe(artifact, cx))))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let obtained = obtain::obtain(&self.job.artifact, &self.unwanted, &self.downloads, cx).await;
        let obtained = obtained.map_err(|error| match self.wrong_content_code {
            Some(code) if error.kind == ErrorKind::WrongContent => error.code(code),
            _ => error,
        })?;
        *lock(&self.job.obtained) = Some(obtained);
        Ok(())
    }

    fn hosts(&self, root: &Root) -> Vec<Host> {
        let Artifact { name, source, .. } = &self.job.artifact;
        let is_cached = source.digest.as_ref().is_some_and(|digest| cache::path(root, digest).exists());
        let is_kept = self.is_among_replaced.get() == Some(&true);
        if is_cached || is_kept || obtain::baked_files(&self.job.artifact, root).is_some() {
            return Vec::new();
        }
        match image_to_pull(source) {
            Some(image) => vec![Host::new(&image.registry, name)],
            None => source.urls.iter().map(|url| Host::new(url.host(), name)).collect(),
        }
    }

    fn works_on_tree(&self, root: &Root) -> bool {
        self.job.has_receipt(root)
    }
}

/// The step that renames the staged files into their places.
pub struct Install(Arc<Job>);

impl Install {
    /// What other steps may learn of it.
    pub fn progress(&self) -> Progress {
        Progress(self.0.clone())
    }

    /// Keeps what a node in service is about to lose. An undo replaces only what nobody wants back.
    async fn keep_replaced(&self, files: &[Staged], cx: &Context) {
        if cx.shared.options.direction == Direction::Undo || !is_provisioned(&cx.root) {
            return;
        }
        let paths = files.iter().map(|file| file.path().to_owned()).collect();
        if let Err(error) = replaced::keep(&self.0.artifact, paths, cx).await {
            cx.reporter
                .warn(format!("the old files cannot be saved, so a rollback may have to download them: {error}"));
        }
    }
}

#[async_trait]
impl Resource for Install {
    async fn check(&self, cx: &Context) -> Result<Status> {
        // A run on a tree goes on after a fetch that has failed.
        let options = &cx.shared.options;
        let has_nothing = options.is_on_tree && !options.is_preview && lock(&self.0.obtained).is_none();
        if self.0.is_due.get() == Some(&false) || has_nothing {
            return Ok(Status::Current);
        }
        let mut files = self.0.artifact.required();
        files.retain(|path| Some(path) != self.0.held_path());
        Ok(installing(files))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Some(Obtained { mut files, receipt }) = lock(&self.0.obtained).take() else { return Ok(()) };
        self.keep_replaced(&files, cx).await;
        if let Some(held) = self.0.held_path() {
            *lock(&self.0.held_file) = files.extract_if(.., |file| file.path() == held).next();
        }
        let name = &self.0.artifact.name;
        cx.back_up(&Receipt::path(name), false).await?;
        for file in &files {
            cx.back_up(file.path(), false).await?;
        }
        let install = || {
            // The receipt goes first: if we are killed below, it shows that the files are not all there.
            receipt.save(&cx.root, name)?;
            for file in files {
                file.commit()?;
            }
            Ok(())
        };
        cx.write(install).await
    }

    fn programs(&self) -> Vec<PathBuf> {
        self.0.artifact.required()
    }

    fn works_on_tree(&self, root: &Root) -> bool {
        self.0.has_receipt(root)
    }
}

/// How far an artifact has come in this run.
#[derive(Clone)]
pub struct Progress(Arc<Job>);

impl Progress {
    /// Whether its fetch has found that it must be installed.
    pub fn is_due(&self) -> bool {
        self.0.is_due.get() == Some(&true)
    }

    /// Whether an earlier run has begun to install this very artifact.
    pub fn was_begun(&self, root: &Root) -> bool {
        self.0.has_receipt(root)
    }

    /// Has the install leave out the file at `path` while `hold` is engaged. Returns the step that then installs it.
    pub fn hold_back(&self, path: PathBuf, hold: &Hold) -> InstallHeld {
        self.0.hold.get_or_init(|| (path, hold.clone()));
        InstallHeld(self.0.clone())
    }
}

/// The step that renames into its place the file that [`Install`] has left staged.
pub struct InstallHeld(Arc<Job>);

#[async_trait]
impl Resource for InstallHeld {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(self.0.held_path().map_or(Status::Current, |path| installing(vec![path.clone()])))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Some(file) = lock(&self.0.held_file).take() else { return Ok(()) };
        cx.back_up(file.path(), false).await?;
        cx.write(|| file.commit()).await
    }
}
