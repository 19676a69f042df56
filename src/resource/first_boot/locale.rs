//! The system's locale, as Debian and Ubuntu set it.

use async_trait::async_trait;

use crate::engine::context::Context;
use crate::engine::resource::{ChangeKind, Resource, Status};
use crate::error::{Error, Result};
use crate::resource::file::File;
use crate::spec::machine::Locale;
use crate::sys::process::Command;

const SUPPORTED: &str = "/usr/share/i18n/SUPPORTED";

/// A locale that is generated, and made the default. It needs the `locales` package.
pub struct SystemLocale(pub Locale);

/// The line of `supported` for a locale, whose character set may be spelled as `utf8`.
fn supported_line<'a>(supported: &'a str, name: &str) -> Option<&'a str> {
    let plain = |name: &str| name.to_lowercase().replace('-', "");
    supported.lines().find(|line| line.split(' ').next().is_some_and(|known| plain(known) == plain(name)))
}

#[async_trait]
impl Resource for SystemLocale {
    async fn check(&self, _: &Context) -> Result<Status> {
        Ok(Status::differs(ChangeKind::Other, format!("set to {}", self.0.name)))
    }

    async fn apply(&self, cx: &Context) -> Result<()> {
        let Locale { name, file } = &self.0;
        if !self.0.is_built_in() {
            let supported = cx.root.text(SUPPORTED).unwrap_or_default();
            let line =
                supported_line(&supported, name).ok_or_else(|| Error::new(format!("{name} is not in {SUPPORTED}")))?;
            let line = line.to_owned();
            let with_line = move |text: Option<&str>| {
                let text = text.unwrap_or_default();
                let is_listed = text.lines().any(|old| old == line);
                (!is_listed).then(|| format!("{}\n{line}\n", text.trim_end()))
            };
            File::edited("/etc/locale.gen", with_line).apply(cx).await?;
            cx.system.run(&Command::new("locale-gen").arg("--keep-existing").slow()).await?;
        }
        let update = Command::new("update-locale").arg(format!("--locale-file={}", file.display()));
        cx.system.run(&update.arg(format!("LANG={name}"))).await?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_locale_is_found_in_either_spelling_and_not_by_its_start() {
        let supported = "de_DE.UTF-8 UTF-8\nde_DE ISO-8859-1";
        assert_eq!(supported_line(supported, "de_DE.utf8"), Some("de_DE.UTF-8 UTF-8"));
        assert_eq!(supported_line(supported, "de_DE"), Some("de_DE ISO-8859-1"));
        assert_eq!(supported_line(supported, "de"), None);
    }
}
