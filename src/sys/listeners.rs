//! The TCP sockets that listen, and the processes that hold them, as `/proc` shows them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use super::root::Root;

const LISTENING: &str = "0A";
/// The kernel produces only as many rows as a read has room for.
const ROW_LENGTH: usize = 150;

/// A socket that listens.
pub struct Listener {
    pub address: SocketAddr,
    pub inode: u64,
}

/// All of them in this network namespace. `None` if the kernel does not list them.
pub fn all(root: &Root) -> Option<Vec<Listener>> {
    let mut listeners = read_table(root, "/proc/net/tcp")?;
    listeners.extend(read_table(root, "/proc/net/tcp6").unwrap_or_default());
    Some(listeners)
}

/// The kernel lists the listeners first, so the reading stops at the first connection. The whole table takes 10 ms.
fn read_table(root: &Root, path: &str) -> Option<Vec<Listener>> {
    let rows = BufReader::with_capacity(ROW_LENGTH, File::open(root.join(path)).ok()?).lines().skip(1);
    Some(rows.map_while(|row| parse(&row.ok()?)).collect())
}

fn parse(line: &str) -> Option<Listener> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let (address, port) = fields.get(1).filter(|_| fields.get(3) == Some(&LISTENING))?.split_once(':')?;
    // An address is printed as numbers of 32 bits, each in the machine's own byte order.
    let mut bytes = Vec::new();
    for word in hex::decode(address).ok()?.chunks(4) {
        bytes.extend(u32::from_be_bytes(word.try_into().ok()?).to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(v4) => IpAddr::from(v4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?).to_canonical(),
    };
    let address = SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?);
    Some(Listener { address, inode: fields.get(9)?.parse().ok()? })
}

/// The oldest process that holds each of these sockets.
///
/// A busy node has very many open files, so the processes whose names `is_likely` passes are searched first.
pub fn holders(root: &Root, inodes: &BTreeSet<u64>, is_likely: impl Fn(&str) -> bool) -> BTreeMap<u64, u32> {
    let mut pids = pids(root);
    pids.sort_by_cached_key(|pid| (!root.text(format!("/proc/{pid}/comm")).is_some_and(|name| is_likely(&name)), *pid));
    let mut holders = BTreeMap::new();
    for pid in pids {
        if holders.len() == inodes.len() {
            break;
        }
        for file in root.list(format!("/proc/{pid}/fd")) {
            if let Some(inode) = socket_at(root, &file).filter(|inode| inodes.contains(inode)) {
                holders.entry(inode).or_insert(pid);
            }
        }
    }
    holders
}

/// The id of every process.
pub fn pids(root: &Root) -> Vec<u32> {
    root.list("/proc").iter().filter_map(|path| path.file_name()?.to_str()?.parse().ok()).collect()
}

fn socket_at(root: &Root, file: &Path) -> Option<u64> {
    root.join(file).read_link().ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}
