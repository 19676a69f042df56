//! Exit codes. The numbers are aks-engine's, which operators already search for.

/// Declares each code once: its variant, number, name in aks-engine's scripts, meaning and advice.
macro_rules! exit_codes {
    ($($variant:ident = $number:literal, $alias:literal, $meaning:literal, $advice:literal;)*) => {
        /// The exit status of a command, which says what part of the work failed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum ExitCode { $(#[doc = $meaning] $variant = $number),* }

        /// Every code that nodeboot returns, in the order of their numbers.
        pub const EXPLANATIONS: &[Explanation] =
            &[$(Explanation { code: $number, alias: $alias, meaning: $meaning, advice: $advice }),*];

        impl ExitCode {
            /// The code with this number, if nodeboot returns it.
            pub fn numbered(number: u8) -> Option<Self> {
                match number { $($number => Some(Self::$variant),)* _ => None }
            }

            /// What to do about a failure that brings no remedy of its own.
            pub fn advice(self) -> &'static str {
                match self { $(Self::$variant => $advice),* }
            }
        }
    };
}

/// What `explain` says of an exit code.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Explanation {
    pub code: u8,
    /// The name in aks-engine's scripts, if they have one.
    pub alias: &'static str,
    pub meaning: &'static str,
    pub advice: &'static str,
}

exit_codes! {
    Success = 0, "", "Success.", "Nothing to do.";
    Fault = 1, "", "`doctor` found a fault, or a fault remains after `repair` or `certs renew`.",
        "Apply the fix that is shown for the first fault.";
    Input = 2, "", "Bad usage or input. Nothing was changed.",
        "Fix the problems listed. `nodeboot validate` checks an input offline.";
    UnitStop = 3, "ERR_SYSTEMCTL_STOP_FAIL", "A unit could not be stopped or disabled.",
        "Check `systemctl status` for the unit named in the error.";
    UnitStart = 4, "ERR_SYSTEMCTL_START_FAIL", "A unit, such as containerd, could not be started.",
        "Read `journalctl -u` for the unit named in the error, fix the cause and run `nodeboot apply`.";
    File = 6, "ERR_FILE_WATCH_TIMEOUT",
        "A file or account could not be set up, a custom command could not run, or cloud-init or another run never finished.",
        "Check for a full disk with `df -h` and `df -i`, and for an immutable file with `lsattr`. Then check \
         `cloud-init status --long`.";
    HoldAgent = 7, "ERR_HOLD_WALINUXAGENT", "The walinuxagent package could not be put on hold.",
        "Run `apt-mark hold walinuxagent` to see why.";
    ReleaseAgent = 8, "ERR_RELEASE_HOLD_WALINUXAGENT", "The hold on the walinuxagent package could not be released.",
        "Run `apt-mark unhold walinuxagent`.";
    AptInstall = 9, "ERR_APT_INSTALL_TIMEOUT", "Packages could not be installed.",
        "Check the apt sources and whether another process holds the apt or dpkg lock, then run `nodeboot apply`.";
    EtcdRunning = 11, "ERR_ETCD_RUNNING_TIMEOUT", "etcd is running but does not answer a linearizable read.",
        "etcd needs quorum: a majority of the masters must be up and able to reach each other on port 2380. Read \
         `journalctl -u etcd`.";
    EtcdDownload = 12, "ERR_ETCD_DOWNLOAD_TIMEOUT", "The etcd tarball could not be fetched.",
        "Check ETCD_DOWNLOAD_URL and ETCD_VERSION, or set a mirror in artifacts.etcd.urls.";
    EtcdDisk = 13, "ERR_ETCD_VOL_MOUNT_FAIL", "A data disk could not be found, prepared or mounted.",
        "Check `lsblk -f` and the data disks attached to the VM. nodeboot only formats a disk that is blank.";
    EtcdStart = 14, "ERR_ETCD_START_TIMEOUT", "etcd does not start, or keeps exiting.",
        "Read `journalctl -u etcd`, fix the cause and run `nodeboot apply`.";
    EtcdConfig = 15, "ERR_ETCD_CONFIG_FAIL", "etcd could not be configured safely.",
        "Check that /etc/default/etcd matches this node's address and the other masters.";
    DockerStart = 24, "ERR_DOCKER_START_FAIL", "Docker does not start.",
        "Read `journalctl -u docker` and check /etc/docker/daemon.json.";
    VendorAptList = 25, "ERR_MOBY_APT_LIST_TIMEOUT", "Microsoft's apt source list could not be fetched.",
        "Check that MS_APT_REPO is correct and has packages for this OS release.";
    VendorAptKey = 26, "ERR_MS_GPG_KEY_DOWNLOAD_TIMEOUT", "Microsoft's apt key could not be fetched.",
        "Check that MS_APT_REPO can be reached from this node.";
    RuntimeInstall = 27, "ERR_MOBY_INSTALL_TIMEOUT", "The container runtime's packages could not be installed.",
        "Check that an apt source has the requested version, or list other packages in runtime.packages.";
    KubernetesRunning = 30, "ERR_K8S_RUNNING_TIMEOUT", "The API server is not ready, or the node did not register.",
        "Read `journalctl -u kubelet` and, on a master, the API server's log under /var/log/pods.";
    KubernetesDownload = 31, "ERR_K8S_DOWNLOAD_TIMEOUT",
        "Kubernetes, or the file given to `fetch`, could not be fetched.",
        "Check the URL and the digest, and that this node can reach the host.";
    KubeletStart = 34, "ERR_KUBELET_START_FAIL", "The kubelet does not start, or keeps exiting.",
        "Read `journalctl -u kubelet`, fix the cause and run `nodeboot apply`.";
    ImagePull = 35, "ERR_CONTAINER_IMG_PULL_TIMEOUT", "An image could not be pulled.",
        "Check the image's name and tag, and that this node can reach the registry.";
    Addons = 36, "ERR_ADDONS_START_FAIL", "The add-ons could not be started.",
        "Read the add-on manager's log under /var/log/pods.";
    CniDownload = 41, "ERR_CNI_DOWNLOAD_TIMEOUT", "CNI plugins or the image credential provider could not be fetched.",
        "Check the URL, or set a mirror in the config's artifacts section.";
    Modprobe = 49, "ERR_MODPROBE_FAIL", "A kernel module could not be loaded.",
        "Install the modules for the running kernel, or reboot into the kernel that is installed.";
    KataKey = 60, "ERR_KATA_KEY_DOWNLOAD_TIMEOUT", "The Kata repository's key could not be fetched.",
        "Check that packages.kataRepository can be reached from this node.";
    KataAptKey = 61, "ERR_KATA_APT_KEY_TIMEOUT", "The Kata repository's key is not a PGP key.",
        "Check that Release.key in packages.kataRepository is a PGP key.";
    KataInstall = 62, "ERR_KATA_INSTALL_TIMEOUT", "The Kata runtime could not be installed.",
        "Check that the repository has kata-runtime for this OS release.";
    ContainerdDownload = 70, "ERR_CONTAINERD_DOWNLOAD_TIMEOUT", "The containerd tarball could not be fetched.",
        "Check CONTAINERD_VERSION and the URL, or set a mirror in artifacts.containerd.urls.";
    SearchDomain = 80, "ERR_CUSTOM_SEARCH_DOMAINS_FAIL",
        "The search domain could not be set, or its realm could not be joined.",
        "Try `realm discover` for the domain, and check the user and password.";
    GpuStart = 84, "ERR_GPU_DRIVERS_START_FAIL", "The NVIDIA driver could not be built or started.",
        "Read /var/log/nvidia-installer.log. To use a newer driver, set artifacts.gpuDriver.urls.";
    GpuInstall = 85, "ERR_GPU_DRIVERS_INSTALL_TIMEOUT", "The NVIDIA driver or its packages could not be fetched.",
        "Check artifacts.gpuDriver.urls and packages.gpuRepository.";
    GpuConfig = 86, "ERR_GPU_DRIVERS_CONFIG", "The node could not be prepared for the NVIDIA driver.",
        "Run the command named in the error to see why it fails.";
    SgxInstall = 90, "ERR_SGX_DRIVERS_INSTALL_TIMEOUT", "The SGX driver or its build tools could not be fetched.",
        "Check artifacts.sgxDriver.urls and the apt sources.";
    SgxStart = 91, "ERR_SGX_DRIVERS_START_FAIL", "The SGX driver's installer failed.",
        "Run the installer named in the error to see why it fails.";
    SgxUnsupported = 92, "ERR_SGX_DRIVERS_NOT_SUPPORTED", "There is no SGX driver for this OS release.",
        "Use a kernel with SGX built in (5.11 or later), or set an installer in artifacts.sgxDriver.urls.";
    SgxChecksum = 93, "ERR_SGX_DRIVERS_CHECKSUM_MISMATCH", "The SGX driver does not match its checksum.",
        "Check the mirror, and artifacts.sgxDriver.digest.";
    AptUpdate = 99, "ERR_APT_UPDATE_TIMEOUT", "apt's package lists could not be refreshed.",
        "Run `apt-get update` and fix the source that it reports.";
    AptUpgrade = 101, "ERR_APT_DIST_UPGRADE_TIMEOUT", "Installed packages could not be upgraded.",
        "Run `apt-get dist-upgrade` to see why.";
    Sysctl = 103, "ERR_SYSCTL_RELOAD", "A kernel setting could not be applied.",
        "Use `sysctl` to check the setting named in the error.";
    Stig = 115, "ERR_CIS_APPLY_PASSWORD_CONFIG", "A STIG setting could not be written.",
        "Check the file named in the error.";
    ArmToken = 120, "ERR_AZURE_STACK_GET_ARM_TOKEN", "Azure Stack did not issue a token for the service principal.",
        "Check the client ID and its secret or certificate, and that the login endpoint is trusted and reachable.";
    ArmInterfaces = 121, "ERR_AZURE_STACK_GET_NETWORK_CONFIGURATION",
        "Azure Stack did not list the resource group's NICs.",
        "Check that the service principal has permission to read the resource group.";
    ArmSubnet = 122, "ERR_AZURE_STACK_GET_SUBNET_PREFIX", "Azure Stack did not return a subnet's address prefix.",
        "Check that the service principal has permission to read the virtual network.";
    ArmNoInterface = 123, "ERR_AZURE_STACK_GET_SDN_INTERFACES",
        "No NIC in the resource group has this node's MAC address.",
        "Check that RESOURCE_GROUP is the resource group of the VM's NIC.";
    Interrupted = 143, "", "The run was stopped by a signal.", "Run the same command again to finish it.";
    ClusterInit = 180, "ERR_CLUSTER_INIT_FAIL", "The cluster-init manifest could not be applied.",
        "Try `kubectl apply -f /opt/azure/containers/cluster-init.yaml`.";
    DebDownload = 184, "ERR_DEB_DOWNLOAD_TIMEOUT", "A custom package could not be fetched.",
        "Check the URL, and that this node can reach the host.";
    DebInstall = 185, "ERR_DEB_PKG_ADD_FAIL", "A custom package could not be installed.",
        "Check that the package was built for this OS release.";
    DockerBridge = 187, "ERR_REMOVE_DOCKER_BRIDGE_FAIL", "The unused docker0 bridge could not be removed.",
        "Try `ip link delete docker0`.";
}

/// Codes that the scripts, or the command line around them, name and nodeboot never returns.
const SCRIPT_ONLY: &[(u8, &str, &str)] = &[
    (5, "ERR_CLOUD_INIT_TIMEOUT", "cloud-init did not finish."),
    (10, "ERR_ETCD_DATA_DIR_NOT_FOUND", "etcd's data directory was missing."),
    (20, "ERR_DOCKER_INSTALL_TIMEOUT", "Docker could not be installed."),
    (21, "ERR_DOCKER_DOWNLOAD_TIMEOUT", "Docker could not be fetched."),
    (22, "ERR_DOCKER_KEY_DOWNLOAD_TIMEOUT", "Docker's apt key could not be fetched."),
    (23, "ERR_DOCKER_APT_KEY_TIMEOUT", "Docker's apt key could not be added."),
    (32, "ERR_KUBECTL_NOT_FOUND", "kubectl was missing."),
    (33, "ERR_IMG_DOWNLOAD_TIMEOUT", "The img tool could not be fetched."),
    (42, "ERR_MS_PROD_DEB_DOWNLOAD_TIMEOUT", "Microsoft's repository package could not be fetched."),
    (43, "ERR_MS_PROD_DEB_PKG_ADD_FAIL", "Microsoft's repository package could not be installed."),
    (48, "ERR_SYSTEMD_INSTALL_FAIL", "systemd could not be installed."),
    (50, "ERR_OUTBOUND_CONN_FAIL", "The outbound connectivity check failed."),
    (51, "ERR_K8S_API_SERVER_CONN_FAIL", "The API server could not be reached."),
    (52, "ERR_K8S_API_SERVER_DNS_LOOKUP_FAIL", "The API server's name did not resolve."),
    (53, "ERR_K8S_API_SERVER_AZURE_DNS_LOOKUP_FAIL", "The API server's name did not resolve in Azure DNS."),
    (98, "ERR_APT_DAILY_TIMEOUT", "apt's daily job did not finish."),
    (100, "ERR_CSE_PROVISION_SCRIPT_NOT_READY_TIMEOUT", "cloud-init never wrote provision.sh."),
    (102, "ERR_APT_PURGE_FAIL", "A package could not be purged."),
    (111, "ERR_CIS_ASSIGN_ROOT_PW", "Image build: root's password could not be set."),
    (112, "ERR_CIS_ASSIGN_FILE_PERMISSION", "Image build: permissions could not be set."),
    (113, "ERR_PACKER_COPY_FILE", "Image build: a file could not be copied."),
    (
        124,
        "ERR_VHD_FILE_NOT_FOUND",
        "The image's marker file was missing (2019 scripts), or `timeout` killed a command.",
    ),
    (125, "ERR_VHD_BUILD_ERROR", "The image build failed."),
    (166, "ERR_IOVISOR_KEY_DOWNLOAD_TIMEOUT", "The iovisor apt key could not be fetched."),
    (167, "ERR_IOVISOR_APT_KEY_TIMEOUT", "The iovisor apt key could not be added."),
    (168, "ERR_BCC_INSTALL_TIMEOUT", "bcc could not be installed."),
    (169, "ERR_BPFTRACE_BIN_DOWNLOAD_FAIL", "bpftrace could not be fetched."),
    (170, "ERR_BPFTRACE_TOOLS_DOWNLOAD_FAIL", "bpftrace's tools could not be fetched."),
    (181, "ERR_KUBERESERVED_SLICE_SETUP_FAIL", "The unit file of the reserved slice was never written."),
    (182, "ERR_KUBELET_SLICE_SETUP_FAIL", "The kubelet's slice drop-in was never written."),
    (183, "ERR_CRI_SLICE_SETUP_FAIL", "The container runtime's slice drop-in was never written."),
    (186, "ERR_VHD_FILE_NOT_FOUND", "The image's marker file was missing."),
];

fn script_only() -> impl Iterator<Item = Explanation> {
    SCRIPT_ONLY.iter().map(|&(code, alias, meaning)| Explanation {
        code,
        alias,
        meaning,
        advice: "This code comes from aks-engine's scripts, not from nodeboot. Read /var/log/azure/cluster-provision.log.",
    })
}

/// Finds a code by its number or by aks-engine's name for it.
pub fn explain(wanted: &str) -> Option<Explanation> {
    let number = wanted.parse::<u8>().ok();
    EXPLANATIONS
        .iter()
        .copied()
        .chain(script_only())
        .find(|entry| Some(entry.code) == number || (!wanted.is_empty() && entry.alias.eq_ignore_ascii_case(wanted)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_found_by_its_name_in_any_case_and_a_shared_name_means_the_first() {
        assert_eq!(explain("err_etcd_start_timeout").unwrap().code, ExitCode::EtcdStart as u8);
        assert_eq!(explain("ERR_VHD_FILE_NOT_FOUND").unwrap().code, 124);
        assert!(explain("").is_none(), "a code without a name is not found by an empty one");
    }

    #[test]
    fn no_code_of_the_scripts_alone_is_one_that_nodeboot_returns() {
        assert!(script_only().all(|entry| ExitCode::numbered(entry.code).is_none()));
    }
}
