//! kubeadm configs, each with nodeboot's verdict and that of `kubeadm config validate`.

use super::cluster::fixture;

/// What `nodeboot validate` says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Valid,
    Warning,
    Error,
}

pub struct Case {
    pub text: String,
    pub ours: Verdict,
    /// A part of nodeboot's message.
    pub names: String,
    pub kubeadm_refuses: bool,
}

/// The cases of `tests/fixtures/kubeadm/verdicts.txt`, whose head tells their form.
pub fn cases() -> Vec<Case> {
    let mut table = fixture("kubeadm/verdicts.txt");
    for version in 2..=5 {
        for kind in ["Cluster", "Init", "Join"] {
            let head = format!("apiVersion: kubeadm.k8s.io/v1beta{version}\nkind: {kind}Configuration");
            table = table.replace(&format!("<{kind} {version}>"), &head);
        }
    }
    let discovery = "apiServerEndpoint: \"10.0.0.4:6443\", token: abcdef.0123456789abcdef, caCertHashes: [<hash>]";
    let table = table.replace("<discovery>", discovery).replace("<hash>", &format!("\"sha256:{}\"", "ab".repeat(32)));
    table.split("== ").skip(1).map(case).collect()
}

fn case(entry: &str) -> Case {
    let (head, text) = entry.split_once('\n').unwrap();
    let mut words = head.splitn(3, ' ');
    let ours = match words.next().unwrap() {
        "valid" => Verdict::Valid,
        "warning" => Verdict::Warning,
        "error" => Verdict::Error,
        other => panic!("no such verdict: {other}"),
    };
    let kubeadm_refuses = words.next().unwrap() == "refuses";
    Case { text: text.into(), ours, names: words.next().unwrap_or_default().into(), kubeadm_refuses }
}
