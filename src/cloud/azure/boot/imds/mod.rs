//! What only Azure's instance metadata service knows of a VM. An Azure Stack may have no such service.

mod client;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::lease;
use crate::cloud::boot::{BootContext, Waiter};
use crate::error::{Result, ResultExt};
use crate::input::user_data;
use crate::retry::reporter::Reporter;
use crate::secret::Url;
use crate::spec::Problems;
use crate::spec::machine::{Instance, Stage};
use crate::sys::store::state;

/// The number of boots at which a silent service is asked. sshd should not wait for one that is absent at every boot.
const MAX_SILENCES: u32 = 3;

/// What IMDS said, kept so that no later boot depends on it. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedAnswer {
    instance_id: String,
    hostname: Option<String>,
    admin: Option<String>,
    allows_passwords: Option<bool>,
    keys: Vec<String>,
    /// In base64.
    user_data: String,
    /// The whole instance document, for templates. The first release did not keep it.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    meta_data: Map<String, Value>,
    /// The boots at which it has not answered, if it never has.
    #[serde(default)]
    silences: u32,
}

impl SavedAnswer {
    const FILE: &str = "imds.json";

    /// `instance_id` is the machine's own, which need not be spelt as IMDS spells it.
    fn new(instance_id: &str, answer: Instance) -> Self {
        Self {
            instance_id: instance_id.into(),
            hostname: answer.hostname,
            admin: answer.admin,
            allows_passwords: answer.allows_passwords,
            keys: answer.keys,
            user_data: BASE64_STANDARD.encode(answer.user_data),
            meta_data: answer.meta_data,
            silences: 0,
        }
    }

    /// Fills the gaps in what the disc said.
    fn fill(self, instance: &mut Instance) {
        instance.hostname = instance.hostname.take().or(self.hostname);
        instance.admin = instance.admin.take().or(self.admin);
        instance.allows_passwords = instance.allows_passwords.or(self.allows_passwords);
        if !self.keys.is_empty() {
            instance.missing_keys.clear();
        }
        instance.keys.extend(self.keys);
        instance.meta_data.extend(self.meta_data);
        if instance.user_data.is_empty() {
            // Only an edit by hand could break it, and that must not cost the VM its admin.
            instance.user_data = BASE64_STANDARD.decode(self.user_data).unwrap_or_default();
        }
    }
}

/// Adds to `instance` what IMDS says now, or said at an earlier boot of this VM.
pub async fn complete(
    instance: &mut Instance,
    cx: &BootContext,
    waiter: &mut Waiter,
    problems: &mut Problems,
) -> Result<()> {
    // A captured image brings the answer that another VM got.
    let mut saved = state::load_usable::<SavedAnswer>(&cx.root, SavedAnswer::FILE)?
        .filter(|saved| saved.instance_id == instance.id);
    if cx.stage == Stage::Network && is_worth_asking(instance, saved.as_ref()) {
        let address = match &cx.options.imds {
            Some(given) => given.clone(),
            None => Url::parse(&format!("http://{}", lease::IMDS)).with_context(|| "the address of IMDS")?,
        };
        let is_promised = lease::routes_to_imds(&cx.root);
        let ask = async |reporter: &Reporter| client::instance(&address, is_promised, reporter).await;
        let answer = match waiter.run("IMDS", ask).await {
            Ok(answer) => SavedAnswer::new(&instance.id, answer),
            Err(error) if error.kind.is_stop() => return Err(error),
            Err(error) if instance.admin.is_none() => {
                return Err(error.context("cannot get the admin user name from a provisioning disc or from IMDS"));
            }
            Err(error) => {
                problems.warn(
                    "metadata",
                    format!("IMDS could not be read, so nodeboot is going on with the disc alone: {error}"),
                );
                let silences = saved.map_or(0, |saved| saved.silences) + 1;
                SavedAnswer { instance_id: instance.id.clone(), silences, ..SavedAnswer::default() }
            }
        };
        state::save(&cx.root, SavedAnswer::FILE, &answer)?;
        saved = Some(answer);
    }
    if let Some(saved) = saved {
        saved.fill(instance);
    }
    Ok(())
}

/// IMDS is not asked if the disc has said it all, if it has answered before, or if it has been silent too often.
fn is_worth_asking(from_disc: &Instance, saved: Option<&SavedAnswer>) -> bool {
    let has_user_data = !from_disc.user_data.is_empty() && !user_data::needs_metadata(&from_disc.user_data);
    let is_whole = from_disc.admin.is_some() && from_disc.missing_keys.is_empty() && has_user_data;
    !is_whole && saved.is_none_or(|saved| (1..MAX_SILENCES).contains(&saved.silences))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn disc_with_admin() -> Instance {
        Instance { admin: Some("admin".into()), ..Instance::default() }
    }

    #[test]
    fn it_is_not_asked_when_the_disc_has_said_it_all() {
        let whole = Instance { user_data: b"#cloud-config".into(), ..disc_with_admin() };
        assert!(!is_worth_asking(&whole, None));
        assert!(is_worth_asking(&Instance { missing_keys: vec!["0A".into()], ..whole }, None));
        assert!(is_worth_asking(&disc_with_admin(), None));
    }

    #[test]
    fn it_is_asked_for_a_template_that_needs_more_than_the_name() {
        let is_asked_for = |variable: &str| {
            let user_data = format!("## template: jinja\n#!/bin/sh\necho {{{{ {variable} }}}}").into();
            is_worth_asking(&Instance { user_data, ..disc_with_admin() }, None)
        };
        let variables = ["ds.meta_data.local_hostname", "v1.region", "ds.meta_data.imds.compute.zone"];
        assert_eq!(variables.map(is_asked_for), [false, true, true]);
    }

    #[test]
    fn it_is_asked_until_it_has_answered_or_been_silent_at_three_boots() {
        let asks_after =
            |silences| is_worth_asking(&disc_with_admin(), Some(&SavedAnswer { silences, ..SavedAnswer::default() }));
        assert_eq!([0, 1, 2, 3].map(asks_after), [false, true, true, false]);
    }

    #[test]
    fn the_discs_keys_stay_missing_unless_it_gives_some() {
        let missing_after = |keys: Vec<String>| {
            let mut instance = Instance { missing_keys: vec!["0A".into()], ..disc_with_admin() };
            SavedAnswer { keys, ..SavedAnswer::default() }.fill(&mut instance);
            instance.missing_keys.len()
        };
        assert_eq!([Vec::new(), vec!["key".into()]].map(missing_after), [1, 0]);
    }

    #[test]
    fn the_disc_wins_and_keys_are_added_up() {
        let answer = Instance {
            hostname: Some("from-imds".into()),
            admin: Some("other".into()),
            keys: vec!["second".into()],
            user_data: b"#!/bin/sh".into(),
            ..Instance::default()
        };
        let mut instance = Instance { keys: vec!["first".into()], ..disc_with_admin() };
        SavedAnswer::new("vm-1", answer).fill(&mut instance);
        assert_eq!(instance.admin.as_deref(), Some("admin"));
        assert_eq!(instance.hostname.as_deref(), Some("from-imds"));
        assert_eq!(instance.keys, ["first", "second"]);
        assert_eq!(instance.user_data, b"#!/bin/sh");
    }
}
