//! What follows the last stage, once its record is saved: `final_message` and `power_state`.

use std::time::SystemTime;

use super::record::BootRecord;
use crate::error::{Error, Result};
use crate::resource::once::OnceKey;
use crate::spec::machine::{PowerState, variables};
use crate::sys::process::Command;
use crate::sys::root::Root;
use crate::sys::store::ledger::Ledger;
use crate::sys::system::System;

/// The final message, with cloud-init's variables in either case and in Jinja's spelling.
pub fn message(template: &str, root: &Root, record: &BootRecord) -> String {
    let uptime = root.text("/proc/uptime").unwrap_or_default();
    let values = [
        ("datasource", format!("DataSource{}", record.platform)),
        ("timestamp", httpdate::fmt_http_date(SystemTime::now()).replace("GMT", "+0000")),
        ("uptime", uptime.split(' ').next().unwrap_or_default().into()),
        ("version", env!("CARGO_PKG_VERSION").into()),
    ];
    let is_header = |line: &&str| line.replace(' ', "") == "##template:jinja";
    let mut text = template.lines().skip_while(is_header).collect::<Vec<_>>().join("\n");
    for (name, value) in values {
        for name in [name.to_owned(), name.to_uppercase()] {
            text = variables::fill(&text, &name, &value);
            text = text.replace(&format!("{{{{{name}}}}}"), &value).replace(&format!("{{{{ {name} }}}}"), &value);
        }
    }
    text
}

/// Shuts the machine down or restarts it, if the condition holds. That is decided once for each instance.
pub async fn change_power(power: &PowerState, instance_id: &str, root: &Root, system: &System) -> Result<()> {
    let key = OnceKey::PowerState.entry(instance_id);
    if Ledger::has(root, &key)? {
        return Ok(());
    }
    // First, or a machine that restarts at once would do so for ever.
    Ledger::add(root, &key)?;
    if let [program, arguments @ ..] = &power.condition[..] {
        match system.output(&Command::new(program).args(arguments).slow()).await?.code {
            Some(0) => {}
            Some(1) => return Ok(()),
            _ => {
                return Err(Error::new(
                    "the condition command exited with a code other than 0 or 1, so the machine was not shut down \
                     or rebooted",
                ));
            }
        }
    }
    let time = if power.delay_minutes == 0 { "now".into() } else { format!("+{}", power.delay_minutes) };
    let shutdown = Command::new("shutdown").arg(format!("--{}", power.mode.name()));
    system.run(&shutdown.args(["--", &time]).args(&power.message)).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::spec::machine::PowerMode;

    #[test]
    fn a_message_has_its_variables_in_each_spelling() {
        let machine = Fixture::new();
        machine.write("/proc/uptime", "12.5 40.1\n");
        let filled = |template| message(template, &machine.cx.root, &BootRecord::default());
        assert_eq!(filled("up $UPTIME ${uptime}s, $datasource, $5"), "up 12.5 12.5s, DataSourceNone, $5");
        assert_eq!(filled("## template: jinja\nup {{ uptime }}"), "up 12.5");
    }

    #[tokio::test]
    async fn the_machine_restarts_once_and_only_if_the_condition_exits_0() {
        let message = Some("-bye".into());
        let power = PowerState { mode: PowerMode::Reboot, delay_minutes: 2, message, condition: vec!["ask".into()] };
        for (code, calls) in [(0, vec!["ask", "shutdown --reboot -- +2 -bye"]), (1, vec!["ask"]), (2, vec!["ask"])] {
            let machine = Fixture::new();
            machine.programs.fails("ask", code, "");
            let change = || change_power(&power, "vm-1", &machine.cx.root, &machine.cx.system);
            assert_eq!(change().await.is_ok(), code < 2);
            change().await.unwrap();
            assert_eq!(machine.programs.calls(), calls);
        }
    }
}
