//! Where the scheduler, the controller manager and kube-proxy serve their health, going by their flags.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use reqwest::{Client, StatusCode};

use crate::error::{Error, Result, ResultExt};
use crate::fetch::http;
use crate::spec::{Pairs, Version};

const TIMEOUT: Duration = Duration::from_secs(3);

/// The URL of a program's health endpoint. `None` if it has none, or its flags do not tell where.
pub fn url(program: &str, flags: &Pairs, version: &Version) -> Option<String> {
    match program {
        "kube-scheduler" => secure_url(flags, 10259),
        "kube-controller-manager" => secure_url(flags, 10257),
        "kube-proxy" => kube_proxy_url(flags, version),
        _ => None,
    }
}

/// The URL of `/healthz` on a program's HTTPS port.
pub fn secure_url(flags: &Pairs, default_port: u16) -> Option<String> {
    let port = flags.value("secure-port").map_or(Some(default_port), |port| port.parse().ok())?;
    let address = flags.value("bind-address").unwrap_or("0.0.0.0").parse().ok()?;
    Some(format!("https://{}/healthz", reachable(SocketAddr::new(address, port))?))
}

fn kube_proxy_url(flags: &Pairs, version: &Version) -> Option<String> {
    // With a config file, it ignores these flags.
    if flags.contains_key("config") {
        return None;
    }
    let port = flags.value("healthz-port").map_or(Some(10256), |port| port.parse().ok())?;
    let address = flags.get("healthz-bind-address").map_or("0.0.0.0", String::as_str);
    let address = address.parse().ok().or_else(|| Some(SocketAddr::new(address.parse().ok()?, port)))?;
    // Since there is a /livez, /healthz also fails on a node that is about to be deleted.
    let path = if version.is_at_least(1, 28) { "livez" } else { "healthz" };
    Some(format!("http://{}/{path}", reachable(address)?))
}

/// The address at which a program that listens on `address` is reached. Port 0 turns the listener off.
fn reachable(mut address: SocketAddr) -> Option<SocketAddr> {
    if address.ip().is_unspecified() {
        address.set_ip(IpAddr::V4(Ipv4Addr::LOCALHOST));
    }
    (address.port() != 0).then_some(address)
}

/// Asks a health endpoint. A failure is transient.
pub async fn require_healthy(url: &str) -> Result<()> {
    // These programs make their own certificates, in memory. The request carries no credentials.
    let client = Client::builder().no_proxy().timeout(TIMEOUT).tls_danger_accept_invalid_certs(true);
    let client = client.build().with_context(|| "cannot set up HTTP")?;
    let response = http::send(client.get(url)).await.map_err(|error| error.context(url).transient())?;
    match response.status() {
        // One that is set to ask who is there is serving all the same.
        StatusCode::OK | StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Ok(()),
        status => Err(Error::new(format!("{url} returned {status}")).transient()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_endpoint_follows_the_flags() {
        let version = Version::try_from("1.34.3".to_owned()).unwrap();
        for (program, flag, expected) in [
            ("kube-scheduler", ("v", "2"), Some("https://127.0.0.1:10259/healthz")),
            ("kube-scheduler", ("bind-address", "fd00::5"), Some("https://[fd00::5]:10259/healthz")),
            ("kube-controller-manager", ("secure-port", "9"), Some("https://127.0.0.1:9/healthz")),
            ("kube-controller-manager", ("secure-port", "0"), None),
            ("kube-proxy", ("healthz-bind-address", "0.0.0.0:9"), Some("http://127.0.0.1:9/livez")),
            ("kube-proxy", ("healthz-bind-address", "10.0.0.5"), Some("http://10.0.0.5:10256/livez")),
            ("kube-proxy", ("healthz-bind-address", ""), None),
            ("kube-proxy", ("config", "/proxy.yaml"), None),
            ("web", ("secure-port", "9"), None),
        ] {
            assert_eq!(url(program, &Pairs::from_iter([flag]), &version).as_deref(), expected, "{program} {flag:?}");
        }
    }
}
