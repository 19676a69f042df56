//! What happens once a boot has ended.

/// The last words and the last act of a boot.
#[derive(Clone, Default)]
pub struct Ending {
    /// It may hold variables such as `$UPTIME`.
    pub message: Option<String>,
    pub power: Option<PowerState>,
}

/// A shutdown or restart, which happens once for each instance.
#[derive(Clone)]
pub struct PowerState {
    pub mode: PowerMode,
    pub delay_minutes: u32,
    /// What logged-in users are told.
    pub message: Option<String>,
    /// A program and its arguments, which must exit 0. It is empty if there is no condition.
    pub condition: Vec<String>,
}

/// What becomes of the machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PowerMode {
    Halt,
    PowerOff,
    Reboot,
}

impl PowerMode {
    /// Every mode.
    pub const ALL: [Self; 3] = [Self::Halt, Self::PowerOff, Self::Reboot];

    /// Its name in cloud-config, which is also that of `shutdown`'s option.
    pub fn name(self) -> &'static str {
        match self {
            Self::Halt => "halt",
            Self::PowerOff => "poweroff",
            Self::Reboot => "reboot",
        }
    }
}
