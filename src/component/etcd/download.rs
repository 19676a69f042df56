//! A snapshot through etcd's JSON gateway, for a host that has none of etcd's programs.

use std::path::Path;
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

use super::client::Endpoint;
use super::etcdctl::private_directory_in;
use super::integrity;
use crate::error::{Error, Result, ResultExt};
use crate::fetch::http;
use crate::sys::abandonable;
use crate::sys::root::{Attributes, Root};

/// Longer than any deadline. A member that goes silent is given up after [`STALL`].
const WHOLE: Duration = Duration::from_secs(24 * 3600);
const STALL: Duration = Duration::from_secs(60);
/// Far more than one piece, which holds 32 KiB.
const MAX_LINE: usize = 8 << 20;

/// Saves the member's data at `path`. The file appears verified or not at all, and only root may read it.
pub async fn save_snapshot(endpoint: &Endpoint, root: &Root, path: &Path) -> Result<()> {
    let unwritable = || format!("cannot write {}", path.display());
    let private = private_directory_in(&root.join(path.parent().unwrap_or(path))).with_context(unwritable)?;
    let taken = private.path().join("snapshot");
    let mut file = std::fs::File::create(&taken).with_context(unwritable)?;
    let silence = |_| Error::new(format!("etcd at {} has stopped sending its snapshot", endpoint.url));
    let client = endpoint.connect_for(WHOLE)?;
    let mut response = tokio::time::timeout(STALL, client.begin_snapshot()).await.map_err(silence)??;
    let mut unread = Vec::new();
    while let Some(chunk) =
        tokio::time::timeout(STALL, response.chunk()).await.map_err(silence)?.map_err(http::transport_error)?
    {
        unread.extend(chunk);
        std::io::Write::write_all(&mut file, &take_pieces(&mut unread)?).with_context(unwritable)?;
    }
    let (root, path) = (root.clone(), path.to_owned());
    let keep = move || {
        integrity::verify(&taken, false).map_err(|error| error.remedy("No snapshot was saved. Try again."))?;
        Root::system().stage_from(&taken, &root.join(&path), Attributes::mode(0o600))?.commit()
    };
    abandonable(keep).await
}

/// Takes the whole lines out of `unread`, each of which is one message, and returns the bytes that they carry.
fn take_pieces(unread: &mut Vec<u8>) -> Result<Vec<u8>> {
    let garbled = || Error::new("the snapshot stream from etcd's JSON gateway is not in the expected format");
    let mut bytes = Vec::new();
    while let Some(end) = unread.iter().position(|byte| *byte == b'\n') {
        let message: Value = serde_json::from_slice(&unread[..end]).map_err(|_| garbled())?;
        unread.drain(..=end);
        if let Some(reason) = message["error"]["message"].as_str() {
            return Err(Error::new(format!("etcd aborted the snapshot: {reason}")));
        }
        let blob = message["result"]["blob"].as_str().unwrap_or_default();
        BASE64_STANDARD.decode_vec(blob, &mut bytes).map_err(|_| garbled())?;
    }
    if unread.len() > MAX_LINE { Err(garbled()) } else { Ok(bytes) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::fixture::Fixture;
    use crate::golden::support::http::{Reply, Server};

    #[test]
    fn a_message_is_read_once_its_line_is_whole_and_an_error_ends_the_snapshot() {
        let mut unread = b"{\"result\":{\"blob\":\"YWI=\"}}\n{\"result\":{\"blob\":\"Yw==\"}}\n{\"err".to_vec();
        assert_eq!(take_pieces(&mut unread).unwrap(), b"abc");
        unread.extend(b"or\":{\"message\":\"stopped\"}}\n");
        assert!(take_pieces(&mut unread).unwrap_err().cause.ends_with("stopped"));
    }

    #[tokio::test]
    async fn a_snapshot_that_is_not_whole_leaves_no_file() {
        let (machine, server) = (Fixture::new(), Server::start());
        server.serve("/v3/maintenance/snapshot", Reply::json(&serde_json::json!({"result": {"blob": "YWI="}})));
        let endpoint = Endpoint { url: server.url(""), tls: Default::default() };
        let error = save_snapshot(&endpoint, &machine.cx.root, Path::new("/out/a.db")).await.unwrap_err();
        assert_eq!(error.remedy.as_deref(), Some("No snapshot was saved. Try again."));
        assert!(machine.cx.root.list("/out").is_empty());
    }
}
