//! What azure.json may hold, on Azure and on Azure Stack Hub.

use crate::spec::{Azure, NetworkPlugin, ProblemKind, Problems, Spec, manifest};

/// Checks the `azure` section of a spec that has its defaults.
pub fn check(spec: &Spec, problems: &mut Problems) {
    let Some(azure) = &spec.azure else { return };
    check_provider_values(azure, problems);
    advise_on_provider(spec, azure, problems);
    if azure.is_stack() {
        advise_on_stack(spec, problems);
    }
    if spec.is_built_in() {
        if spec.is_master() {
            check_network_names(spec, azure, problems);
        }
        check_identity(spec, azure, problems);
    }
}

/// A text field of azure.json in lower case, or nothing if it is not set.
fn text(azure: &Azure, field: &str) -> String {
    azure.field(field).as_str().unwrap_or_default().to_lowercase()
}

fn place(field: &str) -> String {
    format!("azure.provider.{field}")
}

fn check_provider_values(azure: &Azure, problems: &mut Problems) {
    if !matches!(text(azure, "loadBalancerSku").as_str(), "" | "basic" | "standard") {
        problems.error(place("loadBalancerSku"), "must be Basic or Standard");
    }
    if !matches!(text(azure, "vmType").as_str(), "" | "standard" | "vmss" | "vmssflex") {
        problems.error(place("vmType"), "must be standard, vmss or vmssflex");
    }
    if azure.field("maximumLoadBalancerRuleCount").as_f64().is_some_and(|count| count < 0.0) {
        problems.error(place("maximumLoadBalancerRuleCount"), "must not be negative; 250 is usual");
    }
    if azure.is_stack() && azure.field("useInstanceMetadata") == true {
        problems.error(place("useInstanceMetadata"), "Azure Stack has no metadata service; set it to false");
    }
}

fn advise_on_provider(spec: &Spec, azure: &Azure, problems: &mut Problems) {
    if text(azure, "loadBalancerSku") == "standard" {
        if azure.is_stack() {
            problems.warn(place("loadBalancerSku"), "aks-engine allows only Basic on Azure Stack");
        }
        if azure.field("excludeMasterFromStandardLB") == false {
            problems.warn(
                place("excludeMasterFromStandardLB"),
                "aks-engine requires this to be true with a Standard load balancer",
            );
        }
    }
    if spec.kubernetes.is_before(20) {
        if !text(azure, "tags").is_empty() {
            problems.warn(place("tags"), "has no effect before Kubernetes 1.20");
        }
        if azure.field("enableMultipleStandardLoadBalancers") == true {
            problems.warn(place("enableMultipleStandardLoadBalancers"), "has no effect before Kubernetes 1.20");
        }
    }
    let has_system_identity = azure.managed_identity && text(azure, "userAssignedIdentityID").is_empty();
    if spec.is_master() && has_system_identity && !text(azure, "providerVaultName").is_empty() {
        let message = "with a system-assigned identity, a master that replaces this one could not read the \
            Key Vault key; use a user-assigned identity";
        problems.warn(place("providerVaultName"), message);
    }
}

fn advise_on_stack(spec: &Spec, problems: &mut Problems) {
    if !matches!(spec.network.plugin, NetworkPlugin::Kubenet | NetworkPlugin::Azure) {
        problems.warn("network.plugin", "aks-engine allows only kubenet and azure on Azure Stack");
    }
    let is_in_tree = manifest::flags(spec, "kube-controller-manager").value("cloud-provider") == Some("azure");
    if is_in_tree && !spec.kubernetes.is_before(21) {
        problems.warn(
            "kube-controller-manager",
            "from Kubernetes 1.21, clusters on Azure Stack should use --cloud-provider=external",
        );
    }
}

fn check_network_names(spec: &Spec, azure: &Azure, problems: &mut Problems) {
    for field in ["vnetName", "subnetName", "securityGroupName"] {
        if text(azure, field).is_empty() {
            problems.warn(place(field), "is missing, and Services of type LoadBalancer need it");
        }
    }
    if spec.network.plugin == NetworkPlugin::Kubenet && text(azure, "routeTableName").is_empty() {
        let message = "is missing, so with kubenet pods would not be able to reach other nodes";
        problems.error_of_kind(ProblemKind::Missing, place("routeTableName"), message);
    }
}

fn check_identity(spec: &Spec, azure: &Azure, problems: &mut Problems) {
    let has_credential = azure.managed_identity || azure.client_secret.is_some() || azure.client_certificate.is_some();
    for (field, is_missing) in [
        ("azure.tenantId", azure.login_tenant().is_empty()),
        ("azure.subscriptionId", azure.subscription_id.is_empty()),
        ("azure.resourceGroup", azure.resource_group.is_empty()),
        ("azure.location", azure.location.is_empty()),
        ("azure.clientId", azure.client_id.is_empty() && has_credential && !azure.managed_identity),
        ("azure.clientSecret", !has_credential && (spec.is_master() || azure.is_stack())),
    ] {
        if is_missing {
            problems.error_of_kind(ProblemKind::Missing, field, "is missing, and the cloud provider needs it");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::testing::{AZURE, AZURE_STACK, agent, master, places};

    fn checked(spec: &Spec) -> Problems {
        let mut problems = Problems::default();
        check(spec, &mut problems);
        problems
    }

    #[test]
    fn provider_fields_are_read_in_any_case() {
        assert!(checked(&agent(&[AZURE, "azure.provider.LoadBalancerSKU=STANDARD"])).errors.is_empty());
        let problems = checked(&agent(&[AZURE, "azure.provider.LoadBalancerSKU=premium"]));
        assert_eq!(places(&problems.errors), ["azure.provider.loadBalancerSku"]);
    }

    #[test]
    fn azure_stack_refuses_the_metadata_service_and_only_warns_of_a_standard_balancer() {
        let provider = "azure.provider={useInstanceMetadata: true, loadBalancerSku: Standard}";
        let problems = checked(&agent(&[AZURE, AZURE_STACK, provider]));
        assert_eq!(places(&problems.errors), ["azure.provider.useInstanceMetadata"]);
        assert_eq!(places(&problems.warnings), ["azure.provider.loadBalancerSku"]);
    }

    #[test]
    fn only_a_master_is_warned_that_its_identity_holds_the_vaults_key() {
        let settings = [AZURE, "azure.managedIdentity=true", "azure.provider.providerVaultName=vault"];
        let is_warned = |spec: &Spec| places(&checked(spec).warnings).contains(&"azure.provider.providerVaultName");
        assert!(is_warned(&master(&settings)) && !is_warned(&agent(&settings)));
    }

    #[test]
    fn only_a_kubenet_master_needs_the_route_table() {
        assert_eq!(places(&checked(&master(&[AZURE])).errors), ["azure.provider.routeTableName"]);
        assert!(checked(&master(&[AZURE, "network.plugin=azure"])).errors.is_empty());
        assert!(checked(&agent(&[AZURE])).errors.is_empty());
    }

    #[test]
    fn an_agent_needs_a_credential_only_on_azure_stack() {
        assert!(checked(&agent(&[AZURE, "azure.clientSecret=null"])).errors.is_empty());
        let problems = checked(&agent(&[AZURE, AZURE_STACK, "azure.clientSecret=null"]));
        assert_eq!(places(&problems.errors), ["azure.clientSecret"]);
    }
}
