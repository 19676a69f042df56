//! The two steps of an artifact, and the tests of whether one is installed already.

use std::path::Path;

use super::Builder;
use crate::engine::plan::Point;
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::fetch::archive::Member;
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::artifact::{Artifact, Baked, Progress};
use crate::resource::command::SkipIf;
use crate::spec::Source;

/// An artifact's two steps in a plan.
pub struct ArtifactSteps {
    pub fetch: Point,
    pub install: Point,
    pub progress: Progress,
}

impl Builder<'_> {
    /// Adds an artifact that is fetched beside all the others, and installed once all are verified.
    pub fn install(&mut self, phase: Phase, artifact: Artifact, code: ExitCode) -> ArtifactSteps {
        self.install_between(phase, artifact, code, [Barrier::Trusted, Barrier::Fetched, Barrier::Written])
    }

    /// Adds an artifact that is fetched between the first two barriers, and installed between the last two.
    ///
    /// It leaves out any file that an earlier step owns, such as the input's own build of one CNI plugin.
    pub fn install_between(
        &mut self,
        phase: Phase,
        artifact: Artifact,
        code: ExitCode,
        barriers: [Barrier; 3],
    ) -> ArtifactSteps {
        let [begin, fetched, end] = barriers;
        let artifact = if self.is_image { artifact.for_image() } else { artifact };
        let name = artifact.name.clone();
        let fetch_code = if artifact.source.urls.is_empty() { ExitCode::ImagePull } else { code };
        let owned = self.draft.paths().filter(|path| artifact.may_install(path)).map(Path::to_owned).collect();
        let (fetch, install) = artifact.into_steps(&self.downloads);
        let progress = install.progress();
        let fetch = self.add(phase, StepName::fetch(&name), fetch.leaving_out(owned));
        let fetch = fetch.between(begin, fetched).code(fetch_code).housekeeping().point();
        let install = self.add(phase, StepName::task_for("install", &name, &name), install);
        ArtifactSteps { fetch, install: install.between(fetched, end).code(code).point(), progress }
    }
}

/// Holds if the program's `--version` names this version. An empty one accepts any.
pub fn has_version(program: impl AsRef<Path>, version: String) -> SkipIf {
    SkipIf::HasVersion(program.as_ref().into(), version)
}

/// Holds if each required member of an archive is in its place, and is not empty.
pub fn has_members(members: &[Member]) -> SkipIf {
    let paths: Vec<_> = members.iter().filter(|member| member.is_required).map(|member| member.to.clone()).collect();
    SkipIf::when(move |root| paths.iter().all(|path| root.join(path).metadata().is_ok_and(|file| file.len() > 0)))
}

/// The copy of a download that an image may hold in `directory`.
pub fn baked_download(directory: &str, source: &Source) -> Baked {
    match source.urls.first().map(|url| url.file_name()) {
        Some(name) if !name.is_empty() => Baked::Download(Path::new(directory).join(name)),
        _ => Baked::Nothing,
    }
}
