//! An HTTP/1.1 or HTTPS server whose replies, good and bad, a test scripts path by path.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::pki::Identity;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    CutAfter(usize),
    StallAfter(usize),
    Silence,
}

#[derive(Clone)]
pub struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    body: Arc<Vec<u8>>,
    fault: Fault,
    bytes_per_second: Option<usize>,
    honours_range: bool,
}

impl Reply {
    pub fn status(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: Arc::default(),
            fault: Fault::None,
            bytes_per_second: None,
            honours_range: true,
        }
    }

    /// 200 with this body, or 206 with the rest of it when the request has `Range: bytes=N-`.
    pub fn ok(body: impl Into<Vec<u8>>) -> Self {
        Self::status(200).body(body)
    }

    /// Takes the request and never answers.
    pub fn silence() -> Self {
        Self { fault: Fault::Silence, ..Self::status(200) }
    }

    pub fn json(body: &serde_json::Value) -> Self {
        Self::ok(body.to_string()).header("Content-Type", "application/json")
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: Arc::new(body.into()), ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Promises the whole body, and closes the connection after this many bytes.
    pub fn cut_after(self, bytes: usize) -> Self {
        Self { fault: Fault::CutAfter(bytes), ..self }
    }

    /// Promises the whole body, and goes quiet after this many bytes.
    pub fn stall_after(self, bytes: usize) -> Self {
        Self { fault: Fault::StallAfter(bytes), ..self }
    }

    pub fn throttle(self, bytes_per_second: usize) -> Self {
        Self { bytes_per_second: Some(bytes_per_second), ..self }
    }

    pub fn ignore_range(self) -> Self {
        Self { honours_range: false, ..self }
    }

    fn for_request(mut self, request: &Request) -> (Self, usize) {
        if self.status != 200 || !self.honours_range {
            return (self, 0);
        }
        self = self.header("Accept-Ranges", "bytes");
        let total = self.body.len();
        match request.range_start() {
            None => (self, 0),
            Some(start) if start >= total => {
                let range = format!("bytes */{total}");
                (Self::status(416).header("Content-Range", &range), 0)
            }
            Some(start) => {
                self.status = 206;
                let range = format!("bytes {start}-{}/{total}", total - 1);
                (self.header("Content-Range", &range), start)
            }
        }
    }

    fn send(&self, start: usize, with_body: bool, stream: &mut (impl Read + Write)) -> io::Result<()> {
        if self.fault == Fault::Silence {
            return wait_for_hangup(stream);
        }
        let body = &self.body[start..];
        let mut head = format!("HTTP/1.1 {} Scripted\r\n", self.status);
        for (name, value) in &self.headers {
            head += &format!("{name}: {value}\r\n");
        }
        head += &format!("Content-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        stream.write_all(head.as_bytes())?;

        let sent = match self.fault {
            _ if !with_body => &[],
            Fault::CutAfter(bytes) | Fault::StallAfter(bytes) => &body[..bytes.min(body.len())],
            _ => body,
        };
        match self.bytes_per_second {
            None => stream.write_all(sent)?,
            Some(rate) => {
                for chunk in sent.chunks(rate.div_ceil(20)) {
                    stream.write_all(chunk)?;
                    thread::sleep(Duration::from_millis(50));
                }
            }
        }
        match self.fault {
            Fault::StallAfter(_) => wait_for_hangup(stream),
            _ => Ok(()),
        }
    }
}

fn wait_for_hangup(stream: &mut impl Read) -> io::Result<()> {
    io::copy(stream, &mut io::sink()).map(drop)
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    /// Names are in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    pub received: Instant,
}

impl Request {
    /// N, when the request has `Range: bytes=N-`.
    pub fn range_start(&self) -> Option<usize> {
        let range = self.headers.get("range")?.strip_prefix("bytes=")?;
        range.strip_suffix('-')?.parse().ok()
    }

    fn read(stream: &mut impl Read) -> Option<Self> {
        let mut reader = BufReader::new(stream);
        let mut lines = reader.by_ref().lines().map_while(Result::ok);
        let first = lines.next()?;
        let mut words = first.split(' ');
        let (method, target) = (words.next()?, words.next()?);
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let headers = lines.map_while(|line| {
            let (name, value) = line.split_once(':')?;
            Some((name.to_lowercase(), value.trim().to_owned()))
        });
        let headers: BTreeMap<_, _> = headers.collect();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        Some(Self {
            body: io::read_to_string(reader.take(length)).ok()?,
            method: method.to_owned(),
            path: path.to_owned(),
            query: query.to_owned(),
            headers,
            received: Instant::now(),
        })
    }
}

type Responder = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

#[derive(Default)]
struct State {
    responders: Mutex<HashMap<String, Responder>>,
    scripts: Mutex<HashMap<String, VecDeque<Reply>>>,
    log: Mutex<Vec<Request>>,
    stopped: AtomicBool,
    tls: Option<Arc<ServerConfig>>,
}

impl State {
    fn converse(&self, mut socket: &TcpStream) {
        match self.tls.clone() {
            Some(tls) => self.answer(&mut StreamOwned::new(ServerConnection::new(tls).unwrap(), socket)),
            None => self.answer(&mut socket),
        }
        // Closing with input unread would reset the connection and could lose the reply's end.
        let _ = socket.shutdown(Shutdown::Write);
        let _ = wait_for_hangup(&mut socket);
    }

    fn answer(&self, stream: &mut (impl Read + Write)) {
        let Some(request) = Request::read(stream) else {
            return;
        };
        self.log.lock().unwrap().push(request.clone());
        // A path that is scripted with the name of its first parameter, as `/a?b=`, wins over the path alone.
        let with_parameter = format!("{}?{}=", request.path, request.query.split('=').next().unwrap());
        let is_scripted = self.scripts.lock().unwrap().contains_key(&with_parameter);
        let reply =
            match self.scripts.lock().unwrap().get_mut(if is_scripted { &with_parameter } else { &request.path }) {
                Some(replies) if replies.len() > 1 => replies.pop_front(),
                Some(replies) => replies.front().cloned(),
                None => None,
            };
        let responder = self.responders.lock().unwrap().get(&request.path).cloned();
        let reply = reply.or_else(|| responder.map(|respond| respond(&request)));
        let (reply, start) = reply.unwrap_or(Reply::status(404)).for_request(&request);
        // A client may hang up at any point.
        let _ = reply.send(start, request.method != "HEAD", stream).and_then(|()| stream.flush());
    }
}

fn tls(identity: &Identity) -> Arc<ServerConfig> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    Arc::new(
        ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)
            .unwrap(),
    )
}

/// Serves until dropped. A path with no script gets 404.
pub struct Server {
    pub address: SocketAddr,
    state: Arc<State>,
}

impl Server {
    /// Listens on a free loopback port.
    pub fn start() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap(), None)
    }

    /// With an identity it speaks HTTPS.
    pub fn on(listener: TcpListener, identity: Option<&Identity>) -> Self {
        let address = listener.local_addr().unwrap();
        let state = Arc::new(State { tls: identity.map(tls), ..State::default() });
        let shared = state.clone();
        // Polled, because a listener in another network namespace cannot be woken by connecting.
        listener.set_nonblocking(true).unwrap();
        thread::spawn(move || {
            while !shared.stopped.load(Ordering::Relaxed) {
                match listener.accept() {
                    Ok((stream, _)) => {
                        let state = shared.clone();
                        thread::spawn(move || state.converse(&stream));
                    }
                    Err(_) => thread::sleep(Duration::from_millis(10)),
                }
            }
        });
        Self { address, state }
    }

    pub fn url(&self, path: &str) -> String {
        let (scheme, usual_port) = if self.state.tls.is_some() { ("https", 443) } else { ("http", 80) };
        let host =
            if self.address.port() == usual_port { self.address.ip().to_string() } else { self.address.to_string() };
        format!("{scheme}://{host}{path}")
    }

    /// Gives this reply to every request for the path. Returns its URL.
    pub fn serve(&self, path: &str, reply: Reply) -> String {
        self.script(path, [reply])
    }

    /// Gives these replies in turn, and the last one from then on. Returns the path's URL.
    pub fn script(&self, path: &str, replies: impl IntoIterator<Item = Reply>) -> String {
        let mut scripts = self.state.scripts.lock().unwrap();
        scripts.insert(path.to_owned(), replies.into_iter().collect());
        self.url(path)
    }

    /// Makes each reply for the path from its request, unless the path has a script.
    pub fn respond(&self, path: &str, responder: impl Fn(&Request) -> Reply + Send + Sync + 'static) {
        self.state.responders.lock().unwrap().insert(path.to_owned(), Arc::new(responder));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.log.lock().unwrap().clone()
    }

    pub fn requests_for(&self, path: &str) -> Vec<Request> {
        let mut requests = self.requests();
        requests.retain(|request| request.path == path);
        requests
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.stopped.store(true, Ordering::Relaxed);
    }
}
