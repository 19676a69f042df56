//! A script of the user data's: `bootcmd`, `runcmd`, or a part that starts with `#!`.

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::resource::script::{run_script, run_script_once};
use crate::spec::Pairs;
use crate::spec::machine::Runs;
use crate::sys::store::state;

/// A script whose step fails unless it exits 0, or is to run only once whatever comes of it.
pub struct BootScript {
    /// It names the script's copy and its log in the state directory.
    pub name: String,
    pub text: String,
    pub environment: Pairs,
    /// Unless it is for every boot, a script that a restart of the machine cut short is not run again.
    pub runs: Runs,
}

#[async_trait]
impl Resource for BootScript {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Run, "run"))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let stem = format!("boot/{}", self.name);
        let code = if self.runs == Runs::AtEveryBoot {
            run_script(cx, &stem, &self.text, &self.environment).await?
        } else {
            run_script_once(cx, &stem, &self.text, &self.environment).await?
        };
        let end = match code {
            Some(0) => return Ok(()),
            Some(code) => format!("exited {code}"),
            None => "was killed".into(),
        };
        let log = state::path(&format!("{stem}.log"));
        if self.runs == Runs::Once {
            cx.reporter.warn(format!("it {end}, and will not run again; see {}", log.display()));
            return Ok(());
        }
        Err(Error::new(format!("it {end}; see {}", log.display())))
    }
}
