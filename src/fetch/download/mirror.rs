//! The mirrors of a download, and how long each is worth asking.

use reqwest::{Response, StatusCode};
use tokio::time::Instant;

use crate::error::{Error, ErrorKind};
use crate::fetch::http;
use crate::secret::Url;

/// Why a mirror did not deliver, which decides how often it is asked again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// Our own trouble, such as a full disk.
    Local,
    /// It does not have the file, or not in a way that we can take.
    Missing,
    WrongContent,
    /// Storage accounts deny access for a while after a change.
    Denied,
    /// Trouble that is expected to pass.
    Transient,
}

impl Fault {
    fn max_attempts(self) -> usize {
        match self {
            Self::Local => 1,
            Self::Missing => 2,
            Self::WrongContent => 4,
            Self::Denied => 10,
            Self::Transient => usize::MAX,
        }
    }
}

/// An attempt that failed.
pub struct Failure {
    pub fault: Fault,
    pub error: Error,
}

impl Failure {
    /// A failure of this machine's, which no mirror can help.
    pub fn local(error: Error) -> Self {
        Self { fault: Fault::Local, error }
    }

    /// A mirror that is of no use, for this reason.
    pub fn missing(cause: impl Into<String>) -> Self {
        Self { fault: Fault::Missing, error: Error::new(cause) }
    }

    /// A failure below HTTP.
    pub fn network(error: Error) -> Self {
        // A certificate that is not trusted will stay so.
        let fault = if error.kind == ErrorKind::Untrusted { Fault::Missing } else { Fault::Transient };
        Self { fault, error }
    }

    /// A failure to get a new token.
    pub fn of_login(error: Error) -> Self {
        Self { fault: if error.is_transient() { Fault::Transient } else { Fault::Missing }, error }
    }

    /// A reply with an unwanted status.
    pub fn status(response: &Response) -> Self {
        let error = http::status_error(response);
        let fault = if error.is_transient() {
            Fault::Transient
        } else if response.status() == StatusCode::FORBIDDEN {
            Fault::Denied
        } else {
            Fault::Missing
        };
        Self { fault, error }
    }
}

/// One address of the file, and how it has failed so far.
pub struct Mirror<'a> {
    pub url: &'a Url,
    /// It is not asked again before this.
    pub due: Instant,
    faults: Vec<Fault>,
    last_error: Option<Error>,
}

impl<'a> Mirror<'a> {
    /// A mirror that has not been asked yet.
    pub fn new(url: &'a Url) -> Self {
        Self { url, due: Instant::now(), faults: Vec::new(), last_error: None }
    }

    /// Notes a failure, and any wait that the server asked for.
    pub fn record(&mut self, Failure { fault, error }: Failure) {
        self.due = Instant::now() + error.retry_after.unwrap_or_default();
        self.faults.push(fault);
        self.last_error = Some(error);
    }

    /// Whether its last fault has come as often as that fault may.
    pub fn is_spent(&self) -> bool {
        let Some(last) = self.faults.last() else { return false };
        self.faults.iter().filter(|fault| *fault == last).count() >= last.max_attempts()
    }
}

/// One error that gives each mirror's last.
pub fn summary(mirrors: &[Mirror<'_>]) -> Error {
    let mut causes = Vec::new();
    for mirror in mirrors {
        if let Some(error) = &mirror.last_error {
            causes.push(format!("{}: {error}", mirror.url));
        }
    }
    let is_wrong_content = mirrors.iter().any(|mirror| mirror.faults.last() == Some(&Fault::WrongContent));
    let kind = if is_wrong_content { ErrorKind::WrongContent } else { ErrorKind::Other };
    Error::new(causes.join("; ")).kind(kind)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_is_given_up_for_an_untrusted_certificate_but_never_for_an_outage() {
        let url = "https://a.example/file".parse().unwrap();
        let mut mirror = Mirror::new(&url);
        for _ in 0..100 {
            mirror.record(Failure::network(Error::new("invalid peer certificate")));
        }
        let untrusted = || Failure::network(Error::new("worded in some other way").kind(ErrorKind::Untrusted));
        mirror.record(untrusted());
        assert!(!mirror.is_spent());
        mirror.record(untrusted());
        assert!(mirror.is_spent());
    }

    #[test]
    fn the_summary_names_each_mirror_without_its_token_and_tells_of_wrong_content() {
        let urls = ["https://a.example/f?sig=1", "https://b.example/f"].map(|url| url.parse().unwrap());
        let mut mirrors = urls.each_ref().map(Mirror::new);
        mirrors[0].record(Failure { fault: Fault::WrongContent, error: Error::new("wrong") });
        mirrors[1].record(Failure::missing("gone"));
        let error = summary(&mirrors);
        assert_eq!(error.cause, "https://a.example/f?<redacted>: wrong; https://b.example/f: gone");
        assert_eq!(error.kind, ErrorKind::WrongContent);
    }
}
