//! The user data of a running VM, with its templates rendered and its includes fetched.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::cloud::boot::{BootContext, Waiter};
use crate::error::{Error, Result};
use crate::facts::{self, Os};
use crate::fetch::http::{self, HttpConfig};
use crate::input::file::read_bytes;
use crate::input::user_data::{self, Include, Location, Setting, Variables};
use crate::retry::backoff::Backoff;
use crate::retry::reporter::Reporter;
use crate::spec::Problems;
use crate::spec::machine::{Instance, Machine, Stage};
use crate::sys::root::Root;
use crate::sys::store::state;

const STALL_TIMEOUT: Duration = Duration::from_secs(15);
/// sshd waits for this, so a server that is gone must not hold it up for long.
const RETRIES: Backoff = Backoff::STEADY.attempts(10);

/// What the user data has taken from outside itself, so that every stage reads the same. This is a stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Saved {
    instance_id: String,
    /// The machine's name before the user data could change it, for a platform that gives none.
    hostname: String,
    /// The content of each include in base64, by [`Include::key`].
    included: BTreeMap<String, String>,
}

impl Saved {
    const FILE: &str = "user-data.json";

    fn load(root: &Root, instance: &Instance) -> Self {
        // What cannot be read is fetched again.
        let saved = state::load::<Self>(root, Self::FILE).ok().flatten();
        saved.filter(|saved| saved.instance_id == instance.id).unwrap_or_else(|| Self {
            instance_id: instance.id.clone(),
            hostname: facts::hostname(),
            included: BTreeMap::new(),
        })
    }

    fn content(&self, include: &Include) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.included.get(&include.key())?).ok()
    }
}

/// What the user data asks for.
pub struct UserData {
    pub machine: Machine,
    /// No include is missing from it, so its scripts can count on all that it brings.
    pub is_whole: bool,
}

/// Reads the user data of `instance`. Only the network stage fetches includes. An error is a signal or the deadline.
pub async fn read(
    platform: &str,
    instance: &Instance,
    cx: &BootContext,
    waiter: &mut Waiter,
    problems: &mut Problems,
) -> Result<UserData> {
    if cx.stage == Stage::Local {
        let reading = user_data::read_in(Setting::BeforeNetwork, &instance.user_data, problems);
        return Ok(UserData { machine: reading.machine, is_whole: reading.missing.is_empty() });
    }
    let mut saved = Saved::load(&cx.root, instance);
    let variables = Variables::of_vm(platform, instance, &saved.hostname, &Os::gather(&cx.root));
    let mut included = BTreeMap::new();
    let mut tried = BTreeSet::new();
    // What is included may include more, so it is read again after each include.
    let (reading, found) = loop {
        let mut found = Problems::default();
        let setting = Setting::Online { variables: &variables, included: &included };
        let reading = user_data::read_in(setting, &instance.user_data, &mut found);
        let Some(include) = reading.missing.iter().find(|include| !tried.contains(&include.key())) else {
            break (reading, found);
        };
        tried.insert(include.key());
        if let Some(content) = content(include, saved.content(include), cx, waiter, problems).await? {
            included.insert(include.key(), content);
        }
    };
    problems.add_all(&found);
    if cx.stage == Stage::Network && (reading.has_template || !included.is_empty()) {
        saved.included.extend(included.into_iter().map(|(key, content)| (key, BASE64_STANDARD.encode(content))));
        if let Err(error) = state::save(&cx.root, Saved::FILE, &saved) {
            problems.warn("user data", error.cause);
        }
    }
    Ok(UserData { machine: reading.machine, is_whole: reading.missing.is_empty() })
}

/// The content of an include, or `None` with its failure noted. `earlier` is what it held when it was last fetched.
async fn content(
    include: &Include,
    earlier: Option<Vec<u8>>,
    cx: &BootContext,
    waiter: &mut Waiter,
    problems: &mut Problems,
) -> Result<Option<Vec<u8>>> {
    if cx.stage != Stage::Network || (include.is_once && earlier.is_some()) {
        return Ok(earlier);
    }
    let place = format!("#include {}", include.location);
    match waiter.run("#include", async |reporter| fetch(&include.location, &cx.root, reporter).await).await {
        Ok(content) => return Ok(Some(content)),
        Err(error) if error.kind.is_stop() => return Err(error),
        Err(error) if earlier.is_some() => problems.warn(place, format!("using the copy of an earlier boot: {error}")),
        Err(error) => problems.error(place, error.cause),
    }
    Ok(earlier)
}

async fn fetch(location: &Location, root: &Root, reporter: &Reporter) -> Result<Vec<u8>> {
    match location {
        Location::File(path) => read_bytes(&root.join(path)).map_err(Error::from),
        Location::Url(url) => {
            let client = HttpConfig::system().client(STALL_TIMEOUT)?;
            let attempt = || async { http::success(http::send(client.get(url.expose().clone())).await?).await };
            reporter.retry(RETRIES, attempt).await
        }
    }
}
