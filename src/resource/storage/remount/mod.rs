//! A mount of the node's config, which follows a change of its options, source or type while it is mounted.

mod notes;
mod options;
mod source;
#[cfg(test)]
mod tests;

use std::path::Path;

use async_trait::async_trait;

use self::options::Difference;
use super::mount::{self, Mount, mounted_at};
use crate::engine::context::{Context, Exclusive};
use crate::engine::options::Direction;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::secret::Sensitivity;
use crate::spec::sensitivity;
use crate::sys::disk::fstab::{self, Entry, Mounted};
use crate::sys::process::Command;
use crate::sys::root::{Attributes, Root};

/// The options of a mount for which the config names none.
pub const DEFAULT_OPTIONS: &str = "defaults,nofail";
const IN_USE: &str =
    "Stop whatever uses the mount, move its data if needed, unmount it, and run `nodeboot apply` again.";

/// A line that fstab must have, and that the mount must follow.
pub struct ConfiguredMount {
    pub mount: Mount,
    /// The config names the options. Otherwise a line for the same source keeps those that it has.
    pub sets_options: bool,
}

/// What fstab and the kernel say of the mount point.
struct State {
    live: Option<Mounted>,
    /// The line that fstab has.
    recorded: Option<Entry>,
    /// The line that it is to have.
    wanted: Entry,
    /// Other lines that the live mount may have been made with.
    earlier: Vec<Entry>,
    is_table_current: bool,
}

impl ConfiguredMount {
    fn path(&self) -> &Path {
        &self.mount.0.path
    }

    /// The config's line, with those parts of `recorded` that the config leaves open.
    fn line_over(&self, recorded: Option<&Entry>, live: Option<&Mounted>) -> Entry {
        let mut wanted = self.mount.0.clone();
        let Some(recorded) = recorded.filter(|recorded| recorded.source == wanted.source) else { return wanted };
        wanted.pass = recorded.pass;
        let is_found_anyway =
            recorded.filesystem == "auto" && live.is_some_and(|live| live.filesystem == wanted.filesystem);
        if wanted.filesystem == "auto" || is_found_anyway {
            wanted.filesystem.clone_from(&recorded.filesystem);
        }
        // cloud-init adds a comment, by which it knows its own lines.
        let without_comments = |entry: &Entry| -> Vec<String> {
            entry.options.split(',').filter(|option| !option.starts_with("comment=")).map(String::from).collect()
        };
        if !self.sets_options || without_comments(recorded) == without_comments(&wanted) {
            wanted.options.clone_from(&recorded.options);
        }
        wanted
    }

    fn state(&self, root: &Root) -> Result<State> {
        let table = mount::read_table(root)?;
        let lines = fstab::entries_for(&table, self.path());
        let recorded = lines.iter().find(|line| line.source == self.mount.0.source).or(lines.first()).cloned();
        let live = mounted_at(root, self.path())?;
        let wanted = self.line_over(recorded.as_ref(), live.as_ref());

        let mut earlier = notes::read(root, self.path());
        match &recorded {
            Some(line) if self.sets_options => earlier.push(line.clone()),
            Some(line) => earlier.push(Entry { options: wanted.options.clone(), ..line.clone() }),
            None if self.sets_options => earlier.push(Entry { options: "defaults".into(), ..wanted.clone() }),
            None => {}
        }
        earlier.retain(|line| *line != wanted);
        earlier.dedup();
        let is_open = root.metadata(fstab::PATH.as_ref())?.is_some_and(|file| Attributes::of(&file).mode & 0o077 != 0);
        let is_table_current = lines == [wanted.clone()] && !(is_open && self.holds_password());
        Ok(State { live, recorded, wanted, earlier, is_table_current })
    }

    fn holds_password(&self) -> bool {
        sensitivity::of_mount(&self.mount.0.source, &self.mount.0.options) == Sensitivity::Secret
    }

    fn difference<'a>(&self, state: &'a State, live: &Mounted) -> Difference<'a> {
        let mut difference = Difference::new(state.earlier.iter().map(|line| &*line.options), &state.wanted.options);
        if self.sets_options {
            difference.add_lost_flags(live);
        }
        difference
    }

    /// Whether fstab names its source as the config does.
    pub fn has_recorded_source(&self, root: &Root) -> Result<bool> {
        Ok(self.state(root)?.recorded.is_some_and(|line| line.source == self.mount.0.source))
    }

    /// What is left to do, in words.
    pub fn pending(&self, root: &Root) -> Result<Option<String>> {
        let state = self.state(root)?;
        let mount = format!("mount {}", state.wanted.source);
        let Some(live) = &state.live else {
            return Ok((self.mount.is_automatic() || !state.is_table_current).then_some(mount));
        };
        let options = self.difference(&state, live).names();
        Ok(if state.earlier.iter().any(|line| !is_same_source(line, &state.wanted)) {
            Some(format!("{mount} in place of {}", live.source))
        } else if !options.is_empty() {
            Some(format!("remount to change {}", options.join(", ")))
        } else {
            (!state.is_table_current).then(|| format!("record it in {}", fstab::PATH))
        })
    }

    /// Makes `line` the mount point's only one in fstab, or leaves it with none.
    async fn write_line(&self, cx: &Context, line: Option<&Entry>) -> Result<()> {
        let _turn = cx.exclusive(Exclusive::Fstab).await;
        let path = Path::new(fstab::PATH);
        let old = mount::read_table(&cx.root)?;
        let new = match line {
            Some(line) if fstab::entries_for(&old, self.path()).contains(line) => line.merged_into(&old),
            Some(line) => line.written_into(&old),
            None => fstab::without(&old, self.path()),
        };
        let found = cx.root.metadata(path)?.map_or(Attributes::mode(0o644), |file| Attributes::of(&file));
        let mode = if self.holds_password() { found.mode & 0o700 } else { found.mode };
        if new != old || mode != found.mode {
            cx.back_up(path, false).await?;
            cx.write(|| cx.root.write(path, Attributes { mode, ..found }, new.as_bytes())).await?;
        }
        mount::reload_table(cx).await
    }

    /// Puts the line into fstab, for a mount that is about to be made.
    pub async fn record(&self, cx: &Context) -> Result<()> {
        let state = self.state(&cx.root)?;
        if state.recorded.as_ref().is_some_and(|line| *line != state.wanted)
            || !notes::read(&cx.root, self.path()).is_empty()
        {
            notes::write(cx, self.path(), [&state.wanted]).await?;
        }
        if state.is_table_current { Ok(()) } else { self.write_line(cx, Some(&state.wanted)).await }
    }

    /// Has fstab and the mount follow the config. With `replaces`, it is unmounted and mounted from the new source.
    ///
    /// After a failure fstab has its old line again, so that the next boot is not held up by one that cannot work.
    pub async fn change(&self, cx: &Context, replaces: bool) -> Result<()> {
        let state = self.state(&cx.root)?;
        let Some(live) = &state.live else { return self.record(cx).await };
        let difference = self.difference(&state, live);
        let is_noted = replaces || !difference.names().is_empty() || !notes::read(&cx.root, self.path()).is_empty();
        if is_noted {
            notes::write(cx, self.path(), state.earlier.iter().chain([&state.wanted])).await?;
        }
        self.write_line(cx, Some(&state.wanted)).await?;
        let changed = if replaces {
            self.mount_afresh(cx, live, &format!("{} cannot replace {}", state.wanted.source, live.source)).await
        } else {
            self.remount(cx, live, &state.wanted, &difference).await
        };
        if changed.is_err() {
            // The first error is the one to report, and the next run finds whatever these leave.
            let _ = self.write_line(cx, state.recorded.as_ref()).await;
            if state.recorded.is_some() {
                let _ = self.mount.mount_as_recorded(cx).await;
            }
            return changed;
        }
        if is_noted { notes::write(cx, self.path(), [&state.wanted]).await } else { Ok(()) }
    }

    async fn remount(&self, cx: &Context, before: &Mounted, wanted: &Entry, difference: &Difference<'_>) -> Result<()> {
        if difference.names().is_empty() {
            return Ok(());
        }
        // `mount` takes the wanted options from fstab, so that no password is among its arguments.
        let mut options = vec![if wanted.is_bind() { "remount,bind" } else { "remount" }];
        options.extend(difference.resets(&before.filesystem));
        let command = Command::new("mount").args(["-o", &options.join(","), "--target"]).arg(self.path());
        if let Err(error) = cx.system.run(&command).await {
            return self.mount_afresh(cx, before, &format!("the remount failed ({})", error.cause)).await;
        }
        let after = mounted_at(&cx.root, self.path())?
            .ok_or_else(|| Error::new("it is no longer mounted after the remount"))?;
        let leftovers = difference.leftovers(before, &after);
        if !leftovers.unchanged.is_empty() {
            let reason = format!("a remount does not change {}", leftovers.unchanged.join(", "));
            return self.mount_afresh(cx, &after, &reason).await;
        }
        if !leftovers.unlisted.is_empty() {
            let names = leftovers.unlisted.join(", ");
            cx.reporter.warn(format!(
                "the kernel does not report {names}, so the change may not take effect until the next mount"
            ));
        }
        Ok(())
    }

    /// Unmounts `live` and mounts fstab's line, unless data would be lost or hidden. `reason` begins a refusal.
    async fn mount_afresh(&self, cx: &Context, live: &Mounted, reason: &str) -> Result<()> {
        let path = self.path();
        let refusal = |why: &str| Error::new(format!("{reason}, and {} {why}", path.display())).remedy(IN_USE);
        let is_in_memory = ["tmpfs", "ramfs"].contains(&live.filesystem.as_str()) && live.subtree == Path::new("/");
        // What an undo finds there was written after the change that it takes back.
        if is_in_memory && cx.shared.options.direction != Direction::Undo && !cx.root.list(path).is_empty() {
            return Err(refusal("holds files in memory, which unmounting it would lose"));
        }
        if cx.root.exists(path.join("member/wal")) {
            return Err(refusal("holds etcd's data"));
        }
        if let Err(error) = cx.system.run(&Command::new("umount").arg(path)).await {
            return Err(refusal(&format!("cannot be unmounted: {}", error.cause)));
        }
        if !self.mount.is_automatic() {
            return Ok(());
        }
        self.mount.mount_as_recorded(cx).await?;
        // With `nofail`, a missing device is a silent success.
        match mounted_at(&cx.root, path)? {
            Some(_) => Ok(()),
            None => Err(Error::new(format!("{} cannot be mounted because it does not exist", self.mount.0.source))),
        }
    }
}

fn is_same_source(one: &Entry, other: &Entry) -> bool {
    one.source == other.source && one.filesystem == other.filesystem && one.is_bind() == other.is_bind()
}

#[async_trait]
impl Resource for ConfiguredMount {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if self.mount.0.is_swap() {
            return self.mount.check(cx).await;
        }
        Ok(self.pending(&cx.root)?.map_or(Status::Current, |summary| Status::differs(ChangeKind::Other, summary)))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if self.mount.0.is_swap() {
            return self.mount.apply(cx).await;
        }
        let State { live, recorded, wanted, earlier, .. } = self.state(&cx.root)?;
        let Some(live) = live else {
            self.record(cx).await?;
            return if self.mount.is_automatic() { self.mount.mount_as_recorded(cx).await } else { Ok(()) };
        };
        let has_new_source = earlier.iter().any(|line| !is_same_source(line, &wanted));
        if (recorded.is_some() && !has_new_source) || source::is_mount_of(cx, &live, &wanted).await? {
            return self.change(cx, false).await;
        }
        if has_new_source {
            return self.change(cx, true).await;
        }
        // It is somebody else's mount, for fstab has never had a line for it.
        cx.reporter.warn(format!(
            "{} is already mounted there, and stays mounted until it is unmounted or the node restarts",
            live.source
        ));
        self.record(cx).await
    }
}
