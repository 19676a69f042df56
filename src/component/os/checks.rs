//! `doctor`'s checks of the machine: the time daemon and DNS.

use std::net::{IpAddr, SocketAddr};

use async_trait::async_trait;
use tokio::net::UdpSocket;

use super::warnings::name_servers;
use crate::component::check::{Check, CheckContext, Finding, Layer, Outcome, TIMEOUT, ask};
use crate::sys::systemd::Unit;

const TIME_DAEMONS: [&str; 5] =
    ["chrony.service", "chronyd.service", "ntp.service", "ntpsec.service", "systemd-timesyncd.service"];
const RESOLV_CONF: &str = "/etc/resolv.conf";
/// The resolver itself tries no more servers than this.
const MAX_NAME_SERVERS: u32 = 3;
/// A DNS query for the root's name servers.
const DNS_QUERY: [u8; 17] = [0x6e, 0x62, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 2, 0, 1];

/// Check `os.time-daemon`: No time synchronization daemon is running.
pub struct TimeDaemon;

#[async_trait]
impl Check for TimeDaemon {
    fn id(&self) -> &'static str {
        "os.time-daemon"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        let units = ask(cx.system.systemd.show_all(&TIME_DAEMONS)).await?;
        if units.iter().any(Unit::is_active) {
            return Ok(Vec::new());
        }
        Ok(vec![
            Finding::warning(Layer::Machine, "clock", "no time daemon runs")
                .fix("start a time sync service such as chrony, or install one with apt-get install chrony"),
        ])
    }
}

/// Check `os.name-servers`: No DNS name server answers.
pub struct NameServers;

async fn query(server: IpAddr) -> std::io::Result<()> {
    let socket = UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
    socket.connect(SocketAddr::new(server, 53)).await?;
    log::debug!("DNS query to {server}");
    socket.send(&DNS_QUERY).await?;
    socket.recv(&mut [0; 512]).await?;
    Ok(())
}

#[async_trait]
impl Check for NameServers {
    fn id(&self) -> &'static str {
        "os.name-servers"
    }

    async fn run(&self, cx: &CheckContext) -> Outcome {
        // A file that cannot be read names no server to the resolver either.
        let servers = name_servers(&cx.root.text(RESOLV_CONF).unwrap_or_default());
        for server in servers.iter().take(MAX_NAME_SERVERS as usize) {
            if let Ok(Ok(())) = tokio::time::timeout(TIMEOUT / MAX_NAME_SERVERS, query(*server)).await {
                return Ok(Vec::new());
            }
        }
        let problem = if servers.is_empty() { "no name server is configured" } else { "no name server answers" };
        Ok(vec![Finding::warning(Layer::Machine, "DNS", problem).fix(format!(
            "correct the nameserver lines in {RESOLV_CONF}, or make sure that this node can reach those servers"
        ))])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::component::check::fixture::{TestNode, told};

    #[tokio::test]
    async fn any_running_time_daemon_will_do() {
        let machine = TestNode::unknown();
        machine.fakes.systemd.add_stopped("chrony.service");
        assert_eq!(told(&machine.findings(TimeDaemon).await), ["clock: no time daemon runs"]);
        machine.fakes.systemd.add_running("ntpsec.service");
        assert!(machine.findings(TimeDaemon).await.is_empty());
    }

    #[tokio::test]
    async fn a_resolver_with_no_server_is_only_a_warning() {
        let machine = TestNode::unknown();
        machine.write(RESOLV_CONF, "search example.test\n");
        let findings = machine.findings(NameServers).await;
        assert_eq!(told(&findings), ["DNS: no name server is configured"]);
        assert!(!findings[0].is_fault());
    }
}
