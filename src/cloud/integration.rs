//! What the components need to know about the node's cloud, without knowing which it is.

use std::path::PathBuf;

use crate::fetch::download::Credentials;
use crate::spec::Pairs;
use crate::x509::Certificate;

/// The cloud's part in the components' settings. The default is a node in no cloud.
#[derive(Default)]
pub struct Integration {
    /// The API server and the controller manager run the cloud's provider themselves.
    pub has_in_tree_provider: bool,
    /// The cloud's controllers run in pods of their own.
    pub has_external_provider: bool,
    /// The flags that name the provider and its config, for whichever program runs it.
    pub provider_flags: Pairs,
    /// The files that a pod needs in order to talk to the cloud.
    pub client_files: Vec<PathBuf>,
    /// The variables that point such a pod at those files.
    pub client_environment: Pairs,
    /// The config that the cloud's node manager reads, where there is no metadata service to ask.
    pub node_manager_config: Option<PathBuf>,
    /// The CNI plugin must take the node's addresses from a file, for there is no metadata service.
    pub lists_addresses_in_file: bool,
    /// The MTU of the cloud's network, if it is not Ethernet's.
    pub mtu: Option<u32>,
    /// Further flags for the API server.
    pub api_server_flags: Pairs,
    /// The host that issues Azure AD's tokens, if it is not the public one.
    pub directory_host: Option<&'static str>,
    /// Where a master keeps its static tokens, if not in `/etc/kubernetes`.
    pub token_file: Option<PathBuf>,
    /// A token file of the cloud's own bootstrap, whose lines the first one takes over.
    pub inherited_token_file: Option<PathBuf>,
    /// Further CAs to trust.
    pub trusted_cas: Vec<TrustedCas>,
    /// A file that the plan depends on, and that the cloud's guest agent writes some time into a first boot.
    pub late_file: Option<LateFile>,
    /// Who to be when downloading from the cloud's storage.
    pub download_account: Option<Box<dyn Credentials>>,
}

/// A file that a guest agent writes.
#[derive(Clone, Copy)]
pub struct LateFile {
    pub path: &'static str,
    /// A file that shows that the agent is installed.
    pub agent_config: &'static str,
    /// What the node lacks without it.
    pub holds: &'static str,
}

/// CAs that share one file in the system's store.
#[derive(Clone)]
pub struct TrustedCas {
    /// The file's name, without its extension.
    pub name: String,
    pub certificates: Vec<Certificate>,
}

impl Integration {
    /// Whether the cloud has a provider at all, which then routes the pods' ranges.
    pub fn has_provider(&self) -> bool {
        self.has_in_tree_provider || self.has_external_provider
    }
}
