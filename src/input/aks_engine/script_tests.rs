//! Settings that come from whole scripts. The scripts here are our own, and share only names with a generator's.

use super::scripts::MAIN_SCRIPT;
use super::tests::{custom_data, import_text, spec_of};
use crate::spec::{AzureCniMode, Problem, Problems, Spec, paths};

/// Imports a main script that has `main` before it starts the kubelet, with a helper file and further `files`.
fn imported(variables: &str, main: &str, helper: &str, files: &[(&str, &str)]) -> (Spec, Problems) {
    let main = format!("{main}\ntime_metric \"EnsureKubelet\" ensureKubelet\n");
    let mut all =
        vec![("/opt/azure/containers/provision.sh", &*main), ("/opt/azure/containers/provision_configs.sh", helper)];
    all.extend(files);
    import_text(&format!("CLOUDPROVIDER_BACKOFF_MODE= {variables}"), &custom_data(&all, &[]))
}

fn spec(variables: &str, main: &str) -> Spec {
    imported(variables, main, "", &[]).0
}

fn message_at<'a>(problems: &'a [Problem], place: &str) -> Option<&'a str> {
    problems.iter().find(|problem| problem.place.ends_with(place)).map(|problem| problem.message.as_str())
}

#[test]
fn the_mtu_is_set_where_its_function_is_called() {
    let mtu = |variables, main| imported(variables, main, "lower() { ifconfig eth0 mtu 1400; }", &[]).0.network.mtu;
    assert_eq!(mtu("A=1", "time_metric Label lower"), Some(1400));
    assert_eq!(mtu("TARGET_ENVIRONMENT=AzureStackCloud", ""), None);
    let on_stack = "[[ ${TARGET_ENVIRONMENT,,} == azurestackcloud ]] && lower";
    assert_eq!(mtu("TARGET_ENVIRONMENT=AzureStackCloud", on_stack), Some(1400));
    assert_eq!(mtu("TARGET_ENVIRONMENT=AzurePublicCloud", on_stack), None);
}

#[test]
fn without_the_main_script_any_function_may_be_called() {
    let files = [("/opt/azure/containers/provision_configs_custom_cloud.sh", "lower() { ifconfig eth0 mtu 1350; }")];
    assert_eq!(spec_of("A=1", &files).network.mtu, Some(1350));
}

#[test]
fn without_the_scripts_only_an_older_command_leaves_azure_cnis_own_mode() {
    let mode = |variables| spec_of(variables, &[]).network.azure_cni.mode;
    assert_eq!(mode("NETWORK_MODE= IS_IPV6_DUALSTACK_FEATURE_ENABLED=false"), None);
    assert_eq!(mode("NETWORK_MODE="), Some(AzureCniMode::Transparent));
}

#[test]
fn azure_cnis_settings_follow_the_conditions_around_them() {
    let script = r#"
        if [ "$IS_IPV6_DUALSTACK_FEATURE_ENABLED" = true ]; then
          echo $(jq '.ipv6Mode="ipv6nat"' list)
        fi
        if [ "$NETWORK_POLICY" = calico ]; then sed -i 's/"mode":"bridge"/"mode":"transparent"/' list
        elif [ "$NETWORK_MODE" = bridge ]; then jq '.mode="bridge"' list
        fi"#;
    for (variables, has_nat, mode) in [
        ("NETWORK_MODE=", false, None),
        ("IS_IPV6_DUALSTACK_FEATURE_ENABLED=false NETWORK_POLICY=calico", false, Some(AzureCniMode::Transparent)),
        ("IS_IPV6_DUALSTACK_FEATURE_ENABLED=true NETWORK_MODE=bridge", true, Some(AzureCniMode::Bridge)),
    ] {
        let settings = spec(variables, script).network.azure_cni;
        assert_eq!((settings.ipv6_nat, settings.mode), (has_nat, mode), "{variables}");
    }
}

#[test]
fn an_agent_gets_azure_json_unless_its_script_waits_for_a_marker_that_is_missing() {
    let is_written = |main, files: &[(&str, &str)]| {
        let spec = imported("A=1", main, "", files).0;
        assert!(spec.files.is_empty());
        spec.azure.unwrap().write_config
    };
    let waits = "wait_for_file 1 1 $marker";
    assert!(is_written("", &[]));
    assert!(!is_written(waits, &[]));
    assert!(is_written(waits, &[(paths::AZURE_JSON, "#EOF\n")]));
    assert!(is_written(waits, &[("/opt/azure/needs_azure.json", "#EOF\n")]));
}

#[test]
fn a_unit_is_started_by_its_call_and_not_by_its_file() {
    let script = "if [[ -n $MASTER_NODE && -n $KMS_PROVIDER_VAULT_NAME ]]; then ensureKMS; fi";
    let files = [("/etc/systemd/system/kms.service", ""), ("/etc/systemd/system/dhcpv6.service", "")];
    let units = |variables| -> Vec<_> {
        imported(variables, script, "", &files).0.units.into_iter().map(|unit| unit.name).collect()
    };
    assert_eq!(units("MASTER_NODE=true KMS_PROVIDER_VAULT_NAME=vault"), ["kms.service"]);
    assert!(units("MASTER_NODE=true").is_empty());
    assert!(units("MASTER_NODE=false KMS_PROVIDER_VAULT_NAME=vault").is_empty());
}

#[test]
fn a_gpu_node_gets_its_driver_only_if_the_script_installs_it() {
    let script = "[ \"$GPU_NODE\" != true ] || ensureGPUDrivers";
    assert!(spec("GPU_NODE=true", script).system.gpu);
    assert!(!spec("GPU_NODE=false", script).system.gpu);
    assert!(!spec("GPU_NODE=true", "").system.gpu);
}

#[test]
fn the_sources_of_programs_are_those_that_the_script_uses() {
    let variables = "KUBERNETES_VERSION=1.17.0 HYPERKUBE_URL=registry.test/hyperkube:v1 \
        CONTAINERD_DOWNLOAD_URL_BASE=https://files.test/";
    let sources = |main| {
        let spec = spec(variables, main);
        (spec.artifacts.kubernetes.image.is_some(), spec.runtime.containerd_download_base.is_some())
    };
    assert_eq!(sources("downloadContainerd"), (true, true));
    assert_eq!(sources("extractKubeBinaries"), (false, false));
}

#[test]
fn a_setting_is_read_under_each_name_that_it_has_had() {
    for release in ["2004", "2204"] {
        assert!(spec("A=1", &format!("/opt/azure/containers/provision_stig_ubuntu{release}.sh")).system.ubuntu_stig);
    }
    for name in ["MS_APT_REPO", "MICROSOFT_APT_REPO"] {
        let (spec, problems) = imported(&format!("{name}=https://apt.test/"), "", "", &[]);
        assert_eq!(spec.packages.vendor_repository.unwrap().to_string(), "https://apt.test/");
        assert_eq!(problems.warnings, []);
    }
    for name in ["CUSTOM_CLOUD_LIST", "CUSTOM_CLOUD_SOURCES_LIST"] {
        assert_eq!(spec("A=1", &format!("{name}=\"ZGVi\"")).packages.sources_list.as_deref(), Some("deb"));
    }
}

#[test]
fn a_packages_url_is_whole_though_it_lacks_its_quotes() {
    let urls = spec("A=1", "LINUX_RUNC_URL=https://files.test/runc.deb?a=1&b=2").runtime.package_urls;
    assert_eq!(urls, [serde_json::from_str("\"https://files.test/runc.deb?a=1&b=2\"").unwrap()]);
}

#[test]
fn only_telemetry_to_the_operators_own_key_is_warned_of() {
    let is_warned = |keys: &str| {
        let (_, problems) = imported("A=1", &format!("eval \"$(apmz bash --api-keys \"{keys}\")\""), "", &[]);
        problems.warnings.iter().any(|warning| warning.place == MAIN_SCRIPT)
    };
    let stock = "c92d8284-b550-4b06-b7ba-e80fd7178faa";
    assert!(!is_warned(stock) && is_warned(&format!("{stock},mine")));
}

#[test]
fn a_patch_is_named_by_file_line_and_function_but_not_shown() {
    let (_, problems) = imported("A=1", "disableSshd\nmine", "mine() {\n  login hunter2\n}\n", &[]);
    assert!(message_at(&problems.warnings, "/provision.sh").unwrap().contains(": line 2;"));
    let of_helper = message_at(&problems.warnings, "/provision_configs.sh").unwrap();
    assert!(of_helper.contains(": lines 1 to 2 (in mine);") && !of_helper.contains("hunter2"), "{of_helper}");
}

#[test]
fn whole_scripts_with_a_command_from_before_0_43_are_refused() {
    let data = custom_data(&[("/opt/azure/containers/provision.sh", "ensureKubelet")], &[]);
    let refusal = |variables| {
        message_at(&import_text(variables, &data).1.errors, "CLOUDPROVIDER_BACKOFF_MODE").map(str::to_owned)
    };
    assert!(refusal("A=1").unwrap().contains("before 0.43"));
    assert_eq!(refusal("CLOUDPROVIDER_BACKOFF_MODE="), None);
}

#[test]
fn a_script_that_is_cut_off_is_an_error() {
    let (_, problems) = imported("A=1", "", "echo 'never closed", &[]);
    assert!(message_at(&problems.errors, "provision_configs.sh").unwrap().contains("truncated"));
}
