//! The treatment of a line in fstab. The line stays as a comment, above the one that takes its place.

use std::path::Path;

use async_trait::async_trait;

use super::spelling;
use crate::component::check::Treatment;
use crate::engine::context::{Context, Exclusive};
use crate::error::Result;
use crate::sys::disk::fstab::{self, Entry};
use crate::sys::root::Attributes;

const MARK: &str = "# Replaced by nodeboot repair: ";

/// Changes one line so that it cannot stop a boot. With no edits, it only turns it into a comment.
#[derive(Debug)]
pub struct Mend {
    /// The line as it is, without its end.
    pub line: Vec<u8>,
    /// Its number when it was found, counted from 1.
    pub number: usize,
    pub edits: Vec<Edit>,
}

/// One change to a line.
#[derive(Debug, PartialEq)]
pub enum Edit {
    SetType(String),
    DropOptions(Vec<String>),
    AddNofail,
}

impl Edit {
    fn make(&self, entry: &mut Entry) {
        let mut options: Vec<_> = entry.options.split(',').filter(|option| !option.is_empty()).collect();
        match self {
            Self::SetType(kind) => entry.filesystem.clone_from(kind),
            Self::DropOptions(names) => {
                options.retain(|option| !names.iter().any(|name| name == spelling::name(option)))
            }
            Self::AddNofail => options.push("nofail"),
        }
        entry.options = if options.is_empty() { "defaults".into() } else { options.join(",") };
    }

    fn summary(&self) -> String {
        match self {
            Self::SetType(kind) => format!("set its type to {kind}"),
            Self::DropOptions(names) => format!("drop {}", names.join(", ")),
            Self::AddNofail => "add nofail".into(),
        }
    }
}

impl Mend {
    /// `table` with the line mended, and every other byte as it was.
    fn mended(&self, table: &[u8]) -> Vec<u8> {
        let mut mended = Vec::new();
        for line in table.split_inclusive(|byte| *byte == b'\n') {
            if line.strip_suffix(b"\n").unwrap_or(line) != self.line {
                mended.extend(line);
                continue;
            }
            mended.extend(MARK.bytes());
            // After a zero byte, the C library would pass over the next line too.
            mended.extend(self.line.iter().filter(|byte| **byte != 0));
            mended.push(b'\n');
            if !self.edits.is_empty()
                && let Some(mut entry) = Entry::parse(&String::from_utf8_lossy(&self.line))
            {
                for edit in &self.edits {
                    edit.make(&mut entry);
                }
                mended.extend(format!("{}\n", entry.line()).bytes());
            }
        }
        mended
    }
}

#[async_trait]
impl Treatment for Mend {
    fn summary(&self) -> String {
        if self.edits.is_empty() {
            return format!("comment out line {}", self.number);
        }
        let edits: Vec<_> = self.edits.iter().map(Edit::summary).collect();
        format!("{} in line {}, and keep the old line as a comment", edits.join(", "), self.number)
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let _turn = cx.exclusive(Exclusive::Fstab).await;
        let path = Path::new(fstab::PATH);
        let Some((table, file)) = cx.root.read(path)?.zip(cx.root.metadata(path)?) else { return Ok(()) };
        cx.back_up(path, true).await?;
        cx.write(|| cx.root.write(path, Attributes::of(&file), &self.mended(&table))).await?;
        cx.system.systemd.reload().await
    }
}
