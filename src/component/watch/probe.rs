//! Asks a service whether it is alive. Unlike a proof of health, any reply will do: a restart cures neither a refused
//! certificate nor a lost quorum.

use std::io;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::component::control_plane::client::Server;
use crate::component::runtime::cri::{Cri, Refusal};
use crate::component::runtime::socket_places::DOCKER_SOCKET;
use crate::error::{Error, ErrorKind, Result, ResultExt};
use crate::fetch::http::{self, HttpConfig};
use crate::sys::listeners;
use crate::sys::root::Root;

/// How a service has failed to answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    /// It takes the connection, and says nothing.
    Silent,
    /// It says that it is not healthy.
    Unhealthy,
    /// It does not serve at that address.
    NotServing,
    /// Something between us and it, such as a firewall, is in the way.
    Unreachable,
}

/// A path on one of the node's own servers. The connection is kept, for a handshake costs more than the request.
pub struct Endpoint {
    server: Server,
    host: String,
    port: u16,
    path: &'static str,
}

impl Endpoint {
    /// `path` on the server at `url`.
    pub fn new(url: &str, tls: &HttpConfig, path: &'static str) -> Result<Self> {
        let parsed: url::Url = url.parse().with_context(|| format!("{url} is not a URL"))?;
        let host = parsed.host_str().unwrap_or_default().trim_matches(['[', ']']).into();
        Ok(Self { server: Server::new(url, tls)?, host, port: parsed.port_or_known_default().unwrap_or(0), path })
    }

    /// `None` if the server says within `patience` that it is healthy. Any other reply is [`Failure::Unhealthy`].
    pub async fn health(&self, root: &Root, patience: Duration) -> Option<Failure> {
        let is_silent = match timeout(patience, self.server.require_healthy(self.path)).await {
            Ok(Ok(())) => return None,
            Ok(Err(error)) => error.kind == ErrorKind::TimedOut,
            Err(_) => true,
        };
        // The kernel takes a connection for a process that hangs.
        Some(match timeout(patience, TcpStream::connect((&*self.host, self.port))).await {
            Ok(Ok(_)) if is_silent => Failure::Silent,
            Ok(Ok(_)) => Failure::Unhealthy,
            Ok(Err(error)) if error.kind() == io::ErrorKind::ConnectionRefused && !is_listened_on(root, self.port) => {
                Failure::NotServing
            }
            _ => Failure::Unreachable,
        })
    }

    /// `None` if the server replies at all, be it only to turn us away.
    pub async fn liveness(&self, root: &Root, patience: Duration) -> Option<Failure> {
        self.health(root, patience).await.filter(|failure| *failure != Failure::Unhealthy)
    }
}

/// Whether a socket listens on this port, at any address.
fn is_listened_on(root: &Root, port: u16) -> bool {
    listeners::all(root).unwrap_or_default().iter().any(|listener| listener.address.port() == port)
}

/// The way to ask the runtime.
pub enum RuntimeProbe {
    Cri(Cri),
    /// Docker's own API, for starting its command-line client would cost more than all else that `watch` does.
    Docker(reqwest::Client),
}

impl RuntimeProbe {
    /// The probe of this machine's Docker.
    pub fn docker(root: &Root) -> Result<Self> {
        let client = HttpConfig::default().socket_client(&root.join(DOCKER_SOCKET))?;
        Ok(Self::Docker(client))
    }

    /// `None` if the runtime replies at all within `patience`.
    pub async fn liveness(&self, patience: Duration) -> Option<Failure> {
        let failure_of = |error: Error| match Refusal::of(&error) {
            Some(Refusal::NotListening) => Some(Failure::NotServing),
            _ if error.kind == ErrorKind::TimedOut => Some(Failure::Silent),
            _ => None,
        };
        let ask = async {
            match self {
                Self::Cri(cri) => cri.status().await.err().and_then(failure_of),
                Self::Docker(client) => {
                    match http::send_raw(client.get("http://docker/containers/json?limit=1")).await {
                        Ok(response) => http::body(response).await.err().and_then(failure_of),
                        Err(error) => error.is_connect().then_some(Failure::NotServing),
                    }
                }
            }
        };
        timeout(patience, ask).await.unwrap_or(Some(Failure::Silent))
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::UnixListener;

    use super::*;
    use crate::component::check::fixture::TestNode;

    const LONG: Duration = Duration::from_secs(60);

    fn endpoint(scheme: &str, port: u16) -> Endpoint {
        Endpoint::new(&format!("{scheme}://127.0.0.1:{port}"), &HttpConfig::default(), "/healthz").unwrap()
    }

    #[tokio::test]
    async fn a_server_that_takes_the_connection_and_says_nothing_is_silent() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = endpoint("https", listener.local_addr().unwrap().port());
        assert_eq!(endpoint.liveness(&TestNode::unknown().cx.root, LONG).await, Some(Failure::Silent));
    }

    #[tokio::test]
    async fn a_server_with_which_no_handshake_succeeds_is_alive() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = endpoint("https", listener.local_addr().unwrap().port());
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let _ = stream.write_all(b"not TLS").await;
            }
        });
        assert_eq!(endpoint.liveness(&TestNode::unknown().cx.root, LONG).await, None);
    }

    #[tokio::test]
    async fn a_refusal_at_a_port_that_is_listened_on_is_the_firewalls() {
        // Bound, so that no other test gets the port, and not listening.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let port = socket.local_addr().unwrap().port();
        let (machine, endpoint) = (TestNode::unknown(), endpoint("http", port));
        assert_eq!(endpoint.health(&machine.cx.root, LONG).await, Some(Failure::NotServing));
        machine.write("/proc/net/tcp", format!("sl local\n 0: 0100007F:{port:04X} 0:0 0A 0:0 0:0 0 0 0 99 1"));
        assert_eq!(endpoint.health(&machine.cx.root, LONG).await, Some(Failure::Unreachable));
    }

    #[tokio::test]
    async fn docker_is_asked_at_its_socket() {
        let machine = TestNode::unknown();
        let probe = RuntimeProbe::docker(&machine.cx.root).unwrap();
        assert_eq!(probe.liveness(LONG).await, Some(Failure::NotServing));

        machine.write("/run/docker.pid", "");
        let listener = UnixListener::bind(machine.cx.root.join(DOCKER_SOCKET)).unwrap();
        let answer = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_buf(&mut Vec::with_capacity(4096)).await.unwrap();
            stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n[]").await.unwrap();
        };
        assert_eq!(tokio::join!(probe.liveness(LONG), answer).0, None);
        assert_eq!(probe.liveness(Duration::from_millis(10)).await, Some(Failure::Silent));
    }
}
