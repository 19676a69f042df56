//! Parts of shared files that have left the config: appended text, a registry's login, a user's token.

use async_trait::async_trait;
use serde_json::{Value, json};

use super::file::take_away;
use crate::component::pki::tokens;
use crate::engine::claim::Claim;
use crate::engine::context::Context;
use crate::engine::resource::{Change, ChangeKind, Resource, Status};
use crate::error::Result;
use crate::sys::root::{Attributes, Root};

/// The text of the claim's file without the claimed part. `None` if the part is not there.
pub fn without(root: &Root, claim: &Claim) -> Option<String> {
    let text = String::from_utf8(root.read(claim.path()?).ok()??).ok()?;
    let rest = match claim {
        Claim::Appended { text: added, .. } => without_appended(&text, added)?,
        Claim::Login { server, .. } => without_login(&text, server)?,
        Claim::Token { user, .. } => text.split_inclusive('\n').filter(|line| tokens::user_of(line) != user).collect(),
        _ => return None,
    };
    if rest == text { None } else { Some(rest) }
}

/// Others may have added more after it, so it is also looked for at the start of a line.
fn without_appended(text: &str, added: &str) -> Option<String> {
    if let Some(before) = text.strip_suffix(added) {
        return Some(before.into());
    }
    let is_whole_lines = |at: &usize| added.ends_with('\n') && (*at == 0 || text[..*at].ends_with('\n'));
    let at = text.rmatch_indices(added).map(|(at, _)| at).find(is_whole_lines)?;
    Some(format!("{}{}", &text[..at], &text[at + added.len()..]))
}

fn without_login(text: &str, server: &str) -> Option<String> {
    let mut document: Value = serde_json::from_str(text).ok()?;
    document.get_mut("auths")?.as_object_mut()?.shift_remove(server)?;
    Some(if document == json!({"auths": {}}) { String::new() } else { format!("{document:#}\n") })
}

/// A part that is to go. A file that holds nothing else goes with it.
pub struct LeftPart(pub Claim);

#[async_trait]
impl Resource for LeftPart {
    async fn check(&self, cx: &Context) -> Result<Status> {
        if cx.write(|| without(&cx.root, &self.0)).await.is_none() {
            return Ok(Status::Current);
        }
        let rewrites = self.0.path().into_iter().map(Into::into).collect();
        Ok(Status::Differs(Change { rewrites, ..Change::new(ChangeKind::Update, "remove (no longer in the config)") }))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let (Some(path), Some(rest)) = (self.0.path(), without(&cx.root, &self.0)) else { return Ok(()) };
        let Some(file) = cx.root.metadata(path)? else { return Ok(()) };
        if rest.is_empty() && !cx.system.packages.owns(path).await {
            return take_away(cx, path).await;
        }
        cx.back_up(path, true).await?;
        cx.write(|| cx.root.write(path, Attributes::of(&file), rest.as_bytes())).await
    }
}
