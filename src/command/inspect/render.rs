//! `render`: every file that the input determines, under a directory.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::command::load::Planned;
use crate::engine::resource::Rendered;
use crate::error::{Error, Result, ResultExt};
use crate::sys::root::Root;

/// What `render` wrote, and what it could not.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rendering {
    pub files: Vec<RenderedFile>,
    /// Files whose content is known only on the node.
    pub left_out: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// One file that `render` wrote, by its path on a node.
#[derive(Serialize)]
pub struct RenderedFile {
    pub path: PathBuf,
    pub mode: String,
    /// The owner on a node. The rendered file belongs to whoever rendered it.
    pub owner: String,
}

/// Writes the files of a plan under `out`, which is made if need be.
pub fn render(planned: &Planned, out: &Path) -> Result<Rendering> {
    let directory = std::fs::create_dir_all(out)
        .and_then(|()| out.canonicalize())
        .with_context(|| format!("cannot create {}", out.display()))?;
    if directory == Path::new("/") {
        return Err(Error::input("--out is this machine's root directory")
            .remedy("Choose another directory, or use `nodeboot apply` to change this machine."));
    }
    let root = Root::new(directory);
    let mut rendering = Rendering { warnings: planned.warnings(), ..Rendering::default() };
    for step in &planned.plan().steps {
        match step.resource.render(&root)? {
            Rendered::Nothing => {}
            Rendered::Written { path, mode, owner } => {
                rendering.files.push(RenderedFile { path, mode: format!("{mode:04o}"), owner })
            }
            Rendered::LeftOut(path) => rendering.left_out.push(path),
        }
    }
    rendering.files.sort_by(|a, b| a.path.cmp(&b.path));
    rendering.left_out.sort();
    Ok(rendering)
}
