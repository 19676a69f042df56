//! `watch`: the one service that stays. It restarts what hangs, and keeps the routes and the firewall rules.
//!
//! It never takes the lock of runs, so no run waits for it. It looks at the lock before each change, and stands still
//! while that is held.

mod approvals;
mod firewall;
mod post;
mod routes;
mod services;
mod stamp;

use std::convert::Infallible;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::approvals::Approvals;
use self::post::{Post, Trouble};
use self::routes::Keeper;
use self::stamp::Stamp;
use super::session::require_root;
use super::{CommandError, load};
use crate::cloud;
use crate::component::network::routes::steps::are_watched;
use crate::component::watch::watched::Watched;
use crate::engine::lock::Lock;
use crate::error::{Error, ResultExt};
use crate::spec::firewall::Rule;
use crate::sys::memory;
use crate::sys::root::Root;

/// What the saved config gives `watch` to do. No more of the config is kept.
struct Duties {
    services: Vec<Watched>,
    rules: Vec<Rule>,
    routes: Option<Keeper>,
    approvals: Option<Approvals>,
}

impl Duties {
    fn load(root: &Root) -> Result<Self, CommandError> {
        let (node, facts) = load::saved_node_alone(root)?;
        let has_routes = are_watched(&node, &cloud::node::integration(&node.spec, &facts));
        Ok(Self {
            services: Watched::all(root, &node)?,
            routes: if has_routes { Some(Keeper::new(&node)?) } else { None },
            approvals: Approvals::of(&node),
            rules: node.spec.network.firewall_rules,
        })
    }

    async fn perform(&mut self, post: &Post<'_>) -> Infallible {
        tokio::select! {
            never = services::keep(post, &mut self.services) => never,
            never = firewall::keep(post, &self.rules) => never,
            never = routes::keep(post, self.routes.as_ref()) => never,
            never = approvals::keep(post, self.approvals.as_ref()) => never,
        }
    }
}

/// Watches this node until a signal ends the process. Each thing that it does is told to `tell`, in one line.
pub async fn watch(interval: Duration, tell: &dyn Fn(&str)) -> Result<Infallible, CommandError> {
    if interval.is_zero() || interval > Duration::from_secs(3600) {
        return Err(Error::input("--interval must be greater than zero and at most 1h").into());
    }
    require_root()?;
    let mut binary = Binary::running()?;
    let mut post = Post::new(interval, tell);
    let mut duties = Duties::load(&post.root)?;
    loop {
        post.tell(&format!("watching {}", Vec::from_iter(duties.services.iter().map(|it| it.name)).join(", ")));
        memory::trim_heap();
        memory::trim_code();
        tokio::select! {
            never = duties.perform(&post) => match never {},
            () = until_changed(&post, &mut binary) => {}
        }
        post = post.renewed();
        match Duties::load(&post.root) {
            Ok(new) => duties = new,
            Err(error) => post.tell(&format!("continuing with the last config that could be read: {error}")),
        }
    }
}

/// Adds the firewall rules that are missing, as a boot needs before the first pod starts.
pub async fn set_firewall_rules(tell: &dyn Fn(&str)) -> Result<(), CommandError> {
    require_root()?;
    let post = Post::new(Duration::ZERO, tell);
    if Lock::is_taken(&post.root) {
        return Ok(());
    }
    let (node, _) = load::saved_node_alone(&post.root)?;
    Ok(firewall::restore(&post, &node.spec.network.firewall_rules).await?)
}

/// Returns once a run has saved another config. Once one has left another binary, that takes this process's place.
async fn until_changed(post: &Post<'_>, binary: &mut Binary) {
    let mut trouble = Trouble::default();
    for round in 1_u64.. {
        tokio::time::sleep(post.interval).await;
        let (has_new_binary, has_new_config) = (binary.is_replaced(), post.has_new_config());
        // A run may be waiting for an approval that only its own config calls for.
        if has_new_config {
            return;
        }
        if has_new_binary && !Lock::is_taken(&post.root) {
            post.tell(&format!("{} has been replaced; switching to the new binary", binary.path.display()));
            trouble.note(post, "the new binary", Err(binary.hand_over()));
        }
        // For whatever has been needed only once since.
        if round.is_multiple_of(30) {
            memory::trim_heap();
            memory::trim_code();
        }
    }
}

/// The file that this process was started from.
struct Binary {
    path: PathBuf,
    stamp: Option<Stamp>,
}

impl Binary {
    fn running() -> Result<Self, Error> {
        let path = std::env::current_exe().with_context(|| "cannot find nodeboot's own binary")?;
        Ok(Self { path, stamp: Stamp::of(Path::new("/proc/self/exe")) })
    }

    fn is_replaced(&self) -> bool {
        Stamp::of(&self.path).is_some_and(|stamp| Some(stamp) != self.stamp)
    }

    /// Runs the new file in this process. It returns only if that cannot be run, and does not try the same one again.
    fn hand_over(&mut self) -> Error {
        self.stamp = Stamp::of(&self.path);
        Error::new(std::process::Command::new(&self.path).args(std::env::args_os().skip(1)).exec().to_string())
    }
}
