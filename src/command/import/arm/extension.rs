//! What the CustomScript extension runs on a Linux node.

/// The script that a generated command runs on a Linux node.
pub const SCRIPT: &str = "/opt/azure/containers/provision.sh";
/// What a rewritten command runs in its place.
pub const OUR_CALL: &str = "nodeboot apply --cse-env";
/// The extension hands the command to `sh -c` as one argument, which Linux limits.
pub const MAX_COMMAND: usize = 128 << 10;
