//! The fields of the CRI's messages that nodeboot uses. They have the same numbers in v1 and v1alpha2.

use std::collections::BTreeMap;

use prost::Message;

/// The `state` of a container that runs.
pub const CONTAINER_RUNNING: i32 = 1;
/// The `state` of a container that has ended.
pub const CONTAINER_EXITED: i32 = 2;
/// The `state` of a sandbox that runs.
pub const SANDBOX_READY: i32 = 0;

/// The reply to `Status`.
#[derive(Clone, Message)]
pub struct StatusReply {
    #[prost(message, optional, tag = "1")]
    pub status: Option<Conditions>,
    /// Its settings as JSON texts, if they were asked for.
    #[prost(btree_map = "string, string", tag = "2")]
    pub info: BTreeMap<String, String>,
}

/// A request for the runtime's status.
#[derive(Clone, Message)]
pub struct StatusRequest {
    #[prost(bool, tag = "1")]
    pub is_verbose: bool,
}

/// The runtime's conditions.
#[derive(Clone, Message)]
pub struct Conditions {
    #[prost(message, repeated, tag = "1")]
    pub conditions: Vec<Condition>,
}

/// `RuntimeReady` or `NetworkReady`.
#[derive(Clone, Message)]
pub struct Condition {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(bool, tag = "2")]
    pub holds: bool,
    #[prost(string, tag = "4")]
    pub message: String,
}

/// A request about one container or sandbox. Only `ContainerStatus` reads `verbose`.
#[derive(Clone, Message)]
pub struct ById {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(bool, tag = "2")]
    pub verbose: bool,
}

/// The request of `ListContainers`.
#[derive(Clone, Message)]
pub struct ListContainers {
    #[prost(message, optional, tag = "1")]
    pub filter: Option<ContainerFilter>,
}

/// The labels that a listed container must have.
#[derive(Clone, Message)]
pub struct ContainerFilter {
    #[prost(btree_map = "string, string", tag = "4")]
    pub labels: BTreeMap<String, String>,
}

/// The reply to `ListContainers`.
#[derive(Clone, Message)]
pub struct Containers {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<ListedContainer>,
}

/// A container in a list.
#[derive(Clone, Message)]
pub struct ListedContainer {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub sandbox: String,
    #[prost(message, optional, tag = "4")]
    pub image: Option<ImageName>,
    #[prost(btree_map = "string, string", tag = "8")]
    pub labels: BTreeMap<String, String>,
}

/// The reply to `ContainerStatus`.
#[derive(Clone, Message)]
pub struct ContainerReply {
    #[prost(message, optional, tag = "1")]
    pub status: Option<ContainerStatus>,
    #[prost(btree_map = "string, string", tag = "2")]
    pub info: BTreeMap<String, String>,
}

/// A container's state. Its times are nanoseconds since 1970.
#[derive(Clone, Message)]
pub struct ContainerStatus {
    #[prost(message, optional, tag = "2")]
    pub metadata: Option<ContainerMetadata>,
    #[prost(int32, tag = "3")]
    pub state: i32,
    #[prost(int64, tag = "4")]
    pub created_at: i64,
    #[prost(int64, tag = "5")]
    pub started_at: i64,
    #[prost(int64, tag = "6")]
    pub finished_at: i64,
    #[prost(int32, tag = "7")]
    pub exit_code: i32,
    #[prost(string, tag = "10")]
    pub reason: String,
    #[prost(string, tag = "11")]
    pub message: String,
    #[prost(string, tag = "15")]
    pub log_path: String,
}

/// How many containers the kubelet had made for this purpose before.
#[derive(Clone, Message)]
pub struct ContainerMetadata {
    #[prost(int32, tag = "2")]
    pub attempt: i32,
}

/// The reply to `ListPodSandbox`.
#[derive(Clone, Message)]
pub struct Sandboxes {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<Sandbox>,
}

/// A pod's sandbox in a list.
#[derive(Clone, Message)]
pub struct Sandbox {
    #[prost(int32, tag = "3")]
    pub state: i32,
    #[prost(btree_map = "string, string", tag = "5")]
    pub labels: BTreeMap<String, String>,
}

/// An image's name or id.
#[derive(Clone, Message)]
pub struct ImageName {
    #[prost(string, tag = "1")]
    pub name: String,
}

/// The request of `PullImage`, or without a login that of `ImageStatus`.
#[derive(Clone, Message)]
pub struct ImageRequest {
    #[prost(message, optional, tag = "1")]
    pub image: Option<ImageName>,
    #[prost(message, optional, tag = "2")]
    pub login: Option<Login>,
}

/// A user and password, in base64 with a colon between them.
#[derive(Clone, Message)]
#[prost(skip_debug)]
pub struct Login {
    #[prost(string, tag = "3")]
    pub encoded: String,
}

/// The reply to `ImageStatus`. It has no image if the runtime lacks it.
#[derive(Clone, Message)]
pub struct ImageReply {
    #[prost(message, optional, tag = "1")]
    pub image: Option<StoredImage>,
}

/// An image in the runtime's store.
#[derive(Clone, Message)]
pub struct StoredImage {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(bool, tag = "8")]
    pub is_pinned: bool,
}

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Login")
    }
}
