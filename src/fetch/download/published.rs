//! The digest that a project publishes beside a file. Each has a way of its own.

use reqwest::StatusCode;

use super::mirror::{Failure, Fault};
use super::{Attempt, Download};
use crate::error::Error;
use crate::fetch::digest::{Algorithm, Digest};
use crate::fetch::http;
use crate::secret::Url;

/// A longer file is no list of digests, but an error page or the download itself.
const MAX_LENGTH: u64 = 1 << 20;

/// What a server has said of a file's digest.
#[derive(PartialEq)]
pub enum Published {
    Digest(Digest),
    Nothing,
    /// It has refused to say. Some storage services do so for every file that they lack, and some only for a while.
    Denied,
}

impl Published {
    /// The digest, if there is one.
    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::Digest(digest) => Some(digest.clone()),
            Self::Nothing | Self::Denied => None,
        }
    }

    /// Fails unless there is one.
    pub fn require(&self) -> Attempt<()> {
        let (fault, lack) = match self {
            Self::Digest(_) => return Ok(()),
            Self::Nothing => (Fault::Missing, "no digest is configured or published next to the file"),
            Self::Denied => (Fault::Denied, "no digest is configured, the request for a published one got HTTP 403"),
        };
        Err(Failure { fault, error: Error::new(format!("{lack}, and artifacts.requireDigest is set")) })
    }
}

/// A file that may hold the digest.
struct Place {
    url: Url,
    algorithm: Algorithm,
    /// It lists several files, so only a line with the right name counts.
    is_shared: bool,
}

/// Where to look, the strongest algorithm first.
fn places(file: &Url) -> Vec<Place> {
    let own = |suffix, algorithm| Place { url: file.with_suffix(suffix), algorithm, is_shared: false };
    let shared = |name: &str| Place { url: file.sibling(name), algorithm: Algorithm::Sha256, is_shared: true };
    // Kubernetes and the CNI plugins, then containerd, then etcd.
    let mut places = vec![
        own(".sha512", Algorithm::Sha512),
        own(".sha256", Algorithm::Sha256),
        own(".sha256sum", Algorithm::Sha256),
        shared("SHA256SUMS"),
    ];
    if file.file_name().starts_with("runc.") {
        places.push(shared("runc.sha256sum"));
    }
    places.push(own(".sha1", Algorithm::Sha1));
    places
}

impl Place {
    /// The digest of the file called `name`, in a text as `sha256sum` or BSD's `sha256` writes it.
    fn digest_in(&self, text: &str, name: &str) -> Option<Digest> {
        let digest_on = |line: &str| {
            let mut words = line.trim_start_matches('\u{feff}').split_whitespace();
            words.find_map(|word| format!("{}:{word}", self.algorithm.name()).parse().ok())
        };
        let names_it = |line: &&str| {
            line.split_whitespace().any(|word| word.trim_matches(['*', '(', ')']).rsplit('/').next() == Some(name))
        };
        let named = text.lines().filter(names_it).find_map(digest_on);
        // A mirror may have renamed the file together with its digest.
        if self.is_shared { named } else { named.or_else(|| text.lines().find_map(digest_on)) }
    }
}

impl Download<'_> {
    /// Asks for the file's digest. A server that cannot answer now fails the attempt, so that no outage skips the check.
    pub(super) async fn published(&self, file: &Url) -> Attempt<Published> {
        let name = percent_encoding::percent_decode_str(file.file_name()).decode_utf8_lossy();
        let mut answer = Published::Nothing;
        for place in places(file) {
            let response = http::send(self.get(&place.url).await).await.map_err(Failure::network)?;
            if http::status_error(&response).is_transient() {
                return Err(Failure::status(&response));
            }
            if response.status() == StatusCode::FORBIDDEN {
                answer = Published::Denied;
            }
            if !response.status().is_success() || response.content_length().is_some_and(|length| length > MAX_LENGTH) {
                continue;
            }
            let body = match http::body(response).await {
                Err(error) if error.is_transient() => return Err(Failure::network(error)),
                // One that is too long holds no digest.
                body => body.unwrap_or_default(),
            };
            if let Some(digest) = place.digest_in(&String::from_utf8_lossy(&body), &name) {
                return Ok(Published::Digest(digest));
            }
        }
        Ok(answer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(name: &str) -> Place {
        let file = "https://host.test/v1/file.tgz?sig=1".parse().unwrap();
        places(&file).into_iter().find(|place| place.url.file_name() == name).unwrap()
    }

    #[test]
    fn a_files_own_digest_is_read_in_each_usual_form_and_never_from_an_error_page() {
        let digest = Algorithm::Sha256.of(b"file");
        let hex = &digest.hex;
        for text in [format!("\u{feff}{hex}\r\n"), format!("{hex}  old.tgz"), format!("SHA256 (file.tgz) = {hex}")] {
            assert_eq!(place("file.tgz.sha256").digest_in(&text, "file.tgz").as_ref(), Some(&digest), "{text}");
        }
        assert_eq!(place("file.tgz.sha512").digest_in(hex, "file.tgz"), None);
        assert_eq!(place("file.tgz.sha256sum").digest_in("<html>Not found</html>", "file.tgz"), None);
    }

    #[test]
    fn of_a_list_only_the_line_with_the_whole_name_counts() {
        let (right, wrong) = (Algorithm::Sha256.of(b"file"), Algorithm::Sha256.of(b"other").hex);
        let list = place("SHA256SUMS");
        assert_eq!(list.url.expose().as_str(), "https://host.test/v1/SHA256SUMS?sig=1");
        let others = format!("{wrong}  other-file.tgz\n{wrong}  file.tgz.asc\n{wrong}\n");
        assert_eq!(list.digest_in(&others, "file.tgz"), None);
        for name in ["file.tgz", "*file.tgz", "./file.tgz\r"] {
            let text = format!("{others}{}  {name}\n", right.hex);
            assert_eq!(list.digest_in(&text, "file.tgz").as_ref(), Some(&right), "{text}");
        }
    }
}
