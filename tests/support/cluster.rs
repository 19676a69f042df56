//! A cluster with fresh secrets, and the input that each of its VMs receives.

use std::collections::BTreeMap;

use super::input::Encoding::{self, Base64, Gzip, Plain};
use super::input::{Input, base64};
use super::pki::Pki;

/// A file's path on the node, mode and encoding, and its template in `tests/fixtures`.
type Template = (&'static str, u32, Encoding, &'static str);

#[rustfmt::skip]
const COMMON_FILES: &[Template] = &[
    ("/etc/containerd/config.toml", 0o644, Plain, "common/containerd.toml"),
    ("/etc/containerd/kubenet_template.conf", 0o644, Plain, "common/kubenet_template.conf"),
    ("/etc/default/kubelet", 0o644, Plain, "common/kubelet.default"),
    ("/etc/sysctl.d/11-aks-engine.conf", 0o644, Plain, "common/sysctl.conf"),
    ("/etc/systemd/system/kubelet-monitor.service", 0o644, Gzip, "common/kubelet-monitor.service"),
    ("/etc/systemd/system/kubelet.service", 0o644, Gzip, "common/kubelet.service"),
    ("/opt/azure/containers/kubelet.sh", 0o755, Plain, "common/kubelet.sh"),
    ("/opt/azure/containers/provision.sh", 0o744, Gzip, "common/provision.sh"),
    ("/opt/azure/containers/provision_configs.sh", 0o744, Gzip, "common/provision_configs.sh"),
    ("/usr/local/bin/health-monitor.sh", 0o544, Gzip, "common/health-monitor.sh"),
    ("/var/lib/kubelet/kubeconfig", 0o644, Plain, "common/kubeconfig.yaml"),
];

#[rustfmt::skip]
const MASTER_FILES: &[Template] = &[
    ("/etc/kubernetes/addons/init/namespaces.yaml", 0o644, Gzip, "master/namespaces.yaml"),
    ("/etc/kubernetes/addons/lab-addon.yaml", 0o644, Gzip, "master/addon.yaml"),
    ("/etc/kubernetes/encryption-config.yaml", 0o600, Plain, "master/encryption-config.yaml"),
    ("/etc/kubernetes/manifests/kube-addon-manager.yaml", 0o644, Gzip, "master/kube-addon-manager.yaml"),
    ("/etc/kubernetes/manifests/kube-apiserver.yaml", 0o644, Gzip, "master/kube-apiserver.yaml"),
    ("/etc/kubernetes/manifests/kube-controller-manager.yaml", 0o644, Gzip, "master/kube-controller-manager.yaml"),
    ("/etc/kubernetes/manifests/kube-scheduler.yaml", 0o644, Gzip, "master/kube-scheduler.yaml"),
    ("/opt/azure/containers/setup-etcd.sh", 0o744, Plain, "master/setup-etcd.sh"),
];

#[derive(Clone)]
pub struct Cluster {
    pub pki: Pki,
    pub master_ips: Vec<String>,
    pub client_secret: String,
    pub encryption_key: String,
}

impl Cluster {
    pub fn new(masters: usize) -> Self {
        let master_ips: Vec<_> = (0..masters).map(|index| format!("10.240.255.{}", 5 + index)).collect();
        Self {
            pki: Pki::generate(&master_ips),
            master_ips,
            client_secret: format!("secret-{:032x}", fastrand::u128(..)),
            encryption_key: base64([(); 32].map(|()| fastrand::u8(..))),
        }
    }

    /// `lab-agent-INDEX` at 10.240.0.(20 + INDEX).
    pub fn agent(&self, index: usize) -> Input {
        let mut input = self.common("agent", index, &format!("10.240.0.{}", 20 + index));
        input.set("GPU_NODE", "false").set("SGX_NODE", "false");
        input.write("/opt/azure/needs_azure.json", 0o644, Plain, "#EOF\n");
        input
    }

    /// `lab-master-INDEX` at 10.240.255.(5 + INDEX).
    pub fn master(&self, index: usize) -> Input {
        let mut input = self.common("master", index, &self.master_ips[index]);
        input.variables.extend(variables("master/variables.env"));
        for (identity, certificate, key) in [
            ("apiserver", "APISERVER_PUBLIC_KEY", "APISERVER_PRIVATE_KEY"),
            ("ca", "CA_CERTIFICATE", "CA_PRIVATE_KEY"),
            ("kubeconfig", "KUBECONFIG_CERTIFICATE", "KUBECONFIG_KEY"),
            ("etcdserver", "ETCD_SERVER_CERTIFICATE", "ETCD_SERVER_PRIVATE_KEY"),
            ("etcdclient", "ETCD_CLIENT_CERTIFICATE", "ETCD_CLIENT_PRIVATE_KEY"),
        ] {
            input.set(certificate, base64(&self.pki[identity].certificate));
            input.set(key, base64(&self.pki[identity].key));
        }

        let (mut certificates, mut keys, mut members) = (vec![], vec![], vec![]);
        for (peer, ip) in self.master_ips.iter().enumerate() {
            let identity = &self.pki[&format!("etcdpeer{peer}")];
            certificates.push(base64(&identity.certificate));
            keys.push(base64(&identity.key));
            members.push(format!("lab-master-{peer}=https://{ip}:2380"));
        }
        input.set("ETCD_PEER_CERTIFICATES", format!("[{}]", certificates.join(",")));
        input.set("ETCD_PEER_PRIVATE_KEYS", format!("[{}]", keys.join(",")));

        let values = [
            ("HOSTNAME", input.hostname.clone()),
            ("IP", input.ip.clone()),
            ("INDEX", index.to_string()),
            ("ETCD_MEMBERS", members.join(",")),
            ("SEVERAL_MASTERS", (members.len() > 1).to_string()),
        ];
        add_files(&mut input, MASTER_FILES, &values);
        let fill_in_key = format!(
            "sed -i \"s|<etcdEncryptionSecret>|\\\"{}\\\"|g\" /etc/kubernetes/encryption-config.yaml\n#EOF",
            self.encryption_key
        );
        input.edit("/opt/azure/containers/kubelet.sh", "#EOF", &fill_in_key);
        input.sections = fixture("master/disks.yaml");
        input
    }

    /// Text that no output may hold: part of every secret, as it is and as base64.
    pub fn secret_fragments(&self) -> Vec<String> {
        let mut fragments = vec![];
        for secret in [&self.client_secret, &self.encryption_key] {
            fragments.extend([secret.clone(), base64(secret)[..32].to_owned()]);
        }
        // Far enough into a key to be past the modulus, which its certificate also holds.
        for identity in self.pki.identities() {
            fragments.push(identity.key.lines().nth(12).unwrap().to_owned());
            fragments.push(base64(&identity.key)[1000..1064].to_owned());
        }
        fragments
    }

    fn common(&self, role: &str, index: usize, ip: &str) -> Input {
        let mut input = Input {
            hostname: format!("lab-{role}-{index}"),
            ip: ip.to_owned(),
            variables: variables("common/variables.env"),
            files: BTreeMap::new(),
            runcmd: vec![
                "set -x".to_owned(),
                "source /opt/azure/containers/provision_source.sh".to_owned(),
                "aptmarkWALinuxAgent hold".to_owned(),
                "echo ran >>/var/log/runcmd-runs".to_owned(),
            ],
            sections: String::new(),
        };
        for name in ["KUBERNETES_VERSION", "ETCD_VERSION", "CONTAINERD_VERSION"] {
            input.set(name, version(name));
        }
        input
            .set("SERVICE_PRINCIPAL_CLIENT_SECRET", &self.client_secret)
            .set("APISERVER_PUBLIC_KEY", base64(&self.pki["apiserver"].certificate))
            .set("KUBELET_PRIVATE_KEY", base64(&self.pki["client"].key));
        for name in ["ca", "client"] {
            let path = format!("/etc/kubernetes/certs/{name}.crt");
            input.write(&path, 0o644, Base64, &self.pki[name].certificate);
        }

        let api_address = if role == "master" { ip } else { &self.master_ips[0] };
        let flags = fixture("common/kubelet.flags").trim().replace('\n', " ");
        let values = [("ROLE", role.to_owned()), ("API_ADDRESS", api_address.to_owned()), ("KUBELET_FLAGS", flags)];
        add_files(&mut input, COMMON_FILES, &values);
        input
    }
}

/// A value from `tests/fixtures/versions.env`, such as `KUBERNETES_VERSION`.
pub fn version(name: &str) -> String {
    variables("versions.env").remove(name).expect(name)
}

/// A file in `tests/fixtures`, with the versions filled in.
pub fn fixture(name: &str) -> String {
    let read = |name: &str| {
        let path = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
        std::fs::read_to_string(&path).expect(&path)
    };
    let versions = read("versions.env");
    fill(read(name), assignments(&versions))
}

fn variables(name: &str) -> BTreeMap<String, String> {
    assignments(&fixture(name)).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().map(|line| line.split_once('=').expect(line))
}

fn fill<'a>(template: String, values: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    values.fold(template, |text, (name, value)| text.replace(&format!("@{name}@"), value))
}

fn add_files(input: &mut Input, templates: &[Template], values: &[(&str, String)]) {
    for &(path, mode, encoding, template) in templates {
        let values = values.iter().map(|(name, value)| (*name, value.as_str()));
        input.write(path, mode, encoding, &fill(fixture(template), values));
    }
}
