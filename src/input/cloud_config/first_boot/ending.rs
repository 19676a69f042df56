//! The `final_message` and `power_state` keys.

use serde_json::Value;

use super::checks::{map, warn_of_other_keys};
use crate::error::{Error, Result};
use crate::input::cloud_config::values::{scalar, texts};
use crate::spec::Problems;
use crate::spec::machine::{Ending, PowerMode, PowerState};

/// Reads these keys from `document`.
pub fn read(document: &Value, problems: &mut Problems) -> Ending {
    let settings = map(document, "power_state", problems);
    // `timeout` bounds cloud-init's wait for its own end, and nodeboot has ended by then.
    warn_of_other_keys(settings, "condition delay message mode timeout", "power_state", problems);
    Ending {
        message: scalar(&document["final_message"]).map(|text| text.trim().to_owned()).filter(|text| !text.is_empty()),
        power: if settings.is_null() { None } else { problems.take("power_state", power_state(settings)).flatten() },
    }
}

/// There is none if the condition is `false`.
fn power_state(settings: &Value) -> Result<Option<PowerState>> {
    let mode = PowerMode::ALL.into_iter().find(|mode| settings["mode"] == mode.name());
    let mode = mode.ok_or_else(|| Error::input("`mode` must be poweroff, reboot or halt"))?;
    let delay_minutes = match scalar(&settings["delay"]).as_deref() {
        None | Some("now") => 0,
        Some(minutes) => minutes.parse().map_err(|_| Error::input("`delay` must be `now`, or a number of minutes"))?,
    };
    let condition = match &settings["condition"] {
        Value::Null | Value::Bool(true) => Vec::new(),
        Value::Bool(false) => return Ok(None),
        Value::String(line) => vec!["/bin/sh".into(), "-c".into(), line.clone()],
        list @ Value::Array(words) if !words.is_empty() && texts(list).len() == words.len() => texts(list),
        _ => {
            return Err(Error::input(
                "`condition` must be true, false, a command string, or a command as a list of arguments",
            ));
        }
    };
    Ok(Some(PowerState { mode, delay_minutes, message: scalar(&settings["message"]), condition }))
}
