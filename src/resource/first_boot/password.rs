//! A password of `chpasswd` or `password`.

use async_trait::async_trait;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::resource::account::chpasswd;
use crate::secret::Secret;
use crate::spec::machine::Password;
use crate::sys::accounts;
use crate::sys::process::Command;
use crate::sys::root::Attributes;
use crate::sys::store::state;
use crate::x509::random_bytes;

/// A new password for a user who exists.
pub struct SetPassword {
    pub user: String,
    /// With none, a random one is made.
    pub password: Option<Password>,
    pub expires: bool,
}

impl SetPassword {
    /// Makes a password, and keeps it for root. cloud-init prints it on the console, whose log others can read.
    fn make_random(&self, cx: &Context) -> Result<Password> {
        // The ending satisfies rules that ask for each kind of character.
        let text = format!("{}-aZ9", BASE64_STANDARD.encode(random_bytes::<15>()?));
        state::prepare(&cx.root)?;
        let path = state::path(&format!("passwords/{}", self.user));
        cx.root.write(&path, Attributes::mode(0o600), format!("{text}\n").as_bytes())?;
        Ok(Password { text: Secret::new(text), is_hashed: false, is_for_new_user_only: false })
    }
}

#[async_trait]
impl Resource for SetPassword {
    async fn check(&self, _: &Context) -> Result<Status> {
        let summary = match self.password {
            Some(_) => "set".into(),
            None => format!("generate a random one, and save it in {}", state::path("passwords").display()),
        };
        Ok(Status::differs(ChangeKind::Other, summary))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        if accounts::user(&cx.root, &self.user).is_none() {
            return Err(Error::new(format!("there is no user {}; list it in `users`", self.user)));
        }
        let password = match &self.password {
            Some(given) => given.clone(),
            None => self.make_random(cx)?,
        };
        let _critical_section = cx.critical_section().await;
        cx.system.run(&chpasswd(&self.user, &password)).await?;
        if self.expires {
            cx.system.run(&Command::new("passwd").args(["--expire", &self.user])).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    #[tokio::test]
    async fn a_random_password_is_kept_for_root_and_is_in_no_argument() {
        let machine = Fixture::new();
        machine.write("/etc/passwd", "ops:x:1000:1000::/home/ops:/bin/bash\n");
        machine.converge(&SetPassword { user: "ops".into(), password: None, expires: true }).await.unwrap();
        let kept = machine.read("/var/lib/nodeboot/passwords/ops").unwrap();
        assert_eq!(machine.programs.stdin_of("chpasswd").unwrap(), format!("ops:{kept}"));
        assert_eq!(machine.programs.calls(), ["chpasswd", "passwd --expire ops"]);
    }
}
