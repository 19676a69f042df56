//! What Azure's guest agent needs in order to accept a VM that it has not provisioned itself.

use crate::builder::encode;
use crate::builder::first_boot::BootBuilder;
use crate::error::Result;
use crate::input::ovf;
use crate::resource::file::File;
use crate::resource::once::FileTopic;
use crate::spec::Problems;
use crate::spec::machine::Instance;
use crate::sys::root::{Attributes, Root};

/// waagent's settings.
pub const CONFIG: &str = "/etc/waagent.conf";
/// waagent is to leave provisioning and the resource disk to us, and go on to run extensions.
const SETTINGS: [(&str, &str); 5] = [
    ("Provisioning.Agent", "Provisioning.Agent=cloud-init"),
    ("Provisioning.Enabled", "Provisioning.Enabled=n"),
    ("Provisioning.UseCloudInit", "Provisioning.UseCloudInit=y"),
    ("ResourceDisk.Format", "ResourceDisk.Format=n"),
    ("ResourceDisk.EnableSwap", "ResourceDisk.EnableSwap=n"),
];

/// The first line of an `ovf-env.xml` that came from no disc. It is stored on VMs, and must never change.
const STAND_IN_MARK: &str = "<!-- nodeboot stand-in, version 1: no provisioning disc could be read. -->";

/// Adds the step that edits waagent's settings, if the image has waagent.
pub fn add_settings(plan: &mut BootBuilder<'_>) {
    let settings = File::edited(CONFIG, |text| Some(encode::with_lines(text?, &SETTINGS)));
    plan.default_file(FileTopic::Cloud, settings);
}

/// Whether the saved `ovf-env.xml` is one that [`stand_in_for_disc`] wrote.
pub fn has_stand_in_for_disc(root: &Root) -> bool {
    root.text(ovf::SAVED).is_some_and(|text| text.starts_with(STAND_IN_MARK))
}

/// Writes the least `ovf-env.xml` that waagent accepts, if no disc gave one.
///
/// Without it waagent runs no extension for 30 minutes, and then reports that provisioning failed.
pub fn stand_in_for_disc(instance: &Instance, root: &Root, problems: &mut Problems) -> Result<()> {
    if root.exists(ovf::SAVED) && !has_stand_in_for_disc(root) {
        return Ok(());
    }
    let document = least_document(instance);
    if root.read(ovf::SAVED.as_ref())?.as_deref() != Some(document.as_bytes()) {
        problems.warn("ovf-env.xml", "no provisioning disc could be read, so the VM has no custom data or password");
        root.write(ovf::SAVED.as_ref(), Attributes::mode(0o600), document.as_bytes())?;
    }
    Ok(())
}

fn least_document(instance: &Instance) -> String {
    // waagent refuses an empty element, and uses neither name.
    let hostname = encode::xml_text(instance.hostname.as_deref().unwrap_or("unknown"));
    let admin = encode::xml_text(instance.admin.as_deref().unwrap_or("unknown"));
    format!(
        r#"{STAND_IN_MARK}
<Environment xmlns="http://schemas.dmtf.org/ovf/environment/1" xmlns:wa="http://schemas.microsoft.com/windowsazure">
  <wa:ProvisioningSection>
    <wa:Version>1.0</wa:Version>
    <wa:LinuxProvisioningConfigurationSet>
      <wa:HostName>{hostname}</wa:HostName>
      <wa:UserName>{admin}</wa:UserName>
    </wa:LinuxProvisioningConfigurationSet>
  </wa:ProvisioningSection>
  <wa:PlatformSettingsSection>
    <wa:PlatformSettings><wa:ProvisionGuestAgent>true</wa:ProvisionGuestAgent></wa:PlatformSettings>
  </wa:PlatformSettingsSection>
</Environment>
"#
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;

    fn stand_in(machine: &Fixture, hostname: &str) -> usize {
        let instance = Instance { hostname: Some(hostname.into()), ..Instance::default() };
        let mut problems = Problems::default();
        stand_in_for_disc(&instance, &machine.cx.root, &mut problems).unwrap();
        problems.warnings.len()
    }

    #[test]
    fn a_stand_in_follows_the_vm_and_is_warned_of_once() {
        let machine = Fixture::new();
        assert_eq!(["first", "first", "a<b"].map(|hostname| stand_in(&machine, hostname)), [1, 0, 1]);
        let saved = machine.cx.root.text(ovf::SAVED).unwrap();
        assert_eq!(ovf::read(saved.as_bytes()).unwrap().instance.hostname.as_deref(), Some("a<b"));
    }

    #[test]
    fn the_copy_of_a_real_disc_is_left_alone() {
        let machine = Fixture::new();
        machine.write(ovf::SAVED, "<Environment/>");
        assert_eq!(stand_in(&machine, "first"), 0);
        assert_eq!(machine.cx.root.text(ovf::SAVED).unwrap(), "<Environment/>");
    }
}
