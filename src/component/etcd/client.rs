//! etcd 3.3 to 3.6, through its JSON gateway.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use reqwest::{Client, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result, ResultExt};
use crate::fetch::http;
use crate::fetch::http::HttpConfig;
use crate::spec::Version;

/// How long a call may take, unless the caller says otherwise.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// The alarm that etcd raises when its database is full.
pub const NO_SPACE: &str = "NOSPACE";

/// The directory of the keys that say whose [`Turn`] it is.
const TURNS: &str = "/nodeboot/turns";

/// A member's client URL, with the credentials that this node has for it.
#[derive(Clone)]
pub struct Endpoint {
    pub url: String,
    pub tls: HttpConfig,
}

/// A client of one member.
pub struct EtcdClient {
    url: String,
    client: Client,
}

/// A key with its value, as a read found it.
pub struct Entry {
    pub key: String,
    pub value: Vec<u8>,
    revision: String,
}

/// One entry of the cluster's list of members.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Member {
    /// In decimal, as the gateway writes it.
    #[serde(rename = "ID")]
    id: String,
    /// Empty for one that was added, until it has started once.
    pub name: String,
    #[serde(rename = "peerURLs")]
    pub peer_urls: Vec<String>,
    #[serde(rename = "clientURLs")]
    pub client_urls: Vec<String>,
    /// It gets the data, but has no vote yet.
    #[serde(rename = "isLearner")]
    pub is_learner: bool,
}

/// An id as etcd's own tools and logs show it.
pub fn hexadecimal(decimal: &str) -> String {
    format!("{:x}", decimal.parse::<u64>().unwrap_or_default())
}

impl Member {
    /// Its id, as etcd's own tools show it.
    pub fn id(&self) -> String {
        hexadecimal(&self.id)
    }

    /// Whether it has ever been part of a quorum, for only then does it publish its client URLs.
    pub fn has_served(&self) -> bool {
        !self.client_urls.is_empty()
    }

    /// What to call it: its name, or its peer URL if it has never started.
    pub fn title(&self) -> &str {
        if self.name.is_empty() { self.peer_urls.first().map_or("", String::as_str) } else { &self.name }
    }

    /// Whether it serves clients on its own machine alone.
    pub fn is_private(&self) -> bool {
        self.client_urls.first().is_some_and(|url| url.contains("//127.0.0.1"))
    }
}

/// What a member says of itself.
#[derive(Default)]
pub struct MemberStatus {
    pub version: String,
    pub cluster_id: String,
    pub revision: String,
    /// The size of its database, in bytes.
    pub size: u64,
    pub is_leader: bool,
    pub is_learner: bool,
}

/// A master's turn at work that only one may do at a time. It ends by itself when its lease does.
pub struct Turn {
    lease: Value,
}

/// An alarm that a member has raised.
pub struct Alarm {
    /// Such as [`NO_SPACE`].
    pub name: String,
    member_id: String,
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// The range of the keys that begin with `start`, without their values.
fn keys_starting_with(start: &str) -> Value {
    let end = [start.as_bytes(), &[u8::MAX]].concat();
    json!({"key": encode(start), "range_end": encode(end), "keys_only": true})
}

/// The items of a list in a reply, from which the gateway leaves out one that is empty.
fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The range of all keys below `directory`: `0` is the character after `/`.
fn below(directory: &str) -> Value {
    json!({"key": encode(format!("{directory}/")), "range_end": encode(format!("{directory}0"))})
}

/// etcd's own reason for a failure, or else the status.
async fn refusal(response: Response) -> Error {
    let by_status = http::status_error(&response);
    let reply: Value = serde_json::from_slice(&http::body(response).await.unwrap_or_default()).unwrap_or_default();
    reply["message"].as_str().or(reply["error"].as_str()).map_or(by_status, Error::new)
}

impl Endpoint {
    /// A client with the usual timeout.
    pub fn connect(&self) -> Result<EtcdClient> {
        self.connect_for(DEFAULT_TIMEOUT)
    }

    /// The status of each of these members, asked all at once with this endpoint's keys.
    pub async fn ask_each(&self, members: &[Member], timeout: Duration) -> Vec<Option<MemberStatus>> {
        let mut tasks = Vec::new();
        for member in members {
            let endpoint = member.client_urls.first().map(|url| self.at(url));
            tasks.push(tokio::spawn(async move { endpoint?.connect_for(timeout).ok()?.status().await.ok() }));
        }
        let mut answers = Vec::new();
        for task in tasks {
            answers.push(task.await.ok().flatten());
        }
        answers
    }

    /// Another member's endpoint, with the same credentials.
    pub fn at(&self, url: &str) -> Self {
        Self { url: url.into(), tls: self.tls.clone() }
    }

    /// A client whose calls may each take `timeout`.
    pub fn connect_for(&self, timeout: Duration) -> Result<EtcdClient> {
        Ok(EtcdClient { url: self.url.trim_end_matches('/').into(), client: self.tls.direct_client(timeout)? })
    }
}

impl EtcdClient {
    /// Makes one call. Every failure is transient: a member answers with errors until it has a quorum.
    async fn call(&self, method: &str, request: &Value) -> Result<Value> {
        http::json(self.post(method, request).await?).await.map_err(|error| self.failure(error))
    }

    /// The successful reply to a call, with its body yet to be read.
    async fn post(&self, method: &str, request: &Value) -> Result<Response> {
        let post = |prefix: &str| {
            http::send(self.client.post(format!("{}/{prefix}/{method}", self.url)).body(request.to_string()))
        };
        let call = async {
            let mut response = post("v3").await?;
            if response.status() == StatusCode::NOT_FOUND {
                // 3.3 knows only the older prefix.
                response = post("v3beta").await?;
            }
            if response.status().is_success() { Ok(response) } else { Err(refusal(response).await) }
        };
        call.await.map_err(|error| self.failure(error))
    }

    fn failure(&self, error: Error) -> Error {
        error.context(format!("etcd at {}", self.url)).transient()
    }

    /// The reply in which the member sends its snapshot, a piece on each line.
    pub async fn begin_snapshot(&self) -> Result<Response> {
        self.post("maintenance/snapshot", &json!({})).await
    }

    /// Whether any key begins with `start`. It takes a quorum.
    pub async fn has_key_that_starts_with(&self, start: &str) -> Result<bool> {
        let mut range = keys_starting_with(start);
        range["limit"] = 1.into();
        Ok(!items(&self.call("kv/range", &range).await?["kvs"]).is_empty())
    }

    /// This member's own record of the keys that begin with `start`, as they were at `revision`. It needs no quorum.
    pub async fn keys_at(&self, start: &str, revision: u64) -> Result<Value> {
        let mut range = keys_starting_with(start);
        range["revision"] = revision.into();
        range["serializable"] = true.into();
        Ok(self.call("kv/range", &range).await?["kvs"].take())
    }

    /// Fails unless the member is part of a quorum.
    pub async fn require_quorum(&self) -> Result<()> {
        self.list("/nodeboot-health").await.map(drop)
    }

    /// The entries below `directory`. It is a linearizable read, so it succeeds only where there is a quorum.
    pub async fn list(&self, directory: &str) -> Result<Vec<Entry>> {
        let reply = self.call("kv/range", &below(directory)).await?;
        // The gateway leaves out every field that is empty or zero.
        let bytes =
            |field: &Value| field.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok()).unwrap_or_default();
        let entry = |pair: &Value| Entry {
            key: String::from_utf8_lossy(&bytes(&pair["key"])).into_owned(),
            value: bytes(&pair["value"]),
            revision: pair["mod_revision"].as_str().unwrap_or("0").into(),
        };
        Ok(items(&reply["kvs"]).iter().map(entry).collect())
    }

    /// The cluster's members, as this one knows them.
    pub async fn members(&self) -> Result<Vec<Member>> {
        let members = self.call("cluster/member/list", &json!({})).await?["members"].take();
        serde_json::from_value(members).with_context(|| "etcd's member list")
    }

    /// What the member says of itself. It needs no quorum.
    pub async fn status(&self) -> Result<MemberStatus> {
        let reply = self.call("maintenance/status", &json!({})).await?;
        let text = |field: &Value| field.as_str().unwrap_or_default().to_owned();
        Ok(MemberStatus {
            version: text(&reply["version"]),
            cluster_id: text(&reply["header"]["cluster_id"]),
            revision: text(&reply["header"]["revision"]),
            size: text(&reply["dbSize"]).parse().unwrap_or(0),
            is_leader: reply["leader"].is_string() && reply["leader"] == reply["header"]["member_id"],
            is_learner: reply["isLearner"] == true,
        })
    }

    /// The minor version that all the members have agreed to speak.
    pub async fn cluster_version(&self) -> Result<Version> {
        let ask = async {
            let reply: Value = http::json(http::send(self.client.get(format!("{}/version", self.url))).await?).await?;
            let version = reply["etcdcluster"].as_str().and_then(Version::first_in);
            version.ok_or_else(|| Error::new("its members have not agreed on a version yet"))
        };
        ask.await.map_err(|error| self.failure(error))
    }

    /// The alarms that any member has raised.
    pub async fn alarms(&self) -> Result<Vec<Alarm>> {
        let reply = self.call("maintenance/alarm", &json!({"action": "GET"})).await?;
        let alarm = |entry: &Value| {
            Some(Alarm { name: entry["alarm"].as_str()?.into(), member_id: entry["memberID"].as_str()?.into() })
        };
        Ok(items(&reply["alarms"]).iter().filter_map(alarm).collect())
    }

    /// Drops the history, gives this member's free pages back, and lifts the alarm that a full database raised.
    pub async fn reclaim_space(&self) -> Result<()> {
        let revision = self.status().await?.revision;
        // This fails if there is no history to drop.
        let _ = self.call("kv/compaction", &json!({"revision": revision, "physical": true})).await;
        self.call("maintenance/defragment", &json!({})).await?;
        for alarm in self.alarms().await? {
            if alarm.name == NO_SPACE {
                let request = json!({"action": "DEACTIVATE", "alarm": alarm.name, "memberID": alarm.member_id});
                self.call("maintenance/alarm", &request).await?;
            }
        }
        Ok(())
    }

    /// Adds a member with these peer URLs, which counts towards the quorum from then on.
    pub async fn add_member(&self, urls: &[String]) -> Result<()> {
        self.call("cluster/member/add", &json!({"peerURLs": urls})).await.map(drop)
    }

    /// Adds a member that does not count until it is promoted. etcd 3.3 would take it for one that does.
    pub async fn add_learner(&self, urls: &[String]) -> Result<()> {
        self.call("cluster/member/add", &json!({"peerURLs": urls, "isLearner": true})).await.map(drop)
    }

    /// Gives a learner its vote. It fails until the learner has caught up.
    pub async fn promote(&self, learner: &Member) -> Result<()> {
        self.call("cluster/member/promote", &json!({"ID": learner.id})).await.map(drop)
    }

    /// Has this member, which must be the leader, hand that role to `successor`.
    pub async fn hand_over(&self, successor: &Member) -> Result<()> {
        self.call("maintenance/transfer-leadership", &json!({"targetID": successor.id})).await.map(drop)
    }

    /// Takes the turn at `work` for at most `length`. It fails while another master has it.
    pub async fn take_turn(&self, work: &str, master: &str, length: Duration) -> Result<Turn> {
        let key = format!("{TURNS}/{work}");
        let held = self.list(TURNS).await?.into_iter().find(|entry| entry.key == key);
        let is_taken = |holder: &str| Error::new(format!("waiting for {holder} to finish its turn")).transient();
        if let Some(held) = held.as_ref().filter(|held| held.value != master.as_bytes()) {
            return Err(is_taken(&String::from_utf8_lossy(&held.value)));
        }
        let lease = self.call("lease/grant", &json!({"TTL": length.as_secs()})).await?["ID"].take();
        let revision = held.as_ref().map_or("0", |held| &held.revision);
        let transaction = json!({
            "compare": [{"key": encode(&key), "target": "MOD", "mod_revision": revision}],
            "success": [{"request_put": {"key": encode(&key), "value": encode(master), "lease": lease}}],
        });
        if self.call("kv/txn", &transaction).await?["succeeded"] == true {
            Ok(Turn { lease })
        } else {
            Err(is_taken("another master"))
        }
    }

    /// Lets the next master have its turn at once.
    pub async fn end_turn(&self, turn: &Turn) -> Result<()> {
        self.call("kv/lease/revoke", &json!({"ID": turn.lease})).await.map(drop)
    }

    /// Takes a member out of the cluster.
    pub async fn remove_member(&self, member: &Member) -> Result<()> {
        self.call("cluster/member/remove", &json!({"ID": member.id})).await.map(drop)
    }

    /// Changes where the others reach a member.
    pub async fn set_peer_urls(&self, member: &Member, urls: &[String]) -> Result<()> {
        self.call("cluster/member/update", &json!({"ID": member.id, "peerURLs": urls})).await.map(drop)
    }

    /// Writes all of `values` or none: only if they are still as in `seen`, and nobody holds or awaits `lock`.
    pub async fn put_if_unchanged(&self, values: &[(String, Vec<u8>)], seen: &[Entry], lock: &str) -> Result<bool> {
        let mut is_unlocked = below(lock);
        is_unlocked["target"] = "CREATE".into();
        is_unlocked["create_revision"] = "0".into();
        let is_unchanged = |(key, _): &(String, _)| {
            let revision = seen.iter().find(|entry| entry.key == *key).map_or("0", |entry| &entry.revision);
            json!({"key": encode(key), "target": "MOD", "mod_revision": revision})
        };
        let put =
            |(key, value): &(String, Vec<u8>)| json!({"request_put": {"key": encode(key), "value": encode(value)}});
        let transaction = json!({
            "compare": values.iter().map(is_unchanged).chain([is_unlocked]).collect::<Vec<_>>(),
            "success": values.iter().map(put).collect::<Vec<_>>(),
        });
        Ok(self.call("kv/txn", &transaction).await?["succeeded"] == true)
    }
}
