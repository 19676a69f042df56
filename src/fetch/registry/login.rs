//! Logging in to a registry, and again whenever its token runs out.

use async_trait::async_trait;
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use reqwest::{Client, Response, header};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::image::Image;
use crate::error::{Error, Result};
use crate::fetch::download::Credentials;
use crate::fetch::http;
use crate::retry::reporter::Reporter;
use crate::secret::{Secret, Url};

/// A user and password for one registry.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct Login {
    /// The registry's host.
    pub server: String,
    /// The user's name.
    pub username: String,
    /// The user's password.
    pub password: Secret,
}

impl Login {
    /// Whether it is for the registry of `image`. Docker Hub has several names, and `docker login` writes a URL for it.
    pub fn is_for(&self, image: &Image) -> bool {
        let host = self.server.trim_start_matches("https://").split('/').next().unwrap_or_default();
        host == image.registry || (image.is_on_docker_hub() && ["docker.io", "index.docker.io"].contains(&host))
    }

    /// The user and password as HTTP's basic scheme and Docker's config hold them.
    pub fn encoded(&self) -> Secret {
        Secret::new(BASE64_STANDARD.encode(format!("{}:{}", self.username, self.password.expose())))
    }
}

/// The access to one image. It keeps its token, for Docker Hub counts the requests that it takes to get one.
pub struct Access<'a> {
    pub client: &'a Client,
    pub image: &'a Image,
    pub login: Option<&'a Login>,
    /// Whether the registry is asked without TLS.
    pub plain_http: bool,
    authorization: Mutex<Option<Secret>>,
}

#[async_trait]
impl Credentials for Access<'_> {
    async fn authorization(&self, _: &Url, _: &Reporter) -> Option<Secret> {
        self.authorization.lock().await.clone()
    }

    async fn renew(&self, refusal: &Response) -> Result<bool> {
        // A host that the registry has redirected to must not say where the login goes.
        if refusal.url().origin() != self.url("")?.expose().origin() {
            return Ok(false);
        }
        let challenge = http::header_text(refusal, header::WWW_AUTHENTICATE).unwrap_or_default();
        let answer = self.answer(challenge).await.map_err(|error| error.context("cannot log in"))?;
        *self.authorization.lock().await = Some(answer);
        Ok(true)
    }
}

impl<'a> Access<'a> {
    /// An access that has not logged in yet.
    pub fn new(client: &'a Client, image: &'a Image, login: Option<&'a Login>, plain_http: bool) -> Self {
        Self { client, image, login, plain_http, authorization: Mutex::default() }
    }

    /// The address of something in the image's repository, such as `blobs/DIGEST`.
    pub fn url(&self, rest: &str) -> Result<Url> {
        let scheme = if self.plain_http { "http" } else { "https" };
        format!("{scheme}://{}/v2/{}/{rest}", self.image.registry, self.image.repository).parse().map_err(Error::new)
    }

    /// The `Authorization` value that meets a `WWW-Authenticate` challenge.
    async fn answer(&self, challenge: &str) -> Result<Secret> {
        let basic = self.login.map(|login| format!("Basic {}", login.encoded().expose()));
        if !challenge.to_ascii_lowercase().starts_with("bearer") {
            return basic
                .map(Secret::new)
                .ok_or_else(|| Error::new("the registry requires credentials, but none are configured"));
        }
        let mut request = self.client.get(token_url(challenge, self.image, self.plain_http)?);
        if let Some(basic) = basic {
            request = request.header(header::AUTHORIZATION, basic);
        }
        let reply: serde_json::Value = http::json(http::send(request).await?).await?;
        match reply["token"].as_str().or(reply["access_token"].as_str()) {
            Some(token) => Ok(Secret::new(format!("Bearer {token}"))),
            None => Err(Error::new("the token service's reply does not contain a token")),
        }
    }
}

/// Where a bearer challenge says to ask for a token. The login goes there, so it must be as safe as the registry.
fn token_url(challenge: &str, image: &Image, allows_http: bool) -> Result<url::Url> {
    let parameter = |name: &str| challenge.split_once(&format!("{name}=\""))?.1.split('"').next();
    let mut url = match parameter("realm").map(url::Url::parse) {
        Some(Ok(realm)) if allows_http || realm.scheme() == "https" => realm,
        _ => return Err(Error::new("the registry's authentication challenge does not name an HTTPS token service")),
    };
    url.query_pairs_mut().append_pair("scope", &format!("repository:{}:pull", image.repository));
    if let Some(service) = parameter("service") {
        url.query_pairs_mut().append_pair("service", service);
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_is_for_its_own_registry_under_any_of_its_names() {
        for (server, image, expected) in [
            ("docker.io", "busybox", true),
            ("https://index.docker.io/v1/", "docker.io/team/app", true),
            ("a.example:5000", "a.example:5000/app", true),
            ("a.example", "a.example:5000/app", false),
            ("docker.io", "a.example/app", false),
        ] {
            let login = Login { server: server.into(), username: "me".into(), password: Secret::new("word") };
            assert_eq!(login.is_for(&image.parse().unwrap()), expected, "{server} {image}");
        }
    }

    #[test]
    fn a_token_is_asked_for_pulling_this_repository_alone() {
        let challenge = r#"Bearer realm="https://auth.example/token",service="registry",scope="repository:x:push""#;
        let url = token_url(challenge, &"a.example/team/app".parse().unwrap(), false).unwrap();
        assert_eq!(url.as_str(), "https://auth.example/token?scope=repository%3Ateam%2Fapp%3Apull&service=registry");
    }

    #[test]
    fn only_an_insecure_registry_may_name_an_insecure_token_service() {
        let challenge = r#"Bearer realm="http://auth.example/token""#;
        let image = "a.example/app".parse().unwrap();
        assert!(token_url(challenge, &image, false).is_err());
        assert!(token_url(challenge, &image, true).is_ok());
    }
}
