//! Every minor that conda-forge has: `make test-versions`.

use crate::harness::{Image, Lab, Node};
use crate::support::cluster::version;

const REMOVED: &str = include_str!("../../assets/removed.txt");
const AZURE: &str = "azure={tenantId: t, subscriptionId: s, resourceGroup: g, location: l, clientId: c, clientSecret: unused-secret, provider: {routeTableName: r}}";

macro_rules! versions {
    ($($name:ident = $version:literal,)*) => {
        $(#[test] #[ignore = "slow"] fn $name() { check($version) })*
    };
}

versions! {
    v1_17 = "1.17.5", v1_18 = "1.18.8", v1_20 = "1.20.3", v1_21 = "1.21.2", v1_22 = "1.22.4", v1_23 = "1.23.6",
    v1_24 = "1.24.3", v1_25 = "1.25.3", v1_29 = "1.29.4", v1_30 = "1.30.3", v1_31 = "1.31.4", v1_32 = "1.32.3",
    v1_33 = "1.33.4", v1_34 = "1.34.3",
}

fn check(release: &str) {
    let lab = Lab::new();
    let cluster = lab.init(release, &["controlPlane.azureAd={tenantId: t, serverAppId: s, adminGroupId: g}"]);
    let (master, agent) = (cluster.master(Image::Baked, 0), cluster.agent(Image::Baked));
    for node in [&master, &agent] {
        // Old kubelets ask for AWS credentials before every pull.
        node.write(
            "/etc/systemd/system/kubelet.service.d/lab.conf",
            0o644,
            "[Service]\nEnvironment=AWS_EC2_METADATA_DISABLED=true\n",
        );
        node.apply("--wait ready").exits(0);
    }

    assert_eq!(master.kubectl("get --raw /version | jq -r .minor").trim_end_matches('+'), &release[2..4]);
    // The scheduler, the controllers, kube-proxy and CoreDNS all have a part in this.
    master.serves_a_pod_on_the_agent();
    master.is_settled("");

    // There is no cloud to run against, so its add-on is only handed to the API server.
    master.sh(&format!(
        "nodeboot render --out /run/azure --set '{AZURE}' --set azure.provider.useInstanceMetadata=false"
    ));
    master.kubectl("apply -f /run/azure/etc/kubernetes/addons");
    the_table_of_removals_holds(&master, release);
}

/// A name that the table says is gone must be refused. `--unknown` keeps a program from starting.
fn the_table_of_removals_holds(node: &Node, release: &str) {
    let minor: u32 = release[2..4].parse().unwrap();
    let suffix = if release == version("KUBERNETES_VERSION") { String::new() } else { format!("-{release}") };
    let (mut program, mut checked) = ("", 0);
    for line in REMOVED.lines().filter(|line| !line.starts_with('#') && !line.is_empty()) {
        let Some((from, names)) = line.split_once(' ') else {
            program = line.trim_matches(['[', ']']);
            continue;
        };
        // Each row is tried with the versions that follow it closely, and with the newest.
        let age = minor.checked_sub(from.parse().unwrap());
        if !age.is_some_and(|age| age < 4 || suffix.is_empty()) {
            continue;
        }
        let (call, refusal) = match program {
            "feature-gates" => ("kube-apiserver --feature-gates=$name=true".into(), "unrecognized feature gate: $name"),
            _ => (format!("{program} --$name=1 --unknown"), "unknown flag: --$name"),
        };
        let accepted = node.sh(&format!(
            r#"for name in {names}; do [[ $(/srv/lab/upstream{suffix}/bin/{call} 2>&1) == *"{refusal}"* ]] || echo $name; done"#
        ));
        assert_eq!(accepted, "", "{program} {release} still knows these");
        checked += 1;
    }
    assert!(checked > 0);
}
