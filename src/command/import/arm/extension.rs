//! What the CustomScript extension runs on a Linux node.

/// The script that a generated command runs on a Linux node.
pub const SCRIPT: &str = "/opt/azure/containers/provision.sh";
/// What a rewritten command runs in its place.
pub const OUR_CALL: &str = "nodeboot apply --cse-env";
/// The extension hands the command to `sh -c` as one argument, which Linux limits.
pub const MAX_COMMAND: usize = 128 << 10;
/// The function with which generators until 2020 first tried whether a registry answers.
pub const RETRY: &str = "retrycmd_if_failure() { r=$1; w=$2; t=$3; shift && shift && shift; for i in $(seq 1 $r); \
    do timeout $t ${@}; [ $? -eq 0  ] && break || if [ $i -eq $r ]; then return 1; else sleep $w; fi; done };";
