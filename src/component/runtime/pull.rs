//! The images that a change needs, pulled before anything is stopped.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use percent_encoding::percent_decode_str;

use super::client::RuntimeAccess;
use super::cri::Refusal;
use super::logins::Logins;
use super::store::import_from_registry;
use super::{config, registries, saved_images};
use crate::builder::Builder;
use crate::engine::context::Context;
use crate::engine::options::Direction;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::engine::step::StepName;
use crate::error::exit::ExitCode;
use crate::error::{Error, Result};
use crate::fetch::registry::Access;
use crate::fetch::registry::{Image, Login, Pull};
use crate::order::barrier::Barrier;
use crate::order::phase::Phase;
use crate::resource::artifact::Downloads;
use crate::retry::backoff::Backoff;
use crate::secret::{Secret, Url};
use crate::spec::node::Node;
use crate::spec::{RuntimeName, paths};
use crate::sys::root::Root;

const RETRIES: Backoff = Backoff::GENTLE.attempts(3);
/// How long a registry has to say whether it has an image, when nodeboot asks it itself.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
/// How runtimes word a registry's demand for a login.
const DENIALS: [&str; 4] = ["401", "403", "denied", "unauthorized"];

/// Adds a pull for the pause image, the static pods' images and `other`, which comes with the file that names it.
///
/// A first run has nothing to lose, and a repair must not hang on a registry, so those leave them to the kubelet.
pub fn add(plan: &mut Builder<'_>, node: &Node, other: Option<(String, PathBuf)>) {
    if plan.facts.is_first_run() || plan.facts.is_maintenance {
        return;
    }
    let mut uses = Vec::from_iter(other);
    if let Some(pause) = config::pause_image(node.software()) {
        uses.push((pause.clone(), node.spec.runtime.name.config_path().into()));
        uses.push((pause, paths::KUBELET_DEFAULTS.into()));
    }
    for (path, text) in &plan.static_pods {
        uses.extend(registries::pulled_images(text).into_iter().map(|image| (image, path.clone())));
    }
    let mut needed: BTreeMap<String, Vec<PathBuf>> = BTreeMap::new();
    for (image, file) in uses {
        needed.entry(image).or_default().push(file);
    }
    let saved: Vec<_> =
        saved_images::archives(&node.spec).iter().map(|(name, _)| node.components.image(name)).collect();
    for (name, named_in) in needed {
        if saved.contains(&name.as_str()) {
            continue;
        }
        let step = StepName::task_for("pull-image", &name, format!("image {name}"));
        let hosts = registries::for_image(&node.spec, &name);
        let image = NewImage::new(plan, node, name, named_in);
        plan.add(Phase::Artifacts, step, image)
            .between(Barrier::Trusted, Barrier::Fetched)
            .needs(hosts)
            .guard()
            .housekeeping()
            .asks_services()
            .code(ExitCode::ImagePull);
    }
}

/// An image that must be in the runtime before a file names it. One that a file names already is left to the kubelet.
struct NewImage {
    name: String,
    /// The files that are to name it.
    named_in: Vec<PathBuf>,
    runtime: RuntimeName,
    access: RuntimeAccess,
    logins: Logins,
    mirrors: Vec<Url>,
    /// The config names a proxy or CAs, which the running runtime may not know yet.
    has_own_route: bool,
    downloads: Arc<Downloads>,
}

/// Whether the file at `path` names this very image.
fn is_named_in(root: &Root, path: &Path, image: &str) -> bool {
    let is_separator = |c: char| c.is_whitespace() || "\"'=,{}".contains(c);
    root.text(path).is_some_and(|text| text.split(is_separator).any(|word| word == image))
}

impl NewImage {
    fn new(plan: &Builder<'_>, node: &Node, name: String, named_in: Vec<PathBuf>) -> Self {
        let spec = &node.spec;
        Self {
            named_in,
            runtime: spec.runtime.name,
            access: RuntimeAccess::of(node),
            logins: Logins::of(spec),
            mirrors: name.parse().map(|image| registries::mirrors(spec, &image).to_vec()).unwrap_or_default(),
            has_own_route: spec.proxy.http.is_some()
                || spec.proxy.https.is_some()
                || !spec.system.trusted_cas.is_empty(),
            downloads: plan.downloads.clone(),
            name,
        }
    }

    /// Fetches the image as the runtime will once it has the new config, and imports it. False if no source has it.
    async fn fetch_by_new_route(&self, cx: &Context, image: &Image) -> Result<bool> {
        for mirror in &self.mirrors {
            let there = image.at_mirror(mirror);
            let login = login_of(mirror);
            let plain_http = mirror.expose().scheme() == "http";
            let access = Access::new(self.downloads.client()?, &there, login.as_ref(), plain_http);
            let pull = Pull { access, reporter: &cx.reporter };
            if self.import_if_there(cx, &pull, image).await? {
                return Ok(true);
            }
        }
        Ok(self.has_own_route && self.import_if_there(cx, &self.downloads.pull(cx, image)?, image).await?)
    }

    async fn import_if_there(&self, cx: &Context, pull: &Pull<'_>, image: &Image) -> Result<bool> {
        if !matches!(tokio::time::timeout(ANSWER_TIMEOUT, pull.require_image()).await, Ok(Ok(()))) {
            return Ok(false);
        }
        import_from_registry(cx, self.runtime, pull, image.name()).await?;
        Ok(true)
    }
}

/// The user and password in a mirror's address.
fn login_of(mirror: &Url) -> Option<Login> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let password = Secret::new(decoded(mirror.expose().password()?));
    Some(Login { server: mirror.host().into(), username: decoded(mirror.expose().username()), password })
}

#[async_trait]
impl Resource for NewImage {
    async fn check(&self, cx: &Context) -> Result<Status> {
        let is_in_use = self.named_in.iter().any(|path| is_named_in(&cx.root, path, &self.name));
        if is_in_use || cx.shared.options.direction == Direction::Undo {
            return Ok(Status::Current);
        }
        match self.access.client(&cx.root, &cx.system).image_id(&self.name).await {
            Ok(id) => Ok(Status::current_if(id.is_some(), ChangeKind::Download, "pull")),
            // This run may be what mends the runtime.
            Err(error) => {
                cx.reporter.warn(format!("was not pulled in advance because the runtime is down: {error}"));
                Ok(Status::Current)
            }
        }
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let image = self.name.parse::<Image>().map_err(|reason| Error::new(format!("{}: {reason}", self.name)))?;
        let runtime = self.access.client(&cx.root, &cx.system);
        let login = self.logins.for_image(&cx.root, &image);
        let pull = || async {
            let pulled = runtime.pull(&image, login.as_ref()).await;
            pulled
                .map_err(|error| if Refusal::of(&error) == Some(Refusal::NotFound) { error.permanent() } else { error })
        };
        let Err(error) = cx.reporter.retry(RETRIES, pull).await else { return Ok(()) };
        if self.fetch_by_new_route(cx, &image).await? {
            return Ok(());
        }
        let is_denied = DENIALS.iter().any(|sign| error.cause.split([' ', ':']).any(|word| word == *sign));
        if is_denied && login.is_none() && self.logins.has_provider {
            cx.reporter
                .warn("will be pulled by the kubelet, because only the kubelet has credentials for that registry");
            return Ok(());
        }
        Err(Error::new(format!("{} cannot be pulled", self.name)).evidence(Some(error.cause)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::engine::options::RunOptions;
    use crate::fetch::http::HttpConfig;
    use crate::spec::Spec;

    const MANIFEST: &str = "/etc/kubernetes/manifests/web.yaml";

    fn image(has_provider: bool) -> NewImage {
        let mut logins = Logins::of(&Spec::default());
        logins.has_provider = has_provider;
        NewImage {
            name: "a.test/web:1".into(),
            named_in: vec![MANIFEST.into()],
            runtime: RuntimeName::Docker,
            access: RuntimeAccess::Docker,
            logins,
            mirrors: Vec::new(),
            has_own_route: false,
            downloads: Downloads::anonymous(Spec::default().artifacts, HttpConfig::default()),
        }
    }

    fn without_the_image(options: RunOptions) -> Fixture {
        let machine = Fixture::with_options(options);
        machine.programs.fails("docker image inspect", 1, "No such image");
        machine
    }

    #[tokio::test]
    async fn only_an_image_that_the_installed_manifest_does_not_name_is_pulled() {
        let machine = without_the_image(RunOptions::default());
        machine.write(MANIFEST, "image: \"a.test/web:1\"");
        assert_eq!(machine.pending(&image(false)).await, None);
        machine.write(MANIFEST, "image: a.test/web:10");
        assert_eq!(machine.converge(&image(false)).await.unwrap(), Some(ChangeKind::Download));
        assert_eq!(machine.programs.calls().last().unwrap(), "docker pull a.test/web:1");
    }

    #[tokio::test]
    async fn neither_an_undo_nor_a_runtime_that_is_down_is_held_up() {
        let undoing = without_the_image(RunOptions { direction: Direction::Undo, ..RunOptions::default() });
        assert_eq!(undoing.pending(&image(false)).await, None);
        let down = without_the_image(RunOptions::default());
        down.programs.fails("docker ps", 1, "cannot connect");
        assert_eq!(down.pending(&image(false)).await, None);
        assert_eq!(down.warnings().len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_denial_is_passed_over_only_if_the_kubelet_has_logins_of_its_own() {
        let machine = without_the_image(RunOptions::default());
        machine.programs.fails("docker pull", 1, "unauthorized: authentication required");
        assert!(machine.converge(&image(true)).await.is_ok());
        assert!(machine.converge(&image(false)).await.unwrap_err().evidence.unwrap().contains("unauthorized"));
    }
}
