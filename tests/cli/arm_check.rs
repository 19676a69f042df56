//! `nodeboot arm check`, on a template that delivers the test cluster's inputs.

use serde_json::{Value, json};

use crate::nodeboot::{CLUSTER, Output, Scratch};
use crate::support::input::{Encoding, Input, base64};

/// The variables that come from parameters, as in a generated template.
const PARAMETERS: [(&str, &str); 14] = [
    ("SERVICE_PRINCIPAL_CLIENT_SECRET", "servicePrincipalClientSecret"),
    ("CA_CERTIFICATE", "caCertificate"),
    ("CA_PRIVATE_KEY", "caPrivateKey"),
    ("APISERVER_PUBLIC_KEY", "apiServerCertificate"),
    ("APISERVER_PRIVATE_KEY", "apiServerPrivateKey"),
    ("KUBELET_PRIVATE_KEY", "clientPrivateKey"),
    ("KUBECONFIG_CERTIFICATE", "kubeConfigCertificate"),
    ("KUBECONFIG_KEY", "kubeConfigPrivateKey"),
    ("ETCD_SERVER_CERTIFICATE", "etcdServerCertificate"),
    ("ETCD_SERVER_PRIVATE_KEY", "etcdServerPrivateKey"),
    ("ETCD_CLIENT_CERTIFICATE", "etcdClientCertificate"),
    ("ETCD_CLIENT_PRIVATE_KEY", "etcdClientPrivateKey"),
    ("CONTAINER_RUNTIME", "containerRuntime"),
    ("ADMINUSER", "linuxAdminUsername"),
];

/// A master, two agents, a scale set, a Windows VM and a jump box.
struct Template {
    master: Input,
    agent: Input,
    parameters: Value,
}

/// An expression for `text`, in which whatever stands between `@@` and `@@` is an expression too.
fn expression(text: &str) -> String {
    let quoted = |(index, part): (usize, &str)| {
        if index % 2 == 1 { part.replace('`', "'") } else { format!("'{}'", part.replace('\'', "''")) }
    };
    format!("concat({})", text.split("@@").enumerate().map(quoted).collect::<Vec<_>>().join(", "))
}

impl Template {
    fn new() -> Self {
        let mut parameters = json!({"clientCertificate": {"value": base64(&CLUSTER.pki["client"].certificate)}});
        let master = CLUSTER.master(0);
        for (variable, name) in PARAMETERS {
            parameters[name] = json!({"value": master.variables[variable]});
        }
        for peer in 0..CLUSTER.master_ips.len() {
            let identity = &CLUSTER.pki[&format!("etcdpeer{peer}")];
            parameters[format!("etcdPeerCertificate{peer}")] = json!({"value": base64(&identity.certificate)});
            parameters[format!("etcdPeerPrivateKey{peer}")] = json!({"value": base64(&identity.key)});
        }
        Self { master, agent: CLUSTER.agent(0), parameters }
    }

    /// The `osProfile` and the extension's properties that deliver an input.
    fn delivery(input: &Input, name: &str) -> (Value, Value) {
        let mut command = input.generated_command_line().replace("'@@", "@@").replace("@@'", "@@");
        let mut custom_data = input.custom_data();
        for (parameter, entry) in Self::new().parameters.as_object().unwrap() {
            let (value, call) = (entry["value"].as_str().unwrap(), format!("@@parameters(`{parameter}`)@@"));
            if value.len() > 20 {
                command = command.replace(value, &call);
                custom_data = custom_data.replace(value, &call);
            } else if let Some((variable, _)) = PARAMETERS.iter().find(|(_, own)| own == parameter) {
                command = command.replace(&format!(" {variable}={value}"), &format!(" {variable}={call}"));
            }
        }
        let custom_data = format!("[base64({})]", expression(&custom_data));
        let settings = json!({"commandToExecute": format!("[{}]", expression(&command))});
        let profile = json!({"computerName": name, "computerNamePrefix": name, "customData": custom_data});
        (profile, json!({"type": "CustomScript", "protectedSettings": settings}))
    }

    fn vm(input: &Input, name: &str, count: usize) -> Value {
        let name = format!("[concat('{name}-', copyIndex())]");
        let (profile, script) = Self::delivery(input, &name);
        json!({
            "type": "Microsoft.Compute/virtualMachines", "name": name, "copy": {"name": "loop", "count": count},
            "properties": {"osProfile": profile},
            "resources": [{"type": "extensions", "name": "cse", "properties": script}],
        })
    }

    fn save(&self) -> Scratch {
        let (profile, script) = Self::delivery(&self.agent, "pool");
        let profile = json!({"osProfile": profile, "extensionProfile": {"extensions": [{"properties": script}]}});
        let vm = "Microsoft.Compute/virtualMachines";
        let mut declared = json!({});
        for name in self.parameters.as_object().unwrap().keys() {
            let is_secure = name.contains("Key") || name.contains("Secret");
            declared[name] = json!({"type": if is_secure { "securestring" } else { "string" }});
        }
        let resources = json!([
            Self::vm(&self.master, "lab-master", 1),
            Self::vm(&self.agent, "lab-agent", 2),
            {"type": "Microsoft.Compute/virtualMachineScaleSets", "name": "pool", "properties": {"virtualMachineProfile": profile}},
            {"type": vm, "name": "win", "properties": {"osProfile": {"windowsConfiguration": {}}}},
            {"type": vm, "name": "jump", "properties": {"osProfile": {"customData": base64("#cloud-config")}}},
        ]);
        let scratch = Scratch::new();
        scratch.write("template.json", format!("{:#}", json!({"parameters": declared, "resources": resources})));
        scratch.write("parameters.json", json!({"parameters": self.parameters}).to_string());
        scratch
    }
}

/// Checks the saved template, and that nothing secret is printed.
fn check(scratch: &Scratch, more: &str) -> Output {
    let output = scratch.run(&format!("arm check template.json parameters.json {more}"));
    let printed = format!("{}{}", output.stdout, output.stderr);
    assert!(CLUSTER.secret_fragments().iter().all(|secret| !printed.contains(secret)), "{printed}");
    output
}

/// The `field` of each entry of one of the report's lists.
fn column(report: &Value, list: &str, field: &str) -> Value {
    report[list].as_array().unwrap().iter().map(|entry| entry[field].clone()).collect()
}

fn purposes(report: &Value, host: &str) -> String {
    let needed = report["hosts"].as_array().unwrap().iter().find(|needed| needed["host"] == host);
    needed.unwrap_or_else(|| panic!("no {host} in {report}"))["purposes"].to_string()
}

#[test]
fn like_nodes_are_grouped_and_other_machines_skipped_before_and_after_a_rewrite() {
    let mut template = Template::new();
    template.agent.set("SUBSCRIPTION_ID", "@@subscription().subscriptionId@@");
    let scratch = template.save();
    let before = check(&scratch, "--output json").exits(0).json();
    assert_eq!(
        column(&before, "groups", "machines"),
        json!([["lab-master-0"], ["lab-agent-0", "lab-agent-1", "pool"]])
    );
    assert_eq!(column(&before, "groups", "role"), json!(["master", "agent"]));
    assert_eq!(column(&before, "skipped", "names"), json!([["win"], ["jump"]]));
    let unknowns = column(&before, "knownOnlyToAzure", "value").to_string();
    for unknown in ["subscription().subscriptionId", "dynamic private address", "scale set"] {
        assert!(unknowns.contains(unknown), "{unknowns}");
    }
    assert!(purposes(&before, "management.azure.com").contains("ARM"));
    assert!(purposes(&before, "(the image's apt sources)").contains("packages"));
    let download = url::Url::parse(&template.agent.variables["CNI_PLUGINS_URL"]).unwrap();
    assert!(purposes(&before, download.authority()).contains("cni"));

    let flags = format!("--binary-url https://own.test/nodeboot?sig=hidden --binary-digest {}", "1".repeat(64));
    scratch.write("template.json", scratch.run(&format!("arm rewrite template.json {flags}")).exits(0).stdout);
    let after = check(&scratch, "--output json").exits(0).json();
    assert_eq!(column(&after, "groups", "warnings"), column(&before, "groups", "warnings"));
    assert_eq!(column(&after, "groups", "rewritten"), json!([true, true]));
    assert!(purposes(&after, "own.test").contains("download") && !after.to_string().contains("hidden"));
}

#[test]
fn every_machines_problems_are_reported_at_once() {
    let mut template = Template::new();
    template.master.write("/etc/padding", 0o644, Encoding::Plain, &"x".repeat(65_000));
    let output = check(&template.save(), "containerRuntime=rocket").exits(2);
    let lines: Vec<_> = output.stdout.lines().collect();
    assert!(lines.contains(&"lab-master-0: refused") && lines.contains(&"lab-agent-0, lab-agent-1, pool: refused"));
    assert_eq!(output.stdout.matches("error: CONTAINER_RUNTIME").count(), 2, "{}", output.stdout);
    assert_eq!(output.stdout.matches("Azure allows at most 65535").count(), 1, "{}", output.stdout);
}

#[test]
fn a_secret_is_not_printed_wherever_the_template_puts_it() {
    let mut template = Template::new();
    template.agent.set("CNI_PLUGINS_URL", format!("https://{}.test/cni.tgz", CLUSTER.client_secret));
    let scratch = template.save();
    check(&scratch, "").exits(0).prints("<redacted>.test");
    check(&scratch, &format!("servicePrincipalClientSecrte={}", CLUSTER.client_secret))
        .exits(2)
        .reports("did you mean");
}

#[test]
fn what_is_in_a_key_vault_refuses_nothing_and_hides_no_other_problem() {
    let mut template = Template::new();
    for name in ["caPrivateKey", "clientCertificate", "servicePrincipalClientSecret"] {
        template.parameters[name] = json!({"reference": {"keyVault": {"id": "/vault"}, "secretName": name}});
    }
    let scratch = template.save();
    let report = check(&scratch, "--output json").exits(0).json();
    assert_eq!(column(&report, "groups", "verdict"), json!(["valid", "valid"]));
    let unknowns = column(&report, "knownOnlyToAzure", "value").to_string();
    assert!(unknowns.contains("('caPrivateKey'), in a Key Vault") && unknowns.contains("('apiServerCertificate')"));
    check(&scratch, "containerRuntime=rocket").exits(2);
}

#[test]
fn an_error_that_a_stand_in_causes_leaves_the_machine_undecided() {
    let mut template = Template::new();
    template.agent.set("KUBERNETES_VERSION", "@@reference(`settings`).version@@");
    let scratch = template.save();
    let report = check(&scratch, "--output json").exits(0).json();
    assert_eq!(column(&report, "groups", "verdict"), json!(["valid", "undecided"]));
    assert_eq!(report["groups"][1]["doubts"][0]["place"], "KUBERNETES_VERSION");

    let report = check(&scratch, "containerRuntime=rocket --output json").exits(2).json();
    assert_eq!(column(&report["groups"][1], "errors", "place"), json!(["CONTAINER_RUNTIME"]));
}

#[test]
fn a_location_that_is_given_is_no_longer_unknown() {
    let mut template = Template::new();
    template.agent.set("LOCATION", "@@resourceGroup().location@@");
    let scratch = template.save();
    check(&scratch, "").exits(0).prints("resourceGroup().location: on lab-agent-0");
    assert!(!check(&scratch, "--location westeurope").exits(0).stdout.contains("resourceGroup().location"));
}

#[test]
fn an_old_generators_test_of_the_network_is_no_setting_and_its_host_is_listed() {
    let test = "retrycmd_if_failure() { r=$1; w=$2; t=$3; shift && shift && shift; for i in $(seq 1 $r); \
        do timeout $t ${@}; [ $? -eq 0  ] && break || if [ $i -eq $r ]; then return 1; else sleep $w; fi; done }; \
        ERR_OUTBOUND_CONN_FAIL=50; retrycmd_if_failure 50 1 3 nc -vz probed.test 443 || exit $ERR_OUTBOUND_CONN_FAIL;";
    let scratch = Template::new().save();
    scratch
        .write("template.json", scratch.read("template.json").replace("$(hostname);", &format!("$(hostname); {test}")));
    assert!(purposes(&check(&scratch, "--output json").exits(0).json(), "probed.test").contains("test of the network"));
}

#[test]
fn a_secret_that_a_space_has_parted_from_its_name_is_not_printed() {
    let scratch = Template::new().save();
    for mistyped in ["servicePrincipalClientSecret SeCr3t", "servicePrincipalClientSecret= SeCr3t="] {
        let output = check(&scratch, mistyped).exits(2).reports("neither a file nor NAME=VALUE");
        assert!(!output.stderr.contains("SeCr3t"), "{}", output.stderr);
    }
}

#[test]
fn a_command_that_cannot_be_rewritten_is_warned_of_and_a_node_with_none_is_refused() {
    let scratch = Template::new().save();
    let template = scratch.read("template.json");
    assert!(!check(&scratch, "").exits(0).stdout.contains("will refuse"));
    scratch.write("template.json", template.replace("$(hostname);", "$(hostname); touch /a;"));
    check(&scratch, "").exits(0).prints("will refuse it, because it runs something before");
    scratch.write("template.json", template.replace("CustomScript", "Monitor"));
    check(&scratch, "").exits(2).prints("no extension runs provision.sh");
}

#[test]
fn a_template_with_nothing_to_check_is_refused() {
    let scratch = Template::new().save();
    scratch.run("arm check template.json").exits(2).reports("parameters.caPrivateKey: is not given");
    scratch.run("arm check parameters.json template.json").exits(2).reports("name the template first");
    scratch.write("empty.json", r#"{"resources": []}"#);
    scratch.run("arm check empty.json").exits(2).prints("makes no Linux machine");
}
