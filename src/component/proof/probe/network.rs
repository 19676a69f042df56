//! Requests that are made from a pod's network, or from the host's to compare.

use std::fs::File;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sched::{CloneFlags, setns};
use tokio::net::UdpSocket;
use tokio::sync::oneshot;

use crate::error::{Error, Result, ResultExt};

/// How long one request may take.
const TIMEOUT: Duration = Duration::from_secs(2);
const HEADER_LENGTH: usize = 12;

/// The network that a request comes from.
#[derive(Clone)]
pub enum Origin {
    Host,
    /// The namespace that this file stands for.
    Pod(PathBuf),
}

fn run_in<T>(namespace: &Path, request: impl Future<Output = Result<T>>) -> Result<T> {
    let failure = || "cannot enter the pod's network namespace";
    setns(File::open(namespace).with_context(failure)?, CloneFlags::CLONE_NEWNET).with_context(failure)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build().with_context(failure)?.block_on(request)
}

impl Origin {
    /// Makes a request from here. For a pod it runs on a thread of its own, since entering a namespace moves the thread.
    pub async fn request<T: Send + 'static>(
        &self,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let request =
            async { tokio::time::timeout(TIMEOUT, request).await.map_err(|_| Error::new("there is no answer"))? };
        let Self::Pod(namespace) = self.clone() else { return request.await };
        let (sender, receiver) = oneshot::channel();
        let thread = std::thread::Builder::new().spawn(move || drop(sender.send(run_in(&namespace, request))));
        thread.with_context(|| "cannot start a thread")?;
        receiver.await.with_context(|| "the request ended unexpectedly")?
    }
}

/// What a DNS server has said of a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Found,
    /// It has no address for it, or has failed.
    NotFound,
}

fn question(id: u16, name: &str, is_ipv6: bool) -> Vec<u8> {
    // Recursion is asked for, and one question follows.
    let mut packet = [id.to_be_bytes(), [1, 0], [0, 1], [0, 0], [0, 0], [0, 0]].concat();
    for label in name.split('.').filter(|label| !label.is_empty()) {
        packet.push(label.len() as u8);
        packet.extend(label.bytes());
    }
    packet.extend([0, 0, if is_ipv6 { 28 } else { 1 }, 0, 1]);
    packet
}

/// Asks a DNS server for the address of `name`, in the server's own family.
pub async fn resolve(server: SocketAddr, name: String) -> Result<Answer> {
    let exchange = async {
        let socket = UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
        socket.connect(server).await?;
        let question = question(fastrand::u16(..), &name, server.is_ipv6());
        socket.send(&question).await?;
        let mut reply = [0; 512];
        while socket.recv(&mut reply).await? < HEADER_LENGTH || reply[..2] != question[..2] {}
        let (code, answers) = (reply[3] & 0xf, u16::from_be_bytes([reply[6], reply[7]]));
        std::io::Result::Ok(if code == 0 && answers > 0 { Answer::Found } else { Answer::NotFound })
    };
    exchange.await.with_context(|| server)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_reply_with_an_address_finds_a_name() {
        for (code, answers, expected) in [(0, 1, Answer::Found), (0, 0, Answer::NotFound), (3, 0, Answer::NotFound)] {
            let server = UdpSocket::bind("127.0.0.1:0").await.unwrap();
            let serve = async {
                let mut packet = [0; 512];
                let (length, client) = server.recv_from(&mut packet).await.unwrap();
                assert_eq!(&packet[HEADER_LENGTH..length], b"\x01a\x02bc\0\0\x01\0\x01");
                (packet[3], packet[7]) = (code, answers);
                server.send_to(&packet[..length], client).await.unwrap();
            };
            let (answer, ()) = tokio::join!(resolve(server.local_addr().unwrap(), "a.bc.".into()), serve);
            assert_eq!(answer.unwrap(), expected);
        }
    }
}
