//! The state of units, read from systemd over D-Bus.
//!
//! `systemctl show` starts a process and fetches every property, which costs far more processor time than the few that
//! are needed. A run asks dozens of times, often while a service needs the processors in order to start.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::bus_message::{Call, FIXED_HEADER, Message, Value, remaining_length};
use super::unit::Unit;
use crate::error::{Error, ErrorKind, Result};

/// systemd's own socket, which is for root alone. It works before dbus-daemon has started, and if that is broken.
const PRIVATE_SOCKET: &str = "/run/systemd/private";
const SYSTEM_BUS: &str = "/run/dbus/system_bus_socket";
const SYSTEMD: &str = "org.freedesktop.systemd1";
/// What systemd replies for a property that this type of unit, or this release, does not have.
const NO_SUCH_PROPERTY: [&str; 2] =
    ["org.freedesktop.DBus.Error.UnknownProperty", "org.freedesktop.DBus.Error.UnknownInterface"];
/// systemd answers nothing while it reloads.
const TIMEOUT: Duration = Duration::from_secs(120);
/// How often a unit is read if it keeps changing meanwhile.
const MAX_READS: usize = 4;
const UNIT_TYPES: [&str; 11] =
    ["Automount", "Device", "Mount", "Path", "Scope", "Service", "Slice", "Socket", "Swap", "Target", "Timer"];

/// A property of a unit: the last part of its interface's name, and its own name.
type Property = (&'static str, &'static str);

const LOAD_STATE: Property = ("Unit", "LoadState");
const FILE_STATE: Property = ("Unit", "UnitFileState");
const LAST_CHANGE: Property = ("Unit", "StateChangeTimestampMonotonic");

/// The state of each of `units`, in their order. A failure is transient.
pub async fn show_all(units: &[&str]) -> Result<Vec<Unit>> {
    let began = Instant::now();
    let read_all = async {
        let mut bus = Bus::connect().await?;
        let mut states = Vec::new();
        for name in units {
            states.push(bus.unit(name).await?);
        }
        io::Result::Ok(states)
    };
    let result = match tokio::time::timeout(TIMEOUT, read_all).await {
        Ok(read) => read.map_err(|error| Error::new(error.to_string())),
        Err(_) => Err(Error::new("it did not answer").kind(ErrorKind::TimedOut)),
    };
    let names = units.join(", ");
    log::debug!("asked systemd about {names} in {} ms", began.elapsed().as_millis());
    result.map_err(|error| error.context(format!("cannot ask systemd about {names}")).transient())
}

fn text(value: Option<Value>) -> String {
    if let Some(Value::Text(text)) = value { text } else { String::new() }
}

fn is_found(load_state: Option<Value>) -> bool {
    text(load_state) != "not-found"
}

/// The number, unless it is 0, which systemd uses for none.
fn number<T: TryFrom<u64>>(value: Option<Value>) -> Option<T> {
    match value {
        Some(Value::Number(number)) if number > 0 => number.try_into().ok(),
        _ => None,
    }
}

/// A connection that reaches systemd.
struct Bus {
    socket: BufReader<UnixStream>,
    /// The serial number of the last call.
    serial: u32,
}

impl Bus {
    async fn connect() -> io::Result<Self> {
        let user = nix::unistd::geteuid();
        let path = if user.is_root() { PRIVATE_SOCKET } else { SYSTEM_BUS };
        let socket = UnixStream::connect(path).await.map_err(|error| io::Error::other(format!("{path}: {error}")))?;
        let mut bus = Self { socket: BufReader::new(socket), serial: 0 };
        // systemd may overlook a call that it reads together with BEGIN, so none is sent before the login's answer.
        let login = format!("\0AUTH EXTERNAL {}\r\nBEGIN\r\n", hex::encode(user.to_string()));
        bus.socket.write_all(login.as_bytes()).await?;
        let mut answer = String::new();
        bus.socket.read_line(&mut answer).await?;
        if !answer.starts_with("OK ") {
            return Err(io::Error::other(format!("{path} did not accept the login")));
        }
        if !user.is_root() {
            let (name, path) = ("org.freedesktop.DBus", "/org/freedesktop/DBus");
            let hello = bus.encode(&Call { destination: name, path, interface: name, method: "Hello", arguments: &[] });
            bus.socket.write_all(&hello).await?;
        }
        Ok(bus)
    }

    fn encode(&mut self, call: &Call<'_>) -> Vec<u8> {
        self.serial += 1;
        call.encode(self.serial)
    }

    async fn receive(&mut self) -> io::Result<Message> {
        let malformed = || io::Error::other("its reply is malformed");
        let mut header = [0; FIXED_HEADER];
        self.socket.read_exact(&mut header).await?;
        let mut bytes = header.to_vec();
        bytes.resize(FIXED_HEADER + remaining_length(&header).ok_or_else(malformed)?, 0);
        self.socket.read_exact(&mut bytes[FIXED_HEADER..]).await?;
        Message::decode(&bytes).ok_or_else(malformed)
    }

    /// Each property has a reply of its own, so the unit is read again if its state changed between them.
    async fn unit(&mut self, name: &str) -> io::Result<Unit> {
        for _ in 1..MAX_READS {
            if let (unit, true) = self.read_unit(name).await? {
                return Ok(unit);
            }
        }
        Ok(self.read_unit(name).await?.0)
    }

    /// The unit, and whether it stayed in one state while it was read.
    async fn read_unit(&mut self, name: &str) -> io::Result<(Unit, bool)> {
        let Location { name, path, unit_type } = locate(name);
        if !self.is_in_memory(&name).await? {
            // systemd reads its files anew for each question, so it is asked only what the files decide.
            let [load_state, file_state] = self.get(&path, [LOAD_STATE, FILE_STATE]).await?;
            let (state, sub_state) = ("inactive".into(), "dead".into());
            let unit = Unit {
                loaded: is_found(load_state),
                state,
                sub_state,
                file_state: text(file_state),
                ..Unit::default()
            };
            return Ok((unit, true));
        }
        let properties = [
            LAST_CHANGE,
            LOAD_STATE,
            FILE_STATE,
            ("Unit", "ActiveState"),
            ("Unit", "SubState"),
            ("Unit", "NeedDaemonReload"),
            ("Unit", "Job"),
            (unit_type, "Result"),
            ("Service", "NRestarts"),
            ("Service", "ExecMainStartTimestampMonotonic"),
            ("Service", "MainPID"),
            LAST_CHANGE,
        ];
        let [changed, load_state, file_state, state, sub_state, details @ ..] = self.get(&path, properties).await?;
        let [needs_reload, job, result, restarts, started, main_pid, changed_since] = details;
        let unit = Unit {
            loaded: is_found(load_state),
            is_in_memory: true,
            state: text(state),
            sub_state: text(sub_state),
            file_state: text(file_state),
            needs_reload: number::<u32>(needs_reload).is_some(),
            has_job: number::<u32>(job).is_some(),
            ended_badly: !matches!(text(result).as_str(), "" | "success"),
            restarts: number(restarts).unwrap_or(0),
            started: number(started).map(Duration::from_micros),
            main_pid: number(main_pid),
        };
        Ok((unit, changed == changed_since))
    }

    /// Whether systemd holds the unit. It forgets one that is stopped, has not failed and is named by no other.
    async fn is_in_memory(&mut self, name: &str) -> io::Result<bool> {
        let (path, interface) = ("/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager");
        let call = self.encode(&Call { destination: SYSTEMD, path, interface, method: "GetUnit", arguments: &[name] });
        self.socket.write_all(&call).await?;
        loop {
            match self.receive().await? {
                Message::Return { serial, .. } if serial == u64::from(self.serial) => return Ok(true),
                // Any other error comes again with the properties.
                Message::Error { name, .. } => return Ok(name != "org.freedesktop.systemd1.NoSuchUnit"),
                _ => {}
            }
        }
    }

    /// The values of these properties of one object, in their order. The questions are all sent at once.
    async fn get<const N: usize>(&mut self, path: &str, properties: [Property; N]) -> io::Result<[Option<Value>; N]> {
        let (mut calls, mut unanswered) = (Vec::new(), BTreeMap::new());
        for (index, (owner, name)) in properties.into_iter().enumerate() {
            let arguments = &[&format!("{SYSTEMD}.{owner}"), name];
            let interface = "org.freedesktop.DBus.Properties";
            calls.extend(self.encode(&Call { destination: SYSTEMD, path, interface, method: "Get", arguments }));
            unanswered.insert(u64::from(self.serial), index);
        }
        self.socket.write_all(&calls).await?;
        let mut values = [const { None }; N];
        while !unanswered.is_empty() {
            let (serial, value) = match self.receive().await? {
                Message::Return { serial, value } => (serial, value),
                Message::Error { serial, name, .. } if NO_SUCH_PROPERTY.contains(&name.as_str()) => (serial, None),
                Message::Error { name, text, .. } => return Err(io::Error::other(format!("{text} ({name})"))),
                // systemd sends its signals to everyone on its own socket.
                Message::Signal => continue,
            };
            if let Some(index) = unanswered.remove(&serial) {
                values[index] = value;
            }
        }
        Ok(values)
    }
}

/// How systemd knows a unit.
struct Location {
    /// Its name, with its type.
    name: String,
    /// The path of its object.
    path: String,
    unit_type: &'static str,
}

/// As for `systemctl`, a name with no type is a service's.
fn locate(name: &str) -> Location {
    let has_suffix = |unit_type: &&str| name.ends_with(&format!(".{}", unit_type.to_lowercase()));
    let Some(unit_type) = UNIT_TYPES.into_iter().find(has_suffix) else { return locate(&format!("{name}.service")) };
    let mut path = "/org/freedesktop/systemd1/unit/".to_owned();
    for (index, byte) in name.bytes().enumerate() {
        if byte.is_ascii_alphabetic() || (byte.is_ascii_digit() && index > 0) {
            path.push(byte.into());
        } else {
            path += &format!("_{byte:02x}");
        }
    }
    Location { name: name.into(), path, unit_type }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_units_object_is_named_as_systemd_escapes_it() {
        for (name, object, unit_type) in [
            ("kubelet.service", "kubelet_2eservice", "Service"),
            ("etcd3.5", "etcd3_2e5_2eservice", "Service"),
            (r"2fa-a\x2db.mount", "_32fa_2da_5cx2db_2emount", "Mount"),
            ("a_b@c.timer", "a_5fb_40c_2etimer", "Timer"),
        ] {
            let found = locate(name);
            assert_eq!((found.path, found.unit_type), (format!("/org/freedesktop/systemd1/unit/{object}"), unit_type));
        }
    }
}
