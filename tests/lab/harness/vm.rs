//! A QEMU machine on the lab's network, reached by SSH.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::{Lab, Output, eventually_within, run_directory};

/// How long the host waits for a guest. It is there to end a hang, and emulation on a busy machine is very slow.
pub const TIMEOUT: Duration = Duration::from_secs(3600);

/// Emulation on a clock that counts the guest's instructions, one a nanosecond.
///
/// On the host's clock, a slow host makes the guest miss its own timeouts: the API server exits unless it has started
/// up a minute after it began to serve. On this one the guest is equally fast on every host. The emulator then has one
/// thread, so a second processor would only spin on the first one's locks.
const EMULATED: &str = "-accel tcg -icount shift=0 -smp 1 -cpu max,la57=off";

/// It is behind QEMU's own router, by default with the address of the first master.
pub struct Vm<'a> {
    lab: &'a Lab,
    directory: TempDir,
    port: u16,
    uuid: String,
    /// The first three numbers of its address, which ends in 5.
    pub subnet: &'static str,
    qemu: Option<Child>,
}

impl Lab {
    pub fn vm(&self) -> Vm<'_> {
        let uuid = format!("{:08x}-0000-4000-8000-000000000000", fastrand::u32(..));
        let directory = TempDir::new_in(run_directory()).unwrap();
        let vm =
            Vm { lab: self, directory, port: fastrand::u16(10_000..30_000), uuid, subnet: "10.240.255", qemu: None };
        vm.beside("ssh-keygen -q -t rsa -b 2048 -m PEM -N '' -f key");
        vm
    }
}

impl Vm<'_> {
    /// A command in the VM's directory, on the lab's switch.
    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new("nsenter");
        command.arg(format!("--net={}", self.lab.namespace)).args(words).current_dir(&self.directory);
        command
    }

    /// Runs a script there, to make or look at the VM's disks.
    #[track_caller]
    pub fn beside(&self, script: &str) -> String {
        Output::of(&mut self.command(&["bash", "-euo", "pipefail", "-c", script])).exits(0).stdout.trim().into()
    }

    pub fn save(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.directory.path().join(name), content).unwrap();
    }

    pub fn public_key(&self) -> String {
        self.beside("cat key.pub")
    }

    /// Makes `disc.iso`, in UDF or in ISO 9660 alone.
    pub fn make_disc(&self, ovf: &str, is_udf: bool) {
        self.save("ovf-env.xml", ovf);
        self.beside(&format!("genisoimage -quiet {} -o disc.iso ovf-env.xml", if is_udf { "-udf" } else { "-r" }));
    }

    /// Cuts the power if it is on, starts with these further arguments, and waits for SSH.
    pub fn start(&mut self, hardware: &str) {
        self.power_on(hardware);
        self.eventually("true");
    }

    /// Waits until the serial console has shown `text`.
    pub fn console_shows(&self, text: &str) {
        eventually_within(TIMEOUT, || {
            let console = fs::read(self.directory.path().join("console.log")).unwrap_or_default();
            if String::from_utf8_lossy(&console).contains(text) {
                Ok(())
            } else {
                Err(format!("no {text} on the console"))
            }
        });
    }

    /// As `start`, but it waits for nothing.
    pub fn power_on(&mut self, hardware: &str) {
        self.cut_power();
        let Self { port, uuid, subnet, .. } = self;
        // Not KVM by default: a machine may offer it and then fail to emulate the guest.
        let processor = match std::env::var("NODEBOOT_VM_ACCEL") {
            Ok(accelerator) if accelerator != "tcg" => format!("-accel {accelerator} -smp 2 -cpu max"),
            _ => EMULATED.to_owned(),
        };
        let line = format!(
            "exec qemu-system-x86_64 {processor} -m 3G -nodefaults -display none \
             -serial file:console.log -uuid {uuid} -smbios type=3,asset=7783-7084-3265-9085-8269-3286-77 \
             -netdev user,id=net,net={subnet}.0/24,dhcpstart={subnet}.5,hostfwd=tcp:127.0.0.1:{port}-:22 \
             -device virtio-net,netdev=net -device virtio-rng {hardware} 2>qemu.log"
        );
        self.qemu = Some(self.command(&["setpriv", "--pdeathsig", "KILL", "sh", "-c", &line]).spawn().unwrap());
    }

    pub fn cut_power(&mut self) {
        if let Some(mut qemu) = self.qemu.take() {
            qemu.kill().unwrap();
            qemu.wait().unwrap();
        }
    }

    /// Runs a bash script as root, through the admin's key and sudo.
    pub fn run(&self, script: &str) -> Output {
        let ssh = format!(
            "timeout {} ssh -F none -i key -p {} -o StrictHostKeyChecking=no -o UserKnownHostsFile=known_hosts \
             -o BatchMode=yes -o ConnectTimeout=300 -o LogLevel=error labadmin@127.0.0.1 sudo bash -euo pipefail",
            TIMEOUT.as_secs(),
            self.port
        );
        let mut command = self.command(&ssh.split_whitespace().collect::<Vec<_>>());
        let mut ssh = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let _ = ssh.stdin.take().unwrap().write_all(format!("{{ {script}\n}} </dev/null").as_bytes());
        Output::new(script.chars().take(300).collect(), &ssh.wait_with_output().unwrap())
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run(script).exits(0).stdout.trim().into()
    }

    #[track_caller]
    pub fn eventually(&self, script: &str) -> String {
        eventually_within(TIMEOUT, || match self.run(script) {
            output if output.code == Some(0) => Ok(output.stdout.trim().to_owned()),
            output => Err(output.to_string()),
        })
    }
}

impl Drop for Vm<'_> {
    fn drop(&mut self) {
        self.cut_power();
        if std::thread::panicking() {
            let logs = Output::of(&mut self.command(&["tail", "-n", "60", "qemu.log", "console.log"]));
            eprintln!("---- logs of the VM ----\n{}", logs.stdout);
        }
    }
}
